"""One SQLite file for each venue's catalog.

A sweep writes a new file and renames it over the old one. That needs no journal, never blocks a reader, and leaves
the last catalog whole when it fails. The file is only a cache: deleting it loses nothing.
"""

import json
import math
import sqlite3
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from datetime import datetime
from functools import cache, cached_property
from itertools import chain
from pathlib import Path
from types import NoneType
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from filelock import AsyncFileLock

from oddsmith.atomic import replacing
from oddsmith.catalog.packing import part_of
from oddsmith.errors import OddsmithError
from oddsmith.venues.protocol import VENUES, EventListing, Listing, VenueReader
from oddsmith.venues.transport import ServiceError

if TYPE_CHECKING:
    from oddsmith.catalog.index import Index

_FORMAT = 1
_TABLES = (
    f"CREATE TABLE events ({', '.join(EventListing._fields)})",
    f"CREATE TABLE markets ({', '.join(Listing._fields)})",
    "CREATE TABLE sweep (id, at, markets, malformed, left_out)",
    "CREATE TABLE parts (name, body)",
)
_ROWS_AN_INSERT = 50  # a third quicker than one at a time
SCRATCH = "PRAGMA page_size = 32768; PRAGMA journal_mode = OFF;"  # for a file that is renamed into place when whole

# Each binds as it would anyway. With no adapter, sqlite3 first looks for one in ways that take a third of an insert.
sqlite3.register_adapter(bool, int)
sqlite3.register_adapter(NoneType, dict[None, None]().get)


class SealedFile:
    """A file that is only ever replaced whole. It reads as it did when opened, for as long as it is held."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            uri = f"{path.resolve().as_uri()}?immutable=1&mode=ro"
            self._connection = sqlite3.connect(uri, uri=True, check_same_thread=False)
        except sqlite3.OperationalError as error:
            raise OddsmithError(f"cannot read {path}: {error}") from error
        self.close = weakref.finalize(self, self._connection.close)

    def query(self, sql: str, values: Mapping[str, Any] | None = None) -> list[Any]:
        try:
            return self._connection.execute(sql, values or {}).fetchall()
        except sqlite3.DatabaseError as error:
            # Left in place, it would end every monitor pass, before its stops, until the next sweep.
            if getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_CORRUPT:
                self.path.unlink(missing_ok=True)
            raise OddsmithError(f"cannot read {self.path}: {error}; `oddsmith scan` writes it anew") from error


class Catalog(SealedFile):
    def __init__(self, venue: str, path: Path) -> None:
        super().__init__(path)
        if tuple(sql for (sql,) in self.query("SELECT sql FROM sqlite_master")) != _TABLES:
            raise OddsmithError(f"{path} has other columns")
        _with_log10(self._connection)
        sweep, at, markets, malformed, left_out = self.query("SELECT * FROM sweep")[0]
        self.venue = venue
        self.sweep: str = sweep  # no two files share it
        self.swept_at = datetime.fromisoformat(at)
        self.markets: int = markets
        self.malformed: int = malformed
        self.left_out: str = left_out

    def listings(self, where: str, values: Mapping[str, Any] | None = None) -> list[Listing]:
        return list(map(Listing._make, self.query(f"SELECT * FROM markets WHERE {where}", values)))

    def at_rows(self, rows: Iterable[int]) -> dict[int, Listing]:
        """Rows are numbered from 1, in the order in which the venue listed them."""
        sql = "SELECT rowid, * FROM markets WHERE rowid IN (SELECT value FROM json_each(:rows))"
        return {row[0]: Listing._make(row[1:]) for row in self.query(sql, {"rows": json.dumps(list(rows))})}

    def parts(self, table: str) -> list[bytes]:
        """The table's rows as the tape keeps them."""
        return [body for (body,) in self.query("SELECT body FROM parts WHERE name = :name", {"name": table})]

    def of_events(self, events: Iterable[str]) -> list[Listing]:
        wanted = list(events)
        where = "event IN (SELECT value FROM json_each(:events))"
        return self.listings(where, {"events": json.dumps(wanted)}) if wanted else []

    @cached_property
    def events(self) -> dict[str, EventListing]:
        return {row[0]: EventListing._make(row) for row in self.query("SELECT * FROM events")}

    @cached_property
    def sizes(self) -> dict[str, int]:
        """How many open markets each event has."""
        return dict(self.query("SELECT event, count(*) FROM markets WHERE open GROUP BY event"))

    @cached_property
    def index(self) -> "Index":
        from oddsmith.catalog.index import index_of  # a plain scan loads neither it nor numpy

        return index_of(self)


