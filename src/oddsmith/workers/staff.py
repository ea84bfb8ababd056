"""Who does research jobs: by default, this process."""

import asyncio
from collections.abc import Callable

from oddsmith.research.desk import Desk
from oddsmith.research.job import Job, Researched, Round
from oddsmith.research.panel import Deliberation, PanelJob, think
from oddsmith.research.solo import research

OnRound = Callable[[str, Round], None]


class Slots:
    """A semaphore that grows and shrinks as workers come and go."""

    def __init__(self, size: Callable[[], int]) -> None:
        self._size, self._issued, self._free = size, 0, asyncio.Semaphore(0)

    async def __aenter__(self) -> None:
        self._grow()
        await self._free.acquire()

    async def __aexit__(self, *_: object) -> None:
        self._issued -= 1
        self._grow()

    def _grow(self) -> None:
        for _ in range(self._size() - self._issued):
            self._issued += 1
            self._free.release()


class Staff:
    def __init__(self, desk: Desk, concurrency: int) -> None:
        self._desk, self._concurrency = desk, concurrency

    def slots(self, share: float = 1) -> Slots:
        """A job is made only once it has a slot, so that what it says of its market is recent."""
        return Slots(lambda: max(1, int(self._capacity() * share)))

    async def research(self, job: Job) -> Researched:
        return await research(job, self._desk)

    async def think(self, job: PanelJob, on_round: OnRound) -> Deliberation:
        return await think(job, self._desk, on_round)

    def _capacity(self) -> int:
        return self._concurrency
