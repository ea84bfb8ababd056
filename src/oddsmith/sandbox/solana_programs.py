"""The transactions that the simulated Jupiter builds, and what the simulated chain does with one."""

import hashlib
import struct
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal

from solders.compute_budget import set_compute_unit_limit, set_compute_unit_price
from solders.hash import Hash
from solders.instruction import AccountMeta, Instruction
from solders.keypair import Keypair
from solders.message import MessageV0, to_bytes_versioned
from solders.pubkey import Pubkey
from solders.signature import Signature
from solders.transaction import VersionedTransaction

from oddsmith.domain.money import MICRO, ZERO
from oddsmith.sandbox import keys
from oddsmith.sandbox.jupiter import micro
from oddsmith.sandbox.jupiter_exchange import JupiterExchange
from oddsmith.sandbox.jupiter_state import Coin, Order
from oddsmith.venues.jupiter import addresses as at
from oddsmith.venues.jupiter.wallet import keypair

OWNER = keypair(keys.SEED_PHRASE).pubkey()
COSIGNER = Keypair.from_seed(hashlib.sha256(b"The simulated Jupiter's co-signer").digest())
BLOCKHASH_LIFE = 150
_ORDER, _CLAIM, _ROUTE = map(bytes.fromhex, ("96ed113d3bc07c34", "8dcd63cb8ee757e2", "bb64facc31c4af14"))
_SWAP_RATE, _SLIPPAGE_BPS = Decimal("1.0004"), 10
_NETWORK_FEE = 27_500  # lamports


class ProgramError(Exception):
    pass


@dataclass
class Effect:
    coins: dict[Coin, Decimal] = field(default_factory=lambda: {"usdc": ZERO, "jupusd": ZERO})  # by a swap
    lamports: int = _NETWORK_FEE
    order: Order | None = None
    claim: tuple[str, bool] | None = None
    escrowed: Decimal = ZERO  # by the order; negative for a claim


def height(now: datetime) -> int:
    return int(now.timestamp() * 2.5) - 3_500_000_000


def blockhash(block: int) -> Hash:
    """It carries its own height, so that the chain need keep no list."""
    return Hash(hashlib.sha256(b"block %d" % block).digest()[:24] + block.to_bytes(8, "little"))


def is_recent(given: Hash, now: datetime) -> bool:
    block = int.from_bytes(bytes(given)[24:], "little")
    return given == blockhash(block) and 0 <= height(now) - block <= BLOCKHASH_LIFE


def market_hash(market: str) -> bytes:
    return b"%032x" % int(market.rpartition("-")[2])


def position_of(market: str, is_yes: bool) -> Pubkey:
    return at.position(market_hash(market), OWNER, is_yes)


def swap_output(amount: Decimal) -> tuple[int, int]:
    """As quoted, and at the least."""
    quoted = micro(amount * _SWAP_RATE)
    return quoted, quoted * (10_000 - _SLIPPAGE_BPS) // 10_000


def order_transaction(order: Order, external_id: bytes, swapped: Decimal, now: datetime) -> VersionedTransaction:
    name, account = market_hash(order.market), at.order(OWNER, external_id)
    amounts = map(micro, (order.contracts, order.price, order.deposit))
    data = _ORDER + b"".join(struct.pack("<I", 32) + each for each in (external_id, name))
    data += struct.pack("<??QQQ3x", order.is_yes, order.is_buy, *amounts)
    accounts = [OWNER, OWNER, COSIGNER.pubkey(), at.VAULT, position_of(order.market, order.is_yes), account]
    accounts += [at.result(name), at.tokens(OWNER), at.JUPUSD, at.tokens(account)]
    calls = [_call(at.PREDICTION, data, *accounts, at.TOKEN, at.ASSOCIATED_TOKEN, at.SYSTEM)]
    if swapped:
        route = _ROUTE + struct.pack("<QQH4xI", micro(swapped), swap_output(swapped)[0], _SLIPPAGE_BPS, 0)
        ends = (at.tokens(OWNER, at.USDC), at.tokens(OWNER), at.USDC, at.JUPUSD)
        calls.insert(0, _call(at.SWAP, route, OWNER, *ends, at.TOKEN, at.TOKEN, at.SWAP))
    return _transaction(calls, now)


