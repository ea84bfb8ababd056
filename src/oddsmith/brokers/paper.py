"""Paper fills: the real book less what this fund already took, with the venue's fees, ticks and minimums."""

from collections.abc import AsyncIterator, Mapping, Sequence
from decimal import Decimal

from oddsmith.decide.deposits import bought
from oddsmith.decide.prices import fewest_contracts, grid_for
from oddsmith.decide.situation import Prospect, Situation
from oddsmith.domain.books import Level, depth, walk
from oddsmith.domain.fees import Action
from oddsmith.domain.markets import Terms
from oddsmith.domain.money import ZERO, plain
from oddsmith.domain.orders import Accepted, Ended, Event, Fill, Intent


class PaperBroker:
    async def submit(self, orders: Mapping[str, Intent], situation: Situation) -> AsyncIterator[Sequence[Event]]:
        prospects = situation.prospects
        events = [
            event for order, intent in orders.items() for event in _match(order, intent, prospects[intent.market])
        ]
        if len(orders) > 1 and any(isinstance(event, Ended) and event.detail for event in events):
            events = [Ended(order, "a leg of its basket could not fill in full") for order in orders]
        yield events


def on_paper(intent: Intent, prospect: Prospect) -> tuple[list[Level], list[Decimal]]:
    """What the order would take from the book, and the fee on each level."""
    if intent.action is Action.BUY:
        levels = [level for level in prospect.available.asks(intent.side) if level.price <= intent.limit]
    else:
        levels = [level for level in prospect.available.bids(intent.side) if level.price >= intent.limit]
    taken, terms = walk(levels, intent.contracts), prospect.market.terms
    if terms and terms.fees.least_deposit and intent.action is Action.BUY:
        taken = bought(levels, intent.reserve, terms.fees)
    return (taken, terms.fees.charged(intent.action, taken)) if terms else ([], [])


def _match(order: str, intent: Intent, prospect: Prospect) -> list[Event]:
    terms = prospect.market.terms
    if terms is None:
        return [Ended(order, prospect.market.untradable)]
    if problem := _rejection(intent, terms):
        return [Ended(order, problem)]
    if intent.posting:
        return [Accepted(order, resting=True)]
    taken, fees = on_paper(intent, prospect)
    left = max(ZERO, intent.contracts - depth(taken))
    return [
        Accepted(order),
        *(Fill(order, level.contracts, level.price, fee) for level, fee in zip(taken, fees, strict=True)),
        Ended(
            order, f"{plain(left)} of {plain(intent.contracts)} found no match at {plain(intent.limit)}" if left else ""
        ),
    ]


def _rejection(intent: Intent, terms: Terms) -> str | None:
    if intent.rests_until and not intent.posting:
        return "on paper, only a quote can rest"
    if grid_for(intent.side, terms).at_or_below(intent.limit) != intent.limit:
        return f"{plain(intent.limit)} is not on the price grid"
    if intent.action is Action.BUY and intent.contracts < (fewest := fewest_contracts(intent.limit, terms)):
        return f"the smallest order is {plain(fewest)} contracts"
    return None
