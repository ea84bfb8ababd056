"""One market's story: everything that the ledger says about it, in order."""

from datetime import datetime

from msgspec import Struct

from oddsmith.catalog.scanner import Scanner
from oddsmith.domain.forecasts import Rationale
from oddsmith.domain.markets import venue_of
from oddsmith.engine.funds import choose, fund_records
from oddsmith.engine.runtime import Runtime
from oddsmith.ledger import entries as facts
from oddsmith.ledger.views import MARKETS, SHADOW
from oddsmith.reports.funnel import RefusalRow, refusal_row
from oddsmith.reports.phrases import tell
from oddsmith.reports.rounds import RoundRow, rounds_in


class Episode(Struct, frozen=True):
    at: datetime
    fund: str | None
    kind: str
    text: str
    rationale: Rationale | None = None


class Story(Struct, frozen=True):
    market: str
    question: str | None
    risk_group: str | None
    scanner: str | None  # its verdict on the market's last stored listing
    steps: list[Episode]
    refusals: list[RefusalRow]
    rounds: list[RoundRow]  # behind its latest forecast by an agent


def story(runtime: Runtime, market: str, fund: str | None) -> Story:
    with runtime.ledger.read() as reading:
        funds = set(choose(fund_records(runtime, reading), fund)) if fund else None
        record, entries = reading.find(MARKETS, market), reading.entries(market=market)
        runs = (
            (each.cycle, each.fact.rationale.run)
            for each in reversed(entries)
            if isinstance(each.fact, facts.Forecasted)
        )
        cycle, run = next((pair for pair in runs if all(pair)), (None, None))
        rounds = rounds_in(runtime, reading.entries(cycle=cycle), run) if cycle else []
    steps, refusals = [], []
    for entry in entries:
        fact, owner = entry.fact, getattr(entry.fact, "fund", None)
        if funds and owner and owner.removesuffix(SHADOW) not in funds:
            continue
        if told := tell(fact):
            steps.append(
                Episode(entry.at, owner, *told, fact.rationale if isinstance(fact, facts.Forecasted) else None)
            )
        if isinstance(fact, facts.Refused):
            refusals.append(refusal_row(fact, entry.at))
    scanner = Scanner(runtime.catalogs.stored([venue_of(market)]), runtime.settings.scan, runtime.clock.now())
    question, group = (record.followed.question, record.risk_group) if record else (None, None)
    return Story(market, question, group, scanner.verdict(market), steps, refusals, rounds)
