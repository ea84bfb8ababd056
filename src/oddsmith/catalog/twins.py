"""Likely twins: the same question on another venue.

They are matched on wording and dates alone, so they are never verified: their rules may differ in ways that decide
the result. The engine uses them only to be more careful (one risk group) and to point research at them.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple, Self

from oddsmith.catalog.store import Catalog
from oddsmith.domain.markets import Market, venue_of
from oddsmith.venues.protocol import VENUES, EventListing, Listing

_MOST_DAYS_APART = 3
_EVENTS_TRIED = 4
_TOKEN = re.compile(r"(\d[\d,]*(?:\.\d+)?)(?:([kmb])\b|st\b|nd\b|rd\b|th\b)?|([^\W\d]{2,})")
_YEAR = re.compile(r"20\d\d")
_FILLER = frozenset("an and at be by for in is it of on or than the to vs what which who will yes".split())
_MONTHS = "january february march april june july august september october november december"
_SAME = {month: month[:3] for month in _MONTHS.split()} | {"sept": "sep"}
_SAME |= dict.fromkeys(("over", "greater", "higher", "more", "least"), "above")
_SAME |= dict.fromkeys(("under", "lower", "less", "fewer", "most"), "below")


class Outline(NamedTuple):
    """As much of a market as it takes to place it among the others."""

    market: str
    event: str
    event_title: str
    question: str
    underlying: str
    settles_at: float | None
    category: str = ""

    @classmethod
    def of_market(cls, market: Market) -> Self:
        settles_at = market.settles_at.timestamp() if market.settles_at else None
        return cls(
            market.id, market.event, market.event_title, market.question, market.underlying, settles_at, market.category
        )

    @classmethod
    def of_listing(cls, listing: Listing, event: EventListing) -> Self:
        return cls(
            listing.market,
            event.event,
            event.title,
            listing.question,
            event.underlying,
            listing.settles_at,
            event.category,
        )


def likeness(first: Outline, second: Outline) -> float:
    """The share of words that two questions have in common, or 0 if they cannot be twins."""
    if venue_of(first.market) == venue_of(second.market) or first.settles_at is None or second.settles_at is None:
        return 0.0
    if abs(first.settles_at - second.settles_at) > _MOST_DAYS_APART * 86400:
        return 0.0
    ours, theirs = _words(first.question), _words(second.question)
    differing = ours ^ theirs
    if {"above", "below"} <= differing or any(word[0].isdigit() for word in differing):
        return 0.0
    shared = len(ours & theirs) / (len(ours | theirs) or 1)
    # When each has a word that the other lacks, that word is often the city or the candidate.
    return shared if shared >= (0.5 if ours <= theirs or theirs <= ours else 0.75) else 0.0


def find_twins(catalogs: Sequence[Catalog], outlines: Iterable[Outline]) -> dict[str, Listing]:
    """The likeliest twin of each market that has one."""
    outlines = list(outlines)
    found: dict[str, Listing] = {}
    for catalog in catalogs:
        foreign = [outline for outline in outlines if venue_of(outline.market) != catalog.venue]
        if not foreign:
            continue
        similar = {title: _similar_events(catalog, title) for title in {each.event_title for each in foreign}}
        by_event = defaultdict(list)
        for listing in catalog.of_events({event for some in similar.values() for event in some}):
            by_event[listing.event].append((listing, Outline.of_listing(listing, catalog.events[listing.event])))
        for outline in foreign:
            others = (pair for event in similar[outline.event_title] for pair in by_event[event])
            scored = [(score, listing) for listing, other in others if (score := likeness(outline, other))]
            if scored:
                found[outline.market] = max(scored, key=lambda pair: pair[0])[1]
    return found


def _similar_events(catalog: Catalog, title: str) -> list[str]:
    words, index = sorted(_words(title)), _events_by_word(catalog, catalog.sweep)
    shared = Counter(chain.from_iterable(index.get(word, ()) for word in words))
    return [event for event, count in shared.most_common(_EVENTS_TRIED) if 3 * count >= len(words)]


@lru_cache(maxsize=len(VENUES))
def _events_by_word(catalog: Catalog, _sweep: str) -> dict[str, list[str]]:
    index = defaultdict(list)
    for event in catalog.events.values():
        for word in _words(event.title):
            index[word].append(event.event)
    return index


@lru_cache(maxsize=4096)
def _words(text: str) -> frozenset[str]:
    """Words and numbers, with the spellings that venues differ on made equal. Dates are compared apart from years."""
    words = set()
    for number, scale, word in _TOKEN.findall(text.lower()):
        if number and not _YEAR.fullmatch(number.rstrip(",")):
            words.add(f"{float(number.replace(',', '')) * 1000 ** ' kmb'.index(scale or ' '):.10g}")
        elif word and word not in _FILLER:
            words.add(_SAME.get(word) or word.removesuffix("s"))
    return frozenset(words)
