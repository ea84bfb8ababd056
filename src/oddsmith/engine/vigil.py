"""Keeping experts on their tick, with a monitor pass to act on what they conclude."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from itertools import count

import filelock

from oddsmith.engine.assignments import take_environment
from oddsmith.engine.cycle import BusyError, Cycled, cycle
from oddsmith.engine.desk import desk_of
from oddsmith.engine.executing import require_an_account
from oddsmith.engine.experts import Experts, role_models, task_group
from oddsmith.engine.funds import Fund, distinct_playbooks, open_funds
from oddsmith.engine.runtime import Runtime
from oddsmith.errors import InputError, OddsmithError, SafetyError

TICK_SECONDS = 90
_MONITOR_SECONDS = 300  # with no new forecast, for stops, marks and settlements
_GATHER_SECONDS = 2  # so that forecasts that end together are sized together


class Vigil:
    def __init__(
        self, runtime: Runtime, fund: str | None, on_cycle: Callable[[Cycled], None], on_tick: Callable[[Experts], None]
    ) -> None:
        self._runtime, self._fund, self._on_cycle, self._on_tick = runtime, fund, on_cycle, on_tick
        self._ending = False

    async def keep(self, ticks: int | None, seconds: float = TICK_SECONDS) -> None:
        runtime = self._runtime
        require_an_account(runtime)
        playbooks = [each for each in distinct_playbooks(self._funds()) if each.spec.method == "expert"]
        if not playbooks or any(each.idle for each in playbooks):
            raise InputError(
                "experts need a model: set LLM_PROVIDER, LLM_MODEL and LLM_API_KEY"
                if playbooks
                else "no market is watched; `oddsmith watch add MARKET` assigns one"
            )
        desk = desk_of(runtime, (model for each in playbooks for model in role_models(runtime, each).values()))
        async with AsyncExitStack() as stack:
            try:
                await stack.enter_async_context(runtime.lock("experts", wait=False))
            except filelock.Timeout:
                raise OddsmithError(f"experts are already at work in {runtime.home.state}") from None
            async with task_group() as outer:
                async with task_group() as thinking:
                    experts = Experts(runtime, desk, thinking)
                    await self._monitor(experts, self._funds())  # so that a live fund that cannot start says so first
                    trading = outer.create_task(self._trade(experts))
                    await self._tick(experts, ticks, seconds)
                self._ending = True
                experts.news.set()
                await trading

    async def _tick(self, experts: Experts, ticks: int | None, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        for number in count(1):
            began = loop.time()
            await experts.tick(self._funds())
            self._on_tick(experts)
            if number == ticks:
                return
            await asyncio.sleep(began + seconds - loop.time())

    async def _trade(self, experts: Experts) -> None:
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(experts.news.wait(), _MONITOR_SECONDS)
                await asyncio.sleep(_GATHER_SECONDS)
            ending, news = self._ending, experts.news.is_set()
            experts.news.clear()
            await self._monitor(
                experts, [fund for fund in self._funds() if fund.id in experts.forecast_for or not news]
            )
            if ending:
                return

    async def _monitor(self, experts: Experts, funds: list[Fund]) -> None:
        for fund in funds:
            experts.forecast_for.discard(fund.id)
            # Another process is at work on the fund. It, or the next pass here, sizes the forecasts.
            with suppress(BusyError, SafetyError):
                self._on_cycle(await cycle(self._runtime, "monitor", fund=fund.id))

    def _funds(self) -> list[Fund]:
        take_environment(self._runtime)
        return [
            fund
            for fund in open_funds(self._runtime, self._fund)
            if any(each.spec.method == "expert" for each in fund.playbooks)
        ]
