"""Opening the SQLite file and bringing its schema up to date."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa
from filelock import FileLock

from oddsmith.errors import LedgerError, OddsmithError
from oddsmith.ledger.schema import REVISION

_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class Database:
    def __init__(self, path: Path, *, durable: bool = True) -> None:
        """Either way a killed process loses nothing. `durable` also outlasts a power cut, at one flush a commit."""
        self.path = path
        path.parent.mkdir(parents=True, exist_ok=True)

        def connect() -> sqlite3.Connection:
            connection = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            return connection

        self._engine = sa.create_engine("sqlite://", creator=connect, poolclass=sa.QueuePool)
        # SQLite does not wait its turn when two processes switch a new file to WAL.
        with FileLock(path.with_suffix(".lock")):
            self._migrate()

    @contextmanager
    def transaction(self, *, writing: bool) -> Iterator[sa.Connection]:
        """A writer takes the lock before it reads, so that what it decides on cannot change under it."""
        try:
            with self._engine.begin() as connection:
                connection.exec_driver_sql("BEGIN IMMEDIATE" if writing else "BEGIN")
                yield connection
        except sa.exc.DBAPIError as error:
            if getattr(error.orig, "sqlite_errorcode", 0) & 0xFF in _DAMAGED:
                raise LedgerError(f"{self.path} is damaged ({error.orig}); restore it from a backup") from error
            raise OddsmithError(f"cannot use {self.path}: {error.orig}") from error

    def close(self) -> None:
        self._engine.dispose()

    def _migrate(self) -> None:
        with self.transaction(writing=False) as connection:
            known = sa.inspect(connection).has_table("alembic_version")
            revision = connection.scalar(sa.text("SELECT version_num FROM alembic_version")) if known else None
        if revision == REVISION:
            return
        if revision and revision > REVISION:
            raise OddsmithError(f"{self.path} was written by a newer Oddsmith (schema {revision}); upgrade to open it")
        from alembic import command, config  # slow to import, and seldom needed

        settings = config.Config()
        settings.set_main_option("script_location", "oddsmith.ledger:migrations")
        with self.transaction(writing=True) as connection:
            settings.attributes["connection"] = connection
            command.upgrade(settings, "head")
