"""The injected clock.

A clock also supplies the event loop, so every sleep, timeout, retry and rate limit follows it.
"""

import asyncio
from collections.abc import Coroutine
from datetime import UTC, datetime
from typing import Any, TypeVar

T = TypeVar("T")


class Clock:
    """Wall time."""

    def now(self) -> datetime:
        return datetime.now(UTC)

    def new_loop(self) -> asyncio.AbstractEventLoop:
        return asyncio.new_event_loop()

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        with asyncio.Runner(loop_factory=self.new_loop) as runner:
            return runner.run(work)
