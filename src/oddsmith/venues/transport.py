"""The one way to call an HTTP service: rate limit, deadline, size limit, and retries for reads only."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import TypeVar

import httpx2
import msgspec
import tenacity
from aiolimiter import AsyncLimiter

from oddsmith.clock import Clock
from oddsmith.errors import OddsmithError, excerpt
from oddsmith.venues.intake import ExcessError, Intake

T = TypeVar("T")
Query = Mapping[str, str | int | Sequence[str]]
_Wait = Callable[[tenacity.RetryCallState], float]

ATTEMPTS = 4
DEADLINE_SECONDS = 60
WRITE_SECONDS = 15
MAX_REPLY_BYTES = 128 * 2**20
NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError)
_ERROR_BYTES = 2000
_ERROR_CODE = re.compile(rb'"code" *: *"([\w .-]{1,60})"')
_ESCAPES = re.compile(
    rb"(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f]\w\w", re.IGNORECASE
)  # sound ones, or half a pair
_JSON = msgspec.json.Encoder(decimal_format="number")
_BACKOFF = tenacity.wait_random_exponential(multiplier=0.25, max=8)


class ServiceError(OddsmithError):
    """A service is down, refuses us, or no longer has the shape that we know."""

    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        code: str = "",
        retry_after: float | None = None,
        sent: bool = True,
        body: bytes = b"",
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code  # the service's own name for the error
        self.retry_after = retry_after  # None when another try cannot help
        self.sent = sent  # False only when the request surely never left
        self.body = body  # the start of it; it may echo a key, so it is for decoding and never for showing

    @property
    def may_be_billed(self) -> bool:
        return self.sent and not (self.status and is_turned_away(self.status))


def is_turned_away(status: int) -> bool:
    """Whether a service that answers so surely did no work. A gateway's error or a timeout may come after it."""
    return status in (503, 529) or (status < 500 and status != 408)


