"""Each playbook's forecasts, over all its versions, with the standing of the one that runs now."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date
from decimal import Decimal

from msgspec import Struct

from oddsmith.decide.standing import Rank
from oddsmith.domain.forecasts import playbook_of
from oddsmith.domain.money import MICRO, total
from oddsmith.reports.results.accuracy import (
    Accuracy,
    Bin,
    Outlook,
    PairedForecast,
    accuracy,
    calibration,
    without_best,
)
from oddsmith.reports.results.extract import Call, VersionHistory


class PlaybookResults(Struct, frozen=True, kw_only=True):
    name: str
    versions: int
    forecasts: int
    accuracy: Accuracy | None
    best_market: str | None
    without_best: Accuracy | None
    calibration: list[Bin]
    market_calibration: list[Bin]
    model_cost: Decimal
    cost_per_event: Decimal | None
    daily_evidence: list[tuple[date, float]]
    # Of the version that runs now
    version: str
    events: int
    settled_events: int
    evidence: float
    trust: float
    budget: float
    status: Rank
    outlook: Outlook | None


def playbook_results(versions: Iterable[VersionHistory]) -> list[PlaybookResults]:
    lines = defaultdict[str, list[VersionHistory]](list)
    for each in versions:
        lines[playbook_of(each.version)].append(each)
    return [_playbook(name, line) for name, line in lines.items() if any(each.calls for each in line)]


def outcomes_of(calls: Iterable[Call]) -> list[PairedForecast]:
    """The first forecast that counts on each market that has paid."""
    firsts: dict[str, PairedForecast] = {}
    for call in sorted(calls, key=lambda call: call.at):
        if call.scored and call.payout is not None and call.bid is not None and call.ask is not None:
            mid = (call.bid + call.ask) / 2
            firsts.setdefault(call.market, PairedForecast(call.market, call.event, call.probability, mid, call.payout))
    return list(firsts.values())


def _playbook(name: str, line: Sequence[VersionHistory]) -> PlaybookResults:
    calls, now = [call for each in line for call in each.calls], line[-1]
    outcomes, cost = outcomes_of(calls), total(each.model_cost for each in line)
    (best, rest), events = without_best(outcomes), len({call.event for call in calls if call.scored})
    return PlaybookResults(
        name=name,
        versions=len(line),
        forecasts=len(calls),
        accuracy=accuracy(outcomes),
        best_market=best,
        without_best=rest,
        calibration=calibration((each.probability, each.payout) for each in outcomes),
        market_calibration=calibration((each.mid, each.payout) for each in outcomes),
        model_cost=cost,
        cost_per_event=(cost / events).quantize(MICRO) if events else None,
        daily_evidence=sorted(pair for each in line for pair in each.daily_evidence),
        version=now.version,
        events=now.events,
        settled_events=now.settled_events,
        evidence=now.evidence,
        trust=now.trust,
        budget=now.budget,
        status=now.status,
        outlook=now.outlook,
    )
