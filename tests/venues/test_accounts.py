"""The account adapters on sandbox replies with one thing changed."""

import json
from datetime import timedelta
from itertools import count
from types import SimpleNamespace

import httpx2
import pytest

from oddsmith.domain.books import Side
from oddsmith.domain.fees import Action
from oddsmith.domain.orders import Intent, Purpose
from oddsmith.engine.accounts import _account
from oddsmith.sandbox.world import START
from oddsmith.venues.transport import ServiceError
from tests.builders import D
from tests.fuzz.targets import runtime_on
from tests.simulation.rig import Rig


def statement(account, _):
    return account.reader.statement(START, {})


def preview(account, rig):
    return account.trader.preview(Intent(rig.markets[1], Side.YES, Action.BUY, D(1), D("0.5"), Purpose.EDGE))


def altered(venue, path, change, call=statement, days=0):
    async def answer(request):
        if request.url.path not in kept or not request.url.path.endswith(path):
            kept[request.url.path] = await (await rig.handle_async_request(request)).aread()
        body = json.loads(kept[request.url.path])
        if request.url.path.endswith(path):
            change(body)
        return httpx2.Response(200, json=body)

    rig, kept = Rig(venue), {}
    rig.exchange.by_hand(rig.markets[0], "bid", 12)
    rig.wait(days=days, minutes=10)
    runtime = runtime_on(httpx2.MockTransport(answer), rig)
    fund = SimpleNamespace(name="account", mode="live", settings=SimpleNamespace(account=venue))
    return runtime.run(call(_account(runtime, fund), rig))


def test_a_kalshi_fill_may_give_its_time_only_in_seconds():
    [fill] = altered("kalshi", "/fills", lambda body: body["fills"][0].pop("created_time")).fills
    assert abs(fill.at - START) < timedelta(seconds=1)


def endless(venue):
    def change(body):
        page = next(pages)
        if venue == "jupiter":
            body["pagination"] = {"end": page, "hasNext": True}
        body.update(cursor=str(page), nextCursor=str(page), eof=False)

    pages = count(1)
    return change, pages


@pytest.mark.parametrize("venue", ["kalshi", "polymarket-us", "jupiter"])
def test_a_list_that_never_ends_is_given_up(venue):
    change, pages = endless(venue)
    with pytest.raises(ServiceError, match="never ends"):
        altered(venue, "/positions", change)
    assert next(pages) <= 202


def deposit(body):
    body["deposits"] = [{"id": "1", "status": "applied", "amount_cents": 2**60, "created_ts": 2**31}]


def shorten(body):
    body["result"]["value"][1]["data"][0] = "AAAA"


@pytest.mark.parametrize(
    ("venue", "path", "change", "more", "why"),
    [
        ("kalshi", "/deposits", deposit, {}, "a transfer must be"),
        ("polymarket-us", "/balances", lambda body: body["balances"].clear(), {}, "0 balances"),
        ("polymarket-us", "/settlement", lambda body: body.update(settlement=100), {"days": 4}, "a payout must be"),
        ("polymarket-us", "/preview", lambda body: body["order"].update(quantity="sNaN"), {"call": preview}, "size"),
        ("jupiter", "/rpc", shorten, {}, "token account"),
    ],
)
def test_an_impossible_figure_is_named_and_not_booked(venue, path, change, more, why):
    with pytest.raises(ServiceError, match=why):
        altered(venue, path, change, **more)
