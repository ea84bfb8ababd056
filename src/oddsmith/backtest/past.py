"""The engine's own runtime, handed a clock and venues that know only the past, and a ledger in memory."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import datetime
from typing import Any, cast

from oddsmith.catalog.store import Catalog, Catalogs, MemoryCatalog
from oddsmith.clock import Clock
from oddsmith.domain.books import Book, Print
from oddsmith.domain.markets import Market, State
from oddsmith.domain.refusals import Reason, Refusal
from oddsmith.engine.runtime import Runtime
from oddsmith.ledger.memory import MemoryLedger, MemoryWriting
from oddsmith.venues.hub import Sight, Snapshot, Venues
from oddsmith.venues.protocol import VENUES, VenueReader

_NO_LOCK = nullcontext()


class PastClock(Clock):
    def __init__(self, start: datetime) -> None:
        self._now = start

    def now(self) -> datetime:
        return self._now

    def reach(self, moment: datetime) -> None:
        self._now = max(self._now, moment)


@dataclass
class Reader:
    """All that the steps ask of a reader itself."""

    name: str
    play_money: bool = False


class PastCatalogs(Catalogs):
    def __init__(self) -> None:
        self.shown: dict[str, MemoryCatalog] = {}
        self._open = cast(dict[str, Catalog], self.shown)

    def of(self, venue: str) -> MemoryCatalog:
        if venue not in self.shown:
            self.shown[venue] = MemoryCatalog(venue)
        return self.shown[venue]

    def stored(self, venues: Iterable[str] = VENUES) -> list[Catalog]:
        return [self.shown[venue] for venue in venues if venue in self.shown]


class _Unkept:
    def keep(self, text: str) -> str:
        return ""


class _Untaped:
    recording = False


class Past(Runtime):
    """It has no model, no network and no file of its own."""

    ledger: MemoryLedger
    catalogs: PastCatalogs
    clock: PastClock

    def begin(self) -> None:
        self.ledger, self.catalogs = MemoryLedger(self.clock), PastCatalogs()
        self.__dict__.update(documents=_Unkept(), tape=_Untaped())

    @property
    def views(self) -> MemoryWriting:
        return self.ledger.views

    def model(self, playbook: str, wanted: str | None) -> str | None:
        return None

    def lock(self, name: str, *, wait: bool = True) -> Any:
        return _NO_LOCK


class PastVenues(Venues, ABC):
    def __init__(self, past: Past) -> None:
        self.stand_ins = [Reader(venue) for venue in VENUES]
        super().__init__(cast(list[VenueReader], self.stand_ins), past.clock)
        self.past, past.venues = past, self

    @abstractmethod
    async def answer(self, sight: Sight, markets: list[str]) -> Mapping[str, Any]:
        """For those of the markets that the past knows."""

    @abstractmethod
    def fresh(self, market: str, since: datetime) -> Snapshot | None:
        """The market now, if it can be traded on a quote that is no older than `since`."""

    async def states(self, markets: Iterable[str]) -> dict[str, State | Refusal]:
        return await self._read("states", markets)

    async def markets(self, markets: Iterable[str]) -> dict[str, Market | Refusal]:
        return await self._read("markets", markets)

    async def books(self, markets: Iterable[str]) -> dict[str, Book | Refusal]:
        return await self._read("books", markets)

    async def snapshots(self, markets: Iterable[str]) -> dict[str, Snapshot | Refusal]:
        return await self._read("snapshots", markets)

    async def prints(self, since: Mapping[str, datetime]) -> dict[str, list[Print] | Refusal]:
        return {
            market: found if isinstance(found, Refusal) else [each for each in found if each.at >= since[market]]
            for market, found in (await self._read("prints", since)).items()
        }

    async def _read(self, sight: Sight, markets: Iterable[str]) -> dict[str, Any]:
        asked = list(dict.fromkeys(markets))
        found = await self.answer(sight, asked) if asked else {}
        return {
            market: found[market] if market in found else Refusal(market, Reason.STALE_BOOK, "no fresh record of it")
            for market in asked
        }
