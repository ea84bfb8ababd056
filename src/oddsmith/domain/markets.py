"""Markets, as the engine knows them whatever the venue."""

from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal
from enum import StrEnum
from functools import lru_cache

from msgspec import Struct

from oddsmith.domain.fees import Fees
from oddsmith.domain.money import MICRO, ONE, ZERO, require_between, round_down, round_up

_PRICES = 4096  # remembered: the venues have a few grids between them, and each has few prices


class Status(StrEnum):
    OPEN = "open"
    PAUSED = "paused"
    CLOSED = "closed"  # no trading, and no final result yet
    DISPUTED = "disputed"  # a result is proposed or challenged
    SETTLED = "settled"
    CANCELLED = "cancelled"  # it has no result, and each holder gets back the price paid


class State(Struct, frozen=True):
    """Where a market is in its life. `payout`, what one YES contract pays, is set only once it is final."""

    status: Status
    payout: Decimal | None = None
    payout_unit: Decimal = MICRO  # a holding's proceeds are rounded down to this

    def __post_init__(self) -> None:
        require_between("the payout", self.payout, 0, 1)


class Band(Struct, frozen=True, array_like=True):
    start: Decimal
    end: Decimal
    step: Decimal

    def __post_init__(self) -> None:
        require_between("a price band's start", self.start, 0, 1)
        require_between("a price band's end", self.end, self.start, 1)
        require_between("the tick", self.step, MICRO, Decimal("0.5"))


class Grid(Struct, frozen=True, cache_hash=True):
    """The legal YES prices: bands, each with its own step, and never 0 or 1.

    Answers have no trailing zeros, so that equal grids can share them however a venue wrote its ticks.
    """

    bands: tuple[Band, ...]

    @lru_cache(maxsize=_PRICES)  # noqa: B019
    def at_or_below(self, price: Decimal) -> Decimal | None:
        price = min(price, ONE - MICRO)
        legal = [b.start + round_down(min(price, b.end) - b.start, b.step) for b in self.bands if b.start <= price]
        return max((found.normalize() for found in legal if found > 0), default=None)

    def at_or_above(self, price: Decimal) -> Decimal | None:
        price = max(price, MICRO)
        legal = [(b.start + round_up(max(price, b.start) - b.start, b.step), b.end) for b in self.bands]
        return min((found.normalize() for found, end in legal if found <= end and found < 1), default=None)

    @lru_cache(maxsize=_PRICES)  # noqa: B019
    def moved(self, price: Decimal, ticks: int) -> Decimal:
        """The price that many ticks up (or down, if negative), stopping at the edge of the grid."""
        for _ in range(abs(ticks)):
            price = (self.at_or_above(price + MICRO) if ticks > 0 else self.at_or_below(price - MICRO)) or price
        return price.normalize()

    @lru_cache(maxsize=64)  # noqa: B019
    def mirrored(self) -> "Grid":
        """The same grid in NO prices."""
        return Grid(tuple(Band(ONE - band.end, ONE - band.start, band.step) for band in self.bands))


class Terms(Struct, frozen=True):
    """What an order must respect."""

    grid: Grid
    fees: Fees
    read_at: datetime | None  # None where the fees are a setting, and so cannot go stale
    min_contracts: Decimal = ONE
    min_value: Decimal = ZERO
    fees_change_at: datetime | None = None
    doubt: str = ""  # why it is not known whether the fees are about to change
    yes_only: bool = False  # its NO is another market's YES


class Market(Struct, frozen=True, kw_only=True):
    """One YES/NO contract with its rules, freshly read. `id` and `event` are written `venue:name`."""

    id: str
    event: str
    event_title: str
    question: str
    label: str  # what YES stands for
    rules: str
    settlement_sources: tuple[str, ...] = ()  # URLs that the venue names
    category: str = ""
    underlying: str = ""  # shared by events that are driven by one thing
    exclusive: bool = False  # the venue declares that at most one market of the event pays
    ladder: str | None = None  # shared by markets of the event that differ only in a threshold
    rung: float | None = None  # the higher, the harder to reach
    shard: int = 0  # the venue holds cash apart for each
    state: State
    closes_at: datetime | None = None
    settles_at: datetime | None = None  # as the venue expects
    terms: Terms | None = None  # None when it cannot be traded, and then `untradable` says why
    untradable: str = ""

    def __post_init__(self) -> None:
        for moment in (self.closes_at, self.settles_at):
            require_between("the year of its close", moment.year if moment else None, 2000, 2999)

    @property
    def ends_at(self) -> datetime | None:
        """A game is over by its expected settlement, which can be long before its market's close."""
        return min(filter(None, (self.closes_at, self.settles_at)), default=None)


class PricePoint(Struct, frozen=True):
    at: datetime
    price: Decimal


def venue_of(market: str) -> str:
    return market.partition(":")[0]


def on_venue(venue: str | None, markets: Iterable[str]) -> list[str]:
    """None is any venue."""
    return list(markets) if venue is None else [market for market in markets if venue_of(market) == venue]


def days_until(moment: datetime, now: datetime) -> float:
    return (moment - now).total_seconds() / 86400
