"""`oddsmith.toml`. Omitted keys take their defaults, and unknown keys are errors."""

from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, field
from msgspec.structs import replace

from oddsmith.config.files import checked_name, convert, read_toml
from oddsmith.config.playbooks import ANALYST
from oddsmith.config.schedule import AlertSettings, ScheduleSettings
from oddsmith.config.streams import StreamSettings
from oddsmith.config.workers import WorkerSettings
from oddsmith.decide.quoting_rules import QuotingRules
from oddsmith.decide.rules import (
    ACCOUNT_LIMITS,
    MOST_DOLLARS,
    VENUE_LIMITS,
    Count,
    CurveRules,
    Fixed,
    Limits,
    Rules,
    ScanRules,
    StandingRules,
)
from oddsmith.domain.accounts import AccountVenue
from oddsmith.domain.money import CENT
from oddsmith.errors import InputError
from oddsmith.research.access import Prices, SearchChoice
from oddsmith.venues.protocol import VENUES

RESEARCH_FUND = "research"
ACCOUNT_FUND = "account"
MANUAL = "manual"

VenueFault = Literal["down", "flaky", "malformed", "reshaped"]


class FundSettings(Rules, frozen=True, kw_only=True):
    bankroll: Decimal = Decimal(1000)
    venues: tuple[str, ...] = ("kalshi", "polymarket")
    playbooks: tuple[str, ...] = ("resolution-reading", "consistency", "long-tail-news", MANUAL)
    limits: Limits = Limits()
    fixed: dict[str, Fixed] = {}  # by playbook
    quoting: QuotingRules = QuotingRules()
    # For a real account
    account: AccountVenue | None = None
    manage_positions: bool = False  # whether it may sell what was bought by hand
    shards: tuple[int, ...] | None = None  # the only ones that it buys on
    rest_minutes: float = 0.0  # how long a buy may rest; 0 makes every order immediate

    def __post_init__(self) -> None:
        self._between(1, MOST_DOLLARS, "bankroll")
        if self.bankroll % CENT:
            raise ValueError(f"bankroll must be in whole cents, not {self.bankroll}")
        if self.rest_minutes:
            self._between(1, 15, "rest_minutes")
        if not self.account and (self.rest_minutes or self.manage_positions):
            raise ValueError("rest_minutes and manage_positions are only for a fund with an account")
        if self.account == "jupiter" and self.rest_minutes:
            raise ValueError("rest_minutes is not for Jupiter, which has no way to cancel an order")
        if self.account and self.venues != (self.account,):
            raise ValueError(f"an account trades only on its own venue; leave out venues, or give [{self.account!r}]")
        if not self.venues or set(self.venues) - set(VENUES):
            raise ValueError(f"venues must be among {', '.join(VENUES)}, not {list(self.venues)}")
        for name in ("venues", "playbooks"):
            if len(set(getattr(self, name))) < len(getattr(self, name)):
                raise ValueError(f"{name} lists a name twice")
        if strangers := self.fixed.keys() - self.playbooks:
            raise ValueError(f"fixed names {min(strangers)}, which is not among this fund's playbooks")


class ResearchSettings(Rules, frozen=True, kw_only=True):
    daily_budget: Decimal = Decimal(2)  # dollars, for every model and search call
    concurrency: Annotated[int, Meta(ge=1, le=256)] = 4
    search: SearchChoice = "auto"
    prices: Prices | None = None

    def __post_init__(self) -> None:
        self._between(0, MOST_DOLLARS, "daily_budget")


class PolymarketUsSettings(Rules, frozen=True, kw_only=True):
    fee_rate: Decimal | None = None  # your account's tier, in place of the dearest

    def __post_init__(self) -> None:
        self._between(0, Decimal("0.12"), "fee_rate")


class JupiterSettings(Rules, frozen=True, kw_only=True):
    fee_rate: Decimal = Decimal("0.10")  # what real orders were quoted; some fills paid more
    requests_per_minute: Annotated[int, Meta(ge=20, le=100_000)] | None = None  # a paid plan's; else 60, or 30 keyless
    catalog_pages: Annotated[int, Meta(ge=1, le=5000)] = 10

    def __post_init__(self) -> None:
        self._between(Decimal("0.10"), 1, "fee_rate")


class SkillSettings(Rules, frozen=True, kw_only=True):
    reflect_every: Count = 12  # research cycles; 0 is never
    needs_approval: bool = True  # whether an account fund waits for `skills approve`
    most_active: Count = 20  # of those that it wrote itself
    most_loaded: Count = 3  # into one call


