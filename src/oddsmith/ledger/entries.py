"""Everything that the ledger can say. These shapes are a stored format: add optional fields, never change one."""

from datetime import date, datetime
from decimal import Decimal
from typing import Literal

from msgspec import Struct

from oddsmith.decide.standing import Score
from oddsmith.domain.accounts import AccountVenue, Binding, Holding, VenueFill
from oddsmith.domain.books import Level
from oddsmith.domain.forecasts import Forecast, Rationale
from oddsmith.domain.knowledge import Knowledge
from oddsmith.domain.money import ZERO
from oddsmith.domain.orders import Event, Intent, Target
from oddsmith.domain.portfolio import Basket
from oddsmith.domain.positions import Mark
from oddsmith.domain.refusals import Reason

CycleKind = Literal["run", "monitor"]
SkillStatus = Literal["proposed", "rejected", "active", "approved", "retired"]
Mode = Literal["paper", "observe", "live"]


class Fact(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="kind", tag=True):
    """A fact's `fund` and `market`, where it has them, are indexed."""


class CycleStarted(Fact, frozen=True):
    key: str
    cycle: CycleKind
    engine: str
    commit: str | None
    config: str  # hash of the settings and of what the cycle was narrowed to
    versions: tuple[str, ...]  # each holds the hash of its prompt
    skills: tuple[str, ...] = ()  # as name@hash


class CycleEnded(Fact, frozen=True):
    key: str
    catalogs: dict[str, dict[str, int]]  # for each venue swept, its markets counted by how far they got
    failed: bool = False  # so that its key may be tried again


class FundOpened(Fact, frozen=True):
    fund: str
    name: str
    bankroll: Decimal
    venues: tuple[str, ...]
    playbooks: tuple[str, ...]
    configured: bool  # by the settings rather than by a command
    account: AccountVenue | None = None


class Bound(Fact, frozen=True):
    fund: str
    binding: Binding


class FundRetired(Fact, frozen=True):
    fund: str


class Enlisted(Fact, frozen=True):
    """The fund runs this playbook too, beside those that its settings list."""

    fund: str
    playbook: str


class Replaced(Fact, frozen=True):
    """For as long as the fund lists this playbook, it runs another in its place, or none."""

    fund: str
    playbook: str
    by: str | None


class ExperimentStarted(Fact, frozen=True):
    """`name` is that of its playbook and of its own paper fund."""

    name: str
    parent: str | None
    change: str
    reason: str
    by: Literal["review", "operator"]


class ExperimentEnded(Fact, frozen=True):
    name: str
    outcome: Literal["won", "frozen", "expired", "stopped"]
    detail: str


class Reviewed(Fact, frozen=True):
    post_mortem: str
    proposals: tuple[str, ...]  # each with what came of it
    settled_events: int  # of every playbook, by then


class Halted(Fact, frozen=True):
    fund: str
    reason: str


class Resumed(Fact, frozen=True):
    fund: str


class VersionAdopted(Fact, frozen=True):
    """A playbook now runs this version. It descends from every version that ran before."""

    version: str
    document: str  # hash of its stored definition


class Followed(Fact, frozen=True):
    """The ledger tracks this market until it settles. Markets that share a link share a risk group."""

    market: str
    event: str
    question: str
    settles_at: datetime | None
    links: tuple[str, ...]
    category: str = ""


class Sampled(Fact, frozen=True):
    """The favourites curve will learn from how this market settles."""

    market: str
    mid: Decimal


class CurveFitted(Fact, frozen=True):
    venue: str
    gamma: float
    events: int


class Forecasted(Fact, frozen=True):
    market: str
    forecast: Forecast
    rationale: Rationale
    score: Score | None
    unscored: str = ""  # why there is no score


class Deliberated(Fact, frozen=True):
    """One step of an agent's run, written as it happens."""

    fund: str | None
    version: str
    run: str
    stage: str
    model: str  # empty for a step of code's
    summary: str
    document: str  # hash of all that was told and said
    market: str | None = None  # of an expert


class Assigned(Fact, frozen=True):
    """An expert takes up this market for this fund or, if not `watching`, lays it down."""

    fund: str
    market: str
    watching: bool = True


