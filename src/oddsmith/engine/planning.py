"""Taking a plan or a forecast from an agent, ours or a user's: review it, and in the end record what stands."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from oddsmith.domain.refusals import Reason, Refusal
from oddsmith.engine.allowances import allowance
from oddsmith.engine.forecasts import record_forecasts, refused
from oddsmith.engine.judging import Judged, judge
from oddsmith.engine.workbench import Workbench
from oddsmith.errors import InputError
from oddsmith.ledger.entries import Forecasted, Lapsed
from oddsmith.research import plans
from oddsmith.research.job import Answered
from oddsmith.research.plans import Decision, Fault, FaultCode
from oddsmith.research.toolbox import ToolError


@dataclass(frozen=True)
class Planned:
    forecasts: list[Forecasted]
    faults: list[Fault]
    refusals: list[Refusal]  # that were no fault of the agent's


@dataclass
class Planner:
    bench: Workbench
    in_plan: bool = True  # a lone forecast needs no target, and owes nothing to the other holdings
    summary: str = ""
    decisions: dict[str, Decision] = field(default_factory=dict)
    submitted: bool = False
    _recorded: set[str] = field(default_factory=set)
    _unread: list[Fault] = field(default_factory=list)  # of the last submission

    def take(self, submission: Answered) -> None:
        """A decision replaces any earlier one on its market, so that a repair sends only what changed."""
        summary, decisions, self._unread = plans.read_plan(submission)
        named = []
        for decision in decisions:
            try:
                named.append(replace(decision, market=self.bench.markets.name(decision.market)))
            except (InputError, ToolError) as error:
                self._unread.append(Fault(decision.market, FaultCode.UNKNOWN_MARKET, str(error)))
        self._unread += plans.repeats(named)
        spoilt = {self._exact(fault.market) for fault in self._unread}
        merged = self.decisions | {decision.market: decision for decision in named}
        self.decisions = {market: each for market, each in merged.items() if market not in spoilt}
        self.summary = summary or self.summary
        self.submitted |= bool(decisions) or None not in spoilt

    async def review(self) -> list[Fault]:
        """What the agent could mend."""
        faults = self._faults(await self._judged())
        can_cite = self.bench.web.can_find_sources(self.bench.toolbox.left.get("search", 0))
        return [fault for fault in faults if can_cite or fault.code is not FaultCode.UNVERIFIED_SOURCES]

    async def record(self) -> Planned:
        """Judge it all afresh, and append what stands. A bad decision falls alone."""
        bench, runtime, fund = self.bench, self.bench.runtime, self.bench.fund
        verdicts = await self._judged()
        faults = self._faults(verdicts)
        snapshots = {each.decision.market: each.snapshot for each in verdicts if each.snapshot}
        acting = [each.finding for each in verdicts if each.finding and each.acts]
        idle = [each.finding for each in verdicts if each.finding and not each.acts]
        for text in bench.dossier.cited_by(acting + idle).values():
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
        return Planned(recorded, faults, [each.refusal for each in verdicts if each.refusal])

    def _faults(self, verdicts: Sequence[Judged]) -> list[Fault]:
        faults = self._unread + [each.fault for each in verdicts if each.fault]
        if not (self.in_plan and self.submitted):
            return faults
        silent = self.bench.shown.keys() - self.decisions.keys() - self._recorded - {each.market for each in faults}
        faults += [
            Fault(
                market,
                FaultCode.MISSING_HOLDING,
                f"it needs a target; {stake.share} keeps it and 0 exits. Until then it is kept",
            )
            for market, stake in self.bench.shown.items()
            if market in silent and not stake.locked
        ]
        estimates = [each.finding.estimate for each in verdicts if each.finding and each.acts]
        empty = not any(each.may_buy or each.ceiling is not None for each in estimates)
        if empty and (owed := self.bench.research_owed()):
            faults.append(Fault(None, FaultCode.TOO_LITTLE_RESEARCH, f"a plan that changes nothing must first {owed}"))
        return faults

    async def _judged(self) -> list[Judged]:
        return await judge(self.bench, list(self.decisions.values()), in_plan=self.in_plan)

    def _exact(self, market: str | None) -> str | None:
        try:
            return market and self.bench.markets.name(market)
        except (InputError, ToolError):
            return market


def _refusals(verdicts: Sequence[Judged], faults: Sequence[Fault]) -> Iterator[Refusal]:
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
        if fault.code is not FaultCode.UNVERIFIED_SOURCES:  # which sizing refuses by name
            yield Refusal(
                fault.market,
                Reason.BAD_TARGET if fault.market else Reason.FORECAST_FAILED,
                f"{fault.code}: {fault.detail}",
            )