class MemoryCatalog(Catalog):
    """A catalog of the past, which no file holds."""

    def __init__(self, venue: str) -> None:
        self.venue, self.path, self.sweep = venue, Path(venue), ""
        self._connection = sqlite3.connect(":memory:", isolation_level=None)
        self._connection.executescript(f"PRAGMA journal_mode = OFF; {';'.join(_TABLES)}; BEGIN")  # nobody else reads it
        self.close = weakref.finalize(self, self._connection.close)
        self.events = {}
        _with_log10(self._connection)

    def show(self, sweep: str, at: datetime, events: Iterable[EventListing], listings: Iterable[Listing]) -> None:
        self.sweep, self.swept_at, self.events = sweep, at, {each.event: each for each in events}
        self.__dict__.pop("sizes", None)
        self._connection.execute("DELETE FROM markets")
        _insert_rows(self._connection, "markets", list(listings))


class Catalogs:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._open: dict[str, Catalog] = {}
        self._files: dict[str, tuple[int, int]] = {}  # which file each was opened from

    def stored(self, venues: Iterable[str] = VENUES) -> list[Catalog]:
        """The newest catalogs that exist, however old. One that is damaged or has other columns is as good as none."""
        found = []
        for venue in venues:
            with suppress(OddsmithError, OSError):
                file = self._path(venue).stat()
                if venue not in self._open or self._files[venue] != (file.st_ino, file.st_mtime_ns):
                    self._open[venue] = Catalog(venue, self._path(venue))
                    self._files[venue] = (file.st_ino, file.st_mtime_ns)
            if venue in self._open and self._path(venue).exists():
                found.append(self._open[venue])
        return found

    async def sweep(self, reader: VenueReader, now: datetime, progress: Callable[[int], None]) -> None:
        path = self._path(reader.name)
        partial = path.with_suffix(".partial")
        self._folder.mkdir(parents=True, exist_ok=True)
        async with AsyncFileLock(path.with_suffix(".lock"), run_in_executor=False):
            try:
                with replacing(path, partial):
                    with closing(sqlite3.connect(partial)) as connection:
                        await _write(connection, reader, now, progress)
                    if old := self._open.pop(reader.name, None):
                        old.close()
            except sqlite3.OperationalError as error:
                raise OddsmithError(f"cannot write {partial}: {error}") from error

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()

    def _path(self, venue: str) -> Path:
        # The format is in the name, so that a catalog of another release is simply not found.
        return self._folder / f"{venue}-{_FORMAT}.db"


async def _write(
    connection: sqlite3.Connection, reader: VenueReader, now: datetime, progress: Callable[[int], None]
) -> None:
    connection.executescript(SCRATCH + ";".join(_TABLES))
    seen: set[str] = set()
    markets, malformed, left_out = 0, 0, ""
    async for page in reader.catalog():
        # A listing that shifts between two requests shows an event twice.
        events = [event for event in page.events if event.event not in seen]
        listings = page.markets if len(events) == len(page.events) else [m for m in page.markets if m.event not in seen]
        seen.update(event.event for event in events)
        for table, rows in (("events", events), ("markets", listings)):
            _insert_rows(connection, table, rows)
            if rows:  # packed while at hand: reading them back for the tape would cost six times as much
                connection.execute("INSERT INTO parts VALUES (?, ?)", (table, part_of(rows, rows[0]._fields)))
        markets, malformed, left_out = markets + len(listings), malformed + page.malformed, page.left_out
        progress(markets)
    if not markets and (malformed or seen):
        raise ServiceError(f"{reader.name} has changed shape: none of the markets that it lists can be read")
    connection.execute(
        "INSERT INTO sweep VALUES (?, ?, ?, ?, ?)", (uuid4().hex, now.isoformat(), markets, malformed, left_out)
    )
    connection.commit()


def _insert_rows(connection: sqlite3.Connection, table: str, rows: Sequence[tuple[Any, ...]]) -> None:
    for start in range(0, len(rows), _ROWS_AN_INSERT):
        some = rows[start : start + _ROWS_AN_INSERT]
        connection.execute(_inserting(table, len(some[0]), len(some)), list(chain.from_iterable(some)))


@cache
def _inserting(table: str, columns: int, rows: int) -> str:
    row = f"({', '.join('?' * columns)})"
    return f"INSERT INTO {table} VALUES {', '.join([row] * rows)}"


def _with_log10(connection: sqlite3.Connection) -> None:
    if not connection.execute("SELECT sqlite_compileoption_used('ENABLE_MATH_FUNCTIONS')").fetchone()[0]:
        connection.create_function("log10", 1, math.log10, deterministic=True)
