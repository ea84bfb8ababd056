"""A cycle, top to bottom. `run` does all of it; `monitor` is the same with no model and, usually, no sweep."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import dataclass, field
from datetime import timedelta
from typing import TYPE_CHECKING
from uuid import uuid4

import filelock
import msgspec
from msgspec.structs import replace

from oddsmith import __version__
from oddsmith.catalog.scanner import Scanner
from oddsmith.catalog.store import Catalog
from oddsmith.config.playbooks import ANALYST, Playbook
from oddsmith.domain.portfolio import Portfolio
from oddsmith.domain.refusals import Reason, Refusal
from oddsmith.engine.assignments import take_environment
from oddsmith.engine.executing import accounts_of
from oddsmith.engine.experiments import judge
from oddsmith.engine.forecasts import refused
from oddsmith.engine.funds import Fund, distinct_playbooks, fund_ids, open_funds
from oddsmith.engine.provenance import git_commit
from oddsmith.engine.runtime import Runtime
from oddsmith.engine.scan import recent, recent_or_swept
from oddsmith.engine.steps import Steps
from oddsmith.errors import InputError, OddsmithError
from oddsmith.ledger.budget import book_interrupted
from oddsmith.ledger.entries import CycleEnded, CycleKind, CycleStarted, Mode
from oddsmith.ledger.store import current_cycle
from oddsmith.ledger.views import CYCLES, FUNDS

if TYPE_CHECKING:
    from oddsmith.engine.study import Study

_CATALOG_LIFE = timedelta(hours=12)  # for the monitor


class BusyError(OddsmithError):
    """A cycle of this kind is under way."""


@dataclass(frozen=True)
class Cycled:
    key: str
    repeated: bool = False  # its key had been completed before, so nothing was done
    failures: dict[str, str] = field(default_factory=dict)  # by venue
    blind: bool = False  # no venue that it needed could be read
    stops: dict[str, str] = field(default_factory=dict)  # by fund: why its account may not be traded
    before: dict[str, Portfolio] = field(default_factory=dict)  # by fund, once reconciled and marked
    modes: dict[str, Mode] = field(default_factory=dict)


async def cycle(
    runtime: Runtime,
    kind: CycleKind,
    *,
    fund: str | None = None,
    venue: str | None = None,
    key: str | None = None,
    holding: Callable[[Runtime, Sequence[Fund]], AbstractAsyncContextManager[None]] = accounts_of,
    sweeping: bool = True,
) -> Cycled:
    """Cycles that overlap in one process share their `holding`, and leave `sweeping` to the run."""
    async with AsyncExitStack() as stack:
        if kind == "run":
            take_environment(runtime)
        funds = open_funds(runtime, fund, venue)
        await stack.enter_async_context(holding(runtime, funds))
        try:
            await stack.enter_async_context(runtime.lock(kind, wait=False))
        except filelock.Timeout:
            raise BusyError(f"another `oddsmith {kind}` is at work in {runtime.home.state}") from None
        started = _start(runtime, kind, key, funds, venue)
        if started is None:
            return Cycled(key or "", repeated=True)
        stack.callback(current_cycle.reset, current_cycle.set(started.key))
        runtime.venues.forget()
        runtime.mirrors.clear()
        return await _steps(runtime, started, funds, venue, sweeping=sweeping)


async def _steps(
    runtime: Runtime, started: CycleStarted, funds: Sequence[Fund], venue: str | None, *, sweeping: bool
) -> Cycled:
    full, steps = started.cycle == "run", Steps(runtime, venue)
    study = _begin(runtime, started, funds)  # None with no model
    await steps.watch(funds)
    with runtime.ledger.read() as reading:
        before = {fund.id: reading.get(FUNDS, fund.id).portfolio for fund in funds}
    catalogs = await _catalogs(runtime, funds, full=full, sweeping=sweeping)
    scanner = Scanner(catalogs, runtime.settings.scan, runtime.clock.now())
    if study:
        await study.forecast(scanner)
    await steps.code(funds, catalogs, sampling=full)
    if study:  # which may have taken many minutes
        await steps.mark(funds)
    await steps.trade(funds, catalogs)
    if accounts := [fund for fund in funds if fund.mode != "paper"]:
        await steps.mark(accounts)
    if full:
        judge(runtime)
        await steps.tape_results(catalogs)
    if study:
        await study.learn()
    done = _end(runtime, started, funds, scanner, before)
    if study:
        study.complete()
    return done


def _begin(runtime: Runtime, started: CycleStarted, funds: Sequence[Fund]) -> "Study | None":
    """Bad input is refused before the cycle is recorded."""
    full, playbooks, study = started.cycle == "run", distinct_playbooks(funds), None
    if full and runtime.environment.decision_prompt:
        runtime.playbook(ANALYST)  # a path that was named must be good, used or not
    if full and any(each.models for each in playbooks):
        from oddsmith.engine.study import Study  # model libraries take seconds to import

        study = Study(runtime, funds)
    runtime.ledger.append(replace(started, skills=study.skills if study else ()))
    if full:
        book_interrupted(runtime.ledger)
        _note_idle(runtime, funds, playbooks)
    return study


def _end(
    runtime: Runtime, started: CycleStarted, funds: Sequence[Fund], scanner: Scanner, before: dict[str, Portfolio]
) -> Cycled:
    hub, tape = runtime.venues, runtime.tape
    blind = bool(hub.failures) and not hub.answered
    troubles = [Refusal(None, Reason.VENUE_UNAVAILABLE, why) for why in hub.failures.values()]
    unread = [*(f"{each.venue} left out {each.left_out}" for each in scanner.catalogs if each.left_out), tape.problem]
    troubles += [Refusal(None, Reason.UNREADABLE, why) for why in unread if why]
    tape.problem, funnels = "", scanner.funnels() if started.cycle == "run" else {}
    runtime.ledger.append(*refused(troubles, [None]), CycleEnded(started.key, funnels, blind))
    stops = {key: problem for key, mirror in runtime.mirrors.items() if (problem := mirror.stop())}
    modes = {fund.id: fund.mode for fund in funds}
    return Cycled(started.key, failures=hub.failures, blind=blind, stops=stops, before=before, modes=modes)


def _start(
    runtime: Runtime, kind: CycleKind, key: str | None, funds: Sequence[Fund], venue: str | None
) -> CycleStarted | None:
    """None if this very cycle is already complete. One that was cut short is simply done again."""
    inputs = msgspec.json.encode((runtime.settings, [fund.id for fund in funds], venue), order="deterministic")
    started = CycleStarted(
        key or f"{kind}-{runtime.clock.now():%Y%m%dT%H%M%S}-{uuid4().hex[:6]}",
        kind,
        __version__,
        git_commit(),
        hashlib.sha256(inputs).hexdigest(),
        tuple(playbook.version for playbook in distinct_playbooks(funds) if not playbook.idle),
    )
    with runtime.ledger.read() as reading:
        earlier = reading.find(CYCLES, started.key)
    if earlier and any(
        getattr(earlier.started, name) != getattr(started, name) for name in ("cycle", "config", "versions")
    ):
        raise InputError(f"the cycle key {started.key} was used with other settings or playbooks; choose another")
    return None if earlier and earlier.ended and not earlier.ended.failed else started


async def _catalogs(runtime: Runtime, funds: Sequence[Fund], *, full: bool, sweeping: bool) -> list[Catalog]:
    """Of each venue where a playbook looks for markets. A catalog only gives leads, so a recent one will do."""
    methods = ("solo", "analyst", "code", "baskets") if full else ("code", "baskets")
    looking = [fund for fund in funds if any(each.spec.method in methods for each in fund.playbooks)]
    venues = sorted({venue for fund in looking for venue in fund.venues})
    if sweeping:
        life = timedelta(minutes=runtime.settings.scan.reuse_minutes) if full else _CATALOG_LIFE
        catalogs = await recent_or_swept(runtime, venues, life)
    else:
        catalogs = recent(runtime, venues, _CATALOG_LIFE)
    runtime.tape.keep(catalogs)
    return catalogs


def _note_idle(runtime: Runtime, funds: Sequence[Fund], playbooks: Sequence[Playbook]) -> None:
    for playbook in playbooks:
        if playbook.idle:
            refusal = Refusal(
                None, Reason.NO_MODEL, f"{playbook.name} is idle until LLM_PROVIDER and LLM_MODEL are set"
            )
            runtime.ledger.append(*refused([refusal], fund_ids(funds, playbook)))
