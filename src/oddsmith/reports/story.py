"""One market's story: everything that the ledger says about it, in order."""

from datetime import datetime

from msgspec import Struct

from oddsmith.catalog.scanner import Scanner
from oddsmith.domain.forecasts import Rationale
from oddsmith.domain.markets import venue_of
from oddsmith.domain.money import dollars, plain
from oddsmith.domain.orders import Fill, Intent, Unknown
from oddsmith.engine.funds import choose, fund_records
from oddsmith.engine.runtime import Runtime
from oddsmith.ledger import entries as facts
from oddsmith.ledger.views import MARKETS, SHADOW
from oddsmith.reports.funnel import RefusalRow, refusal_row
from oddsmith.reports.rounds import RoundRow, rounds_in


class Step(Struct, frozen=True):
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
    steps: list[Step]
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
            steps.append(Step(entry.at, owner, *told, fact.rationale if isinstance(fact, facts.Forecasted) else None))
        if isinstance(fact, facts.Refused):
            refusals.append(refusal_row(fact, entry.at))
    scanner = Scanner(runtime.catalogs.stored([venue_of(market)]), runtime.settings.scan, runtime.clock.now())
    question, group = (record.followed.question, record.risk_group) if record else (None, None)
    return Story(market, question, group, scanner.verdict(market), steps, refusals, rounds)


def tell_forecast(fact: facts.Forecasted) -> str:
    forecast, estimate, touch = fact.forecast, fact.forecast.estimate, fact.forecast.touch
    text = f"{forecast.playbook} gives YES {plain(estimate.probability)}"
    if estimate.low is not None and estimate.high is not None:
        text += f" ({plain(estimate.low)} to {plain(estimate.high)})"
    text += f" against {plain(touch.bid)} / {plain(touch.ask)}" if touch else " with no two-sided book"
    return text + (f"; not scored: {fact.unscored}" if fact.unscored else "")


def tell_order(order: Intent) -> str:
    rests = f", resting until {order.rests_until:%H:%M} UTC" if order.rests_until else ""
    what = f"{order.action} {plain(order.contracts)} {order.side.upper()}"
    return f"{what}, limit {plain(order.limit)}{rests} ({order.purpose})"


def tell(fact: facts.AnyFact) -> tuple[str, str] | None:
    match fact:
        case facts.Forecasted():
            return "forecast", tell_forecast(fact)
        case facts.Refused():
            return "refusal", f"{fact.reason}: {fact.detail}"
        case facts.Targeted(target=target):
            return "target", f"{dollars(target.cost)} of {target.side.upper()} ({target.purpose})"
        case facts.Intended(intent=order):
            return "order", tell_order(order)
        case facts.Traded(fill=trade):
            return (
                "by hand",
                f"{plain(trade.contracts)} toward {str(trade.exposure).upper()}, YES at {plain(trade.yes_price)}",
            )
        case facts.Reported(event=Fill() as fill):
            return "fill", f"{plain(fill.contracts)} at {plain(fill.price)}, fee ${plain(fill.fee)}"
        case facts.Reported(event=Unknown() as unknown):
            return "unknown", unknown.detail
        case facts.Transferred():
            kind = "deposit" if fact.amount > 0 else "withdrawal"
            return kind, f"${plain(abs(fact.amount))}" + ("" if fact.records else ", seen only in the balance")
        case facts.Adopted():
            return (
                "adoption",
                f"the venue's word was taken for {', '.join([f'cash of {dollars(fact.cash)}', *fact.holdings])}",
            )
        case facts.BasketClosed():
            return "basket", fact.detail
        case facts.MarkedOut(filled_by=datetime()):
            return "markout", f"the fills of its quotes are judged at a later mid of {plain(fact.yes_price)}"
        case facts.Left():
            return "close", "the operator pulled its quotes until there is a new forecast"
        case facts.Halted():
            return "halt", fact.reason
        case facts.Sampled():
            return "sample", f"followed from a mid of {plain(fact.mid)}, to fit the favourites curve"
        case facts.Settled():
            return "settlement", f"YES pays {plain(fact.payout)}"
        case facts.Claimed():
            return "claim", f"{plain(fact.contracts)} contracts paid {dollars(fact.proceeds)}"
    return None