class Learned(Fact, frozen=True):
    fund: str
    market: str
    playbook: str
    knowledge: Knowledge


class SkillChanged(Fact, frozen=True):
    name: str
    status: SkillStatus
    detail: str = ""
    text: str = ""  # its SKILL.md, when it is drafted


class Lapsed(Fact, frozen=True):
    """A forecast is stale for good: it got too old, or the mid moved against it."""

    fund: str
    market: str
    version: str


class Quoted(Fact, frozen=True):
    """The day's mids, at which open forecasts made by `matured_at` are valued."""

    mids: dict[str, Decimal]
    matured_at: datetime


class Settled(Fact, frozen=True):
    market: str
    payout: Decimal
    payout_unit: Decimal


class Claimed(Fact, frozen=True):
    fund: str
    market: str
    contracts: Decimal
    proceeds: Decimal


class Targeted(Fact, frozen=True):
    fund: str
    market: str
    target: Target


class Intended(Fact, frozen=True):
    """Written before the broker hears of the order."""

    fund: str
    market: str
    order: str
    intent: Intent
    # Of a live order: what paper would have given, on the book that it was checked on.
    expected: tuple[Level, ...] = ()
    expected_fee: Decimal = ZERO


class Reported(Fact, frozen=True):
    """What the broker said about an order."""

    fund: str
    market: str
    event: Event


class MarkedOut(Fact, frozen=True):
    """A later price for the fills of a fund's quotes."""

    fund: str
    market: str
    yes_price: Decimal
    filled_by: datetime | None  # None for the payout


class Left(Fact, frozen=True):
    """The operator closed a market that was quoted. Forecasts made until now no longer buy there."""

    fund: str
    market: str


class Traded(Fact, frozen=True):
    """A fill in the account that no order of the engine made."""

    fund: str
    market: str
    fill: VenueFill


class Transferred(Fact, frozen=True):
    """A deposit or, if negative, a withdrawal. With no records, the balance alone showed it."""

    fund: str
    amount: Decimal
    records: tuple[str, ...] = ()


class Adopted(Fact, frozen=True):
    """The venue's word, taken for an account's first reading or where no record explains a lasting difference."""

    fund: str
    cash: Decimal
    holdings: dict[str, Holding | None]  # only those that change
    records: tuple[str, ...]  # which it makes moot


class Reconciled(Fact, frozen=True):
    """The ledger and the venue agreed."""

    fund: str
    mode: Mode
    shards: dict[int, Decimal]
    value: Decimal | None


class BasketOpened(Fact, frozen=True):
    fund: str
    key: str
    basket: Basket


class BasketClosed(Fact, frozen=True):
    fund: str
    key: str
    detail: str


class Marked(Fact, frozen=True):
    fund: str
    marks: dict[str, Mark]  # only those that changed
    venues: tuple[str, ...] = ()  # where every other mark was confirmed


class Refused(Fact, frozen=True):
    fund: str | None
    market: str | None
    reason: Reason
    detail: str


class Spent(Fact, frozen=True):
    version: str
    service: Literal["model", "search", "interrupted"]
    dollars: Decimal
    day: date  # whose budget it was reserved from
    funds: tuple[str, ...]  # each bears all of it, as it would if it ran alone


AnyFact = (
    CycleStarted
    | CycleEnded
    | FundOpened
    | FundRetired
    | Enlisted
    | Replaced
    | ExperimentStarted
    | ExperimentEnded
    | Reviewed
    | Halted
    | Resumed
    | VersionAdopted
    | Followed
    | Sampled
    | CurveFitted
    | Forecasted
    | Deliberated
    | Assigned
    | Learned
    | SkillChanged
    | Lapsed
    | Quoted
    | Settled
    | Claimed
    | Targeted
    | Intended
    | Reported
    | Bound
    | MarkedOut
    | Left
    | Traded
    | Transferred
    | Adopted
    | Reconciled
    | BasketOpened
    | BasketClosed
    | Marked
    | Refused
    | Spent
)


class Entry(Struct, frozen=True):
    seq: int
    at: datetime
    cycle: str | None
    fact: AnyFact
