"""What a standing expert knows of its market. It is stored in the ledger, and is advice to its own later runs."""

from datetime import datetime
from decimal import Decimal
from typing import Annotated, Literal

from msgspec import Meta, Struct

Line = Annotated[str, Meta(max_length=600)]
Lines = Annotated[tuple[Line, ...], Meta(max_length=6)]
Share = Annotated[float, Meta(ge=0, le=1)]
Advice = Literal["trade", "hold", "exit"]


class Resolution(Struct, frozen=True):
    criteria: Line
    source: Line
    deadline: Line
    ambiguities: Lines
    edge_cases: Lines
    news_query: Line
    history_query: Line


class BaseRate(Struct, frozen=True):
    reference_class: Line
    cases: Lines
    caveats: Line = ""
    rate: Share | None = None  # None when there is no fair comparison


class Note(Struct, frozen=True, array_like=True):
    at: datetime
    text: str


class View(Struct, frozen=True):
    """Its latest conclusion, and the market as it stood then."""

    at: datetime
    mid: Decimal | None
    probability: Decimal
    advice: Advice
    brief: str


class Knowledge(Struct, frozen=True, kw_only=True):
    rules: str = ""  # hash of those that `resolution` read
    resolution: Resolution | None = None
    base_rate: BaseRate | None = None
    base_rate_at: datetime | None = None
    view: View | None = None
    notes: tuple[Note, ...] = ()
    sources: tuple[str, ...] = ()  # short hashes of the texts that it has seen
    looked_at: datetime | None = None  # for new sources
    chased: tuple[datetime, ...] = ()  # when a price move last woke it
    failed_at: datetime | None = None
