"""A backtest: each combination of settings replayed, and judged on the earlier period alone."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from oddsmith.backtest.plan import Changes, Plan, trials
from oddsmith.backtest.replay import Replayed, Tell, replay
from oddsmith.config.files import own_path
from oddsmith.config.home import Home
from oddsmith.domain.refusals import Reason
from oddsmith.engine.funds import fund_records
from oddsmith.errors import InputError
from oddsmith.ledger.entries import Refused
from oddsmith.reports.results.destinations import Destinations
from oddsmith.reports.results.extract import Extract, FundHistory, Trade
from oddsmith.reports.results.growth import Curve, nav_curves
from oddsmith.reports.results.replay import extract_of
from oddsmith.reports.status import FundStatus, fund_status

HELD_OUT = 0.3  # of the record's time


class Period(Struct, frozen=True):
    start: datetime
    end: datetime
    net_return: float  # after fees and model cost
    max_drawdown: float
    fills: int


class FundOutcome(FundStatus, frozen=True):
    net_return: float
    max_drawdown: float
    earlier: Period
    held_out: Period | None
    forecasts: int
    refusals: dict[str, int]  # by reason, commonest first


class Trial(Struct, frozen=True):
    settings: dict[str, Any]
    funds: list[FundOutcome]


class Backtest(Struct, frozen=True):
    """`funds` are those of the trial whose funds together returned most in the earlier period."""

    quotes: int
    start: datetime
    end: datetime
    held_out_from: datetime | None
    settings: dict[str, Any]
    funds: list[FundOutcome]
    trials: list[Trial]  # best first; empty without a sweep
    assumptions: dict[str, str]
    left_out: dict[str, int]


@dataclass(frozen=True)
class Outcome:
    backtest: Backtest
    extract: Extract  # that the usual report is made from

    @property
    def fills(self) -> dict[str, list[Trade]]:
        return {fund.id: fund.fills for fund in self.extract.funds}

    def fund(self, name: str) -> FundOutcome:
        if found := next((each for each in self.backtest.funds if each.id == name), None):
            return found
        raise InputError(f"there is no fund {name}; there are: {', '.join(each.id for each in self.backtest.funds)}")

    def report(self, folder: str | PathLike[str]) -> list[Path]:
        """Write the usual report. It may replace an earlier report, and nothing else."""
        from oddsmith.reports.results import publish

        folder = own_path(Path(folder), "the folder")
        publish.check(Destinations(Home(folder / "none"), (), False), folder, folder / "extract.json")
        return publish.write(self.extract, folder, folder / "extract.json")[1]


def backtest(
    plan: Plan,
    sweep: Mapping[str, Sequence[Any]],
    *,
    held_out: float = HELD_OUT,
    jobs: int | None = None,
    tell: Tell = lambda _: None,
) -> Outcome:
    if not 0 <= held_out < 1:
        raise InputError(f"the share held out must be at least 0 and under 1, not {held_out}")
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs must be at least 1, not {jobs}")
    changes = trials(sweep)
    plans = [plan.changed(each) for each in changes]  # a bad value is refused before anything is run
    if len(plans) == 1:
        return _trial(plans[0], changes[0], held_out, tell)
    from joblib import Parallel, cpu_count, delayed  # type: ignore[import-untyped]

    parallel = Parallel(min(jobs or cpu_count(), len(plans)), return_as="generator")
    found, best = list[Backtest](), None
    for outcome in parallel(delayed(_trial)(*pair, held_out) for pair in zip(plans, changes, strict=True)):
        found.append(outcome.backtest)
        best = outcome if best is None or _merit(outcome.backtest) > _merit(best.backtest) else best
        tell(f"Replayed {len(found)} of {len(plans)} combinations")
    assert best
    ranked = [Trial(each.settings, each.funds) for each in sorted(found, key=_merit, reverse=True)]
    return Outcome(replace(best.backtest, trials=ranked), best.extract)


def _merit(backtest: Backtest) -> float:
    return sum(fund.earlier.net_return for fund in backtest.funds)


def _trial(plan: Plan, changes: Changes, held_out: float, tell: Tell = lambda _: None) -> Outcome:
    done = replay(plan, tell)
    past, refusals = done.past, defaultdict[str | None, Counter[str]](Counter)
    for fact in (entry.fact for entry in past.views.written if isinstance(entry.fact, Refused)):
        if fact.reason is Reason.FORECAST_FAILED:
            raise InputError(f"a playbook failed: {fact.detail}")
        refusals[fact.fund][fact.reason.value] += 1
    split = done.end - (done.end - done.start) * held_out if held_out and done.end > done.start else None
    extract = replace(extract_of(past), assumptions=list(done.assumed.values()), backtest=True)
    histories = {each.id: each for each in extract.funds}
    funds = [
        _fund(
            replace(fund_status(past, past.views, record, None), notes=[]), histories[key], done, split, refusals[key]
        )
        for key, record in fund_records(past, past.views).items()
    ]
    left_out = dict(done.left_out.most_common())
    return Outcome(
        Backtest(done.quotes, done.start, done.end, split, dict(changes), funds, [], done.assumed, left_out), extract
    )


def _fund(
    status: FundStatus, history: FundHistory, done: Replayed, split: datetime | None, refusals: Counter[str]
) -> FundOutcome:
    net, end = nav_curves(history.points)[1], max(done.end, done.past.clock.now())
    net = Curve([min(done.start, net.times[0]), *net.times], [1.0, *net.values])  # an experiment's fund opens late

    def period(start: datetime, until: datetime, curve: Curve | None, fills: int) -> Period:
        whole = (curve or Curve([start], [1.0])).performance
        return Period(start, until, whole.total_return, whole.max_drawdown, fills)

    early = sum(fill.at <= (split or end) for fill in history.fills)
    count = sum(at <= (split or end) for at in net.times)
    return FundOutcome(
        **asdict(status),
        net_return=net.performance.total_return,
        max_drawdown=net.performance.max_drawdown,
        earlier=period(done.start, split or end, Curve(net.times[:count], net.values[:count]), early),
        held_out=period(split, end, net.between(split, end), len(history.fills) - early) if split else None,
        forecasts=history.counts.get("forecasts", 0),
        refusals=dict(refusals.most_common()),
    )
