"""Keeping experts on their tick, with a monitor pass to act on what they conclude."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count

from oddsmith.engine.assignments import take_environment
from oddsmith.engine.cycle import BusyError, Cycled, cycle
from oddsmith.engine.desk import desk_of
from oddsmith.engine.executing import require_an_account
from oddsmith.engine.experts import Experts, role_models, staffed, task_group
from oddsmith.engine.funds import Fund, distinct_playbooks, open_funds
from oddsmith.engine.runtime import Runtime
from oddsmith.engine.skills import library
from oddsmith.errors import InputError, LedgerError, OddsmithError

TICK_SECONDS = 90
_MONITOR_SECONDS = 300  # with no new forecast, for stops, marks and settlements
_GATHER_SECONDS = 2  # so that forecasts that end together are sized together


@dataclass
class Vigil:
    runtime: Runtime
    fund: str | None
    on_cycle: Callable[[Cycled], None] = lambda _: None
    on_tick: Callable[[Experts], None] = lambda _: None
    on_trouble: Callable[[str], None] = lambda _: None
    _locks: AsyncExitStack = field(default_factory=AsyncExitStack)
    _monitor_at: dict[str, float] = field(default_factory=dict)  # for each fund that this process serves
    _ending: bool = False

    async def keep(self, ticks: int | None, seconds: float = TICK_SECONDS) -> None:
        """What is wrong at the start ends it. What goes wrong later is told, and tried again."""
        runtime = self.runtime
        require_an_account(runtime)
        library(runtime)
        playbooks = [each for each in distinct_playbooks(self._open()) if each.spec.method == "expert"]
        if not playbooks:
            raise InputError("no market is watched; `oddsmith watch add MARKET` assigns one")
        if any(each.idle for each in playbooks):
            raise InputError("experts need a model: set LLM_PROVIDER, LLM_MODEL and LLM_API_KEY")
        desk = desk_of(runtime, (model for each in playbooks for model in role_models(runtime, each).values()))
        async with self._locks, task_group() as outer:
            if not (funds := await self._funds()):
                raise OddsmithError(f"experts are already at work in {runtime.home.state}")
            for fund in funds:
                await self._monitor(fund.id)
            async with task_group() as thinking:
                experts = Experts(runtime, desk, thinking)
                outer.create_task(self._trade(experts))
                await self._tick(experts, ticks, seconds)
            self._ending = True
            experts.news.set()

    async def _tick(self, experts: Experts, ticks: int | None, seconds: float) -> None:
        for number in count(1):
            began = _time()
            with self._surviving():
                await experts.tick(await self._funds())
            self.on_tick(experts)
            if number == ticks:
                return
            await asyncio.sleep(began + seconds - _time())

    async def _trade(self, experts: Experts) -> None:
        ending = False
        while not ending:
            with suppress(TimeoutError):
                await asyncio.wait_for(experts.news.wait(), min(self._monitor_at.values()) - _time())
                await asyncio.sleep(_GATHER_SECONDS)
            ending, due = self._ending, {key for key, at in self._monitor_at.items() if at <= _time()}
            due, experts.forecast_for = due | experts.forecast_for, set()
            experts.news.clear()
            for key in sorted(due):
                with self._surviving():
                    await self._monitor(key)

    async def _monitor(self, key: str) -> None:
        self._monitor_at[key] = _time() + _MONITOR_SECONDS
        with suppress(BusyError):  # that pass, or the next one here, sizes the forecasts
            self.on_cycle(await cycle(self.runtime, "monitor", fund=key))

    async def _funds(self) -> list[Fund]:
        funds = self._open()
        for fund in await staffed(
            self.runtime, (each for each in funds if each.id not in self._monitor_at), self._locks
        ):
            self._monitor_at[fund.id] = _time()
        return [fund for fund in funds if fund.id in self._monitor_at]

    def _open(self) -> list[Fund]:
        take_environment(self.runtime)
        return open_funds(self.runtime, self.fund)

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        try:
            yield
        except LedgerError:
            raise
        except OddsmithError as error:
            self.on_trouble(str(error))


def _time() -> float:
    return asyncio.get_running_loop().time()
