"""Views folded afresh, for a walk over the whole chain. Those not lately used wait in a file, so memory stays flat."""

import sqlite3
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from oddsmith.errors import LedgerError, OddsmithError
from oddsmith.ledger.entries import Entry
from oddsmith.ledger.fold import fold
from oddsmith.ledger.records import Records
from oddsmith.ledger.views import FUNDS, View

T = TypeVar("T")

_ENTRIES_A_FLUSH = 5000
_SCHEMA = """
    PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
    CREATE TABLE views ("view" TEXT, "key" TEXT, live, body, PRIMARY KEY ("view", "key"));
"""
_FIND = 'SELECT body FROM views WHERE "view" = ? AND "key" = ?'


class ScratchViews(Records):
    """It skips SQLAlchemy, which takes ten times as long as SQLite to find that a key is new."""

    def __init__(self, file: sqlite3.Connection) -> None:
        self._file = file
        self._held = defaultdict[View[Any], dict[str, Any]](dict)

    def take(self, entry: Entry) -> None:
        if not entry.seq % _ENTRIES_A_FLUSH:
            self.flush()
        try:
            fold(self, entry.fact, entry.at)
        except (LedgerError, LookupError, ValueError) as error:
            raise LedgerError(f"entry {entry.seq} does not follow from those before it") from error

    def find(self, view: View[T], key: str) -> T | None:
        found: T | None = self._held[view].get(key)
        if found is None and (row := self._file.execute(_FIND, (view.name, key)).fetchone()):
            return msgspec.json.decode(row[0], type=view.shape)
        return found

    def get(self, view: View[T], key: str) -> T:
        found: T | None = self._held[view].get(key)
        return super().get(view, key) if found is None else found

    def put(self, view: View[T], key: str, record: T) -> None:
        self._held[view][key] = record

    def flush(self) -> None:
        """Funds stay the very same objects, since a replay tells what changed by comparing them."""
        for view, records in self._held.items():
            self._file.executemany(
                "REPLACE INTO views VALUES (?, ?, ?, ?)",
                (
                    (view.name, key, int(view.is_live(record)), msgspec.json.encode(record).decode())
                    for key, record in records.items()
                ),
            )
            if view is not FUNDS:
                records.clear()

    def rows(self) -> Iterator[tuple[str, str, int, str]]:
        """As the ledger's table would hold them, in the order of its key."""
        self.flush()
        return self._file.execute('SELECT * FROM views ORDER BY "view", "key"')


@contextmanager
def scratch_views(within: Path | None) -> Iterator[ScratchViews]:
    """None is the system's folder for temporary files."""
    with tempfile.TemporaryDirectory(dir=within, prefix="scratch-") as folder:
        try:
            with closing(sqlite3.connect(Path(folder, "views.db"))) as file:
                file.executescript(_SCHEMA)
                yield ScratchViews(file)
        except sqlite3.OperationalError as error:
            raise OddsmithError(f"cannot use {folder}: {error}; if the disk is full, free some space") from error
