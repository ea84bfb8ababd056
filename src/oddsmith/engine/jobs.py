"""Work that recurs. The wall clock says when it is due, since the event loop's stands still while a laptop sleeps."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from datetime import datetime, timedelta

from oddsmith.clock import Clock
from oddsmith.errors import LedgerError, OddsmithError

_NAP_SECONDS = 30  # the longest that a jump of the wall clock goes unnoticed
_FIRST_RETRY = timedelta(minutes=5)


def describe(error: Exception) -> str:
    """The text of an error that was not written for the operator might hold anything, so it is only named."""
    return str(error) if isinstance(error, OddsmithError | OSError) else f"an unexpected {type(error).__name__}"


class ScheduledJob:
    """However many of its turns were missed, it is due once."""

    def __init__(
        self,
        name: str,
        clock: Clock,
        after: Callable[[datetime], datetime],
        on_trouble: Callable[[str], None],
        last_turn: datetime | None = None,
    ) -> None:
        """`after` gives the turn that follows one taken at some moment. With no last turn, it is due at once."""
        self.name, self._clock, self._after, self._on_trouble = name, clock, after, on_trouble
        self.last_turn = last_turn
        self.next_at = after(last_turn) if last_turn else clock.now()
        self.last_started: datetime | None = None
        self.last_ok: datetime | None = None
        self.error: Exception | None = None  # of its last attempt
        self.attempts = self.failed = self.failed_in_a_row = 0
        self._woken, self._busy = asyncio.Event(), asyncio.Lock()

    @property
    def problem(self) -> str:
        return describe(self.error) if self.error else ""

    @property
    def busy(self) -> bool:
        return self._busy.locked()

    async def due(self) -> bool:
        """Wait for its turn. False if it was woken before that."""
        while (now := self._clock.now()) < self.next_at and not self._woken.is_set():
            if self.last_turn and now < self.last_turn:  # the clock was set back
                self.last_turn, self.next_at = now, self._after(now)
            with suppress(TimeoutError):
                async with asyncio.timeout(min((self.next_at - now).total_seconds(), _NAP_SECONDS)):
                    await self._woken.wait()
        self._woken.clear()
        if on_time := now >= self.next_at:
            self.last_turn, self.next_at = now, self._after(now)
        return on_time

    def wake(self) -> None:
        self._woken.set()

    def retry(self) -> None:
        """Have the next turn come soon, and less soon after each failure."""
        self.next_at = min(self.next_at, self._clock.now() + _FIRST_RETRY * 2 ** min(self.failed_in_a_row, 10))

    async def at_rest(self) -> None:
        """Wait out an attempt that is due or under way."""
        if self._clock.now() >= self.next_at:
            self.wake()
            await asyncio.sleep(0.01)
        async with self._busy:
            return

    @asynccontextmanager
    async def attempt(self) -> AsyncIterator[None]:
        """One at a time. A failure is told when it is news, and ends nothing, unless the ledger is damaged."""
        async with self._busy:
            self.last_started, self.attempts = self._clock.now(), self.attempts + 1
            try:
                yield
            except LedgerError:
                raise
            except Exception as error:
                self.fail(error)
            else:
                self.last_ok, self.error, self.failed_in_a_row = self._clock.now(), None, 0

    def fail(self, error: Exception) -> None:
        known, self.error = self.problem, error
        self.failed, self.failed_in_a_row = self.failed + 1, self.failed_in_a_row + 1
        if self.problem != known:
            if not isinstance(error, OddsmithError | OSError):
                logging.getLogger(__name__).error("%s failed", self.name, exc_info=error)
            self._on_trouble(f"{self.name}: {self.problem}")
