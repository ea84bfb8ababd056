"""Walk the chain, fold every view again from nothing, and compare."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import islice, zip_longest
from pathlib import Path

import msgspec
import sqlalchemy as sa

from oddsmith.errors import LedgerError
from oddsmith.ledger import schema
from oddsmith.ledger.database import BaseDatabase
from oddsmith.ledger.records import REPAIR
from oddsmith.ledger.scratch import ScratchViews, scratch_views
from oddsmith.ledger.store import GENESIS, Head, Reading, chain, decode_entry

_BATCH = 5000  # rows in memory at a time
_VIEWS = schema.views.select().order_by(schema.views.c.view, schema.views.c.key).execution_options(yield_per=_BATCH)
_ENTRIES = schema.entries.select().order_by(schema.entries.c.seq).execution_options(yield_per=_BATCH)

Progress = Callable[[int, int], None]  # entries done, and in all


def verify(
    database: BaseDatabase, *, head: str | None = None, repair: bool = False, progress: Progress = lambda *_: None
) -> Head:
    """`head` is a hash noted earlier, or its start; the ledger may have grown since. `repair` only touches views."""
    with database.transaction(writing=repair) as stored:
        return verify_within(stored, database.scratch, head=head, repair=repair, progress=progress)


def verify_within(
    stored: sa.Connection, scratch: Path | None, *, head: str | None = None, repair: bool = False, progress: Progress
) -> Head:
    if not sa.inspect(stored).has_table(schema.entries.name):
        raise LedgerError("the table of entries is missing")
    with scratch_views(scratch) as rebuilt:
        _replay(stored, rebuilt, head, progress)
        if repair:
            stored.execute(schema.views.delete())
            _insert(schema.views, rebuilt.rows(), stored)
            stored.execute(schema.edits.delete())
        _compare(stored, rebuilt)
    return Reading(stored).head()


def copy_rows(table: sa.Table, source: sa.Connection, target: sa.Connection) -> None:
    _insert(table, source.execute(table.select().order_by(*table.primary_key)), target)


def _insert(table: sa.Table, rows: Iterable[Sequence[object]], target: sa.Connection) -> None:
    names, rows = table.c.keys(), iter(rows)
    while batch := [dict(zip(names, row, strict=True)) for row in islice(rows, _BATCH)]:
        target.execute(table.insert(), batch)


def _replay(stored: sa.Connection, rebuilt: ScratchViews, head: str | None, progress: Progress) -> None:
    count, previous, found = 0, GENESIS, head is None or GENESIS.startswith(head)
    last = stored.scalar(sa.select(sa.func.max(schema.entries.c.seq))) or 0
    for rows in stored.execute(_ENTRIES).partitions(_BATCH):
        for row in rows:
            count, columns = count + 1, tuple(row)
            if columns[0] != count:
                raise LedgerError(f"entry {count} is missing")
            previous = chain(previous, columns[:-1])
            if columns[-1] != previous:
                raise LedgerError(f"entry {count} does not match its hash: it was changed after it was written")
            found = found or previous.startswith(head or "")
            rebuilt.take(decode_entry(columns))
        progress(count, last)
    if not found:
        raise LedgerError(f"no entry has the hash {head}: the ledger was cut short or rewritten")


def _compare(stored: sa.Connection, rebuilt: ScratchViews) -> None:
    for kept, derived in zip_longest(map(tuple, stored.execute(_VIEWS)), rebuilt.rows()):
        if kept != derived and not (kept and derived and kept[:3] == derived[:3] and _same(kept[3], derived[3])):
            view, key = min(row[:2] for row in (kept, derived) if row)
            raise LedgerError(
                f"the {view} view of {key} does not follow from the entries. Either entries were lost (check with "
                f"--head, and restore a backup) or the view was changed ({REPAIR})"
            )


def _same(kept: str, derived: str) -> bool:
    try:
        return _close(msgspec.json.decode(kept), msgspec.json.decode(derived))
    except msgspec.DecodeError:
        return False


def _close(first: object, second: object) -> bool:
    """Money is text and must be equal. Statistics may differ in their last bits from one machine to another."""
    match first, second:
        case float(a), float(b):
            return math.isclose(a, b, rel_tol=1e-9, abs_tol=1e-9)
        case dict(a), dict(b):
            return a.keys() == b.keys() and all(_close(a[key], b[key]) for key in a)
        case list(a), list(b):
            return len(a) == len(b) and all(map(_close, a, b))
    return first == second
