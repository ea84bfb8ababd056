"""The tape: what the engine saw, and when. It is one SQLite file for each UTC day, so old days are simply deleted.

Failing to write it never stops a fund: `problem` says why, and the cycle reports that.
"""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import zstandard

from oddsmith.catalog.frames import SHAPES, Frame, Kind, Step, seen_of, sweep_of
from oddsmith.catalog.packing import packed, unpacked
from oddsmith.catalog.store import Catalog
from oddsmith.clock import Clock
from oddsmith.domain.books import Touch
from oddsmith.errors import OddsmithError
from oddsmith.venues.hub import Sight

FORMAT = 1
_SCHEMA = f"""
    PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA user_version = {FORMAT};
    CREATE TABLE IF NOT EXISTS frames (at, kind, body);
    CREATE TABLE IF NOT EXISTS sweeps (id PRIMARY KEY);
    CREATE TABLE IF NOT EXISTS touches (market, minute, bid, ask, PRIMARY KEY (market, minute)) WITHOUT ROWID;
"""
_AWAITED = "CREATE TABLE IF NOT EXISTS awaited (market PRIMARY KEY, due, asked) WITHOUT ROWID"
_TOUCH_MINUTES = 5  # `touches` only serves charts
_GIVE_UP = timedelta(days=30)  # after its expected settlement, on a market's result
_WEIGH_EVERY = 2**18  # bytes written
_WAIT_SECONDS = 2  # for another process's write

_current: ContextVar[tuple[int, Callable[[], int]]] = ContextVar("step", default=(0, int))


