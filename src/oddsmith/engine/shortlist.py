"""Which events a playbook looks at in this cycle."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime, timedelta

from oddsmith.catalog.families import contradictions, overbids
from oddsmith.catalog.scanner import Ranked, Scanner, across_windows
from oddsmith.catalog.twins import Outline, find_twins
from oddsmith.config.playbooks import Playbook, Universe
from oddsmith.decide.standing import Rank
from oddsmith.domain.markets import venue_of
from oddsmith.engine.funds import Fund, fund_ids
from oddsmith.engine.runtime import Runtime
from oddsmith.ledger.entries import Followed
from oddsmith.ledger.standings import version_standing
from oddsmith.ledger.views import CYCLES, FUNDS, LAST_CYCLE, MARKETS, VERSIONS, MarketRecord
from oddsmith.venues.protocol import EventListing, Listing

_RELATED_POOL = 1500  # the best-ranked markets, among which families and twins are sought
_FIRST_TRUST, _MOST_PACE = 0.25, 2  # research follows trust, from half its usual amount to twice
_SPARES = 3  # events tried for each one wanted, since real books fail some


class Shortlist:
    """What one playbook has done lately, and so what it should do next."""

    def __init__(
        self,
        runtime: Runtime,
        playbook: Playbook,
        funds: Sequence[Fund],
        scanner: Scanner,
        only: Collection[str] | None = None,
    ) -> None:
        self._runtime, self._scanner, self.universe = runtime, scanner, playbook.spec.universe
        self._catalogs = {each.venue: each for each in scanner.catalogs if fund_ids(funds, playbook, each.venue)}
        with runtime.ledger.read() as reading:
            records = reading.live(MARKETS) if only is None else reading.some(MARKETS, only)
            listed = [each for each in records.values() if not each.settled and self._lists(each.followed)]
            tally = reading.get(VERSIONS, playbook.version).tally
            self._held: set[str] = set()
            for fund in fund_ids(funds, playbook) if listed else ():
                positions = reading.get(FUNDS, fund).portfolio.positions
                for each in listed:
                    held = positions.get(each.followed.market)
                    if held and not held.to_settlement and playbook.name in held.playbooks:
                        self._held.add(each.followed.event)
        self._seen = {each.followed.event for each in listed if playbook.version in each.forecast_by}
        self._recent = {event for event, at in revisits(playbook, funds, listed).items() if at > runtime.clock.now()}
        self._full = tally.events - tally.settled_events >= self.universe.open_events
        self.wanted = places(runtime, playbook, self.universe.events)

    def _lists(self, followed: Followed) -> bool:
        catalog = self._catalogs.get(venue_of(followed.market))
        return catalog is not None and followed.event in catalog.events

    def event(self, listing: Listing) -> EventListing:
        return self._catalogs[venue_of(listing.market)].events[listing.event]

    def eligible(self, ranked: Sequence[Ranked]) -> list[Ranked]:
        if not self.wanted:
            return []
        events = {each.listing.event for each in ranked} - self._recent
        if self._full:
            events &= self._seen
        fitting = {
            name
            for catalog in self._catalogs.values()
            for name in events & catalog.events.keys()
            if _in_categories(self.universe, catalog.events[name])
        }
        held = events & self._held
        return [
            each
            for each in ranked
            if (event := each.listing.event) in held or (event in fitting and _is_quiet(self.universe, each.listing))
        ]

    def in_turn(self, events: Iterable[str]) -> list[str]:
        """Holdings are revisited in up to a third of the places. New events take the rest: only they earn evidence."""
        events = list(dict.fromkeys(events))
        held = [event for event in events if event in self._held][: math.ceil(self.wanted / 3)]
        return list(dict.fromkeys([*held, *sorted(events, key=self._seen.__contains__)]))

    async def for_research(self, ranked: Sequence[Ranked]) -> list[list[Listing]]:
        """The markets of each chosen event, all with real books that pass."""
        eligible = self.eligible(ranked)
        order = [each.listing for each in across_windows(eligible, 1)]
        events = self.in_turn(listing.event for listing in (self._related(order) if self.universe.related else order))
        order_of = {event: place for place, event in enumerate(events[: self.wanted * _SPARES])}
        tried = defaultdict(list)
        for each in sorted((each for each in eligible if each.listing.event in order_of), key=_most_uncertain):
            tried[each.listing.event].append(each)
        pool = [each for event in order_of for each in tried[event][: 2 * self.universe.markets_per_event]]
        chosen = defaultdict(list)
        for candidate in (
            await self._scanner.confirm(
                pool, self._runtime.venues, self.wanted, per_event=self.universe.markets_per_event
            )
        )[0]:
            chosen[candidate.ranked.listing.event].append(candidate.ranked.listing)
        return list(chosen.values())

    def _related(self, order: list[Listing]) -> list[Listing]:
        pool = order[:_RELATED_POOL]
        gaps: dict[str, float] = {}
        for catalog in self._catalogs.values():
            gaps |= overbids(catalog, {listing.event for listing in pool})
            gaps |= {each.event: each.gap for each in reversed(contradictions(catalog))}
        twins = find_twins(self._scanner.catalogs, (Outline.of_listing(each, self.event(each)) for each in pool))
        for listing in pool:
            if twin := twins.get(listing.market):
                gaps[listing.event] = max(gaps.get(listing.event, 0.0), _apart(listing, twin))
        related = (each for each in order if each.event in gaps or each.event in self._held)
        return sorted(related, key=lambda listing: -gaps.get(listing.event, 0.0))


def revisits(playbook: Playbook, funds: Sequence[Fund], records: Iterable[MarketRecord]) -> dict[str, datetime]:
    """When the playbook may next look at each event where a forecast of its own still stands."""
    found: dict[str, datetime] = {}
    for record in records:
        for forecast in record.forecasts:
            if forecast.version == playbook.version and not set(fund_ids(funds, playbook)).isdisjoint(forecast.funds):
                due = forecast.at + timedelta(hours=playbook.spec.universe.revisit_hours)
                found[record.followed.event] = max(due, found.get(record.followed.event, due))
    return found


def places(runtime: Runtime, playbook: Playbook, usual: int) -> int:
    """A playbook's pieces of research in this cycle. A share of less than one comes as one every few cycles."""
    if playbook.spec.method == "code":  # it costs nothing to run
        return usual
    rules = runtime.settings.standing
    with runtime.ledger.read() as reading:
        standing = version_standing(reading, playbook.version, rules)
    pace, number = float(usual), run_number(runtime)
    if playbook.models and standing.status is Rank.FROZEN:
        pace *= rules.frozen_research_share
    elif playbook.spec.method == "solo":
        pace *= min(_MOST_PACE, max(1 / _MOST_PACE, round(standing.trust / _FIRST_TRUST, 1)))
    return math.floor(pace * number) - math.floor(pace * (number - 1))


