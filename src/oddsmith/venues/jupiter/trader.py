"""Orders and claims on Jupiter: have one built, verify it, simulate it, sign it, and relay it to a Solana node."""

import asyncio
from contextlib import suppress
from decimal import Decimal

from solders.keypair import Keypair
from solders.pubkey import Pubkey
from solders.transaction import VersionedTransaction

from oddsmith.domain.books import Side
from oddsmith.domain.fees import Action
from oddsmith.domain.money import dollars
from oddsmith.domain.orders import Intent, Signed
from oddsmith.venues import rows
from oddsmith.venues.jupiter import addresses, wallet, wire
from oddsmith.venues.jupiter.account import MOST_LAMPORTS, JupiterAccount
from oddsmith.venues.jupiter.rpc import Balances, Node, encoded
from oddsmith.venues.jupiter.verification import require, verified_claim, verified_order
from oddsmith.venues.transport import Service, ServiceError

_BLOCKHASH_LIFE = 150  # blocks
_PAUSES = (1, 1, 2, 4, 4, 8)  # between looks at a transaction that is on its way


class JupiterTrader:
    def __init__(self, api: Service, node: Node, account: JupiterAccount, key: Keypair) -> None:
        self._api, self._node, self._account, self._key = api, node, account, key
        self._owner = key.pubkey()
        self._unsent: dict[str, Signed] = {}

    async def preview(self, intent: Intent) -> Decimal | None:
        """The build is the quote, and `sign` checks that."""
        if not (await self._api.read("/trading-status")).decode(wire.TradingStatus).trading_active:
            raise ServiceError("Jupiter has paused all trading", status=422)
        return None

    async def sign(self, order: str, intent: Intent) -> Signed:
        before, held = await self._node.balances(), self._account.positions.get((intent.market, intent.side))
        mint = _mint(intent.reserve, before)
        built = await self._build(intent, mint, held)
        transaction = verified_order(built, self._owner, intent, mint=mint, position=held.pubkey if held else None)
        await self._simulate(transaction, before, most_outflow=wire.millionths(intent.reserve))
        self._unsent[order] = await self._signed(order, built.order.order_pubkey or "", transaction, built)
        return self._unsent[order]

    async def place(self, order: str, intent: Intent) -> str:
        signed = self._unsent.pop(order)
        await self._node.send(signed.transaction)
        await self.follow(signed, resend=True)
        return signed.venue_id

    async def follow(self, signed: Signed, *, resend: bool) -> None:
        """The node is asked rather than the venue, whose requests are scarce."""
        with suppress(ServiceError):
            for pause in _PAUSES:
                await asyncio.sleep(pause)
                succeeded = await self._node.succeeded(signed.signature)
                if succeeded is None and resend:
                    await self._node.send(signed.transaction)
                elif succeeded is not None and not (signed.venue_id and await self._node.exists(signed.venue_id)):
                    return

    async def claim(self, market: str, side: Side) -> None:
        if (held := self._account.positions.get((market, side))) is None:
            raise ServiceError("Jupiter lists no such position")
        before = await self._node.balances()
        reply = await self._api.read(f"/positions/{held.pubkey}/claim", body={"ownerPubkey": str(self._owner)})
        built = reply.decode(wire.Built)
        transaction = verified_claim(built, self._owner, held.pubkey)
        won = held.market_metadata and held.market_metadata.result == side
        await self._simulate(transaction, before, most_outflow=-held.contracts_micro if won else -1)
        signed = await self._signed("", "", transaction, built)
        await self._node.send(signed.transaction)
        await self.follow(signed, resend=True)

    async def cancel(self, venue_id: str, market: str) -> None:
        raise ServiceError("Jupiter has no way to cancel an order")

    def is_refusal(self, error: ServiceError) -> bool:
        """Whatever a node answers, it has the signed bytes, and anyone may relay those until they expire."""
        return False

    async def _build(self, intent: Intent, mint: Pubkey, held: wire.Position | None) -> wire.BuiltOrder:
        """Tried once: a second try could wait until the book that the order was checked on is history."""
        method, path, body = "POST", "/orders", dict[str, object](ownerPubkey=str(self._owner))
        if intent.action is Action.BUY:
            body |= {"marketId": rows.name(intent.market), "isYes": intent.side is Side.YES, "isBuy": True}
            body |= {"depositAmount": str(wire.millionths(intent.reserve)), "depositMint": str(mint)}
        elif held is None:
            raise ServiceError("Jupiter lists no such position")
        elif intent.contracts == wire.units(held.contracts_micro):
            method, path = "DELETE", f"/positions/{held.pubkey}"
        else:
            body |= {"positionPubkey": held.pubkey, "isYes": held.is_yes, "isBuy": False}
            body |= {"contractsMicro": str(wire.millionths(intent.contracts))}
        return (await self._api.write(method, path, body=body)).decode(wire.BuiltOrder)

    async def _simulate(self, transaction: VersionedTransaction, before: Balances, *, most_outflow: int) -> None:
        """Money moves inside the programs, where only a simulation shows it."""
        after = await self._node.simulate(encoded(transaction))
        require(after is not None, "it fails in simulation; `oddsmith doctor` checks the wallet's SOL")
        assert after is not None
        outflow = sum(before.coins.values()) - sum(after.coins.values())
        require(outflow <= most_outflow, "in simulation it leaves the wallet less money than it should")
        require(before.lamports - after.lamports <= MOST_LAMPORTS, "in simulation it takes more SOL than fees and rent")
        require(before.control == after.control, "in simulation it gives someone control of the wallet's accounts")

    async def _signed(self, order: str, venue_id: str, transaction: VersionedTransaction, built: wire.Built) -> Signed:
        """The node has just accepted the blockhash, which bounds its life whatever the venue says of it."""
        height = await self._node.height("confirmed")
        said = built.tx_meta.last_valid_block_height if built.tx_meta else 0
        require(said <= height + 2 * _BLOCKHASH_LIFE, "the venue and the node disagree on the height of the chain")
        signed = wallet.signed(transaction, self._key)
        return Signed(order, venue_id, str(signed.signatures[0]), encoded(signed), max(said, height + _BLOCKHASH_LIFE))


def _mint(deposit: Decimal, balances: Balances) -> Pubkey:
    for mint in addresses.MINTS:
        if wire.units(balances.coins[mint]) >= deposit:
            return mint
    jupusd, usdc = (dollars(wire.units(balances.coins[mint])) for mint in addresses.MINTS)
    raise ServiceError(f"an order is paid in one coin, and the wallet has {jupusd} of JupUSD and {usdc} of USDC")
