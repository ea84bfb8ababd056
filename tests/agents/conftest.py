import asyncio
import json
import shutil
from datetime import timedelta
from functools import partial

import httpx2
import pytest

from oddsmith.config.playbooks import SHIPPED
from oddsmith.engine.runtime import Runtime
from oddsmith.sandbox import forecasters
from oddsmith.sandbox.app import application, variables
from oddsmith.sandbox.clock import SimulatedClock
from oddsmith.sandbox.exchange import Exchange
from oddsmith.sandbox.world import START, World

MODEL_PATHS = ("/v1/chat/completions", "/v1/responses", "/v1/messages")


class Lab:
    """Ordinary commands against the simulated world in process, with a test's own replies in front of it."""

    def __init__(self, monkeypatch):
        self.world, self.clock, self._monkeypatch = World(1), SimulatedClock(START), monkeypatch
        self.exchange = Exchange(self.world, self.clock, "kalshi")
        self._sandbox = httpx2.ASGITransport(application(self.world, self.clock, {}, {"kalshi": self.exchange}))
        self.requests, self.replies = [], {}  # replies by path: responses or functions, each used once
        self.set(**variables("http://localhost") | {"LLM_MODEL": "sim-strong"})
        runtime = partial(Runtime, clock=self.clock, transport=httpx2.MockTransport(self._answer))
        monkeypatch.setattr("oddsmith.engine.runtime.Runtime", runtime)
        self.slips()
        lasting = [each for each in self.world.events(START, "kalshi") if 3 < (each.closes_at - START).days < 12]
        self.contracts = [each.contracts[0] for each in lasting if each.topic.category not in ("Crypto", "Sports")]
        self.markets = [each.market("kalshi") for each in self.contracts]
        for market in self.markets:
            self.quote(market, "0.48", "0.50")

    def set(self, **values):
        for name, value in values.items():
            self._monkeypatch.setenv(name, str(value))

    def slips(self, invents=0, cut_off=0):
        self._monkeypatch.setattr(forecasters, "INVENTS_A_QUOTE", invents)
        self._monkeypatch.setattr(forecasters, "IS_CUT_OFF", cut_off)

    def quote(self, market, bid, ask):
        self.exchange.set_book(market, [(bid, 5000)], [(f"{1 - float(ask):.2f}", 5000)])

    def wait(self, **time):
        self.clock.elapsed += timedelta(**time).total_seconds()

    def script(self, *replies):
        self.replies[MODEL_PATHS[0]] = list(replies)

    @property
    def asked(self):
        return [json.loads(each.content) for each in self.requests if each.url.path in MODEL_PATHS]

    def told(self, number=-1):
        """The last message of a request, on the Chat Completions protocol."""
        return json.loads(self.asked[number]["messages"][-1]["content"])

    async def _answer(self, request):
        self.requests.append(request)
        if not self.replies.get(request.url.path):
            return await self._sandbox.handle_async_request(request)
        reply = self.replies[request.url.path].pop(0)
        reply = reply() if callable(reply) else reply
        reply = await reply if asyncio.iscoroutine(reply) else reply
        return reply or await self._sandbox.handle_async_request(request)


@pytest.fixture
def lab(monkeypatch):
    return Lab(monkeypatch)


@pytest.fixture
def _offhand(home):
    """`resolution-reading` gives the same opinions in one request, for tests that need many and no sources."""
    folder = shutil.copytree(SHIPPED / "resolution-reading", home / "playbooks" / "resolution-reading")
    (folder / "playbook.toml").write_text('method = "solo"\nsolo = { searches = 0, page_reads = 0 }')
