"""What the engine may ask of a venue. Reading needs no credential, and nothing here can trade."""

import re
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple, Protocol, runtime_checkable

from oddsmith.domain.books import Book, Print
from oddsmith.domain.markets import Market, PricePoint, State
from oddsmith.domain.refusals import Refusal
from oddsmith.errors import InputError

if TYPE_CHECKING:
    from oddsmith.venues.transport import Reply

VENUES = ("kalshi", "polymarket", "polymarket-us", "jupiter")
JUPITER_CREDIT = "Powered by Jupiter"  # its licence asks for this wherever its data is shown


class EventListing(NamedTuple):
    event: str
    title: str
    category: str
    tags: str  # lower case, as |one|two|
    underlying: str
    exclusive: bool
    series: str | None = None  # the venue's own name for it


class Listing(NamedTuple):
    """A market as a catalog shows it. Its floats only screen and rank: no order is ever priced from them."""

    market: str
    event: str
    question: str
    open: bool
    yes_bid: float | None
    yes_ask: float | None
    bid_size: float | None  # None where only the book can tell
    ask_size: float | None
    volume_24h: float
    fee_rate: float | None
    settles_at: float | None  # epoch seconds, as is `starts_at`
    starts_at: float | None  # of a game
    price_bet: bool
    ladder: str | None  # shared by markets of the event that differ only in a threshold
    rung: float | None  # the higher, the harder to reach
    volume_listed: bool = True  # if not, `volume_24h` is 0 for ranking's sake, and unknown
    movement: float | None = None  # of the YES price in 24 hours
    open_interest: float | None = None  # contracts


@dataclass
class CatalogPage:
    events: list[EventListing] = field(default_factory=list)
    markets: list[Listing] = field(default_factory=list)
    malformed: int = 0
    left_out: str = ""  # on the last page of a sweep that was cut short


class VenueReader(Protocol):
    """Batched reads answer for every market asked. One bad row is a refusal; a bad venue raises `ServiceError`."""

    name: str
    play_money: bool  # forecasts against such prices never count
    batches_books: bool  # if not, each book costs a slow request of its own

    async def probe(self) -> "Reply":
        """The cheapest read that the venue has."""

    def catalog(self) -> AsyncIterator[CatalogPage]: ...

    async def states(self, markets: Sequence[str]) -> dict[str, State | Refusal]: ...

    async def markets(self, markets: Sequence[str]) -> dict[str, Market | Refusal]: ...

    async def books(self, markets: Sequence[str]) -> dict[str, Book | Refusal]: ...

    async def history(self, market: str, days: int) -> list[PricePoint]: ...


@runtime_checkable
class PrintReader(Protocol):
    async def prints(self, since: Mapping[str, datetime]) -> dict[str, list[Print] | Refusal]:
        """Each market's trades from its moment on, oldest first."""


def credit_for(shown: object) -> str:
    """What must be said beside these values, if any of them names a market or a venue that asks for it."""
    return JUPITER_CREDIT if re.search(r"""['"]jupiter\b""", repr(shown)) else ""


def tag_list(*tags: str | None) -> str:
    return "".join(f"|{tag.lower()}" for tag in tags if tag) + "|"


_RELAYED = re.compile(r"jupiter:(?P<event>event-)?POLY-(?P<number>\d+)(?:-\d+)?")


def behind(name: str) -> str | None:
    """The Polymarket market or event that a Jupiter one relays."""
    found = _RELAYED.fullmatch(name)
    return found and f"polymarket:{found['event'] or ''}{found['number']}"


def venue_name(text: str) -> str:
    if text.strip().lower() not in VENUES:
        raise InputError(f"there is no venue {text!r}; there are: {', '.join(VENUES)}")
    return text.strip().lower()


def market_id(text: str) -> str:
    """A market's id as a person may type it, made exact."""
    venue, _, name = text.strip().partition(":")
    if not re.fullmatch(r"[^\s,/]{1,200}", name) or not name.isprintable():
        raise InputError(f"{text!r} is not a market; write it as `oddsmith scan` does, such as kalshi:TICKER")
    return spelled(venue_name(venue), name)


def spelled(venue: str, name: str) -> str:
    """A market's id, in the letter case that its venue uses."""
    return f"{venue}:{name.upper() if venue in ('kalshi', 'jupiter') else name.lower()}"
