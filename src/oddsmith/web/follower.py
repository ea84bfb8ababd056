"""Keeping the history up with the ledger, from a thread of its own."""

import threading

from oddsmith.engine.runtime import Runtime
from oddsmith.errors import LedgerError, OddsmithError
from oddsmith.reports.history.store import BATCH, History

_IDLE_SECONDS, _RETRY_SECONDS = 5, 300


class Follower:
    def __init__(self, runtime: Runtime, stopping: threading.Event) -> None:
        self.history, self.problem, self._damaged = History(runtime), "", False
        self._stopping = stopping
        self._thread = threading.Thread(target=self._keep, name="dashboard history", daemon=True)
        self._thread.start()

    def catch_up(self, entries: int) -> None:
        """A short lag is folded at once, so that a page agrees with itself. A long one is left to the thread."""
        try:
            with self.history.read() as past:
                lag = entries - past.cursor.entries
        except OddsmithError:
            lag = 1
        if lag and lag <= BATCH and not self.problem:
            for _ in range(2):  # the first may only find the cache unfit
                if not self._advance():
                    break

    def close(self) -> None:
        self._thread.join()
        self.history.close()

    def _advance(self) -> bool:
        try:
            left, self.problem = self.history.advance(), ""
        except (OddsmithError, OSError) as error:
            left, self.problem = 0, str(error)
            self._damaged = isinstance(error, LedgerError)  # else it may be back at any moment
        return left > 0

    def _keep(self) -> None:
        pause, failures = 0.0, 0
        while not self._stopping.wait(pause):
            behind = self._advance()
            # Once may be the cache's fault. Twice, without ever catching up, is the ledger's.
            failures = failures + 1 if self.problem else failures if behind else 0
            pause = (
                0 if behind else _RETRY_SECONDS if self.problem and self._damaged and failures > 1 else _IDLE_SECONDS
            )
