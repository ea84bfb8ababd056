"""The scanner's findings."""

from collections import ChainMap
from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal

from msgspec import Struct
from msgspec.structs import asdict, replace

from oddsmith.catalog.families import Contradiction, Family, contradictions, families
from oddsmith.catalog.scanner import Candidate, Ranked, Scanner, across_windows, window_name
from oddsmith.catalog.search import Facets, Search, row_of
from oddsmith.catalog.store import Catalog
from oddsmith.catalog.twins import Outline, find_twins
from oddsmith.decide.rules import ScanRules
from oddsmith.domain.markets import venue_of
from oddsmith.engine.runtime import Runtime
from oddsmith.engine.scan import sweep
from oddsmith.errors import InputError

_PER_EVENT = 3


class CandidateRow(Struct, frozen=True):
    """The bid and ask are the real book's. The rest is as listed, and None where the venue does not give it."""

    market: str
    question: str
    event: str
    series: str | None
    category: str
    yes_bid: Decimal
    yes_ask: Decimal
    volume_24h: float | None
    movement: float | None
    depth: float | None
    open_interest: float | None
    days: float
    age_minutes: float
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
    left_out: dict[str, str]  # by venue
    catalogs: dict[str, dict[str, int]]
    refused_by_book: dict[str, int]
    matches: int  # on their listings
    next_offset: int | None
    facets: Facets | None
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
    runtime: Runtime,
    venues: Sequence[str],
    search: Search,
    limit: int,
    *,
    stored: bool,
    everything: bool,
    offset: int = 0,
    with_facets: bool = False,
) -> Scan:
    """`stored` skips the sweep. `everything` keeps the markets that models are not sent to."""
    catalogs = runtime.catalogs.stored(venues) if stored else await sweep(runtime, venues)
    if stored and not catalogs:
        raise InputError("no catalog is stored yet; run `oddsmith scan` without --stored")
    rules = replace(runtime.settings.scan, price_bets=True, in_play=True) if everything else runtime.settings.scan
    now = runtime.clock.now()
    scanner, counts = Scanner(catalogs, rules, now), None
    queue = _in_order(scanner, search, now, rules)
    if with_facets:
        from oddsmith.catalog.discovery import facets

        counts = facets(catalogs, search, now, rules)
    runtime.progress("Checking books")
    candidates, refused = await scanner.confirm(queue[offset:], runtime.venues, limit)
    next_offset = _next_offset(queue, offset, candidates, refused.total())
    if search.sort is None:
        candidates.sort(key=lambda candidate: -candidate.ranked.score)
    by_venue = {catalog.venue: catalog for catalog in catalogs}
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
        left_out={catalog.venue: catalog.left_out for catalog in catalogs if catalog.left_out},
        catalogs=scanner.funnels(),
        refused_by_book=dict(refused),
        matches=len(queue),
        next_offset=next_offset,
        facets=counts,
        candidates=[_row(each, by_venue[venue_of(each.ranked.listing.market)], now, rules) for each in candidates],
        families=[family for catalog in catalogs for family in families(catalog, named)],
        contradictions=sorted(ladders, key=lambda each: -each.gap)[:limit],
        twins=[Twin(market, twin.market, twin.question) for market, twin in twins.items()],
    )


def _in_order(scanner: Scanner, search: Search, now: datetime, rules: ScanRules) -> list[Ranked]:
    ranked = scanner.ranked()
    if search != Search():
        from oddsmith.catalog.discovery import matches  # a plain scan loads no numpy and builds no index

        order = replace(search, sort=search.sort or "score")
        _, found = matches(scanner.catalogs, order, now, rules, passing=True, most=None)
        names = {each: dict(each.query("SELECT rowid, market FROM markets")) for each in scanner.catalogs}
        by_market = {each.listing.market: each for each in ranked}
        ranked = [by_market[names[catalog][row]] for catalog, row in found]
    return ranked if search.sort else list(across_windows(ranked, _PER_EVENT))


def _next_offset(queue: list[Ranked], offset: int, candidates: Sequence[Candidate], refused: int) -> int | None:
    """Counted in listings, since books may fail some, and so the next page reads none of this one's again."""
    if not (candidates or refused) or offset + len(candidates) + refused >= len(queue):
        return None
    after = queue.index(candidates[-1].ranked, offset) + 1 if candidates else offset + refused
    return after if after < len(queue) else None


def _row(candidate: Candidate, catalog: Catalog, now: datetime, rules: ScanRules) -> CandidateRow:
    ranked, touch = candidate.ranked, candidate.touch
    fields = asdict(row_of(catalog, ranked.listing, now))
    fields.update(yes_bid=touch.bid, yes_ask=touch.ask)
    return CandidateRow(**fields, window=window_name(ranked.window, rules), score=round(ranked.score, 6))
