"""The scanner's findings."""

from collections import ChainMap
from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal

from msgspec import Struct
from msgspec.structs import replace

from oddsmith.catalog.families import Contradiction, Family, contradictions, families
from oddsmith.catalog.scanner import Candidate, Scanner, Search, across_windows
from oddsmith.catalog.twins import Outline, find_twins
from oddsmith.engine.runtime import Runtime
from oddsmith.engine.scan import sweep
from oddsmith.errors import InputError
from oddsmith.venues.protocol import EventListing

_PER_EVENT = 3


class CandidateRow(Struct, frozen=True):
    market: str
    question: str
    event: str
    category: str
    yes_bid: Decimal
    yes_ask: Decimal
    volume_24h: float
    days: float
    window: str
    score: float


class Twin(Struct, frozen=True):
    market: str
    twin: str
    question: str
    verified: bool = False  # nobody has compared their rules


class Scan(Struct, frozen=True):
    markets_seen: int
    malformed: int
    swept_at: dict[str, datetime]
    venues_down: dict[str, str]
    catalogs: dict[str, dict[str, int]]
    refused_by_book: dict[str, int]
    candidates: list[CandidateRow]
    families: list[Family]
    contradictions: list[Contradiction]
    twins: list[Twin]


def venues_to_scan(runtime: Runtime, fund: str | None, venue: str | None) -> list[str]:
    if fund is None:
        return (
            [venue] if venue else sorted({each for listed in runtime.settings.funds.values() for each in listed.venues})
        )
    from oddsmith.engine.funds import choose, describe, fund_records  # a plain scan never loads the ledger

    with runtime.ledger.read() as reading:
        [record] = choose(fund_records(runtime, reading), fund).values()
    if venues := describe(runtime, record, venue).venues:
        return list(venues)
    raise InputError(f"the fund {fund} does not trade on {venue}")


async def scan(
    runtime: Runtime, venues: Sequence[str], search: Search, limit: int, *, stored: bool, everything: bool
) -> Scan:
    """`stored` skips the sweep. `everything` keeps the markets that models are not sent to."""
    catalogs = runtime.catalogs.stored(venues) if stored else await sweep(runtime, venues)
    if stored and not catalogs:
        raise InputError("no catalog is stored yet; run `oddsmith scan` without --stored")
    rules = replace(runtime.settings.scan, price_bets=True, in_play=True) if everything else runtime.settings.scan
    scanner = Scanner(catalogs, rules, runtime.clock.now())
    runtime.progress("Checking books")
    candidates, refused = await scanner.confirm(
        across_windows(scanner.ranked(search), _PER_EVENT), runtime.venues, limit
    )
    candidates.sort(key=lambda candidate: -candidate.ranked.score)
    listings = [candidate.ranked.listing for candidate in candidates]
    named = {listing.event for listing in listings}
    events = ChainMap(*(catalog.events for catalog in catalogs))
    twins = find_twins(catalogs, (Outline.of_listing(listing, events[listing.event]) for listing in listings))
    ladders = [
        each for catalog in catalogs for each in contradictions(catalog) if search == Search() or each.event in named
    ]
    return Scan(
        markets_seen=sum(catalog.markets + catalog.malformed for catalog in catalogs),
        malformed=sum(catalog.malformed for catalog in catalogs),
        swept_at={catalog.venue: catalog.swept_at for catalog in catalogs},
        venues_down=runtime.venues.failures,
        catalogs=scanner.funnels(),
        refused_by_book=dict(refused),
        candidates=[_row(each, events[each.ranked.listing.event], rules.window_hours) for each in candidates],
        families=[family for catalog in catalogs for family in families(catalog, named)],
        contradictions=sorted(ladders, key=lambda each: -each.gap)[:limit],
        twins=[Twin(market, twin.market, twin.question) for market, twin in twins.items()],
    )


def _row(candidate: Candidate, event: EventListing, edges: Sequence[float]) -> CandidateRow:
    ranked, listing = candidate.ranked, candidate.ranked.listing
    start, end = edges[ranked.window : ranked.window + 2]
    return CandidateRow(
        market=listing.market,
        question=listing.question,
        event=listing.event,
        category=event.category,
        yes_bid=candidate.touch.bid,
        yes_ask=candidate.touch.ask,
        volume_24h=listing.volume_24h,
        days=round(ranked.days, 3),
        window=f"{start:g}-{end:g} h" if end <= 24 else f"{start / 24:.3g}-{end / 24:.3g} d",
        score=round(ranked.score, 6),
    )
