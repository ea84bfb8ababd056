"""Sweeping the venues' catalogs."""

import asyncio
from collections.abc import Iterable, Sequence
from datetime import timedelta

from oddsmith.catalog.store import Catalog
from oddsmith.engine.runtime import Runtime


async def sweep(runtime: Runtime, venues: Iterable[str]) -> list[Catalog]:
    """The catalogs of the venues that answered."""
    hub, counts, swept = runtime.venues, dict[str, int](), []

    async def one(venue: str) -> None:
        def count(markets: int) -> None:
            counts[venue] = markets
            runtime.progress("Reading catalogs: " + ", ".join(f"{name} {seen:,}" for name, seen in counts.items()))

        if not hub.resting(venue):
            with hub.guard(venue):
                await runtime.catalogs.sweep(hub.readers[venue], runtime.clock.now(), count)
                swept.append(venue)

    await asyncio.gather(*map(one, venues))
    return runtime.catalogs.stored(sorted(swept))


def recent(runtime: Runtime, venues: Sequence[str], life: timedelta) -> list[Catalog]:
    return [each for each in runtime.catalogs.stored(venues) if abs(runtime.clock.now() - each.swept_at) < life]


async def recent_or_swept(runtime: Runtime, venues: Sequence[str], life: timedelta) -> list[Catalog]:
    kept = recent(runtime, venues, life)
    return kept + await sweep(runtime, [venue for venue in venues if venue not in {each.venue for each in kept}])
