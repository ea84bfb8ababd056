"""What wakes the funds, with polling alone, on simulated time."""

import asyncio
from contextlib import suppress

import httpx2
import pytest

from oddsmith.cli.options import Common, variables_with
from oddsmith.engine.funds import open_funds
from oddsmith.engine.streaming import Streams
from tests.agents.conftest import Lab

BOOKS = "/trade-api/v2/markets/orderbooks"


@pytest.fixture
def lab(monkeypatch, oddsmith):
    oddsmith.trust_manual('venues = ["kalshi"]')
    return Lab(monkeypatch)


def follow(script):
    """Run `script(streams, woken)`, where `await woken(seconds)` is every waking in that time."""
    variables_with.cache_clear()
    with Common().runtime() as runtime:
        streams = Streams(runtime, lambda: open_funds(runtime))

        async def woken(seconds):
            found = []
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    while True:
                        found.append(await streams.moved())
            return found

        async def both():
            running = asyncio.create_task(streams.run())
            await script(streams, woken)
            assert not running.done(), running.exception()
            running.cancel()

        runtime.run(both())


def test_a_stop_wakes_near_its_price_and_not_before(oddsmith, lab):
    market = lab.markets[0]
    assert oddsmith.bet(market, "0.70", "--stop", "0.40")
    lab.wait(hours=2)

    async def script(_, woken):
        assert await woken(20) == []
        lab.quote(market, "0.43", "0.45")
        assert await woken(60) == []
        lab.quote(market, "0.41", "0.43")
        assert await woken(16) == [{market}]
        lab.quote(market, "0.40", "0.42")  # through it: no waiting for the market's turn
        assert await woken(15) == [{market}]
        assert await woken(120) == []

    follow(script)


def test_a_busy_market_with_a_fresh_forecast_wakes_once_in_its_turn(oddsmith, lab):
    market, other = lab.markets[:2]
    oddsmith.trust_manual('venues = ["kalshi"]\n[streams]\npoll_seconds = 1')
    oddsmith("forecast", market, "--probability", "0.49")

    async def script(_, woken):
        wakings = []
        for second in range(100):
            for each in (market, other):
                lab.quote(each, f"0.{40 + second % 7}", "0.50")
            wakings += await woken(1)
        assert wakings == [{market}] * 4

    follow(script)


def test_a_holding_with_no_exit_costs_no_book_reads_and_wakes_when_it_settles(oddsmith, lab):
    market = lab.markets[0]
    assert oddsmith.bet(market, "0.70")
    lab.wait(hours=2)
    lab.requests.clear()

    async def script(_, woken):
        assert await woken(70) == []
        lab.wait(days=30)
        assert await woken(200) == [{market}]

    follow(script)
    assert BOOKS not in {each.url.path for each in lab.requests}


def test_a_venue_that_stops_answering_wakes_once_and_is_named(oddsmith, lab):
    market = lab.markets[0]
    oddsmith("forecast", market, "--probability", "0.49")

    async def script(streams, woken):
        await woken(1)
        lab.replies[BOOKS] = [httpx2.Response(503) for _ in range(99)]
        assert await woken(200) == [{market}]
        [status] = streams.status()
        assert (status.venue, status.source, status.markets) == ("kalshi", "polling", 1)
        assert "503" in status.why

    follow(script)


def test_an_expert_wakes_at_its_own_price_move(oddsmith, lab):
    market = lab.markets[0]
    oddsmith("watch", "add", market)
    oddsmith("watch", "run", "--ticks", 1)
    lab.wait(hours=2)

    async def script(_, woken):
        await woken(1)
        lab.quote(market, "0.50", "0.52")
        assert await woken(60) == []
        lab.quote(market, "0.51", "0.53")
        assert await woken(60) == [{market}]

    follow(script)
