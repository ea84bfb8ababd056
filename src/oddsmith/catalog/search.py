"""What a search asks for, and what it gives. None of this needs the index, or numpy."""

from datetime import datetime
from typing import Literal, get_args

from msgspec import Struct

from oddsmith.catalog.store import Catalog
from oddsmith.domain.money import require_between
from oddsmith.venues.protocol import VENUES, Listing

Sort = Literal["relevance", "volume", "movement", "expiry", "spread", "depth", "interest", "score"]

_MOST_CHARACTERS = 300
RANGES = {  # each number runs from 0 to this
    **dict.fromkeys(("min_move", "max_spread", "min_price", "max_price"), 1),
    **dict.fromkeys(("min_volume", "max_volume", "min_depth", "min_interest", "max_age_minutes"), 10**12),
    **dict.fromkeys(("min_days", "max_days"), 100_000),
}


# The docstring is read by models, as the description of a tool's arguments.
class Search(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """All words of text must appear. Price (mid), spread and move are 0-1; volume and move cover 24 h; depth is
    dollars at the touch; days run to settlement. A filter drops markets that lack its value."""

    text: str = ""
    venue: str = ""
    category: str = ""
    tag: str = ""
    event: str = ""
    series: str = ""
    min_volume: float | None = None
    max_volume: float | None = None
    min_move: float | None = None
    max_spread: float | None = None
    min_depth: float | None = None
    min_interest: float | None = None
    min_price: float | None = None
    max_price: float | None = None
    min_days: float | None = None
    max_days: float | None = None
    max_age_minutes: float | None = None
    sort: Sort | None = None

    def __post_init__(self) -> None:
        for name in ("text", "venue", "category", "tag", "event", "series"):
            if len(getattr(self, name)) > _MOST_CHARACTERS:
                raise ValueError(f"{name} must be at most {_MOST_CHARACTERS} characters")
        if self.venue.strip().lower() not in ("", *VENUES):
            raise ValueError(f"venue must be one of {', '.join(VENUES)}, not {self.venue!r}")
        if self.sort not in (None, *get_args(Sort)):
            raise ValueError(f"sort must be one of {', '.join(get_args(Sort))}, not {self.sort!r}")
        for name, high in RANGES.items():
            require_between(name, getattr(self, name), 0, high)
        for name in ("volume", "price", "days"):
            least, most = getattr(self, f"min_{name}"), getattr(self, f"max_{name}")
            if least is not None and most is not None and least > most:
                raise ValueError(f"min_{name} ({least:g}) is above max_{name} ({most:g})")


class Row(Struct, frozen=True):
    """A market as it was listed. None is what the venue does not give."""

    market: str
    question: str
    event: str
    series: str | None
    category: str
    yes_bid: float | None
    yes_ask: float | None
    volume_24h: float | None
    movement: float | None
    depth: float | None
    open_interest: float | None
    days: float | None
    age_minutes: float


class Facets(Struct, frozen=True):
    """Markets counted by each label, most first. A market has several tags, and may have no series or category."""

    total: int
    venues: dict[str, int]
    categories: dict[str, int]
    tags: dict[str, int]
    series: dict[str, int]
    windows: dict[str, int]  # in order of time, and then `other`


def row_of(catalog: Catalog, listing: Listing, now: datetime) -> Row:
    event, bid, ask, depth = catalog.events[listing.event], listing.yes_bid, listing.yes_ask, None
    if bid and ask and listing.bid_size is not None and listing.ask_size is not None:
        depth = min(ask * listing.ask_size, (1 - bid) * listing.bid_size)
    return Row(
        market=listing.market,
        question=listing.question,
        event=listing.event,
        series=event.series,
        category=event.category,
        yes_bid=bid,
        yes_ask=ask,
        volume_24h=round(listing.volume_24h, 2) if listing.volume_listed else None,
        movement=_rounded(listing.movement, 5),
        depth=_rounded(depth, 2),
        open_interest=listing.open_interest,
        days=None if listing.settles_at is None else round((listing.settles_at - now.timestamp()) / 86400, 3),
        age_minutes=round(age_minutes(catalog, now), 1),
    )


def age_minutes(catalog: Catalog, now: datetime) -> float:
    """Counted from the start of the sweep, so no quote is older."""
    return max(0.0, (now - catalog.swept_at).total_seconds() / 60)


def _rounded(value: float | None, places: int) -> float | None:
    return None if value is None else round(value, places) + 0.0  # never -0.0
