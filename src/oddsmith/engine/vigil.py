"""Keeping watch: monitor passes, experts on their tick, and both sooner when a market moves."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import timedelta
from functools import partial
from typing import Any

from oddsmith.decide.cues import Thought
from oddsmith.engine.assignments import take_environment
from oddsmith.engine.cycle import BusyError, Cycled, cycle
from oddsmith.engine.desk import desk_of
from oddsmith.engine.executing import require_an_account
from oddsmith.engine.experts import Experts, role_models, staffed
from oddsmith.engine.funds import Fund, current_portfolio, distinct_playbooks, open_funds
from oddsmith.engine.jobs import ScheduledJob
from oddsmith.engine.lanes import SharedAccounts, lane
from oddsmith.engine.runtime import Runtime
from oddsmith.engine.skills import library
from oddsmith.engine.steps import Steps
from oddsmith.engine.streaming import Streams
from oddsmith.engine.waking import cues_of
from oddsmith.errors import InputError, LedgerError, OddsmithError, SafetyError
from oddsmith.tasks import task_group

_GATHER_SECONDS = 2  # so that forecasts that end together are sized together
_ORDER_SECONDS = 120  # that stopping waits for a live order; the next process would recover one that took longer
_PULL_SECONDS = 45

Work = Coroutine[Any, Any, None]


class HinderedError(OddsmithError):
    """A cycle ran to its end, but could not do its work. The ledger says why."""


def hindrance(done: Cycled) -> HinderedError | None:
    why = "; ".join(f"{name}: {why}" for name, why in done.stops.items())
    return HinderedError("no venue could be read" if done.blind else why) if done.blind or why else None


class Vigil:
    """What is wrong at the start ends it. What goes wrong later is told, and tried again."""

    def __init__(
        self,
        runtime: Runtime,
        fund: str | None,
        on_cycle: Callable[[Cycled], None] = lambda _: None,
        on_tick: Callable[[Experts], None] = lambda _: None,
        on_trouble: Callable[[str], None] = lambda _: None,
    ) -> None:
        self._runtime, self._fund = runtime, fund
        self._on_cycle, self._on_tick, self._on_trouble = on_cycle, on_tick, on_trouble
        schedule = runtime.settings.schedule
        self._tick = timedelta(seconds=schedule.expert_seconds)
        self.monitor = ScheduledJob("monitor", runtime.clock, partial(schedule.slot, schedule.monitor), on_trouble)
        self.experts = ScheduledJob("experts", runtime.clock, lambda last: last + self._tick, on_trouble)
        self.accounts, self.stopping = SharedAccounts(), asyncio.Event()
        self.streams = Streams(runtime, lambda: self.funds)
        self._locks = AsyncExitStack()
        self.funds: list[Fund] = []  # those that it monitors
        self._staffed: set[str] = set()  # funds whose experts are this process's
        self._wanted: set[str] = set()  # funds that should not wait for the monitor's turn
        self._ticks_left: int | None = None
        self._every_fund, self._sweeping = False, True

    async def keep(self, ticks: int | None, seconds: float | None = None) -> None:
        """Watch over the funds that have experts."""
        self._ticks_left, self._tick = ticks, timedelta(seconds=seconds) if seconds else self._tick
        playbooks = [each for each in distinct_playbooks(self._open()) if each.spec.method == "expert"]
        if not playbooks:
            raise InputError("no market is watched; `oddsmith watch add MARKET` assigns one")
        if any(each.idle for each in playbooks):
            raise InputError("experts need a model: set LLM_PROVIDER, LLM_MODEL and LLM_API_KEY")
        await self._keep(())

    async def keep_all(self, others: Iterable[Callable[[], Work]], *, sweeping: bool) -> None:
        """Watch over every fund, beside other work that is ended with it."""
        self._every_fund, self._sweeping = True, sweeping
        await self._keep(others)

    async def _keep(self, others: Iterable[Callable[[], Work]]) -> None:
        runtime = self._runtime
        require_an_account(runtime)
        library(runtime)
        async with self._locks:
            if not (await self._muster() or self._every_fund):
                raise OddsmithError(f"experts are already at work in {runtime.home.state}")
            self._lane = lane(runtime)
            try:
                async with task_group() as group:
                    works = (self._keep_monitor, self._keep_experts, self._keep_streams, *others)
                    tasks = [group.create_task(work()) for work in works]
                    await self.stopping.wait()
                    async with self._between_orders():
                        for task in tasks:
                            task.cancel()
            finally:
                await asyncio.gather(*map(self._pull_quotes, self.funds))

    async def _keep_monitor(self) -> None:
        while True:
            await self._monitor(on_time=await self.monitor.due())

    async def _monitor(self, *, on_time: bool) -> None:
        async with self.monitor.attempt():
            wanted, self._wanted = self._wanted, set()
            if on_time and self._every_fund:
                error = await self._pass(None)
                # An account that another process holds, say, must not cost the other funds their stops.
                apart = self.funds if error and not isinstance(error, HinderedError) else []
            else:
                error, apart = None, [fund for fund in self.funds if on_time or fund.id in wanted]
            errors = [error, *[await self._pass(fund) for fund in apart]]
            if first := next(filter(None, errors), None):
                raise first

    async def _pass(self, fund: Fund | None) -> OddsmithError | None:
        era = None if fund is None else fund.id if "/" in fund.id else f"{fund.id}/1"
        try:
            done = await cycle(self._lane, "monitor", fund=era, holding=self.accounts.holding, sweeping=self._sweeping)
        except BusyError:  # that pass, or the next one here, does the work
            return None
        except LedgerError:
            raise
        except OddsmithError as error:
            if fund and not isinstance(error, SafetyError):
                await self.abandon_quotes(fund)
            return error
        self._on_cycle(done)
        return hindrance(done)

    def hasten(self, funds: Iterable[str]) -> None:
        self._wanted.update(funds)
        if self._wanted:
            self.monitor.wake()

    async def _keep_experts(self) -> None:
        await self.monitor.at_rest()  # an account is read before anything is forecast for it
        while self._ticks_left != 0:
            try:
                await self._think()
            except LedgerError:
                raise
            except Exception as error:  # of one expert; they all begin again from the ledger, at the next tick
                self.experts.fail(error)
                await asyncio.sleep(self._tick.total_seconds())
        if self._wanted:
            await self._monitor(on_time=False)
        await self.monitor.at_rest()
        self.stopping.set()

    async def _think(self) -> None:
        async with task_group() as relaying:
            async with task_group() as thinking:
                experts = Experts(self._runtime, desk_of(self._runtime), thinking)
                relay = relaying.create_task(self._relay(experts))
                while self._ticks_left != 0:
                    on_time = await self.experts.due()
                    async with self.experts.attempt():
                        if funds := await self._muster():
                            await experts.tick(funds)
                    if on_time:
                        self._ticks_left = self._ticks_left and self._ticks_left - 1
                        self._on_tick(experts)
            relay.cancel()
        self._wanted |= experts.forecast_for

    async def _relay(self, experts: Experts) -> None:
        while await experts.news.wait():
            await asyncio.sleep(_GATHER_SECONDS)
            self.hasten(experts.forecast_for)
            experts.forecast_for.clear()
            experts.news.clear()

    async def _muster(self) -> list[Fund]:
        """Take up the funds and experts that were added since the last tick. Returns the funds with experts."""
        runtime, funds = self._runtime, self._open()
        new = [fund for fund in funds if fund.id not in self._staffed]
        panels = [each for each in distinct_playbooks(new) if each.spec.method == "expert" and not each.idle]
        if panels:
            desk_of(runtime, (model for each in panels for model in role_models(runtime, each).values()))
            self._staffed.update(fund.id for fund in await staffed(runtime, new, self._locks))
        ours = [fund for fund in funds if fund.id in self._staffed]
        self.funds = funds if self._every_fund else ours
        return ours

    def _open(self) -> list[Fund]:
        take_environment(self._runtime)
        return open_funds(self._runtime, self._fund)

    async def _keep_streams(self) -> None:
        """If they fail, the monitor's own turns go on."""
        job = ScheduledJob("streams", self._runtime.clock, lambda last: last + timedelta(minutes=5), self._on_trouble)
        while await job.due():
            async with job.attempt(), task_group() as group:
                group.create_task(self.streams.run())
                while True:
                    self._heed(await self.streams.moved())

    def _heed(self, moved: set[str]) -> None:
        for fund in self.funds:
            cues = [some for market, some in cues_of(self._runtime, [fund]).items() if market in moved]
            self.hasten([fund.id] if cues else ())
            if any(isinstance(cue, Thought) for some in cues for cue in some):
                self.experts.wake()

    @asynccontextmanager
    async def _between_orders(self) -> AsyncIterator[None]:
        """Orders are sent, and followed to their end, only under their fund's lock."""
        async with AsyncExitStack() as locks:
            with suppress(TimeoutError, OddsmithError):  # with no database, no order can be begun
                async with asyncio.timeout(_ORDER_SECONDS):
                    for fund in _live(self.funds):
                        await locks.enter_async_context(self._runtime.lock(f"fund-{fund.id}"))
            yield

    async def _pull_quotes(self, fund: Fund) -> None:
        try:
            async with asyncio.timeout(_PULL_SECONDS):
                await Steps(lane(self._runtime)).pull([fund])
            orders = current_portfolio(self._runtime, fund.id).orders.values() if fund.mode == "live" else ()
            if ends := [each.intent.rests_until for each in orders if each.intent.posting and each.intent.rests_until]:
                until = f"{max(ends):%H:%M} UTC"
                self._on_trouble(
                    f"{fund.id}: the venue did not confirm every cancel, so a quote may rest until {until}"
                )
        except (OddsmithError, OSError) as error:
            if isinstance(error, SafetyError | TimeoutError) or not await self.abandon_quotes(fund):
                self._on_trouble(f"{fund.id}: its quotes may still rest: {str(error) or 'the venue took too long'}")

    async def abandon_quotes(self, fund: Fund) -> bool:
        """Cancel them from memory, since with no ledger nothing watches them. Whether the venue took every cancel.

        The next cycle books what became of them.
        """
        account = self._runtime.accounts.get(fund.id)
        with suppress(TimeoutError):
            async with asyncio.timeout(_PULL_SECONDS):
                return account is None or await account.cancel(dict(account.quotes))
        return False


def _live(funds: Sequence[Fund]) -> list[Fund]:
    return [fund for fund in funds if fund.mode == "live"]
