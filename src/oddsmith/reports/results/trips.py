"""Round trips, from how each entry changed a portfolio's positions and realised profits."""

from decimal import Decimal

from msgspec.structs import replace

from oddsmith.domain.forecasts import playbook_of
from oddsmith.domain.money import ZERO, added, split
from oddsmith.domain.portfolio import Portfolio
from oddsmith.domain.positions import Position
from oddsmith.ledger import entries as facts
from oddsmith.ledger.views import MARKETS, Views
from oddsmith.reports.results.extract import Trip, as_name

BY_HAND = "by_hand"
SETTLED = "settled"
OPEN = "open"


class Trips:
    def __init__(self, views: Views, fund: str) -> None:
        """`fund` is the one to which forecasts are addressed."""
        self._views, self._fund = views, fund
        self._open: dict[str, Trip] = {}
        self._closed: list[tuple[str, Trip]] = []

    def take(self, entry: facts.Entry, before: Portfolio, after: Portfolio) -> None:
        fact = entry.fact
        if isinstance(fact, facts.Adopted):  # a market at a time, to tell their profits apart
            for market, holding in fact.holdings.items():
                after = before.adopted({market: holding}, entry.at)
                self._change(entry, market, before, after)
                before = after
        elif about := getattr(fact, "market", None):
            self._change(entry, about, before, after)

    def all(self, portfolio: Portfolio) -> list[Trip]:
        marked = [
            (market, replace(trip, profits=added(trip.profits, _unrealised(portfolio.positions[market]))))
            for market, trip in self._open.items()
        ]
        return [self._with_payout(market, trip) for market, trip in (*self._closed, *marked)]

    def resume(self, open_trips: dict[str, Trip]) -> None:
        self._open = dict(open_trips)

    def so_far(self) -> tuple[dict[str, Trip], list[Trip]]:
        """The open ones by market, unmarked, and the closed ones."""
        return self._open, [trip for _, trip in self._closed]

    def _change(self, entry: facts.Entry, market: str, before: Portfolio, after: Portfolio) -> None:
        old, new = before.positions.get(market), after.positions.get(market)
        if old and after.profits is not before.profits:
            gains = {key: after.profits[key] - before.profits.get(key, ZERO) for key in old.costs}
            self._open[market] = replace(self._open[market], profits=added(self._open[market].profits, gains))
        if old and (new is None or new.side is not old.side):
            closed = replace(self._open.pop(market), closed_at=entry.at, ending=_ending(entry.fact, before))
            self._closed.append((market, closed))
            old = None
        if new and old is None:
            self._open[market] = self._opened(entry, market, new)
        elif new and old and new.contracts > old.contracts:
            trip = self._open[market]
            contracts, cost = trip.contracts + new.contracts - old.contracts, trip.cost + new.cost - old.cost
            self._open[market] = replace(trip, contracts=contracts, cost=cost)

    def _opened(self, entry: facts.Entry, market: str, held: Position) -> Trip:
        record = self._views.get(MARKETS, market)
        said = {each.playbook: each.estimate.probability for each in record.forecasts if self._fund in each.funds}
        backed = [(said[playbook_of(key)], cost) for key, cost in held.costs.items() if playbook_of(key) in said]
        weight = sum(cost for _, cost in backed)
        stated = float(held.side.of(sum((p * cost for p, cost in backed), ZERO) / weight)) if weight else None
        return Trip(
            market=as_name(market),
            category=as_name(record.followed.category),
            side=held.side,
            opened_at=entry.at,
            closed_at=None,
            ending=OPEN,
            contracts=held.contracts,
            cost=held.cost,
            profits={},
            stated=stated,
            price=float(held.entry_price),
            payout=None,
        )

    def _with_payout(self, market: str, trip: Trip) -> Trip:
        settled = self._views.get(MARKETS, market).settled
        return replace(trip, payout=float(trip.side.of(settled.payout))) if settled else trip


def _unrealised(held: Position) -> dict[str, Decimal]:
    return split(held.value - held.cost, held.costs)


def _ending(fact: facts.AnyFact, before: Portfolio) -> str:
    if isinstance(fact, facts.Reported):
        return before.orders[fact.event.order].intent.purpose.value
    return SETTLED if isinstance(fact, facts.Claimed) else BY_HAND