def run_number(runtime: Runtime) -> int:
    with runtime.ledger.read() as reading:
        last_run = reading.find(LAST_CYCLE, "run")
        return reading.get(CYCLES, last_run).number if last_run else 1


def fits(universe: Universe, listing: Listing, event: EventListing) -> bool:
    return _is_quiet(universe, listing) and _in_categories(universe, event)


def _is_quiet(universe: Universe, listing: Listing) -> bool:
    return universe.max_volume_24h is None or listing.volume_24h <= universe.max_volume_24h


def _in_categories(universe: Universe, event: EventListing) -> bool:
    if universe.categories and not _is_among(universe.categories, event):
        return False
    return not (universe.excluded_categories and _is_among(universe.excluded_categories, event))


def _is_among(categories: tuple[str, ...], event: EventListing) -> bool:
    return any(f"|{category.lower()}|" in event.tags for category in categories)


def _most_uncertain(ranked: Ranked) -> float:
    return abs((ranked.listing.yes_bid or 0) + (ranked.listing.yes_ask or 1) - 1)


def _apart(first: Listing, second: Listing) -> float:
    """How far one's bid stands above the other's ask."""
    return max(0.0, (first.yes_bid or 0) - (second.yes_ask or 1), (second.yes_bid or 0) - (first.yes_ask or 1))
