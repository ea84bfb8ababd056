"""What the simulated venues share in how they answer."""

from collections.abc import Callable
from datetime import datetime
from typing import Any, TypeVar

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from oddsmith.sandbox.account import Received
from oddsmith.sandbox.events import Event
from oddsmith.sandbox.exchange import Exchange

T = TypeVar("T")
Json = dict[str, Any]

# What reading a request of the wrong shape, or with a number out of range, can raise.
BAD_REQUEST = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError, msgspec.DecodeError)
_ENCODER = msgspec.json.Encoder(decimal_format="number")


class ReplyError(Exception):
    """An error reply, in the venue's own shape."""

    def __init__(self, status: int, body: Json) -> None:
        super().__init__(status, body)
        self.status, self.body = status, body


def json_route(
    path: str,
    answer: Callable[[Request], Any],
    method: str = "GET",
    invalid: Callable[[], Exception] = lambda: HTTPException(400, "invalid_parameters"),
) -> Route:
    async def endpoint(request: Request) -> Response:
        if method != "GET":
            request.state.body = await request.body()
        try:
            return json_reply(answer(request))
        except BAD_REQUEST as error:
            raise invalid() from error

    return Route(path, endpoint, methods=[method])


def create_route(path: str, exchange: Exchange, answer: Callable[[Request, Received], Any], status: int) -> Route:
    """A route that creates orders. The exchange logs each request with its reply."""

    async def endpoint(request: Request) -> Response:
        with exchange.receiving(await request.body()) as received:
            try:
                reply = json_reply(answer(request, received), status)
            except ReplyError as error:
                reply = json_reply(error.body, error.status)
            received.status, received.reply = reply.status_code, bytes(reply.body).decode()
        return reply

    return Route(path, endpoint, methods=["POST"])


def json_reply(body: Any, status: int = 200) -> Response:
    return Response(_ENCODER.encode(body), status, media_type="application/json")


def name_of(market: str) -> str:
    """The venue's own ticker or slug."""
    return market.partition(":")[2]


def page_of(rows: list[T], cursor: str | None, limit: str, *, most: int) -> tuple[list[T], str]:
    if not 1 <= int(limit) <= most:
        raise HTTPException(400, "invalid_parameters")
    start = int(cursor) if cursor and cursor.isdecimal() else 0
    end = start + int(limit)
    return rows[start:end], str(end) if end < len(rows) else ""


def stamp(moment: datetime) -> str:
    return moment.isoformat().replace("+00:00", "Z")


def settlement_source(event: Event) -> str:
    return f"https://statistics.example/news/official/{event.number}"
