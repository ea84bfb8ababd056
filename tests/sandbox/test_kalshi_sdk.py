"""The sandbox is honest only while Kalshi's own SDK can read it."""

import asyncio
from datetime import timedelta

import kalshi_python_async as sdk

from oddsmith.sandbox.app import application
from oddsmith.sandbox.clock import SimulatedClock
from oddsmith.sandbox.world import START, World
from tests.builders import D
from tests.served import served


def test_the_official_sdk_reads_the_sandbox():
    world, clock = World(1), SimulatedClock(START)
    open_now = world.events(START, "kalshi")

    async def read(origin):
        async with sdk.ApiClient(sdk.Configuration(host=f"{origin}/trade-api/v2")) as client:
            events_api, markets_api, exchange = sdk.EventsApi(client), sdk.MarketApi(client), sdk.ExchangeApi(client)
            events, cursor = [], None
            while cursor != "":
                page = await events_api.get_events(status="open", with_nested_markets=True, limit=25, cursor=cursor)
                events, cursor = events + page.events, page.cursor
            assert [each.event_ticker for each in events] == [each.ticker for each in open_now]
            markets = [market for event in events for market in event.markets]
            market = next(each for each in markets if D(each.yes_bid_dollars))

            assert (await exchange.get_exchange_status()).trading_active
            assert (await exchange.get_series_fee_changes()).series_fee_change_arr == []
            assert (await events_api.get_event_fee_changes()).event_fee_changes == []
            assert (await events_api.get_event(market.event_ticker)).markets
            assert (await markets_api.get_series(events[0].series_ticker)).series in (
                await markets_api.get_series_list()
            ).series
            assert (await markets_api.get_market(market.ticker)).market == market
            book = (await markets_api.get_market_orderbook(market.ticker)).orderbook_fp
            assert book.yes_dollars[-1][0] == market.yes_bid_dollars
            assert (await markets_api.get_market_orderbooks([market.ticker])).orderbooks[0].orderbook_fp == book
            now = int(START.timestamp())
            history = await markets_api.batch_get_market_candlesticks(market.ticker, now - 86400, now, 60)
            assert history.markets[0].candlesticks[-1].yes_bid.close_dollars == market.yes_bid_dollars

            outcomes = set()
            for _ in range(15):
                clock.elapsed += timedelta(days=2).total_seconds()
                later = await markets_api.get_markets(tickers=",".join(each.ticker for each in markets), limit=1000)
                outcomes |= {(each.status, each.result) for each in later.markets}
            assert {("finalized", "yes"), ("finalized", "no"), ("finalized", "scalar"), ("closed", "")} <= outcomes

    with served(application(world, clock, {})) as origin:
        asyncio.run(read(origin))
