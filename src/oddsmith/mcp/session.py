"""What a user's own agent can do. No tool here sends an order or changes a limit."""

from collections.abc import Awaitable, Callable, Sequence
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import asdict

from oddsmith.atomic import replace_file
from oddsmith.catalog.store import Catalog
from oddsmith.config.files import checked_name
from oddsmith.config.playbooks import SHIPPED
from oddsmith.config.settings import MANUAL
from oddsmith.engine.desk import desk_of
from oddsmith.engine.funds import fund_taking, open_funds
from oddsmith.engine.managing import enlist
from oddsmith.engine.memory import commit
from oddsmith.engine.planning import Planner
from oddsmith.engine.runtime import Runtime
from oddsmith.engine.scan import recent_or_swept
from oddsmith.engine.workbench import Workbench
from oddsmith.errors import InputError, OddsmithError
from oddsmith.ledger.store import current_cycle
from oddsmith.reports.score import scores
from oddsmith.reports.status import status
from oddsmith.research.analyst import PLAN_RULES
from oddsmith.research.checks import Citation
from oddsmith.research.job import Answered, Round
from oddsmith.research.plans import Judgement, PortfolioPlan
from oddsmith.research.spending import ResearchError
from oddsmith.research.toolbox import Json, Tool, ToolError, decode, encode

INSTRUCTIONS = f"""\
You research prediction markets for an Oddsmith fund. Call `context` first. Explore, read a market's rules with \
`markets`, find sources, and then call `submit_forecast` for one market or `submit_plan` for the whole portfolio. Only \
your first forecast on a market is scored, and the fund's next cycle within the hour sizes your latest.

{PLAN_RULES}"""
_CATALOG_LIFE = timedelta(hours=1)
_RUN_LIFE = timedelta(hours=6)  # after which what it saw is no longer "this cycle"


class _Nothing(Struct):
    pass


class _Forecast(Judgement, frozen=True, kw_only=True, forbid_unknown_fields=True):
    probability: Decimal
    sources: Annotated[tuple[Citation, ...], Meta(max_length=20)] = ()


class Session:
    """All calls must come from one thread, inside the runtime's own event loop."""

    def __init__(self, runtime: Runtime, fund: str | None, playbook: str) -> None:
        self._runtime, self._name = runtime, playbook
        self._fund = fund_taking(runtime, fund).id
        enlist(runtime, self._fund, _external(runtime, playbook))
        self._begin()
        described: list[tuple[str, type[Struct], Callable[[Any], Awaitable[Json]], str]] = [
            (
                "context",
                _Nothing,
                self._context,
                "Start a cycle: the account, holdings, your record, memory and a board.",
            ),
            ("status", _Nothing, self._status, "Every fund's cash, equity and positions."),
            ("standings", _Nothing, self._standings, "Each playbook's record against the market."),
            (
                "submit_forecast",
                _Forecast,
                self._forecast,
                "Submit one forecast. `target` optionally caps the position.",
            ),
            (
                "submit_plan",
                PortfolioPlan,
                self._plan,
                "Submit a plan. Sound decisions are recorded; the rest get coded faults.",
            ),
        ]
        self._own = {
            name: Tool(name, text, arguments, run, name.startswith("submit"))
            for name, arguments, run, text in described
        }

    @property
    def tools(self) -> list[Tool]:
        return [*self._own.values(), *self._bench.toolbox.tools.values()]

    async def call(self, name: str, arguments: str) -> tuple[str, bool]:
        """The answer, and whether it is an error."""
        self._runtime.venues.forget()
        arguments = self._bench.dossier.redact(arguments)
        try:
            if abs(self._runtime.clock.now() - self._began) > _RUN_LIFE:
                self._begin()
            current_cycle.set(f"mcp-{self._bench.run}")
            answer, failed = encode(await self._answer(name, arguments)), False
        except (ToolError, OddsmithError, ResearchError) as error:
            answer, failed = encode({"error": str(error)}), True
        if name not in ("context", "status", "standings"):
            self._bench.record(
                "mcp",
                Round(
                    "",
                    f"{name} {arguments}"[:200],
                    encode({"call": [name[:60], arguments[:100_000]], "answer": answer}),
                ),
            )
        return self._bench.dossier.redact(answer), failed

    async def _answer(self, name: str, arguments: str) -> object:
        if tool := self._own.get(name):
            # Submissions are read by the planner, so that one bad decision does not spoil the rest.
            return await tool.run(arguments if tool.writes else decode(arguments, tool.arguments))
        if self._bench.toolbox.left.get(name) == 0:
            raise ToolError(f"no calls of {name} are left; submit what you have, and `context` starts a new cycle")
        return await self._bench.toolbox.run(name, arguments)

    def _begin(self) -> None:
        runtime = self._runtime
        fund = next((each for each in open_funds(runtime, self._fund) if each.playbook(self._name)), None)
        if fund is None:
            raise InputError(f"the fund {self._fund} is no longer active")
        playbook = runtime.playbook(self._name)

        async def catalogs() -> Sequence[Catalog]:
            found = await recent_or_swept(runtime, fund.venues, _CATALOG_LIFE) or runtime.catalogs.stored(fund.venues)
            if not found:
                raise OddsmithError("no venue could be read: " + "; ".join(runtime.venues.failures.values()))
            return found

        self._bench = Workbench(runtime, fund, playbook, desk_of(runtime), catalogs)
        self._planner, self._began = Planner(self._bench), runtime.clock.now()

    async def _context(self, _: _Nothing) -> Json:
        self._begin()
        return await self._bench.context() | {
            "calls": self._bench.toolbox.left,
            "simulated": self._runtime.home.simulated,
        }

    async def _status(self, _: _Nothing) -> Json:
        return asdict(status(self._runtime)) | {"simulated": self._runtime.home.simulated}

    async def _standings(self, _: _Nothing) -> Json:
        return asdict(scores(self._runtime)) | {"simulated": self._runtime.home.simulated}

    async def _forecast(self, arguments: str) -> Json:
        decode(arguments, _Forecast)
        answer = await self._submit(Planner(self._bench, in_plan=False), f'{{"decisions": [{arguments}]}}')
        if not answer["recorded"]:
            raise ToolError("; ".join(each["detail"] for each in answer["faults"] + answer["refusals"]))
        return answer

    async def _plan(self, arguments: str) -> Json:
        return await self._submit(self._planner, arguments)

    async def _submit(self, planner: Planner, plan: str) -> Json:
        planner.take(Answered((plan,)))
        done = await planner.record()
        if planner.submitted:
            commit(self._runtime, self._bench.notebook.staged)
        rows = [
            {
                "market": each.market,
                "scored": not each.unscored,
                "may_buy": bool(
                    each.forecast.funds and each.forecast.estimate.may_buy and not each.forecast.estimate.unverified
                ),
                "note": each.unscored,
            }
            for each in done.forecasts
        ]
        return {
            "recorded": rows,
            "faults": msgspec.to_builtins(done.faults),
            "refusals": msgspec.to_builtins(done.refusals),
        }


def _external(runtime: Runtime, name: str) -> str:
    """A new name becomes a playbook of its own, with a record of its own."""
    folder = runtime.home.playbooks / checked_name("playbook", name)
    if not (folder.exists() or (SHIPPED / name).exists()):
        replace_file(folder / "playbook.toml", b'method = "external"\n')
    if name == MANUAL or runtime.playbook(name).spec.method != "external":
        raise InputError(f"{name} is not a playbook that an agent may submit under; choose a new name")
    return name
