"""Books and trades rebuilt from one connection's frames. Pure: each venue adds its own frames and commands.

A book is kept only while it is believed to be the venue's. Any doubt drops it, with its trades, until a whole one
arrives.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import islice
from typing import ClassVar

import msgspec

from oddsmith.domain.books import Book, Level, Print, Side
from oddsmith.domain.money import MICRO, ONE
from oddsmith.errors import excerpt
from oddsmith.venues import rows
from oddsmith.venues.intake import is_too_dense

MOST_FRAME_BYTES = 16 * 2**20  # Polymarket sends every first book in one frame
_BAD_FRAME = (ValueError, ArithmeticError, RecursionError, TypeError)  # the last: a signalling NaN has no hash
_MOST_PRINTS = 4000  # of one market
_MOST_LEVELS = 10_000  # the finest tick is 0.0001
_MOST_CONTRACTS = Decimal(10) ** 12
_HIGHEST = ONE - MICRO  # any nearer an end, and the other side's price could round to 0 or 1
_BATCH = 100
_AFTER_REFUSAL = timedelta(minutes=10)


@dataclass
class Updates:
    changed: set[str] = field(default_factory=set)
    lost: set[str] = field(default_factory=set)
    prints: dict[str, list[Print]] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.changed or self.lost or self.prints)


@dataclass
class Kept:
    """One market. Both sides are in YES prices."""

    bids: dict[Decimal, Decimal]
    asks: dict[Decimal, Decimal]
    heard_at: datetime
    whole_since: datetime  # nothing is known to have been missed after this
    prints: dict[str, Print] = field(default_factory=dict)

    def book(self) -> Book:
        yes = tuple(Level(price, self.bids[price]) for price in sorted(self.bids, reverse=True))
        return Book(yes, tuple(Level(ONE - price, self.asks[price]) for price in sorted(self.asks)), self.heard_at)


def put(levels: dict[Decimal, Decimal], price: Decimal, contracts: Decimal) -> None:
    if not contracts:
        levels.pop(price, None)
    elif MICRO <= price <= _HIGHEST and 0 < contracts < _MOST_CONTRACTS and len(levels) < _MOST_LEVELS:
        levels[price] = contracts
    else:
        raise ValueError(f"impossible level: {contracts} at {price}")


class Replica(ABC):
    heartbeat: ClassVar[str] = ""  # what the venue wants to be sent, beside the protocol's pings

    def __init__(self) -> None:
        self.kept: dict[str, Kept] = {}
        self.news = Updates()
        self.gaps = 0
        self.trouble = ""  # the latest
        self.ended = ""  # why only a new connection will do
        self._markets: dict[str, str] = {}  # by the socket's name for each
        self._names: dict[str, str] = {}
        self._wanting: set[str] = set()  # a whole book
        self._listening: dict[str, datetime] = {}  # since when all of each market's trades are sent
        self._suspects: dict[str, datetime] = {}  # named in a refused request: when each may be asked for again

    def commands(self, names: Mapping[str, str], now: datetime) -> list[str]:
        """What to send so as to follow just these markets, each under the socket's name for it, and mend any gap."""
        self._names, self._markets = dict(names), {name: market for market, name in names.items()}
        self.kept = {market: kept for market, kept in self.kept.items() if market in names}
        self._listening = {market: at for market, at in self._listening.items() if market in names}
        wanting, self._wanting = sorted(self._wanting & names.keys()), set()
        return [msgspec.json.encode(each).decode() for each in self._commands(wanting, now)]

    def take(self, frame: bytes, now: datetime) -> None:
        """Never raises. A frame that does not even say what it is about may have been about any market."""
        try:
            if is_too_dense(frame, MOST_FRAME_BYTES):
                raise ValueError("it holds too many values")
            self._take(frame, now)
        except _BAD_FRAME as error:
            self.lose(self.kept, f"a frame could not be read: {error}")

    def audit(self, market: str, book: Book) -> None:
        """Hold a quiet market to a book that was read another way: silence looks the same as a lost last frame."""
        kept = self.kept.get(market)
        if kept is None:
            self._wanting.add(market)
        elif kept.heard_at < book.seen_at:
            if _agree(kept.book(), book):
                kept.heard_at = book.seen_at
            else:
                self.lose([market], f"{market} changed and no frame said so")

    def prints(self, market: str, since: datetime) -> list[Print] | None:
        """None unless every trade from `since` on was heard."""
        kept, listening = self.kept.get(market), self._listening.get(market)
        if kept is None or listening is None or since <= max(kept.whole_since, listening):
            return None
        return sorted((each for each in kept.prints.values() if each.at >= since), key=lambda each: each.at)

    def lose(self, markets: Iterable[str], why: str) -> None:
        lost = self.kept.keys() & set(markets)
        for market in lost:
            del self.kept[market]
        self._wanting |= lost
        self.news.lost |= lost
        self.gaps += bool(lost)
        self.trouble = excerpt(why)

    @abstractmethod
    def _commands(self, wanting: list[str], now: datetime) -> Iterable[object]: ...

    @abstractmethod
    def _take(self, frame: bytes, now: datetime) -> None: ...

    def _apply(self, name: str, change: Callable[[str], None]) -> None:
        """A bad frame about one market costs only that market."""
        if market := self._markets.get(name):
            try:
                change(market)
            except _BAD_FRAME as error:
                self.lose([market], f"{market}: {error}")

    def _replace(self, market: str, book: Book) -> None:
        bids = {level.price: level.contracts for level in book.yes_bids}
        asks = {ONE - level.price: level.contracts for level in book.no_bids}
        kept = self.kept.setdefault(market, Kept(bids, asks, book.seen_at, book.seen_at))
        kept.bids, kept.asks = bids, asks
        self._wanting.discard(market)
        self._heard(market, book.seen_at)

    def _heard(self, market: str, now: datetime) -> None:
        self.kept[market].heard_at = now
        self.news.changed.add(market)

    def _traded(self, market: str, trade: Print) -> None:
        kept = self.kept.get(market)
        if kept and trade.id in kept.prints:
            return
        self.news.prints.setdefault(market, []).append(trade)
        if kept:
            kept.prints[trade.id] = trade
            if len(kept.prints) > _MOST_PRINTS:
                oldest = [kept.prints.pop(key) for key in list(islice(kept.prints, _MOST_PRINTS // 4))]
                kept.whole_since = max(kept.whole_since, *(each.at for each in oldest))

    def _batches(self, markets: Collection[str], now: datetime) -> Iterator[list[str]]:
        sound = sorted(set(markets) - self._suspects.keys())
        yield from (sound[start : start + _BATCH] for start in range(0, len(sound), _BATCH))
        yield from ([market] for market in sorted(self._suspects.keys() & set(markets)) if self._is_due(market, now))

    def _is_due(self, suspect: str, now: datetime) -> bool:
        return not now < self._suspects[suspect] <= now + _AFTER_REFUSAL  # any later, and the clock was set back

    def _refused(self, markets: Collection[str], why: str, now: datetime) -> None:
        """One unknown market can fail a request for many, so each is next asked for alone."""
        self._suspects |= dict.fromkeys(markets, now if len(markets) > 1 else now + _AFTER_REFUSAL)
        self._listening = {market: at for market, at in self._listening.items() if market not in markets}
        self.lose(markets, f"{', '.join(map(rows.name, markets))[:80]} refused: {why}")


def _agree(one: Book, other: Book) -> bool:
    """As far down as both go, since a venue may send fewer levels one way than the other."""
    sides = [(one.bids(side), other.bids(side)) for side in Side]
    return all(bool(ours) == bool(theirs) and ours[: len(theirs)] == theirs[: len(ours)] for ours, theirs in sides)
