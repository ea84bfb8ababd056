"""Running `code` playbooks, and feeding the favourites curve."""

import sys
import zlib
from collections.abc import Collection, Sequence
from contextlib import redirect_stdout
from decimal import Decimal
from functools import lru_cache, partial
from math import isnan
from operator import itemgetter
from typing import TypeVar

import numpy as np

from oddsmith.catalog.scanner import Ranked, Scanner, for_code
from oddsmith.catalog.store import Catalog
from oddsmith.catalog.twins import Outline
from oddsmith.config.playbooks import Playbook
from oddsmith.decide.favourites import Column, Quotes, fit_gamma, is_favourite
from oddsmith.decide.rules import CurveRules
from oddsmith.domain.forecasts import Estimate, Rationale
from oddsmith.domain.markets import venue_of
from oddsmith.domain.refusals import Reason, Refusal
from oddsmith.engine.following import follow
from oddsmith.engine.forecasts import record_forecasts, refused
from oddsmith.engine.functions import Function, PlaybookError, answer_of, probabilities
from oddsmith.engine.funds import Fund, fund_ids
from oddsmith.engine.runtime import Runtime
from oddsmith.engine.shortlist import Shortlist
from oddsmith.ledger.entries import CurveFitted, Sampled
from oddsmith.ledger.views import CURVES, GROUPS, LINKS, MARKETS
from oddsmith.research.job import Finding
from oddsmith.venues.hub import readable

Prices = TypeVar("Prices", float, Column)

_SPARES = 4


class CodeRunner:
    def __init__(
        self, runtime: Runtime, funds: Sequence[Fund], catalogs: Sequence[Catalog], loaded: dict[str, Function]
    ) -> None:
        self._runtime, self._funds, self._loaded = runtime, funds, loaded
        self._scanner = Scanner(catalogs, for_code(runtime.settings.scan), runtime.clock.now())
        self._ranked = self._scanner.ranked()
        self._gammas = {catalog.venue: refit(runtime, catalog.venue) for catalog in catalogs}

    async def run(self, playbook: Playbook, only: Collection[str] | None) -> None:
        """A playbook that breaks is a recorded failure, and the rest of the cycle goes on."""
        try:
            await self._run(playbook, Shortlist(self._runtime, playbook, self._funds, self._scanner, only))
        except PlaybookError as error:
            refusal = Refusal(None, Reason.FORECAST_FAILED, f"{playbook.name}: {error}"[:500])
            self._runtime.ledger.append(*refused([refusal], fund_ids(self._funds, playbook)))

    def sample(self) -> None:
        """Follow a few favourites to settlement, one for each risk group, whether or not they have an edge."""
        most = self._runtime.settings.curve.samples
        for catalog in self._scanner.catalogs:
            ranked, events = _on(catalog.venue, self._ranked), catalog.events
            quotes = self._quotes(catalog.venue, ranked)
            chosen = np.flatnonzero(is_favourite(quotes.yes_bid, quotes.yes_ask, quotes.days, quotes.curve))
            # A hash gives a stable order that has nothing to do with price.
            listings = sorted((ranked[at].listing for at in chosen), key=lambda each: zlib.crc32(each.market.encode()))
            with self._runtime.ledger.write() as writing:
                unknown = (listing for listing in listings if not writing.find(LINKS, listing.event))
                picked = list(
                    {listing.event: listing for _, listing in zip(range(most), unknown, strict=False)}.values()
                )
                follow(self._runtime, writing, [Outline.of_listing(each, events[each.event]) for each in picked])
                for each in picked:
                    if not writing.get(GROUPS, writing.get(MARKETS, each.market).risk_group).sampled:
                        writing.append(
                            Sampled(each.market, Decimal(f"{((each.yes_bid or 0) + (each.yes_ask or 0)) / 2:.5f}"))
                        )

    async def _run(self, playbook: Playbook, shortlist: Shortlist) -> None:
        function, eligible = partial(answer_of, playbook, self._loaded), shortlist.eligible(self._ranked)
        leads, best = self._with_edge(function, eligible), dict[str, Ranked]()
        for each, _ in leads:
            best.setdefault(each.listing.event, each)
        tried = {
            best[event].listing.market: best[event] for event in shortlist.in_turn(best)[: shortlist.wanted * _SPARES]
        }

        # Listings only point the way. The forecast comes from the real book.
        snapshots = readable(await self._runtime.venues.snapshots(tried))
        fresh = [now for key, each in snapshots.items() if (now := self._scanner.requoted(tried[key], each.book))]
        confirmed = leads if fresh == eligible else self._with_edge(function, fresh)
        findings = [
            Finding(Estimate(each.listing.market, Decimal(f"{probability:.6f}")), Rationale())
            for each, probability in confirmed[: shortlist.wanted]
        ]
        if findings:
            record_forecasts(self._runtime, playbook, self._funds, findings, snapshots)

    def _with_edge(self, function: Function, ranked: Sequence[Ranked]) -> list[tuple[Ranked, float]]:
        """The markets that seem to have an edge after fees, with their probabilities, fastest return first."""
        found = []
        for venue in self._gammas:
            if here := _on(venue, ranked):
                with redirect_stdout(sys.stderr):
                    answer = function(self._quotes(venue, here))
                for each, chance in zip(here, probabilities(answer), strict=True):
                    if not isnan(chance) and (daily := _daily_return(each, chance)) > 0:
                        found.append((daily, each, chance))
        found.sort(key=itemgetter(0), reverse=True)
        return [(each, chance) for _, each, chance in found]

    def _quotes(self, venue: str, ranked: Sequence[Ranked]) -> Quotes:
        rows = [(each.listing.yes_bid, each.listing.yes_ask, each.days, each.listing.volume_24h) for each in ranked]
        table = np.array(rows, dtype=np.float64).reshape(-1, 4).T
        markets = np.array([each.listing.market for each in ranked], dtype=np.str_)
        return Quotes.of(markets, table, self._gammas[venue], self._runtime.settings.curve)


