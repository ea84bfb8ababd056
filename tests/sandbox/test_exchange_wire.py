"""What the official SDKs cannot show: signatures that fail, the venues' traps, and the passing of weeks."""

import base64
import sys
from datetime import timedelta
from email.utils import parsedate_to_datetime

import httpx2
import jsonschema
import pytest

from oddsmith.sandbox import keys
from oddsmith.sandbox.app import application
from oddsmith.sandbox.clock import SimulatedClock
from oddsmith.sandbox.replies import name_of
from oddsmith.sandbox.world import START
from tests.builders import D
from tests.captures import kalshi_specification, needs_captures
from tests.sandbox.test_exchange import WORLD, opened, wait_until

CREATE = "/portfolio/events/orders"


def caller(exchange):
    app, kalshi = application(WORLD, exchange.clock, {}, {exchange.venue: exchange}), exchange.venue == "kalshi"

    def call(method, path, body=None, *, age=0, signs=None, headers=(), **query):
        at, prefix = str(int(1000 * (exchange.clock.now().timestamp() - age))), "/trade-api/v2" if kalshi else ""
        signature = base64.b64encode(keys.PRIVATE_KEY.sign(f"{at}{method}{prefix}{signs or path}".encode())).decode()
        names = "kalshi-access-key kalshi-access-timestamp kalshi-access-signature"
        names = names if kalshi else "x-pm-access-key x-pm-timestamp x-pm-signature"
        signed = dict(zip(names.split(), (keys.KEY_ID, at, signature), strict=True)) | dict(headers)

        async def send():
            async with httpx2.AsyncClient(transport=httpx2.ASGITransport(app)) as client:
                url = f"http://localhost{prefix or '/polymarket-us'}{path}"
                return await client.request(method, url, json=body, params=query, headers=signed)

        return exchange.clock.run(send())

    return call


def kalshi_order(market, **changes):
    terms = {"ticker": name_of(market), "side": "bid", "count": "10", "price": "0.50", "client_order_id": "one"}
    return terms | {"time_in_force": "immediate_or_cancel", "self_trade_prevention_type": "taker_at_cross"} | changes


def us_order(market, price="0.50", **changes):
    return {
        "marketSlug": name_of(market),
        "intent": "ORDER_INTENT_BUY_LONG",
        "type": "ORDER_TYPE_LIMIT",
        "price": {"value": price, "currency": "USD"},
        "quantity": 10,
        "tif": "TIME_IN_FORCE_IMMEDIATE_OR_CANCEL",
        "manualOrderIndicator": "MANUAL_ORDER_INDICATOR_AUTOMATIC",
    } | changes


@pytest.mark.parametrize(
    ("venue", "path", "order"), [("kalshi", CREATE, kalshi_order), ("polymarket-us", "/v1/orders", us_order)]
)
def test_a_wrong_signature_or_an_old_timestamp_is_refused_and_logged(venue, path, order):
    exchange, market = opened(venue)
    call = caller(exchange)
    replies = [call("POST", path, order(market), **how) for how in ({"signs": "/other"}, {"age": 31}, {"age": 5})]
    assert [each.status_code for each in replies] == [401, 401, 201 if venue == "kalshi" else 200]
    assert [bool(each.order) for each in exchange.state.requests] == [False, False, True]
    assert {parsedate_to_datetime(each.headers["date"]) for each in replies} == {START}


@pytest.mark.parametrize(
    ("changes", "status", "code"),
    [
        ({"price": "0.515"}, 400, "invalid_price"),
        ({"count": "0"}, 400, "invalid_order_size"),
        ({"count": 10}, 400, "bad_request"),
        ({"count": "5000"}, 400, "insufficient_balance"),
        ({"client_order_id": "a.b"}, 400, "invalid_parameters"),
        ({"expiration_time": 2_000_000_000}, 400, "invalid_order"),
        ({"time_in_force": "good_till_canceled", "post_only": True}, 400, "invalid_order"),
        ({"time_in_force": "fill_or_kill", "count": "101"}, 409, "fill_or_kill_insufficient_resting_volume"),
        ({"ticker": "NONE"}, 404, "market_not_found"),
    ],
)
def test_kalshi_names_its_refusals(changes, status, code):
    exchange, market = opened()
    reply = caller(exchange)("POST", CREATE, kalshi_order(market, **changes))
    assert (reply.status_code, reply.json().get("error", reply.json())["code"]) == (status, code)
    assert exchange.state.orders == []


def test_a_client_id_blocks_only_while_its_order_rests_and_a_cancel_needs_the_shard():
    exchange, market = opened(category="Crypto")
    exchange.deposit(100, shard=2)
    call, resting = caller(exchange), kalshi_order(market, price="0.40", time_in_force="good_till_canceled")
    path = f"{CREATE}/{call('POST', CREATE, resting).json()['order_id']}"
    assert call("POST", CREATE, resting).status_code == 409
    assert call("DELETE", path).status_code == 404
    assert call("DELETE", path, market_ticker=name_of(market)).json()["reduced_by"] == "10.00"
    assert [call("POST", CREATE, kalshi_order(market)).json()["fill_count"] for _ in range(2)] == ["10.00", "10.00"]


