"""Everything that one round of decisions looks at."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

from oddsmith.decide.rules import Limits
from oddsmith.domain.books import Book
from oddsmith.domain.forecasts import Forecast
from oddsmith.domain.markets import Market
from oddsmith.domain.portfolio import Portfolio


@dataclass(frozen=True)
class Allowance:
    """A playbook's standing as one fund applies it."""

    trust: Decimal
    evidence: Decimal
    budget: Decimal
    frozen: bool = False
    to_settlement: bool = False
    stop_loss: Decimal | None = None  # like `take_gain`, a share of the price paid
    take_gain: Decimal | None = None


@dataclass(frozen=True)
class Opinion:
    forecast: Forecast
    allowance: Allowance


@dataclass(frozen=True)
class Prospect:
    """One market as one fund sees it now."""

    market: Market
    book: Book  # as the venue shows it; gives the mid and the spread
    available: Book  # less what this fund's paper orders already took
    opinions: tuple[Opinion, ...] = ()  # from fresh forecasts only
    stopped_out: bool = False


@dataclass(frozen=True)
class Family:
    event: str
    risk_group: str


@dataclass(frozen=True)
class Situation:
    portfolio: Portfolio
    prospects: Mapping[str, Prospect]
    families: Mapping[str, Family]  # of every prospect, position and open order
    limits: Limits
    bound_weight: Decimal
    now: datetime
