"""How far a playbook has proved that it beats the market.

    a        = ask + taker fee if p is above that; bid - taker fee if p is below that; otherwise no bet
    g        = min(4, (p - a)(y - a) / (a (1 - a)))                    gain of a Kelly bet at that price
    move     = the change in an event's mean g on one UTC day
    herding  = max(1, sum over days of (sum of moves)^2 / sum of all moves^2)
    log W(t) = sum over events of the mean of log(1 + t g), divided by herding
    evidence = mean of W(t) over t = 0.025, 0.075, ..., 0.975, times the inherited factor
    trust    = evidence / (1 + evidence) x sum(t W(t)) / sum(W(t))
    budget   = min(1, 0.10 x evidence)

A `Tally` holds these sums and is updated one event at a time, so a standing costs the same however long its record.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date, datetime
from decimal import Decimal
from enum import StrEnum, auto
from functools import lru_cache
from operator import add, attrgetter, sub
from statistics import fmean

from msgspec import Struct
from msgspec.structs import replace

from oddsmith.decide.rules import StandingRules
from oddsmith.domain.books import Side, Touch
from oddsmith.domain.fees import Fees
from oddsmith.domain.forecasts import Estimate

FRACTIONS = tuple((2 * step + 1) / 40 for step in range(20))
_SETTLED = attrgetter("settled")
_LOG_SCORE_FLOOR = 1e-4  # a certain forecast that fails would score infinity
_MOST_LOG_EVIDENCE = 700.0  # the edge of a float


class Bet(Struct, frozen=True, array_like=True):
    probability: float
    price: float
    max_gain: float

    def gain(self, payout: float) -> float:
        edge = self.probability - self.price
        return min(self.max_gain, edge * (payout - self.price) / (self.price * (1 - self.price)))


class Score(Struct, frozen=True, omit_defaults=True):
    """One forecast that counts."""

    at: datetime
    probability: float
    mid: float
    bet: Bet | None
    gain: float = 0.0
    settled: bool = False


class EventRecord(Struct, frozen=True):
    """One version's scores in one risk group."""

    scores: dict[str, Score] = {}  # by market
    day: date | None = None  # of its latest move
    move: float = 0.0

    @property
    def gains(self) -> list[float]:
        return [score.gain for score in self.scores.values() if score.bet]

    @property
    def mean_gain(self) -> float:
        return math.fsum(gains) / len(gains) if (gains := self.gains) else 0.0

    @property
    def settled(self) -> bool:
        return bool(self.scores) and all(map(_SETTLED, self.scores.values()))

    def log_wealth(self) -> list[float] | None:
        """None while nothing has been gained or lost."""
        if not any(gains := self.gains):
            return None
        sums = [math.log1p(t * gains[0]) for t in FRACTIONS]
        for gain in gains[1:]:
            sums = [whole + math.log1p(t * gain) for whole, t in zip(sums, FRACTIONS, strict=True)]
        return sums if len(gains) == 1 else [whole / len(gains) for whole in sums]


class Settlement(Struct, frozen=True, gc=False):
    """A score that is valued once, when its market pays."""

    score: Score
    payout: float | None  # None while the market is open
    day: date | None  # None is a day of its own


class Tally(Struct, frozen=True):
    """The running sums of one version."""

    log_wealth: tuple[float, ...] = (0.0,) * len(FRACTIONS)
    day: date | None = None
    day_move: float = 0.0
    days_squared: float = 0.0  # of the days before `day`
    moves_squared: float = 0.0
    forecasts: int = 0
    settled_forecasts: int = 0
    events: int = 0
    settled_events: int = 0
    brier: float = 0.0
    market_brier: float = 0.0
    log_loss: float = 0.0
    market_log_loss: float = 0.0

    @property
    def herding(self) -> float:
        if self.moves_squared < 1e-12:
            return 1.0
        return max(1.0, (self.days_squared + self.day_move**2) / self.moves_squared)


class Rank(StrEnum):
    TRIAL = auto()
    PROMOTED = auto()
    FROZEN = auto()


class Standing(Struct, frozen=True):
    trust: float
    evidence: float
    budget: float
    status: Rank


def score_of(estimate: Estimate, touch: Touch, fees: Fees, at: datetime, rules: StandingRules) -> Score:
    """The bet that an estimate implies against the prices that could really be traded."""
    buy_at = touch.ask + fees.per_contract(touch.ask)
    sell_at = touch.bid - fees.per_contract(touch.bid)
    low, high = estimate.to_buy(Side.YES, rules.bound_weight), estimate.to_sell(Side.YES, rules.bound_weight)
    bet = None
    if low > buy_at:
        bet = Bet(float(low), float(buy_at), rules.max_gain)
    elif high < sell_at:
        bet = Bet(float(high), float(sell_at), rules.max_gain)
    return Score(at, float(estimate.probability), float(touch.mid), bet)


def add_score(tally: Tally, record: EventRecord, market: str, score: Score) -> tuple[Tally, EventRecord]:
    tally = replace(tally, forecasts=tally.forecasts + 1)
    return _restate(tally, record, record.scores | {market: score}, score.at.date())


