"""Standing experts. Each tick reads every watched market at once, and wakes only the experts that have cause."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import get_args
from uuid import uuid4

from msgspec.structs import replace

from oddsmith.config.playbooks import Playbook, prompts_in
from oddsmith.decide.standing import Rank
from oddsmith.domain.forecasts import Payer
from oddsmith.domain.knowledge import Knowledge
from oddsmith.domain.markets import Status, venue_of
from oddsmith.domain.refusals import Reason, Refusal
from oddsmith.engine.assignments import assigned
from oddsmith.engine.execution import portfolio_of
from oddsmith.engine.forecasts import refused, stamp
from oddsmith.engine.funds import Fund, own_bids
from oddsmith.engine.rounds import recorder
from oddsmith.engine.runtime import Runtime
from oddsmith.engine.skills import Library, library
from oddsmith.errors import OddsmithError
from oddsmith.ledger.entries import Assigned, Learned
from oddsmith.ledger.standings import version_standing
from oddsmith.ledger.store import Reading, current_cycle
from oddsmith.ledger.views import ASSIGNMENTS, KNOWLEDGE
from oddsmith.research.desk import Desk
from oddsmith.research.job import Expert, Role, Subject
from oddsmith.research.panel import PanelJob, think
from oddsmith.research.waking import cause
from oddsmith.venues.hub import Snapshot


@dataclass(frozen=True)
class Seat:
    fund: Fund
    playbook: Playbook
    market: str

    @property
    def key(self) -> str:
        return f"{self.fund.id} {self.market} {self.playbook.name}"


class Experts:
    """Use it only under the "experts" lock."""

    def __init__(self, runtime: Runtime, desk: Desk, tasks: asyncio.TaskGroup) -> None:
        self._runtime, self._desk, self._tasks = runtime, desk, tasks
        self._slots = asyncio.Semaphore(runtime.settings.research.concurrency)
        self._thinking: set[str] = set()
        self._unreadable: set[Refusal] = set()  # already told of
        self.forecast_for: set[str] = set()  # funds with forecasts that have not been sized
        self.news = asyncio.Event()
        self.seats = self.woken = 0

    async def tick(self, funds: Sequence[Fund]) -> None:
        """Returns once those with cause have been started. A slow expert delays nobody."""
        runtime = self._runtime
        with runtime.ledger.read() as reading:
            seats = list(self._seats(reading, funds))
        read, skills = await runtime.venues.snapshots(seat.market for seat in seats), library(runtime)
        self.seats = len(seats)
        with runtime.ledger.write() as writing:
            rules = {
                each.version: self._rules(writing, each)
                for each in {seat.playbook.version: seat.playbook for seat in seats}.values()
            }
            resting, now = own_bids(writing), writing.now
            for seat in seats:
                found = read[seat.market]
                if isinstance(found, Refusal):
                    if found.reason is not Reason.VENUE_UNAVAILABLE and found not in self._unreadable:
                        self._unreadable.add(found)
                        writing.append(*refused([found], [seat.fund.id]))
                elif found.market.state.status is Status.SETTLED:
                    if (record := writing.find(ASSIGNMENTS, f"{seat.fund.id} {seat.market}")) and record.watching:
                        writing.append(Assigned(seat.fund.id, seat.market, watching=False))
                elif found.market.state.status is Status.OPEN and seat.key not in self._thinking:
                    subject = Subject(
                        found.market,
                        found.book.without(resting.get(seat.market, {})).tight(seat.fund.settings.limits.max_spread),
                    )
                    if cause(
                        writing.find(KNOWLEDGE, seat.key) or Knowledge(), subject, rules[seat.playbook.version], now
                    ):
                        self._thinking.add(seat.key)
                        self._tasks.create_task(self._think(seat, found, subject, rules[seat.playbook.version], skills))

    def _seats(self, reading: Reading, funds: Sequence[Fund]) -> Iterator[Seat]:
        markets = assigned(self._runtime, reading)
        for fund in funds:
            for playbook in (each for each in fund.playbooks if each.spec.method == "expert" and not each.idle):
                yield from (
                    Seat(fund, playbook, each) for each in markets.get(fund.id, ()) if venue_of(each) in fund.venues
                )

    def _rules(self, reading: Reading, playbook: Playbook) -> Expert:
        """A frozen playbook keeps to its share of research by waiting that much longer."""
        rules, standing = playbook.spec.expert, self._runtime.settings.standing
        if version_standing(reading, playbook.version, standing).status is not Rank.FROZEN:
            return rules
        slower = 1 / max(standing.frozen_research_share, 0.001)
        return replace(
            rules,
            reuse=True,
            price_move=rules.price_move * slower,
            source_minutes=rules.source_minutes * slower,
            max_age_hours=rules.max_age_hours * slower,
        )

    async def _think(self, seat: Seat, snapshot: Snapshot, subject: Subject, rules: Expert, skills: Library) -> None:
        runtime, fund, playbook, run = self._runtime, seat.fund, seat.playbook, uuid4().hex[:12]
        current_cycle.set(current_cycle.get() or f"expert-{run}")
        record = recorder(runtime, fund.id, playbook.version, run, seat.market)
        async with self._slots:
            if job := self._job(seat, run, subject, rules, skills):
                thought = await think(job, self._desk, record)
                for text in thought.documents:
                    runtime.documents.keep(text)
                if thought.finding:
                    await stamp(
                        runtime, playbook, self._still_watching(seat), [thought.finding], {seat.market: snapshot}
                    )
                    self.woken += 1
                    self.forecast_for.add(fund.id)
                    self.news.set()
                learned = Learned(fund.id, seat.market, playbook.name, thought.known)
                runtime.ledger.append(learned, *refused(filter(None, [thought.refusal]), [fund.id]))
        self._thinking.discard(seat.key)

    def _job(self, seat: Seat, run: str, subject: Subject, rules: Expert, skills: Library) -> PanelJob | None:
        runtime, playbook, now = self._runtime, seat.playbook, self._runtime.clock.now()
        with runtime.ledger.read() as reading:
            known, held = (
                reading.find(KNOWLEDGE, seat.key) or Knowledge(),
                portfolio_of(reading, seat.fund).positions.get(seat.market),
            )
        if (why := cause(known, subject, rules, now)) is None:
            return None
        return PanelJob(
            payer=Payer(playbook.version, (seat.fund.id,)),
            run=run,
            cause=why,
            at=now,
            subject=subject,
            held=held.side if held else None,
            known=known,
            rules=rules,
            prompts=prompts_in(playbook.text),
            models=role_models(runtime, playbook),
            skills={each.name: each.body for each in skills.relevant(seat.fund, [subject.market])},
            specialists={each.name: each.body for each in skills.relevant(seat.fund, [subject.market], "specialist")},
        )

    def _still_watching(self, seat: Seat) -> list[Fund]:
        """A market that was removed while its expert thought is not bought."""
        with self._runtime.ledger.read() as reading:
            return [each.fund for each in self._seats(reading, [seat.fund]) if each.key == seat.key]


def role_models(runtime: Runtime, playbook: Playbook) -> dict[str, str]:
    wanted = {str(role): model for role, model in playbook.spec.expert.models.items()}
    return {
        role: runtime.model(playbook.name, wanted.get(role, playbook.spec.model)) or ""
        for role in (*get_args(Role), "specialist")
    }


@asynccontextmanager
async def task_group() -> AsyncIterator[asyncio.TaskGroup]:
    """One whose failure reaches the operator as itself, not wrapped in a group."""
    try:
        async with asyncio.TaskGroup() as group:
            yield group
    except* (OddsmithError, OSError) as failures:
        raise failures.exceptions[0] from None
