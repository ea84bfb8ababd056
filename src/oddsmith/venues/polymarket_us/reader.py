"""Polymarket US's public reads."""

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from datetime import timedelta
from decimal import Decimal
from functools import partial
from typing import TypeVar

import httpx2
from msgspec import Raw

from oddsmith.clock import Clock
from oddsmith.domain.books import Book
from oddsmith.domain.markets import Market, PricePoint, State
from oddsmith.domain.refusals import Refusal
from oddsmith.venues import rows
from oddsmith.venues.polymarket_us import convert, wire
from oddsmith.venues.protocol import CatalogPage
from oddsmith.venues.transport import Reply, Service, ServiceError

T = TypeVar("T")

_PAGE = 500
_OVERLAP = 0.04  # of a page: markets that close during a sweep pull later ones back past the offset
_BATCH = 50
_THROTTLE_SECONDS = 10  # a 429 lasts about this long, and does not say so
_INTERVALS = ((1, "1D", 5), (7, "1W", 180), (28, "1M", 180))  # days covered, name, and the only fidelity it allows


class PolymarketUsReader:
    name = "polymarket-us"
    play_money = False
    batches_books = False

    def __init__(
        self, base_url: str, client: httpx2.AsyncClient, clock: Clock, *, fee_rate: Decimal | None = None
    ) -> None:
        service = partial(Service, self.name, base_url, client, clock, throttle_pause=_THROTTLE_SECONDS)
        # Books are throttled far below the documented 20 reads a second.
        self._api, self._books = service(per_second=10), service(per_second=2)
        self._fee_rate = fee_rate

    async def probe(self) -> Reply:
        return await self._api.read("/v1/markets", {"closed": "false", "limit": 1})

    async def catalog(self) -> AsyncIterator[CatalogPage]:
        """From the list of markets, since the list of events leaves many out. Nothing is listed twice."""
        events, markets, malformed = set[str](), set[str](), set[bytes]()
        async for raws in self._pages():
            page, known = CatalogPage(), len(malformed)
            for raw in raws:
                try:
                    row = rows.decode_row(raw, wire.ListedMarket)
                    event = convert.event_listing(row)
                    listing = convert.listing(row, event, self._fee_rate)
                except (ValueError, ArithmeticError):
                    malformed.add(bytes(raw))
                    continue
                if event.event not in events:
                    events.add(event.event)
                    page.events.append(event)
                if listing.market not in markets:
                    markets.add(listing.market)
                    page.markets.append(listing)
            page.malformed = len(malformed) - known
            yield page

    async def states(self, markets: Sequence[str]) -> dict[str, State | Refusal]:
        return await self._read(markets, convert.state)

    async def markets(self, markets: Sequence[str]) -> dict[str, Market | Refusal]:
        return await self._read(
            markets, partial(convert.market, fee_rate=self._fee_rate, read_at=self._api.clock.now())
        )

    async def books(self, markets: Sequence[str]) -> dict[str, Book | Refusal]:
        def to_book(market: str, reply: Reply) -> Book | Refusal:
            return convert.book(market, rows.decode_reply(reply, wire.BookReply).market_data, reply.seen_at)

        replies = await rows.one_by_one(self._books, "/v1/markets/{}/book", markets)
        return {market: rows.converted(market, reply, partial(to_book, market)) for market, reply in replies.items()}

    async def history(self, market: str, days: int) -> list[PricePoint]:
        interval, fidelity = next((each[1:] for each in _INTERVALS if days <= each[0]), ("ALL", 180))
        window = {"fixedInterval": f"INTERVAL_{interval}", "fidelity": str(fidelity)}
        reply = await self._api.read("/v1/price-history", {"symbol": rows.names([market])[market], **window})
        points = convert.history(rows.good_rows(reply.decode(wire.History).history or (), wire.Point))
        return [point for point in points if point.at >= reply.seen_at - timedelta(days=days)]

    async def _pages(self) -> AsyncIterator[list[Raw]]:
        """The venue cuts a limit without saying so, so a page is short only next to the one before."""
        offset, last = 0, list[Raw]()
        for _ in range(rows.MAX_PAGES):
            reply = await self._api.read("/v1/markets", {"closed": "false", "limit": _PAGE, "offset": offset})
            raws = reply.decode(wire.MarketsPage).markets or []
            if raws and raws == last:
                break
            yield raws
            if not raws or len(raws) < len(last):
                return
            offset, last = offset + len(raws) - int(len(raws) * _OVERLAP), raws
        raise ServiceError(f"{self.name} /v1/markets repeats its pages or never ends")

    async def _read(
        self, markets: Sequence[str], to_value: Callable[[wire.Market, wire.Settlement | None], T]
    ) -> dict[str, T | Refusal]:
        found = await self._rows(markets)
        awaited = (
            market
            for market, row in found.items()
            if rows.converted(market, row, convert.awaits_settlement) is True  # a refusal is truthy too
        )
        settlements = await rows.one_by_one(self._api, "/v1/markets/{}/settlement", awaited)

        def value(market: str, row: wire.Market) -> T | Refusal:
            reply = settlements.get(market)
            if isinstance(reply, Refusal):
                return reply
            return to_value(row, rows.decode_reply(reply, wire.Settlement) if reply else None)

        return {market: rows.converted(market, row, partial(value, market)) for market, row in found.items()}

    async def _rows(self, markets: Sequence[str]) -> dict[str, wire.Market | Refusal]:
        """The venue ignores some filters without a word, so whatever the list leaves out is asked for by name."""
        slugs = rows.names(markets)
        listed = await rows.in_batches(slugs.values(), _BATCH, self._listed)
        missing = (market for market, slug in slugs.items() if slug not in listed)
        singles = await rows.one_by_one(self._api, "/v1/market/slug/{}", missing)

        def to_row(slug: str, found: Raw | Reply) -> wire.Market:
            raw = rows.decode_reply(found, wire.MarketReply).market if isinstance(found, Reply) else found
            row = rows.decode_row(raw, wire.Market)
            if row.slug != slug:
                raise ValueError(f"the venue sent {row.slug} instead")
            return row

        return {
            market: rows.converted(
                market, singles[market] if market in singles else listed[slug], partial(to_row, slug)
            )
            for market, slug in slugs.items()
        }

    async def _listed(self, slugs: list[str]) -> Mapping[str, Raw]:
        reply = await self._api.read("/v1/markets", {"slug": slugs, "limit": len(slugs)})
        return rows.keyed(reply.decode(wire.MarketsPage).markets or (), "slug")
