"""A PostgreSQL connection that gives up on a server that has frozen, or whose answer never ends.

Keepalives notice neither, since that machine still answers them, and the server's own timeouts need a sound server.
"""

import mmap
import time
from collections.abc import Generator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen

T = TypeVar("T")

LOCK_SECONDS = 60  # that the server lets a statement wait for a lock
SECONDS = LOCK_SECONDS + 15
MOST_BYTES = 512 * 2**20
_FREE_READS = 16  # most answers take one, and are never weighed


class Connection(psycopg.Connection[Any]):
    def wait(self, gen: PQGen[T], *args: Any, **kwargs: Any) -> T:
        try:
            return super().wait(_bounded(gen), *args, **kwargs)
        except _GivenUpError:
            self.pgconn.finish()  # it is in mid-answer, so the pool must not use it again
            raise


class _GivenUpError(psycopg.OperationalError):
    pass


def _bounded(exchange: Generator[Any, Any, T]) -> Generator[Any, Any, T]:
    """psycopg resumes it after each read, and ten times a second while nothing comes."""
    give_up_at, ready, before = time.monotonic() + SECONDS, None, 0
    for reads in count():
        try:
            ready = yield exchange.send(ready)
        except StopIteration as done:
            answer: T = done.value
            break
        if time.monotonic() > give_up_at:
            raise _GivenUpError(f"it gave no whole answer within {SECONDS} s")
        if reads >= _FREE_READS and (held := _resident()) - (before := before or held) > MOST_BYTES:
            raise _GivenUpError(f"it sent more than {MOST_BYTES >> 20} MiB")
    return answer


def _resident() -> int:
    """This process's memory, since libpq does not say what it holds. Zero except on Linux."""
    with suppress(OSError):
        return int(Path("/proc/self/statm").read_bytes().split()[1]) * mmap.PAGESIZE
    return 0
