"""A wallet's account on Jupiter: cash from the chain, and the rest from the venue's records."""

from collections.abc import Mapping
from contextlib import aclosing
from datetime import datetime
from decimal import Decimal

from msgspec import Raw
from solders.pubkey import Pubkey
from solders.signature import Signature

from oddsmith.domain.accounts import SWAP_TOLERANCE, Statement, VenueOrder
from oddsmith.domain.books import Side
from oddsmith.domain.money import ZERO, plain, total
from oddsmith.domain.portfolio import OpenOrder
from oddsmith.venues import rows
from oddsmith.venues.jupiter import records, wire
from oddsmith.venues.jupiter.reader import pages
from oddsmith.venues.jupiter.rpc import Node
from oddsmith.venues.transport import Service, ServiceError

LAMPORTS = 10**9  # in one SOL
MOST_LAMPORTS = 20_000_000  # that one transaction may take, in fees and rent
_MAINNET = "5eykt4UsFv8P8NJdTREpY1vzqKqZKvdpKuc147dw2N9d"
_USED = ("order_created", "order_filled", "order_failed", "order_closed", "position_lost", "payout_claimed")


class JupiterAccount:
    def __init__(self, api: Service, node: Node, owner: Pubkey) -> None:
        self._api, self._node = api, node
        self._whose = {"ownerPubkey": str(owner)}
        self._may_have_orders = True
        self.positions: dict[tuple[str, Side], wire.Position] = {}  # as last read

    async def statement(self, since: datetime, ours: Mapping[str, OpenOrder]) -> Statement:
        """Two requests to the venue, and a third only if an order may be open."""
        history, now = await self._history(since), self._api.clock.now()
        trails, opened = records.trails(history), list[wire.Order]()
        if self._may_have_orders or not all(each.is_over(now, listed=True) for each in trails.values()):
            opened = [row async for page in pages(self._api, "/orders", self._whose, wire.Order) for row in page.data]
            self._may_have_orders = bool(opened)
        listed = {row.pubkey for row in opened}
        over = {key: trail for key, trail in trails.items() if trail.is_over(now, listed=key in listed)}
        absent = {
            key: why
            for key, order in ours.items()
            if order.venue_id not in trails and (why := await self._absence(order))
        }
        positions = [
            row async for page in pages(self._api, "/positions", self._whose, wire.Position) for row in page.data
        ]
        balances = await self._node.balances()
        live = [each for each in positions if records.is_live(each)]
        self.positions = {(each.market, each.side): each for each in live}
        with rows.understood(self._api.name):
            estate = records.estate(positions, history, now)
            orders = {row.pubkey: records.open_order(row) for row in opened if row.pubkey not in over}
            for order in ours.values():
                if (key := order.venue_id or "") in over or key in listed:
                    orders[key] = _ours(key, order, over.get(key))
            marked = not estate.paired and all(each.value_usd not in (None, "") for each in live)
            return Statement(
                shards={0: wire.units(sum(balances.coins.values()))},
                paired=estate.paired,
                value=total(wire.units(each.value_usd) for each in live) if marked else None,
                holdings=estate.holdings,
                orders=list(orders.values()),
                # Only once its order is over, when the rest of its deposit is back too.
                fills=[fill for trail in over.values() for fill in trail.fills()],
                payouts=estate.payouts,
                transfers=[],  # the balance alone shows them
                absent=absent,
                midway=len(over) < len(trails),
                slack=SWAP_TOLERANCE * records.deposited(history, now),
                claimable=[(each.market, each.side) for each in live if each.claimable],
            )

    async def orders_since(self, moment: datetime) -> list[VenueOrder] | None:
        return None

    async def trading_problems(self) -> list[str]:
        problems = []
        if await self._node.network() != _MAINNET:
            problems.append("SOLANA_RPC_URL is not a node of Solana's mainnet, where Jupiter is")
        try:
            await self._node.succeeded(str(Signature.default()))
        except ServiceError as error:
            problems.append(f"the node cannot search past transactions, so a lost one could never be cleared: {error}")
        if (lamports := (await self._node.balances()).lamports) < MOST_LAMPORTS:
            has, needs = (plain(Decimal(each) / LAMPORTS) for each in (lamports, MOST_LAMPORTS))
            problems.append(f"the wallet has {has} SOL; send it at least {needs} for network fees and rent")
        if not (await self._api.read("/trading-status")).decode(wire.TradingStatus).trading_active:
            problems.append("Jupiter has paused all trading")
        return problems

    async def _history(self, since: datetime) -> list[wire.Happening]:
        """Whole pages, since an old row may belong with a new one; and by id, since a new row shifts the pages."""
        found, start = dict[int, wire.Happening](), since.timestamp()
        async with aclosing(pages(self._api, "/history", self._whose, Raw, timely=True)) as replies:
            async for page in replies:
                with rows.understood(self._api.name):
                    headed = [(rows.decode_row(raw, wire.Heading), raw) for raw in page.data]
                    used = [(each.timestamp >= start, raw) for each, raw in headed if each.event_type in _USED]
                    new = [rows.decode_row(raw, wire.Happening) for is_new, raw in used if is_new]
                old = rows.good_rows((raw for is_new, raw in used if not is_new), wire.Happening)
                found |= {row.id: row for row in (*new, *old)}
                if not headed or headed[-1][0].timestamp < start:
                    break
        recent = {row.market for row in found.values() if records.moment(row) >= since}
        touched = {row.order_pubkey for row in found.values() if records.moment(row) >= since}
        return [
            row
            for row in found.values()
            if (row.order_pubkey in touched if row.event_type.startswith("order_") else row.market in recent)
        ]

    async def _absence(self, order: OpenOrder) -> str | None:
        """The proof that an order does not exist and never will. The height must be read before the status."""
        if order.signed is None:
            return "it was never signed, so it was never sent"
        expired = await self._node.height("finalized") > order.signed.last_valid_height
        succeeded = await self._node.succeeded(order.signed.signature)
        if succeeded is False:
            return "its transaction failed on the chain, and cost only the network's fee"
        if expired and succeeded is None and not await self._api.find(f"/orders/status/{order.venue_id}"):
            return "its transaction expired without landing"
        return None


def _ours(key: str, order: OpenOrder, trail: records.Trail | None) -> VenueOrder:
    """Its limit is ours alone, and its count the venue's. With no trail, it is still open."""
    intent, first = order.intent, trail.rows[0] if trail else None
    return VenueOrder(
        id=key,
        client_id=None,
        market=first.market if first else intent.market,
        exposure=first.exposure if first else intent.exposure,
        yes_limit=intent.yes_limit,
        contracts=(trail.contracts if trail else ZERO) or intent.contracts,
        filled=total(fill.contracts for fill in trail.fills()) if trail else ZERO,
        remaining=ZERO if trail else intent.contracts,
        open=trail is None,
    )