def revalue(
    tally: Tally, record: EventRecord, market: str, payout: Decimal, day: date, final: bool
) -> tuple[Tally, EventRecord]:
    """Value one score at the day's mid or, if `final`, at what the market paid."""
    score, y = record.scores[market], float(payout)
    if final:
        tally = replace(
            tally,
            settled_forecasts=tally.settled_forecasts + 1,
            brier=tally.brier + (score.probability - y) ** 2,
            market_brier=tally.market_brier + (score.mid - y) ** 2,
            log_loss=tally.log_loss + _log_loss(score.probability, y),
            market_log_loss=tally.market_log_loss + _log_loss(score.mid, y),
        )
    score = replace(score, gain=score.bet.gain(y) if score.bet else 0.0, settled=final)
    return _restate(tally, record, record.scores | {market: score}, day)


def merge(tally: Tally, first: EventRecord, second: EventRecord) -> tuple[Tally, EventRecord]:
    """Count two events as one from now on. Their past moves stay as they were."""
    both = EventRecord(first.scores | second.scores)
    return _swap(_swap(tally, first, both), second, EventRecord()), both


def tally_of(events: Iterable[Sequence[Settlement]]) -> Tally:
    """A whole record at once: what `add_score` and then `revalue` come to, in time linear in its scores."""
    weights, days = defaultdict[float, float](float), defaultdict[object, float](float)  # by gain; by day
    settled, moves_squared, forecasts, count, open_events = list[tuple[Score, float]](), 0.0, 0, 0, 0
    for event in events:
        bets, moves = sum(each.score.bet is not None for each in event), defaultdict[object, float](float)
        for each in event:
            if each.payout is not None:
                settled.append((each.score, each.payout))
                if each.score.bet:
                    gain = each.score.bet.gain(each.payout)
                    weights[gain] += 1 / bets
                    moves[each.day or len(settled)] += gain / bets
        for day, move in moves.items():
            days[day] += move
            moves_squared += move**2
        forecasts, count = forecasts + len(event), count + 1
        open_events += any(each.payout is None for each in event)
    return Tally(
        log_wealth=tuple(math.fsum(w * math.log1p(t * gain) for gain, w in weights.items()) for t in FRACTIONS),
        days_squared=math.fsum(move**2 for move in days.values()),
        moves_squared=moves_squared,
        forecasts=forecasts,
        settled_forecasts=len(settled),
        events=count,
        settled_events=count - open_events,
        brier=math.fsum((score.probability - y) ** 2 for score, y in settled),
        market_brier=math.fsum((score.mid - y) ** 2 for score, y in settled),
        log_loss=math.fsum(_log_loss(score.probability, y) for score, y in settled),
        market_log_loss=math.fsum(_log_loss(score.mid, y) for score, y in settled),
    )


def standing_of(tally: Tally, rules: StandingRules, inherited: float = 1.0) -> Standing:
    return _standing(tally.log_wealth, tally.herding, tally.settled_events, rules, inherited)


@lru_cache(maxsize=256)  # a new forecast changes none of these
def _standing(
    log_wealth: tuple[float, ...], herding: float, settled_events: int, rules: StandingRules, inherited: float
) -> Standing:
    logs = [value / herding for value in log_wealth]
    top = max(logs)
    weights = [math.exp(value - top) for value in logs]
    evidence = math.exp(min(top, _MOST_LOG_EVIDENCE)) * fmean(weights) * inherited
    trust = evidence / (1 + evidence) * fmean(FRACTIONS, weights)
    status = Rank.TRIAL
    if settled_events >= rules.min_settled_events:
        if evidence >= rules.promote_evidence:
            status = Rank.PROMOTED
        elif trust < rules.freeze_trust:
            status = Rank.FROZEN
    return Standing(trust, evidence, min(1.0, rules.budget_per_evidence * evidence), status)


def _restate(tally: Tally, old: EventRecord, scores: dict[str, Score], day: date) -> tuple[Tally, EventRecord]:
    if tally.day is None or day > tally.day:
        tally = replace(tally, day=day, day_move=0.0, days_squared=tally.days_squared + tally.day_move**2)
    change = EventRecord(scores).mean_gain - old.mean_gain
    earlier = old.move if old.day == tally.day else 0.0
    new = EventRecord(scores, tally.day, earlier + change)
    tally = replace(
        tally, day_move=tally.day_move + change, moves_squared=tally.moves_squared + new.move**2 - earlier**2
    )
    return _swap(tally, old, new), new


def _swap(tally: Tally, old: EventRecord, new: EventRecord) -> Tally:
    running: Iterable[float] = tally.log_wealth
    if before := old.log_wealth():
        running = map(sub, running, before)
    if after := new.log_wealth():
        running = map(add, running, after)
    return replace(
        tally,
        log_wealth=tuple(running),
        events=tally.events + bool(new.scores) - bool(old.scores),
        settled_events=tally.settled_events + new.settled - old.settled,
    )


def _log_loss(probability: float, payout: float) -> float:
    p = min(1 - _LOG_SCORE_FLOOR, max(_LOG_SCORE_FLOOR, probability))
    return -(payout * math.log(p) + (1 - payout) * math.log(1 - p))
