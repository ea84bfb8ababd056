"""A plan: what an agent wants held, market by market. Reading one and judging it are pure."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum, auto
from typing import Annotated, Literal

import msgspec
import pydantic_core
from msgspec import Meta, Struct, field
from msgspec.structs import force_setattr, replace

from oddsmith.domain.books import Book, Side
from oddsmith.domain.fees import Fees
from oddsmith.domain.forecasts import Estimate
from oddsmith.domain.knowledge import Wording
from oddsmith.domain.money import ZERO, plain
from oddsmith.research.checks import Citation
from oddsmith.research.job import Answered
from oddsmith.research.toolbox import ToolError, decode, encode

MOST_DECISIONS = 100
SHARE_STEP = Decimal("0.0001")  # to which a holding's share is shown


class FaultCode(StrEnum):
    CUT_OFF = auto()
    INVALID = auto()
    INCOMPLETE = auto()
    DUPLICATE_TARGET = auto()
    UNKNOWN_MARKET = auto()
    NOT_ALLOWED = auto()
    NOTHING_HELD = auto()
    OTHER_SIDE_HELD = auto()
    NO_EDGE = auto()
    PAST_EXIT_PRICE = auto()
    MISSING_HOLDING = auto()
    UNVERIFIED_SOURCES = auto()
    PASS_WITH_EDGE = auto()
    TOO_LITTLE_RESEARCH = auto()


class Fault(Struct, frozen=True):
    market: str | None
    code: FaultCode
    detail: str


class Judgement(Wording, frozen=True, kw_only=True):
    """What an agent says of one market."""

    MOST_CHARACTERS = 4000

    market: Annotated[str, Meta(max_length=250)]
    rule_quote: str = ""
    sources: tuple[Citation, ...] = ()
    thesis: str = ""
    invalidation: str = ""
    probability: Decimal | None = None
    low: Decimal | None = None
    high: Decimal | None = None
    side: Side | None = None
    target: Decimal | None = None
    stop: Decimal | None = None
    take_profit: Decimal | None = None


class Decision(Judgement, frozen=True, kw_only=True):
    passed: Literal["no_edge", "weak_evidence", "unclear_rules", "illiquid", "other"] | None = field(
        default=None, name="pass"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        # Models fill the fields that they do not use with zero.
        for name in ("stop", "take_profit", *["target"] * bool(self.passed)):
            force_setattr(self, name, getattr(self, name) or None)
        if self.target is not None and self.passed:
            raise ValueError("give a target or a pass, not both")
        if self.probability is not None:
            self.estimate  # noqa: B018  # rejects a number out of range
        elif not self.passed:
            raise ValueError("probability is missing")

    @property
    def estimate(self) -> Estimate:
        assert self.probability is not None
        return Estimate(self.market, self.probability, self.low, self.high, self.target, self.stop, self.take_profit)


class PortfolioPlan(Struct):
    """The shape that agents are shown. It is read one decision at a time, so that a bad one falls alone."""

    summary: str
    decisions: tuple[Decision, ...]


@dataclass(frozen=True)
class HeldShare:
    """A holding, as an agent sees it."""

    side: Side
    share: Decimal  # of equity, at cost
    mark: Decimal
    locked: str = ""  # why it is not the agent's to change


class _Parts(Struct):
    decisions: Annotated[list[msgspec.Raw], Meta(max_length=MOST_DECISIONS)]
    summary: str = ""


class _Named(Struct):
    market: str = ""


def read_plan(submission: Answered) -> tuple[str, list[Decision], list[Fault]]:
    summary, decisions, faults = "", list[Decision](), list[Fault]()
    if submission.cut_off:
        detail = f"the reply was cut off {submission.cut_off}. Its whole decisions were kept; send the rest, briefly"
        faults.append(Fault(None, FaultCode.CUT_OFF, detail))
    elif not submission.answers:
        faults.append(Fault(None, FaultCode.INVALID, "the reply holds no plan; call `submit`"))
    for answer in submission.answers:
        try:
            parts = decode(_salvaged(answer) if submission.cut_off else answer, _Parts)
        except ToolError as error:
            faults.append(Fault(None, FaultCode.INVALID, str(error)))
            continue
        summary = parts.summary[: Decision.MOST_CHARACTERS] or summary
        for raw in parts.decisions:
            try:
                decisions.append(_decision(raw))
            except ToolError as error:
                faults.append(Fault(_name_in(raw), FaultCode.INVALID, str(error)))
    return summary, decisions, faults


def repeats(decisions: list[Decision]) -> Iterator[Fault]:
    counts = Counter(each.market for each in decisions)
    return (
        Fault(market, FaultCode.DUPLICATE_TARGET, f"it has {count} decisions")
        for market, count in counts.items()
        if count > 1
    )


def buys(decision: Decision, held: HeldShare | None) -> bool:
    """A forecast with neither a target nor a pass leaves the size to code."""
    if decision.passed or decision.target is None:
        return not decision.passed
    return decision.target > (held.share + SHARE_STEP if held else ZERO)


def instruction(decision: Decision, held: HeldShare | None) -> Estimate:
    """A target is a ceiling, and allows a purchase only if it is more than is held."""
    estimate = decision.estimate
    if buys(decision, held):
        return replace(estimate, may_buy=(decision.side,) if decision.side else tuple(Side))
    echoed = held and decision.target and abs(decision.target - held.share) <= SHARE_STEP
    return replace(estimate, may_buy=(), ceiling=None if echoed else estimate.ceiling)


def shape_fault(decision: Decision, held: HeldShare | None, *, in_plan: bool) -> Fault | None:
    """What makes a decision unusable, whatever the prices. Only a purchase must be complete."""
    market = decision.market
    if held and held.locked and not decision.passed:
        return Fault(market, FaultCode.NOT_ALLOWED, held.locked)
    if decision.target == 0 and held is None:
        return Fault(market, FaultCode.NOTHING_HELD, "a target of zero is an exit, and nothing is held; pass instead")
    if held and decision.target and decision.side not in (None, held.side):
        return Fault(
            market,
            FaultCode.OTHER_SIDE_HELD,
            f"{held.side.upper()} is held; exit with 0 now, and enter in a later cycle",
        )
    if not in_plan:
        return None
    if held and not held.locked and decision.target is None:
        return Fault(market, FaultCode.INCOMPLETE, f"a holding needs a target; {plain(held.share)} keeps it")
    needed = (
        ("target", "side", "low", "high", "thesis", "invalidation")
        if buys(decision, held)
        else ("thesis",) * bool(decision.passed)
    )
    if missing := [name for name in needed if getattr(decision, name) in (None, "")]:
        return Fault(market, FaultCode.INCOMPLETE, f"it lacks {', '.join(missing)}")
    return None


def exit_price_fault(decision: Decision, held: HeldShare | None) -> Fault | None:
    """A stop or take-profit that is already passed would sell what the target keeps."""
    stop, take = decision.stop, decision.take_profit
    if held and decision.target != 0 and ((stop and stop >= held.mark) or (take and take <= held.mark)):
        detail = f"{held.side.upper()} is bid {plain(held.mark)}; a stop must be under that, and a take-profit over"
        return Fault(decision.market, FaultCode.PAST_EXIT_PRICE, detail)
    return None


def edge_fault(decision: Decision, book: Book, fees: Fees, bound_weight: Decimal, pass_edge: float) -> Fault | None:
    """Judge on the book that the agent saw: sending a plan back because prices moved would teach it to chase them."""
    if decision.probability is None:
        return None
    costs = {side: asks[0].price + fees.per_contract(asks[0].price) for side in Side if (asks := book.asks(side))}
    for side, cost in costs.items():
        chance = decision.estimate.to_buy(side, bound_weight)
        numbers = f"your cautious estimate of {side.upper()} is {plain(chance)}, and it cost {plain(cost)} with the fee"
        if decision.passed == "no_edge" and chance - cost > pass_edge:
            return Fault(
                decision.market, FaultCode.PASS_WITH_EDGE, f"{numbers}; ask for a target, or give another reason"
            )
        if not decision.passed and side is decision.side and chance <= cost:
            return Fault(
                decision.market, FaultCode.NO_EDGE, f"{numbers}; pass or hold instead, with the same probability"
            )
    return None


def _decision(raw: msgspec.Raw) -> Decision:
    """Sources of the wrong shape count as none: evidence gates only purchases."""
    fields: dict[str, object] = dict(decode(raw, dict[str, msgspec.Raw]))
    if isinstance(side := fields.get("side"), msgspec.Raw):
        fields["side"] = msgspec.Raw(bytes(side).lower())
    try:
        return decode(encode(fields), Decision)
    except ToolError:
        return decode(encode(fields | {"sources": ()}), Decision)


def _salvaged(answer: str) -> str:
    """The decisions before the last. A number cut short is still a number, and 0.05 cut to 0.0 would be an exit."""
    try:
        return encode({"decisions": list(pydantic_core.from_json(answer, allow_partial=True)["decisions"])[:-1]})
    except (ValueError, LookupError, TypeError):
        return encode({"decisions": []})


def _name_in(raw: msgspec.Raw) -> str | None:
    try:
        return decode(raw, _Named).market[:250] or None
    except ToolError:
        return None