def refit(runtime: Runtime, venue: str) -> float:
    """The favourites curve's gamma, from what has settled so far."""
    rules = runtime.settings.curve
    with runtime.ledger.write() as writing:
        curve = writing.find(CURVES, venue)
        if curve is None:
            return rules.prior_gamma
        gamma = _fitted(tuple(curve.samples.items()), rules)
        if gamma != curve.gamma:
            writing.append(CurveFitted(venue, gamma, sum(events for events, _ in curve.samples.values())))
        return gamma


@lru_cache(maxsize=8)
def _fitted(samples: tuple[tuple[Decimal, tuple[int, Decimal]], ...], rules: CurveRules) -> float:
    return fit_gamma({float(mid): (events, float(paid)) for mid, (events, paid) in samples}, rules)


def _daily_return(ranked: Ranked, chance: float) -> float:
    bid, ask, rate = ranked.listing.yes_bid, ranked.listing.yes_ask, ranked.listing.fee_rate
    if not (bid and ask) or rate is None:
        return 0.0
    yes, no = costs(bid, ask, rate)
    return (max(chance / yes, (1 - chance) / no) - 1) / max(ranked.days, 1 / 24)


def costs(yes_bid: Prices, yes_ask: Prices, fee_rate: Prices) -> tuple[Prices, Prices]:
    """Of one YES and one NO, with the fee. Like all listed figures they only screen."""
    no_ask = 1 - yes_bid
    return yes_ask + fee_rate * yes_ask * (1 - yes_ask), no_ask + fee_rate * no_ask * (1 - no_ask)


def _on(venue: str, ranked: Sequence[Ranked]) -> list[Ranked]:
    return [each for each in ranked if venue_of(each.listing.market) == venue]
