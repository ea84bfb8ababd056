"""Filling and ending the quotes of a paper fund or a shadow. Each pass is one transaction, and needs no fund lock."""

from collections.abc import Container, Sequence
from datetime import datetime

from oddsmith.brokers.paper_quotes import paper_fill
from oddsmith.domain.books import Print
from oddsmith.domain.markets import venue_of
from oddsmith.domain.money import ZERO
from oddsmith.domain.orders import Ended, Event
from oddsmith.domain.portfolio import OpenOrder
from oddsmith.domain.refusals import Refusal
from oddsmith.engine.funds import Fund
from oddsmith.engine.runtime import Runtime
from oddsmith.ledger.entries import Refused, Reported
from oddsmith.ledger.views import FUNDS


async def tend(runtime: Runtime, fund: Fund, ending: Container[str] | None) -> None:
    """Book what real trades have filled. Then end the quotes that are full, expired or named; None names them all."""
    booked = fund.id if fund.mode == "paper" else fund.shadow.id
    with runtime.ledger.read() as reading:
        orders = record.portfolio.orders if (record := reading.find(FUNDS, booked)) else {}
    orders = {key: each for key, each in orders.items() if each.resting and venue_of(each.intent.market) in fund.reach}
    if not orders:
        return
    since = {each.intent.market: each.at for each in sorted(orders.values(), key=lambda each: each.at, reverse=True)}
    now, read = runtime.clock.now(), await runtime.venues.prints(since)
    with runtime.ledger.write() as writing:
        for key, order in writing.get(FUNDS, booked).portfolio.orders.items():
            if key in orders:
                market, found = order.intent.market, read[order.intent.market]
                events = _events(key, order, () if isinstance(found, Refusal) else found, now, ending)
                writing.append(*(Reported(booked, market, event) for event in events))
                if events and isinstance(found, Refusal):
                    detail = f"its paper quote for {order.intent.side.upper()} ended with its last trades unread"
                    writing.append(Refused(fund.id, market, found.reason, f"{detail}: {found.detail}"))


def _events(
    key: str, order: OpenOrder, prints: Sequence[Print], now: datetime, ending: Container[str] | None
) -> list[Event]:
    intent, fill = order.intent, paper_fill(key, order, prints, now)
    left = intent.contracts - order.filled - (fill.contracts if fill else ZERO)
    events = list[Event]([fill] if fill else [])
    if not left or ending is None or key in ending or now >= (intent.rests_until or now):
        events.append(Ended.leaving(key, left, intent.contracts))
    return events
