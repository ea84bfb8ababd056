"""Following the markets that the funds care about, between cycles, so that a move can wake them."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import count
from typing import Literal

from msgspec import Struct

from oddsmith.decide.cues import Urgency
from oddsmith.domain.books import Book
from oddsmith.domain.markets import State, Status, venue_of
from oddsmith.domain.refusals import Refusal
from oddsmith.engine.experts import task_group
from oddsmith.engine.funds import Fund
from oddsmith.engine.runtime import Runtime
from oddsmith.engine.waking import Bell, cues_of
from oddsmith.errors import InputError
from oddsmith.venues.hub import Venues

_POLLS_A_STATE = 4
# Where each market costs a request, polling keeps to about a third of the venue's limit: orders need the rest.
_SECONDS_A_MARKET = {"jupiter": 7.0, "polymarket-us": 1.5}


class FeedStatus(Struct, frozen=True):
    venue: str
    source: Literal["socket", "polling"]
    why: str  # it is polled, or cannot be read
    markets: int
    age_seconds: float | None  # since anything was heard
    gaps: int  # lost frames and connections


class Streams:
    def __init__(self, runtime: Runtime, funds: Callable[[], Sequence[Fund]]) -> None:
        self._runtime, self._funds, self._settings = runtime, funds, runtime.settings.streams
        self._bell = Bell(self._settings)
        self._heard: dict[str, datetime] = {}  # by venue, as is the next
        self._trouble: dict[str, str] = {}
        self._states: dict[str, State] = {}
        self._traded: dict[str, tuple[datetime, set[str]]] = {}  # the latest trades' moment, and their ids
        self._unread: set[str] = set()

    async def run(self) -> None:
        """Until cancelled. A venue's failure shows in `status`, and is never raised."""
        self._follow()
        async with task_group() as group:
            for venue in self._runtime.venues.readers:
                group.create_task(self._poll(venue))
            while True:
                await asyncio.sleep(self._settings.poll_seconds)
                self._follow()

    async def moved(self) -> set[str]:
        """Wait for markets to change in a way that something could act on. Cancelling this loses nothing."""
        return await self._bell.wait()

    def status(self) -> list[FeedStatus]:
        """Of each venue where a market is followed."""
        now, found = self._runtime.clock.now(), []
        for venue in sorted(set(map(venue_of, self._bell.cues))):
            age = (now - self._heard[venue]).total_seconds() if venue in self._heard else None
            found.append(FeedStatus(venue, "polling", self._trouble.get(venue, ""), len(self._on(venue)), age, 0))
        return found

    def _follow(self) -> None:
        with suppress(InputError):  # the cycles report bad settings; the markets stay as they were
            self._bell.expect(cues_of(self._runtime, self._funds()))
        cues = self._bell.cues
        self._states = {market: state for market, state in self._states.items() if market in cues}
        self._traded = {market: last for market, last in self._traded.items() if self._bell.working(market)}
        self._unread &= set(cues)

    def _on(self, venue: str) -> list[str]:
        return sorted(market for market in self._bell.cues if venue_of(market) == venue)

    async def _poll(self, venue: str) -> None:
        # A hub of its own, so that a failed poll is not taken for a cycle's failure, nor rests the venue for one.
        shared = self._runtime.venues
        hub = Venues([shared.readers[venue]], self._runtime.clock, shared.witness)
        for number in count():
            checked = self._on(venue) if number % _POLLS_A_STATE == 0 else []
            self._check(await hub.states(checked))
            priced = [market for market in self._on(venue) if self._bell.cues[market] and self._trades(market)]
            self._price(await hub.books(priced))
            await self._listen(hub, list(filter(self._bell.working, priced)))
            self._trouble[venue] = hub.failures.get(venue, "") if hub.resting(venue) or not hub.answered else ""
            if hub.answered:
                self._heard[venue] = self._runtime.clock.now()
            hub.answered.clear()
            pause = _SECONDS_A_MARKET.get(venue, 0) * (len(priced) + len(checked))
            await asyncio.sleep(max(self._settings.poll_seconds, pause))

    def _trades(self, market: str) -> bool:
        return market not in self._states or self._states[market].status is Status.OPEN

    def _check(self, states: Mapping[str, State | Refusal]) -> None:
        for market, state in states.items():
            if isinstance(state, State):
                changed = state != self._states.get(market, state)
                first = market not in self._states and state.status is Status.SETTLED
                self._states[market] = state
                if changed or first:
                    self._bell.ring([market], Urgency.URGENT)

    def _price(self, books: Mapping[str, Book | Refusal]) -> None:
        read = {market: book for market, book in books.items() if isinstance(book, Book)}
        self._bell.saw(read)
        self._bell.ring(books.keys() - read.keys() - self._unread)
        self._unread = (self._unread | books.keys()) - read.keys()

    async def _listen(self, hub: Venues, markets: Sequence[str]) -> None:
        since = {market: self._traded.setdefault(market, (self._runtime.clock.now(), set())) for market in markets}
        for market, prints in (await hub.prints({market: at for market, (at, _) in since.items()})).items():
            if isinstance(prints, list) and any(each.id not in since[market][1] for each in prints):
                self._traded[market] = (prints[-1].at, {each.id for each in prints if each.at == prints[-1].at})
                self._bell.ring([market])
