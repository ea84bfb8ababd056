"""The ledger on PostgreSQL, which several machines can share."""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import psycopg
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from oddsmith.errors import InputError, OddsmithError
from oddsmith.ledger.connection import LOCK_SECONDS, Connection
from oddsmith.ledger.database import BaseDatabase
from oddsmith.ledger.schema import files, paces
from oddsmith.ledger.session import LEASE_SECONDS, Session, key_of, members

_OLDEST = 14  # the first that can end a silent session
_PROCESSES = "processes"
# Without these, a call to a machine that has vanished would wait for a quarter of an hour. The URL may override them.
_PATIENCE = {"connect_timeout": 10, "keepalives_idle": 10, "keepalives_interval": 5, "tcp_user_timeout": 30_000}
_ALWAYS = {"client_encoding": "utf8", "fallback_application_name": "oddsmith"}
_SETUP = (
    f"SELECT set_config('lock_timeout', '{LOCK_SECONDS}s', false), set_config('oddsmith.own', 'on', false), "
    "CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', false) END"
)
# A writer that freezes is ended, or it would hold up every other machine.
_WRITER = (
    f"SELECT set_config('idle_in_transaction_session_timeout', '{LEASE_SECONDS}s', true), "
    "pg_advisory_xact_lock({}, {})".format(*key_of("ledger"))
)


class Postgres(BaseDatabase):
    def __init__(self, url: str, *, simulated: bool) -> None:
        """A database is for a served sandbox or for the real world, whichever opened it first."""
        try:
            self._options: dict[str, Any] = _PATIENCE | psycopg.conninfo.conninfo_to_dict(url) | _ALWAYS
        except (psycopg.Error, UnicodeError):
            # The parser's own message quotes the URL.
            raise InputError(
                "ODDSMITH_DATABASE_URL cannot be read: check the names of its options, and write % as %25"
            ) from None
        where = self._options.get("host", "this machine")
        self.name = f"the database {self._options.get('dbname', 'named by default')} on {where}"
        self.session = Session(self._connect)
        self.engine = self.new_engine()
        self._reader = self.engine.execution_options(isolation_level="REPEATABLE READ", postgresql_readonly=True)
        try:
            self._migrate()
            self.identity = self._identify("simulated" if simulated else "real")
        except BaseException:
            self.close()
            raise

    def new_engine(self) -> sa.Engine:
        """It is never given the URL, so nothing built on it can print the password."""
        return sa.create_engine(
            "postgresql+psycopg://",
            creator=self._connect,
            isolation_level="READ COMMITTED",
            pool_pre_ping=True,
            pool_size=3,
            max_overflow=7,
        )

    @contextmanager
    def transaction(self, *, writing: bool) -> Iterator[sa.Connection]:
        with self.explaining(), (self.engine if writing else self._reader).begin() as connection:
            if writing:
                connection.exec_driver_sql(_WRITER)
                self.session.require_locks()
            yield connection

    @contextmanager
    def aside(self) -> Iterator[sa.Connection]:
        """For what is outside the chain. It waits for no writer, so it may be used while this process is one."""
        with self.explaining(), self.engine.begin() as connection:
            yield connection

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.DBAPIError, sa.exc.TimeoutError, psycopg.Error) as error:
            cause = " ".join(str(getattr(error, "orig", error)).split())
            if password := self._options.get("password"):
                cause = cause.replace(password, "[secret]")
            raise OddsmithError(f"cannot use {self.name}: {cause}") from None

    def enlist(self) -> int:
        self.session.join(_PROCESSES)
        return self.session.number

    def alive(self, connection: sa.Connection, group: str = _PROCESSES) -> set[int]:
        return members(connection, group)

    def store(self, connection: sa.Connection, contents: Mapping[str, bytes]) -> None:
        new = insert(files)
        differs = files.c.content != new.excluded.content
        save = new.on_conflict_do_update(index_elements=["name"], set_={"content": new.excluded.content}, where=differs)
        connection.execute(save, [{"name": name, "content": content} for name, content in contents.items()])

    def take_turn(self, service: str, gap: float) -> float:
        """Seconds to wait, so that all machines' calls are `gap` seconds apart by the server's clock."""
        now = sa.cast(sa.extract("epoch", sa.func.clock_timestamp()), sa.Double)
        later = {"next_at": sa.func.greatest(paces.c.next_at, now) + gap}
        turn = insert(paces).values(service=service, next_at=now + gap)
        turn = turn.on_conflict_do_update(index_elements=["service"], set_=later)
        with self.aside() as connection:
            return max(0.0, float(connection.execute(turn.returning(paces.c.next_at - gap - now)).scalar_one()))

    def close(self) -> None:
        self.session.close()
        super().close()

    def _connect(self) -> psycopg.Connection[Any]:
        with self.explaining():
            connection = Connection.connect(**self._options)
            server = connection.info
            if server.server_version < _OLDEST * 10_000 or server.parameter_status("server_encoding") != "UTF8":
                connection.close()
                raise InputError(f"{self.name} must be on PostgreSQL {_OLDEST} or later, with the encoding UTF8")
            connection.execute(_SETUP)
            connection.commit()
        return connection

    def _identify(self, world: str) -> str:
        first = insert(files).values(name="identity", content=f"{world}-{secrets.token_hex(8)}".encode())
        query = sa.select(files.c.content).where(files.c.name == "identity")
        with self.aside() as connection:
            if connection.scalar(query) is None:
                connection.execute(first.on_conflict_do_nothing())
            identity: str = connection.execute(query).scalar_one().decode()
        if not identity.startswith(world):
            raise InputError(
                f"{self.name} holds a {identity.partition('-')[0]} ledger, and this is a {world} run; "
                "give the served sandbox a database of its own"
            )
        return identity
