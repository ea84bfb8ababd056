"""Why the funds did, or did not, trade: from the catalog down to the fills."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct

from oddsmith.domain.markets import venue_of
from oddsmith.domain.orders import Fill
from oddsmith.domain.refusals import Reason
from oddsmith.engine.funds import choose, fund_records, name_of
from oddsmith.engine.runtime import Runtime
from oddsmith.ledger.entries import CycleEnded, Entry, Forecasted, Intended, Refused, Reported
from oddsmith.ledger.store import Reading
from oddsmith.ledger.views import CYCLES, LAST_CYCLE, SHADOW
from oddsmith.reports.rounds import RoundRow, rounds_in


class RefusalRow(Struct, frozen=True):
    fund: str | None
    market: str | None
    reason: Reason
    detail: str
    at: datetime


class Funnel(Struct, frozen=True):
    cycles: list[str]
    catalogs: dict[str, dict[str, int]]  # at the last sweep
    forecasts: int
    orders: int
    filled_orders: int
    reasons: dict[Reason, int]  # in the order of the pipeline
    refusals: list[RefusalRow]
    rounds: list[RoundRow]


def refusal_row(fact: Refused, at: datetime) -> RefusalRow:
    return RefusalRow(fact.fund and name_of(fact.fund), fact.market, fact.reason, fact.detail, at)


def funnel(runtime: Runtime, fund: str | None, venue: str | None, cycles: Sequence[str] | None = None) -> Funnel:
    """Over the given cycles, or else the last run and the last monitor pass since."""
    return funnel_with_entries(runtime, fund, venue, cycles)[0]


def funnel_with_entries(
    runtime: Runtime, fund: str | None, venue: str | None, cycles: Sequence[str] | None
) -> tuple[Funnel, list[Entry]]:
    with runtime.ledger.read() as reading:
        funds = set(choose(fund_records(runtime, reading), fund)) if fund else None
        keys = list(_latest(reading) if cycles is None else cycles)
        entries = [entry for key in keys for entry in reading.entries(cycle=key) if _concerns(entry, funds, venue)]
    catalogs: dict[str, dict[str, int]] = {}
    forecasts, orders, filled = 0, 0, set()
    refusals: dict[tuple[object, ...], RefusalRow] = {}
    for entry in entries:
        match entry.fact:
            case CycleEnded() as ended:
                catalogs |= {name: counts for name, counts in ended.catalogs.items() if venue in (None, name)}
            case Forecasted():
                forecasts += 1
            case Intended():
                orders += 1
            case Reported(event=Fill() as fill):
                filled.add(fill.order)
            case Refused() as fact:
                # A refusal that the monitor repeats is one refusal.
                key = (fact.fund, fact.market or fact.detail, fact.reason, entry.cycle if cycles else None)
                refusals[key] = refusal_row(fact, entry.at)
    counts = Counter(row.reason for row in refusals.values())
    reasons = {reason: counts[reason] for reason in Reason if reason in counts}
    rounds = rounds_in(runtime, entries)
    return Funnel(keys, catalogs, forecasts, orders, len(filled), reasons, list(refusals.values()), rounds), entries


def _latest(reading: Reading) -> list[str]:
    run, monitor = (reading.find(LAST_CYCLE, kind) for kind in ("run", "monitor"))
    if run and monitor and reading.get(CYCLES, monitor).started_at < reading.get(CYCLES, run).started_at:
        monitor = None
    return [key for key in (run, monitor) if key]


def _concerns(entry: Entry, funds: set[str] | None, venue: str | None) -> bool:
    fact = entry.fact
    market, fund = getattr(fact, "market", None), getattr(fact, "fund", None)
    owners = fact.forecast.funds if isinstance(fact, Forecasted) else (fund.removesuffix(SHADOW),) if fund else None
    return (not market or venue in (None, venue_of(market))) and (
        not funds or owners is None or not funds.isdisjoint(owners)
    )
