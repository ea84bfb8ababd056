"""Reading and appending. An entry and the views that it changes are committed together or not at all.

Never `await` inside a transaction: another task of this process would wait on its lock for ever.
"""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime
from typing import Any, NamedTuple, get_args

import msgspec
import sqlalchemy as sa

from oddsmith.clock import Clock
from oddsmith.errors import LedgerError
from oddsmith.ledger.database import BaseDatabase
from oddsmith.ledger.entries import AnyFact, Entry, Spent
from oddsmith.ledger.fold import fold
from oddsmith.ledger.records import REPAIR, Records
from oddsmith.ledger.schema import edits, entries

GENESIS = "0" * 64
KNOWN_KINDS = frozenset(fact.__name__ for fact in get_args(AnyFact))
current_cycle: ContextVar[str | None] = ContextVar("current_cycle", default=None)

_FACTS: msgspec.json.Decoder[AnyFact] = msgspec.json.Decoder(AnyFact)
_EDITED = sa.exists(edits.select()).label("edited")
_HEAD = sa.select(entries.c.seq, entries.c.hash, entries.c.at, _EDITED).order_by(entries.c.seq.desc()).limit(1)
_HASH = sa.select(entries.c.hash).where(entries.c.seq == sa.bindparam("of_seq"))
_APPEND = entries.insert()


class Head(NamedTuple):
    entries: int
    hash: str
    at: datetime | None


def chain(previous: str, columns: tuple[Any, ...]) -> str:
    """An entry's hash covers the hash before it and every other column of its row."""
    return hashlib.sha256(msgspec.json.encode((previous, *columns))).hexdigest()


def decode_entry(row: Sequence[Any]) -> Entry:
    seq, at, _, cycle, _, _, body, _ = row  # several times quicker than by name
    try:
        return Entry(seq, datetime.fromisoformat(at), cycle, _FACTS.decode(body))
    except ValueError as error:
        raise unreadable(seq, error) from error


def unreadable(seq: int, error: ValueError) -> LedgerError:
    return LedgerError(f"entry {seq} is unreadable: {error}")


class Reading(Records):
    """One consistent moment of the ledger."""

    def head(self) -> Head:
        """Every append asks for it, so nothing is ever built on views that were changed by hand."""
        row = self.connection.execute(_HEAD).first()
        if row and row.edited:
            raise LedgerError(f"the views were changed by something other than Oddsmith; {REPAIR}")
        try:
            return Head(row.seq, row.hash, datetime.fromisoformat(row.at)) if row else Head(0, GENESIS, None)
        except (TypeError, ValueError) as error:
            raise LedgerError(f"the last entry is unreadable ({error}); restore the ledger from a backup") from error

    def hash_of(self, seq: int) -> str | None:
        found: str | None = self.connection.scalar(_HASH, {"of_seq": seq})
        return found

    def entries(self, *, cycle: str | None = None, market: str | None = None) -> list[Entry]:
        chosen = entries.c.cycle == cycle if cycle else entries.c.market == market
        return list(map(decode_entry, self.connection.execute(entries.select().where(chosen).order_by(entries.c.seq))))

    def history(self) -> Iterator[Entry]:
        """Every entry of a kind that this version knows, oldest first, a few in memory at a time."""
        # The concatenation keeps the planner off the index of kinds, which would have it sort the whole ledger.
        known = (entries.c.kind + "").in_(sorted(KNOWN_KINDS))
        query = entries.select().where(known).order_by(entries.c.seq).execution_options(yield_per=2000)
        return map(decode_entry, self.connection.execute(query))


class Writing(Reading):
    def __init__(self, connection: sa.Connection, clock: Clock) -> None:
        super().__init__(connection)
        self.now = clock.now()
        self._rows: list[dict[str, Any]] = []

    def append(self, *facts: AnyFact) -> None:
        for fact in facts:
            seq, previous = (self._rows[-1]["seq"], self._rows[-1]["hash"]) if self._rows else self.head()[:2]
            body = msgspec.json.encode(fact)
            # Fold what a later reader will decode, so that an entry that cannot be read back is never written.
            fold(self, _FACTS.decode(body), self.now)
            about = (getattr(fact, "fund", None), getattr(fact, "market", None))
            columns = (seq + 1, self.now.isoformat(), type(fact).__name__, current_cycle.get(), *about, body.decode())
            self._rows.append(dict(zip(entries.c.keys(), (*columns, chain(previous, columns)), strict=True)))

    def flush(self) -> None:
        if self._rows:
            self.connection.execute(_APPEND, self._rows)
        self._rows = []
        super().flush()


class Ledger:
    def __init__(self, database: BaseDatabase, clock: Clock) -> None:
        self.database = database
        self.clock = clock
        self.unbooked: dict[int, tuple[Spent, Spent]] = {}  # finished calls by reservation: as reserved, and as spent

    @contextmanager
    def read(self) -> Iterator[Reading]:
        with self.database.transaction(writing=False) as connection:
            yield Reading(connection)

    @contextmanager
    def write(self) -> Iterator[Writing]:
        with self.database.transaction(writing=True) as connection:
            writing = Writing(connection, self.clock)
            yield writing
            writing.flush()

    def append(self, *facts: AnyFact) -> None:
        if facts:
            with self.write() as writing:
                writing.append(*facts)
