"""Real worker processes, and a slow model on loopback that notes who asked what."""

import asyncio
import json
import multiprocessing
import os
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx2
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response

from oddsmith.cli import execute
from oddsmith.clock import Clock
from oddsmith.sandbox import providers
from oddsmith.sandbox.world import World
from tests import postgres
from tests.served import served
from tests.stage import pointing_at

# Workers are forked from one process that has done the imports, which would cost each of them seconds.
_FORKING = multiprocessing.get_context("forkserver")
_FORKING.set_forkserver_preload(["tests.fleet", "oddsmith.workers.worker", "pydantic_ai.models.openai"])


@dataclass
class Call:
    caller: str  # its key
    path: str
    body: bytes
    at: float
    tokens: int = 0


class SlowModel:
    """The simulated forecasters, and a search whose every answer is new, so that asking again would show."""

    def __init__(self, seconds, now):
        self.seconds, self.calls, self._now = seconds, [], now
        self.on_call = lambda call: None
        self.awaited = set()  # it answers nobody until each of these has called
        self._models = httpx2.ASGITransport(Starlette(routes=providers.routes(World(1), Clock(), lambda _: 0.7)))

    async def __call__(self, scope, receive, send):
        if scope["type"] == "http":
            request = Request(scope, receive)
            caller = request.headers["authorization"].removeprefix("Bearer ")
            self.calls.append(call := Call(caller, request.url.path, await request.body(), time.monotonic()))
            reply = await self._answer(call)
            self.awaited.discard(caller)
            while self.awaited and time.monotonic() < call.at + 60:  # noqa: ASYNC110
                await asyncio.sleep(0.02)
            self.on_call(call)
            await asyncio.sleep(self.seconds * bool(call.tokens))
            await Response(reply, media_type="application/json")(scope, receive, send)

    async def _answer(self, call):
        if call.path.endswith("/search"):
            story = {"content": f"This is story {len(self.calls)} about the thing.", "published_date": str(self._now)}
            return json.dumps({"results": [story | {"url": f"https://{site}.example/story"} for site in "ab"]})
        if not call.body:
            return json.dumps({"data": [{"id": "sim-strong"}]})
        asked = httpx2.Request("POST", f"http://localhost{call.path}", content=call.body)
        reply = await (await self._models.handle_async_request(asked)).aread()
        call.tokens = json.loads(reply)["usage"]["total_tokens"]
        return reply


class Fleet:
    def __init__(self, url, origin, folder, now):
        self._url, self._origin, self._folder, self._now = url, origin, folder, now
        self.workers = {}

    def variables(self, name):
        return {
            "ODDSMITH_DATABASE_URL": self._url,
            "LLM_PROVIDER": "openai-compatible",
            "LLM_MODEL": "sim-strong",
            "LLM_BASE_URL": f"{self._origin}/v1",
            "TAVILY_API_BASE_URL": f"{self._origin}/tavily",
            **dict.fromkeys(("LLM_API_KEY", "TAVILY_API_KEY"), name),
        }

    def start(self, *names):
        for name in names:
            variables = pointing_at(self._origin) | self.variables(name) | {"ODDSMITH_HOME": str(self._folder / name)}
            self.workers[name] = _FORKING.Process(target=_work, args=(variables, self._log(name), self._now))
            self._log(name).touch()
            self.workers[name].start()
        for name in names:
            postgres.until(lambda name=name: "is taking jobs" in self.said(name) or not self.workers[name].is_alive())
            assert self.workers[name].is_alive(), self.said(name)

    def said(self, name):
        return self._log(name).read_text()

    def _log(self, name):
        return self._folder / f"{name}.log"


@contextmanager
def fleet_of(url, model, folder, now):
    with served(model) as origin:
        fleet = Fleet(url, origin, Path(folder), now)
        try:
            yield fleet
        finally:
            for worker in fleet.workers.values():
                worker.kill()
                worker.join()


def _work(variables, log, now):
    """Its clock is the scripted venue's, and it sees no variable of the caller's."""
    os.environ.clear()
    os.environ.update(variables)
    Clock.now = lambda _: now
    with log.open("a") as output:
        for stream in (1, 2):
            os.dup2(output.fileno(), stream)
    code = execute(["worker"])
    print("CPU", time.process_time(), flush=True)
    sys.exit(code)
