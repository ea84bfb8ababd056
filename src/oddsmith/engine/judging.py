"""Judging an agent's decisions against the fund and the markets as they are now. It only reads."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from oddsmith.catalog.scanner import Scanner
from oddsmith.domain.books import Book
from oddsmith.domain.forecasts import Rationale
from oddsmith.domain.markets import Market, State, Status
from oddsmith.domain.refusals import Reason, Refusal
from oddsmith.engine.briefing import stakes
from oddsmith.engine.execution import portfolio_of
from oddsmith.engine.workbench import Workbench
from oddsmith.ledger.views import MARKETS
from oddsmith.research import checks, plans
from oddsmith.research.answers import SOURCES
from oddsmith.research.job import Finding
from oddsmith.research.plans import Decision, Fault, FaultCode, HeldShare
from oddsmith.venues.hub import Snapshot


@dataclass(frozen=True)
class Judged:
    decision: Decision
    fault: Fault | None = None
    finding: Finding | None = None  # to be scored
    acts: bool = False  # whether the fund may act on it
    snapshot: Snapshot | None = None
    refusal: Refusal | None = None  # for what is no fault of the agent's


async def judge(bench: Workbench, decisions: Sequence[Decision], *, in_plan: bool) -> list[Judged]:
    """Pages first and books last, so that forecasts are stamped with the price that they left."""
    runtime = bench.runtime
    read = await runtime.venues.markets(each.market for each in decisions)
    markets = {key: _last_known(bench, each) if isinstance(each, Refusal) else each for key, each in read.items()}
    evidence = {}
    for decision in decisions:
        if isinstance(market := markets[decision.market], Market):
            bench.dossier.know(market)
            evidence[market.id] = await bench.dossier.verify(market, decision.rule_quote, decision.sources[:SOURCES])
    scanner = Scanner(await bench.markets.catalogs(), runtime.settings.scan, runtime.clock.now())
    fresh, empty = await runtime.venues.snapshots(evidence), Book((), (), runtime.clock.now())
    with runtime.ledger.read() as reading:
        held = stakes(portfolio_of(reading, bench.fund), bench.fund)

    def one(decision: Decision) -> Judged:
        key, market = decision.market, markets[decision.market]
        if isinstance(market, Refusal):
            unknown = market.reason is Reason.UNREADABLE
            return (
                Judged(decision, Fault(key, FaultCode.UNKNOWN_MARKET, market.detail))
                if unknown
                else Judged(decision, refusal=market)
            )
        snapshot = found if isinstance(found := fresh[key], Snapshot) else Snapshot(market, empty)
        stake, shown = held.get(key), bench.shown.get(key) if in_plan else None
        if (status := snapshot.market.state.status) not in (Status.OPEN, Status.PAUSED):
            return Judged(decision, refusal=Refusal(key, Reason.NOT_OPEN, f"the market is {status}"))
        if shown and not stake and not decision.passed:
            return Judged(
                decision, refusal=Refusal(key, Reason.NOTHING_HELD, "the position has ended since it was shown")
            )
        if shown and stake and shown.side is stake.side:
            stake = shown  # a share that it echoes is the one that it was shown
        fault = plans.shape_fault(decision, stake, in_plan=in_plan) or _market_fault(bench, decision, stake, scanner)
        return _with_finding(bench, Judged(decision, fault, snapshot=snapshot), stake, evidence[key])

    return list(map(one, decisions))


def _last_known(bench: Workbench, failure: Refusal) -> Market | Refusal:
    """A venue that is down for a moment must not cost a plan that was paid for, least of all its exits."""
    key = failure.market or ""
    if failure.reason is not Reason.VENUE_UNAVAILABLE:
        return failure
    if key in bench.markets.read:
        return bench.markets.read[key].market
    with bench.runtime.ledger.read() as reading:
        known = record.followed if (record := reading.find(MARKETS, key)) else None
    if known is None:
        return failure
    return Market(
        id=key,
        event=known.event,
        event_title="",
        question=known.question,
        label="",
        rules="",
        state=State(Status.PAUSED),
        settles_at=known.settles_at,
        category=known.category,
    )


def _market_fault(bench: Workbench, decision: Decision, stake: HeldShare | None, scanner: Scanner) -> Fault | None:
    buying, seen = plans.buys(decision, stake), bench.markets.read.get(decision.market)
    if buying and not scanner.is_for_models(decision.market):
        return Fault(decision.market, FaultCode.NOT_ALLOWED, "it is a price bet, a game in play, or not in the catalog")
    if not (seen and seen.market.terms and (buying or decision.passed)):
        return None
    weight, least = bench.runtime.settings.standing.bound_weight, bench.playbook.spec.analyst.pass_edge
    return plans.edge_fault(decision, seen.book, seen.market.terms.fees, weight, least)


def _with_finding(bench: Workbench, judged: Judged, stake: HeldShare | None, evidence: checks.Verdict) -> Judged:
    decision, fault = judged.decision, judged.fault
    if decision.probability is None:
        return judged
    estimate, acts = plans.instruction(decision, stake), not (fault or decision.passed)
    if acts and (fault := plans.exit_price_fault(decision, stake)):
        estimate = replace(estimate, stop=None, take_profit=None)
    if acts and estimate.may_buy and evidence.unverified:
        estimate = replace(estimate, unverified=bench.web.explained(evidence.unverified))
        fault = fault or Fault(decision.market, FaultCode.UNVERIFIED_SOURCES, estimate.unverified)
    why = Rationale(
        decision.thesis,
        decision.rule_quote,
        evidence.sources,
        invalidation=decision.invalidation,
        run=bench.run,
        skills=tuple(bench.shelf.loaded),
    )
    return Judged(decision, fault, Finding(estimate, why), acts, judged.snapshot)
