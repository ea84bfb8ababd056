"""Which changes of a book something could act on. It only wakes: the rules that act read the market afresh."""

from decimal import Decimal
from enum import IntEnum
from typing import NamedTuple

from oddsmith.decide.exits import stop_hit
from oddsmith.decide.rules import Limits
from oddsmith.domain.books import Book, Side
from oddsmith.domain.money import ZERO
from oddsmith.domain.positions import Position


class Urgency(IntEnum):
    NONE = 0
    ROUTINE = 1
    URGENT = 2


class Exit(NamedTuple):
    """A holding with a stop, a take-profit or a ceiling to meet."""

    position: Position
    limits: Limits

    def urgency(self, before: Book | None, book: Book, move: Decimal) -> Urgency:
        if self._through(book) and not (before and self._through(before)):
            return Urgency.URGENT
        held, bid = self.position, _best(book, self.position.side)
        near = (held.stop is not None and bid <= held.stop + move) or (
            held.take_profit is not None and bid >= held.take_profit - move
        )
        return Urgency(bool(before and _shift(before, book) and (near or held.is_over_ceiling)))

    def _through(self, book: Book) -> bool:
        held = self.position
        gained = held.take_profit is not None and _best(book, held.side) >= held.take_profit
        return stop_hit(held, book, self.limits) or bool(gained and book.tight(self.limits.max_spread))


class Fresh(NamedTuple):
    """A fresh forecast, which another price may let buy or sell."""

    def urgency(self, before: Book | None, book: Book, move: Decimal) -> Urgency:
        return Urgency(bool(before and _shift(before, book) >= move))


class Thought(NamedTuple):
    """An expert, with the mid at which it last concluded and the move that makes it think again."""

    mid: Decimal | None
    price_move: float

    def urgency(self, before: Book | None, book: Book, move: Decimal) -> Urgency:
        far = book.touch and (self.mid is None or float(abs(book.touch.mid - self.mid)) >= self.price_move)
        return Urgency(bool(far and before and _shift(before, book) >= min(move, Decimal(self.price_move))))


class Working(NamedTuple):
    """An open order, or a market that is quoted."""

    jump: Decimal

    def urgency(self, before: Book | None, book: Book, move: Decimal) -> Urgency:
        shift = _shift(before, book) if before else ZERO
        return Urgency.URGENT if shift and shift >= self.jump else Urgency(shift >= move)


Cue = Exit | Fresh | Thought | Working


def _best(book: Book, side: Side) -> Decimal:
    bids = book.bids(side)
    return bids[0].price if bids else ZERO


def _shift(before: Book, book: Book) -> Decimal:
    return max(abs(_best(book, side) - _best(before, side)) for side in Side)
