"""Scored forecasts beside how their markets settled.

Thousands are read at once, so only what is learned from is decoded, and a page's markets come in one query.
"""

from collections.abc import Container, Iterator
from datetime import datetime

import msgspec
from msgspec import Struct

from oddsmith.domain.forecasts import playbook_of
from oddsmith.ledger.browsing import Choice, Row, latest
from oddsmith.ledger.entries import Followed, Forecasted
from oddsmith.ledger.store import Reading, unreadable
from oddsmith.ledger.views import MARKETS, View

LATEST = 20_000  # forecasts, so that learning from them costs the same however long the history
_PAGE = 1000


class Reasons(Struct, frozen=True):
    """Of a `Rationale`."""

    thesis: str = ""
    rule_quote: str = ""
    skills: tuple[str, ...] = ()


class Odds(Struct, frozen=True):
    """Of a `Score`."""

    at: datetime
    probability: float
    mid: float


class SettledForecast(Struct, frozen=True):
    playbook: str
    reasons: Reasons
    score: Odds
    market: Followed
    risk_group: str
    payout: float

    @property
    def brier(self) -> float:
        return (self.score.probability - self.payout) ** 2

    @property
    def market_brier(self) -> float:
        return (self.score.mid - self.payout) ** 2


class _Maker(Struct):
    version: str


class _Forecasted(Struct):
    market: str
    forecast: _Maker
    rationale: Reasons
    score: Odds | None


class _Settled(Struct):
    payout: str


class _Market(Struct):
    followed: Followed
    risk_group: str
    settled: _Settled | None = None


_FORECASTS = msgspec.json.Decoder(_Forecasted)
_MARKETS = View(MARKETS.name, _Market)


def outcomes(
    reading: Reading, playbooks: Container[str] | None = None, since: datetime | None = None
) -> Iterator[SettledForecast]:
    """Newest first, and read only as far as they are taken. A few may be older than `since`."""
    for rows in _pages(reading, since):
        made = ((playbook_of(each.forecast.version), each) for each in map(_decoded, rows))
        chosen = [(playbook, each) for playbook, each in made if playbooks is None or playbook in playbooks]
        reading.some(_MARKETS, (each.market for _, each in chosen))  # which `get` then finds at hand
        for playbook, each in chosen:
            market = reading.get(_MARKETS, each.market)
            if each.score and market.settled:
                payout = float(market.settled.payout)
                yield SettledForecast(playbook, each.rationale, each.score, market.followed, market.risk_group, payout)


def _decoded(row: Row) -> _Forecasted:
    try:
        return _FORECASTS.decode(row.body)
    except ValueError as error:
        raise unreadable(row.seq, error) from error


def _pages(reading: Reading, since: datetime | None) -> Iterator[list[Row]]:
    before = None
    for _ in range(LATEST // _PAGE):
        rows = latest(reading, Choice(kinds=(Forecasted.__name__,)), _PAGE, before=before)
        # All of a page must be too old, since a clock can have been set back.
        if not rows or (since and all(datetime.fromisoformat(row.at) < since for row in rows)):
            return
        yield rows
        before = rows[-1].seq
