"""Being the only `start` of a home or a database, and staying so."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import filelock

from oddsmith.engine.cycle import BusyError
from oddsmith.engine.runtime import Runtime
from oddsmith.errors import OddsmithError, SafetyError
from oddsmith.reports.health import JobState

_LOOK_SECONDS = 10
_MOST_LOOKS = 7  # a minute: twice the lease, after which a broken connection of its own has let go


@asynccontextmanager
async def alone(runtime: Runtime) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        try:
            await stack.enter_async_context(runtime.lock("start", wait=False))
        except filelock.Timeout:
            raise BusyError(f"another `oddsmith start` is at work in {runtime.home.state}") from None
        yield


class Tenure:
    """On PostgreSQL, another machine may take a lock while this one is cut off. This one can then write nothing."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._losses: tuple[SafetyError, ...] = ()  # one for each look, in a row

    def probe(self) -> list[JobState]:
        """Nothing while all is well. May be called from any thread."""
        losses = self._losses
        return [JobState("locks", failures=len(losses), problem=str(losses[-1]), overdue=True)] if losses else []

    async def keep(self) -> None:
        """Raises once a lock is lost for good."""
        while self._runtime.postgres:
            await asyncio.sleep(_LOOK_SECONDS)
            loss = await asyncio.to_thread(self._loss)
            self._losses = (*self._losses, loss) if loss else ()
            if len(self._losses) >= _MOST_LOOKS:
                raise self._losses[-1]

    def _loss(self) -> SafetyError | None:
        """None also while the database is away, which is waited out."""
        if postgres := self._runtime.postgres:
            with suppress(OddsmithError):
                with self._runtime.ledger.read() as reading:
                    reading.head()
                try:
                    postgres.session.require_locks()
                except SafetyError as error:
                    return error
        return None