def test_orders_cover_every_subaccount_and_move_to_the_archive_after_two_weeks():
    exchange, market = opened()
    call = caller(exchange)
    exchange.deposit(50, subaccount=1)
    ours, other = exchange.by_hand(market, "bid", 1), exchange.by_hand(market, "bid", 2, subaccount=1)

    def ids(path, **query):
        return [row["order_id"] for row in call("GET", path, **query).json()["orders"]]

    assert (ids("/portfolio/orders"), ids("/portfolio/orders", subaccount=0)) == ([other.id, ours.id], [ours.id])
    assert ids("/portfolio/orders", cursor=call("GET", "/portfolio/orders", limit=1).json()["cursor"]) == [ours.id]
    assert ids("/portfolio/orders", min_ts=int(START.timestamp()) + 1) == ids("/historical/orders") == []
    assert call("GET", "/portfolio/positions").json()["market_positions"][0]["position_fp"] == "1.00"
    wait_until(exchange, START + timedelta(days=15))
    assert (ids("/portfolio/orders"), ids("/historical/orders")) == ([], [other.id, ours.id])
    assert call("GET", f"/portfolio/orders/{ours.id}").status_code == 404


@needs_captures
def test_kalshis_replies_fit_its_specification():
    spec = kalshi_specification()
    exchange, market = opened()
    call = caller(exchange)

    def fits(method, path, body=None, **names):
        reply = call(method, path.format(**names), body)
        schema = spec["paths"][path][method.lower()]["responses"][str(reply.status_code)]["content"]["application/json"]
        jsonschema.Draft4Validator(schema["schema"] | {"components": spec["components"]}).validate(reply.json())
        assert reply.is_success
        assert [] not in reply.json().values()
        return reply.json()

    exchange.deposit(5), exchange.withdraw(3)
    resting = {"count": "120", "time_in_force": "good_till_canceled", "expiration_time": int(START.timestamp()) + 60}
    order = fits("POST", CREATE, kalshi_order(market, **resting))["order_id"]
    fits("DELETE", CREATE + "/{order_id}", order_id=order)
    fits("GET", "/portfolio/orders/{order_id}", order_id=order)
    fits("GET", "/markets/{ticker}", ticker=name_of(market))
    for name in ("orders", "fills", "positions", "balance", "deposits", "withdrawals"):
        fits("GET", f"/portfolio/{name}")
    wait_until(exchange, exchange.contract(market).event.final_at)
    fits("GET", "/portfolio/settlements")
    wait_until(exchange, START + timedelta(days=90))
    for (
        path
    ) in "/api_keys /exchange/user_data_timestamp /historical/cutoff /historical/orders /historical/fills".split():
        fits("GET", path)


def test_an_idempotency_key_repeats_the_reply_for_a_day():
    exchange, market = opened("polymarket-us")
    call = caller(exchange)

    def send():
        return call("POST", "/v1/orders", us_order(market), headers={"Idempotency-Key": "one"}).json()

    assert (first := send()) == send()
    assert exchange.positions() == {market: 10}
    exchange.clock.elapsed += 86_400
    assert send() != first


def test_a_no_position_is_a_short_with_margin_and_its_trade_may_not_name_its_order():
    exchange, market = opened("polymarket-us", cash=5)
    exchange.set_book(market, [("0.70", 1)], [])
    exchange.names_orders, call = False, caller(exchange)
    call("POST", "/v1/orders", us_order(market, "0.70", quantity=1, intent="ORDER_INTENT_BUY_SHORT"))
    # NO costs 0.30, and the fee of 0.095 x 0.7 x 0.3 rounds to 0.02.
    balance = call("GET", "/v1/account/balances").json()["balances"][0]
    assert (balance["currentBalance"], balance["marginRequirement"], balance["buyingPower"]) == (5.68, 1, 4.68)
    assert call("GET", f"/v1/markets/{name_of(market)}/settlement").status_code == 404
    wait_until(exchange, exchange.contract(market).event.final_at)
    resolution, trade = call("GET", "/v1/portfolio/activities").json()["activities"]
    assert (trade["trade"]["cost"]["value"], "aggressorExecution" in trade["trade"]) == ("0.3200", False)
    assert resolution["positionResolution"]["beforePosition"]["netPositionDecimal"] == "-1.0000"
    assert exchange.cash() == D("5.68") - call("GET", f"/v1/markets/{name_of(market)}/settlement").json()["settlement"]


@pytest.mark.parametrize("path", ["/jupiter/orders", "/solana/rpc"])
def test_without_the_jupiter_extra_the_wallets_routes_say_what_to_install(monkeypatch, path):
    for name in ("jupiter_account", "solana"):
        monkeypatch.delitem(sys.modules, f"oddsmith.sandbox.{name}", raising=False)
    monkeypatch.setitem(sys.modules, "solders.transaction", None)
    clock = SimulatedClock(START)
    client = httpx2.AsyncClient(transport=httpx2.ASGITransport(application(WORLD, clock, {})))
    reply = clock.run(client.post(f"http://localhost{path}", json={}))
    assert (reply.status_code, reply.json()["code"]) == (424, "the sandbox lacks the jupiter extra")
    assert "'solders>=" in reply.json()["message"]
