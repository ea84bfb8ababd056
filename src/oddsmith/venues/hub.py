"""Every venue behind one set of batched reads. A venue that fails is named, and the others go on."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from msgspec import Struct

from oddsmith.clock import Clock
from oddsmith.domain.books import Book, Print
from oddsmith.domain.markets import Market, State, Status, venue_of
from oddsmith.domain.refusals import Reason, Refusal
from oddsmith.venues.protocol import PrintReader, VenueReader
from oddsmith.venues.transport import ServiceError

if TYPE_CHECKING:
    from oddsmith.venues.feed import Feed

T = TypeVar("T")
Read = Callable[[VenueReader, Sequence[str]], Awaitable[dict[str, T | Refusal]]]

Sight = Literal["states", "markets", "books", "snapshots", "prints"]
Witness = Callable[[Sight, Mapping[str, Any]], None]  # is told of everything that is read

_REST = timedelta(minutes=1)  # how long an unreachable venue is left alone
_SLOW = timedelta(seconds=10)


class Snapshot(Struct, frozen=True):
    market: Market
    book: Book


def readable(read: Mapping[str, Snapshot | Refusal]) -> dict[str, Snapshot]:
    return {market: each for market, each in read.items() if isinstance(each, Snapshot)}


class Venues:
    def __init__(self, readers: Iterable[VenueReader], clock: Clock, witness: Witness = lambda *_: None) -> None:
        self.witness = witness
        self.readers = {reader.name: reader for reader in readers}
        self.feeds: dict[str, Feed] = {}  # by venue, while its socket is kept
        self.failures: dict[str, str] = {}  # by venue, since `forget`
        self.answered: set[str] = set()
        self._clock = clock
        self._unreachable_at: dict[str, datetime] = {}

    def forget(self) -> None:
        self.failures, self.answered, self._unreachable_at = {}, set(), {}

    def resting(self, venue: str) -> bool:
        return venue in self._unreachable_at and abs(self._clock.now() - self._unreachable_at[venue]) < _REST

    @contextmanager
    def guard(self, venue: str) -> Iterator[None]:
        """Note a venue's failure instead of raising it."""
        try:
            yield
        except ServiceError as error:
            self.failures[venue] = str(error)
            if error.retry_after is not None:
                self._unreachable_at[venue] = self._clock.now()
        else:
            self.answered.add(venue)

    async def states(self, markets: Iterable[str]) -> dict[str, State | Refusal]:
        return self._seen("states", await self._each(markets, lambda reader, some: reader.states(some)))

    async def markets(self, markets: Iterable[str]) -> dict[str, Market | Refusal]:
        return self._seen("markets", await self._each(markets, lambda reader, some: reader.markets(some)))

    async def books(self, markets: Iterable[str]) -> dict[str, Book | Refusal]:
        return self._seen("books", await self._fresh(markets, self._books))

    async def snapshots(self, markets: Iterable[str]) -> dict[str, Snapshot | Refusal]:
        """Rules, terms and book together, fresh enough to trade on. Never from a socket."""
        return self._seen("snapshots", await self._fresh(markets, self._snapshots))

    async def prints(self, since: Mapping[str, datetime]) -> dict[str, list[Print] | Refusal]:
        """Each market's trades from its moment on, oldest first."""

        async def read(reader: VenueReader, some: Sequence[str]) -> dict[str, list[Print] | Refusal]:
            feed = self.feeds.get(reader.name)
            heard = {key: found for key in some if feed and (found := feed.prints(key, since[key])) is not None}
            rest = {market: since[market] for market in some if market not in heard}
            if rest and isinstance(reader, PrintReader):
                return {**heard, **await reader.prints(rest)}
            return {**heard, **{key: Refusal(key, Reason.UNREADABLE, f"{reader.name} lists no trades") for key in rest}}

        return self._seen("prints", await self._each(since, read))

    def _seen(self, sight: Sight, found: dict[str, T]) -> dict[str, T]:
        if found:
            self.witness(sight, found)
        return found

    async def _fresh(self, markets: Iterable[str], read: Read[T]) -> dict[str, T | Refusal]:
        """Waiting for a venue that never answers must not leave the others' prices too old to use."""
        began, failed = self._clock.now(), dict(self._unreachable_at)
        found = await self._each(markets, read)
        if self._clock.now() - began > _SLOW:
            again = [key for key, each in found.items() if not isinstance(each, Refusal)]
            if self._unreachable_at == failed:  # nor must a venue that sends its books one by one
                quick = [key for key in again if self.readers[venue_of(key)].batches_books]
                again = quick if len(quick) < len(again) else []
            found |= await self._each(again, read)
        return found

    async def _books(self, reader: VenueReader, markets: Sequence[str]) -> dict[str, Book | Refusal]:
        feed = self.feeds.get(reader.name)
        heard = {market: book for market in markets if feed and (book := feed.book(market))}
        rest = [market for market in markets if market not in heard]
        return {**heard, **(await reader.books(rest) if rest else {})}

    async def _snapshots(self, reader: VenueReader, markets: Sequence[str]) -> dict[str, Snapshot | Refusal]:
        found = await reader.markets(markets)
        trading = [key for key, each in found.items() if isinstance(each, Market) and each.state.status is Status.OPEN]
        books, empty = await reader.books(trading), Book((), (), self._clock.now())

        def joined(market: Market | Refusal, book: Book | Refusal) -> Snapshot | Refusal:
            if isinstance(market, Refusal):
                return market
            return book if isinstance(book, Refusal) else Snapshot(market, book)

        return {key: joined(market, books.get(key, empty)) for key, market in found.items()}

    async def _each(self, markets: Iterable[str], read: Read[T]) -> dict[str, T | Refusal]:
        by_venue = defaultdict(list)
        for market in dict.fromkeys(markets):
            by_venue[venue_of(market)].append(market)

        async def one(venue: str, some: list[str]) -> dict[str, T | Refusal]:
            if not self.resting(venue):
                with self.guard(venue):
                    return await read(self.readers[venue], some)
            return {market: Refusal(market, Reason.VENUE_UNAVAILABLE, self.failures[venue]) for market in some}

        replies = await asyncio.gather(*(one(venue, some) for venue, some in by_venue.items()))
        return {market: value for reply in replies for market, value in reply.items()}