class ReviewSettings(Rules, frozen=True, kw_only=True):
    every_days: Count = 7  # 0 is only on `oddsmith review`
    least_events: Count = 20  # settled since the last review, for one to be worth its cost
    most_experiments: Count = 3
    experiment_days: Annotated[int, Meta(ge=1, le=3650)] = 120


class ReportSettings(Rules, frozen=True, kw_only=True):
    keep: Annotated[int, Meta(ge=1, le=100_000)] = 300  # of each kind of cycle


class TapeSettings(Rules, frozen=True, kw_only=True):
    keep_days: Count = 90  # 0 records nothing
    most_megabytes: Annotated[int, Meta(ge=1, le=10**8)] = 2000
    outcomes: Count = 2000  # scanned markets whose results each run asks each venue for


class SandboxSettings(Rules, frozen=True, kw_only=True):
    skills: dict[str, Literal["none", "modest", "strong"]] = {}  # of the forecaster behind each playbook
    faults: dict[str, VenueFault] = {}  # by venue

    def __post_init__(self) -> None:
        if strangers := self.faults.keys() - VENUES:
            raise ValueError(f"faults names {min(strangers)}, which is not a venue")


def _default_funds() -> dict[str, FundSettings]:
    return {RESEARCH_FUND: FundSettings(), "control": FundSettings(playbooks=("favourites", "no-baskets"))}


class Settings(Rules, frozen=True, kw_only=True):
    funds: dict[str, FundSettings] = field(default_factory=_default_funds)
    research: ResearchSettings = ResearchSettings()
    scan: ScanRules = ScanRules()
    standing: StandingRules = StandingRules()
    curve: CurveRules = CurveRules()
    polymarket_us: PolymarketUsSettings = PolymarketUsSettings()
    jupiter: JupiterSettings = JupiterSettings()
    skills: SkillSettings = SkillSettings()
    review: ReviewSettings = ReviewSettings()
    reports: ReportSettings = ReportSettings()
    tape: TapeSettings = TapeSettings()
    streams: StreamSettings = StreamSettings()
    schedule: ScheduleSettings = ScheduleSettings()
    alerts: AlertSettings = AlertSettings()
    workers: WorkerSettings = WorkerSettings()
    sandbox: SandboxSettings = SandboxSettings()

    def __post_init__(self) -> None:
        accounts = [fund.account for fund in self.funds.values() if fund.account]
        if len(set(accounts)) < len(accounts):
            raise InputError(f"two funds mirror the {max(accounts, key=accounts.count)} account; keep one")

    def with_account(self, venue: str | None) -> "Settings":
        """What EXCHANGE_ID asks for: the fund `account`, unless the settings already describe that account."""
        if venue is None or any(fund.account == venue for fund in self.funds.values()):
            return self
        if ACCOUNT_FUND in self.funds:
            raise InputError(f"EXCHANGE_ID is {venue}, but [funds.{ACCOUNT_FUND}] in the settings is not that account")
        return replace(self, funds=self.funds | {ACCOUNT_FUND: _fund(ACCOUNT_FUND, {"account": venue}, "EXCHANGE_ID")})


def load_settings(path: Path | None) -> Settings:
    if path is None:
        return Settings()
    table = read_toml(path)
    funds = table.pop("funds", None)
    settings = convert(table, Settings, path)
    if funds is None:
        return settings
    if not isinstance(funds, dict) or not funds:
        raise InputError(f"{path}: funds: give each fund a table of its own, such as [funds.research]")
    return replace(
        settings, funds={checked_name("fund", name): _fund(name, each, path) for name, each in funds.items()}
    )


def _fund(name: str, table: object, path: Path | str) -> FundSettings:
    if isinstance(table, dict) and table.get("account"):
        if "bankroll" in table:
            raise InputError(f"{path}: funds.{name}.bankroll: an account's money is whatever its venue reports")
        defaults = ACCOUNT_LIMITS | VENUE_LIMITS.get(str(table["account"]), {})
        limits = defaults | given if isinstance(given := table.get("limits", {}), dict) else given
        table = {"venues": [table["account"]], "playbooks": [ANALYST, MANUAL]} | table | {"limits": limits}
    # A listed `control` that names no playbooks must not turn into a second research fund.
    elif isinstance(table, dict) and (default := _default_funds().get(name)):
        table = {"playbooks": default.playbooks} | table
    return convert(table, FundSettings, path, at=f"funds.{name}")
