"""The cache's file. It is tied to the chain by a hash, and may be deleted at any time."""

import hashlib
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Generic, TypeVar

import msgspec
import sqlalchemy as sa

from oddsmith import __version__
from oddsmith.engine.runtime import Runtime
from oddsmith.errors import LedgerError, OddsmithError
from oddsmith.ledger.browsing import since
from oddsmith.ledger.database import Database
from oddsmith.ledger.records import Records
from oddsmith.ledger.schema import views
from oddsmith.ledger.store import KNOWN_KINDS, decode_entry
from oddsmith.ledger.views import View
from oddsmith.reports.history.folding import Folding
from oddsmith.reports.history.shapes import CURSOR, FORMAT, Cursor

T = TypeVar("T")
BATCH = 2000  # entries in one transaction, which bounds memory
_UNUSED_SECONDS = 7 * 86400


@dataclass(frozen=True)
class Page(Generic[T]):
    rows: list[T]
    older: str | None  # the place before which the next page starts


class HistoryReading(Records):
    """One consistent moment of the cache."""

    @property
    def cursor(self) -> Cursor:
        return self.find(CURSOR, "") or Cursor()

    def page(self, view: View[T], heading: str, most: int, before: str | None = None) -> Page[T]:
        found = self.places(view, heading, most + 1, before)
        return Page(list(found.values())[:most], list(found)[most - 1] if len(found) > most else None)

    def places(self, view: View[T], heading: str, most: int, before: str | None = None) -> dict[str, T]:
        """Newest first."""
        key, end = views.c.key, f"{heading} {before}" if before else f"{heading}!"
        query = sa.select(key, views.c.body).where(views.c.view == view.name, key > f"{heading} ", key < end)
        rows = self.connection.execute(query.order_by(key.desc()).limit(most))
        return {key[len(heading) + 1 :]: msgspec.json.decode(body, type=view.shape) for key, body in rows}


class History:
    """Safe to share among threads, and its file among processes."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._lock = runtime, threading.Lock()
        basis = msgspec.json.encode((FORMAT, __version__, runtime.settings.standing))
        self._path = runtime.home.state / "cache" / f"history-{hashlib.sha256(basis).hexdigest()[:12]}.db"
        self._database = self._open()

    @contextmanager
    def read(self) -> Iterator[HistoryReading]:
        try:
            with self._database.transaction(writing=False) as connection:
                yield HistoryReading(connection)
        except LedgerError as error:
            if not str(error).startswith(str(self._path)):
                raise
            self._path.unlink(missing_ok=True)  # which `advance` takes as the sign to start anew
            raise OddsmithError("the dashboard's cache was damaged, and is being rebuilt") from error

    def advance(self) -> int:
        """Fold one batch, and say how many entries are left."""
        with self._lock:
            if not self._path.exists():
                if self._runtime.home.simulated:  # a sandbox begun anew has another ledger in the same place
                    self._runtime.ledger.database.close()
                self._start_anew()
            try:
                return self._fold()
            except LedgerError:  # if the fault is the ledger's own, it will come again
                self._start_anew()
                raise

    def close(self) -> None:
        self._database.close()

    def _fold(self) -> int:
        with self._database.transaction(writing=True) as connection:
            past = HistoryReading(connection)
            cursor = past.cursor
            with self._runtime.ledger.read() as reading:
                rows, head = since(reading, cursor.entries, BATCH + 1), reading.head()
            if cursor.entries and not (rows and rows.pop(0).hash == cursor.hash):
                connection.execute(views.delete())
                return head.entries
            if not rows:
                return 0
            folding = Folding(past, cursor, self._runtime.settings.standing)
            try:
                for row in rows:
                    if row.kind in KNOWN_KINDS:
                        folding.take(decode_entry(row))
                folding.finish(row.seq, row.hash)
            except (ArithmeticError, LookupError, ValueError) as error:
                raise LedgerError(f"entry {row.seq} does not follow from those before it") from error
            return head.entries - int(rows[-1].seq)

    def _open(self) -> Database:
        for path in self._path.parent.glob("history-*"):  # those of other releases and settings
            if path.stem != self._path.stem and time.time() - path.stat().st_mtime > _UNUSED_SECONDS:
                path.unlink(missing_ok=True)
        try:
            return Database(self._path, durable=False)
        except LedgerError:
            self._path.unlink()
            return Database(self._path, durable=False)

    def _start_anew(self) -> None:
        self._database.close()
        for path in self._path.parent.glob(f"{self._path.name}*"):
            path.unlink(missing_ok=True)
        self._database = self._open()
