"""Searching the stored catalogs. Nothing here asks a venue, so every price is as old as its sweep.

`rules` are the scanner's. With `passing`, only markets that pass its verdict are covered; without, all open ones.
"""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime

import numpy as np
from msgspec import Struct

from oddsmith.catalog.families import Contradiction, Family, contradictions, summed
from oddsmith.catalog.index import Mask, Numbers, folded
from oddsmith.catalog.scanner import sql_values, window_name
from oddsmith.catalog.search import Facets, Row, Search, age_minutes, row_of
from oddsmith.catalog.store import Catalog
from oddsmith.decide.rules import ScanRules
from oddsmith.errors import InputError

__all__ = ["Facets", "FamilyDetails", "Found", "Row", "Search", "chosen", "discover", "facets", "family", "matches"]

MOST_ROWS = 500
_MARGIN = 1e-9  # absorbs float error


class Found(Struct, frozen=True):
    rows: list[Row]
    total: int
    next_offset: int | None  # None when no more follow


class FamilyDetails(Struct, frozen=True):
    summary: Family  # of all the event's open markets, however many rows are shown
    rows: list[Row]
    contradictions: list[Contradiction]


def discover(
    catalogs: Sequence[Catalog],
    search: Search,
    now: datetime,
    rules: ScanRules,
    *,
    passing: bool = True,
    offset: int = 0,
    limit: int = 20,
) -> Found:
    _require_count("limit", limit)
    if offset < 0:
        raise InputError(f"offset must be 0 or more, not {offset}")
    total, first = matches(catalogs, search, now, rules, passing=passing, most=offset + limit)
    page = first[offset:]
    listings = {each: each.at_rows(row for catalog, row in page if catalog is each) for each in catalogs}
    rows = [row_of(catalog, listings[catalog][row], now) for catalog, row in page]
    return Found(rows, total, offset + limit if offset + limit < total else None)


def matches(
    catalogs: Sequence[Catalog], search: Search, now: datetime, rules: ScanRules, *, passing: bool, most: int | None
) -> tuple[int, list[tuple[Catalog, int]]]:
    """How many match, and the catalog and row of the first `most`. Ties go by venue and then by row, so pages agree."""
    total, found = 0, list[tuple[float, str, int, Catalog]]()
    for catalog, mask in chosen(catalogs, search, now, rules, passing=passing):
        places = np.flatnonzero(mask)
        keys = np.nan_to_num(_sort_keys(catalog, search, now, rules)[places], nan=np.inf)
        total += len(places)
        if most is not None and most < len(keys):
            near = keys <= np.partition(keys, most)[most]
            places, keys = places[near], keys[near]
        order = np.argsort(keys, kind="stable")[:most]
        pairs = zip(keys[order].tolist(), places[order].tolist(), strict=True)
        found += [(key, catalog.venue, place + 1, catalog) for key, place in pairs]
    return total, [(catalog, row) for _, _, row, catalog in sorted(found)[:most]]


def facets(
    catalogs: Sequence[Catalog],
    search: Search,
    now: datetime,
    rules: ScanRules,
    *,
    passing: bool = True,
    most: int = 15,
) -> Facets:
    _require_count("most", most)
    venues, windows = Counter[str](), Counter[str]()
    labels = {kind: Counter[str]() for kind in ("category", "tag", "series")}
    spellings = {kind: dict[str, str]() for kind in labels}
    edges = now.timestamp() + 3600 * np.array(rules.window_hours)
    for catalog, mask in chosen(catalogs, search, now, rules, passing=passing):
        venues[catalog.venue] = int(mask.sum())
        for kind, counts in labels.items():
            for name, count in catalog.index.counts(kind, mask):
                counts[spellings[kind].setdefault(folded(name), name)] += count
        settles_at = catalog.index.numbers["settles_at"][mask]
        within = [np.count_nonzero(settles_at < edges[0]), *(np.count_nonzero(settles_at <= e) for e in edges[1:])]
        for window, count in enumerate(np.diff(within).tolist()):
            windows[window_name(window, rules)] += count
    windows["other"] = venues.total() - windows.total()
    categories, tags, series = (_most(counts, most) for counts in labels.values())
    return Facets(venues.total(), dict(+venues), categories, tags, series, dict(+windows))


