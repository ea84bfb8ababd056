"""A ledger that never meets a database, for replays. Nothing is rolled back: a failure ends the replay."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import msgspec

from oddsmith.clock import Clock
from oddsmith.ledger.entries import AnyFact, Entry
from oddsmith.ledger.fold import fold
from oddsmith.ledger.records import Records
from oddsmith.ledger.store import Head, Ledger, Writing
from oddsmith.ledger.views import View

T = TypeVar("T")


class MemoryViews(Records):
    def __init__(self) -> None:
        self._all = defaultdict[View[Any], dict[str, Any]](dict)
        self._live = defaultdict[View[Any], dict[str, Any]](dict)

    def find(self, view: View[T], key: str) -> T | None:
        return self._all[view].get(key)

    def get(self, view: View[T], key: str) -> T:
        found: T | None = self._all[view].get(key)
        return super().get(view, key) if found is None else found

    def some(self, view: View[T], keys: Iterable[str]) -> dict[str, T]:
        records = self._all[view]
        return {key: records[key] for key in keys if key in records}

    def put(self, view: View[T], key: str, record: T) -> None:
        self._all[view][key] = record
        if view.lives_while and view.lives_while(record):
            self._live[view][key] = record
        elif view.lives_while:
            self._live[view].pop(key, None)

    def live(self, view: View[T]) -> dict[str, T]:
        return dict(sorted(self.unsorted(view).items()))

    def unsorted(self, view: View[T]) -> Mapping[str, T]:
        """The live records themselves, not a copy."""
        return (self._live if view.lives_while else self._all)[view]


class MemoryWriting(MemoryViews, Writing):
    def __init__(self) -> None:
        super().__init__()
        self.written: list[Entry] = []

    def append(self, *facts: AnyFact) -> None:
        for fact in facts:
            fold(self, fact, self.now)
            self.written.append(Entry(len(self.written) + 1, self.now, None, fact))

    def head(self) -> Head:
        digest = hashlib.sha256()
        for entry in self.written:
            digest.update(msgspec.json.encode(entry))
        return Head(len(self.written), digest.hexdigest(), self.written[-1].at if self.written else None)

    def history(self) -> Iterator[Entry]:
        return iter(self.written)


class MemoryLedger(Ledger):
    def __init__(self, clock: Clock) -> None:
        self.clock, self.views = clock, MemoryWriting()
        self._open = nullcontext(self.views)

    def read(self) -> AbstractContextManager[Writing]:  # type: ignore[override]
        return self._open

    def write(self) -> AbstractContextManager[Writing]:  # type: ignore[override]
        self.views.now = self.clock.now()
        return self._open
