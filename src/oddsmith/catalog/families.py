"""What the markets of one event say about each other. These are leads from listed quotes, not trades."""

from collections.abc import Iterable
from itertools import groupby
from operator import attrgetter

from msgspec import Struct

from oddsmith.catalog.store import Catalog
from oddsmith.venues.protocol import Listing

_QUOTED_RUNG = "open AND ladder IS NOT NULL"
_BASKET_MARGIN = "yes_bid - fee_rate * yes_bid * (1 - yes_bid)"


class Family(Struct, frozen=True):
    event: str
    title: str
    markets: int
    exclusive: bool
    bids: float  # the sum of its YES bids; above 1 in an exclusive event, the prices cannot all be right


class Contradiction(Struct, frozen=True):
    """The harder threshold is bid above the easier one's ask."""

    event: str
    easier: str
    harder: str
    gap: float


def families(catalog: Catalog, events: Iterable[str]) -> list[Family]:
    """Those of the events that have several open markets."""
    found = []
    listings = sorted((listing for listing in catalog.of_events(events) if listing.open), key=attrgetter("event"))
    for event, members in groupby(listings, attrgetter("event")):
        bids, listed = [listing.yes_bid or 0.0 for listing in members], catalog.events[event]
        if len(bids) > 1:
            found.append(Family(event, listed.title, len(bids), bool(listed.exclusive), round(sum(bids), 6)))
    return found


def contradictions(catalog: Catalog) -> list[Contradiction]:
    """The worst pair of each ladder that contradicts itself, worst first."""
    sql = f"SELECT event, ladder, rung, market, yes_bid, yes_ask FROM markets WHERE {_QUOTED_RUNG} ORDER BY 1, 2, 3"
    found = []
    for (event, _), rungs in groupby(catalog.query(sql), lambda row: row[:2]):
        cheapest, worst = (1.0, "", 0.0), Contradiction(event, "", "", 0.0)
        for _, _, rung, market, bid, ask in rungs:
            if bid and bid - cheapest[0] > worst.gap + 1e-9 and rung > cheapest[2]:
                worst = Contradiction(event, cheapest[1], market, round(bid - cheapest[0], 6))
            if ask and ask < cheapest[0]:
                cheapest = (ask, market, rung)
        if worst.gap:
            found.append(worst)
    return sorted(found, key=lambda each: -each.gap)


def basket_leads(catalog: Catalog, max_spread: float, most: int) -> list[list[Listing]]:
    """The legs of exclusive events whose YES bids, less fees, add up to more than 1."""
    leg = "open AND fee_rate IS NOT NULL AND yes_ask - yes_bid BETWEEN 1e-9 AND :max_spread + 1e-9"
    values = {"max_spread": max_spread, "most": most}
    sql = f"""
        SELECT event FROM markets WHERE {leg} AND event IN (SELECT event FROM events WHERE exclusive)
        GROUP BY event HAVING sum({_BASKET_MARGIN}) > 1
        ORDER BY (sum({_BASKET_MARGIN}) - 1) / count(*) DESC LIMIT :most
    """
    events = [event for (event,) in catalog.query(sql, values)]
    return [catalog.listings(f"event = :event AND {leg}", values | {"event": event}) for event in events]
