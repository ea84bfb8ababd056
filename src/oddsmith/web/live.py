"""Server-sent events: that the ledger grew and, for the trail, by what."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from sse_starlette import EventSourceResponse, ServerSentEvent
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request

from oddsmith.errors import OddsmithError
from oddsmith.ledger.browsing import Choice
from oddsmith.reports.trail import trail
from oddsmith.venues.protocol import credit_for
from oddsmith.web.pages.record import choice_of
from oddsmith.web.site import Site, number_of, rendered, text_of

_POLL_SECONDS = 0.5
_MOST_LINES = 200  # in one event; a page keeps no more than that


def events(site: Site, request: Request) -> EventSourceResponse:
    """Each event's id is the ledger's length, so a browser that reconnects misses nothing."""
    after = number_of("place", request.headers.get("last-event-id") or text_of(request, "after"))
    wanted = choice_of(text_of(request, "topic"), text_of(request, "fund")) if text_of(request, "lines") else None

    async def stream() -> AsyncIterator[ServerSentEvent]:
        seen = after
        while not site.stopping.is_set():
            with suppress(OddsmithError):  # the database may come back
                seen, news = await run_in_threadpool(_news, site, wanted, seen)
                for event in news:
                    yield event
            await asyncio.sleep(_POLL_SECONDS)

    return EventSourceResponse(stream(), send_timeout=30)


def _news(site: Site, wanted: Choice | None, seen: int) -> tuple[int, list[ServerSentEvent]]:
    with site.runtime.ledger.read() as reading:
        head = reading.head().entries
        page = trail(reading, wanted, _MOST_LINES, after=seen) if wanted and head > seen else None
    news = []
    if page and page.rows:
        news.append(ServerSentEvent(rendered("lines", {"lines": page}), event="lines", id=str(head)))
        news += [ServerSentEvent(credit, event="credit") for credit in [credit_for(page)] if credit]
    if head != seen:
        news.append(ServerSentEvent(f"{head:,}", event="grew", id=str(head)))
    return head, news
