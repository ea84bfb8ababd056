"""Scored forecasts beside how their markets settled."""

from collections.abc import Iterator
from dataclasses import dataclass

from oddsmith.decide.standing import Score
from oddsmith.ledger.browsing import Choice, latest
from oddsmith.ledger.entries import Followed, Forecasted
from oddsmith.ledger.store import Reading, decode_entry
from oddsmith.ledger.views import MARKETS

LATEST = 20_000  # forecasts, so that learning from them costs the same however long the history


@dataclass(frozen=True)
class SettledForecast:
    made: Forecasted
    score: Score
    market: Followed
    risk_group: str
    payout: float

    @property
    def brier(self) -> float:
        return (self.score.probability - self.payout) ** 2

    @property
    def market_brier(self) -> float:
        return (self.score.mid - self.payout) ** 2


def outcomes(reading: Reading) -> Iterator[SettledForecast]:
    """Newest first."""
    rows = latest(reading, Choice(kinds=(Forecasted.__name__,)), LATEST)
    for fact in (decode_entry(row).fact for row in rows):
        if isinstance(fact, Forecasted) and fact.score and (record := reading.get(MARKETS, fact.market)).settled:
            yield SettledForecast(fact, fact.score, record.followed, record.risk_group, float(record.settled.payout))