@dataclass(frozen=True)
class Reply:
    origin: str
    body: bytearray
    seen_at: datetime
    date: str = ""  # by the server's clock

    def clock_error(self, now: datetime) -> float | None:
        """Seconds by which this machine's clock is surely ahead of the server's, or if negative, behind it."""
        try:
            theirs = parsedate_to_datetime(self.date)
        except (ValueError, OverflowError):
            return None
        # The header is cut to the second, and was written somewhere between the asking and the answer.
        theirs = theirs.replace(tzinfo=theirs.tzinfo or UTC)
        return max(0, (self.seen_at - theirs).total_seconds() - 1) + min(0, (now - theirs).total_seconds())

    def decode(self, shape: type[T]) -> T:
        try:
            return msgspec.json.decode(self.body, type=shape, strict=False)
        except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError) as error:
            # Text that was cut in the middle of an emoji would otherwise cost the whole page.
            if "escape" in str(error) or "surrogate" in str(error):
                whole = _ESCAPES.sub(lambda found: found[1] or b"?", self.body)
                if whole != self.body:
                    return Reply(self.origin, bytearray(whole), self.seen_at).decode(shape)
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
        burst: int | None = None,
        headers: Mapping[str, str] | None = None,
        sign: Callable[[str, str], Mapping[str, str]] = lambda method, path: {},
        throttle_pause: float = 1,
        most_bytes: int = MAX_REPLY_BYTES,
    ) -> None:
        """`sign` gives the headers for each attempt. `throttle_pause` is the wait after a 429 that names none."""
        self.name = name
        self.base_url = base_url.rstrip("/")
        self.clock = clock
        self._client = client
        self._limiter = AsyncLimiter(burst, burst / per_second) if burst else AsyncLimiter(per_second, 1)
        self._headers = headers or {}
        self._sign = sign
        self._throttle_pause = throttle_pause
        self._intake = Intake(most_bytes)

    async def read(self, path: str, query: Query | None = None, *, body: object = None, paid: bool = False) -> Reply:
        """GET, or POST when a read takes its arguments as a `body`. The deadline covers waits and every attempt.

        A `paid` read that may have been billed is not tried again.
        """

        def may_retry(error: BaseException) -> bool:
            if not isinstance(error, ServiceError) or error.retry_after is None:
                return False
            return not (paid and error.may_be_billed)

        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(may_retry),
            wait=no_sooner_than_asked(_BACKOFF),
            stop=tenacity.stop_after_attempt(ATTEMPTS) | tenacity.stop_before_delay(DEADLINE_SECONDS),
            reraise=True,
        )
        return await self._within(
            DEADLINE_SECONDS, path, retrying(self._attempt, "GET" if body is None else "POST", path, query, body)
        )

    async def write(
        self,
        method: str,
        path: str,
        query: Query | None = None,
        *,
        body: object = None,
        headers: Mapping[str, str] | None = None,
    ) -> Reply:
        """Exactly one attempt. A write that failed may still have happened, so it is never repeated here."""
        return await self._within(WRITE_SECONDS, path, self._attempt(method, path, query, body, headers))

    async def find(self, path: str, query: Query | None = None) -> Reply | None:
        """Like `read`, with None for "not found"."""
        try:
            return await self.read(path, query)
        except ServiceError as error:
            if error.status == httpx2.codes.NOT_FOUND:
                return None
            raise

    async def _within(self, seconds: float, path: str, call: Awaitable[Reply]) -> Reply:
        try:
            async with asyncio.timeout(seconds):
                return await call
        except TimeoutError:
            raise ServiceError(f"{self.name} {path} gave no answer within {seconds} s", retry_after=0) from None

    async def _attempt(
        self, method: str, path: str, query: Query | None, body: object, more: Mapping[str, str] | None = None
    ) -> Reply:
        origin, url = f"{self.name} {path}", self.base_url + path
        await self._limiter.acquire()
        asked_at = self.clock.now()
        headers = {**self._headers, **(more or {}), **self._sign(method, path)}
        payload = None if body is None else _JSON.encode(body)
        if payload:
            headers["Content-Type"] = "application/json"
        try:
            async with self._client.stream(
                method, url, params=query, content=payload, headers=headers, timeout=20
            ) as response:
                content = await self._intake.receive(response)
        except ExcessError as error:
            raise ServiceError(f"{origin} {error}") from None
        except httpx2.InvalidURL as error:  # a cursor, an id or a redirect that the service itself gave
            raise ServiceError(f"{origin[:200]} leads to an invalid address") from error
        except httpx2.RequestError as error:
            sent = not isinstance(error, NEVER_SENT)
            cause = str(error) or type(error).__name__
            raise ServiceError(f"{origin} cannot be reached: {excerpt(cause)}", retry_after=0, sent=sent) from error
        if not response.is_success:
            raise self._refusal(origin, response, bytes(content[:_ERROR_BYTES]))
        # A reply from a shared cache is as old as the cache says.
        seen_at = asked_at - timedelta(seconds=_seconds(response, "Age"))
        return Reply(origin, content, seen_at, response.headers.get("Date", ""))

    def _refusal(self, origin: str, response: httpx2.Response, body: bytes) -> ServiceError:
        status, pause = response.status_code, float(_seconds(response, "Retry-After"))
        code = found[1].decode() if (found := _ERROR_CODE.search(body)) else ""
        if status == httpx2.codes.TOO_MANY_REQUESTS:
            # Jupiter gives the epoch second at which its sliding minute frees a slot.
            freed_in = _seconds(response, "X-RateLimit-Reset") + 1 - self.clock.now().timestamp()
            pause = max(pause, freed_in if 0 < freed_in <= 61 else self._throttle_pause)
        return ServiceError(
            f"{origin} answered {status} {code or httpx2.codes.get_reason_phrase(status)}".strip(),
            status=status,
            code=code,
            retry_after=pause if status in (408, 429) or status >= 500 else None,
            body=body,
        )


def wrong_clock(error: float) -> str:
    return f"this machine's clock is {abs(error):.0f} s {'ahead of' if error > 0 else 'behind'} the venue's"


def _seconds(response: httpx2.Response, header: str) -> int:
    value = response.headers.get(header, "")
    return int(value[:10]) if value.isdecimal() else 0


def no_sooner_than_asked(backoff: _Wait) -> _Wait:
    """The longer of the backoff and the last error's `retry_after`."""

    def pause(attempt: tenacity.RetryCallState) -> float:
        error = attempt.outcome.exception() if attempt.outcome else None
        return max(backoff(attempt), getattr(error, "retry_after", 0))

    return pause
