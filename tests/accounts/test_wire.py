"""The account adapters against Kalshi's specification and real replies."""

import json
import re
from datetime import UTC, datetime

import httpx2
import jsonschema
import msgspec
import pytest

from oddsmith.clock import Clock
from oddsmith.domain.books import Side
from oddsmith.domain.fees import Action
from oddsmith.domain.orders import Intent, Purpose
from oddsmith.venues.kalshi import account_wire as wire
from oddsmith.venues.kalshi.account import KalshiAccount, KalshiTrader
from oddsmith.venues.polymarket_us import account_wire as us_wire
from oddsmith.venues.transport import ServiceError
from tests.builders import D
from tests.captures import capture, kalshi_specification, needs_captures

pytestmark = needs_captures
URL = "http://localhost/trade-api/v2"


def client(answer):
    return httpx2.AsyncClient(transport=httpx2.MockTransport(answer))


def unsigned(method, path):
    return {}


@pytest.mark.parametrize("venue", ["kalshi"])
def test_every_request_to_an_account_fits_kalshis_specification(owner):
    owner.set_up("rest_minutes = 5")
    owner.rig.quote(owner.market, [("0.48", 10), ("0.42", 900)], "0.50")
    owner.buy(0.2), owner("halt"), owner("close", "--yes"), owner("doctor")
    spec, checked = kalshi_specification(), set()

    def validate(value, schema):
        jsonschema.Draft4Validator(schema | {"components": spec["components"]}).validate(value)

    for request in (each for each in owner.rig.requests if "kalshi-access-key" in each.headers):
        path = re.sub(r"[0-9a-f-]{36}", "{order_id}", request.url.path.removeprefix("/trade-api/v2"))
        operation = spec["paths"][path][request.method.lower()]
        listed = (
            spec["components"]["parameters"][each["$ref"].split("/")[-1]] if "$ref" in each else each
            for each in operation.get("parameters", ())
        )
        schemas = {each["name"]: each["schema"] for each in listed}
        for name, value in request.url.params.items():
            validate(int(value) if schemas[name].get("type") == "integer" else value, schemas[name])
        if request.content:
            name = operation["requestBody"]["content"]["application/json"]["schema"]["$ref"].split("/")[-1]
            validate(json.loads(request.content), spec["components"]["schemas"][name] | {"additionalProperties": False})
        checked.add(request.method)
    assert checked == {"GET", "POST", "DELETE"}
    assert [(each["side"], each.get("reduce_only")) for each in owner.rig.sent] == [("ask", None), ("bid", True)]


def statement(replies):
    def answer(request):
        name = request.url.path.rpartition("/")[2]
        empty = {name: [], "market_positions": [], "balance_dollars": "0", "trades_created_ts": "2020-01-01T00:00:00Z"}
        return httpx2.Response(
            200, json=replies.get(name, empty | {"orders_updated_ts": "2020-01-01T00:00:00Z"}) | {"cursor": ""}
        )

    account = KalshiAccount(URL, "key", unsigned, client(answer), Clock())
    return Clock().run(account.statement(datetime(2026, 1, 1, tzinfo=UTC), {}))


def test_real_fills_and_settlements_make_a_statement():
    found = statement({name: capture(f"kalshi/portfolio/{name}_prod.json") for name in ("fills", "settlements")})
    assert (len(found.fills), len(found.payouts)) == (33, 22)
    assert (found.fills[0].contracts, found.fills[0].fee) == (D("227.27"), D("0.015930"))


def test_real_balances_and_positions_show_a_no_holding_and_its_netting():
    found = [statement(step) for step in capture("kalshi/portfolio/demo_netting_two_accounts.jsonl")]
    assert found[0].shards == {0: D("999.52")}
    assert {held.side for each in found for held in each.holdings.values()} == {Side.YES, Side.NO}


def test_real_orders_are_understood():
    rows = [each["response"] for each in capture("kalshi/portfolio/demo_exchanges.jsonl") if each["status"] == 200]
    orders = [order for row in rows for order in row.get("orders", [row["order"]] if "order" in row else [])]
    found = statement({"orders": {"orders": orders}}).orders
    assert {each.open for each in found} >= {False}
    assert all(
        msgspec.convert(each, wire.Order, strict=False).to_order().filled <= D(each["initial_count_fp"])
        for each in orders
    )


def test_real_replies_to_an_order_are_told_apart():
    outcomes = {}
    for row in capture("kalshi/portfolio/demo_exchanges.jsonl"):
        if row["method"] == "POST":
            reply = httpx2.Response(row["status"], json=row["response"])
            trader = KalshiTrader(URL, unsigned, client(lambda _, reply=reply: reply), Clock())
            key = row["response"].get("client_order_id", "")
            try:
                Clock().run(trader.place(key, Intent("kalshi:A", Side.YES, Action.BUY, D(1), D("0.5"), Purpose.EDGE)))
                outcomes.setdefault(row["status"], set()).add("placed")
            except ServiceError as error:
                outcomes.setdefault(row["status"], set()).add("refused" if trader.is_refusal(error) else "unknown")
    assert outcomes == {201: {"placed"}, 400: {"refused"}, 409: {"unknown"}}


def test_polymarket_us_orders_and_balances_as_published():
    frames = capture("polymarket-us/ws_private_frames.json")
    rows = [
        each["orderSubscriptionUpdate"]["execution"]["order"] for each in frames if "orderSubscriptionUpdate" in each
    ]
    short, partial = (msgspec.convert(each, us_wire.Order, strict=False).to_order() for each in rows[:2])
    assert (short.exposure, short.yes_limit, short.open, partial.filled) == (Side.NO, D("0.81"), True, D("0.9"))
    balances = capture("polymarket-us/doc_examples.json")["GET /v1/account/balances response"]
    assert msgspec.convert(balances, us_wire.Balances).balances[0].buying_power == 850
