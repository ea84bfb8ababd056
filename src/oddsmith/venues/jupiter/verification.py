"""Reading a transaction that the server built, to its last byte, before the key gives it full authority. Pure."""

import base64
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from solders.message import MessageV0
from solders.pubkey import Pubkey
from solders.transaction import VersionedTransaction

from oddsmith.domain.accounts import SWAP_TOLERANCE
from oddsmith.domain.books import Side
from oddsmith.domain.fees import Action
from oddsmith.domain.money import CENT, plain, round_down
from oddsmith.domain.orders import Intent
from oddsmith.venues.jupiter import addresses, wire
from oddsmith.venues.transport import ServiceError

_ORDER, _OLDER_ORDER = bytes.fromhex("96ed113d3bc07c34"), bytes.fromhex("8d3625cfedd2fad7")
_CLAIM, _ROUTE = bytes.fromhex("8dcd63cb8ee757e2"), bytes.fromhex("bb64facc31c4af14")
_ORDER_DATA = struct.Struct("<8sI32sI32sBBQQQBBB")
_SWAP_DATA = struct.Struct("<8sQQHHH")
_MOST_PRIORITY_FEE = 500_000  # lamports
_COUNT_TOLERANCE = Decimal("0.01")  # of what the deposit was expected to buy
_SALE_FLOOR = Decimal("0.75")  # of the bid; the venue sets it, and takes no other


class UnsafeError(ServiceError):
    def __init__(self, problem: str) -> None:
        super().__init__(f"Jupiter's transaction was not signed: {problem}")


class _Call(NamedTuple):
    program: Pubkey
    accounts: list[Pubkey | None]  # None for one that is in a lookup table
    data: bytes


@dataclass(frozen=True)
class _Order:
    older: bool
    rests: bool
    external_id: bytes
    market_hash: bytes
    is_yes: int
    is_buy: int
    contracts: Decimal
    price: Decimal
    deposit: Decimal


def verified_order(
    built: wire.BuiltOrder, owner: Pubkey, intent: Intent, *, mint: Pubkey, position: str | None = None
) -> VersionedTransaction:
    """`position` is the account in which this side of the market is already held, if it is."""
    transaction, calls = _opened(built, owner)
    swaps = int(intent.action is Action.BUY and mint == addresses.USDC)
    require([call.program for call in calls] == [*[addresses.SWAP] * swaps, addresses.PREDICTION], _OTHER_CALLS)
    order, quote = _decoded(calls[-1].data), built.order
    asked = (intent.side is Side.YES, intent.action is Action.BUY)
    require((order.is_yes, order.is_buy) == asked == (quote.is_yes, quote.is_buy), "it is for another side")
    held_in = addresses.position(order.market_hash, owner, asked[0])
    same_market = quote.market == intent.market and order.market_hash == quote.market_id_hash.encode()
    require(same_market and position in (None, str(held_in)), "it is for another market")
    account = addresses.order(owner, order.external_id)
    require(str(account) == quote.order_pubkey, "it is not the order that the reply names")
    result = [] if order.older else [addresses.result(order.market_hash)]
    expected = [owner, owner, transaction.message.account_keys[1], addresses.VAULT, held_in, account, *result]
    expected += [addresses.tokens(owner), addresses.JUPUSD, addresses.tokens(account)]
    _require_accounts(calls[-1].accounts, [*expected, addresses.TOKEN, addresses.ASSOCIATED_TOKEN, addresses.SYSTEM])
    require(order.contracts == wire.units(quote.contracts_micro), "its count is not the one that the reply gives")
    if intent.action is Action.SELL:
        _check_sale(order, intent, wire.units(quote.estimated_total_fee_usd))
    else:
        _check_buy(order, intent, intent.reserve * SWAP_TOLERANCE * swaps)
    require(not order.rests or order.price == intent.limit, f"it would wait for a price of {plain(order.price)}")
    if swaps:
        _check_swap(calls[0], owner, intent.reserve)
    return transaction


def verified_claim(built: wire.Built, owner: Pubkey, position: str) -> VersionedTransaction:
    transaction, calls = _opened(built, owner)
    require([(call.program, call.data) for call in calls] == [(addresses.PREDICTION, _CLAIM)], _OTHER_CALLS)
    accounts = calls[0].accounts
    # Nobody has published which of these two is the position.
    require(position in map(str, accounts[2:4]), "it does not name the account of the position that is claimed")
    expected = [owner, addresses.VAULT, addresses.tokens(owner), addresses.tokens(addresses.VAULT), addresses.TOKEN]
    _require_accounts(accounts[:2] + accounts[4:], expected)
    return transaction


def require(holds: bool, problem: str) -> None:
    if not holds:
        raise UnsafeError(problem)


_OTHER_CALLS = "it calls other programs than this needs"
# Wherever these are named, the called program checks them itself.
_MAY_BE_LOOKED_UP = {addresses.VAULT, addresses.TOKEN, addresses.ASSOCIATED_TOKEN, addresses.SYSTEM, *addresses.MINTS}


