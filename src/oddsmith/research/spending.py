"""One run's use of the daily budget and of its own time."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

from oddsmith.domain.forecasts import Payer
from oddsmith.domain.money import ZERO, plain
from oddsmith.domain.refusals import Reason
from oddsmith.research.job import Budget

DEADLINE_SECONDS = 900
_WAIT_SECONDS = 300

Seller = Literal["model", "tavily", "posts"]
Pace = Callable[[Seller], Awaitable[None]]  # waits for a turn under a rate limit that several machines share


class ResearchError(Exception):
    """Research cannot go on. The message holds no secret."""

    reason = Reason.FORECAST_FAILED


class OutOfBudgetError(ResearchError):
    reason = Reason.RESEARCH_BUDGET


PAID_FAILURES = (OutOfBudgetError, ResearchError)


@dataclass
class Charge:
    dollars: Decimal


class Tab:
    """Pays for a run's calls, one after another.

    Once the budget is short, runs take turns and each keeps its turn until it ends. Side by side they would spend the
    last dollar on many half-finished forecasts.
    """

    def __init__(
        self, budget: Budget, payer: Payer, turn: asyncio.Lock, seconds: float | None, pace: Pace | None
    ) -> None:
        self._pace = pace
        self._budget = budget
        self._payer = payer
        self.spent = ZERO
        self._turn = turn
        self._seconds = seconds or 0
        self._deadline = asyncio.timeout(seconds)
        self._has_turn = False

    @classmethod
    @asynccontextmanager
    async def open(
        cls, budget: Budget, payer: Payer, turn: asyncio.Lock, seconds: float, pace: Pace | None
    ) -> AsyncIterator["Tab"]:
        tab = cls(budget, payer, turn, seconds, pace)
        try:
            async with tab._deadline:
                yield tab
        except TimeoutError:
            raise ResearchError(f"research took more than {seconds:g} s") from None
        finally:
            if tab._has_turn:
                turn.release()

    @asynccontextmanager
    async def charge(
        self, most: Decimal, service: Literal["model", "search"], seller: Seller = "model"
    ) -> AsyncIterator[Charge]:
        """Reserve `most`. All of it is spent unless the caller learns better and corrects the charge."""
        if self._pace:
            await self._pace(seller)
        reservation = await self._reserve(most)
        charge = Charge(most)
        try:
            yield charge
        finally:
            self._budget.settle(reservation, charge.dollars, service)
            self.spent += charge.dollars

    def is_short_of(self, dollars: Decimal, calls: float) -> bool:
        """Whether the budget cannot pay for this many such calls, or two thirds of the time have gone."""
        seconds_left = (self._deadline.when() or 0) - asyncio.get_running_loop().time()
        return seconds_left < self._seconds / 3 or bool(dollars and self._budget.left() < dollars * Decimal(calls))

    async def _reserve(self, most: Decimal) -> int:
        if self._turn.locked():
            await self._take_turn()
        for _ in range(_WAIT_SECONDS):
            if (reservation := self._budget.reserve(self._payer, most)) is not None:
                return reservation
            if not self._budget.in_flight():
                break
            await self._take_turn()
            await asyncio.sleep(1)
        raise OutOfBudgetError(f"the next call may cost ${plain(most)}, more than is left of the day's budget")

    async def _take_turn(self) -> None:
        if self._has_turn:
            return
        # The deadline stands still in the queue, where each run ahead has a deadline of its own.
        loop = asyncio.get_running_loop()
        left = (self._deadline.when() or 0) - loop.time()
        self._deadline.reschedule(None)
        self._has_turn = await self._turn.acquire()
        self._deadline.reschedule(loop.time() + left)
