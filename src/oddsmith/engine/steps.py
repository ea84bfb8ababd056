"""The parts of a cycle that need no model. The tape notes each one, and a backtest takes the same ones."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING
from uuid import uuid4

from oddsmith.catalog.families import basket_leads
from oddsmith.catalog.frames import Step, StepName
from oddsmith.catalog.scanner import PASSES, for_code, sql_values
from oddsmith.catalog.store import Catalog
from oddsmith.domain.markets import State
from oddsmith.engine.funds import Fund, distinct_playbooks
from oddsmith.engine.monitor import watch
from oddsmith.engine.quoting import pull_quotes, quote
from oddsmith.engine.runtime import Runtime
from oddsmith.engine.trade import lapse_expired, markets_to_trade, trade

if TYPE_CHECKING:
    from oddsmith.engine.functions import Function


class Steps:
    def __init__(self, runtime: Runtime, venue: str | None = None) -> None:
        self._runtime, self.venue = runtime, venue
        self.functions: dict[str, Function] = {}  # of `code` playbooks, by name, as they are loaded

    async def watch(self, funds: Sequence[Fund]) -> None:
        """Settle, score, claim and mark."""
        with self._taped("watch", funds):
            await watch(self._runtime, funds, self.venue)

    async def mark(self, funds: Sequence[Fund]) -> None:
        """The same, for what is held and nothing else."""
        with self._taped("mark", funds):
            await watch(self._runtime, funds, self.venue, held_only=True)

    async def code(
        self, funds: Sequence[Fund], catalogs: Sequence[Catalog], only: Collection[str] | None = None, *, sampling: bool
    ) -> None:
        """`only`, where it is known, holds every market that the engine follows in the catalogs' events."""
        playbooks = [each for each in distinct_playbooks(funds) if each.spec.method == "code"]
        with self._taped("sample" if sampling else "code", funds, catalogs):
            if playbooks and catalogs:
                from oddsmith.engine.code import CodeRunner  # numpy

                runner = CodeRunner(self._runtime, funds, catalogs, self.functions)
                if sampling:
                    runner.sample()
                for playbook in playbooks:
                    await runner.run(playbook, only)

    async def trade(
        self, funds: Sequence[Fund], catalogs: Sequence[Catalog], only: Collection[str] | None = None
    ) -> None:
        runtime = self._runtime
        with self._taped("trade", funds, catalogs):
            for fund in funds:
                runtime.progress(f"Trading: {fund.name}")
                lapse_expired(runtime, fund)
                await trade(runtime, fund, markets_to_trade(runtime, fund, self.venue, only), _baskets(fund, catalogs))
                await quote(runtime, fund, self.venue)

    async def pull(self, funds: Sequence[Fund]) -> None:
        """Cancel their quotes."""
        with self._taped("pull", funds):
            for fund in funds:
                await pull_quotes(self._runtime, fund)

    async def tape_results(self, catalogs: Sequence[Catalog]) -> None:
        """Ask how the markets that any playbook could have traded came out, so that a backtest can settle them."""
        runtime, most = self._runtime, self._runtime.settings.tape.outcomes
        if not (catalogs and most and runtime.tape.recording):
            return
        values = sql_values(for_code(runtime.settings.scan), runtime.clock.now())
        for catalog in (each for each in catalogs if runtime.venues.readers[each.venue].batches_books):
            passing = catalog.query(f"SELECT market, settles_at FROM markets WHERE {PASSES}", values)
            states = await runtime.venues.states(runtime.tape.awaited(catalog.venue, passing, most))
            runtime.tape.settled(
                key for key, each in states.items() if isinstance(each, State) and each.payout is not None
            )

    def _taped(
        self, name: StepName, funds: Sequence[Fund], catalogs: Sequence[Catalog] = ()
    ) -> AbstractContextManager[None]:
        runtime = self._runtime
        if not runtime.tape.recording:
            return nullcontext()
        demo = tuple(key for key, reader in runtime.venues.readers.items() if reader.play_money)
        ids, sweeps = tuple(fund.id for fund in funds), tuple(each.sweep for each in catalogs)
        return runtime.tape.step(
            Step(uuid4().int >> 65, name, ids, self.venue, sweeps, self._entries(), demo), self._entries
        )

    def _entries(self) -> int:
        with self._runtime.ledger.read() as reading:
            return reading.head().entries


def _baskets(fund: Fund, catalogs: Sequence[Catalog]) -> dict[str, list[list[str]]]:
    return {
        playbook.version: [
            [leg.market for leg in legs]
            for catalog in catalogs
            if catalog.venue in fund.venues
            for legs in basket_leads(catalog, float(fund.settings.limits.max_spread), playbook.spec.universe.events)
        ]
        for playbook in fund.playbooks
        if playbook.spec.method == "baskets"
    }
