"""What the tape holds. These shapes, and the values inside them, are a stored format: add optional fields only."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from oddsmith.catalog.packing import rows_of
from oddsmith.catalog.store import Catalog
from oddsmith.domain.books import Book, Print
from oddsmith.domain.markets import Market, State
from oddsmith.domain.refusals import Refusal
from oddsmith.venues.hub import Sight, Snapshot
from oddsmith.venues.protocol import EventListing, Listing

T = TypeVar("T")
StepName = Literal["watch", "mark", "sample", "code", "trade", "pull"]
Kind = Sight | Literal["step", "end", "sweep"]


class Step(Struct, frozen=True):
    """The engine began this part of a cycle. Steps may overlap, so its readings and its end carry its id."""

    id: int
    name: StepName
    funds: tuple[str, ...]
    venue: str | None
    sweeps: tuple[str, ...]  # the catalogs that it had
    entries: int  # in the ledger by then
    play_money: tuple[str, ...] = ()  # venues


class Seen(Struct, Generic[T], frozen=True):
    """One batched reading."""

    found: dict[str, T]
    refused: dict[str, Refusal]
    step: int = 0  # that made it, if any
    entries: int = 0  # in the ledger when it came back to that step


class Sweep(Struct, frozen=True):
    """A catalog. Each part is a run of rows, turned into named columns and packed."""

    venue: str
    id: str
    events: list[bytes]
    markets: list[bytes]

    def event_listings(self) -> Iterator[EventListing]:
        return map(EventListing._make, rows_of(self.events, EventListing._fields))

    def listings(self) -> Iterator[Listing]:
        return map(Listing._make, rows_of(self.markets, Listing._fields))


class Frame(NamedTuple):
    at: datetime
    kind: Kind
    value: Any


SHAPES: dict[Kind, Any] = {
    "step": Step,
    "end": int,
    "sweep": Sweep,
    "states": Seen[State],
    "markets": Seen[Market],
    "books": Seen[Book],
    "snapshots": Seen[Snapshot],
    "prints": Seen[list[Print]],
}


def seen_of(reading: Mapping[str, Any], step: int, entries: int) -> Seen[Any]:
    refused = {key: each for key, each in reading.items() if isinstance(each, Refusal)}
    return Seen(
        {key: _without_rules(each) for key, each in reading.items() if key not in refused}, refused, step, entries
    )


def sweep_of(catalog: Catalog) -> Sweep:
    return Sweep(catalog.venue, catalog.sweep, catalog.parts("events"), catalog.parts("markets"))


def _without_rules(value: object) -> object:
    """They are most of a market's bytes, and no decision of code reads them."""
    if isinstance(value, Snapshot):
        return Snapshot(replace(value.market, rules=""), value.book)
    return replace(value, rules="") if isinstance(value, Market) else value
