"""Bringing markets into the ledger, each in its risk group."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime

from oddsmith.catalog.twins import Outline, find_twins, likeness
from oddsmith.domain.markets import venue_of
from oddsmith.engine.runtime import Runtime
from oddsmith.ledger.entries import Followed
from oddsmith.ledger.store import Writing
from oddsmith.ledger.views import MARKETS
from oddsmith.venues.protocol import behind


def follow(runtime: Runtime, writing: Writing, outlines: Sequence[Outline], peers: Collection[str] = ()) -> None:
    """A risk group is an event, its twins on other venues, and same-day events on one underlying.

    Twins are looked for in the stored catalogs, and among the outlines and `peers` themselves.
    """
    twins, venues = find_twins(runtime.catalogs.stored(), outlines), {venue_of(each.market) for each in outlines}
    others = list(outlines) if len(venues) > 1 else []
    if len(venues) == 1:  # a twin is on another venue
        own = f"{venues.pop()}:"
        at_home = not peers or (min(peers).startswith(own) and max(peers).startswith(own))
        peers = () if at_home else [market for market in peers if not market.startswith(own)]
    if peers:
        others += [_outline(peer.followed) for peer in writing.some(MARKETS, peers).values()]
    for outline in outlines:
        settles_at = datetime.fromtimestamp(outline.settles_at, UTC) if outline.settles_at else None
        links, known = _relayed(writing, outline), writing.find(MARKETS, outline.market)
        links.update([other.event for other in others if likeness(outline, other)])
        if outline.market in twins:
            links.add(twins[outline.market].event)
        if outline.underlying and settles_at:
            links.add(f"{outline.underlying} {settles_at.date()}")
        if known and known.followed.settles_at == settles_at and links.issubset(known.followed.links):
            continue
        every = tuple(sorted(links.union(known.followed.links if known else ())))
        writing.append(Followed(outline.market, outline.event, outline.question, settles_at, every, outline.category))


def _relayed(writing: Writing, outline: Outline) -> set[str]:
    """A Jupiter market is a Polymarket one by another door, whatever either calls it."""
    market, event = behind(outline.market), behind(outline.event)
    links = {event} if event else set()
    if market and (known := writing.find(MARKETS, market)):
        links.add(known.followed.event)
    return links


def _outline(followed: Followed) -> Outline:
    settles_at = followed.settles_at.timestamp() if followed.settles_at else None
    return Outline(followed.market, followed.event, "", followed.question, "", settles_at)
