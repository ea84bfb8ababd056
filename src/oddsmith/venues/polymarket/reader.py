"""Polymarket's public reads: markets from Gamma, books from the CLOB, history and trades from the Data API."""

import re
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import TypeVar

import httpx2
from msgspec import Raw

from oddsmith.clock import Clock
from oddsmith.domain.books import Book, Print
from oddsmith.domain.markets import Market, PricePoint, State
from oddsmith.domain.refusals import Reason, Refusal
from oddsmith.venues import rows
from oddsmith.venues.polymarket import convert, wire
from oddsmith.venues.prints import PrintsPage, read_prints
from oddsmith.venues.protocol import CatalogPage
from oddsmith.venues.transport import Reply, Service, ServiceError

T = TypeVar("T")

_MARKET_BATCH = 100
_BOOK_BATCH = 500
_MOST_HISTORY_DAYS = 15
_ID = re.compile(r"[0-9]{1,18}")


class PolymarketReader:
    name = "polymarket"
    play_money = False
    batches_books = True

    def __init__(self, gamma_url: str, clob_url: str, data_url: str, client: httpx2.AsyncClient, clock: Clock) -> None:
        self._gamma = Service(self.name, gamma_url, client, clock, per_second=20)
        self._clob = Service(self.name, clob_url, client, clock, per_second=30)
        self._data = Service(self.name, data_url, client, clock, per_second=10)
        self._tokens: dict[str, str] = {}  # books are asked for by token, not by market

    async def probe(self) -> Reply:
        return await self._gamma.read("/events/keyset", {"closed": "false", "limit": 1})

    async def catalog(self) -> AsyncIterator[CatalogPage]:
        self._tokens.clear()
        decode = partial(rows.decode_events, wire.EventsPage, wire.Event, wire.ListedMarket)
        query = {"closed": "false", "limit": "200"}
        async for listed in rows.pages(self._gamma, "/events/keyset", query, decode, cursor_name="after_cursor"):
            page = CatalogPage(malformed=listed.malformed)
            for event in listed.events:
                page.events.append(convert.event_listing(event))
                for row in event.markets or ():
                    try:
                        self._tokens[f"polymarket:{row.id}"] = convert.token(row)
                        page.markets.append(convert.listing(row, event, page.events[-1]))
                    except (ValueError, ArithmeticError):
                        page.malformed += 1
            yield page

    async def states(self, markets: Sequence[str]) -> dict[str, State | Refusal]:
        return await self._read(markets, convert.state)

    async def markets(self, markets: Sequence[str]) -> dict[str, Market | Refusal]:
        return await self._read(markets, partial(convert.market, read_at=self._gamma.clock.now()))

    async def books(self, markets: Sequence[str]) -> dict[str, Book | Refusal]:
        found = await self.tokens(markets)
        tokens = {market: token for market, token in found.items() if isinstance(token, str)}
        refused = {market: refusal for market, refusal in found.items() if isinstance(refusal, Refusal)}
        return refused | await rows.in_batches(tokens, _BOOK_BATCH, partial(self._books, tokens))

    async def prints(self, since: Mapping[str, datetime]) -> dict[str, list[Print] | Refusal]:
        found: dict[str, list[Print] | Refusal] = {}
        for market, ids in (await self._read(list(since), _condition_and_token)).items():
            if isinstance(ids, Refusal):
                found[market] = ids
            else:
                # A market's feed ignores any bound in time.
                query, decode = {"condition_id": ids[0], "taker_only": "true"}, partial(_prints, ids[1])
                found[market] = await read_prints(self._data, "/trades", query, decode, market, since[market])
        return found

    async def history(self, market: str, days: int) -> list[PricePoint]:
        if isinstance(token := (await self.tokens([market]))[market], Refusal):
            return []
        now = int(self._data.clock.now().timestamp())
        window = {"start": now - min(days, _MOST_HISTORY_DAYS) * 86400, "end": now, "bucket_seconds": 3600}
        reply = await self._data.read("/prices-history", {"token_id": token, **window, "limit": 1000})
        points = reply.decode(wire.History).data
        return [PricePoint(at.timestamp, at.price) for at in points if at.price.is_finite() and 0 <= at.price <= 1]

    async def tokens(self, markets: Sequence[str]) -> dict[str, str | Refusal]:
        """Of each market's first outcome. They are copied at once, since a sweep may begin and forget them."""
        known = {market: self._tokens[market] for market in markets if market in self._tokens}
        return {**known, **await self._read([market for market in markets if market not in known], convert.token)}

    async def _books(self, tokens: Mapping[str, str], markets: list[str]) -> dict[str, Book | Refusal]:
        try:
            reply = await self._clob.read("/books", body=[{"token_id": tokens[market]} for market in markets])
        except ServiceError as error:
            # A token with no book is a 404 when it is asked for alone, and may be in a batch.
            if error.status != httpx2.codes.NOT_FOUND or b"No orderbook" not in error.body:
                raise
            if len(markets) == 1:
                return {markets[0]: Refusal(markets[0], Reason.UNREADABLE, "the venue has no book for it")}
            return await rows.in_batches(markets, (len(markets) + 1) // 2, partial(self._books, tokens))
        found = rows.keyed(reply.decode(list[Raw]), "asset_id")

        def to_book(raw: Raw) -> Book:
            return convert.book(rows.decode_row(raw, wire.Book), reply.seen_at)

        return {market: rows.converted(market, found.get(tokens[market]), to_book) for market in markets}

    async def _read(self, markets: Sequence[str], to_value: Callable[[wire.Market], T]) -> dict[str, T | Refusal]:
        def decoded(raw: Raw) -> T:
            row = rows.decode_row(raw, wire.Market)
            with suppress(ValueError):  # a resolved market may have lost its tokens, and must still settle
                self._tokens[f"polymarket:{row.id}"] = convert.token(row)
            return to_value(row)

        ids = rows.names(markets)
        # Gamma refuses a whole request for one id that is not a number.
        found = await rows.in_batches(filter(_ID.fullmatch, ids.values()), _MARKET_BATCH, self._rows)
        return {market: rows.converted(market, found.get(name), decoded) for market, name in ids.items()}

    async def _rows(self, ids: list[str]) -> dict[str, Raw]:
        """Lists hold open markets or closed ones, never both."""
        found: dict[str, Raw] = {}
        for closed in ("false", "true"):
            if missing := [each for each in ids if each not in found]:
                query = {"closed": closed, "include_tag": "true", "limit": str(_MARKET_BATCH)}
                reply = await self._gamma.read("/markets/keyset", {"id": missing, **query})
                found |= rows.keyed(reply.decode(wire.MarketsPage).markets, "id")
        return found


def _condition_and_token(row: wire.Market) -> tuple[str, str]:
    if not row.condition_id:
        raise ValueError("it has no condition id, by which its trades are listed")
    return row.condition_id, convert.token(row)


def _prints(yes_token: str, reply: Reply) -> PrintsPage:
    return convert.prints(rows.decode_reply(reply, wire.TradesPage), yes_token)
