"""What the simulated venues' sockets share: each connection looks at the world a few times a second."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import Decimal
from random import Random

from starlette.requests import Request
from starlette.routing import WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

from oddsmith.clock import Clock
from oddsmith.config.settings import VenueFault
from oddsmith.domain.books import Level, Print
from oddsmith.domain.money import ONE, ZERO
from oddsmith.sandbox.events import Contract
from oddsmith.sandbox.prints import prints
from oddsmith.sandbox.replies import BAD_REQUEST, Json, ReplyError, json_reply
from oddsmith.sandbox.world import World

LOOK_SECONDS = 0.25
_DROPPED_SHARE = 0.2
Levels = dict[Decimal, Decimal]
Sides = tuple[Levels, Levels]  # bids and asks, both in YES prices
Frame = Json | list[Json] | str


class SocketSession(ABC):
    """One connection's subscriptions."""

    def __init__(self, world: World, clock: Clock, fault: VenueFault | None) -> None:
        self.world, self.clock, self.fault = world, clock, fault
        self._told_until: dict[str, datetime] = {}

    def authenticate(self, request: Request) -> None:  # noqa: B027
        """Raises `ReplyError`. A public socket has nothing to check."""

    @abstractmethod
    def answer(self, text: str) -> Iterable[Frame]: ...

    @abstractmethod
    def changes(self) -> Iterable[Frame]: ...

    def size(self, contract: Contract, contracts: Decimal) -> str:
        return "NaN" if self.fault == "malformed" and contract.garbled else f"{contracts:.2f}"

    def trades(self, contract: Contract, venue: str) -> list[Print]:
        """Those since it was last asked."""
        market, now = contract.market(venue), self.clock.now()
        start, self._told_until[market] = self._told_until.get(market, now), now
        return prints(self.world, contract, venue, start + timedelta(microseconds=1), now)


def socket_route(path: str, opened: Callable[[], SocketSession]) -> WebSocketRoute:
    """A flaky venue drops some of the frames that tell of a change."""

    async def endpoint(socket: WebSocket) -> None:
        session = opened()
        try:
            if session.fault == "down":
                raise ReplyError(503, {})
            session.authenticate(Request({**socket.scope, "type": "http", "method": "GET"}))
        except ReplyError as error:
            await socket.send_denial_response(json_reply(error.body, error.status))
            return
        await socket.accept()
        with suppress(WebSocketDisconnect):
            await _serve(socket, session)

    return WebSocketRoute(path, endpoint)


async def _serve(socket: WebSocket, session: SocketSession) -> None:
    random, dropped = Random(session.world.seed), _DROPPED_SHARE if session.fault == "flaky" else 0
    while True:
        frames: list[Frame] = []
        try:
            async with asyncio.timeout(LOOK_SECONDS):
                frames += session.answer(await socket.receive_text())
        except TimeoutError:
            pass
        except BAD_REQUEST:
            await socket.close(1008, "invalid request")
            return
        frames += (frame for frame in session.changes() if random.random() >= dropped)
        for frame in frames:
            sent = {"items": []} if session.fault == "reshaped" else frame
            await (socket.send_text(sent) if isinstance(sent, str) else socket.send_json(sent))


def sides_of(yes: Iterable[Level], no: Iterable[Level]) -> Sides:
    return {each.price: each.contracts for each in yes}, {ONE - each.price: each.contracts for each in no}


def differences(before: Sides, after: Sides) -> Iterator[tuple[int, Decimal, Decimal, Decimal]]:
    """The side, price, old size and new size of each level that changed. Removals come first, so nothing crosses."""
    found = [
        (side, price, old.get(price, ZERO), new.get(price, ZERO))
        for side, (old, new) in enumerate(zip(before, after, strict=True))
        for price in sorted(old.keys() | new.keys())
    ]
    return (each for each in sorted(found, key=lambda each: bool(each[3])) if each[2] != each[3])


def milliseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 10**6) // 1000
