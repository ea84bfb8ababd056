import asyncio
from datetime import timedelta

from oddsmith.sandbox.clock import SimulatedClock
from oddsmith.sandbox.world import START


def test_timers_still_fire_after_years():
    async def wait():
        for _ in range(3000):
            await asyncio.sleep(86_400)

    clock = SimulatedClock(START)
    clock.run(wait())
    assert clock.now() == START + timedelta(days=3000)
