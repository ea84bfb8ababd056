"""The one PostgreSQL connection that holds a process's locks, and shows that the process is alive.

The server ends it when its holder dies, or when the heartbeat has been silent for the lease. Its locks go with it.
"""

import asyncio
import hashlib
import secrets
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import filelock
import psycopg
import sqlalchemy as sa

from oddsmith.errors import OddsmithError, SafetyError

LEASE_SECONDS = 30
BEAT_SECONDS = 1
_POLL_SECONDS = 0.05
_MEMBERS = sa.text(
    "SELECT objid::bigint FROM pg_locks WHERE locktype = 'advisory' AND granted AND objsubid = 2 "
    "AND classid::bigint = :group AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
)

Key = tuple[int, int]


def key_of(name: str) -> Key:
    digest = hashlib.sha256(f"oddsmith {name}".encode()).digest()
    return int.from_bytes(digest[:4]) >> 1, int.from_bytes(digest[4:8]) >> 1


def members(connection: sa.Connection, group: str) -> set[int]:
    """The numbers of the living processes that have joined it."""
    return set(connection.scalars(_MEMBERS, {"group": key_of(group)[0]}))


class Session:
    def __init__(self, connect: Callable[[], psycopg.Connection[Any]]) -> None:
        self.number = secrets.randbits(31)
        self._connect = connect
        self._connection: psycopg.Connection[Any] | None = None
        self._wanted: dict[Key, bool] = {}  # and whether each may be taken again after a break
        self._held: set[Key] = set()
        self._locks: dict[Key, str] = {}  # those of the wanted that are locks, not memberships
        self._mutex, self._closed = threading.RLock(), threading.Event()
        self._heart = threading.Thread(target=self._beat, daemon=True)

    @asynccontextmanager
    async def lock(self, name: str, *, wait: bool, retake: bool) -> AsyncIterator[None]:
        key = key_of(name)
        while not self._take(key, retake=retake):
            if not wait:
                raise filelock.Timeout(name)
            await asyncio.sleep(_POLL_SECONDS)
        self._locks[key] = name
        try:
            yield
        finally:
            self._release(key)

    def join(self, group: str) -> None:
        self._take((key_of(group)[0], self.number), retake=True)

    def require_locks(self) -> None:
        """Ask the server. Every write does, and an order is written before it is sent, so a lost lock stops orders."""
        with self._mutex:
            if self._locks:
                self._renew()
            if lost := [name for key, name in self._locks.copy().items() if key not in self._held]:
                raise SafetyError(
                    f"the connection that held the lock {lost[0]} was lost, and another process may have it now; "
                    "nothing more was sent or written"
                )

    def close(self) -> None:
        self._closed.set()
        with self._mutex:
            self._wanted.clear()
            self._drop()

    def _take(self, key: Key, *, retake: bool) -> bool:
        with self._mutex:
            # The server would grant a session its own lock twice, but two tasks must not share one.
            if key in self._wanted:
                return False
            self._renew()
            if not self._try(key):
                return False
            self._wanted[key] = retake
            if self._heart.ident is None:
                self._heart.start()
            return True

    def _try(self, key: Key) -> bool:
        if self._ask("SELECT pg_try_advisory_lock(%s::int, %s::int)", key):
            self._held.add(key)
        return key in self._held

    def _release(self, key: Key) -> None:
        with self._mutex, suppress(OddsmithError):
            self._wanted.pop(key, None)
            self._locks.pop(key, None)
            if key in self._held:
                self._held.remove(key)
                self._ask("SELECT pg_advisory_unlock(%s::int, %s::int)", key)

    def _beat(self) -> None:
        while not self._closed.wait(BEAT_SECONDS):
            with self._mutex:
                self._renew()

    def _renew(self) -> None:
        with suppress(OddsmithError):
            if self._connection:
                self._ask("SELECT true")
        with suppress(OddsmithError):
            for key, retake in self._wanted.items():
                if retake and key not in self._held:
                    self._try(key)

    def _ask(self, query: str, key: Key | None = None) -> bool:
        try:
            if self._connection is None:
                self._connection = self._connect()
                self._connection.autocommit = True
                self._connection.execute(f"SET idle_session_timeout = '{LEASE_SECONDS}s'")
            return self._connection.execute(query, key).fetchone() == (True,)
        except psycopg.Error as error:
            self._drop()
            raise OddsmithError(f"the connection that holds locks failed: {error}") from None

    def _drop(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None
        self._held.clear()
