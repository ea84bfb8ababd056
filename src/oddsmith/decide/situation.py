"""Everything that one round of decisions looks at."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from decimal import Decimal

from msgspec import Struct

from oddsmith.decide.rules import Limits
from oddsmith.domain.accounts import RecentOrder
from oddsmith.domain.books import Book
from oddsmith.domain.forecasts import Forecast
from oddsmith.domain.markets import Market
from oddsmith.domain.portfolio import Portfolio
from oddsmith.domain.positions import Position

_MINUTE = timedelta(minutes=1)


class Allowance(Struct, frozen=True):
    """A playbook's standing as one fund applies it."""

    trust: Decimal
    evidence: Decimal
    budget: Decimal
    frozen: bool = False
    to_settlement: bool = False
    stop_loss: Decimal | None = None  # like `take_gain`, a share of the price paid
    take_gain: Decimal | None = None


class Opinion(Struct, frozen=True):
    forecast: Forecast
    allowance: Allowance


class Prospect(Struct, frozen=True):
    """One market as one fund sees it now."""

    market: Market
    book: Book  # as the venue shows it; gives the mid and the spread
    available: Book  # less what this fund's paper orders already took
    opinions: tuple[Opinion, ...] = ()  # from fresh forecasts only
    stopped_out: bool = False
    recent: tuple[RecentOrder, ...] = ()


class Situation(Struct, frozen=True):
    portfolio: Portfolio
    prospects: Mapping[str, Prospect]
    groups: Mapping[str, str]  # the risk group of each prospect, open order, and position that shares a prospect's
    limits: Limits
    bound_weight: Decimal
    now: datetime
    manages_positions: bool = False  # those opened by hand
    shards: tuple[int, ...] | None = None  # None is all
    rest_minutes: float = 0.0

    @property
    def near(self) -> dict[str, Position]:
        """The positions in `groups`. Of the others, only the sums matter to a cap."""
        positions = self.portfolio.positions
        return {market: positions[market] for market in self.groups if market in positions}

    def sellable(self, position: Position) -> Decimal:
        return position.contracts if self.manages_positions else position.contracts - position.by_hand

    def rests_until(self, market: Market) -> datetime | None:
        """When a buy there would expire, or None if it must be immediate."""
        if not self.rest_minutes:
            return None
        until = self.now + timedelta(minutes=self.rest_minutes)
        until = min(until, market.closes_at - _MINUTE) if market.closes_at else until
        return until.replace(microsecond=0) if until - self.now >= _MINUTE else None
