"""Return and drawdown, for funds and benchmarks alike."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from itertools import accumulate

from msgspec import Struct

from oddsmith.reports.results.extract import Benchmark, Point

_MARKET_HOLIDAY = timedelta(days=5)  # the longest gap that a benchmark's last close may stand for


class Performance(Struct, frozen=True):
    start: datetime
    end: datetime
    total_return: float
    max_drawdown: float


@dataclass(frozen=True)
class Curve:
    times: list[datetime]
    values: list[float]

    @cached_property
    def drawdowns(self) -> list[float]:
        """The share by which each value is under the highest so far."""
        return [1 - value / peak for value, peak in zip(self.values, accumulate(self.values, max), strict=True)]

    @property
    def performance(self) -> Performance:
        return Performance(self.times[0], self.times[-1], self.values[-1] / self.values[0] - 1, max(self.drawdowns))

    def between(self, start: datetime, end: datetime) -> "Curve | None":
        """From the last value known at `start`, as 1. None unless the curve reaches back that far."""
        first, last = bisect_right(self.times, start), bisect_right(self.times, end)
        base = self.values[max(0, first - 1)]
        if self.times[0] > min(end, start + _MARKET_HOLIDAY) or base <= 0:
            return None
        return Curve([start, *self.times[first:last]], [1.0, *(value / base for value in self.values[first:last])])

    def covers(self, end: datetime) -> bool:
        return self.times[-1] >= end - _MARKET_HOLIDAY


def nav_curves(points: Sequence[Point]) -> tuple[Curve, Curve]:
    """What $1 in the fund became after fees, and after model cost too. Transfers buy and sell units at the NAV.

    nav = the last nav x (equity - transfer) / the last equity
    net = nav - the sum of (model cost / the units held when it was spent)
    """
    nav, charged, paid, last = 1.0, 0.0, 0.0, points[0]
    gross, net = [1.0], [1.0]
    for point in points[1:]:
        if last.equity > 0 and nav > 0:
            charged += (float(point.model_cost) - paid) * nav / float(last.equity)
            nav *= max(0.0, float((point.equity - point.capital + last.capital) / last.equity))
            paid = float(point.model_cost)
        gross.append(nav)
        net.append(nav - charged)
        last = point
    times = list(accumulate((point.at for point in points), max))  # a clock may have been set back
    return Curve(times, gross), Curve(times, net)


def benchmark_curve(benchmark: Benchmark) -> Curve:
    closes = sorted(benchmark.closes)
    return Curve([at for at, _ in closes], [close for _, close in closes])