def family(catalogs: Sequence[Catalog], event: str, now: datetime, *, most: int = 40) -> FamilyDetails | None:
    """An event's open markets, or None if it has none. The likeliest `most` are shown, each ladder in its order."""
    _require_count("most", most)
    for catalog in catalogs:
        for name in catalog.index.named("event", *_event_names(catalog, event)):
            if members := catalog.listings("open AND event = :event", {"event": name}):
                shown = sorted(members, key=lambda each: -(each.yes_bid or 0))[:most]
                shown.sort(key=lambda each: (each.ladder or "", each.rung or 0))
                rows = [row_of(catalog, listing, now) for listing in shown]
                return FamilyDetails(summed(catalog.events[name], members), rows, contradictions(catalog, name)[:most])
    return None


def chosen(
    catalogs: Sequence[Catalog], search: Search, now: datetime, rules: ScanRules, *, passing: bool
) -> Iterator[tuple[Catalog, Mask]]:
    """Which markets of each catalog match."""
    for catalog in catalogs:
        too_old = search.max_age_minutes is not None and age_minutes(catalog, now) > search.max_age_minutes
        if too_old or folded(search.venue) not in ("", catalog.venue):
            continue
        index = catalog.index
        start = index.passing(catalog, sql_values(rules, now)) if passing else index.numbers["open"] > 0
        yield catalog, np.logical_and.reduce([start, *_tests(catalog, search, now)])


def _tests(catalog: Catalog, search: Search, now: datetime) -> Iterator[Mask]:
    index = catalog.index
    if search.text.strip():
        yield index.holding(search.text)
    if search.event.strip():
        yield index.labelled("event", *_event_names(catalog, search.event))
    for kind, name in (("category", search.category), ("tag", search.tag), ("series", search.series)):
        if name.strip():
            yield index.labelled(kind, name)
    columns = index.numbers | {"days": _days(catalog, now)}
    bounds = {
        "volume": (search.min_volume, search.max_volume),
        "movement": (search.min_move, None),
        "spread": (None, search.max_spread),
        "depth": (search.min_depth, None),
        "interest": (search.min_interest, None),
        "price": (search.min_price, search.max_price),
        "days": (search.min_days, search.max_days),
    }
    for name, (least, most) in bounds.items():
        if least is not None:
            yield columns[name] >= least - _MARGIN
        if most is not None:
            yield columns[name] <= most + _MARGIN


def _sort_keys(catalog: Catalog, search: Search, now: datetime, rules: ScanRules) -> Numbers:
    """Least first."""
    numbers = catalog.index.numbers
    match search.sort:
        case None | "relevance" if search.text.strip():
            # Unlike BM25, this means the same in every venue's catalog.
            return -1 / (1 + numbers["length"]) - catalog.index.holding(search.text, in_question=True)
        case None | "relevance":
            return -numbers["volume"]
        case "expiry":
            return numbers["settles_at"]
        case "spread":
            return numbers["spread"]
        case "score":
            attention = 1 / (1 + np.log10(1 + np.nan_to_num(numbers["volume"]) / rules.attention_volume))
            score: Numbers = attention / np.maximum(_days(catalog, now), rules.least_days)
            return -score
        case largest_first:
            return -numbers[largest_first]


def _days(catalog: Catalog, now: datetime) -> Numbers:
    return (catalog.index.numbers["settles_at"] - now.timestamp()) / 86400


def _event_names(catalog: Catalog, event: str) -> tuple[str, str]:
    return event, f"{catalog.venue}:{event.strip()}"


def _most(counts: Counter[str], most: int) -> dict[str, int]:
    return dict(heapq.nsmallest(most, counts.items(), key=lambda pair: (-pair[1], pair[0])))


def _require_count(name: str, count: int) -> None:
    if not 1 <= count <= MOST_ROWS:
        raise InputError(f"{name} must be from 1 to {MOST_ROWS}, not {count}")
