"""Answers too slow for a request, worked out in the background."""

import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

T = TypeVar("T")
_PATIENCE_SECONDS = 1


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
