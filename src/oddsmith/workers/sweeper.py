"""Picking up after processes that have died. Every worker does it, and doing it twice is harmless."""

import asyncio
import time
from collections.abc import Callable

from dbos import DBOS, DBOSClient, WorkflowStatus

from oddsmith.errors import OddsmithError
from oddsmith.ledger.budget import book_interrupted
from oddsmith.ledger.postgres import Postgres
from oddsmith.ledger.session import BEAT_SECONDS
from oddsmith.ledger.store import Ledger
from oddsmith.workers.queue import UNFINISHED

_SWEEP_SECONDS = 2 * BEAT_SECONDS
_KEPT_SECONDS = 3600  # a job that nobody wants, by when its worker has surely seen so


class Sweeper:
    def __init__(self, ledger: Ledger, postgres: Postgres, client: DBOSClient, tell: Callable[[str], None]) -> None:
        self._ledger, self._postgres, self._client, self._tell = ledger, postgres, client, tell
        self._missing: set[str] = set()  # at the last sweep

    async def keep(self) -> None:
        trouble = ""
        while True:
            try:
                with self._postgres.explaining():
                    await asyncio.to_thread(self._sweep)
                trouble = ""
            except OddsmithError as error:
                if str(error) != trouble:
                    self._tell(f"Trying again: {error}")
                self._missing, trouble = set(), str(error)
            await asyncio.sleep(_SWEEP_SECONDS)

    def _sweep(self) -> None:
        jobs = self._client.list_workflows(load_input=False, load_output=False)
        busy = {job.executor_id or "" for job in jobs if job.status == "PENDING"}
        dead = self._dead(busy | set(map(_sender, jobs)))
        self._withdraw([job for job in jobs if job.status == "CANCELLED" or _sender(job) in dead])
        if dead & busy:
            book_interrupted(self._ledger)
            if recovered := DBOS.recover_workflows(sorted(dead & busy)):
                self._tell(f"Put {len(recovered)} jobs of a dead worker back in the queue")

    def _dead(self, processes: set[str]) -> set[str]:
        """Missing twice in a row. One whose connection merely broke is back within a heartbeat."""
        with self._postgres.aside() as connection:
            before, self._missing = self._missing, processes - set(map(str, self._postgres.alive(connection)))
        return before & self._missing

    def _withdraw(self, jobs: list[WorkflowStatus]) -> None:
        if running := [job.workflow_id for job in jobs if job.status in UNFINISHED]:
            self._client.cancel_workflows(running)
        long_ago = 1000 * (time.time() - _KEPT_SECONDS)
        ended = (job for job in jobs if job.status not in UNFINISHED)
        if old := [job.workflow_id for job in ended if (job.updated_at or 0) < long_ago]:
            self._client.delete_workflows(old)


def _sender(job: WorkflowStatus) -> str:
    return job.workflow_id.partition("-")[0]
