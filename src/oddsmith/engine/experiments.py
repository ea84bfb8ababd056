"""Experiments. Each is a changed copy of a playbook, with a paper fund and a standing of its own."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from datetime import timedelta
from statistics import fmean, stdev
from typing import Any, Literal

import msgspec
import tomli_w
from msgspec import Struct

from oddsmith.config.files import convert, read_toml
from oddsmith.config.playbooks import Playbook, Spec, require_prompt
from oddsmith.config.settings import FundSettings
from oddsmith.decide.standing import Rank, Standing
from oddsmith.engine.funds import Fund, active_funds, fund_taking, open_funds, opening
from oddsmith.engine.hindsight import Briers, briers
from oddsmith.engine.runtime import Runtime
from oddsmith.errors import InputError
from oddsmith.ledger.entries import Enlisted, ExperimentEnded, ExperimentStarted, FundRetired, Replaced, VersionAdopted
from oddsmith.ledger.outcomes import SettledForecast, outcomes
from oddsmith.ledger.standings import version_standing
from oddsmith.ledger.store import Reading, Writing
from oddsmith.ledger.views import EXPERIMENTS, FUNDS, PLAYBOOKS, ExperimentRecord

SUFFIX = re.compile(r"-x\d+$")
_SAME_TIME = timedelta(hours=6)  # forecasts further apart than this saw different worlds
_CLEARLY = 2.5  # standard errors


@dataclass(frozen=True)
class Change:
    parent: str | None  # None for a new solo playbook
    settings: Mapping[str, Any]  # by dotted key of playbook.toml
    prompt: str | None
    reason: str
    by: Literal["review", "operator"]
    name: str = "new"  # the stem for one with no parent


class HeadToHead(Struct, frozen=True):
    """On the settled markets that both forecast at the same time."""

    events: int
    child: Briers
    parent: Briers
    lead: float | None  # the child's, in Brier score against the mid, averaged over events
    standard_error: float | None


def running(reading: Reading) -> dict[str, ExperimentRecord]:
    return {name: each for name, each in reading.live(EXPERIMENTS).items() if not each.ended}


def start(runtime: Runtime, change: Change) -> str:
    """Raises `InputError`, having changed nothing."""
    hosts = [fund for fund in open_funds(runtime) if change.parent is None or fund.playbook(change.parent)]
    parent = hosts[0].playbook(change.parent) if hosts and change.parent else None
    if change.parent and not (parent and (parent.models or parent.spec.method == "code")):
        raise InputError(f"{change.parent} is not a playbook that some fund runs with a model or with code")
    table, prompt = _changed(parent, change), (change.prompt or (parent.text if parent else "")).strip()
    venues = tuple(
        sorted({venue for fund in (hosts if parent else [fund_taking(runtime, None)]) for venue in fund.venues})
    )
    with runtime.ledger.write() as writing:
        others, most = running(writing), runtime.settings.review.most_experiments
        if len(others) >= most or change.parent in others:
            raise InputError(
                f"{change.parent} is itself an experiment"
                if change.parent in others
                else f"{most} experiments are running, which is the most; stop one first"
            )
        name = f"{SUFFIX.sub('', change.parent or change.name)[:56]}-x{len(writing.live(EXPERIMENTS)) + 1}"
        if writing.find(FUNDS, name) or name in runtime.settings.funds or (runtime.home.playbooks / name).exists():
            raise InputError(f"the name {name} is taken by a fund or a playbook of yours")
        files = runtime.files(runtime.home.experiments)
        source = "prompt.md" if table["method"] != "code" else table["function"].rpartition(":")[0]
        files.put(f"{name}/playbook.toml", tomli_w.dumps(table).encode())
        if prompt:
            files.put(f"{name}/{source}", f"{prompt}\n".encode())
        child = runtime.playbook(name)
        described = [f"{key} = {msgspec.json.encode(value).decode()}" for key, value in change.settings.items()] + [
            "another prompt"
        ] * bool(change.prompt)
        writing.append(
            ExperimentStarted(name, change.parent, ", ".join(described), change.reason, change.by),
            VersionAdopted(child.version, runtime.documents.keep(child.definition)),
            opening(name, FundSettings(venues=venues, playbooks=(name,)), configured=False),
        )
    return name


def stop(runtime: Runtime, name: str) -> None:
    """End it if it is running. Wherever it runs in place of its parent, the parent comes back."""
    with runtime.ledger.write() as writing:
        if (record := writing.find(EXPERIMENTS, name)) is None:
            raise InputError(f"there is no experiment {name}; `oddsmith experiment` lists them")
        for key, fund in writing.live(FUNDS).items():
            listed = [each for each, by in fund.replaced.items() if by == name] + [name] * (name in fund.enlisted)
            writing.append(*(Replaced(key, each, record.started.parent) for each in listed))
        if record.ended is None or record.ended.outcome == "won":
            _end(writing, ExperimentEnded(name, "stopped", "by the operator"))


def adopt(runtime: Runtime, name: str, fund_name: str) -> None:
    """The operator's word, which is the only way that an account changes version. Naming a parent goes back to it."""
    runtime.playbook(name)
    fund = fund_taking(runtime, fund_name)
    open_funds(runtime, fund.id, to_buy=False)
    with runtime.ledger.write() as writing:
        listed, stem = (*fund.places, *writing.get(FUNDS, fund.id).replaced), SUFFIX.sub("", name)
        if not (kin := [each for each in dict.fromkeys(listed) if SUFFIX.sub("", each) == stem]):
            raise InputError(
                f"{fund.name} runs no version of {stem}; to add {name}, list it among the fund's playbooks"
            )
        writing.append(*(Replaced(fund.id, each, name) for each in kin))


