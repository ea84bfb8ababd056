"""Paging, batching and decoding row by row, so that one malformed market never costs the rest."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol, TypeVar
from urllib.parse import quote

import msgspec
from msgspec import Raw

from oddsmith.domain.refusals import Reason, Refusal
from oddsmith.tasks import together
from oddsmith.venues.transport import Query, Reply, Service, ServiceError

T = TypeVar("T")
R = TypeVar("R")

MAX_PAGES = 5000  # of a catalog, which is stored page by page
MOST_KEPT_PAGES = 200  # of any other list
_FAILURES_IN_A_ROW = 3  # then it is the venue that fails, not a market


class Paged(Protocol):
    @property
    def cursor(self) -> str | None: ...


P = TypeVar("P", bound=Paged)


async def pages(
    service: Service,
    path: str,
    query: Query,
    decode: Callable[[Reply], P],
    *,
    cursor_name: str = "cursor",
    most: int = MAX_PAGES,
) -> AsyncGenerator[P]:
    """Paging ends on an empty cursor, not on an empty page."""
    seen: set[str] = set()
    while True:
        page = decode(await service.read(path, query))
        if page.cursor in seen or len(seen) >= most:
            raise ServiceError(f"{service.name} {path} repeats its pages or never ends")
        yield page
        if not page.cursor:
            return
        seen.add(page.cursor)
        query = {**query, cursor_name: page.cursor}


async def in_batches(
    keys: Iterable[str], size: int, read: Callable[[list[str]], Awaitable[Mapping[str, T]]]
) -> dict[str, T]:
    unique = list(dict.fromkeys(keys))
    replies = await together(read(unique[start : start + size]) for start in range(0, len(unique), size))
    return {key: value for reply in replies for key, value in reply.items()}


async def one_by_one(service: Service, path: str, markets: Iterable[str]) -> dict[str, Reply | Refusal | None]:
    """A read for each market, in turn, so that none spends its deadline in the queue. None is "not found"."""
    found: dict[str, Reply | Refusal | None] = {}
    failures: list[ServiceError] = []  # since the last answer
    for market in dict.fromkeys(markets):
        if len(failures) < _FAILURES_IN_A_ROW:
            try:
                found[market], failures = await service.find(path.format(quote(name(market), safe=""))), []
                continue
            except ServiceError as error:
                failures.append(error)
        found[market] = Refusal(market, Reason.VENUE_UNAVAILABLE, str(failures[-1]))
    venue_failed = failures and (len(failures) == _FAILURES_IN_A_ROW or failures[-1].status is None)
    if venue_failed and all(isinstance(each, Refusal) for each in found.values()):
        raise failures[-1]
    return found


def decode_reply(reply: Reply, shape: type[T]) -> T:
    """A reply about one market is one row: a bad one is that market's fault, not the venue's."""
    return decode_row(Raw(reply.body), shape)


def decode_row(raw: Raw, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(raw, type=shape, strict=False)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def good_rows(raws: Iterable[Raw], shape: type[T]) -> list[T]:
    rows = []
    for raw in raws:
        try:
            rows.append(decode_row(raw, shape))
        except ValueError:
            continue
    return rows


def keyed(raws: Iterable[Raw], field: str) -> dict[str, Raw]:
    """Rows by their id, still undecoded. A row with no id belongs to nobody and is dropped."""
    return {str(row.key): raw for raw in raws for row in good_rows([raw], _key_shape(field))}


@cache
def _key_shape(field: str) -> Any:
    return msgspec.defstruct("Keyed", [("key", str | int)], rename={"key": field})


def converted(market: str, raw: R | Refusal | None, convert: Callable[[R], T]) -> T | Refusal:
    if isinstance(raw, Refusal):
        return raw
    if raw is None:
        return Refusal(market, Reason.UNREADABLE, "the venue does not list it")
    try:
        return convert(raw)
    except (ValueError, ArithmeticError) as error:
        return Refusal(market, Reason.MALFORMED, str(error)[:200])


@dataclass(frozen=True)
class Events:
    events: list[Any]
    cursor: str | None
    malformed: int  # markets


def decode_events(page: Any, event: Any, market: Any, reply: Reply) -> Events:
    """Decode a page of events with their markets nested. `page` and `event` are generic in what they hold.

    A clean page decodes in one pass, and only one with a bad row pays to be taken apart.
    """
    try:
        clean = reply.decode(page[event[market]])
        return Events(clean.events, clean.cursor, 0)
    except ServiceError:
        loose = reply.decode(page[Raw])
    events, malformed = [], 0
    for raw in loose.events:
        try:
            decoded = decode_row(raw, event[Raw])
        except ValueError:
            malformed += max(1, sum(len(each.markets) for each in good_rows([raw], _AnyEvent)))
            continue
        markets = good_rows(decoded.markets or (), market)
        malformed += len(decoded.markets or ()) - len(markets)
        events.append(msgspec.structs.replace(decoded, markets=markets))
    return Events(events, loose.cursor, malformed)


class _AnyEvent(msgspec.Struct):
    markets: list[Raw]


@contextmanager
def understood(venue: str) -> Iterator[None]:
    """Around the conversion of account rows, where one bad row fails the whole reading."""
    try:
        yield
    except (ValueError, ArithmeticError) as error:
        raise ServiceError(f"{venue} reports something about the account that cannot be right: {error}") from error


def name(market: str) -> str:
    """A market's name at its venue."""
    return market.partition(":")[2]


def names(markets: Sequence[str]) -> dict[str, str]:
    return {market: name(market) for market in markets}
