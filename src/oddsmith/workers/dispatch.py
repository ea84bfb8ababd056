"""Sending research jobs to the workers, and collecting what they find. With no worker alive, they are done here."""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar
from uuid import uuid4

import msgspec
from dbos import EnqueueOptions, WorkflowStatus

from oddsmith.domain.refusals import Reason, Refusal
from oddsmith.errors import OddsmithError
from oddsmith.ledger.postgres import Postgres
from oddsmith.ledger.store import current_cycle
from oddsmith.research import causes
from oddsmith.research.checkpoints import Checkpoints
from oddsmith.research.desk import Desk
from oddsmith.research.job import Job, Researched
from oddsmith.research.panel import Deliberation, PanelJob, failed
from oddsmith.research.spending import ResearchError
from oddsmith.workers import fleet, queue
from oddsmith.workers.desk import Quota
from oddsmith.workers.queue import JobReply, Request
from oddsmith.workers.staff import OnRound, Staff

T = TypeVar("T")

POLL_SECONDS = 0.2
_PATIENCE_SECONDS = 3  # with no worker, in which one whose connection broke is back
MOST_SECONDS = 2 * 3600  # for a job: longer than all the deadlines within one


class Dispatcher(Staff):
    def __init__(self, desk: Desk, terms: Quota, postgres: Postgres, team: str) -> None:
        super().__init__(desk, terms.research.concurrency)
        self._terms, self._postgres, self._team = terms, postgres, team
        self._client = queue.client_of(postgres)
        self._prefix = f"{postgres.enlist()}-{uuid4().hex[:8]}-"  # workers drop the jobs of a sender that has died
        self._here = asyncio.Semaphore(terms.research.concurrency)
        self._polling, self._registered = asyncio.Lock(), False
        self._jobs: dict[str, WorkflowStatus] = {}
        self._workers, self._counted_at, self._polled_at = 0, -math.inf, -math.inf

    async def research(self, job: Job) -> Researched:
        result = (await self._reply(job, queue.ROUTINE)).result
        if isinstance(result, Researched):
            return result
        refusals = (Refusal(each.market.id, Reason.FORECAST_FAILED, str(result)) for each in job.subjects)
        return Researched((), tuple(refusals), {})

    async def think(self, job: PanelJob, on_round: OnRound) -> Deliberation:
        if not self._count():
            async with self._here:
                return await super().think(job, on_round)
        reply = await self._reply(job, queue.URGENT if job.cause in causes.URGENT else queue.ROUTINE)
        for stage, made in reply.rounds:
            on_round(stage, made)
        if isinstance(reply.result, Deliberation):
            return reply.result
        return failed(job, job.known, ResearchError(reply.result))

    def _capacity(self) -> int:
        """More than the workers can do at once, so that none stands idle while a result is recorded here."""
        return 3 * self._count() * self._terms.workers.concurrency or self._concurrency

    def _count(self) -> int:
        if time.monotonic() - self._counted_at > POLL_SECONDS:
            self._counted_at = time.monotonic()
            with suppress(OddsmithError):  # the next poll reports it
                self._workers = fleet.count(self._postgres, self._team)
        return self._workers

    async def _reply(self, job: Job | PanelJob, lane: str) -> JobReply:
        done: dict[str, str] = {}
        if self._count():
            name = self._prefix + uuid4().hex
            if reply := await self._from_a_worker(name, lane, Request(job, self._terms, current_cycle.get())):
                return reply
            done, _ = await self._call(partial(queue.finished_steps, self._client, name))
        async with self._here:
            with Checkpoints(done, None, self._desk.access.redact).in_use():
                return await queue.perform(job, self._desk)

    async def _from_a_worker(self, name: str, lane: str, request: Request) -> JobReply | None:
        """A job that is given up is withdrawn, so that nobody goes on paying for it."""
        try:
            await self._call(partial(self._send, name, lane, msgspec.json.encode(request).decode()))
            return await self._wait(name)
        finally:
            ended = name in self._jobs and self._jobs[name].status not in (*queue.UNFINISHED, "CANCELLED")
            clear = self._client.delete_workflow if ended else self._client.cancel_workflow
            with suppress(OddsmithError):  # or a worker will, once this process has gone
                await self._call(partial(clear, name))

    def _send(self, name: str, lane: str, request: str) -> None:
        if not self._registered:
            for each in (queue.ROUTINE, queue.URGENT):
                self._client.register_queue(
                    each, worker_concurrency=self._terms.workers.concurrency, polling_interval_sec=POLL_SECONDS
                )
            self._registered = True
        self._client.enqueue(
            EnqueueOptions(workflow_name=queue.WORKFLOW, queue_name=lane, workflow_id=name, app_version=self._team),
            request,
        )

    async def _wait(self, name: str) -> JobReply | None:
        """None if no worker is left to finish it."""
        sent_at = staffed_at = time.monotonic()
        while time.monotonic() - sent_at < MOST_SECONDS:
            await asyncio.sleep(POLL_SECONDS)
            await self._poll(sent_at)
            if (job := self._jobs.get(name)) is None or job.status == "CANCELLED":
                return None
            if isinstance(job.output, str):
                return msgspec.json.decode(job.output, type=JobReply)
            if job.status not in queue.UNFINISHED:
                return JobReply(f"no worker could finish it ({job.status.lower().replace('_', ' ')})")
            if self._count():
                staffed_at = time.monotonic()
            elif time.monotonic() - staffed_at > _PATIENCE_SECONDS:
                return None
        return JobReply(f"no worker finished it within {MOST_SECONDS} s")

    async def _poll(self, since: float) -> None:
        """One query serves every job that is waiting."""
        recent = max(since, time.monotonic() - POLL_SECONDS)
        async with self._polling:
            if self._polled_at < recent:
                began = time.monotonic()
                ours = partial(self._client.list_workflows, workflow_id_prefix=self._prefix, load_input=False)
                self._jobs = {each.workflow_id: each for each in await self._call(ours)}
                self._polled_at = began

    async def _call(self, call: Callable[[], T]) -> T:
        with self._postgres.explaining():
            return await asyncio.to_thread(call)
