"""The report that each cycle leaves in the home: JSON for scripts, and the same as Markdown."""

import json
import re
from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import msgspec
from msgspec import Struct

from oddsmith.atomic import replace_file
from oddsmith.domain.books import Side
from oddsmith.domain.money import ZERO, dollars, plain
from oddsmith.domain.orders import Ended, Fill, Intent, Purpose, Unknown
from oddsmith.domain.portfolio import Portfolio
from oddsmith.engine.cycle import Cycled
from oddsmith.engine.runtime import Runtime
from oddsmith.ledger import entries as facts
from oddsmith.ledger.views import CYCLES, FUNDS, SHADOW
from oddsmith.reports.funnel import RefusalRow, refusal_row
from oddsmith.reports.markdown import escaped, section
from oddsmith.reports.phrases import tell, tell_order
from oddsmith.venues.protocol import JUPITER_CREDIT

_ACCOUNT_FACTS = (facts.Claimed, facts.Traded, facts.Transferred, facts.Adopted, facts.BasketClosed, facts.Halted)


class HoldingLine(Struct, frozen=True):
    market: str
    side: Side
    contracts: Decimal
    cost: Decimal
    value: Decimal


class Balance(Struct, frozen=True):
    cash: Decimal
    equity: Decimal
    positions: list[HoldingLine]


class FundChange(Struct, frozen=True):
    fund: str
    mode: str
    before: Balance  # once reconciled and marked
    after: Balance
    stopped: str | None


class ForecastLine(Struct, frozen=True):
    market: str
    playbook: str
    probability: Decimal
    mid: Decimal | None
    thesis: str


class TargetRow(Struct, frozen=True):
    fund: str
    market: str
    side: Side
    cost: Decimal
    purpose: Purpose


class OrderRow(Struct):
    fund: str
    order: str
    shadow: bool  # it was never sent
    intent: Intent
    filled: Decimal = ZERO
    notional: Decimal = ZERO
    fee: Decimal = ZERO
    outcome: str = "open"


class EventRow(Struct, frozen=True):
    fund: str
    market: str | None
    kind: str
    text: str


class CycleReport(Struct, kw_only=True):
    cycle: str
    kind: str
    simulated: bool
    started_at: datetime
    ended_at: datetime
    engine: str
    commit: str | None
    entries: int
    head: str
    funds: list[FundChange]
    events: list[EventRow] = []
    forecasts: list[ForecastLine] = []
    targets: list[TargetRow] = []
    orders: list[OrderRow] = []
    refusals: list[RefusalRow] = []
    research_cost: Decimal = ZERO
    fees: Decimal = ZERO


def leave_report(runtime: Runtime, done: Cycled) -> Path:
    """Both files are whole before `latest.json` names them."""
    report, folder = _report(runtime, done), runtime.home.state / "reports"
    name = f"{report.ended_at:%Y%m%dT%H%M%S}-{report.kind}-{report.entries}"
    fields = msgspec.to_builtins(report, builtin_types=(Decimal,))
    replace_file(folder / f"{name}.json", json.dumps(fields, indent=2, default=plain).encode())
    replace_file(folder / f"{name}.md", "\n".join(_markdown(report)).encode(errors="replace"))
    pointer = {"cycle": report.cycle, "json": f"{name}.json", "markdown": f"{name}.md"}
    replace_file(folder / "latest.json", json.dumps(pointer).encode())
    # By their place in the ledger, which a clock that jumps cannot reorder.
    ours = re.compile(rf"\d+T\d+-{report.kind}-(\d+)\.(json|md)")
    places = {path: int(found[1]) for path in folder.iterdir() if (found := ours.fullmatch(path.name))}
    kept = sorted(set(places.values()))[-runtime.settings.reports.keep :]
    for path in (path for path, place in places.items() if place < kept[0] and path.stem != name):
        path.unlink(missing_ok=True)
    return folder / f"{name}.md"


def _report(runtime: Runtime, done: Cycled) -> CycleReport:
    with runtime.ledger.read() as reading:
        cycle, head, entries = reading.get(CYCLES, done.key), reading.head(), reading.entries(cycle=done.key)
        records = reading.some(FUNDS, done.before)
    report = CycleReport(
        cycle=done.key,
        kind=cycle.started.cycle,
        simulated=runtime.home.simulated,
        started_at=cycle.started_at,
        ended_at=entries[-1].at,
        engine=cycle.started.engine,
        commit=cycle.started.commit,
        entries=head.entries,
        head=head.hash,
        funds=[
            FundChange(key, done.modes[key], _balance(done.before[key]), _balance(each.portfolio), done.stops.get(key))
            for key, each in records.items()
        ],
    )
    for entry in entries:
        _add(report, entry)
    return report


