"""The engine's own orders that rest, as the ledger has them."""

from datetime import datetime

from oddsmith.domain.books import Level, Side
from oddsmith.domain.portfolio import OpenOrder
from oddsmith.engine.funds import choose, fund_records
from oddsmith.engine.runtime import Runtime
from oddsmith.ledger.store import Reading, Writing
from oddsmith.ledger.views import FUNDS, shadow_of

OwnBids = dict[str, dict[Side, list[Level]]]


def own_bids(writing: Writing) -> OwnBids:
    """The engine's resting orders, by market. They are no evidence of anything, so scores and marks leave them out."""
    return bids_resting(writing, writing.now)


def bids_resting(reading: Reading, now: datetime) -> OwnBids:
    bids: OwnBids = {}
    for record in reading.live(FUNDS).values():
        for order in record.portfolio.orders.values():
            # A paper order is in no book, and nor is one that has expired since the account was read.
            if order.resting and record.opened.account and now < (order.intent.rests_until or now):
                level = Level(order.intent.limit, order.intent.contracts - order.filled)
                bids.setdefault(order.intent.market, {}).setdefault(order.intent.side, []).append(level)
    return bids


def resting_orders(runtime: Runtime, name: str | None) -> dict[str, list[OpenOrder]]:
    """By fund or shadow: the orders that rest, or may."""
    with runtime.ledger.read() as reading:
        records = choose(fund_records(runtime, reading), name)
        records |= reading.some(FUNDS, map(shadow_of, list(records)))
    orders = {
        key: [each for each in record.portfolio.orders.values() if each.intent.rests_until]
        for key, record in records.items()
    }
    return {key: some for key, some in orders.items() if some}
