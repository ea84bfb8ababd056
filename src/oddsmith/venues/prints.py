"""Reading a list of public trades, which a venue pages newest first."""

from collections.abc import Callable, Sequence
from contextlib import aclosing
from datetime import datetime
from typing import NamedTuple

from oddsmith.domain.books import Print
from oddsmith.domain.refusals import Reason, Refusal
from oddsmith.venues import rows
from oddsmith.venues.transport import Query, Reply, Service, ServiceError

PAGE_SIZE = 1000
_MOST_PAGES = 20


class PrintsPage(NamedTuple):
    prints: Sequence[Print]
    cursor: str | None


async def read_prints(
    service: Service, path: str, query: Query, decode: Callable[[Reply], PrintsPage], market: str, since: datetime
) -> list[Print] | Refusal:
    """All of one market's trades from `since` on, oldest first, or a refusal: never some of them."""
    found: dict[str, Print] = {}
    try:
        async with aclosing(rows.pages(service, path, {**query, "limit": PAGE_SIZE}, decode)) as pages:
            for _ in range(_MOST_PAGES):
                page = await anext(pages)
                found |= {each.id: each for each in page.prints if each.at >= since}
                if not page.cursor or any(each.at < since for each in page.prints):
                    return sorted(found.values(), key=lambda each: each.at, reverse=True)[::-1]  # ties too
    except (ValueError, ArithmeticError) as error:
        return Refusal(market, Reason.MALFORMED, str(error)[:200])
    except ServiceError as error:
        if error.status is None:  # the venue itself is out of reach
            raise
        return Refusal(market, Reason.VENUE_UNAVAILABLE, str(error))
    return Refusal(market, Reason.UNREADABLE, f"it has had over {_MOST_PAGES * PAGE_SIZE:,} trades since {since:%H:%M}")
