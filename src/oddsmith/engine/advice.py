"""The research engine, aimed at a decision. No fund is opened, so nothing here can trade."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial
from uuid import uuid4

from msgspec import Struct
from msgspec.structs import asdict, replace

from oddsmith.catalog.store import Catalog
from oddsmith.domain.forecasts import Payer, Source
from oddsmith.domain.markets import Market, State, Status
from oddsmith.engine.desk import desk_of
from oddsmith.engine.market_tools import MarketTools
from oddsmith.engine.rounds import recorder
from oddsmith.engine.runtime import Runtime
from oddsmith.engine.scan import recent_or_swept
from oddsmith.errors import InputError, OddsmithError
from oddsmith.research.advice import ADVISING, Counsel
from oddsmith.research.agent import Question, ask
from oddsmith.research.dossier import Dossier
from oddsmith.research.job import ToolBudgets
from oddsmith.research.spending import ResearchError
from oddsmith.research.toolbox import Toolbox
from oddsmith.research.tools import WebTools
from oddsmith.venues.hub import Snapshot

NAME = "advice"
_CATALOG_LIFE = timedelta(hours=12)
_BUDGETS = asdict(ToolBudgets(facets=0, discover=4, family=1, markets=2, search=6, read_page=4))


class Option(Struct, frozen=True):
    option: str
    probability: float  # that it proves the best
    why: str


class Related(Struct, frozen=True):
    market: str
    question: str
    yes_bid: Decimal | None
    yes_ask: Decimal | None


class Advice(Struct, frozen=True):
    question: str
    at: datetime
    recommendation: str
    reasoning: str
    options: list[Option]
    would_change: tuple[str, ...]
    sources: list[Source]  # verified
    rejected_sources: list[Source]
    markets: list[Related]
    model: str
    cost: Decimal


async def advise(
    runtime: Runtime, question: str, options: Sequence[str], context: str, venues: Sequence[str]
) -> Advice:
    model, now = runtime.model(NAME, None), runtime.clock.now()
    if not model:
        raise InputError("advice needs a model: set LLM_PROVIDER, LLM_MODEL and LLM_API_KEY")
    desk = desk_of(runtime, [model])
    dossier, catalogs = Dossier(desk, (), show_price=True), await recent_or_swept(runtime, venues, _CATALOG_LIFE)

    async def stored() -> Sequence[Catalog]:
        return catalogs

    markets = MarketTools(runtime, venues, stored, dossier, replace(runtime.settings.scan, price_bets=True))
    # Sources are checked as a market's are, with the question for its contract.
    subject = Market(
        id=NAME,
        event=NAME,
        event_title="",
        question="",
        label=" ".join((question, *options)),
        rules="",
        state=State(Status.OPEN),
    )

    async def check(said: Counsel) -> str:
        sources = (await dossier.verify(subject, "", said.sources)).sources
        unsound = all(each.problem for each in sources) and web.searches
        return said.problem(len(options)) or (
            "no source verifies. " + "; ".join(f"{each.url}: {each.problem}" for each in sources)
        ) * bool(unsound)

    brief = {
        "role": NAME,
        "now": f"{now:%A %Y-%m-%d}",
        "question": question,
        "options": dict(enumerate(options, 1)),
        "context": context,
    }
    try:
        async with desk.tab(Payer(NAME)) as tab:
            web = WebTools(dossier, desk.search(model), tab)
            toolbox = Toolbox([*web.tools, *(markets.catalog_tools if catalogs else ())], _BUDGETS)
            record = recorder(runtime, None, NAME, uuid4().hex[:12])
            runtime.progress("Researching")
            said = await ask(
                desk,
                tab,
                model,
                Question(ADVISING, brief, Counsel, 8000, repairs=3),
                partial(record, NAME),
                toolbox,
                check,
            )
    except ResearchError as error:
        raise OddsmithError(f"no advice was given: {error}") from None
    if problem := said.problem(len(options)):
        raise OddsmithError(f"no advice was given: the model's answer was unusable, since {problem}")
    sources = (await dossier.verify(subject, "", said.sources)).sources
    read = await runtime.venues.snapshots(
        each for each in said.markets if each in markets.listed or each in markets.read
    )
    return Advice(
        question=question,
        at=now,
        recommendation=options[said.recommendation - 1],
        reasoning=said.reasoning,
        options=[
            Option(options[each.number - 1], each.probability, each.why)
            for each in sorted(said.options, key=lambda each: each.number)
        ],
        would_change=said.would_change,
        sources=[each for each in sources if not each.problem],
        rejected_sources=[each for each in sources if each.problem],
        markets=[_related(each) for each in read.values() if isinstance(each, Snapshot)],
        model=model,
        cost=tab.spent,
    )


def _related(snapshot: Snapshot) -> Related:
    market, touch = snapshot.market, snapshot.book.touch
    return Related(market.id, market.question, touch.bid if touch else None, touch.ask if touch else None)
