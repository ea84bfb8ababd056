"""Anyone's forecasts, judged by the rules that judge a playbook."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from operator import attrgetter

from msgspec import Struct

from oddsmith.decide.rules import StandingRules
from oddsmith.decide.standing import Rank, Score, Settlement, score_of, standing_of, tally_of
from oddsmith.domain.books import Touch
from oddsmith.domain.fees import Fees
from oddsmith.domain.forecasts import Estimate
from oddsmith.reports.results.accuracy import Accuracy, Outlook, PairedForecast, accuracy, outlook, without_best
from oddsmith.reports.results.forecast_file import ForecastRow

FEE_RATE = Decimal("0.07")
UNVERIFIED = "unverified"
_LEAST_PRICE, _MOST_PRICE = Decimal("1e-9"), 1 - Decimal("1e-9")
_UNNAMED = "forecasts"
_UNDATED = datetime.max.replace(tzinfo=UTC)

Scorer = Callable[[Decimal, Decimal, Decimal], Score]  # of a probability, a bid and an ask


class FileForecaster(Struct, frozen=True):
    name: str
    forecasts: int  # that count
    settled_forecasts: int
    events: int
    settled_events: int
    brier: float | None
    market_brier: float | None
    interval: tuple[float, float] | None  # 95%, of the market's Brier score less this one's
    log_loss: float | None
    market_log_loss: float | None
    best_market: str | None
    without_best: Accuracy | None
    trust: float
    evidence: float
    budget: float
    status: str
    herding: float
    outlook: Outlook | None
    without_quotes: int  # forecasts for which the market price stood in for the bid and the ask
    without_event: int  # each taken for an independent event
    without_day: int  # settled, and each given a day of its own
    left_out: dict[str, int]


class FileScores(Struct, frozen=True):
    forecasters: list[FileForecaster]  # most evidence first
    rows: int
    left_out: dict[str, int]
    fee_rate: Decimal
    assumptions: list[str]


def score_forecasts(
    rows: Iterable[ForecastRow], *, fee_rate: Decimal = FEE_RATE, rules: StandingRules | None = None
) -> FileScores:
    fees, rules, by_name = Fees(fee_rate), rules or StandingRules(), defaultdict[str, list[ForecastRow]](list)

    @lru_cache(2**16)
    def scorer(probability: Decimal, bid: Decimal, ask: Decimal) -> Score:
        return score_of(Estimate("", probability), Touch(bid, ask), fees, _UNDATED, rules)

    for row in rows:
        by_name[row.forecaster or _UNNAMED].append(row)
    found = [_forecaster(name, some, scorer, rules) for name, some in by_name.items()]
    found.sort(key=lambda each: (-each.evidence, each.name))
    left_out = sum((Counter(each.left_out) for each in found), Counter[str]())
    count = sum(map(len, by_name.values()))
    found = [each for each in found if each.forecasts or each.left_out.keys() != {"no_probability"}]  # a footnote
    return FileScores(found, count, dict(sorted(left_out.items())), fee_rate, list(_assumptions(found)))


def _forecaster(name: str, rows: Sequence[ForecastRow], scorer: Scorer, rules: StandingRules) -> FileForecaster:
    counted, left_out = _counted(rows, scorer, rules)
    events, outcomes = defaultdict[Hashable, list[Settlement]](list), []
    for number, (row, score) in enumerate(counted):
        event, payout = row.event or number, None if row.outcome is None else float(row.outcome)
        events[event].append(Settlement(score, payout, row.resolved_at and row.resolved_at.date()))
        if payout is not None:
            outcomes.append(PairedForecast(row.market, event, score.probability, score.mid, payout))
    tally, whole, (best, rest) = tally_of(events.values()), accuracy(outcomes), without_best(outcomes)
    standing, unquoted = standing_of(tally, rules), sum(row.yes_bid is None for row, _ in counted)
    ahead = outlook(tally, rules)
    return FileForecaster(
        name=name,
        forecasts=tally.forecasts,
        settled_forecasts=tally.settled_forecasts,
        events=tally.events,
        settled_events=tally.settled_events,
        brier=whole.brier if whole else None,
        market_brier=whole.market_brier if whole else None,
        interval=whole.interval if whole else None,
        log_loss=tally.log_loss / whole.forecasts if whole else None,
        market_log_loss=tally.market_log_loss / whole.forecasts if whole else None,
        best_market=best or None,
        without_best=rest,
        trust=standing.trust,
        evidence=standing.evidence,
        budget=standing.budget,
        status=_capped(standing.status, unquoted),
        herding=tally.herding,
        outlook=ahead and Outlook(_capped(ahead.verdict, unquoted), ahead.more_events),
        without_quotes=unquoted,
        without_event=sum(not row.event for row, _ in counted),
        without_day=sum(row.outcome is not None and not row.resolved_at for row, _ in counted),
        left_out=dict(sorted(left_out.items())),
    )


def _capped(status: str, unquoted: int) -> str:
    return UNVERIFIED if unquoted and status == Rank.PROMOTED else status


def _counted(
    rows: Sequence[ForecastRow], scorer: Scorer, rules: StandingRules
) -> tuple[list[tuple[ForecastRow, Score]], Counter[str]]:
    """As in the ledger, a forecaster has one chance on each market, which its first forecast uses, scored or not."""
    counted, left_out, seen = [], Counter[str](), set[tuple[str, str]]()
    for row in sorted(rows, key=lambda row: row.made_at or _UNDATED):
        if row.probability is None:
            left_out["no_probability"] += 1
        elif row.market and (row.venue, row.market) in seen:
            left_out["not_first_on_market"] += 1
        else:
            seen.add((row.venue, row.market))
            if isinstance(quotes := _quotes(row, rules), str):
                left_out[quotes] += 1
            else:
                counted.append((row, scorer(row.probability, *quotes)))
    return counted, left_out


def _quotes(row: ForecastRow, rules: StandingRules) -> tuple[Decimal, Decimal] | str:
    """The bid and the ask, or why the row does not count."""
    bid, ask = row.yes_bid, row.yes_ask
    if row.made_at and row.resolved_at and row.made_at > row.resolved_at:
        return "made_after_resolution"
    if bid is None and ask is None:
        bid = ask = row.market_price
        if row.market_price is None:
            return "no_market_price"
    if bid is None or ask is None or not _LEAST_PRICE < bid <= ask < _MOST_PRICE:
        return "no_two_sided_book"
    return "wide_spread" if ask - bid > rules.max_spread else (bid, ask)


def _assumptions(found: Sequence[FileForecaster]) -> Iterator[str]:
    told = {
        "without_quotes": "No bid and ask for {}: the market price served as both. It may not have been tradable, so "
        f"the best status is {UNVERIFIED}.",
        "without_event": "No event for {}: independence was assumed. If they are related, the evidence and the "
        "interval overstate what is known.",
        "without_day": "No resolved_at for {}: each was given a day of its own, so herding could not be seen.",
    }
    for field, text in told.items():
        if count := sum(map(attrgetter(field), found)):
            yield text.format(f"{count:,} forecast{'s' * (count > 1)}")
