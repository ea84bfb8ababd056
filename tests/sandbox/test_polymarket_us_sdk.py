"""The sandbox is honest only while Polymarket US's own SDK can trade on it."""

import base64

import pytest
from polymarket_us import AuthenticationError, PolymarketUS

from oddsmith.clock import Clock
from oddsmith.sandbox.app import application, variables
from oddsmith.sandbox.exchange import Exchange
from oddsmith.sandbox.replies import name_of
from tests.sandbox.test_exchange import WORLD, market_in
from tests.sandbox.test_exchange_wire import us_order
from tests.served import served


def client_of(origin, secret=None):
    given = variables(origin)
    return PolymarketUS(
        key_id=given["POLYMARKET_KEY_ID"],
        secret_key=secret or given["POLYMARKET_SECRET_KEY"],
        gateway_base_url=given["POLYMARKET_US_GATEWAY_BASE_URL"],
        api_base_url=given["POLYMARKET_US_API_BASE_URL"],
    )


def test_the_official_sdk_reads_places_and_cancels():
    exchange = Exchange(WORLD, Clock(), "polymarket-us")
    market = market_in(exchange, None)
    slug, app = name_of(market), application(WORLD, Clock(), {}, {"polymarket-us": exchange})
    with served(app) as origin, client_of(origin) as client:
        listed = client.markets.list({"closed": False, "limit": 500})["markets"]
        assert client.markets.retrieve_by_slug(slug)["market"] in listed
        assert client.markets.list({"closed": False, "limit": 2, "offset": 1})["markets"] == listed[1:3]
        events = client.events.list({"closed": False, "limit": 500})["events"]
        assert [row for event in events for row in event["markets"]] == listed
        assert client.events.retrieve_by_slug(events[0]["slug"])["event"] == events[0]
        assert client.markets.book(slug)["marketData"]["offers"][0]["px"]["value"] == "0.5000"
        asked = {"symbol": listed[0]["slug"], "fixedInterval": "INTERVAL_1W", "fidelity": 180}
        assert all(
            each["longPrice"] + each["shortPrice"] > 1
            for each in client.get("/v1/price-history", query=asked)["history"]
        )

        order = us_order(market, quantity=100.5, tif="TIME_IN_FORCE_GOOD_TILL_CANCEL", synchronousExecution=True)
        assert (
            client.orders.preview({"request": order})["order"]["commissionNotionalTotalCollected"]["value"] == "2.3900"
        )
        placed = client.orders.create(order)
        assert [each["lastShares"] for each in placed["executions"]] == ["100.0000"]
        assert [each["leavesQuantity"] for each in client.orders.list({"slugs": [slug]})["orders"]] == [0.5]
        client.orders.cancel(placed["id"], {"marketSlug": slug})
        assert client.orders.retrieve(placed["id"])["order"]["state"] == "ORDER_STATE_CANCELED"
        assert client.account.balances()["balances"][0]["buyingPower"] == 947.62
        assert client.portfolio.positions()["positions"][slug]["netPositionDecimal"] == "100.0000"
        trade = client.portfolio.activities({"types": ["ACTIVITY_TYPE_TRADE"]})["activities"][0]["trade"]
        assert trade["aggressorExecution"]["order"]["id"] == placed["id"] != trade["passiveExecution"]["order"]["id"]

        rejected = client.orders.create(order | {"quantity": 5000})
        assert rejected["executions"][0]["orderRejectReason"] == "ORD_REJECT_REASON_INSUFFICIENT_CREDIT_LIMIT"
        with client_of(origin, base64.b64encode(bytes(32)).decode()) as stranger, pytest.raises(AuthenticationError):
            stranger.account.balances()
