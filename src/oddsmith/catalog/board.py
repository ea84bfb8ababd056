"""The opportunity board: a few varied markets to start an analyst off. It is drawn from listings, not from books."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import product, tee
from operator import itemgetter

from msgspec import Struct

from oddsmith.catalog.board_rules import HALVES, WEIGHTS, BoardRules
from oddsmith.catalog.discovery import chosen
from oddsmith.catalog.scanner import DEPTH, PASSES, SCORE, in_turns, sql_values, window_of
from oddsmith.catalog.search import Row, Search, row_of
from oddsmith.catalog.store import Catalog
from oddsmith.decide.rules import ScanRules
from oddsmith.venues.protocol import EventListing, Listing

__all__ = ["BoardRules", "Place", "board"]

_GENERALIST = f"""(
    :depth_weight * coalesce(1 - :half_depth / (:half_depth + {DEPTH}), 0.5)
    + :volume_weight * CASE WHEN volume_listed THEN volume_24h / (:half_volume + volume_24h) ELSE 0.5 END
    + :uncertainty_weight * (yes_bid + yes_ask) * (2 - yes_bid - yes_ask)
) / (:depth_weight + :volume_weight + :uncertainty_weight)"""

_USUALLY_ENOUGH = 2000  # of a catalog's best markets, to fill a board

_Lead = tuple[float, int, str, str, float, Catalog]  # score, row, market, event, settles_at


class Place(Struct, frozen=True, omit_defaults=True):
    row: Row
    score: float
    family: int | None = None  # for a scout, the open markets of the event that it stands for


def board(
    catalogs: Sequence[Catalog],
    scan_rules: ScanRules,
    rules: BoardRules,
    now: datetime,
    *,
    exclude: Container[str] = (),
    search: Search | None = None,
    admits: Callable[[Listing, EventListing], bool] | None = None,
) -> list[Place]:
    """Ranked markets and then scouts, best first. `exclude` holds markets or events; a search's sort is not used."""
    leads = _leads(catalogs, scan_rules, rules, now, search)
    picks = _Picks(rules, now, exclude, admits)
    passes = list(product((rules.per_category, rules.markets), (True, False)))
    for offered, (per_category, scouting) in zip(tee(leads, len(passes)), passes, strict=True):
        picks.fill(offered, per_category, scouting=scouting)
    return sorted(picks.places.values(), key=lambda place: (place.family is not None, -place.score))


class _Picks:
    def __init__(
        self,
        rules: BoardRules,
        now: datetime,
        exclude: Container[str],
        admits: Callable[[Listing, EventListing], bool] | None,
    ) -> None:
        self.places: dict[str, Place] = {}
        self._rules, self._now, self._exclude, self._admits = rules, now, exclude, admits
        self._events, self._categories = Counter[str](), Counter[str]()
        self._scouted, self._refused = set[str](), set[str]()
        self._scouts = round(rules.markets * rules.scout_share)

    def fill(self, leads: Iterable[_Lead], per_category: int, *, scouting: bool) -> None:
        rules, per_event = self._rules, 1 if scouting else self._rules.per_event
        for score, row, market, event, _, catalog in leads:
            if len(self.places) >= rules.markets or (scouting and len(self._scouted) >= self._scouts):
                return
            if self._events.get(event, 0) >= per_event or event in self._scouted or not self._free(market, event):
                continue
            category, family = catalog.events[event].category.casefold(), catalog.sizes[event] if scouting else None
            if self._categories[category] >= per_category or (family and family < rules.least_family):
                continue
            listing = catalog.at_rows([row])[row]
            if self._admits and not self._admits(listing, catalog.events[event]):
                self._refused.add(market)
                continue
            self.places[market] = Place(row_of(catalog, listing, self._now), round(score, 6), family)
            self._events[event] += 1
            self._categories[category] += 1
            if scouting:
                self._scouted.add(event)

    def _free(self, market: str, event: str) -> bool:
        return not (
            market in self.places or market in self._refused or market in self._exclude or event in self._exclude
        )


def _leads(
    catalogs: Sequence[Catalog], scan_rules: ScanRules, rules: BoardRules, now: datetime, search: Search | None
) -> Iterator[_Lead]:
    """Every market that passes, in the order in which places are offered."""
    values = sql_values(scan_rules, now) | {name: float(getattr(rules, name)) for name in (*WEIGHTS, *HALVES)}
    score = SCORE if rules.variant == "quiet" else _GENERALIST
    sql = f"SELECT {score}, rowid, market, event, settles_at FROM markets WHERE {PASSES} ORDER BY 1 DESC, 2"
    masks = None if search is None else dict(chosen(catalogs, search, now, scan_rules, passing=False))
    # The quiet board needs them all, to find the best of each window.
    parts = ("",) if rules.variant == "quiet" else (f"LIMIT {_USUALLY_ENOUGH}", f"LIMIT -1 OFFSET {_USUALLY_ENOUGH}")

    def best_first(catalog: Catalog) -> Iterator[_Lead]:
        for part in parts:
            for worth, row, market, event, settles_at in catalog.query(f"{sql} {part}", values):
                if masks is None or masks[catalog][row - 1]:
                    yield worth, row, market, event, settles_at, catalog

    wanted = sorted(catalogs if masks is None else masks, key=lambda each: each.venue)
    leads = heapq.merge(*map(best_first, wanted), key=itemgetter(0), reverse=True)
    if rules.variant == "generalist":
        return iter(leads)
    windows, at = defaultdict[int, list[_Lead]](list), now.timestamp()
    for lead in leads:
        windows[window_of((lead[4] - at) / 86400, scan_rules)].append(lead)
    return in_turns(windows)
