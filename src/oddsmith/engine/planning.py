"""The one validator of plans and forecasts from agents, ours or a user's. Reviewing only reads."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from oddsmith.catalog.scanner import Scanner
from oddsmith.domain.forecasts import Rationale
from oddsmith.domain.markets import Status
from oddsmith.domain.refusals import Reason, Refusal
from oddsmith.engine.briefing import stakes
from oddsmith.engine.execution import portfolio_of
from oddsmith.engine.forecasts import record_forecasts, refused
from oddsmith.engine.funds import allowance
from oddsmith.engine.workbench import Workbench
from oddsmith.errors import InputError
from oddsmith.ledger.entries import Forecasted, Lapsed
from oddsmith.research import plans
from oddsmith.research.answers import SOURCES
from oddsmith.research.job import Finding, Submission
from oddsmith.research.plans import Code, Decision, Fault, Stake
from oddsmith.research.toolbox import ToolError
from oddsmith.venues.hub import Snapshot


@dataclass
class Verdict:
    decision: Decision
    fault: Fault | None = None
    finding: Finding | None = None  # to be scored
    acts: bool = False  # whether the fund may act on it
    snapshot: Snapshot | None = None
    refusal: Refusal | None = None  # for what is no fault of the agent's


@dataclass
class Planner:
    bench: Workbench
    in_plan: bool = True  # a lone forecast needs no target, and owes nothing to the other holdings
    summary: str = ""
    decisions: dict[str, Decision] = field(default_factory=dict)
    submitted: bool = False
    _recorded: set[str] = field(default_factory=set)
    _unread: list[Fault] = field(default_factory=list)  # of the last submission

    def take(self, submission: Submission) -> None:
        """A decision replaces any earlier one on its market, so that a repair sends only what changed."""
        summary, decisions, self._unread = plans.read_plan(submission)
        named = []
        for decision in decisions:
            try:
                named.append(replace(decision, market=self.bench.markets.name(decision.market)))
            except (InputError, ToolError) as error:
                self._unread.append(Fault(decision.market, Code.UNKNOWN_MARKET, str(error)))
        self._unread += plans.repeats(named)
        spoilt = {fault.market for fault in self._unread}
        merged = self.decisions | {decision.market: decision for decision in named}
        self.decisions = {market: each for market, each in merged.items() if market not in spoilt}
        self.summary = summary or self.summary
        self.submitted |= bool(decisions) or None not in spoilt

    async def review(self) -> list[Fault]:
        """What the agent could mend."""
        faults = self._faults(await self._verdicts())
        can_cite = self.bench.web.can_find_sources(self.bench.toolbox.left.get("search", 0))
        return [fault for fault in faults if can_cite or fault.code is not Code.UNVERIFIED_SOURCES]

    async def record(self) -> tuple[list[Forecasted], list[Fault]]:
        """Judge it all afresh, and append what stands. A bad decision falls alone."""
        bench, runtime, fund = self.bench, self.bench.runtime, self.bench.fund
        verdicts = await self._verdicts()
        faults, snapshots = (
            self._faults(verdicts),
            {each.decision.market: each.snapshot for each in verdicts if each.snapshot},
        )
        acting, idle = (
            [each.finding for each in verdicts if each.finding and each.acts is acts] for acts in (True, False)
        )
        cited = {source.page for finding in acting + idle for source in finding.rationale.sources}
        for text in (text for page, text in bench.dossier.texts().items() if page in cited):
            runtime.documents.keep(text)
        with runtime.ledger.read() as reading:
            allowed = allowance(runtime, reading, fund, bench.playbook.version)
        oversees = self.in_plan and allowed is not None and not allowed.frozen
        recorded = record_forecasts(runtime, bench.playbook, [fund], acting, snapshots, oversees=oversees)
        recorded += record_forecasts(runtime, bench.playbook, [], idle, snapshots)
        withdrawn = (Lapsed(fund.id, each.estimate.market, bench.playbook.version) for each in idle)
        runtime.ledger.append(*withdrawn, *refused(_refusals(verdicts, faults), [fund.id]))
        self._recorded |= {each.decision.market for each in verdicts if each.acts}
        self.decisions = {}
        return recorded, faults

    def _faults(self, verdicts: Sequence[Verdict]) -> list[Fault]:
        faults = self._unread + [each.fault for each in verdicts if each.fault]
        if not (self.in_plan and self.submitted):
            return faults
        silent = self.bench.shown.keys() - self.decisions.keys() - self._recorded - {each.market for each in faults}
        faults += [
            Fault(
                market,
                Code.MISSING_HOLDING,
                f"it needs a target; {stake.share} keeps it and 0 exits. Until then it is kept",
            )
            for market, stake in self.bench.shown.items()
            if market in silent and not stake.locked
        ]
        estimates = [each.finding.estimate for each in verdicts if each.finding and each.acts]
        empty = not any(each.may_buy or each.ceiling is not None for each in estimates)
        if empty and (owed := self.bench.research_owed()):
            faults.append(Fault(None, Code.TOO_LITTLE_RESEARCH, f"a plan that changes nothing must first {owed}"))
        return faults

    async def _verdicts(self) -> list[Verdict]:
        """Pages first and books last, so that forecasts are stamped with the price that they left."""
        bench, runtime = self.bench, self.bench.runtime
        markets = await runtime.venues.markets(self.decisions)
        rationales = {}
        for key, decision in self.decisions.items():
            if not isinstance(market := markets[key], Refusal):
                bench.dossier.know(market)
                rationales[key] = await bench.dossier.verify(market, decision.rule_quote, decision.sources[:SOURCES])
        scanner = Scanner(await bench.markets.catalogs(), runtime.settings.scan, runtime.clock.now())
        read = await runtime.venues.snapshots(rationales)
        with runtime.ledger.read() as reading:
            held = stakes(portfolio_of(reading, bench.fund), bench.fund)
        verdicts = []
        for key, decision in self.decisions.items():
            found = read.get(key, markets[key])
            if isinstance(found, Snapshot):
                checked = rationales[key]
                why = Rationale(
                    decision.thesis,
                    decision.rule_quote,
                    checked.sources,
                    invalidation=decision.invalidation,
                    run=bench.run,
                    skills=tuple(bench.shelf.loaded),
                )
                verdicts.append(self._verdict(decision, found, held, why, checked.unverified, scanner.verdict(key)))
            elif isinstance(found, Refusal):
                unknown = found.reason is Reason.UNREADABLE
                verdicts.append(
                    Verdict(decision, Fault(key, Code.UNKNOWN_MARKET, found.detail))
                    if unknown
                    else Verdict(decision, refusal=found)
                )
        return verdicts

    def _verdict(
        self,
        decision: Decision,
        snapshot: Snapshot,
        held: Mapping[str, Stake],
        why: Rationale,
        unverified: str,
        screened: str | None,
    ) -> Verdict:
        bench, market, status = self.bench, decision.market, snapshot.market.state.status
        if status not in (Status.OPEN, Status.PAUSED):
            return Verdict(decision, refusal=Refusal(market, Reason.NOT_OPEN, f"the market is {status}"))
        stake = held.get(market)
        if stake and (shown := bench.shown.get(market)) and shown.side is stake.side:
            stake = shown  # a share that it echoes is the one that it was shown
        elif market in bench.shown and stake is None:
            return Verdict(
                decision, refusal=Refusal(market, Reason.NOTHING_HELD, "the position ended while the plan was made")
            )
        buying, seen = plans.buys(decision, stake), bench.markets.read.get(market)
        fault = plans.shape_fault(decision, stake, in_plan=self.in_plan)
        if buying and screened in (Reason.PRICE_BET, Reason.IN_PLAY):
            fault = Fault(market, Code.NOT_ALLOWED, f"models are kept from this kind of market: {screened}")
        if not fault and seen and seen.market.terms and (buying or decision.passed):
            weight, least = bench.runtime.settings.standing.bound_weight, bench.playbook.spec.analyst.pass_edge
            fault = plans.edge_fault(decision, seen.book, seen.market.terms.fees, weight, least)
        if decision.probability is None:
            return Verdict(decision, fault, snapshot=snapshot)
        estimate, acts = plans.instruction(decision, stake), not (fault or decision.passed)
        if acts and buying and unverified:
            estimate = replace(estimate, unverified=bench.web.explained(unverified))
            fault = Fault(market, Code.UNVERIFIED_SOURCES, estimate.unverified)
        return Verdict(decision, fault, Finding(estimate, why), acts, snapshot)


def _refusals(verdicts: Sequence[Verdict], faults: Sequence[Fault]) -> Iterator[Refusal]:
    for verdict in verdicts:
        if verdict.refusal:
            yield verdict.refusal
        elif verdict.decision.passed:
            yield Refusal(
                verdict.decision.market,
                Reason.PASSED_OVER,
                f"{verdict.decision.passed}: {verdict.decision.thesis}"[:400],
            )
    for fault in faults:
        if fault.code is not Code.UNVERIFIED_SOURCES:  # which sizing refuses by name
            yield Refusal(
                fault.market,
                Reason.BAD_TARGET if fault.market else Reason.FORECAST_FAILED,
                f"{fault.code}: {fault.detail}",
            )
