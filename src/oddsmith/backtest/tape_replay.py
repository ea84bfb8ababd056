"""Replaying the tape. Each step is taken again, and each reading gets the answer that it got then, as late as then.

Other settings ask for other readings. Those get the last that the tape knew by that moment.
"""

import dataclasses
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime, timedelta
from functools import cached_property
from itertools import takewhile
from typing import Any

from msgspec.structs import replace

from oddsmith.backtest.assumptions import OPEN, Assumptions, Quote, book_of, market_of
from oddsmith.backtest.past import Past, PastVenues
from oddsmith.backtest.recorded import Recorded
from oddsmith.backtest.submissions import Submissions
from oddsmith.catalog.frames import Frame, Step, Sweep
from oddsmith.catalog.store import MemoryCatalog
from oddsmith.domain.books import Book, Print
from oddsmith.domain.fees import Fees
from oddsmith.domain.markets import Market, State, Status, venue_of
from oddsmith.engine.funds import Fund
from oddsmith.engine.steps import Steps
from oddsmith.venues.hub import Sight, Snapshot
from oddsmith.venues.protocol import Listing

_PRINTS_KEPT = timedelta(hours=1)


class _Listed:
    def __init__(self, sweep: Sweep, at: datetime, catalog: MemoryCatalog) -> None:
        self.at, self.catalog, self._sweep = at, catalog, sweep
        self.current = True  # its quotes may be traded on, until the cycle that swept it has traded
        catalog.show(sweep.id, at, sweep.event_listings(), sweep.listings())

    @cached_property
    def listings(self) -> dict[str, Listing]:
        return {each.market: each for each in self._sweep.listings() if each.open}


class TapeVenues(PastVenues):
    def __init__(self, past: Past, frames: Iterator[Frame], assumptions: Assumptions) -> None:
        super().__init__(past)
        self.quotes, self.assumed = 0, set[str]()
        self._frames, self._ahead, self._assumptions = frames, deque[Frame](), assumptions
        self._known = defaultdict[Sight, dict[str, Any]](dict)
        self._listed: dict[str, _Listed] = {}
        self._marked_at = self._marking_at = past.clock.now()

    async def replay(
        self, steps: Steps, recorded: Recorded, submissions: Submissions, tell: Callable[[], None]
    ) -> None:
        while frame := self._ahead.popleft() if self._ahead else next(self._frames, None):
            if isinstance(step := frame.value, Step):
                recorded.reach(step.entries)
                self.past.clock.reach(frame.at)
                await self._step(step, steps, recorded, submissions)
                tell()
            else:
                self._learn(frame)

    def answer(self, sight: Sight, markets: list[str]) -> Mapping[str, Any]:
        if frame := self._wait_for(sight, set(markets)):
            # A socket's frame may hold only some of the trades.
            return {**(self._known[sight] if sight == "prints" else frame.value.found), **frame.value.refused}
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

    async def _step(self, step: Step, steps: Steps, recorded: Recorded, submissions: Submissions) -> None:
        taking = (fund for fund in recorded.funds if fund.id in step.funds or fund.id not in recorded.real)
        funds, steps.venue = [_narrowed(fund, step.venue) for fund in taking], step.venue
        catalogs = [each.catalog for _, each in sorted(self._listed.items()) if each.catalog.sweep in step.sweeps]
        for reader in self.stand_ins:
            reader.play_money = reader.name in step.play_money
        match step.name:
            case "watch":
                self._marked_at, self._marking_at = self._marking_at, self.past.clock.now()
                await steps.watch(funds)
            case "mark":
                await steps.mark(funds)
            case "sample" | "code":
                await steps.code(funds, catalogs, sampling=step.name == "sample")
            case "trade":
                submissions.admit(self.past.clock.now())
                submissions.submit(funds, list(submissions.waiting))
                await steps.trade(funds, catalogs)
                for listed in self._listed.values():
                    listed.current &= listed.catalog not in catalogs

    def _wait_for(self, sight: Sight, markets: set[str]) -> Frame | None:
        """Go on to this step's reading of just these markets, and return it; or else to its first of any of them."""
        while not (self._ahead and self._ahead[-1].kind == "step") and (frame := next(self._frames, None)):
            self._ahead.append(frame)
        readings = [
            (each, each.value.found.keys() | each.value.refused.keys())
            for each in takewhile(lambda each: each.kind != "step", self._ahead)
            if each.kind == sight
        ]
        same = next((each for each, read in readings if read == markets), None)
        wanted = same or next((each for each, read in readings if read & markets), None)
        while wanted:
            self._learn(frame := self._ahead.popleft())
            wanted = None if frame is wanted else wanted
        return same

    def _learn(self, frame: Frame) -> None:
        self.past.clock.reach(frame.at)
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


def _narrowed(fund: Fund, venue: str | None) -> Fund:
    venues, reach = (tuple(each for each in some if venue in (None, each)) for some in (fund.venues, fund.reach))
    return dataclasses.replace(fund, venues=venues, reach=reach)
