"""Searching the catalog."""

import re
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter, validators

from oddsmith.cli.options import DEFAULTS, Common, Flag, VenueName, number, venue_or_all
from oddsmith.errors import InputError, OddsmithError

if TYPE_CHECKING:
    from oddsmith.catalog.search import Search

Text = str | None
_SORTS = "relevance, volume, movement, expiry, spread, depth, interest or score"


@Parameter(name="*", group="Catalog filters; each drops the markets that do not list its figure")
@dataclass(frozen=True, kw_only=True)
class Filters:
    search: Annotated[Text, Parameter(help="Words that must all be in the question, event title, id or tags.")] = None
    category: Annotated[Text, Parameter(help="A category, as --facets lists them.")] = None
    tag: Annotated[Text, Parameter(help="A tag, as --facets lists them.")] = None
    event: Annotated[Text, Parameter(help="An event's id.")] = None
    series: Annotated[Text, Parameter(help="A series, as --facets lists them.")] = None
    min_volume: Annotated[Text, Parameter(help="Least traded in 24 hours.")] = None
    max_volume: Annotated[Text, Parameter(help="Most traded in 24 hours.")] = None
    min_move: Annotated[Text, Parameter(help="Least change of price in 24 hours, up or down, such as 0.05.")] = None
    max_spread: Annotated[Text, Parameter(help="Widest gap between bid and ask, such as 0.02.")] = None
    min_depth: Annotated[Text, Parameter(help="Least dollars at the best price, of YES and of NO (Kalshi).")] = None
    min_interest: Annotated[Text, Parameter(help="Least open interest, in contracts (Kalshi).")] = None
    min_price: Annotated[Text, Parameter(help="Lowest YES mid, from 0 to 1.")] = None
    max_price: Annotated[Text, Parameter(help="Highest YES mid, from 0 to 1.")] = None
    min_days: Annotated[Text, Parameter(help="Fewest days to settlement.")] = None
    max_days: Annotated[Text, Parameter(help="Most days to settlement.")] = None
    max_age_minutes: Annotated[Text, Parameter(help="With --stored, leave out older catalogs.")] = None

    def as_search(self, sort: str | None) -> "Search":
        from oddsmith.catalog.search import RANGES, Search

        given: dict[str, Any] = {name: text for name, text in asdict(self).items() if text is not None}
        for name in given.keys() & RANGES:
            given[name] = float(number(_option(name), given[name], high=RANGES[name]))
        given |= {"text": given.pop("search", ""), "sort": sort and sort.strip().lower()}
        try:
            return Search(**given)
        except ValueError as error:
            message = re.sub(r"^\w+|\bmax_\w+(?= \()", lambda name: _option(name[0]), str(error))
            raise InputError(message) from error


NO_FILTERS = Filters()


def scan(
    *,
    sort: Annotated[Text, Parameter(help=f"By {_SORTS}. Otherwise the best of each horizon window.")] = None,
    limit: Annotated[int, Parameter(help="How many to list.", validator=validators.Number(gte=1, lte=5000))] = 50,
    offset: Annotated[
        int, Parameter(help="Where to go on from, as the last page said.", validator=validators.Number(gte=0))
    ] = 0,
    facets: Annotated[Flag, Parameter(help="Count the matches by venue, category, tag, series and horizon.")] = False,
    everything: Annotated[Flag, Parameter(name="--all", help="Include price bets and games in play.")] = False,
    stored: Annotated[Flag, Parameter(help="Use the last catalog; only books are read afresh.")] = False,
    fund: Annotated[str | None, Parameter(help="Only this fund's venues.")] = None,
    venue: VenueName = None,
    filters: Filters = NO_FILTERS,
    common: Common = DEFAULTS,
) -> None:
    """Read the venues' catalogs and rank the markets worth a look."""
    from oddsmith.cli.output import emit, warn_of_venues, working
    from oddsmith.cli.scan_views import show_scan
    from oddsmith.reports.scan import scan, venues_to_scan

    wanted = filters.as_search(sort)
    with common.runtime() as runtime, working(runtime):
        venues = venues_to_scan(runtime, fund, venue_or_all(venue))
        found = runtime.run(
            scan(
                runtime, venues, wanted, limit, stored=stored, everything=everything, offset=offset, with_facets=facets
            )
        )
    emit(common, found, lambda screen: show_scan(screen, found, wanted.sort))
    warn_of_venues(found.venues_down)
    if found.venues_down.keys() >= set(venues):
        raise OddsmithError("no venue could be read")


def _option(field: str) -> str:
    return "--search" if field == "text" else f"--{field.replace('_', '-')}"
