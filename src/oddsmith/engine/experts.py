"""Standing experts. Each tick reads every watched market at once, and wakes only the experts that have cause."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import AsyncExitStack, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from typing import get_args
from uuid import uuid4

import filelock
from msgspec.structs import replace

from oddsmith.config.playbooks import Playbook, prompts_in
from oddsmith.decide.standing import Rank
from oddsmith.domain.forecasts import Payer
from oddsmith.domain.markets import Status
from oddsmith.domain.refusals import Refusal
from oddsmith.engine.assignments import Seat, seats_of
from oddsmith.engine.desk import staff_of
from oddsmith.engine.execution import portfolio_of
from oddsmith.engine.forecasts import refused, stamp
from oddsmith.engine.funds import Fund, distinct_playbooks
from oddsmith.engine.resting import own_bids
from oddsmith.engine.rounds import recorder
from oddsmith.engine.runtime import Runtime
from oddsmith.engine.skills import Library, library
from oddsmith.ledger.entries import Assigned, Learned
from oddsmith.ledger.standings import version_standing
from oddsmith.ledger.store import Reading, Writing, current_cycle
from oddsmith.ledger.views import ASSIGNMENTS, KNOWLEDGE
from oddsmith.research.causes import URGENT, Cause, cause
from oddsmith.research.desk import Desk
from oddsmith.research.job import LONGEST, Expert, Role, Subject
from oddsmith.research.panel import PanelJob
from oddsmith.venues.hub import Snapshot


@dataclass(frozen=True)
class _Sighting:
    snapshot: Snapshot
    subject: Subject
    rules: Expert
    skills: Library


class Experts:
    """Give it only funds that `staffed` has let this process have."""

    def __init__(self, runtime: Runtime, desk: Desk, tasks: asyncio.TaskGroup) -> None:
        self._runtime, self._staff, self._tasks = runtime, staff_of(runtime, desk), tasks
        # Routine work never takes every slot, so that a price move does not queue behind it.
        self._slots, self._routine = self._staff.slots(), self._staff.slots(share=0.5)
        self._turns = defaultdict[str, asyncio.Lock](asyncio.Lock)
        self._queued: set[tuple[str, bool]] = set()  # seats, and whether urgently
        self._latest: dict[str, _Sighting] = {}
        self._unreadable: set[Refusal] = set()  # already told of
        self.forecast_for: set[str] = set()  # funds with forecasts that have not been sized
        self.news = asyncio.Event()
        self.seats = self.woken = 0

    async def tick(self, funds: Sequence[Fund]) -> None:
        """Returns once those with cause have been started. A slow expert delays nobody."""
        runtime = self._runtime
        with runtime.ledger.read() as reading:
            seats = list(seats_of(runtime, reading, funds))
        read, skills = await runtime.venues.snapshots(seat.market for seat in seats), library(runtime)
        self.seats, self._latest = len(seats), {}
        with runtime.ledger.write() as writing:
            rules = {each.version: self._rules(writing, each) for each in distinct_playbooks(funds)}
            resting = own_bids(writing)
            # Fetched together, or each seat would make two queries of its own.
            writing.some(KNOWLEDGE, (seat.key for seat in seats))
            writing.some(ASSIGNMENTS, (seat.assignment for seat in seats))
            for seat in seats:
                if snapshot := self._open(writing, seat, read[seat.market]):
                    touch = snapshot.book.without(resting.get(seat.market, {})).tight(
                        seat.fund.settings.limits.max_spread
                    )
                    self._latest[seat.key] = _Sighting(
                        snapshot, Subject(snapshot.market, touch), rules[seat.playbook.version], skills
                    )
                    if (why := self._cause(writing, seat)) and (seat.key, why in URGENT) not in self._queued:
                        self._queued.add((seat.key, why in URGENT))
                        self._tasks.create_task(self._take_turn(seat, urgent=why in URGENT))

    def _open(self, writing: Writing, seat: Seat, found: Snapshot | Refusal) -> Snapshot | None:
        """The market, if it is open. Its settlement retires the expert."""
        if isinstance(found, Refusal):
            if found not in self._unreadable:
                self._unreadable.add(found)
                writing.append(*refused([found], [seat.fund.id]))
            return None
        status, record = found.market.state.status, writing.find(ASSIGNMENTS, seat.assignment)
        if status in (Status.SETTLED, Status.CANCELLED) and record and record.watching:
            writing.append(Assigned(seat.fund.id, seat.market, watching=False))
        return found if status is Status.OPEN else None

    def _cause(self, reading: Reading, seat: Seat) -> Cause | None:
        seen = self._latest.get(seat.key)
        return cause(seat.known(reading), seen.subject, seen.rules, self._runtime.clock.now()) if seen else None

    def _rules(self, reading: Reading, playbook: Playbook) -> Expert:
        """A frozen playbook keeps to its share of research by waiting that much longer."""
        rules, standing = playbook.spec.expert, self._runtime.settings.standing
        if version_standing(reading, playbook.version, standing).status is not Rank.FROZEN:
            return rules
        slower = 1 / max(standing.frozen_research_share, 0.001)
        return replace(
            rules,
            reuse=True,
            price_move=min(1, rules.price_move * slower),
            source_minutes=min(LONGEST, rules.source_minutes * slower),
            max_age_hours=min(LONGEST, rules.max_age_hours * slower),
        )

    async def _take_turn(self, seat: Seat, *, urgent: bool) -> None:
        async with nullcontext() if urgent else self._routine, self._turns[seat.key], self._slots:
            if job := self._job(seat):
                await self._think(seat, job, self._latest[seat.key].snapshot)
        self._queued.discard((seat.key, urgent))

    async def _think(self, seat: Seat, job: PanelJob, snapshot: Snapshot) -> None:
        runtime, fund, playbook = self._runtime, seat.fund, seat.playbook
        current_cycle.set(current_cycle.get() or f"expert-{job.run}")
        thought = await self._staff.think(job, recorder(runtime, fund.id, playbook.version, job.run, seat.market))
        for text in thought.documents:
            runtime.documents.keep(text)
        if thought.finding:
            with runtime.ledger.read() as reading:
                frozen = version_standing(reading, playbook.version, runtime.settings.standing).status is Rank.FROZEN
            funds = self._still_watching(seat)
            await stamp(runtime, playbook, funds, [thought.finding], {seat.market: snapshot}, oversees=not frozen)
            self.woken += 1
            self.forecast_for.add(fund.id)
            self.news.set()
        learned = Learned(fund.id, seat.market, playbook.name, thought.known)
        runtime.ledger.append(learned, *refused(filter(None, [thought.refusal]), [fund.id]))

    def _job(self, seat: Seat) -> PanelJob | None:
        """None if its cause passed while it waited."""
        runtime, playbook = self._runtime, seat.playbook
        with runtime.ledger.read() as reading:
            if (why := self._cause(reading, seat)) is None:
                return None
            known, held = seat.known(reading), portfolio_of(reading, seat.fund).positions.get(seat.market)
        seen = self._latest[seat.key]
        relevant = partial(seen.skills.relevant, seat.fund, [seen.subject.market])
        return PanelJob(
            payer=Payer(playbook.version, (seat.fund.id,)),
            run=uuid4().hex[:12],
            cause=why,
            at=runtime.clock.now(),
            subject=seen.subject,
            held=held.side if held else None,
            known=known,
            rules=seen.rules,
            prompts=prompts_in(playbook.text),
            models=role_models(runtime, playbook),
            skills={each.name: each.body for each in relevant("skill")},
            specialists={each.name: each.body for each in relevant("specialist")},
        )

    def _still_watching(self, seat: Seat) -> list[Fund]:
        """A market that was removed while its expert thought is not bought."""
        with self._runtime.ledger.read() as reading:
            # Listing every seat costs as much as there are experts, so the usual case is looked up.
            if (record := reading.find(ASSIGNMENTS, seat.assignment)) and record.watching:
                return [seat.fund]
            return [each.fund for each in seats_of(self._runtime, reading, [seat.fund]) if each.key == seat.key]


async def staffed(runtime: Runtime, funds: Iterable[Fund], locks: AsyncExitStack) -> list[Fund]:
    """Those of the funds with experts that no other process is serving. They are this one's until `locks` closes."""
    ours = []
    for fund in funds:
        if any(each.spec.method == "expert" for each in fund.playbooks):
            with suppress(filelock.Timeout):
                await locks.enter_async_context(runtime.lock(f"experts-{fund.id}", wait=False))
                ours.append(fund)
    return ours


def role_models(runtime: Runtime, playbook: Playbook) -> dict[str, str]:
    wanted = {str(role): model for role, model in playbook.spec.expert.models.items()}
    return {
        role: runtime.model(playbook.name, wanted.get(role, playbook.spec.model)) or ""
        for role in (*get_args(Role), "specialist")
    }
