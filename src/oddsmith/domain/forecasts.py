"""What a forecaster says (an estimate), and the same once code has stamped it (a forecast)."""

from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal

from msgspec import Struct

from oddsmith.domain.books import Side, Touch
from oddsmith.domain.money import require_between

SEARCH_FAILED = "; search failed: "  # joins why a forecast is unverified to what the search service said


class Source(Struct, frozen=True, omit_defaults=True):
    url: str
    quote: str
    published: datetime | None = None  # found by code, never taken from the model
    page: str = ""  # hash of the text that the quote was checked against
    problem: str = ""  # empty when it verified


class Rationale(Struct, frozen=True, omit_defaults=True):
    thesis: str = ""
    rule_quote: str = ""
    sources: tuple[Source, ...] = ()
    transcript: str = ""  # hash of the model's conversation
    invalidation: str = ""  # what would show the thesis to be wrong
    run: str = ""  # names the rounds that led to it
    skills: tuple[str, ...] = ()  # that were loaded


class Estimate(Struct, frozen=True, omit_defaults=True):
    """The chance that a market pays YES."""

    market: str
    probability: Decimal
    low: Decimal | None = None
    high: Decimal | None = None
    ceiling: Decimal | None = None  # the most to hold, at cost, as a share of equity; zero asks for an exit
    stop: Decimal | None = None  # like `take_profit`, a price of the side held
    take_profit: Decimal | None = None
    unverified: str = ""  # why its sources cannot support a buy; it is still scored, and may still sell
    may_buy: tuple[Side, ...] = tuple(Side)

    def __post_init__(self) -> None:
        require_between("probability", self.probability, 0, 1)
        require_between("low", self.low, 0, self.probability)
        require_between("high", self.high, self.probability, 1)
        require_between("ceiling", self.ceiling, 0, 1)
        require_between("stop", self.stop, 0, 1)
        require_between("take-profit", self.take_profit, self.stop or 0, 1)

    def to_buy(self, side: Side, bound_weight: Decimal) -> Decimal:
        """The probability of `side`, moved toward the bound that argues against buying it."""
        bound = self.low if side is Side.YES else self.high
        moved = self.probability if bound is None else self.probability + bound_weight * (bound - self.probability)
        return side.of(moved)

    def to_sell(self, side: Side, bound_weight: Decimal) -> Decimal:
        """The probability of `side`, moved toward the bound that argues against selling it."""
        return 1 - self.to_buy(side.other, bound_weight)


class Forecast(Struct, frozen=True):
    estimate: Estimate
    version: str  # of the playbook that made it
    at: datetime
    touch: Touch | None
    funds: tuple[str, ...]  # the funds that may act on it
    oversees: bool = False  # whether it has a say in positions that other playbooks bought

    @property
    def playbook(self) -> str:
        return playbook_of(self.version)

    @property
    def lean(self) -> Side | None:
        """The side that it thought cheap."""
        if self.touch is None:
            return None
        return Side.YES if self.estimate.probability >= self.touch.mid else Side.NO


class Payer(Struct, frozen=True):
    """Whose research a call is."""

    version: str
    funds: tuple[str, ...] = ()  # each bears all of the cost


def playbook_of(version: str) -> str:
    """Versions are written `playbook@hash`."""
    return version.partition("@")[0]


def search_failures(unverified: Iterable[str]) -> list[str]:
    return [said for each in unverified if (said := each.partition(SEARCH_FAILED)[2])]
