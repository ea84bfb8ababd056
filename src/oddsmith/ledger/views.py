"""The views: keyed records that `fold` derives from the entries, so that nothing needs to reread history."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Generic, Protocol, Self, TypeVar

from msgspec import Struct

from oddsmith.decide.standing import EventRecord, Tally
from oddsmith.domain.accounts import Binding, RecentOrder
from oddsmith.domain.books import Level, Side
from oddsmith.domain.forecasts import Forecast
from oddsmith.domain.knowledge import Knowledge
from oddsmith.domain.making import Making
from oddsmith.domain.money import ZERO
from oddsmith.domain.portfolio import Portfolio
from oddsmith.domain.positions import Totals
from oddsmith.ledger.entries import (
    Assigned,
    CycleEnded,
    CycleStarted,
    ExperimentEnded,
    ExperimentStarted,
    Followed,
    FundOpened,
    Mode,
    Reviewed,
    Settled,
    SkillStatus,
)

T = TypeVar("T")
SHADOW = "~shadow"


class FundRecord(Struct, frozen=True):
    opened: FundOpened
    opened_at: datetime
    portfolio: Portfolio
    research_cost: Decimal = ZERO
    retired_at: datetime | None = None
    enlisted: tuple[str, ...] = ()
    replaced: dict[str, str | None] = {}
    binding: Binding | None = None
    mode: Mode | None = None  # of an account, when it was last reconciled
    reconciled_at: datetime | None = None

    @classmethod
    def new(cls, opened: FundOpened, at: datetime) -> Self:
        capital = None if opened.account else opened.bankroll
        return cls(opened, at, Portfolio(cash=opened.bankroll, peak=opened.bankroll, capital=capital, totals=Totals()))


class MarketRecord(Struct, frozen=True, omit_defaults=True):
    followed: Followed
    risk_group: str
    settled: Settled | None = None
    sample: Decimal | None = None
    forecasts: tuple[Forecast, ...] = ()  # each playbook's latest for each fund, oldest first
    forecast_by: tuple[str, ...] = ()  # every version that has had its one chance to be scored here
    scored_at: dict[str, datetime] = {}  # by version
    quoted_on: date | None = None
    taken: dict[str, dict[Side, tuple[Level, ...]]] = {}  # bids that each fund's orders used up
    stopped_out: tuple[str, ...] = ()  # funds
    closed_at: dict[str, datetime] = {}  # when each fund sold out on purpose; older forecasts no longer buy
    recent: dict[str, dict[str, RecentOrder]] = {}  # by fund, then order


class GroupRecord(Struct, frozen=True):
    links: tuple[str, ...] = ()
    markets: tuple[str, ...] = ()
    sampled: bool = False


class VersionRecord(Struct, frozen=True):
    tally: Tally = Tally()
    forecasts: int = 0  # scored or not
    cost: Decimal = ZERO


class CurveRecord(Struct, frozen=True):
    samples: dict[Decimal, tuple[int, Decimal]] = {}  # at each mid: settled events, and their total YES payout
    gamma: float | None = None
    fitted_events: int = 0


class SkillRecord(Struct, frozen=True):
    status: SkillStatus
    text: str
    detail: str


class ExperimentRecord(Struct, frozen=True):
    started: ExperimentStarted
    started_at: datetime
    ended: ExperimentEnded | None = None


class ReviewRecord(Struct, frozen=True):
    review: Reviewed
    at: datetime


class CycleRecord(Struct, frozen=True):
    started: CycleStarted
    started_at: datetime
    number: int  # among cycles of its kind
    ended: CycleEnded | None = None


@dataclass(frozen=True, eq=False)
class View(Generic[T]):
    name: str
    shape: type[T]
    # Only live records are ever listed in a cycle, which keeps its cost flat as history grows.
    lives_while: Callable[[T], bool] | None = None

    def is_live(self, record: T) -> bool:
        return self.lives_while is None or self.lives_while(record)


FUNDS = View("funds", FundRecord)
MARKETS = View("markets", MarketRecord, lambda record: record.settled is None)
GROUPS = View("groups", GroupRecord)
LINKS = View("links", str)  # the risk group of each link
SCORES = View("scores", EventRecord)  # by version and risk group
VERSIONS = View("versions", VersionRecord)
PLAYBOOKS = View("playbooks", tuple[str, ...])  # the versions of each, in the order that they last ran
CURVES = View("curves", CurveRecord)  # by venue
SPENDING = View("spending", Decimal)  # on research, by UTC day
ASSIGNMENTS = View("assignments", Assigned, lambda record: record.watching)  # by fund and market
KNOWLEDGE = View("knowledge", Knowledge)  # by fund, market and playbook
SKILLS = View("skills", SkillRecord)
EXPERIMENTS = View("experiments", ExperimentRecord)
REVIEWS = View("reviews", ReviewRecord)  # only the latest
MAKING = View("making", Making)  # by fund, once a quote of its has filled
SEEN = View("seen", bool)  # by fund and the id of a venue's record
CYCLES = View("cycles", CycleRecord)
LAST_CYCLE = View("last_cycle", str)  # the key of the latest of each kind, and of each fund and agent


class Views(Protocol):
    def find(self, view: View[T], key: str) -> T | None: ...
    def get(self, view: View[T], key: str) -> T: ...
    def put(self, view: View[T], key: str, record: T) -> None: ...


def shadow_of(fund: str) -> str:
    """The fund for an observing account's hypothetical fills. It starts with no cash, so its equity is its profit."""
    return f"{fund}{SHADOW}"
