"""`oddsmith.toml`. Omitted keys take their defaults, and unknown keys are errors."""

from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, field
from msgspec.structs import replace

from oddsmith.config.files import checked_name, convert, read_toml
from oddsmith.decide.rules import MOST_DOLLARS, CurveRules, Fixed, Limits, Rules, ScanRules, StandingRules
from oddsmith.domain.money import CENT
from oddsmith.errors import InputError
from oddsmith.research.access import Prices
from oddsmith.venues.protocol import VENUES

RESEARCH_FUND = "research"
MANUAL = "manual"

Fault = Literal["down", "flaky", "malformed", "reshaped"]


class FundSettings(Rules, frozen=True, kw_only=True):
    bankroll: Decimal = Decimal(1000)
    venues: tuple[str, ...] = ("kalshi", "polymarket")
    playbooks: tuple[str, ...] = ("resolution-reading", "consistency", "long-tail-news", MANUAL)
    limits: Limits = Limits()
    fixed: dict[str, Fixed] = {}  # by playbook
    account: str | None = None

    def __post_init__(self) -> None:
        self._between(1, MOST_DOLLARS, "bankroll")
        if self.bankroll % CENT:
            raise ValueError(f"bankroll must be in whole cents, not {self.bankroll}")
        if self.account:
            raise ValueError("account: this release has paper funds only")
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
    search: Literal["auto", "provider", "tavily", "none"] = "auto"
    prices: Prices | None = None

    def __post_init__(self) -> None:
        self._between(0, MOST_DOLLARS, "daily_budget")


class SandboxSettings(Rules, frozen=True, kw_only=True):
    skills: dict[str, Literal["none", "modest", "strong"]] = {}  # of the forecaster behind each playbook
    faults: dict[str, Fault] = {}  # by venue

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
    sandbox: SandboxSettings = SandboxSettings()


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


def _fund(name: str, table: object, path: Path) -> FundSettings:
    # A listed `control` that names no playbooks must not turn into a second research fund.
    if isinstance(table, dict) and (default := _default_funds().get(name)):
        table = {"playbooks": default.playbooks} | table
    return convert(table, FundSettings, path, at=f"funds.{name}")
