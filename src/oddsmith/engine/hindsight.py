"""The record, summed up for the models that learn from it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean

from msgspec import Struct

from oddsmith.ledger import browsing
from oddsmith.ledger.entries import Deliberated, Refused
from oddsmith.ledger.outcomes import SettledForecast
from oddsmith.ledger.store import Reading, decode_entry
from oddsmith.research.toolbox import Json, table

_TRAIL = 2000  # of the latest entries
_ROWS = 40


class Briers(Struct, frozen=True):
    forecasts: int
    brier: float | None
    market_brier: float | None


def briers(outcomes: Iterable[SettledForecast]) -> Briers:
    some = list(outcomes)
    if not some:
        return Briers(0, None, None)
    return Briers(
        len(some), round(fmean(each.brier for each in some), 4), round(fmean(each.market_brier for each in some), 4)
    )


def split_by(outcomes: Iterable[SettledForecast], name: str, label: Callable[[SettledForecast], str]) -> Json:
    groups = defaultdict(list)
    for each in outcomes:
        groups[each.playbook, label(each)].append(each)
    largest = sorted(groups.items(), key=lambda pair: -len(pair[1]))[:_ROWS]
    sums = ((key, briers(some)) for key, some in sorted(largest, key=lambda pair: pair[0]))
    return table(
        f"playbook {name} forecasts brier market_brier",
        ([*key, each.forecasts, each.brier, each.market_brier] for key, each in sums),
    )


def horizon(outcome: SettledForecast) -> str:
    settles_at = outcome.market.settles_at
    days = (settles_at - outcome.score.at).total_seconds() / 86400 if settles_at else float("inf")
    return next((f"under {edge} d" for edge in (1, 3, 7) if days < edge), "7 d or more")


def extremes(outcomes: Sequence[SettledForecast], count: int, *, worst: bool) -> Json:
    ranked = sorted(outcomes, key=lambda each: each.brier - each.market_brier, reverse=worst)[:count]
    rows = (
        [
            each.playbook,
            each.market.question[:200],
            each.market.category,
            each.score.probability,
            each.score.mid,
            each.payout,
            each.reasons.thesis[:400],
        ]
        for each in ranked
    )
    return table("playbook question category probability mid payout thesis", rows)


def trail(reading: Reading) -> Json:
    """What was lately refused, and what code sent back to the models."""
    rows = browsing.latest(reading, browsing.Choice(kinds=(Refused.__name__, Deliberated.__name__)), _TRAIL)
    facts = [decode_entry(row).fact for row in rows]
    refusals = [each for each in facts if isinstance(each, Refused)]
    latest = {each.reason: each.detail[:200] for each in reversed(refusals)}
    counts = Counter(each.reason for each in refusals).most_common()
    rounds = [
        [each.stage, each.summary[:200]]
        for each in facts
        if isinstance(each, Deliberated) and each.stage in ("review", "plan", "aggregator")
    ]
    return {
        "refusals": table("reason count latest", ([reason, count, latest[reason]] for reason, count in counts)),
        "rounds": table("stage summary", rounds[:12]),
    }
