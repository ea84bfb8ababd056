"""The one way to read an HTTP service: rate limit, deadline, size limit and retries.

There is no way to write here. An order must be sent exactly once, so it can never share this retry loop.
"""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TypeVar

import httpx2
import msgspec
import tenacity
from aiolimiter import AsyncLimiter

from oddsmith.clock import Clock
from oddsmith.errors import OddsmithError

T = TypeVar("T")
Query = Mapping[str, str | int | Sequence[str]]

ATTEMPTS = 4
DEADLINE_SECONDS = 60
MAX_REPLY_BYTES = 128 * 2**20
_BACKOFF = tenacity.wait_random_exponential(multiplier=0.25, max=8)


class ServiceError(OddsmithError):
    """A service is down, refuses us, or no longer has the shape that we know."""

    def __init__(self, message: str, *, status: int | None = None, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after  # None when another try cannot help


@dataclass(frozen=True)
class Reply:
    origin: str
    body: bytearray
    seen_at: datetime

    def decode(self, shape: type[T]) -> T:
        try:
            return msgspec.json.decode(self.body, type=shape, strict=False)
        except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError) as error:
            raise ServiceError(f"{self.origin} has an unexpected shape: {error}") from error


class Service:
    def __init__(
        self,
        name: str,
        base_url: str,
        client: httpx2.AsyncClient,
        clock: Clock,
        *,
        per_second: float,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self.name = name
        self.base_url = base_url.rstrip("/")
        self.clock = clock
        self._client = client
        self._limiter = AsyncLimiter(per_second, 1)
        self._headers = headers

    async def read(self, path: str, query: Query | None = None, *, body: object = None) -> Reply:
        """GET, or POST when a read takes its arguments as a `body`. The deadline covers waits and every attempt."""
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(lambda error: getattr(error, "retry_after", None) is not None),
            wait=_pause,
            stop=tenacity.stop_after_attempt(ATTEMPTS) | tenacity.stop_before_delay(DEADLINE_SECONDS),
            reraise=True,
        )
        try:
            async with asyncio.timeout(DEADLINE_SECONDS):
                reply: Reply = await retrying(self._attempt, path, query, body)
        except TimeoutError:
            message = f"{self.name} {path} gave no answer within {DEADLINE_SECONDS} s"
            raise ServiceError(message, retry_after=0) from None
        return reply

    async def find(self, path: str, query: Query | None = None) -> Reply | None:
        """Like `read`, with None for "not found"."""
        try:
            return await self.read(path, query)
        except ServiceError as error:
            if error.status == httpx2.codes.NOT_FOUND:
                return None
            raise

    async def _attempt(self, path: str, query: Query | None, body: object) -> Reply:
        origin = f"{self.name} {path}"
        await self._limiter.acquire()
        asked_at = self.clock.now()
        method = "GET" if body is None else "POST"
        content = bytearray()
        try:
            async with self._client.stream(
                method, self.base_url + path, params=query, json=body, headers=self._headers, timeout=20
            ) as response:
                async for chunk in response.aiter_bytes():
                    content += chunk
                    if len(content) > MAX_REPLY_BYTES:
                        raise ServiceError(f"{origin} sent more than {MAX_REPLY_BYTES >> 20} MiB")
        except httpx2.RequestError as error:
            cause = str(error) or type(error).__name__
            raise ServiceError(f"{origin} cannot be reached: {cause}", retry_after=0) from error
        status = response.status_code
        if not response.is_success:
            passing = status in (408, 429) or status >= 500
            raise ServiceError(
                f"{origin} answered {status} {response.reason_phrase}",
                status=status,
                retry_after=_seconds(response, "Retry-After") if passing else None,
            )
        # A reply from a shared cache is as old as the cache says.
        return Reply(origin, content, asked_at - timedelta(seconds=_seconds(response, "Age")))


def _seconds(response: httpx2.Response, header: str) -> int:
    value = response.headers.get(header, "")
    return int(value[:9]) if value.isdecimal() else 0


def _pause(attempt: tenacity.RetryCallState) -> float:
    error = attempt.outcome.exception() if attempt.outcome else None
    return max(_BACKOFF(attempt), getattr(error, "retry_after", 0))
