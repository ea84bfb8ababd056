"""What to replay, for which funds, and under which variations of the settings."""

import dataclasses
import inspect
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import product
from math import prod
from pathlib import Path
from pickle import PickleError
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from oddsmith.backtest.assumptions import Assumptions
from oddsmith.backtest.quote_file import QuoteFile, market_name, read_quotes
from oddsmith.backtest.recorded import REPLAYED
from oddsmith.backtest.submissions import Submission
from oddsmith.config.environment import Environment
from oddsmith.config.files import convert, own_path
from oddsmith.config.home import Home
from oddsmith.config.playbooks import Playbook, Spec, load_playbook
from oddsmith.config.settings import FundSettings, Settings, TapeSettings
from oddsmith.domain.forecasts import Estimate
from oddsmith.domain.markets import venue_of
from oddsmith.engine.functions import Function
from oddsmith.engine.runtime import Runtime
from oddsmith.errors import InputError
from oddsmith.ledger.entries import Forecasted
from oddsmith.reports.results.cells import DateOrder
from oddsmith.reports.results.forecast_file import ForecastRow, read_forecasts
from oddsmith.venues.protocol import VENUES

T = TypeVar("T")
Changes = Mapping[str, Any]  # by dotted key

MOST_TRIALS = 256
MOST_FORECASTERS = 200


@dataclass(frozen=True)
class Plan:
    """It is all that a worker process needs."""

    home: Home
    settings: Settings
    environment: Environment
    file: QuoteFile | None  # None is the tape
    assumptions: Assumptions = field(default_factory=Assumptions)
    playbooks: dict[str, Playbook] = field(default_factory=dict)  # in place of those that the home would give
    functions: dict[str, bytes] = field(default_factory=dict)  # pickled, by playbook
    submissions: tuple[Submission, ...] = ()
    left_out: Counter[str] = field(default_factory=Counter)
    only: str | None = None  # a fund

    @classmethod
    def of(cls, runtime: Runtime, file: QuoteFile | None) -> "Plan":
        """Every fund is a paper one here, with its own limits."""
        funds = {
            name: replace(fund, account=None, rest_minutes=0.0, manage_positions=False, shards=None)
            for name, fund in runtime.settings.funds.items()
        }
        settings = replace(runtime.settings, funds=funds, tape=TapeSettings(keep_days=0))
        if file and not file.columns.keys() >= {"bid_size", "ask_size"}:  # an assumed size is no sign of a thin book
            settings = replace(settings, scan=replace(settings.scan, touch_dollars=0.0))
        environment = dataclasses.replace(runtime.environment, live=False, keys={}, decision_prompt=None)
        return cls(runtime.home, settings, environment, file, left_out=file.left_out if file else Counter())

    def playbook(self, name: str) -> Playbook:
        return self.playbooks.get(name) or load_playbook(name, (self.home.playbooks, self.home.experiments))

    def with_playbook(self, given: str | Path | Function) -> "Plan":
        """In a fund of its own: a playbook's name, its folder, or a `code` playbook's function."""
        if callable(given):
            name, text = self._free(_as_name(getattr(given, "__name__", "code"))), ""
            with suppress(OSError, TypeError):
                text = inspect.getsource(given)
            playbook = Playbook(name, Path(), Spec(method="code", function=f"__main__:{name}"), text)
            return dataclasses.replace(self._with_fund(playbook), functions=self.functions | {name: _pickled(given)})
        folder = own_path(given, repr(str(given)))
        folder = folder.parent if folder.name == "playbook.toml" else folder
        own = (folder / "playbook.toml").is_file() or len(folder.parts) > 1
        if own and not folder.is_dir():
            raise InputError(f"there is no playbook folder {folder}")
        return self._with_fund(
            load_playbook(folder.resolve().name, [folder.resolve().parent]) if own else self.playbook(str(given))
        )

    def with_forecasts(self, rows: Sequence[ForecastRow]) -> "Plan":
        """Each forecaster gets a playbook and a fund."""
        plan, names, submissions, left_out = self, dict[str, str](), [], Counter[str]()
        for row in rows:
            market = market_name(row.venue, row.market)
            if market is None or row.probability is None or row.made_at is None:
                why = "lack a probability or a time" if market else "are on a venue that is not supported"
                left_out[f"forecasts that {why}"] += 1
                continue
            if row.forecaster not in names:
                if len(names) == MOST_FORECASTERS:
                    raise InputError(f"the file has more than {MOST_FORECASTERS} forecasters")
                names[row.forecaster] = name = plan._free(_as_name(row.forecaster or "forecasts"))
                plan = plan._with_fund(Playbook(name, Path(), Spec(method="external"), ""))
            submissions.append(Submission(row.made_at, names[row.forecaster], Estimate(market, row.probability)))
        return dataclasses.replace(
            plan, submissions=(*self.submissions, *submissions), left_out=self.left_out + left_out
        )

    def with_ledger_forecasts(self, runtime: Runtime) -> "Plan":
        """Those on a quote file's markets. The tape's replay takes them from the ledger as it goes."""
        listed = {name for fund in self.settings.funds.values() for name in fund.playbooks}
        recorded = {name for name in listed if self.playbook(name).spec.method not in REPLAYED}
        if self.file is None or not recorded or not (self.environment.database_url or self.home.ledger.exists()):
            return self
        markets = set(self.file.names)
        with runtime.ledger.read() as reading:
            made = (each.fact.forecast for each in reading.history() if isinstance(each.fact, Forecasted))
            found = [
                Submission(each.at, each.playbook, each.estimate)
                for each in made
                if each.funds and each.playbook in recorded and each.estimate.market in markets
            ]
        return dataclasses.replace(self, submissions=(*self.submissions, *found))

    def narrowed(self, fund: str | None) -> "Plan":
        if fund is None:
            return self
        funds = {name: each for name, each in self.settings.funds.items() if name == fund}
        if self.file and not funds:
            raise InputError(f"there is no fund {fund}; there are: {', '.join(self.settings.funds)}")
        ours = {name for each in funds.values() for name in each.playbooks}
        submissions = tuple(each for each in self.submissions if each.playbook in ours)
        return dataclasses.replace(
            self, settings=replace(self.settings, funds=funds), submissions=submissions, only=fund
        )

    def changed(self, changes: Changes) -> "Plan":
        plan = self
        for key, value in changes.items():
            plan = plan._changed(key, value)
        return plan

    def _changed(self, key: str, value: object) -> "Plan":
        settings = self.settings
        match key.split("."):
            case ["assume", *path]:
                return dataclasses.replace(self, assumptions=_set(self.assumptions, path, value, "assume"))
            case ["playbooks", name, *path]:
                playbook = self.playbook(name)
                if playbook.spec.method not in REPLAYED and path[:1] != ["exits"]:
                    raise InputError(f"{key}: {name} has recorded forecasts; only its exits can change")
                playbook = dataclasses.replace(playbook, spec=_set(playbook.spec, path, value, f"playbooks.{name}"))
                return dataclasses.replace(self, playbooks=self.playbooks | {name: playbook})
            case ["funds", name, *path]:
                if name not in settings.funds:
                    raise InputError(f"{key}: there is no fund {name}; there are: {', '.join(settings.funds)}")
                funds = settings.funds | {name: _set(settings.funds[name], path, value, f"funds.{name}")}
                settings = replace(settings, funds=funds)
            case ["bankroll" | "limits" | "quoting" | "venues", *_] as path:
                settings = replace(
                    settings, funds={name: _set(each, path, value) for name, each in settings.funds.items()}
                )
            case ["scan" | "standing" | "curve", *_] as path:
                settings = _set(settings, path, value)
            case _:
                raise InputError(
                    f"{key} cannot be set; a key starts with assume, limits, bankroll, venues, quoting, scan, "
                    "standing, curve, funds.NAME or playbooks.NAME"
                )
        if any(fund.account for fund in settings.funds.values()):
            raise InputError(f"{key}: every fund in a backtest is a paper one")
        return dataclasses.replace(self, settings=settings)

    def _with_fund(self, playbook: Playbook) -> "Plan":
        funds = self.settings.funds | {
            self._free(playbook.name): FundSettings(venues=self._venues(), playbooks=(playbook.name,))
        }
        playbooks = self.playbooks | {playbook.name: playbook}
        return dataclasses.replace(self, settings=replace(self.settings, funds=funds), playbooks=playbooks)

    def _venues(self) -> tuple[str, ...]:
        if self.file:
            return tuple(dict.fromkeys(map(venue_of, self.file.names)))
        listed = {venue for fund in self.settings.funds.values() for venue in fund.venues}
        return tuple(venue for venue in VENUES if venue in listed)

    def _free(self, name: str) -> str:
        taken = {*self.settings.funds, *(each for fund in self.settings.funds.values() for each in fund.playbooks)}
        return next(each for each in (name, *(f"{name[:60]}-{n}" for n in range(2, 999))) if each not in taken)


