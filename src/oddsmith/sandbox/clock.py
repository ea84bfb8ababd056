"""Simulated time: an event loop that skips ahead whenever everything is waiting."""

import asyncio
import selectors
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any, TypeVar

from oddsmith.clock import Clock

T = TypeVar("T")


class SimulatedClock(Clock):
    """Only for in-process transports: waiting on a real socket would skip straight to its timeout."""

    def __init__(self, start: datetime) -> None:
        self._start = start
        self.elapsed = 0.0

    def now(self) -> datetime:
        return self._start + timedelta(seconds=self.elapsed)

    def new_loop(self) -> asyncio.AbstractEventLoop:
        return _Loop(self)


class _SkippingSelector(selectors.SelectSelector):
    def __init__(self, clock: SimulatedClock) -> None:
        super().__init__()
        self._clock = clock

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout is None:
            return super().select(None)
        if timeout > 0:
            # At least a microsecond, or a wait smaller than the float can hold would never end.
            self._clock.elapsed += max(timeout, 1e-6)
        return super().select(0)


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self, clock: SimulatedClock) -> None:
        self._clock = clock
        super().__init__(_SkippingSelector(clock))

    def time(self) -> float:
        return self._clock.elapsed

    def run_in_executor(self, executor: Any, func: Callable[..., T], *args: Any) -> asyncio.Future[T]:  # type: ignore[override]
        """Run inline: time must not skip while a thread works, and a seed must always give the same history."""
        future: asyncio.Future[T] = self.create_future()
        try:
            future.set_result(func(*args))
        except Exception as error:
            future.set_exception(error)
        return future
