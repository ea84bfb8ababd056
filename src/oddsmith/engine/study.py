"""All that models do in a run: forecast before the funds trade, and learn afterwards."""

from collections.abc import Sequence
from contextlib import suppress

import filelock

from oddsmith.catalog.scanner import Scanner
from oddsmith.engine.analyst import Analyst
from oddsmith.engine.desk import desk_of
from oddsmith.engine.experts import Experts, role_models, task_group
from oddsmith.engine.funds import Fund, distinct_playbooks
from oddsmith.engine.memory import commit
from oddsmith.engine.reflection import Reflector
from oddsmith.engine.research import Researchers
from oddsmith.engine.runtime import Runtime
from oddsmith.engine.skills import library
from oddsmith.research.memory import Memory


class Study:
    def __init__(self, runtime: Runtime, funds: Sequence[Fund]) -> None:
        """Raises `InputError` for a model or a skill that cannot be used, before anything is read or spent."""
        self._runtime, self._funds = runtime, funds
        self._playbooks = [each for each in distinct_playbooks(funds) if each.models]
        panels = (role_models(runtime, each).values() for each in self._playbooks if each.spec.method == "expert")
        self._desk = desk_of(
            runtime, {model for models in (*panels, *(each.models for each in self._playbooks)) for model in models}
        )
        self.skills = library(runtime).versions
        self._memories: list[Memory | None] = []

    async def forecast(self, scanner: Scanner) -> None:
        """What the operator chose comes first, in case the budget runs out."""
        runtime, desk = self._runtime, self._desk
        # An account that could not be read is not worth paying to study.
        funds = [fund for fund in self._funds if fund.id not in runtime.mirrors or not runtime.mirrors[fund.id].problem]
        with suppress(filelock.Timeout):  # `watch run` has them in hand
            async with runtime.lock("experts", wait=False), task_group() as thinking:
                await Experts(runtime, desk, thinking).tick(funds)
        for fund in funds:
            for playbook in (each for each in fund.playbooks if each.spec.method == "analyst" and not each.idle):
                self._memories.append(await Analyst(runtime, desk, fund, playbook).run(scanner.catalogs))
        if solo := [each for each in self._playbooks if each.spec.method == "solo"]:
            await Researchers(runtime, desk, self._funds, solo).run(scanner)

    async def learn(self) -> None:
        await Reflector(self._runtime, self._desk, self._funds).run_if_due()

    def complete(self) -> None:
        for memory in filter(None, self._memories):
            commit(self._runtime, memory)
