"""Stretches of the chain, each found through one index, so that their cost does not grow with history."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from oddsmith.domain.orders import Intent
from oddsmith.ledger.entries import Entry, Fact, Intended
from oddsmith.ledger.schema import entries
from oddsmith.ledger.store import Reading, decode_entry

Row = sa.Row[*tuple[Any, ...]]
_PAGE = 2000


@dataclass(frozen=True)
class Choice:
    """Which entries. The default is all of them."""

    kinds: Collection[str] = ()
    fund: str | None = None
    market: str | None = None
    cycle: str | None = None


def latest(reading: Reading, choice: Choice, most: int, *, before: int | None = None, after: int = 0) -> list[Row]:
    """Newest first."""
    query = entries.select().where(entries.c.seq > after).order_by(entries.c.seq.desc()).limit(most)
    query = query.where(entries.c.seq < before) if before else query
    named = {"fund": choice.fund, "market": choice.market, "cycle": choice.cycle}
    narrow = [entries.c[column] == value for column, value in named.items() if value is not None]
    if not choice.kinds:
        queries = [query.where(*narrow)]
    elif narrow:  # an expression keeps the planner off the index of kinds, which is the less selective
        queries = [query.where(*narrow, (entries.c.kind + "").in_(choice.kinds))]
    else:  # several kinds at once would be sorted whole
        queries = [query.where(entries.c.kind == kind) for kind in choice.kinds]
    rows = [row for each in queries for row in reading.connection.execute(each)]
    return sorted(rows, key=lambda row: -row.seq)[:most]


def since(reading: Reading, first: int, most: int) -> list[Row]:
    """Oldest first, from that entry on."""
    query = entries.select().where(entries.c.seq >= first).order_by(entries.c.seq).limit(most)
    return list(reading.connection.execute(query))


def entries_between(reading: Reading, after: int, last: int, kinds: Iterable[type[Fact]]) -> Iterator[Entry]:
    """Oldest first, a page in memory at a time."""
    chosen = entries.select().where(entries.c.kind.in_([kind.__name__ for kind in kinds])).order_by(entries.c.seq)
    for start in range(after, last, _PAGE):
        page = chosen.where(entries.c.seq > start, entries.c.seq <= min(start + _PAGE, last))
        yield from map(decode_entry, reading.connection.execute(page).all())


def intent_of(reading: Reading, market: str, order: str) -> Intent:
    named = entries.c.body.contains(order, autoescape=True)
    query = entries.select().where(entries.c.market == market, entries.c.kind == Intended.__name__, named)
    fact = decode_entry(reading.connection.execute(query.order_by(entries.c.seq.desc()).limit(1)).one()).fact
    assert isinstance(fact, Intended)
    return fact.intent
