"""Following the ledger from a place in it."""

from collections.abc import Iterable, Iterator

from oddsmith.domain.orders import Intent
from oddsmith.ledger.entries import Entry, Fact, Intended
from oddsmith.ledger.schema import entries
from oddsmith.ledger.store import Reading, decode_entry

_PAGE = 2000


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