def judge(runtime: Runtime) -> None:
    """End the experiments that have their answer. It needs no model."""
    with runtime.ledger.read() as reading:  # a verdict may read many outcomes, which must not keep writers waiting
        trials, rules = running(reading), runtime.settings.standing
        standings = {name: version_standing(reading, reading.get(PLAYBOOKS, name)[-1], rules) for name in trials}
        shared = heads_to_head(reading, (trials[name] for name in trials if standings[name].status is Rank.PROMOTED))
        verdicts = [
            ended
            for name, record in trials.items()
            if (ended := _verdict(runtime, reading, record, standings[name], shared.get(name)))
        ]
    _conclude(runtime, verdicts)


def freeze_laggards(runtime: Runtime) -> None:
    """Standing takes months to freeze a poor forecaster; a clear loss to its parent shows much sooner.

    This reads many outcomes, so it is done at reviews and not in each cycle.
    """
    with runtime.ledger.read() as reading:
        trials, verdicts = running(reading), []
        compared = heads_to_head(reading, trials.values())
    for name, shared in compared.items():
        enough = shared.events >= runtime.settings.standing.min_settled_events
        if enough and shared.lead and shared.standard_error and shared.lead < -_CLEARLY * shared.standard_error:
            detail = f"behind {trials[name].started.parent} by {-shared.lead:.4f} over {shared.events} events"
            verdicts.append(ExperimentEnded(name, "frozen", detail))
    _conclude(runtime, verdicts)


def heads_to_head(reading: Reading, records: Iterable[ExperimentRecord]) -> dict[str, HeadToHead]:
    """By name, for those that have a parent. One reading serves them all, back to the start of the oldest."""
    records = list(records)
    parents = {each.started.name: each.started.parent for each in records if each.started.parent}
    if not parents:
        return {}
    since = min(each.started_at for each in records if each.started.parent) - _SAME_TIME
    made = defaultdict[str, dict[str, SettledForecast]](dict)  # by playbook and market
    for each in outcomes(reading, {*parents, *parents.values()}, since):
        made[each.playbook].setdefault(each.market.market, each)
    return {child: _compared(made[child], made[parent]) for child, parent in parents.items()}


