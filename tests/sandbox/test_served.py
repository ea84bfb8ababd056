"""The sandbox on loopback, as `oddsmith sandbox` serves it. Any lookup of a name fails a test."""

import asyncio

import httpx2
import pytest

from oddsmith.cli.options import Common, variables_with
from oddsmith.clock import Clock
from oddsmith.research import pages
from oddsmith.research.pages import PageError, read_page
from oddsmith.sandbox import news
from oddsmith.sandbox.app import application, variables
from oddsmith.sandbox.replies import settlement_source
from oddsmith.sandbox.world import World
from tests.served import served

WORLD = World(1)


@pytest.fixture(scope="module")
def origin():
    with served(application(WORLD, Clock(), {})) as origin:
        yield origin


@pytest.fixture
def looked_up(origin, monkeypatch):
    """The names that the page reader asked for. Each is said to be at a private address."""
    names = []

    async def resolve(host):
        names.append(host)
        return ["127.0.0.1"]

    monkeypatch.setattr(pages, "_resolve", resolve)
    for name, value in (variables(origin) | {"ODDSMITH_SIMULATED": "1"}).items():
        monkeypatch.setenv(name, value)
    return names


def read(*urls):
    async def each(runtime):
        return await asyncio.gather(*(read_page(runtime.pages, url) for url in urls), return_exceptions=True)

    variables_with.cache_clear()
    with Common().runtime() as runtime:
        return runtime.run(each(runtime))


def test_every_page_that_it_names_is_read_with_no_lookup(looked_up):
    event = WORLD.events(now := Clock().now())[0]
    urls = [settlement_source(event), *(each.url for each in news.search(WORLD, event.title, now))]
    assert [(page.url, event.subject in page.text) for page in read(*urls)] == [(url, True) for url in urls]
    assert looked_up == []


def test_nothing_else_on_loopback_becomes_readable(looked_up, origin):
    paths = ("/v1/models", "/news/%2e%2e/%2e%2e/v1/models", "/news/../v1/models")
    found = read(*(f"https://courier.example{path}" for path in paths), f"{origin}/news/official/general")
    assert {type(each) for each in found} == {PageError}
    assert list(map(str, found)) == [*["the sandbox has no such page"] * 3, "127.0.0.1 is not a public address"]


def test_outside_the_sandbox_its_names_are_guarded_like_any_other(looked_up, monkeypatch):
    monkeypatch.delenv("ODDSMITH_SIMULATED")
    assert str(read("https://courier.example/news/official/general")[0]) == "courier.example is not a public address"


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/polymarket/clob/books", "not json"),
        ("/polymarket/clob/books", '[{"token_id": "x"}]'),
        ("/polymarket/clob/books", "[1]"),
        ("/v1/responses", '{"input": ["x"]}'),
        ("/solana/rpc", "[]"),
        (f"/trade-api/v2/markets/trades?ticker=A&min_ts={10**30}", None),
        ("/trade-api/v2/markets/candlesticks?market_tickers={ticker}&period_interval=0&start_ts=0&end_ts=9", None),
    ],
)
def test_a_request_of_the_wrong_shape_is_refused(origin, path, body):
    url = origin + path.format(ticker=WORLD.events(Clock().now(), "kalshi")[0].contracts[0].ticker)
    assert httpx2.request("POST" if body else "GET", url, content=body).status_code == 400


def test_so_is_a_sale_on_jupiter_with_no_body(origin):
    assert httpx2.delete(f"{origin}/jupiter/positions/any").status_code == 400
