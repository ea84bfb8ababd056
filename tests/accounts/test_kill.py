"""Real processes, a real socket and SIGKILL."""

import asyncio
import os
import subprocess
import sys
import threading

import pytest

from oddsmith.clock import Clock
from oddsmith.sandbox.app import application, variables
from oddsmith.sandbox.exchange import Exchange
from oddsmith.sandbox.world import World
from tests.builders import D
from tests.served import served
from tests.simulation.rig import CREATE_PATHS


@pytest.mark.parametrize(
    ("venue", "moment"),
    [("kalshi", "before it is matched"), ("polymarket-us", "before the reply"), ("kalshi", "while it is read back")],
)
def test_a_killed_process_frees_its_account_and_the_next_is_exactly_right(
    oddsmith, monkeypatch, venue, moment, tmp_path
):
    clock, world, reached, killed = Clock(), World(1), threading.Event(), threading.Event()
    exchange = Exchange(world, clock, venue)
    sandbox = application(world, clock, {}, {venue: exchange})
    events = [each for each in world.events(clock.now(), venue) if each.topic.category != "Crypto"]
    market = next(each for each in events if 1 < (each.closes_at - clock.now()).days < 9).contracts[0].market(venue)
    exchange.set_book(market, [("0.48", 900)], [("0.50", 900)])
    exchange.fill_share = D("0.6")

    async def stall():
        reached.set()
        await asyncio.to_thread(killed.wait, 60)

    async def app(scope, receive, send):
        creating = scope["type"] == "http" and scope["method"] == "POST" and scope["path"].endswith(CREATE_PATHS)

        async def late_send(message):
            if moment == "before the reply" and creating:
                await stall()
            await send(message)

        if killed.is_set():
            return await sandbox(scope, receive, send)
        if moment == "before it is matched" and creating:
            return await stall()
        if moment == "while it is read back" and exchange.state.orders:
            await stall()
        return await sandbox(scope, receive, late_send)

    fund = f'account = "{venue}"\nplaybooks = ["manual"]\nlimits = {{ lag_seconds = 2 }}'
    oddsmith.configure(f"[funds.account]\n{fund}")
    with served(app) as origin:
        for name, value in (variables(origin) | {"TRADING_MODE": "live"}).items():
            monkeypatch.setenv(name, value)
        oddsmith("forecast", market, "--probability", 0.8, "--fund", "account")
        with subprocess.Popen([sys.executable, "-m", "oddsmith", "run"], env=os.environ) as process:
            try:
                assert reached.wait(90)
                other_home = ("--home", tmp_path / "other", "--config", tmp_path / "home/oddsmith.toml")
                assert oddsmith.text("monitor", *other_home).code == 3
            finally:
                process.kill()
        killed.set()
        oddsmith("halt")
        after = oddsmith("run")["funds"][0]
    held = {each["market"]: D(each["contracts"]) for each in after["positions"] if each["by_hand"] == "0"}
    assert (D(after["cash"]), held, after["orders"]) == (exchange.cash(), exchange.positions(), [])
    assert len(exchange.state.orders) == (moment != "before it is matched")
    oddsmith("verify")
