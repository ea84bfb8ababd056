"""What a fund's trips and orders add up to."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal
from statistics import fmean, median

from msgspec import Struct

from oddsmith.domain.fees import Action
from oddsmith.domain.forecasts import playbook_of
from oddsmith.domain.markets import venue_of
from oddsmith.domain.money import MICRO, total
from oddsmith.reports.results.accuracy import Bin, calibration
from oddsmith.reports.results.extract import LiveOrder, Trip

UNKNOWN = "(unknown)"


class Profits(Struct, frozen=True):
    """After fees and before model cost, open positions at their marks. Largest first."""

    playbook: dict[str, Decimal]
    venue: dict[str, Decimal]
    category: dict[str, Decimal]


class RoundTrips(Struct, frozen=True):
    closed: int
    open: int
    won: int
    realised: Decimal
    unrealised: Decimal  # with what the open ones have realised so far
    best: Decimal | None
    worst: Decimal | None
    median_days: float | None
    endings: dict[str, int]


class WinRate(Struct, frozen=True):
    """Of the trips that a forecast opened and whose market has paid, whether or not they were held to the end."""

    trips: int
    stated: float
    priced: float
    realised: float
    bins: list[Bin]


class LiveFills(Struct, frozen=True):
    orders: int
    expected_contracts: Decimal
    contracts: Decimal
    compared: Decimal  # contracts that both would have filled
    slippage: Decimal  # dollars by which live prices were worse than paper's on those
    extra_fees: Decimal


def profit_of(trip: Trip) -> Decimal:
    return total(trip.profits.values())


def profits(trips: Sequence[Trip]) -> Profits:
    return Profits(
        _summed((playbook_of(version), profit) for trip in trips for version, profit in trip.profits.items()),
        _summed((venue_of(trip.market), profit_of(trip)) for trip in trips),
        _summed((trip.category or UNKNOWN, profit_of(trip)) for trip in trips),
    )


def round_trips(trips: Sequence[Trip]) -> RoundTrips:
    gains = [profit_of(trip) for trip in trips if trip.closed_at]
    days = [(trip.closed_at - trip.opened_at).total_seconds() / 86400 for trip in trips if trip.closed_at]
    return RoundTrips(
        closed=len(gains),
        open=len(trips) - len(gains),
        won=sum(gain > 0 for gain in gains),
        realised=total(gains),
        unrealised=total(profit_of(trip) for trip in trips if not trip.closed_at),
        best=max(gains, default=None),
        worst=min(gains, default=None),
        median_days=median(days) if days else None,
        endings=dict(Counter(trip.ending for trip in trips if trip.closed_at).most_common()),
    )


def win_rate(trips: Sequence[Trip]) -> WinRate | None:
    known = [
        (each.stated, each.price, each.payout) for each in trips if each.stated is not None and each.payout is not None
    ]
    if not known:
        return None
    stated, priced, realised = map(fmean, zip(*known, strict=True))
    return WinRate(len(known), stated, priced, realised, calibration((said, paid) for said, _, paid in known))


def live_fills(orders: Sequence[LiveOrder]) -> LiveFills | None:
    if not orders:
        return None
    both = [(each, size) for each in orders if (size := min(each.contracts, each.expected_contracts)) > 0]
    slippage = total(
        size
        * (each.value / each.contracts - each.expected_value / each.expected_contracts)
        * (1 if each.action is Action.BUY else -1)
        for each, size in both
    )
    fees = total(
        size * (each.fee / each.contracts - each.expected_fee / each.expected_contracts) for each, size in both
    )
    return LiveFills(
        len(orders),
        total(each.expected_contracts for each in orders),
        total(each.contracts for each in orders),
        total(size for _, size in both),
        slippage.quantize(MICRO),
        fees.quantize(MICRO),
    )


def _summed(pairs: Iterable[tuple[str, Decimal]]) -> dict[str, Decimal]:
    sums = defaultdict[str, Decimal](Decimal)
    for key, amount in pairs:
        sums[key] += amount
    return dict(sorted(sums.items(), key=lambda pair: (-pair[1], pair[0])))
