"""What the ledger asks of a database, and the SQLite file that answers by default."""

import secrets
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import sqlalchemy as sa
from filelock import FileLock, Timeout

from oddsmith.errors import LedgerError, OddsmithError
from oddsmith.ledger.schema import REVISION, create, revisions

_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_SIGNS_OF_DAMAGE = ("Could not decode to UTF-8", "no such table", "no such column")
# Only this connection has it, so only its own changes to the views go unnoted.
_OWN = "CREATE TEMP TRIGGER own BEFORE INSERT ON main.edits BEGIN SELECT RAISE(IGNORE); END"
_NO_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)


def postgres_extra() -> AbstractContextManager[None]:
    from oddsmith.extras import needing

    return needing("postgres", "PostgreSQL")


class BaseDatabase(ABC):
    name: str  # for messages, so it holds no secret
    scratch: Path | None = None  # where large temporary files go
    engine: sa.Engine

    @abstractmethod
    def transaction(self, *, writing: bool) -> AbstractContextManager[sa.Connection]:
        """A reader sees one moment. A writer takes the lock before it reads, so that nothing changes under it."""

    @abstractmethod
    def enlist(self) -> int:
        """A number that stands for this process for as long as it lives."""

    @abstractmethod
    def alive(self, connection: sa.Connection) -> set[int]:
        """The numbers of the enlisted processes that are."""

    def close(self) -> None:
        self.engine.dispose()

    def _migrate(self) -> None:
        with self.transaction(writing=False) as connection:
            if _revision(connection) == REVISION:
                return
        with self.transaction(writing=True) as connection:
            revision = _revision(connection)  # again, since another machine may have come first
            if revision is None:
                create(connection)
            elif revision > REVISION:
                raise OddsmithError(
                    f"{self.name} was written by a newer Oddsmith (schema {revision}); upgrade to open it"
                )
            elif revision < REVISION:
                self._upgrade(connection)
        self.engine.dispose()  # a connection is set up for the tables that it finds

    def _upgrade(self, connection: sa.Connection) -> None:
        from alembic import command, config, util  # slow to import, and seldom needed

        settings = config.Config(attributes={"connection": connection})
        settings.set_main_option("script_location", "oddsmith.ledger:migrations")
        try:
            command.upgrade(settings, "head")
        except util.CommandError as error:
            raise LedgerError(f"{self.name} is damaged ({error}); restore it from a backup") from error


def _revision(connection: sa.Connection) -> str | None:
    return connection.scalar(revisions.select()) if sa.inspect(connection).has_table(revisions.name) else None


class Database(BaseDatabase):
    def __init__(self, path: Path, *, durable: bool = True) -> None:
        """Either way a killed process loses nothing. `durable` also outlasts a power cut, at one flush a commit.

        A durable ledger also leaves a mark beside it, so that losing it never passes for a first run.
        """
        self.name, self.scratch = str(path), path.parent
        self._roll, self._number = path.parent / "locks", secrets.randbits(31)
        self._presence = FileLock(self._roll / f"{self._number}.alive", thread_local=False)
        path.parent.mkdir(parents=True, exist_ok=True)

        def connect() -> sqlite3.Connection:
            connection = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            if connection.execute("PRAGMA table_info(edits)").fetchall():
                connection.execute(_OWN)
            return connection

        self.engine = sa.create_engine("sqlite://", creator=connect, poolclass=sa.QueuePool)
        # SQLite does not wait its turn when two processes switch a new file to WAL.
        with FileLock(path.with_suffix(".lock")):
            begun = path.with_suffix(".begun")
            if begun.exists() and not (path.exists() and path.stat().st_size):
                raise LedgerError(
                    f"{path} is gone or empty; restore it from a backup, or delete {begun} to start afresh"
                )
            self._migrate()
            if durable and not begun.exists():
                begun.touch()

    @contextmanager
    def transaction(self, *, writing: bool) -> Iterator[sa.Connection]:
        try:
            with self.engine.begin() as connection:
                connection.exec_driver_sql("BEGIN IMMEDIATE" if writing else "BEGIN")
                yield connection
        except sa.exc.DBAPIError as error:
            code, cause = getattr(error.orig, "sqlite_errorcode", 0) & 0xFF, str(error.orig)
            if code in _DAMAGED or cause.startswith(_SIGNS_OF_DAMAGE):
                raise LedgerError(f"{self.name} is damaged ({cause}); restore it from a backup") from error
            hint = "; if the disk is full, free some space" * (code in _NO_ROOM)
            raise OddsmithError(f"cannot use {self.name}: {cause}{hint}") from error

    def enlist(self) -> int:
        if not self._presence.is_locked:
            self._presence.acquire()
        return self._number

    def alive(self, connection: sa.Connection) -> set[int]:
        found = set()
        for path in self._roll.glob("[0-9]*.alive"):
            try:
                with FileLock(path, blocking=False):
                    pass
            except Timeout:
                found.add(int(path.stem))
            else:
                path.unlink(missing_ok=True)
        return found

    def close(self) -> None:
        self._presence.release(force=True)
        super().close()
