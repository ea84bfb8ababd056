"""Work too slow for a request, done in the background."""

import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

from oddsmith.engine.runtime import Runtime
from oddsmith.errors import LedgerError, OddsmithError
from oddsmith.reports.history.store import BATCH, History

T = TypeVar("T")
_IDLE_SECONDS, _RETRY_SECONDS, _PATIENCE_SECONDS = 5, 300, 1


class Keeper:
    """Keeps the history up with the ledger."""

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


class Memo:
    """The last answers to questions that read thousands of forecasts."""

    def __init__(self) -> None:
        self._worker = ThreadPoolExecutor(1, "dashboard memo")
        self._asked: dict[str, tuple[Hashable, Future[None]]] = {}
        self._answers: dict[str, tuple[Any, float]] = {}  # with the seconds that each took

    def get(self, name: str, basis: Hashable, work: Callable[[], T]) -> T | None:
        """Worked out anew when `basis` changes. A page waits only for what may be quick, and else has the last one."""
        asked = self._asked.get(name)
        if asked is None or (asked[0] != basis and asked[1].done()):
            self._asked[name] = asked = basis, self._worker.submit(self._answer, name, work)
            if self._answers.get(name, (None, 0))[1] < _PATIENCE_SECONDS:
                wait([asked[1]], _PATIENCE_SECONDS)
        if asked[1].done() and (error := asked[1].exception()):
            del self._asked[name]  # so that the next request tries again
            raise error
        answer: T | None = self._answers.get(name, (None, 0))[0]
        return answer

    def close(self) -> None:
        self._worker.shutdown(cancel_futures=True)

    def _answer(self, name: str, work: Callable[[], object]) -> None:
        began = time.monotonic()
        self._answers[name] = work(), time.monotonic() - began
