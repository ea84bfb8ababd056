"""One account on a small simulated venue, behind a wire and a disk that fail on request."""

import asyncio
import json
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import httpx2

from oddsmith.config.environment import load_environment
from oddsmith.engine.runtime import Runtime
from oddsmith.ledger.entries import Intended
from oddsmith.ledger.store import Ledger
from oddsmith.sandbox.app import application, variables
from oddsmith.sandbox.clock import SimulatedClock
from oddsmith.sandbox.events import FIRST_DAY, Ending, Topic, new_event
from oddsmith.sandbox.exchange import Exchange
from oddsmith.sandbox.jupiter_exchange import JupiterExchange
from oddsmith.sandbox.world import START, World

VENUES = ("kalshi", "polymarket-us")
ALL_VENUES = (*VENUES, "jupiter")
CREATE_PATHS = ("/portfolio/events/orders", "/v1/orders")
FAULTS = ("unreachable", "dropped", "429", "lost_reply", "timeout", "late", "5xx_before", "5xx_after", "garbled")
_GARBLE = (b"", b"<html>Bad gateway</html>", b"{}", b"null", b'{"order_id": "x", "client_order_id": "y", "id": 7}')


class Killed(BaseException):
    pass


class SmallWorld(World):
    """Four lone markets, the last of them on Kalshi's shard 2, and an exclusive event of four. All last two days."""

    def _events_of_day(self, day):
        if day != (START - FIRST_DAY).days:
            return []
        events = [new_event(self.seed, day, index) for index in range(5)]
        usual = {"opens_at": START - timedelta(hours=1), "closes_at": START + timedelta(days=2)}
        usual |= {
            "venues": (*VENUES, "polymarket"),
            "ending": Ending.ORDINARY,
            "ranges": ((1000, None),),
            "exclusive": False,
        }
        brackets = {"ranges": ((None, 930), (930, 1000), (1000, 1070), (1070, None)), "exclusive": True}
        topics = [Topic(code, "Economics", f"{code} index") for code in ("JOBS", "RENT", "PORT")]
        topics += [Topic("COIN", "Crypto", "token price"), Topic("RAIN", "Climate and Weather", "rainfall index")]
        return [
            replace(event, topic=topic, **usual | (brackets if event is events[-1] else {}))
            for event, topic in zip(events, topics, strict=True)
        ]


class Rig(httpx2.AsyncBaseTransport):
    def __init__(self, venue, seed=1, cash=1000):
        self.venue, self.clock, world = venue, SimulatedClock(START), SmallWorld(seed)
        if venue == "jupiter":
            self.exchange = JupiterExchange(world, self.clock, Decimal(cash), "jupusd")
        else:
            self.exchange = Exchange(world, self.clock, venue, Decimal(cash))
        markets = [each.market(venue) for event in world.events(START) for each in event.contracts]
        self.markets, self.crypto, self.legs = markets[:3], markets[3], markets[4:]
        for market in markets:
            self.quote(market, *(("0.20", "0.22") if market in self.legs else ("0.48", "0.50")))
        self._venue = httpx2.ASGITransport(application(world, self.clock, {}, {venue: self.exchange}))
        self.requests = []
        self.fault = lambda request: None  # one of FAULTS, or a reply to give in the venue's place
        self.step = lambda name: None  # called on each side of every request and commit; may raise `Killed`
        self.garble = lambda body: body[: len(body) // 2]
        self.alter = lambda body: body
        self.late_by = 5.0
        self._in_flight = []

    def quote(self, market, bid, ask, size=5000):
        def levels(side):
            return [(side, size)] if isinstance(side, str) else side or ()

        self.exchange.set_book(market, levels(bid), [(1 - Decimal(price), count) for price, count in levels(ask)])

    def wait(self, **time):
        self.clock.run(self.land())
        self.clock.elapsed += timedelta(**time).total_seconds()
        self.clock.run(self.land())

    def fail_orders(self, *faults):
        """The next requests to create an order meet these faults, in turn."""
        waiting = list(faults)
        self.fault = lambda request: waiting.pop(0) if waiting and creates(request) else None

    def runtime(self, home, settings, mode="live", database=None, **more_variables):
        environment = load_environment(variables("http://localhost") | {"TRADING_MODE": mode} | more_variables)
        runtime = Runtime(home, settings, environment, self.clock, self)
        runtime.ledger = _MortalLedger(database or runtime.ledger.database, self)
        return runtime

    @property
    def orders(self):
        """Those that came over the wire."""
        return [order for order in self.exchange.state.orders if not order.by_hand]

    @property
    def sent(self):
        return [json.loads(request.content) for request in self.requests if creates(request)]

    async def land(self):
        """Deliver requests that were still on their way when their sender gave up, each at its own moment."""
        now = self.clock.elapsed
        while self._in_flight and self._in_flight[0][0] <= now:
            self.clock.elapsed, request = self._in_flight.pop(0)
            await self._venue.handle_async_request(request)
        self.clock.elapsed = now

    async def handle_async_request(self, request):
        await self.land()
        name = "send" if creates(request) else "request"
        self.step(f"before {name}")
        self.requests.append(request)
        try:
            return await self._answer(request, self.fault(request))
        finally:
            self.step(f"after {name}")

    async def _answer(self, request, fault):
        match fault:
            case httpx2.Response():
                return fault
            case "unreachable":
                raise httpx2.ConnectError("refused")
            case "429" | "5xx_before":
                return httpx2.Response(429 if fault == "429" else 503)
            case "late" | "dropped":
                self._in_flight += [(self.clock.elapsed + self.late_by, request)] * (fault == "late")
                self._in_flight.sort(key=lambda pair: pair[0])
                raise httpx2.ReadError("reset")
            case "altered":  # so that the venue builds something other than what was asked for
                key = {"x-api-key": request.headers["x-api-key"]}
                request = httpx2.Request(request.method, request.url, headers=key, content=self.alter(request.content))
        reply = await self._venue.handle_async_request(request)
        match fault:
            case "lost_reply":
                raise httpx2.RemoteProtocolError("the server hung up")
            case "timeout":
                await asyncio.sleep(20)
                raise httpx2.ReadTimeout("timed out")
            case "5xx_after":
                return httpx2.Response(500, json={"error": {"code": "internal_server_error"}})
            case "garbled":
                return httpx2.Response(reply.status_code, content=self.garble(await reply.aread()))
        return reply


def creates(request):
    if request.url.path == "/solana/rpc":
        return b'"sendTransaction"' in request.content
    return request.method == "POST" and request.url.path.endswith(CREATE_PATHS)


def garbler(random):
    return lambda body: random.choice((*_GARBLE, body[: len(body) // 2], body[:-1]))


class _MortalLedger(Ledger):
    def __init__(self, database, rig):
        super().__init__(database, rig.clock)
        self._rig = rig

    @contextmanager
    def write(self):
        with super().write() as writing:
            yield writing
            name = "intent" if any(row["kind"] == Intended.__name__ for row in writing._rows) else "commit"
            self._rig.step(f"before {name}")
        self._rig.step(f"after {name}")
