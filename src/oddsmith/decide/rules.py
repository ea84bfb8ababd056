"""Every constant in a decision, as a setting."""

from decimal import Decimal
from itertools import pairwise
from typing import Annotated

from msgspec import Meta, Struct

from oddsmith.domain.money import require_between

Count = Annotated[int, Meta(ge=0, le=1_000_000)]
MOST_DOLLARS = 10**9


class Rules(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, cache_hash=True):
    """A table of settings: unknown keys are errors, and each number has a range."""

    def _between(self, low: Decimal | float, high: Decimal | float, *names: str) -> None:
        for name in names:
            require_between(name, getattr(self, name), low, high)


class ScanRules(Rules, frozen=True, kw_only=True):
    """score = 1 / (1 + log10(1 + volume_24h / attention_volume)) / max(days, least_days)"""

    max_spread: float = 0.10
    touch_dollars: float = 20.0  # the least that can be bought at the best price, of YES and of NO
    window_hours: tuple[float, ...] = (1, 24, 72, 168, 8760)  # the edges of the horizon windows
    attention_volume: float = 1000.0
    least_days: float = 0.25
    price_bets: bool = False  # whether models research these
    in_play: bool = False
    reuse_minutes: float = 20.0  # a run takes its leads from a catalog this young, and does not sweep

    def __post_init__(self) -> None:
        self._between(0, 1, "max_spread")
        self._between(0, 720, "reuse_minutes")
        self._between(0, MOST_DOLLARS, "touch_dollars")
        self._between(0.001, 10**12, "attention_volume", "least_days")
        edges = self.window_hours
        if len(edges) < 2 or not all(0 <= first < second <= 10**6 for first, second in pairwise(edges)):
            raise ValueError("window_hours must be two or more rising numbers of hours")


class StandingRules(Rules, frozen=True, kw_only=True):
    max_spread: Decimal = Decimal("0.10")  # of a book that can score a forecast
    book_seconds: float = 60.0  # and its greatest age
    bound_weight: Decimal = Decimal("0.5")
    max_gain: float = 4.0
    mark_after_hours: float = 12.0
    budget_per_evidence: float = 0.10
    min_settled_events: Count = 30
    promote_evidence: float = 20.0
    freeze_trust: float = 0.02
    frozen_research_share: float = 0.1

    def __post_init__(self) -> None:
        self._between(
            0, 1, "max_spread", "bound_weight", "budget_per_evidence", "freeze_trust", "frozen_research_share"
        )
        self._between(0, 10**6, "book_seconds", "max_gain", "mark_after_hours", "promote_evidence")


class Limits(Rules, frozen=True, kw_only=True):
    """One fund's limits. They limit buying and never force a sale. The defaults are a paper fund's."""

    # Shares of equity
    kelly_fraction: Decimal = Decimal("0.5")
    market: Decimal = Decimal("0.15")
    risk_group: Decimal = Decimal("0.25")
    hourly: Decimal = Decimal("0.5")
    quoted: Decimal = Decimal("0.5")  # the share of `hourly` that resting quotes may hold
    daily_loss: Decimal | None = None
    drawdown: Decimal = Decimal("0.4")
    # Dollars
    order_dollars: Decimal | None = None
    exposure_dollars: Decimal | None = None
    # Prices
    max_spread: Decimal = Decimal("0.10")
    slippage_ticks: Annotated[int, Meta(ge=0, le=1000)] = 2
    adverse_move: Decimal = Decimal("0.05")  # ends a forecast's freshness
    under_water: Decimal = Decimal("0.05")  # stops adding to a position
    # Time
    annual_return: Decimal = Decimal("0.30")
    overdue_days: float = 7.0  # the wait assumed for a market that is open past its expected settlement
    fresh_minutes: float = 60.0
    book_seconds: float = 60.0
    terms_seconds: float = 30.0
    duplicate_minutes: float = 0.0  # within which a like order in one market is taken for a repeat
    lag_seconds: float = 45.0  # the longest that a venue's records may take to show an order
    basket_loss: Decimal = Decimal("0.05")  # the share of its planned cost that mending a broken basket may lose
    losing_run: Count = 0  # losses in a row that freeze a playbook in this fund until `resume`; 0 is off

    def __post_init__(self) -> None:
        self._between(0, 1, "kelly_fraction", "market", "risk_group", "hourly", "daily_loss", "drawdown")
        self._between(0, 1, "max_spread", "adverse_move", "under_water", "basket_loss", "quoted")
        self._between(0, 1440, "duplicate_minutes")
        self._between(1, 3600, "lag_seconds")
        self._between(0, MOST_DOLLARS, "order_dollars", "exposure_dollars")
        self._between(0, 10**6, "annual_return")
        self._between(1, 10**6, "overdue_days", "fresh_minutes", "book_seconds", "terms_seconds")


ACCOUNT_LIMITS = {
    "kelly_fraction": Decimal("0.25"),
    "risk_group": Decimal("0.20"),
    "hourly": Decimal("0.05"),
    "daily_loss": Decimal("0.10"),
    "drawdown": Decimal("0.20"),
    "duplicate_minutes": 30.0,
}
# Jupiter cannot enforce a limit price, and a transaction there can take a minute and a half to expire.
VENUE_LIMITS = {"jupiter": {"order_dollars": Decimal(5), "exposure_dollars": Decimal(50), "lag_seconds": 90.0}}


class Fixed(Rules, frozen=True, kw_only=True):
    """What the operator has set by hand for one playbook in one fund."""

    trust: Decimal | None = None
    budget: Decimal | None = None

    def __post_init__(self) -> None:
        self._between(0, 1, "trust", "budget")


class CurveRules(Rules, frozen=True, kw_only=True):
    """The favourites curve."""

    lowest_ask: float = 0.80
    highest_ask: float = 0.985
    max_days: float = 21.0
    prior_gamma: float = 1.15
    prior_events: float = 100.0
    samples: Count = 25  # scanned events that each cycle follows to settlement, on each venue

    def __post_init__(self) -> None:
        self._between(0.5, 1, "lowest_ask", "highest_ask")
        self._between(0.1, 10, "prior_gamma")
        self._between(1, 10**9, "max_days", "prior_events")
