"""The tape as venues: a reading gets the answer that it got then or, failing that, the last that the tape knew."""

from collections import defaultdict
from collections.abc import Generator, Mapping
from datetime import datetime, timedelta
from functools import cached_property
from types import coroutine
from typing import Any

from msgspec.structs import replace

from oddsmith.backtest.assumptions import OPEN, Assumptions, Quote, book_of, market_of
from oddsmith.backtest.past import Past, PastVenues
from oddsmith.catalog.frames import Frame, Seen, Sweep
from oddsmith.catalog.store import Catalog, MemoryCatalog
from oddsmith.domain.books import Book, Print
from oddsmith.domain.fees import Fees
from oddsmith.domain.markets import Market, State, Status, venue_of
from oddsmith.venues.hub import Sight, Snapshot
from oddsmith.venues.protocol import Listing

_PRINTS_KEPT = timedelta(hours=1)


Question = tuple[Sight, set[str]]


@coroutine
def _ask(question: Question) -> Generator[Question, Seen[Any] | None, Seen[Any] | None]:
    """The step stands still until the replay reaches its reading. None if it made no such one."""
    return (yield question)


class _Listed:
    def __init__(self, sweep: Sweep, at: datetime, catalog: MemoryCatalog) -> None:
        self.at, self.catalog, self._sweep = at, catalog, sweep
        self.current = True  # its quotes may be traded on, until the cycle that swept it has traded
        catalog.show(sweep.id, at, sweep.event_listings(), sweep.listings())

    @cached_property
    def listings(self) -> dict[str, Listing]:
        return {each.market: each for each in self._sweep.listings() if each.open}


class TapeVenues(PastVenues):
    def __init__(self, past: Past, assumptions: Assumptions) -> None:
        super().__init__(past)
        self.quotes, self.assumed = 0, set[str]()
        self._assumptions = assumptions
        self._known = defaultdict[Sight, dict[str, Any]](dict)
        self._listed: dict[str, _Listed] = {}
        self._marked_at = self._marking_at = past.clock.now()

    def catalogs(self, sweeps: tuple[str, ...]) -> list[Catalog]:
        return [each.catalog for _, each in sorted(self._listed.items()) if each.catalog.sweep in sweeps]

    def traded_on(self, sweeps: tuple[str, ...]) -> None:
        for listed in self._listed.values():
            listed.current &= listed.catalog.sweep not in sweeps

    def marking(self) -> None:
        self._marked_at, self._marking_at = self._marking_at, self.past.clock.now()

    async def answer(self, sight: Sight, markets: list[str]) -> Mapping[str, Any]:
        if seen := await _ask((sight, set(markets))):
            return {**seen.found, **seen.refused}
        if sight == "states":
            return {market: self._known["states"].get(market, OPEN) for market in markets}
        if sight in ("markets", "prints"):
            return self._known[sight]
        found = self._book if sight == "books" else self.fresh
        return {market: each for market in markets if (each := found(market))}

    def fresh(self, market: str, since: datetime | None = None) -> Snapshot | None:
        now, seconds = self.past.clock.now(), self.past.settings.standing.book_seconds
        state: State = self._known["states"].get(market, OPEN)
        known: Market | None = self._known["markets"].get(market)
        book: Book | None = self._known["books"].get(market)
        if known:  # its fees are as they were last read
            known = replace(known, state=state, terms=known.terms and replace(known.terms, read_at=None))
        if known and book and book.age(now) <= seconds and book.seen_at >= (since or book.seen_at):
            return Snapshot(known, book)
        listed = self._listed.get(venue_of(market))
        if state.status is not Status.OPEN or not (listed and listed.current and listed.at >= (since or listed.at)):
            return None
        if (listing := listed.listings.get(market)) is None:
            return None
        return Snapshot(known or market_of(listing, listed.catalog.events[listing.event]), self._as_listed(listing))

    def fees(self, market: str) -> Fees | None:
        known: Market | None = self._known["markets"].get(market)
        return known.terms.fees if known and known.terms else None

    def learn(self, frame: Frame) -> None:
        if isinstance(sweep := frame.value, Sweep):
            self._listed[sweep.venue] = _Listed(sweep, frame.at, self.past.catalogs.of(sweep.venue))
            self.quotes += self._listed[sweep.venue].catalog.query("SELECT count(*) FROM markets")[0][0]
            return
        for market, value in frame.value.found.items():
            for each in (value.market, value.book) if isinstance(value, Snapshot) else (value,):
                self._know(market, each, frame.at)

    def _know(self, market: str, value: State | Market | Book | list[Print], at: datetime) -> None:
        match value:
            case State():
                self._known["states"][market] = value
            case Market():
                self._known["markets"][market], self._known["states"][market] = value, value.state
            case Book():
                self._known["books"][market] = value
                self.quotes += 1
            case _:
                new = {each.id for each in value}
                earlier = self._known["prints"].get(market, ())
                kept = [each for each in earlier if each.id not in new and at - each.at < _PRINTS_KEPT]
                self._known["prints"][market] = sorted([*kept, *value], key=lambda each: each.at)

    def _book(self, market: str) -> Book | None:
        """For marks: the newest quote, which counts as fresh if it came since the last marks."""
        book: Book | None = self._known["books"].get(market)
        listed = self._listed.get(venue_of(market))
        if book and book.seen_at >= max(self._marked_at, listed.at if listed else self._marked_at):
            return replace(book, seen_at=self.past.clock.now())
        listing = listed.listings.get(market) if listed and listed.at >= self._marked_at else None
        return self._as_listed(listing) if listing else book

    def _as_listed(self, listing: Listing) -> Book:
        sizes = (listing.bid_size, listing.ask_size)
        self.assumed |= {"listed", *["depth"] * (None in sizes)}
        bid_size, ask_size = (self._assumptions.depth if size is None else size for size in sizes)
        quote = Quote(listing.yes_bid, listing.yes_ask, bid_size, ask_size)
        return book_of(quote, self.past.clock.now())
