"""Simulated time: an event loop that skips ahead whenever everything is waiting."""

import asyncio
import math
import selectors
import time
from collections.abc import Callable
from contextvars import Context
from datetime import datetime, timedelta
from typing import Any, TypeVar, TypeVarTuple

from oddsmith.clock import Clock

T = TypeVar("T")
Args = TypeVarTuple("Args")

_MOST_BEHIND, _LEAST_PAUSE = 1.0, 0.005  # real seconds


class SimulatedClock(Clock):
    """Only for in-process transports: waiting on a real socket would skip straight to its timeout."""

    def __init__(self, start: datetime) -> None:
        self._start = start
        self.elapsed = 0.0
        self.speed = math.inf  # the most simulated seconds to a real one

    def now(self) -> datetime:
        return self._start + timedelta(seconds=self.elapsed)

    def new_loop(self) -> asyncio.AbstractEventLoop:
        return _Loop(self)


class _SkippingSelector(selectors.SelectSelector):
    def __init__(self, clock: SimulatedClock) -> None:
        super().__init__()
        self._clock = clock
        self._paced = time.monotonic()  # the real moment at which the simulated one was due

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout is None:
            return super().select(None)
        self._clock.elapsed += timeout
        # Time spent working counts toward the pause, but a slow stretch is not made up for with a rush.
        now = time.monotonic()
        self._paced = max(self._paced + timeout / self._clock.speed, now - _MOST_BEHIND)
        ahead = self._paced - now
        return super().select(ahead if ahead > _LEAST_PAUSE else 0)


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self, clock: SimulatedClock) -> None:
        self._clock = clock
        super().__init__(_SkippingSelector(clock))
        # After 194 days a float cannot hold the usual nanosecond, and a timer that is due would never fire.
        self._clock_resolution = 1e-7

    def time(self) -> float:
        return self._clock.elapsed

    def call_at(
        self, when: float, callback: Callable[[*Args], object], *args: *Args, context: Context | None = None
    ) -> asyncio.TimerHandle:
        # A rate limiter can ask for a wait too short for the float to hold, again and again.
        return super().call_at(max(when, self.time() + 1e-6), callback, *args, context=context)

    def run_in_executor(self, executor: Any, func: Callable[[*Args], T], *args: *Args) -> asyncio.Future[T]:
        """Run inline: time must not skip while a thread works, and a seed must always give the same history."""
        future: asyncio.Future[T] = self.create_future()
        try:
            future.set_result(func(*args))
        except Exception as error:
            future.set_exception(error)
        return future
