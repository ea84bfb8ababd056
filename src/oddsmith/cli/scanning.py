"""Searching the catalog."""

from typing import Annotated

from cyclopts import Parameter, validators

from oddsmith.cli.options import DEFAULTS, Common, Flag, VenueName, number, venue_or_all
from oddsmith.errors import OddsmithError


def scan(
    *,
    search: Annotated[str, Parameter(help="Words that must all appear.", show_default=False)] = "",
    category: Annotated[str | None, Parameter(help="A category or tag of the venue.")] = None,
    max_days: Annotated[str | None, Parameter(help="Only markets that settle within this many days.")] = None,
    limit: Annotated[int, Parameter(help="How many to list.", validator=validators.Number(gte=1, lte=5000))] = 50,
    everything: Annotated[Flag, Parameter(name="--all", help="Include price bets and games in play.")] = False,
    stored: Annotated[Flag, Parameter(help="Use the last catalog; only books are read afresh.")] = False,
    fund: Annotated[str | None, Parameter(help="Only this fund's venues.")] = None,
    venue: VenueName = None,
    common: Common = DEFAULTS,
) -> None:
    """Read the venues' catalogs and rank the markets worth a look."""
    from oddsmith.catalog.scanner import Search
    from oddsmith.cli.output import clean, emit, warn_of_venues, working
    from oddsmith.cli.scan_views import show_scan
    from oddsmith.reports.scan import scan, venues_to_scan

    days = None if max_days is None else float(number("--max-days", max_days, high=100_000))
    wanted = Search(tuple(clean(search).split()[:20]), category and clean(category), days)
    with common.runtime() as runtime, working(runtime):
        venues = venues_to_scan(runtime, fund, venue_or_all(venue))
        found = runtime.run(scan(runtime, venues, wanted, limit, stored=stored, everything=everything))
    emit(common, found, lambda screen: show_scan(screen, found))
    warn_of_venues(found.venues_down)
    if found.venues_down.keys() >= set(venues):
        raise OddsmithError("no venue could be read")