def claim_transaction(market: str, is_yes: bool, now: datetime) -> VersionedTransaction:
    accounts = (OWNER, at.VAULT, position_of(market, is_yes), at.result(market_hash(market)), at.tokens(OWNER))
    return _transaction([_call(at.PREDICTION, _CLAIM, *accounts, at.tokens(at.VAULT), at.TOKEN)], now)


def effect_of(transaction: VersionedTransaction, exchange: JupiterExchange) -> Effect:
    """What it would do, changing nothing. Raises `ProgramError` if it would fail."""
    message, state, effect = transaction.message, exchange.state, Effect()
    names = message.account_keys
    if names[0] != OWNER or state.lamports < effect.lamports:
        raise ProgramError("InsufficientFundsForFee")
    for call in message.instructions:
        program, data, accounts = names[call.program_id_index], call.data, [names[each] for each in call.accounts]
        if (program, data[:8]) == (at.SWAP, _ROUTE):
            paid = struct.unpack_from("<Q", data, 8)[0] * MICRO
            effect.coins = {"usdc": -paid, "jupusd": swap_output(paid)[0] * MICRO}
        elif (program, data[:8]) == (at.PREDICTION, _ORDER) and names[1] == COSIGNER.pubkey():
            effect.order = _order(data, accounts[5], exchange)
            effect.escrowed = effect.order.deposit
        elif (program, data) == (at.PREDICTION, _CLAIM):
            effect.claim = next((key for key in exchange.held() if position_of(*key) == accounts[2]), None)
            if not (payout := effect.claim and exchange.payout(*effect.claim, exchange.clock.now())):
                raise ProgramError("NothingToClaim")
            effect.escrowed = -payout
        elif program not in (at.COMPUTE_BUDGET, at.ASSOCIATED_TOKEN):
            raise ProgramError("InvalidInstructionData")
    after = {coin: amount + effect.coins[coin] for coin, amount in state.coins.items()}
    if after["usdc"] < 0 or after["jupusd"] < effect.escrowed:
        raise ProgramError("InsufficientFunds")
    return effect


def _order(data: bytes, account: Pubkey, exchange: JupiterExchange) -> Order:
    market = f"jupiter:POLY-{int(data[48:80], 16)}"
    is_yes, is_buy, *amounts = struct.unpack_from("<??QQQ", data, 80)
    contracts, price, deposit = (each * MICRO for each in amounts)
    held = exchange.held().get((market, is_yes))
    for other in exchange.state.orders:
        if other.id == str(account) or (other.open and (other.market, other.is_yes) == (market, is_yes)):
            raise ProgramError("TooManyOpenOrders")
    if not is_buy and (held is None or held.contracts < contracts):
        raise ProgramError("InsufficientContracts")
    return Order(
        id=str(account),
        market=market,
        is_yes=is_yes,
        is_buy=is_buy,
        contracts=contracts,
        price=price,
        deposit=deposit,
        placed_at=exchange.clock.now(),
    )


def _call(program: Pubkey, data: bytes, *accounts: Pubkey) -> Instruction:
    signers, fixed = (OWNER, COSIGNER.pubkey()), (COSIGNER.pubkey(), at.TOKEN, at.SYSTEM, *at.MINTS)
    return Instruction(program, data, [AccountMeta(each, each in signers, each not in fixed) for each in accounts])


def _transaction(calls: list[Instruction], now: datetime) -> VersionedTransaction:
    """With the owner's slot empty, as the venue delivers it."""
    create = _call(at.ASSOCIATED_TOKEN, b"\x01", OWNER, at.tokens(OWNER), OWNER, at.JUPUSD, at.SYSTEM, at.TOKEN)
    calls = [set_compute_unit_price(50_000), set_compute_unit_limit(350_000), create, *calls]
    message = MessageV0.try_compile(OWNER, calls, [], blockhash(height(now)))
    others = [COSIGNER.sign_message(to_bytes_versioned(message))] * (message.header.num_required_signatures - 1)
    return VersionedTransaction.populate(message, [Signature.default(), *others])