def _opened(built: wire.Built, owner: Pubkey) -> tuple[VersionedTransaction, list[_Call]]:
    """Check what every transaction shares, and return the calls that remain."""
    if not (built.transaction and built.tx_meta):
        raise UnsafeError("the venue priced it but built nothing, as it does for a wallet that lacks money or SOL")
    try:
        transaction = VersionedTransaction.from_bytes(base64.b64decode(built.transaction, validate=True))
        transaction.sanitize()
    except Exception:  # solders' errors share no other base
        raise UnsafeError("it cannot be decoded") from None
    message = transaction.message
    require(isinstance(message, MessageV0), "it is in an unknown format")
    keys, header = message.account_keys, message.header
    require(keys[0] == owner, "the wallet is not its payer")
    others = header.num_required_signatures - 1
    require(others == header.num_readonly_signed_accounts <= 1, "it has other signers than one read-only co-signer")
    require(all(transaction.verify_with_results()[1:]), "its co-signer did not sign these bytes")
    require(str(message.recent_blockhash) == built.tx_meta.blockhash, "its blockhash is not the reply's")
    calls = [
        _Call(keys[each.program_id_index], [keys[at] if at < len(keys) else None for at in each.accounts], each.data)
        for each in message.instructions
    ]
    _check_priority_fee(calls[:2])
    calls = calls[2:]
    if calls and calls[0].program == addresses.ASSOCIATED_TOKEN:
        require(calls[0].data == b"\x01", _OTHER_CALLS)
        own = [owner, addresses.tokens(owner), owner, addresses.JUPUSD, addresses.SYSTEM, addresses.TOKEN]
        _require_accounts(calls.pop(0).accounts, own)
    return transaction, calls


def _check_priority_fee(calls: Sequence[_Call]) -> None:
    given = {
        (call.data[:1], len(call.data)): call.data[1:] for call in calls if call.program == addresses.COMPUTE_BUDGET
    }
    require(given.keys() == {(b"\x02", 5), (b"\x03", 9)}, "it does not start by setting its priority fee")
    first, second = (int.from_bytes(each, "little") for each in given.values())
    fee = first * second // 10**6
    require(fee <= _MOST_PRIORITY_FEE, f"its priority fee is {fee:,} lamports; the limit is {_MOST_PRIORITY_FEE:,}")


def _require_accounts(found: Sequence[Pubkey | None], expected: Sequence[Pubkey]) -> None:
    pairs = zip(found, expected, strict=False)
    require(
        len(found) == len(expected) and all(a == b or (a is None and b in _MAY_BE_LOOKED_UP) for a, b in pairs),
        "it names an account that is not the wallet's own, or not this order's",
    )


def _decoded(data: bytes) -> _Order:
    require(len(data) == _ORDER_DATA.size and data[:8] in (_ORDER, _OLDER_ORDER), "its order is of an unknown kind")
    kind, id_size, external_id, hash_size, market_hash, is_yes, is_buy, *rest = _ORDER_DATA.unpack(data)
    contracts, price, deposit, order_type, integrator, integrator_fee = rest
    require(id_size == hash_size == 32 and order_type in (0, 1), "its order is of an unknown kind")
    require(not (integrator or integrator_fee), "it pays a fee to a third party")
    if max(contracts, price, deposit) > 10**18:
        raise UnsafeError("its amounts are impossible")
    amounts = (wire.units(each) for each in (contracts, price, deposit))
    return _Order(kind == _OLDER_ORDER, order_type == 1, external_id, market_hash, is_yes, is_buy, *amounts)


def _check_buy(order: _Order, intent: Intent, tolerance: Decimal) -> None:
    deposit = f"it deposits ${plain(order.deposit)}, not ${plain(intent.reserve)}"
    require(abs(order.deposit - intent.reserve) <= tolerance, deposit)
    require(order.price <= intent.limit, f"it pays up to {plain(order.price)}; the limit is {plain(intent.limit)}")
    require(
        order.contracts >= intent.contracts * (1 - _COUNT_TOLERANCE) - CENT,
        f"it buys {plain(order.contracts)} contracts, not {plain(intent.contracts)}: the price has moved, or the fee "
        "is above jupiter.fee_rate",
    )


def _check_sale(order: _Order, intent: Intent, fee: Decimal) -> None:
    require(not order.deposit, "it takes a deposit for a sale")
    require(order.contracts == intent.contracts, f"it sells {plain(order.contracts)}, not {plain(intent.contracts)}")
    floor = round_down(intent.limit * _SALE_FLOOR, CENT)
    require(order.price >= floor, f"it sells down to {plain(order.price)}, so the bid of {plain(intent.limit)} is gone")
    require(fee < intent.contracts * intent.limit, f"its fee of ${plain(fee)} would take all the proceeds")


def _check_swap(call: _Call, owner: Pubkey, amount: Decimal) -> None:
    require(call.data[:8] == _ROUTE and len(call.data) > _SWAP_DATA.size, "its swap is of an unknown kind")
    _, paid, quoted, slippage, *fees = _SWAP_DATA.unpack_from(call.data)
    ends = [owner, addresses.tokens(owner, addresses.USDC), addresses.tokens(owner), addresses.USDC, addresses.JUPUSD]
    # The eighth account would receive the output instead. The program's own address there means nobody.
    _require_accounts(call.accounts[:8], [*ends, addresses.TOKEN, addresses.TOKEN, addresses.SWAP])
    require(paid == wire.millionths(amount), f"it swaps another amount than ${plain(amount)}")
    require(not any(fees), "its swap pays a fee to a third party")
    least = Decimal(quoted * (10_000 - slippage)) / 10_000
    require(least >= paid * (1 - SWAP_TOLERANCE), "its swap may lose more than 0.3%")
