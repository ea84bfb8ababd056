"""What the markets of one event say about each other. These are leads from listed quotes, not trades."""

import json
from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import attrgetter

from msgspec import Struct

from oddsmith.catalog.store import Catalog
from oddsmith.venues.protocol import EventListing, Listing

_QUOTED_RUNG = "open AND ladder IS NOT NULL"
_BASKET_MARGIN = "yes_bid - fee_rate * yes_bid * (1 - yes_bid)"


class Family(Struct, frozen=True):
    event: str
    title: str
    markets: int
    exclusive: bool
    bids: float  # the sum of its YES bids; above 1 in an exclusive event, the prices cannot all be right
    asks: float | None  # None unless every market has one


class Contradiction(Struct, frozen=True):
    """The harder threshold is bid above the easier one's ask."""

    event: str
    easier: str
    harder: str
    gap: float


def families(catalog: Catalog, events: Iterable[str]) -> list[Family]:
    """Those of the events that have several open markets."""
    listings = sorted((listing for listing in catalog.of_events(events) if listing.open), key=attrgetter("event"))
    found = (summed(catalog.events[event], list(members)) for event, members in groupby(listings, attrgetter("event")))
    return [family for family in found if family.markets > 1]


def overbids(catalog: Catalog, events: Iterable[str]) -> dict[str, float]:
    """For those that are families: how far an exclusive one's YES bids add up past 1."""
    sql = """
        SELECT event, round(total(yes_bid), 6) - 1 FROM markets
        WHERE open AND event IN (SELECT value FROM json_each(:events)) GROUP BY event HAVING count(*) > 1
    """
    rows = catalog.query(sql, {"events": json.dumps(list(events))})
    return {event: max(0.0, over) if catalog.events[event].exclusive else 0.0 for event, over in rows}


def summed(event: EventListing, members: Sequence[Listing]) -> Family:
    asks = [listing.yes_ask for listing in members if listing.yes_ask]
    return Family(
        event=event.event,
        title=event.title,
        markets=len(members),
        exclusive=bool(event.exclusive),
        bids=round(sum(listing.yes_bid or 0.0 for listing in members), 6),
        asks=round(sum(asks), 6) if asks and len(asks) == len(members) else None,
    )


def contradictions(catalog: Catalog, event: str | None = None) -> list[Contradiction]:
    """The worst pair of each ladder that contradicts itself, worst first."""
    where = _QUOTED_RUNG if event is None else f"event = :event AND {_QUOTED_RUNG}"
    sql = f"SELECT event, ladder, rung, market, yes_bid, yes_ask FROM markets WHERE {where} ORDER BY 1, 2, 3"
    found = []
    for (name, _), rungs in groupby(catalog.query(sql, {"event": event}), lambda row: row[:2]):
        cheapest, worst = (1.0, "", 0.0), Contradiction(name, "", "", 0.0)
        for _, _, rung, market, bid, ask in rungs:
            if bid and bid - cheapest[0] > worst.gap + 1e-9 and rung > cheapest[2]:
                worst = Contradiction(name, cheapest[1], market, round(bid - cheapest[0], 6))
            if ask and ask < cheapest[0]:
                cheapest = (ask, market, rung)
        if worst.gap:
            found.append(worst)
    return sorted(found, key=lambda each: -each.gap)


def basket_leads(catalog: Catalog, max_spread: float, most: int) -> list[list[Listing]]:
    """The legs of exclusive events whose YES bids, less fees, add up to more than 1."""
    leg = "open AND fee_rate IS NOT NULL AND yes_ask - yes_bid BETWEEN 1e-9 AND :max_spread + 1e-9"
    exclusive = [event for event, each in catalog.events.items() if each.exclusive]
    values = {"max_spread": max_spread, "most": most}
    sql = f"""
        SELECT event FROM markets WHERE {leg} AND event IN (SELECT value FROM json_each(:exclusive))
        GROUP BY event HAVING sum({_BASKET_MARGIN}) > 1
        ORDER BY (sum({_BASKET_MARGIN}) - 1) / count(*) DESC LIMIT :most
    """
    events = [event for (event,) in catalog.query(sql, values | {"exclusive": json.dumps(exclusive)})]
    return [catalog.listings(f"event = :event AND {leg}", values | {"event": event}) for event in events]
