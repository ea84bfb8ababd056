"""What each fund did under each version of the code and of each playbook."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from math import prod
from operator import attrgetter

from msgspec import Struct

from oddsmith.decide.standing import Rank
from oddsmith.domain.forecasts import playbook_of
from oddsmith.domain.money import split, total
from oddsmith.reports.results.accuracy import Accuracy, accuracy
from oddsmith.reports.results.extract import Extract, FundHistory, VersionHistory
from oddsmith.reports.results.growth import nav_curves
from oddsmith.reports.results.playbooks import outcomes_of

_ENTRY = attrgetter("entry")


class Stint(Struct, frozen=True):
    """A fund's NAV, net of model cost, when a version came and when it went."""

    fund: str
    nav_start: float
    nav_end: float
    net_return: float | None  # while the version ran
    fills: int
    fees: Decimal
    profit: Decimal  # after fees: the fund's under a version of the code; a playbook version's own, whenever it came


class CodeLineage(Struct, frozen=True):
    engine: str
    commit: str | None
    since: datetime
    funds: list[Stint]


class VersionLineage(Struct, frozen=True):
    version: str
    since: datetime
    current: bool
    forecasts: int
    accuracy: Accuracy | None
    evidence: float
    status: Rank
    model_cost: Decimal
    funds: list[Stint]  # those that traded on it


class Lineage(Struct, frozen=True):
    code: list[CodeLineage]
    playbooks: list[VersionLineage]
    head: str


def lineage(extract: Extract) -> Lineage:
    funds, end = [_Fund(each) for each in extract.funds if each.points], extract.provenance.entries + 1
    edges = [*map(_ENTRY, extract.deployments[1:]), end]
    code = [
        CodeLineage(
            each.code.engine,
            each.code.commit,
            each.at,
            [fund.under_code(start, stop) for fund in funds if fund.was_open(start, stop)],
        )
        for each, start, stop in zip(extract.deployments, [0, *edges], edges, strict=False)
    ]
    playbooks = [
        VersionLineage(
            each.version,
            each.adopted_at,
            any(stop == end for _, stop in each.spans),
            len(each.calls),
            accuracy(outcomes_of(each.calls)),
            each.evidence,
            each.status,
            each.model_cost,
            [fund.under_version(each) for fund in funds if each.spans and each.version in fund.fees],
        )
        for each in sorted(extract.versions, key=lambda each: playbook_of(each.version))
    ]
    return Lineage(code, playbooks, extract.provenance.head)


class _Fund:
    def __init__(self, history: FundHistory) -> None:
        self._history, self._navs = history, nav_curves(history.points)[1].values
        self.fees = defaultdict[str, list[Decimal]](list)  # each version's share of each fill's
        self._profits = defaultdict[str, Decimal](Decimal)
        for fill in history.fills:
            for version, fee in split(fill.fee, fill.shares).items():
                self.fees[version].append(fee)
        for trip in history.trips:
            for version, profit in trip.profits.items():
                self._profits[version] += profit

    def was_open(self, start: int, stop: int) -> bool:
        history = self._history
        return history.points[0].entry < stop and not (history.retired and history.points[-1].entry < start)

    def under_code(self, start: int, stop: int) -> Stint:
        history = self._history
        fills = history.fills[
            bisect_left(history.fills, start, key=_ENTRY) : bisect_left(history.fills, stop, key=_ENTRY)
        ]
        first, last = (history.points[self._before(entry)] for entry in (start, stop))
        profit = last.equity - last.capital - first.equity + first.capital
        return self._stint([(start, stop)], [fill.fee for fill in fills], profit)

    def under_version(self, version: VersionHistory) -> Stint:
        return self._stint(version.spans, self.fees[version.version], self._profits[version.version])

    def _stint(self, spans: Sequence[tuple[int, int]], fees: Sequence[Decimal], profit: Decimal) -> Stint:
        navs = [(self._navs[self._before(start)], self._navs[self._before(stop)]) for start, stop in spans]
        gained = prod(last / first for first, last in navs) - 1 if all(first > 0 for first, _ in navs) else None
        return Stint(self._history.id, navs[0][0], navs[-1][1], gained, len(fees), total(fees), profit)

    def _before(self, entry: int) -> int:
        return max(0, bisect_left(self._history.points, entry, key=_ENTRY) - 1)
