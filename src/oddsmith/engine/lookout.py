"""One venue's markets between cycles: by socket where it is in sync, and by polling everywhere else."""

import asyncio
from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import count
from typing import Literal

from msgspec import Struct

from oddsmith.decide.cues import Urgency
from oddsmith.domain.books import Book, Print
from oddsmith.domain.markets import State, Status
from oddsmith.domain.refusals import Refusal
from oddsmith.engine.runtime import Runtime
from oddsmith.engine.sockets import socket_of
from oddsmith.engine.waking import Bell
from oddsmith.tasks import task_group
from oddsmith.venues.feed import Feed
from oddsmith.venues.hub import Venues

GATHER_SECONDS = 0.2  # a busy book is rebuilt no more often than this
_POLLS_A_STATE = 4
# Where each market costs a request, polling keeps to about a third of the venue's limit: orders need the rest.
_SECONDS_A_MARKET = {"jupiter": 7.0, "polymarket-us": 1.5}
_SECONDS_A_TRADE_LIST = 0.3


class FeedStatus(Struct, frozen=True):
    venue: str
    source: Literal["socket", "polling"]  # the first if any market is in sync
    why: str  # some market is polled, or cannot be read
    markets: int
    age_seconds: float | None  # since anything was heard
    gaps: int  # lost frames and connections


