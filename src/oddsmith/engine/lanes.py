"""Cycles side by side in one process, so that a long run holds up no stop.

They meet as two processes would, at each fund's lock, but draw on the same rate limits and hold an account together.
"""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from copy import copy

from oddsmith.engine.executing import accounts_of, require_an_account
from oddsmith.engine.funds import Fund
from oddsmith.engine.runtime import Runtime

_SHARED = ("ledger", "tape", "client", "jupiter", "accounts")


def lane(runtime: Runtime) -> Runtime:
    """For one cycle at a time. It has its own note of failing venues, view of each account, and open catalogs."""
    for name in _SHARED:
        getattr(runtime, name)
    venues, beside = copy(runtime.venues), copy(runtime)
    venues.forget()
    beside.venues, beside.mirrors = venues, {}
    vars(beside).pop("catalogs", None)
    return beside


class SharedAccounts:
    """An account is held while any cycle needs it, and no longer, so that `oddsmith close` can have its turn."""

    def __init__(self) -> None:
        self._held: dict[str, AsyncExitStack] = {}
        self._holders = Counter[str]()
        self._turn = asyncio.Lock()

    @asynccontextmanager
    async def holding(self, runtime: Runtime, funds: Sequence[Fund]) -> AsyncIterator[None]:
        require_an_account(runtime)
        async with AsyncExitStack() as stack:
            for fund in (each for each in funds if each.mode != "paper"):
                async with self._turn:
                    if fund.id not in self._held:
                        hold = AsyncExitStack()
                        await hold.enter_async_context(accounts_of(runtime, [fund]))
                        self._held[fund.id] = hold
                    self._holders[fund.id] += 1
                stack.push_async_callback(self._release, fund.id)
            yield

    async def _release(self, fund: str) -> None:
        async with self._turn:
            self._holders[fund] -= 1
            if not self._holders[fund]:
                await self._held.pop(fund).aclose()
