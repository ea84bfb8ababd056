"""The sandbox is honest only while Kalshi's own SDK can read it."""

import asyncio
from datetime import timedelta

import kalshi_python_async as sdk
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from oddsmith.clock import Clock
from oddsmith.sandbox.app import application, variables
from oddsmith.sandbox.clock import SimulatedClock
from oddsmith.sandbox.exchange import Exchange
from oddsmith.sandbox.replies import name_of
from oddsmith.sandbox.world import START, World
from tests.builders import D
from tests.sandbox.test_exchange import WORLD, market_in
from tests.sandbox.test_exchange_wire import kalshi_order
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
            assert (await markets_api.get_trades(ticker=market.ticker, min_ts=now - 86400)).trades

            outcomes = set()
            for _ in range(15):
                clock.elapsed += timedelta(days=2).total_seconds()
                later = await markets_api.get_markets(tickers=",".join(each.ticker for each in markets), limit=1000)
                outcomes |= {(each.status, each.result) for each in later.markets}
            assert {("finalized", "yes"), ("finalized", "no"), ("finalized", "scalar"), ("closed", "")} <= outcomes

    with served(application(world, clock, {})) as origin:
        asyncio.run(read(origin))


@pytest.mark.parametrize("kind", ["rsa", "ed25519"])
def test_the_official_sdk_places_reads_and_cancels(kind):
    exchange = Exchange(WORLD, Clock(), "kalshi")
    market = market_in(exchange)
    exchange.deposit(5)

    async def trade(given):
        configuration = sdk.Configuration(host=given["KALSHI_API_BASE_URL"])
        configuration.api_key_id, configuration.private_key_pem = (
            given["KALSHI_API_KEY_ID"],
            given["KALSHI_PRIVATE_KEY"],
        )
        if kind == "rsa":
            key = rsa.generate_private_key(65537, 2048)
            exchange.keys[configuration.api_key_id] = key.public_key()
            configuration.private_key_pem = key.private_bytes(
                Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()
            ).decode()
        async with sdk.KalshiClient(configuration) as client:
            orders, portfolio = sdk.OrdersApi(client), sdk.PortfolioApi(client)
            terms = kalshi_order(market, side="ask", price="0.48", count="110", time_in_force="good_till_canceled")
            placed = await orders.create_order_v2(**terms)
            assert (placed.fill_count, placed.remaining_count) == ("100.00", "10.00")
            assert [each.client_order_id for each in (await orders.get_orders(status="resting")).orders] == ["one"]
            assert (await orders.cancel_order_v2(placed.order_id, market_ticker=name_of(market))).reduced_by == "10.00"
            assert (await orders.get_order(placed.order_id)).order.status == "canceled"
            assert (await portfolio.get_fills(order_id=placed.order_id)).fills[0].fee_cost == "1.747200"
            assert (await portfolio.get_positions()).market_positions[0].position_fp == "-100.00"
            assert (await portfolio.get_deposits()).deposits[0].amount_cents == 500
            assert (await portfolio.get_balance()).balance_dollars == "951.2528"  # 1,005 less 52 and the fee

    with served(application(WORLD, Clock(), {}, {"kalshi": exchange})) as origin:
        asyncio.run(trade(variables(origin)))
