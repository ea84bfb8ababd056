"""From an extract to results.json. Nothing here reads a clock, a file or the ledger, so it gives the same anywhere."""

from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from itertools import groupby, pairwise
from statistics import fmean

from msgspec import Struct
from msgspec.structs import replace

from oddsmith.domain.money import CENT, total
from oddsmith.reports.results import trading
from oddsmith.reports.results.extract import FORMAT, Extract, FundHistory, LimitUse, Point, Provenance, Quoting
from oddsmith.reports.results.growth import Curve, Performance, benchmark_curve, nav_curves
from oddsmith.reports.results.lineage import Lineage, lineage
from oddsmith.reports.results.playbooks import PlaybookResults, playbook_results

_CONTROL = "control"
_MOST_SAMPLES = 250  # stretches of a series, each of which keeps its extremes


class Sample(Struct, frozen=True):
    at: datetime
    nav: float  # net of fees and model cost, from 1
    drawdown: float
    exposure: float | None = None  # at cost, as a share of equity


class Returns(Struct, frozen=True, kw_only=True):
    """Returns are time-weighted. The control fund's and the benchmark's are over this fund's own period."""

    start: datetime
    end: datetime
    equity: Decimal
    capital: Decimal
    profit: Decimal  # after fees
    model_cost: Decimal
    net_profit: Decimal
    unattributed: Decimal  # of the profit: an account's first valuation, and differences that no record explains
    break_even_bankroll: Decimal | None
    trading_return: float  # after fees
    net_return: float  # after model cost too
    max_drawdown: float  # of the net NAV
    control_return: float | None
    benchmark_return: float | None
    mean_exposure: float
    max_exposure: float
    series: list[Sample]


class FundResults(Struct, frozen=True, kw_only=True):
    id: str
    mode: str
    retired: bool
    fixed: list[str]
    returns: Returns | None  # None until an account is first valued
    fills: int
    fees: Decimal
    round_trips: trading.RoundTrips
    profits: trading.Profits
    win_rate: trading.WinRate | None
    live_fills: trading.LiveFills | None
    quoting: Quoting | None
    counts: dict[str, int]
    refusals: dict[str, int]
    limits: dict[str, LimitUse]
    drawdown_limit: Decimal


class BenchmarkResults(Struct, frozen=True):
    name: str
    whole_file: Performance
    series: list[Sample]  # over the funds' period; empty unless the file covers it


class Results(Struct, frozen=True, kw_only=True):
    oddsmith_results: int = FORMAT
    simulated: bool
    backtest: bool
    assumptions: list[str]  # of a backtest
    provenance: Provenance
    funds: list[FundResults]
    benchmark: BenchmarkResults | None
    playbooks: list[PlaybookResults]
    promote_evidence: float
    catalogs: dict[str, dict[str, int]]
    lineage: Lineage


def results_of(extract: Extract) -> Results:
    controls = [each for each in extract.funds if each.id.partition("/")[0] == _CONTROL and each.points]
    control = nav_curves(controls[-1].points)[1] if controls else None
    index = benchmark_curve(extract.benchmark) if extract.benchmark else None
    funds = [_fund(each, extract.provenance.at, None if each in controls else control, index) for each in extract.funds]
    benchmark = None
    if extract.benchmark and index:
        periods = [(each.returns.start, each.returns.end) for each in funds if each.returns]
        shown = index.between(min(periods)[0], max(end for _, end in periods)) if periods else index
        series = _series(shown) if shown and len(shown.times) > 1 else []
        benchmark = BenchmarkResults(extract.benchmark.name, index.performance, series)
    return Results(
        simulated=extract.simulated,
        backtest=extract.backtest,
        assumptions=extract.assumptions,
        provenance=extract.provenance,
        funds=funds,
        benchmark=benchmark,
        playbooks=playbook_results(extract.versions),
        promote_evidence=extract.promote_evidence,
        catalogs=extract.catalogs,
        lineage=lineage(extract),
    )


def _fund(fund: FundHistory, now: datetime | None, control: Curve | None, index: Curve | None) -> FundResults:
    return FundResults(
        id=fund.id,
        mode=fund.mode,
        retired=fund.retired,
        fixed=fund.fixed,
        returns=_returns(fund, now, control, index) if fund.points else None,
        fills=len(fund.fills),
        fees=total(fill.fee for fill in fund.fills),
        round_trips=trading.round_trips(fund.trips),
        profits=trading.profits(fund.trips),
        win_rate=trading.win_rate(fund.trips),
        live_fills=trading.live_fills(fund.live_orders),
        quoting=fund.quoting,
        counts=fund.counts,
        refusals=fund.refusals,
        limits=fund.limits,
        drawdown_limit=fund.drawdown_limit,
    )


def _returns(fund: FundHistory, now: datetime | None, control: Curve | None, index: Curve | None) -> Returns:
    last = fund.points[-1]
    # A fund that is still open has stood still since its last change.
    idle = now and now > last.at and not fund.retired and fund.mode != "shadow"
    points = [*fund.points, replace(last, at=now)] if idle else fund.points
    gross, net = nav_curves(points)
    whole, profit, exposures = net.performance, last.equity - last.capital, list(map(_exposure, points))
    spans = [(later - earlier).total_seconds() for earlier, later in pairwise(net.times)]
    compared = (control, index if index and index.covers(whole.end) else None)
    control, index = (each and each.between(whole.start, whole.end) for each in compared)
    pays = last.model_cost > 0 and profit >= CENT
    return Returns(
        start=whole.start,
        end=whole.end,
        equity=last.equity,
        capital=last.capital,
        profit=profit,
        model_cost=last.model_cost,
        net_profit=profit - last.model_cost,
        unattributed=profit - total(map(trading.profit_of, fund.trips)),
        break_even_bankroll=(last.capital * last.model_cost / profit).quantize(CENT) if pays else None,
        trading_return=gross.performance.total_return,
        net_return=whole.total_return,
        max_drawdown=whole.max_drawdown,
        control_return=control.performance.total_return if control else None,
        benchmark_return=index.performance.total_return if index else None,
        mean_exposure=fmean(exposures[:-1], spans) if any(spans) else exposures[-1],
        max_exposure=max(exposures),
        series=_series(net, exposures),
    )


def _exposure(point: Point) -> float:
    return float(point.exposure / point.equity) if point.equity > 0 else 0.0


def _series(curve: Curve, exposures: Sequence[float] = ()) -> list[Sample]:
    """Few enough samples to draw, among them both ends, the peak and the deepest drawdown."""
    count, kept = len(curve.times), {0}
    for _, group in groupby(range(count), lambda place: place * _MOST_SAMPLES // count):
        places = list(group)
        kept |= {places[-1], max(places, key=curve.values.__getitem__), max(places, key=curve.drawdowns.__getitem__)}
    return [
        Sample(
            curve.times[place],
            curve.values[place] / curve.values[0],
            curve.drawdowns[place],
            exposures[place] if exposures else None,
        )
        for place in sorted(kept)
    ]
