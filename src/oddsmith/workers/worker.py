"""A worker: it takes research jobs from the queues, and saves each call's result as a step."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial

import msgspec
from dbos import DBOS, DBOSConfig, DBOSPortableJSONSerializer
from dbos import error as dbos_errors

from oddsmith.clock import Clock
from oddsmith.config.environment import Environment
from oddsmith.errors import OddsmithError
from oddsmith.ledger.postgres import Postgres
from oddsmith.ledger.store import Ledger, current_cycle
from oddsmith.research.checkpoints import Checkpoints
from oddsmith.research.desk import Desk
from oddsmith.research.job import Job
from oddsmith.research.pages import public_client
from oddsmith.venues.clients import new_client
from oddsmith.workers import queue
from oddsmith.workers.desk import Quota, open_desk
from oddsmith.workers.fleet import EVERY_WORKER, team_of
from oddsmith.workers.queue import JobReply, Request
from oddsmith.workers.sweeper import Sweeper

GRACE_SECONDS = 60  # for the jobs in hand, once it is told to stop
_RECOVERIES = 3  # after which a job is taken to be what kills its workers


class Worker:
    def __init__(self, postgres: Postgres, environment: Environment, tell: Callable[[str], None]) -> None:
        self._postgres, self._environment, self._tell = postgres, environment, tell
        self._ledger, self._client = Ledger(postgres, Clock()), queue.client_of(postgres)
        self._http, self._pages = new_client(), public_client(environment.sandbox_url)
        self._desks: dict[Quota, Desk] = {}
        self._in_hand = 0
        self.jobs = 0  # finished

    async def serve(self, stop: asyncio.Event) -> None:
        postgres, team = self._postgres, team_of(self._environment)
        async with AsyncExitStack() as stack:
            for client in (self._http, self._pages):
                await stack.enter_async_context(client)
            engine = postgres.new_engine()
            stack.callback(engine.dispose)
            number = postgres.enlist()
            config = DBOSConfig(
                name=queue.APPLICATION,
                system_database_engine=engine,
                executor_id=str(number),
                application_version=team,
                serializer=DBOSPortableJSONSerializer(),
                use_listen_notify=False,
                log_level="ERROR",
            )
            DBOS(config=config)
            DBOS.logger.addFilter(self._is_news)
            stack.push_async_callback(self._wind_up)
            with postgres.explaining():
                self._launch()
            for group in (EVERY_WORKER, team):
                postgres.session.join(group)
            self._tell(f"Worker {number} is taking jobs from {postgres.name} ({team})")
            sweeping = asyncio.create_task(Sweeper(self._ledger, postgres, self._client, self._tell).keep())
            stack.callback(sweeping.cancel)
            await stop.wait()

    def _is_news(self, record: logging.LogRecord) -> bool:
        """DBOS takes it for an error when a job is withdrawn, or finished by another worker."""
        withdrawn = (dbos_errors.DBOSAwaitedWorkflowCancelledError, dbos_errors.DBOSNonExistentWorkflowError)
        if expected := bool(record.exc_info and isinstance(record.exc_info[1], withdrawn)):
            self._tell("Dropped a job that is no longer this worker's")
        return not expected

    def _launch(self) -> None:
        @DBOS.workflow(name=queue.WORKFLOW, max_recovery_attempts=_RECOVERIES)
        async def research(request: str) -> str:
            return msgspec.json.encode(await self._answer(request)).decode()

        DBOS.launch()

    async def _wind_up(self) -> None:
        """A job that is not finished in time stays in the queue, with its steps, for another worker."""
        grace = GRACE_SECONDS if self._in_hand else 0
        await asyncio.to_thread(DBOS.destroy, destroy_registry=True, workflow_completion_timeout_sec=grace)

    async def _answer(self, text: str) -> JobReply:
        self._in_hand += 1
        try:
            request = msgspec.json.decode(text, type=Request)
            reply = await self._perform(request)
        except (OddsmithError, msgspec.MsgspecError) as error:
            self._tell(f"A job failed: {error}")
            return JobReply(f"a worker could not do it: {error}")
        finally:
            self._in_hand -= 1
        self.jobs += 1
        job = request.job
        about = job.subjects[0].market.event if isinstance(job, Job) else job.subject.market.id
        self._tell(f"Finished {job.payer.version} on {about}")
        return reply

    async def _perform(self, request: Request) -> JobReply:
        if request.terms not in self._desks:
            self._desks[request.terms] = open_desk(
                self._environment, request.terms, self._ledger, self._postgres, self._http, self._pages
            )
        desk = self._desks[request.terms]
        # Read outside the workflow's context, or the reading would be a step, and be replayed.
        read = partial(queue.finished_steps, self._client, DBOS.workflow_id or "")
        with self._postgres.explaining():
            done, used = await asyncio.get_running_loop().run_in_executor(None, read)
        for _ in range(used):
            DBOS.reserve_step()  # new steps are numbered after the old, which are found by key
        current_cycle.set(request.cycle)
        with Checkpoints(done, _save, desk.access.redact).in_use():
            return await queue.perform(request.job, desk)


async def _save(key: str, result: str) -> None:
    """DBOS refuses it if the job was withdrawn, or given to another worker, and that ends the job here."""
    await DBOS.run_step_async({"name": key}, lambda: result)