def plan_for(
    runtime: Runtime,
    quotes: Path | None,
    playbooks: Iterable[str | Path | Function],
    forecasts: Path | None,
    dates: DateOrder | None,
    fund: str | None,
) -> Plan:
    if quotes:
        runtime.progress(f"Reading {quotes.name}")
    plan = Plan.of(runtime, read_quotes(quotes, dates) if quotes else None)
    for each in playbooks:
        plan = plan.with_playbook(each)
    if forecasts:
        plan = plan.with_forecasts(read_forecasts(forecasts, dates, ("market", "made_at", "probability")))
    return plan.narrowed(fund).with_ledger_forecasts(runtime)


def trials(sweep: Mapping[str, Sequence[Any]]) -> list[Changes]:
    """Every combination of the values."""
    if empty := next((key for key, values in sweep.items() if not values), None):
        raise InputError(f"{empty} has no value")
    if (count := prod(map(len, sweep.values()))) > MOST_TRIALS:
        raise InputError(f"that is {count:,} combinations of settings, and the most is {MOST_TRIALS}")
    return [dict(zip(sweep, values, strict=True)) for values in product(*sweep.values())]


def _pickled(function: Function) -> bytes:
    """With the globals that it uses. Each replay loads its own copy, or the second could remember the future."""
    import cloudpickle  # type: ignore[import-untyped]

    with ExitStack() as stack:
        module = inspect.getmodule(function)
        if module and module.__name__ not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            return bytes(cloudpickle.dumps(function))
        except (TypeError, PickleError) as error:
            raise InputError(
                f"each replay needs its own copy of {function!r}, which cannot be made: {error}"
            ) from error


def _as_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]+", "-", text).strip("-_")[:64] or "unnamed"


def _set(rules: T, path: Sequence[str], value: object, at: str = "") -> T:
    table = inner = msgspec.to_builtins(rules, builtin_types=(Decimal,))
    for name in path[:-1]:
        inner = inner.setdefault(name, {}) if isinstance(inner, dict) else None
    if not (path and isinstance(inner, dict)):
        raise InputError(f"{'.'.join(filter(None, (at, *path)))} is not a setting")
    inner[path[-1]] = value
    return convert(table, type(rules), "the setting", at)