class Tape:
    def __init__(self, folder: Path, clock: Clock, keep_days: int, most_megabytes: int) -> None:
        self.folder = folder
        self.problem = ""
        self._clock, self._keep_days, self._most_bytes = clock, keep_days, most_megabytes * 10**6
        self._open: tuple[date, sqlite3.Connection] | None = None
        self._room = self._unweighed = 0

    @property
    def recording(self) -> bool:
        return self._keep_days > 0

    def saw(self, sight: Sight, found: Mapping[str, Any]) -> None:
        if not self.recording:
            return
        step, entries = _current.get()
        seen = seen_of(found, step, entries())
        minute = int(self._clock.now().timestamp() // 60) // _TOUCH_MINUTES * _TOUCH_MINUTES
        books = {key: getattr(each, "book", each) for key, each in seen.found.items()}
        touches = ((key, getattr(book, "touch", None)) for key, book in books.items())
        rows = [(key, minute, float(touch.bid), float(touch.ask)) for key, touch in touches if touch]
        with self._failing_softly():
            self._write(sight, seen, "INSERT OR REPLACE INTO touches VALUES (?, ?, ?, ?)", rows)

    @contextmanager
    def step(self, step: Step, entries: Callable[[], int]) -> Iterator[None]:
        """`entries` counts the ledger's, since research may add to it while the step waits for a venue."""
        with self._failing_softly():
            self._write("step", step)
        token = _current.set((step.id, entries))
        try:
            yield
        finally:
            _current.reset(token)
        with self._failing_softly():  # one that was cut off has no end
            self._write("end", step.id)

    def keep(self, catalogs: Iterable[Catalog]) -> None:
        for catalog in catalogs if self.recording else ():
            with self._failing_softly():
                if not self._has(catalog):
                    self._write(
                        "sweep", sweep_of(catalog), "INSERT OR IGNORE INTO sweeps VALUES (?)", [(catalog.sweep,)]
                    )

    def awaited(self, venue: str, new: Iterable[tuple[str, float]], most: int) -> list[str]:
        """Add markets, with their expected settlements, and take those whose results are due, longest unasked first."""
        now, due = self._clock.now(), []
        with self._failing_softly(), self._awaited() as connection:
            connection.executemany("INSERT OR IGNORE INTO awaited VALUES (?, ?, 0)", new)
            connection.execute("DELETE FROM awaited WHERE due < ?", [(now - _GIVE_UP).timestamp()])
            due = connection.execute(
                "UPDATE awaited SET asked = :now WHERE market IN "
                "(SELECT market FROM awaited WHERE market GLOB :of AND due <= :now ORDER BY asked, due LIMIT :most) "
                "RETURNING market",
                {"of": f"{venue}:*", "now": now.timestamp(), "most": most},
            ).fetchall()
        return sorted(market for (market,) in due)

    def settled(self, markets: Iterable[str]) -> None:
        with self._failing_softly(), self._awaited() as connection:
            connection.executemany("DELETE FROM awaited WHERE market = ?", zip(markets))

    def days(self) -> list[Path]:
        return sorted(self.folder.glob("????-??-??.db"))

    def frames(self, until: datetime) -> Iterator[Frame]:
        """In the order written. A running fund may go on adding to them."""
        for path in self.days():
            try:
                for at, kind, body in _rows(
                    path, "SELECT at, kind, body FROM frames WHERE at <= ? ORDER BY rowid", until.isoformat()
                ):
                    yield Frame(datetime.fromisoformat(at), kind, unpacked(body, SHAPES[kind]))
            except (sqlite3.Error, zstandard.ZstdError, LookupError, ValueError) as error:
                raise OddsmithError(f"{path} is damaged ({error}); move it away to replay the other days") from error

    def span(self) -> tuple[datetime, datetime] | None:
        times: list[str] = []
        for path in self.days():
            with suppress(sqlite3.Error):  # `frames` says so
                times += filter(None, next(_rows(path, "SELECT min(at), max(at) FROM frames")))
        return (datetime.fromisoformat(min(times)), datetime.fromisoformat(max(times))) if times else None

    def touches(self, market: str) -> list[tuple[datetime, Touch]]:
        """The last of every five minutes in which its book was read. A day that cannot be read is left out."""
        found, zone = [], self._clock.now().tzinfo
        for path in self.days():
            with suppress(sqlite3.Error, OddsmithError):
                for minute, bid, ask in _rows(path, "SELECT minute, bid, ask FROM touches WHERE market = ?", market):
                    found.append(
                        (datetime.fromtimestamp(60 * minute, zone), Touch(*map(Decimal, map(str, (bid, ask)))))
                    )
        return found

    def close(self) -> None:
        if self._open:
            self._open[1].close()
            self._open = None

    def _write(self, kind: Kind, value: object, index: str = "", rows: Iterable[tuple[Any, ...]] = ()) -> None:
        now, body = self._clock.now(), packed(value)
        connection = self._connection(now.date())
        if self._unweighed + len(body) > min(_WEIGH_EVERY, self._room):
            self._trim(now.date(), len(body))
        self._unweighed += len(body)
        with connection:
            connection.execute("INSERT INTO frames VALUES (?, ?, ?)", (now.isoformat(), kind, body))
            if index:
                connection.executemany(index, rows)

    def _connection(self, day: date) -> sqlite3.Connection:
        if self._open is None or self._open[0] != day:
            self.close()
            self.folder.mkdir(parents=True, exist_ok=True)
            connection = sqlite3.connect(self._path(day), timeout=_WAIT_SECONDS, check_same_thread=False)
            connection.executescript(f"{_SCHEMA} PRAGMA wal_autocheckpoint = 50; PRAGMA journal_size_limit = 0;")
            self._open, self._room = (day, connection), 0
        return self._open[1]

    def _trim(self, today: date, wanted: int) -> None:
        """Delete the days past the retention, and then the oldest until there is room. Today is never deleted."""
        sizes = {path: path.stat().st_size for path in self.folder.iterdir()}
        oldest = self._path(today - timedelta(days=min(self._keep_days, today.toordinal()) - 1))
        days = self.days()
        for day in days:
            expired = day < oldest and day not in days[-self._keep_days :]  # or a clock far ahead would erase them all
            if day < self._path(today) and (expired or sum(sizes.values()) + wanted > self._most_bytes):
                for path in self.folder.glob(f"{day.name}*"):
                    path.unlink(missing_ok=True)
                    sizes.pop(path, None)
        self._room, self._unweighed = self._most_bytes - sum(sizes.values()), 0
        if wanted > self._room:
            raise OddsmithError(f"today alone fills tape.most_megabytes ({self._most_bytes // 10**6:,})")

    def _has(self, catalog: Catalog) -> bool:
        today = self._clock.now().date()
        if self._connection(today).execute("SELECT 1 FROM sweeps WHERE id = ?", [catalog.sweep]).fetchone():
            return True
        with suppress(sqlite3.Error):
            return any(_rows(self._path(today - timedelta(1)), "SELECT 1 FROM sweeps WHERE id = ?", catalog.sweep))
        return False

    def _path(self, day: date) -> Path:
        return self.folder / f"{day}.db"

    @contextmanager
    def _awaited(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self.folder / "awaited.db", timeout=_WAIT_SECONDS)) as connection, connection:
            connection.execute("PRAGMA synchronous = OFF")
            connection.execute(_AWAITED)
            yield connection

    @contextmanager
    def _failing_softly(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, OddsmithError) as error:
            self.problem = f"the tape in {self.folder} is not being written: {error}"


def _rows(path: Path, sql: str, *values: object) -> Iterator[Any]:
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=rw", uri=True)) as connection:
        if (found := connection.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
            raise OddsmithError(f"{path} was written by a newer Oddsmith (format {found}); upgrade to read it")
        yield from connection.execute(sql, values)
