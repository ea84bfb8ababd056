"""All that results are made from. It holds numbers, times and names, and no free text, so it can be published.

These shapes are a stored format: a change that an older reader would misread needs a new `FORMAT`.
"""

from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from oddsmith.decide.standing import Rank
from oddsmith.domain.books import Side
from oddsmith.domain.fees import Action
from oddsmith.domain.money import ZERO
from oddsmith.errors import InputError
from oddsmith.reports.results.accuracy import Outlook
from oddsmith.reports.results.sheets import read_bytes
from oddsmith.text import ONE_CLEAN_LINE, clean_line

FORMAT = 1
_MOST = Decimal(10**15)

Name = Annotated[str, Meta(max_length=200, pattern=ONE_CLEAN_LINE)]
Moment = Annotated[datetime, Meta(tz=True)]
Count = Annotated[int, Meta(ge=0, le=10**12)]
Share = Annotated[float, Meta(ge=0, le=1)]
Factor = Annotated[float, Meta(ge=0, le=1e305)]


def as_name(text: str) -> str:
    return clean_line(text)[:200]


class Figures(Struct, frozen=True):
    """Constraints cannot reach a Decimal, which decodes from "NaN" and "1e999999" too."""

    def __post_init__(self) -> None:
        for field in msgspec.structs.astuple(self):
            for value in field.values() if type(field) is dict else (field,):
                if type(value) is Decimal and not (value.is_finite() and value.copy_abs() < _MOST):
                    raise ValueError(f"{value} is out of range")


class Point(Figures, frozen=True, array_like=True):
    """A fund after a change. A change in `capital` is a transfer, and is the last thing that happened."""

    entry: Count
    at: Moment
    equity: Decimal
    capital: Decimal
    model_cost: Decimal  # so far
    exposure: Decimal  # what it holds, at cost


class Trade(Figures, frozen=True, array_like=True):
    """One fill."""

    entry: Count
    at: Moment
    market: Name
    action: Action
    side: Side
    contracts: Decimal
    price: Decimal
    fee: Decimal
    purpose: Name
    shares: dict[Name, Decimal]  # by playbook version


class Trip(Figures, frozen=True):
    """One side of one market, from the first contract bought to the last one gone."""

    market: Name
    category: Name
    side: Side
    opened_at: Moment
    closed_at: Moment | None
    ending: Name  # "settled", the purpose of the last sale, or "open"
    contracts: Decimal
    cost: Decimal  # fees included
    profits: dict[Name, Decimal]  # by playbook version; at the mark, while it is open
    stated: Share | None  # the chance that its backers gave this side when they first bought
    price: Share  # of that first purchase
    payout: Share | None  # of this side, even if it was sold first


class LiveOrder(Figures, frozen=True):
    """A finished order, beside what paper would have given on the book that it was checked on."""

    action: Action
    expected_contracts: Decimal
    expected_value: Decimal
    expected_fee: Decimal
    contracts: Decimal = ZERO
    value: Decimal = ZERO
    fee: Decimal = ZERO


class Markout(Figures, frozen=True):
    """Of the contracts whose later price is known: the spread that they earned, and what that price took back."""

    contracts: Decimal
    earned: Decimal
    taken_back: Decimal


class Quoting(Figures, frozen=True):
    fills: Count
    contracts: Decimal
    earned: Decimal  # against the mid at which each was quoted
    fees: Decimal
    soon: Markout
    settled: Markout


class LimitUse(Figures, frozen=True):
    """A share of equity, worked out again after every purchase."""

    limit: Decimal  # in the settings when the extract was made
    highest: Decimal = ZERO
    checks: Count = 0
    breaches: Count = 0


class FundHistory(Figures, frozen=True, kw_only=True):
    id: Name
    mode: Literal["paper", "observe", "live", "shadow"]
    retired: bool
    fixed: list[Name]  # playbooks whose trust or budget the operator set
    points: list[Point]
    fills: list[Trade]
    trips: list[Trip]
    live_orders: list[LiveOrder]
    counts: dict[Name, Count]  # forecasts, targets, orders, filled orders, halts and what should never happen
    refusals: dict[Name, Count]
    limits: dict[Name, LimitUse]
    drawdown_limit: Decimal
    quoting: Quoting | None = None


class Call(Struct, frozen=True, array_like=True, gc=False):
    """One forecast."""

    at: Moment
    market: Name
    event: Count  # stands for its risk group
    probability: Share
    bid: Share | None
    ask: Share | None
    scored: bool
    payout: Share | None
    settled_at: Moment | None


class VersionHistory(Figures, frozen=True, kw_only=True):
    version: Name
    spans: list[tuple[Count, Count]]  # the entries from which, and before which, it ran
    adopted_at: Moment
    calls: list[Call]
    daily_evidence: list[tuple[date, Factor]]  # while it ran
    events: Count
    settled_events: Count
    evidence: Factor
    trust: Share
    budget: Share
    status: Rank
    outlook: Outlook | None
    model_cost: Decimal


class Build(Struct, frozen=True):
    engine: Name
    commit: Name | None


class Deployment(Struct, frozen=True):
    """Cycles ran this code from this entry until the next deployment."""

    entry: Count
    at: Moment
    code: Build


class Machine(Struct, frozen=True):
    os: Name
    architecture: Name
    python: Name
    cores: Count


class Provenance(Struct, frozen=True):
    entries: Count
    head: Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
    at: Moment | None  # of the last entry
    code: Build  # that read the ledger
    machine: Machine


class Benchmark(Struct, frozen=True):
    name: Name
    closes: Annotated[list[tuple[Moment, Annotated[float, Meta(gt=0, le=1e15)]]], Meta(min_length=2)]


class Versioned(Struct, frozen=True):
    oddsmith_extract: int


class Extract(Versioned, frozen=True, kw_only=True):
    simulated: bool
    provenance: Provenance
    promote_evidence: Factor
    funds: Annotated[list[FundHistory], Meta(max_length=1000)]
    versions: Annotated[list[VersionHistory], Meta(max_length=10_000)]  # oldest first
    deployments: Annotated[list[Deployment], Meta(max_length=10_000)]
    catalogs: dict[Name, dict[Name, Count]]  # each venue's last sweep
    benchmark: Benchmark | None = None
    backtest: bool = False
    assumptions: Annotated[list[Name], Meta(max_length=100)] = []  # of a backtest


def read_extract(path: Path) -> Extract:
    content = read_bytes(path).removeprefix(b"\xef\xbb\xbf")
    try:
        if (found := msgspec.json.decode(content, type=Versioned).oddsmith_extract) != FORMAT:
            raise InputError(f"{path} is an extract of format {found}, and this Oddsmith reads format {FORMAT}")
        return msgspec.json.decode(content, type=Extract)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not what `oddsmith report --extract` writes: {str(error)[:300]}") from error
