"""The funnel as steps, each of which opens onto its markets and numbers."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import chain

from msgspec import Struct

from oddsmith.catalog.scanner import PASSED, VERDICT, sql_values
from oddsmith.domain.orders import Fill
from oddsmith.domain.refusals import Reason
from oddsmith.engine.runtime import Runtime
from oddsmith.ledger.entries import Entry, Forecasted, Intended, Reported
from oddsmith.reports.funnel import Funnel, funnel_with_entries
from oddsmith.reports.meanings import MEANINGS
from oddsmith.reports.phrases import tell
from oddsmith.venues.protocol import Listing

# The first reason of each
_STAGES = {
    "Research": Reason.VENUE_UNAVAILABLE,
    "Sizing and limits": Reason.STALE_FORECAST,
    "Orders": Reason.DUPLICATE_TARGET,
}


class Case(Struct, frozen=True):
    fund: str | None
    market: str | None
    text: str


class Stage(Struct, frozen=True):
    key: str
    label: str
    count: int
    meaning: str
    stops: bool  # rather than passes
    cases: Sequence[Case] = ()
    verdict: str | None = None  # of the scanner, where its cases are in the catalog


class Stages(Struct, frozen=True):
    funnel: Funnel
    started_at: datetime | None
    steps: dict[str, list[Stage]]  # by stage
    obstacle: Stage | None  # the commonest refusal


def stages(runtime: Runtime, fund: str | None, cycle: str | None) -> Stages:
    found, entries = funnel_with_entries(runtime, fund, None, [cycle] if cycle else None)
    refused = {reason: _refused(found, reason) for reason in found.reasons}
    order, steps = list(Reason), {"Scan": _scanned(found)} if found.catalogs else {}
    starts = [order.index(reason) for reason in _STAGES.values()]
    for name, start, end in zip(_STAGES, starts, [*starts[1:], len(order)], strict=True):
        steps[name] = [refused[reason] for reason in order[start:end] if reason in refused]
    forecasts = _cases(each for each in entries if isinstance(each.fact, Forecasted))
    orders = _cases(each for each in entries if isinstance(each.fact, Intended))
    fills = _cases(each for each in entries if isinstance(each.fact, Reported) and isinstance(each.fact.event, Fill))
    passed = (
        Stage("forecasts", "Forecasts", found.forecasts, "Each is scored, whether or not it trades.", False, forecasts),
        Stage("orders", "Orders", found.orders, "To buy or to sell.", False, orders),
        Stage("fills", "Filled", found.filled_orders, "Orders that filled, in whole or in part.", False, fills),
    )
    for name, step in zip(_STAGES, passed, strict=True):
        steps[name].append(step)
    obstacle = max(refused.values(), key=lambda step: step.count, default=None)
    return Stages(found, entries[0].at if entries else None, steps, obstacle)


def listed(runtime: Runtime, venues: Sequence[str], verdict: str, most: int) -> list[Listing]:
    """The busiest markets that got this verdict, as the stored catalogs have them. An empty one is any."""
    where = f":verdict IN ('', {VERDICT}) ORDER BY volume_24h DESC, market LIMIT :most"
    found = (
        catalog.listings(
            where, sql_values(runtime.settings.scan, catalog.swept_at) | {"verdict": verdict, "most": most}
        )
        for catalog in runtime.catalogs.stored(venues)
    )
    return sorted(chain(*found), key=lambda each: (-each.volume_24h, each.market))[:most]


def _scanned(found: Funnel) -> list[Stage]:
    counts = sum(map(Counter, found.catalogs.values()), Counter[str]())
    venues = ", ".join(f"{sum(each.values()):,} on {venue}" for venue, each in found.catalogs.items())
    return [
        Stage("listed", "Listed", counts.total(), f"{venues}.", False, verdict=""),
        *(
            Stage(f"scan-{reason}", _label(reason), counts[reason], MEANINGS.get(reason, ""), True, verdict=reason)
            for reason in Reason
            if counts[reason]
        ),
        Stage(PASSED, "Worth a look", counts[PASSED], "Playbooks choose among these.", False, verdict=PASSED),
    ]


def _refused(found: Funnel, reason: Reason) -> Stage:
    cases = [Case(each.fund, each.market, each.detail) for each in found.refusals if each.reason is reason]
    return Stage(reason, _label(reason), len(cases), MEANINGS.get(reason, ""), True, cases)


def _cases(entries: Iterable[Entry]) -> list[Case]:
    return [
        Case(getattr(each.fact, "fund", None), getattr(each.fact, "market", None), told[1])
        for each in entries
        if (told := tell(each.fact))
    ]


def _label(reason: Reason) -> str:
    return reason.replace("_", " ").replace("two sided", "two-sided").capitalize()
