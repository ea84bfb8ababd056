"""Recording the later prices against which the fills of quotes are judged."""

from collections.abc import Mapping
from datetime import datetime, timedelta

from oddsmith.domain.books import Book
from oddsmith.engine.funds import Fund
from oddsmith.ledger.entries import MarkedOut
from oddsmith.ledger.store import Reading, Writing
from oddsmith.ledger.views import MAKING, MARKETS


def markouts_due(reading: Reading, fund: Fund, now: datetime) -> list[str]:
    making = reading.find(MAKING, fund.id)
    return making.due(_filled_by(fund, now)) if making else []


def mark_out(writing: Writing, fund: Fund, books: Mapping[str, Book | str], now: datetime, read_at: datetime) -> None:
    """`books` are without our own orders, and were asked for after `now`."""
    limits, making = fund.settings.limits, writing.find(MAKING, fund.id)
    for market in making.unsettled if making else ():
        if settled := writing.get(MARKETS, market).settled:
            writing.append(MarkedOut(fund.id, market, settled.payout, None))
    for market in markouts_due(writing, fund, now) if making else ():
        book = books.get(market)
        fresh = isinstance(book, Book) and book.age(read_at) <= limits.book_seconds and book.tight(limits.max_spread)
        if fresh:
            writing.append(MarkedOut(fund.id, market, fresh.mid, _filled_by(fund, now)))


def _filled_by(fund: Fund, now: datetime) -> datetime:
    return now - timedelta(minutes=fund.settings.quoting.markout_minutes)
