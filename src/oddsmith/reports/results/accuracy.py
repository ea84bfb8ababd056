"""Settled forecasts against the market's price at the same moment, and how far a record is from a verdict."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from statistics import fmean
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from oddsmith.decide.rules import StandingRules
from oddsmith.decide.standing import Rank, Tally, standing_of

_MOST_EVENTS = 100_000  # beyond which no verdict is in sight
LEAST_EVENTS = 10  # that a projection needs
_BINS = 10


class PairedForecast(Struct, frozen=True, gc=False):
    market: str
    event: Hashable
    probability: float
    mid: float
    payout: float

    @property
    def advantage(self) -> float:
        """The market's Brier score less the forecast's."""
        return (self.mid - self.payout) ** 2 - (self.probability - self.payout) ** 2


class Accuracy(Struct, frozen=True):
    forecasts: int
    events: int
    brier: float
    market_brier: float
    advantage: float  # above 0 beats the market
    interval: tuple[float, float] | None  # 95%, of the advantage


class Bin(Struct, frozen=True):
    forecasts: int
    stated: float
    realised: float


class Outlook(Struct, frozen=True):
    """What the record would come to if it went on as it has."""

    verdict: Annotated[str, Meta(pattern=r"\A[a-z]{1,20}\Z")]  # a status
    more_events: Annotated[int, Meta(ge=0, le=_MOST_EVENTS)]


def accuracy(outcomes: Sequence[PairedForecast]) -> Accuracy | None:
    """The interval is Student's t with errors clustered by event, as the markets of one event stand or fall together.

    error^2 = G / (G - 1) x sum over the G events of (sum of (advantage - mean advantage))^2 / forecasts^2
    """
    if not outcomes:
        return None
    brier = fmean([(each.probability - each.payout) ** 2 for each in outcomes])
    market_brier = fmean([(each.mid - each.payout) ** 2 for each in outcomes])
    mean, residuals = market_brier - brier, defaultdict[Hashable, float](float)
    for each in outcomes:
        residuals[each.event] += each.advantage - mean
    events, interval = len(residuals), None
    if events > 1:
        from scipy.special import stdtrit

        error = math.sqrt(events / (events - 1) * math.fsum(each**2 for each in residuals.values())) / len(outcomes)
        margin = float(stdtrit(events - 1, 0.975)) * error
        interval = (max(-1.0, mean - margin), min(1.0, mean + margin))
    return Accuracy(len(outcomes), events, brier, market_brier, mean, interval)


def without_best(outcomes: Sequence[PairedForecast]) -> tuple[str | None, Accuracy | None]:
    """The contract that did most for the advantage, and the accuracy of the rest."""
    best = max(outcomes, key=lambda each: each.advantage, default=None)
    return best.market if best else None, accuracy([each for each in outcomes if each is not best])


def calibration(pairs: Iterable[tuple[float, float]]) -> list[Bin]:
    """Pairs of a probability and a payout, by tenths of the probability."""
    bins = defaultdict[int, list[tuple[float, float]]](list)
    for pair in pairs:
        bins[min(_BINS - 1, int(pair[0] * _BINS))].append(pair)
    return [
        Bin(len(some), fmean([stated for stated, _ in some]), fmean([paid for _, paid in some]))
        for _, some in sorted(bins.items())
    ]


def outlook(tally: Tally, rules: StandingRules, inherited: float = 1.0) -> Outlook | None:
    """Stretch the record, at its mean gain and herding, until `standing_of` gives a verdict."""
    settled, more = tally.settled_events, 0
    while more <= (_MOST_EVENTS if settled >= LEAST_EVENTS else 0):
        stretch = (settled + more) / settled if more else 1
        longer = replace(
            tally, log_wealth=tuple(each * stretch for each in tally.log_wealth), settled_events=settled + more
        )
        if (status := standing_of(longer, rules, inherited).status) is not Rank.TRIAL:
            return Outlook(status.value, more)
        more += 1 + more // 20
    return None
