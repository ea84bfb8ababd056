"""One agent's run in one fund: its context, its tools, what it has seen and what it will remember."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from uuid import uuid4

from msgspec.structs import asdict

from oddsmith.catalog.board import board
from oddsmith.catalog.store import Catalog
from oddsmith.config.playbooks import Playbook
from oddsmith.domain.forecasts import Payer
from oddsmith.engine.briefing import briefing
from oddsmith.engine.funds import Fund
from oddsmith.engine.market_tools import COLUMNS, MarketTools
from oddsmith.engine.memory import recall
from oddsmith.engine.rounds import recorder
from oddsmith.engine.runtime import Runtime
from oddsmith.engine.shortlist import fits
from oddsmith.engine.skills import library
from oddsmith.research.desk import Desk
from oddsmith.research.dossier import Dossier
from oddsmith.research.job import Round
from oddsmith.research.memory import Notebook
from oddsmith.research.skills import Shelf
from oddsmith.research.spending import Tab
from oddsmith.research.toolbox import Json, Toolbox, table
from oddsmith.research.tools import WebTools
from oddsmith.research.urls import canonical


class Workbench:
    def __init__(
        self,
        runtime: Runtime,
        fund: Fund,
        playbook: Playbook,
        desk: Desk,
        catalogs: Callable[[], Awaitable[Sequence[Catalog]]],
    ) -> None:
        self.runtime, self.fund, self.playbook, self._desk = runtime, fund, playbook, desk
        self.run = uuid4().hex[:12]
        self.record = recorder(runtime, fund.id, playbook.version, self.run)
        self.budgets: dict[str, int] = asdict(playbook.spec.analyst.tools)
        self.dossier = Dossier(desk, (), show_price=True, any_page=playbook.spec.analyst.any_page)
        self.markets = MarketTools(runtime, fund.venues, catalogs, self.dossier, runtime.settings.scan)
        self._fund_context, self.shown = briefing(runtime, fund, playbook)
        memory, problem = recall(runtime, fund, playbook)
        self.notebook = Notebook(memory, runtime.clock.now(), self._was_seen)
        self.shelf = Shelf(library(runtime).usable(fund))
        if problem:
            self.record("memory", Round("", problem, problem))
        self.charge_to(desk.open_tab(Payer(playbook.version, (fund.id,))))

    def charge_to(self, tab: Tab) -> None:
        """Lay out every tool afresh, with searches paid from this tab."""
        self.web = WebTools(
            self.dossier, self._desk.search(self.playbook.spec.model or self.runtime.environment.model or ""), tab
        )
        self.toolbox = Toolbox(
            [*self.markets.tools, *self.web.tools, *self.notebook.tools, self.shelf.tool], self.budgets
        )

    async def context(self) -> Json:
        spec, runtime = self.playbook.spec, self.runtime
        places = board(
            await self.markets.catalogs(),
            runtime.settings.scan,
            spec.board,
            runtime.clock.now(),
            exclude=self.shown,
            admits=partial(fits, spec.universe),
        )
        rows = ([*self.markets.cells(each.row), each.family] for each in places)
        return self._fund_context | {
            "memory": self.notebook.shown,
            "skills": self.shelf.index,
            "board": table(f"{COLUMNS} family", rows),
        }

    def research_owed(self) -> str:
        """What must still be done before a plan may change nothing, as far as it can be."""
        rules, left = self.playbook.spec.analyst, self.toolbox.left
        markets = min(rules.least_markets, len({*self.markets.listed, *self.shown})) - len(self.markets.read)
        searches = rules.least_searches - self.web.searches if self.markets.listed and not self.web.failure else 0
        owed = {
            "markets": (markets, f"read the rules of {markets} more markets"),
            "search": (searches, f"search {searches} more times"),
        }
        return " and ".join(text for tool, (count, text) in owed.items() if count > 0 and left.get(tool))

    def _was_seen(self, cited: str) -> bool:
        markets = {each.lower() for each in (*self.markets.listed, *self.markets.read, *self.shown)}
        return cited.lower() in markets or bool(self.dossier.received.get(canonical(cited)))
