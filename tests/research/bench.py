"""A desk wired to the sandbox in process, with room to put a test's own replies in front of it."""

import asyncio
import json
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import httpx2
from starlette.applications import Starlette

from oddsmith.domain.books import Touch
from oddsmith.domain.forecasts import Payer
from oddsmith.domain.markets import Market, State, Status
from oddsmith.research.access import Access, Prices
from oddsmith.research.desk import Desk
from oddsmith.research.job import Job, Solo, Subject
from oddsmith.research.solo import research
from oddsmith.sandbox import news, providers
from oddsmith.sandbox.clock import SimulatedClock
from oddsmith.sandbox.world import START, World

KEY = "sk-planted-model-secret"
TAVILY_KEY = "tvly-planted-search-secret"
ACCESS = Access(
    "openai-compatible",
    KEY,
    "https://models.example/v1",
    TAVILY_KEY,
    "https://search.example/tavily",
    "auto",
    Prices(Decimal(2), Decimal(10)),
)
RULES = "If the Harbour Council approves the new bridge, then the market resolves to Yes."
PASSAGE = "Councillors said that the bridge has enough votes."
CHAT, SEARCH = "/v1/chat/completions", "/tavily/search"


class DayBudget:
    def __init__(self, limit="2", spent="0"):
        self.limit, self.spent = Decimal(limit), Decimal(spent)
        self.held = {}
        self.settled = []  # (reserved, paid, service)

    def reserve(self, version, dollars):
        if self.spent + sum(self.held.values()) + dollars > self.limit:
            return None
        reservation = len(self.held) + len(self.settled)
        self.held[reservation] = dollars
        return reservation

    def settle(self, reservation, dollars, service):
        self.settled.append((self.held.pop(reservation), dollars, service))
        self.spent += dollars

    def in_flight(self):
        return bool(self.held)


class Bench:
    def __init__(self, budget=None, opinion=None, **access):
        self.world, self.clock, self.budget = World(1), SimulatedClock(START), budget or DayBudget()
        self.requests = []
        self.replies = {}  # by path: responses, exceptions or async functions, each used once, before the sandbox
        routes = providers.routes(self.world, self.clock, opinion) + news.routes(self.world, self.clock)
        self._sandbox = httpx2.ASGITransport(Starlette(routes=routes))
        self.client = httpx2.AsyncClient(transport=httpx2.MockTransport(self._answer))
        self.desk = Desk(replace(ACCESS, **access), self.budget, self.clock, client=self.client, pages=self.client)

    def research(self, job):
        return self.clock.run(research(job, self.desk))

    def sent(self, path):
        return [json.loads(request.content) for request in self.requests if request.url.path == path]

    def pages_read(self):
        return [str(request.url) for request in self.requests if request.method == "GET"]

    async def _answer(self, request):
        self.requests.append(request)
        if not self.replies.get(request.url.path):
            await asyncio.sleep(1)
            return await self._sandbox.handle_async_request(request)
        reply = self.replies[request.url.path].pop(0)
        if isinstance(reply, Exception):
            raise reply
        return await reply(request) if callable(reply) else reply


def market(name="kalshi:BRIDGE", **fields):
    defaults = {
        "event": "kalshi:HARBOUR",
        "event_title": "Harbour Council votes",
        "question": "Will the bridge be approved?",
        "label": "Approved",
        "rules": RULES,
        "state": State(Status.OPEN),
        "closes_at": START + timedelta(days=2),
    }
    return Market(id=name, **defaults | fields)


def job(*markets, model="sim-strong", **solo):
    subjects = tuple(Subject(each, Touch(Decimal("0.4137"), Decimal("0.4391"))) for each in markets or [market()])
    return Job(
        payer=Payer("test@1"), model=model, prompt="Forecast well.", solo=Solo(**solo), at=START, subjects=subjects
    )


def world_jobs(world, **solo):
    def listed(contract):
        event = contract.event
        return market(
            f"kalshi:{contract.ticker}",
            event_title=event.title,
            label=contract.label,
            rules=contract.rules,
            closes_at=event.closes_at,
            settlement_sources=(f"https://statistics.example/news/official/{event.number}",),
        )

    return [job(*map(listed, event.contracts), **solo) for event in world.events(START, "kalshi")]


def says(message, finish="stop"):
    choice = {"index": 0, "finish_reason": finish, "message": {"role": "assistant"} | message}
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}
    reply = {"id": "1", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice], "usage": usage}
    return httpx2.Response(200, json=reply)


def calls(tool, finish="tool_calls", **arguments):
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return says({"tool_calls": [{"id": "call", "type": "function", "function": function}]}, finish)


def submits(*forecasts, finish="tool_calls"):
    return calls("submit", finish, forecasts=forecasts)


def forecast(probability=0.7, name="kalshi:BRIDGE", urls=(), quote=PASSAGE, **fields):
    sources = [{"url": url, "quote": quote} for url in urls]
    return {"market": name, "probability": probability, "rule_quote": RULES, "sources": sources} | fields


def finds(*urls, text=PASSAGE, date="2029-12-31"):
    return httpx2.Response(200, json={"results": [{"url": u, "content": text, "published_date": date} for u in urls]})
