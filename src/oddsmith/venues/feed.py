"""One venue's socket: connected while there are markets to follow, and again whenever it is lost."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import datetime

from websockets.asyncio.client import ClientConnection, connect
from websockets.client import backoff
from websockets.exceptions import WebSocketException

from oddsmith.clock import Clock
from oddsmith.domain.books import Book, Print
from oddsmith.venues import rows
from oddsmith.venues.replica import MOST_FRAME_BYTES, Replica, Updates
from oddsmith.venues.transport import ServiceError

PACE_SECONDS = 1.0  # between rounds of commands, so that gaps cannot flood the venue
_PING_SECONDS = 10
_STEADY_SECONDS = 60  # a connection that lasted this long starts the backoff anew


async def _own_names(markets: Sequence[str]) -> dict[str, str]:
    return rows.names(markets)


class _Direct(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        """The library would follow it to any host, and take the signature along."""
        return exc


@dataclass(frozen=True)
class Socket:
    url: str
    replica: Callable[[], Replica]
    headers: Callable[[], Mapping[str, str]] = dict  # for each handshake, which is all that it can sign
    names: Callable[[Sequence[str]], Awaitable[dict[str, str]]] = _own_names

    @asynccontextmanager
    async def open(self) -> AsyncIterator[ClientConnection]:
        """Failing to connect, and losing the connection, both raise `ServiceError`."""
        try:
            async with _Direct(
                self.url,
                additional_headers=self.headers(),
                proxy=self.url.startswith("wss:") or None,
                ping_interval=_PING_SECONDS,
                close_timeout=1,
                max_size=MOST_FRAME_BYTES,
                max_queue=4,
                compression=None,  # the library inflates every frame of a read at once, whatever the queue holds
            ) as connection:
                yield connection
        except (WebSocketException, OSError, ImportError) as error:  # the last: a SOCKS proxy needs another library
            raise ServiceError(str(error) or type(error).__name__) from error


class Feed:
    def __init__(self, socket: Socket, clock: Clock, stale_seconds: float) -> None:
        self.stale_seconds = stale_seconds
        self.heard_at: datetime | None = None
        self._socket, self._clock = socket, clock
        self._replica = socket.replica()
        self._earlier_gaps = 0
        self._down = "connecting"
        self._markets: frozenset[str] = frozenset()
        self._names: dict[str, str] = {}
        self._wanted, self._stirred = asyncio.Event(), asyncio.Event()

    @property
    def gaps(self) -> int:
        return self._earlier_gaps + self._replica.gaps

    @property
    def trouble(self) -> str:
        return self._down or self._replica.trouble

    def follow(self, markets: Collection[str]) -> None:
        self._markets = frozenset(markets)
        self._wanted.set()

    def in_sync(self, market: str) -> bool:
        return market in self._replica.kept

    def is_fresh(self, market: str, share: float = 1) -> bool:
        """By the market's own last frame or audit: a connection can answer pings long after its data has stopped."""
        kept = self._replica.kept.get(market)
        return bool(kept and abs(self._clock.now() - kept.heard_at).total_seconds() <= share * self.stale_seconds)

    def book(self, market: str) -> Book | None:
        book = self._replica.kept[market].book() if self.is_fresh(market) else None
        return None if book is None or book.is_crossed else book

    def prints(self, market: str, since: datetime) -> list[Print] | None:
        return self._replica.prints(market, since) if self.is_fresh(market) else None

    def audit(self, market: str, book: Book) -> None:
        self._replica.audit(market, book)
        self._stirred.set()

    async def news(self) -> Updates:
        while not self._replica.news:
            self._stirred.clear()
            await self._stirred.wait()
        news, self._replica.news = self._replica.news, Updates()
        return news

    async def run(self) -> None:
        """The library's own loop would reuse a signature until it expired, and not pause after a short connection."""
        delays, loop = backoff(), asyncio.get_running_loop()
        while True:
            while not self._markets:
                self._wanted.clear()
                await self._wanted.wait()
            began = loop.time()
            try:
                await self._connect()
                self._reset("connecting")
            except ServiceError as error:
                self._replica.lose(self._replica.kept, "")
                self._reset(f"no socket: {str(error)[:160]}")
                delays = backoff() if loop.time() - began > _STEADY_SECONDS else delays
                await asyncio.sleep(next(delays))

    def _reset(self, why: str) -> None:
        old, self._replica = self._replica, self._socket.replica()
        self._replica.news, self._earlier_gaps, self._down = old.news, self._earlier_gaps + old.gaps, why
        self._stirred.set()

    async def _connect(self) -> None:
        """Returns once no market is wanted."""
        self._names = await self._socket.names(sorted(self._markets))
        if not self._names:
            raise ServiceError("the venue knows none of the markets")
        async with self._socket.open() as connection:
            self._down = ""
            work = (self._receive(connection), self._command(connection), self._beat(connection), self._name())
            tasks = list(map(asyncio.create_task, work))
            try:
                await next(asyncio.as_completed(tasks))
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)

    async def _receive(self, connection: ClientConnection) -> None:
        while True:
            frame = await connection.recv(decode=False)
            self.heard_at = self._clock.now()
            self._replica.take(frame, self.heard_at)
            self._stirred.set()
            if self._replica.ended:
                raise ServiceError(self._replica.ended)

    async def _command(self, connection: ClientConnection) -> None:
        while self._markets:
            for command in self._replica.commands(self._names, self._clock.now()):
                await connection.send(command)
            await asyncio.sleep(PACE_SECONDS)

    async def _beat(self, connection: ClientConnection) -> None:
        while True:
            await asyncio.sleep(_PING_SECONDS)
            if self._replica.heartbeat:
                await connection.send(self._replica.heartbeat)

    async def _name(self) -> None:
        """Apart from the commands, since names may take a slow read. A failed one is tried at the next `follow`."""
        while True:
            await self._wanted.wait()
            self._wanted.clear()
            with suppress(ServiceError):
                self._names = await self._socket.names(sorted(self._markets))