def _conclude(runtime: Runtime, verdicts: Sequence[ExperimentEnded]) -> None:
    """The operator may have stopped one since it was judged."""
    with runtime.ledger.write() as writing:
        for ended in (each for each in verdicts if each.name in running(writing)):
            name, parent = ended.name, writing.get(EXPERIMENTS, ended.name).started.parent
            heirs = [fund for fund in _hosts(runtime, writing, parent) if fund.mode == "paper"]
            for fund in heirs if ended.outcome == "won" else ():
                writing.append(*(fund.replacing(parent, name) if parent else [Enlisted(fund.id, name)]))
            # A winner that no paper fund takes keeps its own, and so its record, for an account to adopt.
            _end(writing, ended, keeping_fund=ended.outcome == "won" and not heirs)


def _hosts(runtime: Runtime, reading: Reading, parent: str | None) -> list[Fund]:
    funds = active_funds(runtime, reading)
    if parent:
        return [fund for fund in funds if fund.playbook(parent)]
    listed = (fund for fund in funds if fund.name in runtime.settings.funds)
    return [fund for fund in listed if any(each.models for each in fund.playbooks)]


def _compared(child: Mapping[str, SettledForecast], parent: Mapping[str, SettledForecast]) -> HeadToHead:
    pairs = [
        (ours, theirs)
        for market, ours in child.items()
        if (theirs := parent.get(market)) and abs(ours.score.at - theirs.score.at) <= _SAME_TIME
    ]
    by_event = defaultdict(list)
    for ours, theirs in pairs:
        by_event[ours.risk_group].append(theirs.brier - theirs.market_brier - (ours.brier - ours.market_brier))
    leads = [fmean(each) for each in by_event.values()]
    error = stdev(leads) / len(leads) ** 0.5 if len(leads) > 1 else None
    return HeadToHead(
        len(leads),
        briers(ours for ours, _ in pairs),
        briers(theirs for _, theirs in pairs),
        fmean(leads) if leads else None,
        error,
    )


def _verdict(
    runtime: Runtime, reading: Reading, record: ExperimentRecord, standing: Standing, shared: HeadToHead | None
) -> ExperimentEnded | None:
    name, parent, rules = record.started.name, record.started.parent, runtime.settings.standing
    evidence = f"evidence {standing.evidence:.3g}"
    if standing.status is Rank.FROZEN:
        return ExperimentEnded(name, "frozen", evidence)
    if reading.get(FUNDS, name).retired_at:
        return ExperimentEnded(name, "stopped", "its fund was retired")
    if standing.status is Rank.PROMOTED:
        if shared is None:  # it has no parent
            return ExperimentEnded(name, "won", evidence)
        if shared.lead and shared.lead > 0 and 2 * shared.events >= rules.min_settled_events:
            return ExperimentEnded(
                name, "won", f"{evidence}; ahead of {parent} by {shared.lead:.4f} over {shared.events} events"
            )
    days = runtime.settings.review.experiment_days
    return (
        ExperimentEnded(name, "expired", f"{evidence} after {days} days")
        if runtime.clock.now() - record.started_at >= timedelta(days)
        else None
    )


def _end(writing: Writing, ended: ExperimentEnded, *, keeping_fund: bool = False) -> None:
    writing.append(ended)
    if not (keeping_fund or writing.get(FUNDS, ended.name).retired_at):
        writing.append(FundRetired(ended.name))


def _changed(parent: Playbook | None, change: Change) -> dict[str, Any]:
    """The child's playbook.toml."""
    before = read_toml(parent.folder / "playbook.toml") if parent else {"method": "solo"}
    table: dict[str, Any] = deepcopy(before)
    for key, value in change.settings.items():
        section, _, name = key.rpartition(".")
        if section not in ("", "universe", table["method"]) or (key == "model" and table["method"] == "code"):
            raise InputError(f"{key} does not apply to a {table['method']} playbook")
        (table.setdefault(section, {}) if section else table)[name] = value
    spec = convert(table, Spec, "the experiment")
    if change.prompt is not None or parent is None:
        if spec.method == "code":
            raise InputError("a code playbook has no prompt")
        require_prompt(spec, change.prompt or "", "the experiment's prompt")
    if parent and spec == convert(before, Spec, parent.name) and (change.prompt or parent.text).strip() == parent.text:
        raise InputError(f"that would change nothing in {parent.name}")
    return table
