"""Following the markets that the funds care about, between cycles, so that a move can wake them."""

import asyncio
from collections.abc import Callable, Sequence

from oddsmith.domain.markets import venue_of
from oddsmith.engine.funds import Fund
from oddsmith.engine.lookout import FeedStatus, Lookout
from oddsmith.engine.runtime import Runtime
from oddsmith.engine.waking import Bell, cues_of
from oddsmith.errors import LedgerError, OddsmithError
from oddsmith.tasks import task_group

_SHARE_OF_LIMIT = 0.75  # a socket's book must still be young enough once the other venues have been read


class Streams:
    def __init__(self, runtime: Runtime, funds: Callable[[], Sequence[Fund]]) -> None:
        self._runtime, self._funds, self._settings = runtime, funds, runtime.settings.streams
        self._bell = Bell(self._settings)
        self._lookouts: dict[str, Lookout] = {}

    async def run(self) -> None:
        """Until cancelled. A venue's failure shows in `status`, and is never raised."""
        self._lookouts = {}
        async with task_group() as group:
            while True:
                try:
                    self._follow(group)
                except LedgerError:
                    raise
                except OddsmithError:
                    pass  # the cycles meet the same and report it; the markets stay as they were
                await asyncio.sleep(self._settings.poll_seconds)

    async def moved(self) -> set[str]:
        """Wait for markets to change in a way that something could act on. Cancelling this loses nothing."""
        return await self._bell.wait()

    def status(self) -> list[FeedStatus]:
        """Of each venue where a market is followed."""
        found = (lookout.status() for _, lookout in sorted(self._lookouts.items()))
        return [each for each in found if each.markets]

    def _follow(self, group: asyncio.TaskGroup) -> None:
        runtime, funds = self._runtime, self._funds()
        self._bell.expect(cues := cues_of(runtime, funds))
        for venue in sorted(set(map(venue_of, cues)) - self._lookouts.keys()):  # no key is read before it is needed
            self._lookouts[venue] = Lookout(runtime, venue, self._bell)
            group.create_task(self._lookouts[venue].run())
        limit = min([runtime.settings.standing.book_seconds, *(fund.settings.limits.book_seconds for fund in funds)])
        for venue, lookout in self._lookouts.items():
            markets = [market for market in cues if venue_of(market) == venue]
            lookout.follow(markets, min(self._settings.stale_seconds, _SHARE_OF_LIMIT * limit))
