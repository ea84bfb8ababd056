"""What experts cost per market-hour, and whether 500 hold their tick. Time is simulated; CPU is real."""

import asyncio
import json
import tempfile
import time
from contextlib import closing, contextmanager
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from random import Random

import httpx2

from oddsmith.config.environment import load_environment
from oddsmith.config.home import Home
from oddsmith.config.playbooks import SHIPPED
from oddsmith.config.schedule import TICK_SECONDS
from oddsmith.config.settings import FundSettings, ResearchSettings, Settings
from oddsmith.engine.runtime import Runtime
from oddsmith.engine.vigil import Vigil
from oddsmith.ledger.budget import committed
from oddsmith.ledger.views import MARKETS
from oddsmith.research.access import Prices
from oddsmith.sandbox import world as worlds
from oddsmith.sandbox.app import application, variables
from oddsmith.sandbox.clock import SimulatedClock
from oddsmith.sandbox.exchange import Exchange

PRICES = Prices(Decimal(2), Decimal(10))
MODEL_SECONDS = 10
TICKS_AN_HOUR = 3600 // TICK_SECONDS


class Scene(httpx2.AsyncBaseTransport):
    """The sandbox with prices and news that stand still until they are moved, and models that take their time."""

    def __init__(self, markets):
        self.clock, world = SimulatedClock(worlds.START), worlds.World(7)
        self.exchange = Exchange(world, self.clock, "kalshi")
        lasting = (each for each in world.events(worlds.START, "kalshi") if (each.closes_at - worlds.START).days >= 3)
        self.cents = dict.fromkeys(
            [each.market("kalshi") for event in lasting for each in event.contracts][:markets], 50
        )
        assert len(self.cents) == markets
        for market in self.cents:
            self.move(market, 0)
        self._sandbox = httpx2.ASGITransport(application(world, self.clock, {}, {"kalshi": self.exchange}))
        self.story, self.calls = 0, []  # each call's hour and tokens

    def move(self, market, cents):
        mid = self.cents[market] = min(90, max(10, self.cents[market] + cents))
        self.exchange.set_book(market, [(Decimal(mid - 1) / 100, 500)], [(Decimal(99 - mid) / 100, 500)])

    async def handle_async_request(self, request):
        if request.url.path.endswith("/search"):
            text = f"This is story number {self.story} about the reading. " * 20
            pages = [
                {"url": f"https://{site}.example/{self.story}", "content": text, "published_date": "2030-01-01"}
                for site in "abcde"
            ]
            return httpx2.Response(200, json={"results": pages})
        reply = await self._sandbox.handle_async_request(request)
        if request.url.path.endswith("/completions"):
            self.calls.append(
                (int(self.clock.elapsed // 3600), json.loads(await reply.aread())["usage"]["total_tokens"])
            )
            await asyncio.sleep(MODEL_SECONDS)
        return reply


@contextmanager
def watching(scene, *, reuse=True, concurrency=4):
    with tempfile.TemporaryDirectory() as folder:
        (playbook := Path(folder) / "playbooks/expert").mkdir(parents=True)
        (playbook / "playbook.toml").write_text(f'method = "expert"\n[expert]\nreuse = {str(reuse).lower()}')
        (playbook / "prompt.md").write_text((SHIPPED / "expert/prompt.md").read_text())
        research = ResearchSettings(daily_budget=Decimal(10**6), prices=PRICES, concurrency=concurrency)
        settings = Settings(funds={"research": FundSettings(playbooks=("expert",))}, research=research)
        environment = load_environment(variables("http://localhost") | {"ASSIGNED_MARKETS": " ".join(scene.cents)})
        with closing(Runtime(Home(Path(folder), simulated=True), settings, environment, scene.clock, scene)) as runtime:
            yield runtime


def market_hours(name, hours, *, busy, reuse):
    scene, random = Scene(1), Random(1)

    def on_tick(_):
        if busy:
            scene.move(next(iter(scene.cents)), round(random.gauss(0, 1.5)))
            scene.story = int(scene.clock.elapsed // 600)

    with watching(scene, reuse=reuse) as runtime:
        runtime.run(Vigil(runtime, None, lambda _: None, on_tick).keep(hours * TICKS_AN_HOUR))
        with runtime.ledger.read() as reading:
            dollars = sum(committed(reading, day) for day in {worlds.START.date(), scene.clock.now().date()})
    worst = max(sum(hour == each for hour, _ in scene.calls) for each in range(hours))
    tokens = sum(tokens for _, tokens in scene.calls)
    print(f"{name:18}{len(scene.calls) / hours:8.1f}{worst:12}{tokens / hours:10,.0f}{dollars / hours:9.3f}")


def crowd(markets=500, concurrency=64, ticks=60, moved_at=52):
    """From a cold start, past the hour at which all look for news at once. Then 25 prices jump."""
    scene, marks, jump = Scene(markets), [], {}

    def on_tick(_):
        marks.append((scene.clock.elapsed, time.process_time()))
        if len(marks) == moved_at:
            jump.update(dict.fromkeys(list(scene.cents)[:: markets // 25], scene.clock.now()))
            for market in jump:
                scene.move(market, 8)

    with watching(scene, concurrency=concurrency) as runtime:
        runtime.run(Vigil(runtime, None, lambda _: None, on_tick).keep(ticks))
        with runtime.ledger.read() as reading:
            made = {market: reading.get(MARKETS, market).forecasts[-1].at for market in scene.cents}
    steps = [(after[0] - before[0], after[1] - before[1]) for before, after in pairwise(marks)]
    cpu, waits = sorted(each for _, each in steps), [(made[market] - at).total_seconds() for market, at in jump.items()]
    print(f"{markets} experts, {ticks} ticks, concurrency {concurrency}; the sandbox's own CPU is included")
    print(f"  longest gap between ticks: {max(gap for gap, _ in steps):.0f} s")
    print(f"  CPU a tick: median {cpu[len(cpu) // 2]:.1f} s, worst {cpu[-1]:.1f} s")
    print(f"  from a jump just after a tick to its forecast: {min(waits):.0f} to {max(waits):.0f} s")


def main():
    worlds.EVENTS_A_DAY = 99
    print(f"Per market-hour, at ${PRICES.input} and ${PRICES.output} a million tokens, searches included")
    print(f"{'':18}{'calls':>8}{'worst hour':>12}{'tokens':>10}{'dollars':>9}")
    market_hours("quiet", 24, busy=False, reuse=True)
    market_hours("busy", 24, busy=True, reuse=True)
    market_hours("quiet, reuse off", 2, busy=False, reuse=False)
    market_hours("busy, reuse off", 2, busy=True, reuse=False)
    crowd()


if __name__ == "__main__":
    main()