class Lookout:
    def __init__(self, runtime: Runtime, venue: str, bell: Bell) -> None:
        self._venue, self._bell, self._clock, self._settings = venue, bell, runtime.clock, runtime.settings.streams
        self._shared = runtime.venues
        # A hub of its own, so that a failed poll is not taken for a cycle's failure, nor rests the venue for one.
        self._hub = Venues([self._shared.readers[venue]], self._clock, self._shared.witness)
        socket = socket_of(runtime, venue)
        self._no_socket = socket if isinstance(socket, str) else ""
        self._feed = None if isinstance(socket, str) else Feed(socket, self._clock, self._settings.stale_seconds)
        self._markets: list[str] = []
        self._polled_at: datetime | None = None
        self._trouble = ""
        self._states: dict[str, State] = {}
        self._traded: dict[str, tuple[datetime, set[str]]] = {}  # the latest trades' moment, and their ids
        self._unread: set[str] = set()
        self._taped: dict[str, Book] = {}
        self._books_to_tape: dict[str, Book] = {}
        self._prints_to_tape: dict[str, list[Print]] = {}

    def follow(self, markets: Sequence[str], stale_seconds: float) -> None:
        self._markets, wanted = sorted(markets), set(markets)
        self._states = {market: state for market, state in self._states.items() if market in wanted}
        self._taped = {market: book for market, book in self._taped.items() if market in wanted}
        self._traded = {market: last for market, last in self._traded.items() if self._bell.working(market)}
        self._unread &= wanted
        if self._feed:
            self._feed.stale_seconds = stale_seconds
            self._feed.follow(self._open())

    def status(self) -> FeedStatus:
        feed, markets = self._feed, self._open()
        synced = sum(map(feed.in_sync, markets)) if feed else 0
        why = self._no_socket
        if feed and synced < len(markets):
            why = f"{len(markets) - synced} polled: {feed.trouble or 'no book has come yet'}"
        heard = max(filter(None, (self._polled_at, feed.heard_at if feed else None)), default=None)
        return FeedStatus(
            self._venue,
            "socket" if synced else "polling",
            "; ".join(filter(None, (self._trouble, why))),
            len(self._markets),
            (self._clock.now() - heard).total_seconds() if heard else None,
            feed.gaps if feed else 0,
        )

    async def run(self) -> None:
        try:
            async with task_group() as group:
                if self._feed:
                    self._shared.feeds[self._venue] = self._feed
                    for work in (self._feed.run(), self._hear(self._feed), self._record()):
                        group.create_task(work)
                await self._poll()
        finally:
            self._shared.feeds.pop(self._venue, None)

    def _open(self) -> list[str]:
        return [each for each in self._markets if each not in self._states or self._states[each].status is Status.OPEN]

    async def _hear(self, feed: Feed) -> None:
        while True:
            news = await feed.news()
            books = {market: book for market in news.changed if (book := feed.book(market))}
            self._bell.saw(books)
            self._bell.ring(each for each in news.lost if self._bell.cues.get(each) and not feed.in_sync(each))
            self._bell.ring(filter(self._bell.working, news.prints))
            self._books_to_tape |= books
            for market, prints in news.prints.items():
                self._prints_to_tape.setdefault(market, []).extend(prints)
            await asyncio.sleep(GATHER_SECONDS)

    async def _record(self) -> None:
        while True:
            await asyncio.sleep(self._settings.tape_seconds)
            books = {key: each for key, each in self._books_to_tape.items() if _differs(each, self._taped.get(key))}
            prints, self._books_to_tape, self._prints_to_tape = self._prints_to_tape, {}, {}
            self._taped |= books
            if books:
                self._shared.witness("books", books)
            if prints:
                self._shared.witness("prints", prints)

    async def _poll(self) -> None:
        hub, feed = self._hub, self._feed
        for number in count():
            if not hub.resting(self._venue):
                hub.forget()
            checked = self._markets if number % _POLLS_A_STATE == 0 else []
            self._check(await hub.states(checked))
            cued = [market for market in self._open() if self._bell.cues.get(market)]
            # A quiet market is read before it goes stale, which also shows whether its silence is real.
            priced = [market for market in cued if not (feed and feed.is_fresh(market, 0.5) and feed.book(market))]
            self._price(await hub.books(priced))
            lists = await self._listen(list(filter(self._bell.working, cued)))
            self._trouble = hub.failures.get(self._venue, "")
            pause = _SECONDS_A_MARKET.get(self._venue, 0) * (len(priced) + len(checked)) + _SECONDS_A_TRADE_LIST * lists
            await asyncio.sleep(max(self._settings.poll_seconds, pause))

    def _check(self, states: Mapping[str, State | Refusal]) -> None:
        for market, state in states.items():
            if isinstance(state, State):
                changed = state != self._states.get(market, state)
                first = market not in self._states and state.status is Status.SETTLED
                self._states[market], self._polled_at = state, self._clock.now()
                if changed or first:
                    self._bell.ring([market], Urgency.URGENT)

    def _price(self, books: Mapping[str, Book | Refusal]) -> None:
        read = {market: book for market, book in books.items() if isinstance(book, Book)}
        self._polled_at = self._clock.now() if read else self._polled_at
        self._bell.ring(books.keys() - read.keys() - self._unread)
        self._unread = (self._unread | books.keys()) - read.keys()
        if feed := self._feed:
            for market, book in read.items():
                feed.audit(market, book)
            read = {market: feed.book(market) or book for market, book in read.items()}  # a frame may be newer
        self._bell.saw(read)

    async def _listen(self, markets: Sequence[str]) -> int:
        """Read the trades that no socket tells of. Returns how many lists that took."""
        now, since = self._clock.now(), {}
        for market in markets:
            if self._feed and self._feed.prints(market, now) is not None:
                self._traded[market] = (now, set())
            else:
                at, ids = self._traded.setdefault(market, (now, set()))
                since[market] = (min(at, now), ids)  # the clock may have been set back
        read = await self._hub.prints({market: at for market, (at, _) in since.items()})
        lists = {market: prints for market, prints in read.items() if isinstance(prints, list)}
        for market, prints in lists.items():
            if any(each.id not in since[market][1] for each in prints):
                self._traded[market] = (prints[-1].at, {each.id for each in prints if each.at == prints[-1].at})
                self._bell.ring([market])
        return len(lists)


def _differs(book: Book, other: Book | None) -> bool:
    return other is None or (book.yes_bids, book.no_bids) != (other.yes_bids, other.no_bids)
