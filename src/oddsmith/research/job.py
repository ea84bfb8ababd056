"""What research is given and what it gives back. A job is serialisable and names no local file."""

from datetime import datetime
from decimal import Decimal
from typing import Annotated, Literal, Protocol

from msgspec import Meta, Struct

from oddsmith.domain.books import Touch
from oddsmith.domain.forecasts import Estimate, Payer, Rationale
from oddsmith.domain.markets import Market
from oddsmith.domain.refusals import Refusal


class Solo(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How one researcher works: the `[solo]` table of a playbook."""

    show_price: bool = False
    runs: Annotated[int, Meta(ge=1, le=9)] = 1  # more than one makes an ensemble
    searches: Annotated[int, Meta(ge=0, le=20)] = 3
    page_reads: Annotated[int, Meta(ge=0, le=20)] = 3
    repairs: Annotated[int, Meta(ge=0, le=3)] = 3
    max_tokens: Annotated[int, Meta(ge=64, le=64_000)] = 6000  # of each reply


Calls = Annotated[int, Meta(ge=0, le=200)]
Seconds = Annotated[float, Meta(ge=1, le=7200)]


class ToolBudgets(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How often each tool may be called in one run."""

    facets: Calls = 3
    discover: Calls = 10
    family: Calls = 6
    markets: Calls = 10
    history: Calls = 6
    preview: Calls = 6
    search: Calls = 8
    read_page: Calls = 6
    note: Calls = 5
    believe: Calls = 8
    plan_next: Calls = 2
    skill: Calls = 3


class Analyst(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How an agent works over a whole portfolio: the `[analyst]` table of a playbook."""

    tools: ToolBudgets = ToolBudgets()
    rounds: Calls = 14  # of tool calls, before it must answer
    seconds: Seconds = 900.0
    catalog_rounds: Calls = 5
    catalog_seconds: Seconds = 180.0
    repairs: Annotated[int, Meta(ge=0, le=3)] = 3
    max_tokens: Annotated[int, Meta(ge=64, le=64_000)] = 8000
    least_markets: Calls = 3  # whose rules it must have read, for a plan that changes nothing
    least_searches: Calls = 1
    pass_edge: Annotated[float, Meta(ge=0, le=1)] = 0.02  # at which a pass for "no edge" is sent back
    any_page: bool = False  # whether it may read and cite addresses that it found by other means


Role = Literal["resolution", "evidence", "history", "aggregator"]
LONGEST = 10**6  # of an expert's waits, in their own units


class Expert(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How a standing panel works: the `[expert]` table of a playbook."""

    models: dict[Role | Literal["specialist"], str] = {}  # in place of the playbook's
    show_price: bool = False
    searches: Annotated[int, Meta(ge=0, le=20)] = 2  # like the next three, for each role that may make them
    page_reads: Annotated[int, Meta(ge=0, le=20)] = 2
    post_searches: Annotated[int, Meta(ge=0, le=20)] = 1
    repairs: Annotated[int, Meta(ge=0, le=3)] = 2
    max_tokens: Annotated[int, Meta(ge=64, le=64_000)] = 4000
    reuse: bool = True  # false has every role think on every tick
    price_move: Annotated[float, Meta(gt=0, le=1)] = 0.03
    source_minutes: Annotated[float, Meta(ge=1, le=LONGEST)] = 60.0
    max_age_hours: Annotated[float, Meta(gt=0, le=LONGEST)] = 6.0
    base_rate_hours: Annotated[float, Meta(gt=0, le=LONGEST)] = 24.0


class Subject(Struct, frozen=True):
    market: Market
    touch: Touch | None


class Job(Struct, frozen=True, kw_only=True, tag=True):
    """One playbook's research on one event."""

    payer: Payer
    model: str
    prompt: str
    solo: Solo
    at: datetime
    subjects: tuple[Subject, ...]  # each gets an estimate or a refusal
    related: tuple[Subject, ...] = ()  # context only: likely twins on other venues, unverified
    skills: dict[str, str] = {}  # their texts, by name


class Finding(Struct, frozen=True):
    estimate: Estimate
    rationale: Rationale


class Researched(Struct, frozen=True, tag=True):
    findings: tuple[Finding, ...]
    refusals: tuple[Refusal, ...]
    documents: dict[str, str]  # transcripts and fetched text, by the SHA-256 that findings name them with


class Answered(Struct, frozen=True):
    answers: tuple[str, ...]  # as JSON; none if the model only talked
    cut_off: str = ""  # how, if the reply was


class Round(Struct, frozen=True):
    """One request to a model, and its reply."""

    model: str
    summary: str
    text: str


class Budget(Protocol):
    """The one daily dollar budget. Every paid call is reserved before it is sent and settled after."""

    def reserve(self, payer: Payer, dollars: Decimal) -> int | None:
        """A reservation's id, or None if the call might overspend the day."""

    def settle(self, reservation: int, dollars: Decimal, service: Literal["model", "search"]) -> None:
        """Replace a reservation by what the call really cost."""

    def left(self) -> Decimal: ...

    def in_flight(self) -> bool:
        """Whether calls are under way whose settling may free some of the budget."""
