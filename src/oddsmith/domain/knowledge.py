"""What a standing expert knows of its market. It is stored in the ledger, and is advice to its own later runs."""

from datetime import datetime
from decimal import Decimal
from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct
from msgspec.structs import force_setattr

Share = Annotated[float, Meta(ge=0, le=1)]
Advice = Literal["trade", "hold", "exit"]
_MOST_ITEMS = 12


class Wording(Struct, frozen=True):
    """A model's answer. Text that runs long is cut rather than refused, since another try would be paid for."""

    MOST_CHARACTERS: ClassVar[int] = 800

    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            value = getattr(self, name)
            if type(value) is str:  # and not a member of an enum
                force_setattr(self, name, value[: self.MOST_CHARACTERS])
            elif isinstance(value, tuple):
                items = (each[: Wording.MOST_CHARACTERS] if isinstance(each, str) else each for each in value)
                force_setattr(self, name, tuple(items)[:_MOST_ITEMS])


class Resolution(Wording, frozen=True):
    criteria: str
    source: str
    deadline: str
    ambiguities: tuple[str, ...]
    edge_cases: tuple[str, ...]
    news_query: str
    history_query: str


class BaseRate(Wording, frozen=True):
    reference_class: str
    cases: tuple[str, ...]
    caveats: str = ""
    rate: Share | None = None  # None when there is no fair comparison


class Note(Struct, frozen=True, array_like=True):
    at: datetime
    text: str


class View(Struct, frozen=True):
    """Its latest conclusion, and the market as it stood then."""

    at: datetime
    rules: str  # their hash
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
    failures: int = 0  # in a row, that were paid for
