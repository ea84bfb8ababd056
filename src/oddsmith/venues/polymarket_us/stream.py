"""Polymarket US's socket: a whole book whenever it changes. A lost frame shows only against a book read another way."""

from collections.abc import Iterator
from datetime import datetime
from functools import partial
from itertools import count

from msgspec import Raw, Struct
from msgspec.json import Decoder

from oddsmith.domain.books import Book, Print, Side
from oddsmith.venues import rows
from oddsmith.venues.fields import Moment
from oddsmith.venues.polymarket_us import convert, wire
from oddsmith.venues.replica import Replica

_KINDS = ("MARKET_DATA", "TRADE")
_TAKERS = {"ORDER_SIDE_BUY": Side.YES, "ORDER_SIDE_SELL": Side.NO}  # of the long side, whatever the intent


class _Frame(Struct, rename="camel"):
    request_id: str | None = None
    error: str | None = None
    market_data: Raw = Raw()
    trade: Raw = Raw()
    heartbeat: Raw = Raw()


class _About(Struct, rename="camel"):
    market_slug: str


class _Party(Struct):
    side: str = ""


class _Trade(Struct, rename="camel"):
    price: wire.Amount
    quantity: wire.Amount  # contracts, though it names a currency
    trade_time: Moment
    id: str | None = None
    taker: _Party | None = None
    state: str = "TRADE_STATE_NEW"


_FRAME, _ABOUT = Decoder(_Frame), Decoder(_About)


class PolymarketUsReplica(Replica):
    def __init__(self) -> None:
        super().__init__()
        self._ids = count(1)
        self._requests: dict[str, list[str]] = {}  # each stands for a subscription of both kinds
        self._failed: set[str] = set()  # requests

    def audit(self, market: str, book: Book) -> None:
        """No book can be asked for, but any will do to start from: the next frame replaces it whole."""
        super().audit(market, book)
        if market not in self.kept and self._listening.get(market, book.seen_at) < book.seen_at:
            self._replace(market, book)

    def _commands(self, wanting: list[str], now: datetime) -> Iterator[object]:
        """A subscription cannot be changed, so it stays until none of its markets is wanted."""
        for request, markets in list(self._requests.items()):
            if request in self._failed or self._names.keys().isdisjoint(markets):
                del self._requests[request]
                yield from ({"unsubscribe": {"requestId": f"{request}-{kind}"}} for kind in _KINDS)
        self._failed.clear()
        asked = {market for markets in self._requests.values() for market in markets}
        for markets in self._batches(self._names.keys() - asked, now):
            self._requests[request := str(next(self._ids))] = markets
            for kind in _KINDS:
                terms = {"subscriptionType": f"SUBSCRIPTION_TYPE_{kind}", "marketSlugs": list(map(rows.name, markets))}
                yield {"subscribe": {"requestId": f"{request}-{kind}", **terms}}
        asked = {market for markets in self._requests.values() for market in markets}
        self._listening = dict.fromkeys(asked & self._names.keys(), now) | self._listening

    def _take(self, frame: bytes, now: datetime) -> None:
        row = _FRAME.decode(frame)
        if row.market_data:
            self._apply(_ABOUT.decode(row.market_data).market_slug, partial(self._book, row.market_data, now))
        elif row.trade:
            self._apply(_ABOUT.decode(row.trade).market_slug, partial(self._trade, row.trade))
        elif row.error:
            self._error(row.request_id, row.error, now)
        elif not (row.heartbeat or row.request_id):
            raise ValueError("it is of no known kind")

    def _book(self, raw: Raw, now: datetime, market: str) -> None:
        book = convert.book(market, rows.decode_row(raw, wire.Book), now)
        if isinstance(book, Book):
            self._replace(market, book)
        elif self.kept.pop(market, None):  # it stopped trading, which is no gap
            self.news.lost.add(market)

    def _trade(self, raw: Raw, market: str) -> None:
        row = rows.decode_row(raw, _Trade)
        if row.state == "TRADE_STATE_NEW":
            name = row.id or f"{row.trade_time.isoformat()} {row.quantity.value} {row.price.value}"
            taker = _TAKERS.get(row.taker.side) if row.taker else None
            self._traded(market, Print(name, row.trade_time, row.price.value, row.quantity.value, taker))

    def _error(self, request_id: str | None, why: str, now: datetime) -> None:
        if not request_id:
            self.ended = why
        elif markets := self._requests.get(request := request_id.partition("-")[0]):
            self._failed.add(request)
            self._refused(markets, why, now)
