"""Jupiter's public reads. Nothing can be asked in a batch, and a key gets one request a second at best."""

from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing
from decimal import Decimal
from functools import partial
from typing import TypeVar

import httpx2
from msgspec import Raw

from oddsmith.clock import Clock
from oddsmith.domain.books import Book
from oddsmith.domain.markets import Market, PricePoint, State
from oddsmith.domain.refusals import Reason, Refusal
from oddsmith.venues import rows
from oddsmith.venues.jupiter import convert, wire
from oddsmith.venues.protocol import CatalogPage
from oddsmith.venues.transport import Query, Reply, Service, ServiceError, wrong_clock

T = TypeVar("T")

_PAGE = 100
_THROTTLE_SECONDS = 15
_MOST_CLOCK_ERROR = 60  # seconds; any more, and an order that is under way looks long over


def service(
    base_url: str, key: str | None, per_minute: int | None, client: httpx2.AsyncClient, clock: Clock
) -> Service:
    """One for markets, account and orders alike, since they share a limit. A burst counts toward its minute."""
    per_minute, burst = per_minute or (60 if key else 30), 10 if key else 4
    return Service(
        "jupiter",
        base_url,
        client,
        clock,
        per_second=(per_minute - burst) / 60,
        burst=burst,
        headers={"x-api-key": key} if key else None,
        throttle_pause=_THROTTLE_SECONDS,
    )


async def pages(
    api: Service, path: str, query: Query, row: type[T], most: int = rows.MOST_KEPT_PAGES, *, timely: bool = False
) -> AsyncGenerator[wire.Listed[T]]:
    """`timely` refuses a wrong clock, as the other venues do a signature."""
    start, shape = 0, wire.Listed[row]  # type: ignore[valid-type]
    for _ in range(most):
        reply = await api.read(path, {**query, "start": start, "end": start + _PAGE})
        if timely and abs(error := reply.clock_error(api.clock.now()) or 0) > _MOST_CLOCK_ERROR:
            raise ServiceError(f"{api.name} is not used while {wrong_clock(error)}; turn on network time")
        yield (page := reply.decode(shape))
        if not page.pagination.has_next:
            return
        if page.pagination.end <= start:
            break
        start = page.pagination.end
    raise ServiceError(f"{api.name} {path} repeats its pages or never ends")


class JupiterReader:
    name = "jupiter"
    play_money = False
    batches_books = False

    def __init__(self, api: Service, *, fee_rate: Decimal, catalog_pages: int) -> None:
        self._api = api
        self._fee_rate = fee_rate
        self._catalog_pages = catalog_pages
        self._events: dict[str, wire.Event] = {}  # for their titles, which do not change

    async def probe(self) -> Reply:
        return await self._api.read("/trading-status")

    async def catalog(self) -> AsyncIterator[CatalogPage]:
        """The busiest events first, for as many pages as the settings allow."""
        query, left = {"includeMarkets": "true", "sortBy": "volume", "sortDirection": "desc"}, self._catalog_pages
        async with aclosing(pages(self._api, "/events", query, Raw, left)) as replies:
            async for reply in replies:
                page, left = CatalogPage(), left - 1
                for raw in reply.data:
                    self._list(raw, page)
                if not left and reply.pagination.has_next:
                    page.left_out = (
                        f"all but the {reply.pagination.end:,} events with most volume; "
                        "raise jupiter.catalog_pages to read more"
                    )
                yield page
                if not left:
                    return

    async def states(self, markets: Sequence[str]) -> dict[str, State | Refusal]:
        return {key: rows.converted(key, row, convert.state) for key, row in (await self._rows(markets)).items()}

    async def markets(self, markets: Sequence[str]) -> dict[str, Market | Refusal]:
        found = await self._rows(markets)
        named = {row.event_id for row in found.values() if isinstance(row, wire.Market) and row.event_id}
        unknown = (f"jupiter:{event}" for event in sorted(named - self._events.keys()))
        replies = await rows.one_by_one(self._api, "/events/{}", unknown)
        raws = (Raw(reply.body) for reply in replies.values() if isinstance(reply, Reply))
        for event in rows.good_rows(raws, wire.Event):
            self._remember(event)

        def to_market(row: wire.Market) -> Market:
            if row.event_id not in self._events:
                raise ValueError("its event, which holds its question, cannot be read")
            return convert.market(row, self._events[row.event_id], self._fee_rate)

        return {key: rows.converted(key, row, to_market) for key, row in found.items()}

    async def books(self, markets: Sequence[str]) -> dict[str, Book | Refusal]:
        def to_book(market: str, reply: Reply) -> Book | Refusal:
            if reply.body.strip() == b"null":
                return Refusal(market, Reason.UNREADABLE, "the venue has no book for it")
            return convert.book(rows.decode_reply(reply, wire.Book), reply.seen_at)

        replies = await rows.one_by_one(self._api, "/orderbook/{}", markets)
        return {key: rows.converted(key, reply, partial(to_book, key)) for key, reply in replies.items()}

    async def history(self, market: str, days: int) -> list[PricePoint]:
        """The venue keeps none."""
        return []

    async def _rows(self, markets: Sequence[str]) -> dict[str, wire.Market | Refusal]:
        def to_row(market: str, reply: Reply) -> wire.Market:
            row = rows.decode_reply(reply, wire.Market)
            if row.market_id != rows.name(market):
                raise ValueError(f"the venue sent {row.market_id} instead")
            return row

        replies = await rows.one_by_one(self._api, "/markets/{}", markets)
        return {key: rows.converted(key, reply, partial(to_row, key)) for key, reply in replies.items()}

    def _list(self, raw: Raw, page: CatalogPage) -> None:
        try:
            event = rows.decode_row(raw, wire.Event)
        except ValueError:
            page.malformed += 1
            return
        page.events.append(convert.event_listing(event))
        for each in event.markets or ():
            try:
                page.markets.append(convert.listing(rows.decode_row(each, wire.Market), event, self._fee_rate))
            except (ValueError, ArithmeticError):
                page.malformed += 1
        self._remember(event)

    def _remember(self, event: wire.Event) -> None:
        event.markets = None  # they would keep the whole page in memory
        self._events[event.event_id] = event
