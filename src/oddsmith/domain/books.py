"""Order books. A book is kept in YES terms; a NO order is its mirror image at one minus the price."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime
from decimal import Decimal
from enum import StrEnum
from operator import attrgetter
from typing import Self

from msgspec import Struct

from oddsmith.domain.money import MICRO, ONE, ZERO


class Side(StrEnum):
    YES = "yes"
    NO = "no"

    @property
    def other(self) -> "Side":
        return _NO if self is _YES else _YES

    def of(self, yes_value: Decimal) -> Decimal:
        """A YES price, probability or payout in this side's terms. It is its own inverse."""
        return yes_value if self is _YES else ONE - yes_value


_YES, _NO = Side  # several times quicker to reach than through the class


class Level(Struct, frozen=True, array_like=True):
    price: Decimal
    contracts: Decimal


class Print(Struct, frozen=True, array_like=True):
    """One public trade, anyone's."""

    id: str
    at: datetime
    yes_price: Decimal
    contracts: Decimal
    taker: Side | None  # the side that its taker added to, where the venue says

    def __post_init__(self) -> None:
        if not (_is_possible(self.yes_price, self.contracts) and self.contracts):
            raise ValueError(f"impossible trade: {self.contracts} at {self.yes_price}")


class Touch(Struct, frozen=True):
    """The best YES bid and ask of a two-sided, uncrossed book."""

    bid: Decimal
    ask: Decimal

    @property
    def mid(self) -> Decimal:
        return (self.bid + self.ask) / 2

    @property
    def spread(self) -> Decimal:
        return self.ask - self.bid


class Book(Struct, frozen=True):
    yes_bids: tuple[Level, ...]
    no_bids: tuple[Level, ...]
    seen_at: datetime

    @classmethod
    def from_bids(cls, *, yes: Iterable[Level], no: Iterable[Level], seen_at: datetime) -> Self:
        """Build a book from levels in any order. An impossible level raises ValueError."""
        return cls(_best_first(yes), _best_first(no), seen_at)

    def bids(self, side: Side) -> tuple[Level, ...]:
        """What selling `side` pays, best first."""
        return self.yes_bids if side is _YES else self.no_bids

    def asks(self, side: Side) -> tuple[Level, ...]:
        """What buying `side` costs, best first."""
        return tuple([Level(ONE - level.price, level.contracts) for level in self.bids(side.other)])

    @property
    def touch(self) -> Touch | None:
        if not (self.yes_bids and self.no_bids):
            return None
        bid, ask = self.yes_bids[0].price, ONE - self.no_bids[0].price
        return Touch(bid, ask) if bid < ask else None

    @property
    def is_crossed(self) -> bool:
        """No real book stays so, which makes this one a bad reading."""
        return bool(self.yes_bids and self.no_bids) and self.yes_bids[0].price + self.no_bids[0].price >= ONE

    def tight(self, max_spread: Decimal) -> Touch | None:
        touch = self.touch
        return touch if touch and touch.spread <= max_spread else None

    def age(self, now: datetime) -> float:
        """In seconds. A book from the future means that the clock jumped, and is no fresher for it."""
        return abs(now - self.seen_at).total_seconds()

    def value(self, side: Side, contracts: Decimal) -> Decimal:
        """What the bids would pay, before fees. Contracts that nobody bids for count as zero."""
        return notional(walk(self.bids(side), contracts))

    def without(self, taken: Mapping[Side, Iterable[Level]]) -> "Book":
        """This book less bids that were already taken."""
        if not taken:
            return self
        yes, no = _less(self.yes_bids, taken.get(_YES, ())), _less(self.no_bids, taken.get(_NO, ()))
        return self if yes is self.yes_bids and no is self.no_bids else Book(yes, no, self.seen_at)


def walk(levels: Iterable[Level], contracts: Decimal) -> list[Level]:
    """Take up to `contracts` from the best levels."""
    taken = []
    for level in levels:
        if contracts <= 0:
            break
        taken.append(Level(level.price, min(level.contracts, contracts)))
        contracts -= level.contracts
    return taken


def depth(levels: Iterable[Level]) -> Decimal:
    return sum(map(_CONTRACTS, levels), ZERO)


def notional(levels: Iterable[Level]) -> Decimal:
    whole = ZERO
    for level in levels:
        whole += level.price * level.contracts
    return whole


def merged(levels: Iterable[Level]) -> tuple[Level, ...]:
    """One level a price, highest first."""
    sizes: defaultdict[Decimal, Decimal] = defaultdict(Decimal)
    for level in levels:
        sizes[level.price] += level.contracts
    return tuple(Level(price, sizes[price]) for price in sorted(sizes, reverse=True) if sizes[price])


_CONTRACTS = attrgetter("contracts")
_MOST_CONTRACTS = Decimal(10) ** 12


def _is_possible(price: Decimal, contracts: Decimal) -> bool:
    finite = price.is_finite() and contracts.is_finite()
    return finite and MICRO <= price <= ONE - MICRO and 0 <= contracts < _MOST_CONTRACTS


def _less(bids: tuple[Level, ...], taken: Iterable[Level]) -> tuple[Level, ...]:
    for gone in taken:
        for at, bid in enumerate(bids):
            if bid.price == gone.price:
                left = bid.contracts - gone.contracts
                bids = (*bids[:at], *([Level(bid.price, left)] if left > 0 else ()), *bids[at + 1 :])
                break
    return bids


def _best_first(levels: Iterable[Level]) -> tuple[Level, ...]:
    levels = [level for level in levels if not level.contracts.is_zero()]
    for level in levels:
        if not _is_possible(level.price, level.contracts):
            raise ValueError(f"impossible level: {level.contracts} at {level.price}")
    return merged(levels)
