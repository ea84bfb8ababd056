"""Kalshi's public reads."""

from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from datetime import datetime, timedelta
from functools import partial
from urllib.parse import quote, urlsplit

import httpx2
from msgspec import Raw

from oddsmith.clock import Clock
from oddsmith.domain.books import Book, Print
from oddsmith.domain.markets import Market, PricePoint, State
from oddsmith.domain.refusals import Refusal
from oddsmith.tasks import together
from oddsmith.venues import rows
from oddsmith.venues.kalshi import convert, wire
from oddsmith.venues.prints import PrintsPage, read_prints
from oddsmith.venues.protocol import CatalogPage
from oddsmith.venues.transport import Query, Reply, Service, ServiceError

_BATCH = 100
_CACHED = timedelta(seconds=5)  # the venue may serve an event this old
_SERIES_ONE_BY_ONE = 20  # beyond this, the whole list is quicker


class KalshiReader:
    name = "kalshi"
    batches_books = True

    def __init__(self, base_url: str, client: httpx2.AsyncClient, clock: Clock) -> None:
        # The basic tier allows 20 reads a second; the limit for unsigned reads is unpublished.
        self._api = Service(self.name, base_url, client, clock, per_second=15)
        self.play_money = (urlsplit(base_url).hostname or "").endswith(".kalshi.co")

    async def probe(self) -> Reply:
        return await self._api.read("/exchange/status")

    async def catalog(self) -> AsyncIterator[CatalogPage]:
        series = await self._all_series()
        query = {"status": "open", "with_nested_markets": "true", "limit": "200"}
        decode = partial(rows.decode_events, wire.EventsPage, wire.Event, wire.ListedMarket)
        async for listed in rows.pages(self._api, "/events", query, decode):
            page = CatalogPage(malformed=listed.malformed)
            for event in listed.events:
                convert.add_event(page, event, series.get(event.series_ticker))
            yield page

    async def states(self, markets: Sequence[str]) -> dict[str, State | Refusal]:
        raws, to_state = await self._rows(markets), partial(_state, paused_shards=await self._paused_shards())
        return {market: rows.converted(market, raw, to_state) for market, raw in raws.items()}

    async def markets(self, markets: Sequence[str]) -> dict[str, Market | Refusal]:
        read_at = self._api.clock.now()
        raws = await self._rows(markets)
        named = [row.event_ticker for row in rows.good_rows(filter(None, raws.values()), wire.Market)]
        events = await rows.in_batches(named, _BATCH, self._events)
        series = await self._series({event.series_ticker for event in events.values()})
        paused, fee_changes = (await self._paused_shards(), await self._fee_changes(read_at)) if events else (set(), {})

        def to_market(raw: Raw) -> Market:
            row, state = rows.decode_row(raw, wire.Market), _state(raw, paused)
            event = events.get(row.event_ticker)
            if event is None:
                raise ValueError(f"its event {row.event_ticker} is missing or malformed")
            of_series = series.get(event.series_ticker)
            return convert.market(row, state, event, of_series, read_at=read_at, fee_changes=fee_changes)

        return {market: rows.converted(market, raw, to_market) for market, raw in raws.items()}

    async def books(self, markets: Sequence[str]) -> dict[str, Book | Refusal]:
        return await rows.in_batches(markets, _BATCH, self._books)

    async def prints(self, since: Mapping[str, datetime]) -> dict[str, list[Print] | Refusal]:
        found = {}
        for market, moment in since.items():
            # A second early, since the bound is in whole seconds and may leave its own out.
            query: Query = {"ticker": rows.name(market), "min_ts": int(moment.timestamp()) - 1}
            found[market] = await read_prints(self._api, "/markets/trades", query, _prints, market, moment)
        return found

    async def history(self, market: str, days: int) -> list[PricePoint]:
        now = int(self._api.clock.now().timestamp())
        window = {"start_ts": now - days * 86400, "end_ts": now, "period_interval": 60}
        reply = await self._api.read(
            "/markets/candlesticks", {"market_tickers": rows.names([market])[market], **window}
        )
        return convert.history(
            [candle for each in reply.decode(wire.CandlesReply).markets for candle in each.candlesticks or ()]
        )

    async def _books(self, markets: list[str]) -> dict[str, Book | Refusal]:
        tickers = rows.names(markets)
        reply = await self._api.read("/markets/orderbooks", {"tickers": list(tickers.values())})
        found = rows.keyed(reply.decode(wire.Orderbooks).orderbooks, "ticker")

        def to_book(raw: Raw) -> Book:
            return convert.book(rows.decode_row(raw, wire.Orderbook), reply.seen_at)

        return {market: rows.converted(market, found.get(ticker), to_book) for market, ticker in tickers.items()}

    async def _rows(self, markets: Sequence[str]) -> dict[str, Raw | None]:
        async def read(tickers: list[str]) -> dict[str, Raw]:
            reply = await self._api.read("/markets", {"tickers": ",".join(tickers), "limit": _BATCH})
            found = rows.keyed(reply.decode(wire.MarketsPage).markets, "ticker")
            # Markets that settled months ago leave the live list.
            if missing := [ticker for ticker in tickers if ticker not in found]:
                old = await self._aside("/historical/markets", {"tickers": ",".join(missing), "limit": _BATCH})
                found = rows.keyed(old.decode(wire.MarketsPage).markets if old else (), "ticker") | found
            return found

        tickers = rows.names(markets)
        found = await rows.in_batches(tickers.values(), _BATCH, read)
        return {market: found.get(ticker) for market, ticker in tickers.items()}

    async def _events(self, tickers: list[str]) -> dict[str, wire.Event[Raw]]:
        reply = await self._api.read("/events", {"tickers": ",".join(tickers), "limit": _BATCH})
        found = rows.keyed(reply.decode(wire.EventsPage[Raw]).events, "event_ticker")
        # The list leaves out multivariate events.
        singles = await together(
            self._aside(f"/events/{quote(each, safe='')}") for each in tickers if each not in found
        )
        raws = [*found.values(), *(single.decode(wire.EventReply).event for single in singles if single)]
        return {event.event_ticker: event for event in rows.good_rows(raws, wire.Event[Raw])}

    async def _series(self, tickers: Collection[str]) -> dict[str, wire.Series]:
        if len(tickers) > _SERIES_ONE_BY_ONE:
            return await self._all_series()
        replies = await together(self._aside(f"/series/{quote(ticker, safe='')}") for ticker in sorted(tickers))
        raws = [reply.decode(wire.SeriesReply).series for reply in replies if reply]
        return {series.ticker: series for series in rows.good_rows(raws, wire.Series)}

    async def _all_series(self) -> dict[str, wire.Series]:
        raws = (await self._api.read("/series")).decode(wire.SeriesList).series
        return {series.ticker: series for series in rows.good_rows(raws or (), wire.Series)}

    async def _paused_shards(self) -> set[int]:
        try:
            found = [(await self._api.read("/exchange/status")).decode(wire.ExchangeStatus)]
        except ServiceError as error:
            if error.status is None:
                raise
            found = rows.good_rows([Raw(error.body)], wire.ExchangeStatus)  # it may come with a 5xx in maintenance
        shards = [shard for status in found for shard in (status, *(status.exchange_index_statuses or ()))]
        return {shard.exchange_index for shard in shards if not (shard.exchange_active and shard.trading_active)}

    async def _aside(self, path: str, query: Query | None = None) -> Reply | None:
        """A read whose failure should cost only the markets that need it."""
        try:
            return await self._api.read(path, query)
        except ServiceError as error:
            if error.status is None:  # the venue itself is out of reach
                raise
            return None

    async def _fee_changes(self, read_at: datetime) -> dict[str, datetime] | None:
        """The first change of each event and series that the terms read then may lack. None if the schedule failed."""
        changes: list[wire.FeeChange] = []
        for path, query in (("/series/fee_changes", {}), ("/events/fee_changes", {"limit": 1000})):
            try:
                async for page in rows.pages(self._api, path, query, _fee_page, most=rows.MOST_KEPT_PAGES):
                    changes += rows.good_rows(
                        page.series_fee_change_arr or page.event_fee_changes or (), wire.FeeChange
                    )
            except ServiceError as error:
                if error.status not in (401, 403, 404):  # which say only that it is not offered to us
                    return None
        since = read_at - _CACHED
        coming = sorted((each for each in changes if each.scheduled_ts >= since), key=lambda each: each.scheduled_ts)
        return {change.event_ticker or change.series_ticker: change.scheduled_ts for change in reversed(coming)}


def _state(raw: Raw, paused_shards: Collection[int]) -> State:
    return convert.state(rows.decode_row(raw, wire.Outcome), paused_shards)


def _fee_page(reply: Reply) -> wire.FeeChanges:
    return reply.decode(wire.FeeChanges)


def _prints(reply: Reply) -> PrintsPage:
    return convert.prints(rows.decode_reply(reply, wire.TradesPage))
