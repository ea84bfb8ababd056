"""Running an `analyst` playbook for one fund: narrow the field, research, review, repair, and record the plan."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from oddsmith.catalog.store import Catalog
from oddsmith.config.playbooks import Playbook
from oddsmith.domain.forecasts import Payer
from oddsmith.domain.refusals import Refusal
from oddsmith.engine.forecasts import refused
from oddsmith.engine.funds import Fund
from oddsmith.engine.planning import Planner
from oddsmith.engine.runtime import Runtime
from oddsmith.engine.shortlist import places
from oddsmith.engine.workbench import Workbench
from oddsmith.research.agent import Agent, Assignment
from oddsmith.research.analyst import ANALYST_RULES, NARROWING_RULES, REPAIR, Leads
from oddsmith.research.desk import Desk
from oddsmith.research.job import Answered, Round
from oddsmith.research.memory import Memory
from oddsmith.research.plans import PortfolioPlan
from oddsmith.research.spending import ResearchError
from oddsmith.research.toolbox import Json, Toolbox, ToolError, decode, encode, schema_of, table


class AnalystRun:
    def __init__(self, runtime: Runtime, desk: Desk, fund: Fund, playbook: Playbook) -> None:
        self._runtime, self._desk, self._fund, self._playbook = runtime, desk, fund, playbook
        self._payer = Payer(playbook.version, (fund.id,))
        self.decided: list[str] = []

    async def run(self, catalogs: Sequence[Catalog], shared: Sequence[str] = ()) -> Memory | None:
        """Gives the memory to commit if the cycle completes. `shared` is what its parent just forecast."""
        runtime, fund, playbook = self._runtime, self._fund, self._playbook
        ours = [each for each in catalogs if each.venue in fund.venues]
        if not (ours and places(runtime, playbook, 1)):
            return None

        async def stored() -> Sequence[Catalog]:
            return ours

        runtime.progress(f"{playbook.name} is studying {fund.name}")
        bench = Workbench(runtime, fund, playbook, self._desk, stored)
        planner, context, finished = Planner(bench), await bench.context(), False
        leads = {"leads": table("market why", ([each, "you must forecast this"] for each in shared))} if shared else {}
        try:
            await self._plan(bench, planner, context | (leads or await self._narrow(bench, context)))
            finished = True
        except ResearchError as error:
            runtime.ledger.append(*refused([Refusal(None, error.reason, f"{playbook.name}: {error}")], [fund.id]))
        if planner.submitted or finished:
            bench.record("plan", Round("", planner.summary[:1000], encode(list(planner.decisions.values()))))
            recorded = await planner.record()
            self.decided = [each.market for each in recorded.forecasts if each.score]
            finished &= all(fault.market for fault in recorded.faults)
        return bench.notebook.staged if finished else None

    async def _narrow(self, bench: Workbench, context: Json) -> Json:
        """The cheaper model's leads. If it fails, the board serves."""
        spec, leads = self._playbook.spec, list[list[str]]()
        if not spec.catalog_model:
            return {}

        async def review(submission: Answered) -> str | None:
            with suppress(ToolError, IndexError):
                named = decode(submission.answers[-1], Leads).leads
                leads.extend([each.market, each.why[:200]] for each in named if each.market in bench.markets.listed)
            return None

        toolbox = Toolbox(bench.markets.catalog_tools, bench.budgets)
        assignment = self._assignment(NARROWING_RULES, Leads, spec.analyst.catalog_rounds, repairs=0)
        brief = {name: context[name] for name in ("now", "holdings", "memory", "board")}
        try:
            async with self._desk.tab(self._payer, spec.analyst.catalog_seconds) as tab:
                agent = Agent(
                    self._desk.model(spec.catalog_model), tab, assignment, toolbox, partial(bench.record, "catalog")
                )
                await agent.work(encode(brief | {"calls": toolbox.left, "rounds": assignment.rounds}), review)
        except ResearchError as error:
            bench.record("catalog", Round("", f"it failed, so the board serves: {error}", str(error)))
        bench.markets.read.clear()  # the analyst has read none of it
        return {"leads": table("market why", leads)} if leads else {}

    async def _plan(self, bench: Workbench, planner: Planner, context: Json) -> None:
        spec = self._playbook.spec

        async def review(submission: Answered) -> str | None:
            planner.take(submission)
            if not (faults := await planner.review()):
                return None
            bench.record(
                "review",
                Round(
                    "",
                    "; ".join(" ".join(filter(None, (each.code, each.market))) for each in faults)[:1000],
                    encode(faults),
                ),
            )
            return encode({"task": REPAIR, "faults": faults})

        assignment = self._assignment(ANALYST_RULES, PortfolioPlan, spec.analyst.rounds, spec.analyst.repairs)
        async with self._desk.tab(self._payer, spec.analyst.seconds) as tab:
            bench.charge_to(tab)
            agent = Agent(
                self._desk.model(spec.model or ""), tab, assignment, bench.toolbox, partial(bench.record, "research")
            )
            await agent.work(encode(context | {"calls": bench.toolbox.left, "rounds": assignment.rounds}), review)

    def _assignment(self, rules: str, answer: type, rounds: int, repairs: int) -> Assignment:
        return Assignment(
            instructions=f"{rules}\n\n{self._playbook.text}",
            answer=schema_of(answer),
            max_tokens=self._playbook.spec.analyst.max_tokens,
            rounds=rounds,
            repairs=repairs,
            winds_up=True,
        )
