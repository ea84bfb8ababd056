"""One market as its venue shows it now, and what buying there would cost."""

from datetime import datetime
from decimal import Decimal

from msgspec import Struct

from oddsmith.domain.books import Level, Side, depth, notional, walk
from oddsmith.domain.fees import Fees
from oddsmith.domain.markets import PricePoint, Status, venue_of
from oddsmith.domain.money import plain
from oddsmith.engine.lookup import snapshot_of
from oddsmith.engine.runtime import Runtime
from oddsmith.errors import OddsmithError

_HISTORY_DAYS = 7


class MarketDetails(Struct, frozen=True):
    market: str
    event: str
    question: str
    label: str
    category: str
    rules: str
    settlement_sources: tuple[str, ...]
    status: Status
    payout: Decimal | None
    closes_at: datetime | None
    settles_at: datetime | None
    fees: Fees | None
    untradable: str | None
    yes_bid: Decimal | None
    yes_ask: Decimal | None
    yes_bids: tuple[Level, ...]
    yes_asks: tuple[Level, ...]
    history: list[PricePoint]
    history_error: str | None


class Preview(Struct, frozen=True):
    market: str
    side: Side
    asked: Decimal
    contracts: Decimal  # that the book can fill
    average_price: Decimal | None
    fee: Decimal
    cost: Decimal
    levels: list[Level]
    note: str | None


async def details(runtime: Runtime, name: str) -> MarketDetails:
    snapshot, history, venue = await snapshot_of(runtime, name), list[PricePoint](), venue_of(name)
    with runtime.venues.guard(venue):
        history = await runtime.venues.readers[venue].history(name, _HISTORY_DAYS)
    market, bids, asks = snapshot.market, snapshot.book.bids(Side.YES), snapshot.book.asks(Side.YES)
    return MarketDetails(
        market=market.id,
        event=market.event,
        question=market.question,
        label=market.label,
        category=market.category,
        rules=market.rules,
        settlement_sources=market.settlement_sources,
        status=market.state.status,
        payout=market.state.payout,
        closes_at=market.closes_at,
        settles_at=market.settles_at,
        fees=market.terms.fees if market.terms else None,
        untradable=market.untradable or None,
        yes_bid=bids[0].price if bids else None,
        yes_ask=asks[0].price if asks else None,
        yes_bids=bids,
        yes_asks=asks,
        history=history,
        history_error=runtime.venues.failures.get(venue),
    )


async def preview(runtime: Runtime, name: str, side: Side, asked: Decimal) -> Preview:
    snapshot = await snapshot_of(runtime, name)
    market, terms = snapshot.market, snapshot.market.terms
    if terms is None:
        raise OddsmithError(f"{name} cannot be priced: {market.untradable}")
    levels = walk(snapshot.book.asks(side), asked)
    contracts, paid, cost = depth(levels), notional(levels), terms.fees.cost(levels)
    note = None
    if market.state.status is not Status.OPEN:
        note = f"the market is {market.state.status}"
    elif contracts < asked:
        note = f"only {plain(contracts)} of {plain(asked)} contracts are on offer"
    elif cost < terms.fees.least_deposit:
        note = f"the smallest order is ${plain(terms.fees.least_deposit)}, fee included"
    elif contracts < terms.min_contracts or paid < terms.min_value:
        note = f"the smallest order is {plain(terms.min_contracts)} contracts and ${plain(terms.min_value)}"
    return Preview(
        name, side, asked, contracts, paid / contracts if contracts else None, cost - paid, cost, levels, note
    )
