"""What the simulated venues share in how they answer."""

from collections.abc import Callable
from datetime import datetime
from typing import Any, TypeVar

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from oddsmith.sandbox.world import Event

T = TypeVar("T")
Json = dict[str, Any]


def json_route(path: str, answer: Callable[[Request], Any]) -> Route:
    async def endpoint(request: Request) -> Response:
        try:
            return Response(msgspec.json.encode(answer(request)), media_type="application/json")
        except (KeyError, ValueError) as error:
            raise HTTPException(400, "invalid_parameters") from error

    return Route(path, endpoint)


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
