"""All that models do in a run: forecast before the funds trade, and learn afterwards."""

from collections.abc import Sequence
from contextlib import AsyncExitStack

from oddsmith.catalog.scanner import Scanner
from oddsmith.engine import review
from oddsmith.engine.analyst import AnalystRun
from oddsmith.engine.desk import desk_of
from oddsmith.engine.experiments import running
from oddsmith.engine.experts import Experts, role_models, staffed
from oddsmith.engine.funds import Fund, distinct_playbooks
from oddsmith.engine.memory import commit
from oddsmith.engine.reflection import Reflector
from oddsmith.engine.research import Researchers
from oddsmith.engine.runtime import Runtime
from oddsmith.engine.skills import library
from oddsmith.ledger.entries import Refused
from oddsmith.research.memory import Memory
from oddsmith.research.spending import ResearchError
from oddsmith.tasks import task_group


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
        async with AsyncExitStack() as locks, task_group() as thinking:
            await Experts(runtime, desk, thinking).tick(await staffed(runtime, funds, locks))
        with runtime.ledger.read() as reading:
            parents = {name: each.started.parent for name, each in running(reading).items() if each.started.parent}
        decided: dict[str, list[str]] = {}  # by playbook. An experiment's fund comes after those in the settings
        for fund in funds:
            for playbook in (each for each in fund.playbooks if each.spec.method == "analyst" and not each.idle):
                analyst = AnalystRun(runtime, desk, fund, playbook)
                self._memories.append(
                    await analyst.run(scanner.catalogs, decided.get(parents.get(playbook.name, ""), ()))
                )
                decided[playbook.name] = analyst.decided
        if solo := [each for each in self._playbooks if each.spec.method == "solo"]:
            await Researchers(runtime, desk, self._funds, solo, parents).run(scanner)

    async def learn(self) -> None:
        await Reflector(self._runtime, self._desk, self._funds).run_if_due()
        try:
            if review.is_due(self._runtime):
                await review.review(self._runtime, self._desk)
        except ResearchError as error:
            self._runtime.ledger.append(Refused(None, None, error.reason, f"review: {error}"))

    def complete(self) -> None:
        for memory in filter(None, self._memories):
            commit(self._runtime, memory)