def _add(report: CycleReport, entry: facts.Entry) -> None:
    match fact := entry.fact:
        case facts.Forecasted(forecast=made):
            mid = made.touch.mid if made.touch else None
            report.forecasts.append(
                ForecastLine(fact.market, made.playbook, made.estimate.probability, mid, fact.rationale.thesis)
            )
        case facts.Targeted(target=target):
            report.targets.append(TargetRow(fact.fund, fact.market, target.side, target.cost, target.purpose))
        case facts.Intended():
            report.orders.append(
                OrderRow(fact.fund.removesuffix(SHADOW), fact.order, fact.fund.endswith(SHADOW), fact.intent)
            )
        case facts.Reported():
            _follow_order(report, fact)
        case facts.Refused():
            row = refusal_row(fact, entry.at)
            if not any(
                (each.fund, each.market, each.detail) == (row.fund, row.market, row.detail) for each in report.refusals
            ):
                report.refusals.append(row)
        case facts.Spent():
            report.research_cost += fact.dollars
        case _ if isinstance(fact, _ACCOUNT_FACTS) and (told := tell(fact)):
            report.events.append(EventRow(fact.fund, getattr(fact, "market", None), *told))


def _follow_order(report: CycleReport, fact: facts.Reported) -> None:
    event, row = fact.event, next((each for each in reversed(report.orders) if each.order == fact.event.order), None)
    if isinstance(event, Fill) and not fact.fund.endswith(SHADOW):
        report.fees += event.fee
    if row is None:  # of an earlier cycle
        report.events += [EventRow(fact.fund, fact.market, *told) for told in filter(None, [tell(fact)])]
    elif isinstance(event, Fill):
        row.filled, row.fee = row.filled + event.contracts, row.fee + event.fee
        row.notional += event.contracts * event.price
    elif isinstance(event, Ended | Unknown):
        row.outcome = f"unknown: {event.detail}" if isinstance(event, Unknown) else event.detail or "filled"


def _balance(portfolio: Portfolio) -> Balance:
    held = [
        HoldingLine(market, each.side, each.contracts, each.cost, each.value)
        for market, each in portfolio.positions.items()
    ]
    return Balance(portfolio.cash, portfolio.equity, held)


def _markdown(report: CycleReport) -> Iterable[str]:
    yield f"# {report.kind.capitalize()} of {report.started_at:%Y-%m-%d %H:%M} UTC\n"
    if report.simulated:
        yield "**A simulated world. Nothing here says anything about real profit.**\n"
    if "'jupiter:" in repr(report):
        yield f"{JUPITER_CREDIT}\n"
    yield (
        escaped(
            f"Cycle {report.cycle}. Research cost {dollars(report.research_cost)}, and fees {dollars(report.fees)}."
        )
        + "\n"
    )
    yield from (
        f"**{escaped(each.fund)} was stopped:** {escaped(each.stopped)}\n" for each in report.funds if each.stopped
    )
    funds = (
        (each.fund, each.mode, when, dollars(state.cash), dollars(state.equity), len(state.positions))
        for each in report.funds
        for when, state in (("before", each.before), ("after", each.after))
    )
    yield from section("Funds", "fund mode when cash equity positions", funds)
    yield from section("Since the last cycle", "fund market what detail", map(msgspec.structs.astuple, report.events))
    yield from section("Forecasts", "market playbook YES mid thesis", map(msgspec.structs.astuple, report.forecasts))
    targets = ((each.fund, each.market, each.side.upper(), dollars(each.cost), each.purpose) for each in report.targets)
    yield from section("Targets", "fund market side cost purpose", targets)
    orders = (
        (
            each.fund + " (not sent)" * each.shadow,
            each.intent.market,
            tell_order(each.intent),
            each.filled,
            dollars(each.fee),
            each.outcome,
        )
        for each in report.orders
    )
    yield from section("Orders", "fund market order filled fee outcome", orders)
    yield from section(
        "Refusals", "fund market reason detail", (msgspec.structs.astuple(each)[:4] for each in report.refusals)
    )
    positions = (
        (fund.fund, each.market, each.side.upper(), each.contracts, dollars(each.cost), dollars(each.value))
        for fund in report.funds
        for each in fund.after.positions
    )
    yield from section("Positions", "fund market side contracts cost value", positions)
    yield f"Oddsmith {report.engine}, commit {escaped(report.commit or 'unknown')}. Ledger head {report.head}.\n"
