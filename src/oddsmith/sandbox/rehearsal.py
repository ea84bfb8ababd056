"""The engine's own runtime, handed the simulated clock and transport."""

import asyncio
import shutil
from collections.abc import Callable
from contextlib import closing
from datetime import datetime, timedelta
from decimal import Decimal

import httpx2
from filelock import FileLock, Timeout
from msgspec.structs import replace

from oddsmith.clock import Clock
from oddsmith.config.environment import load_environment
from oddsmith.config.home import Home
from oddsmith.config.settings import Settings
from oddsmith.engine.cycle import Cycled, cycle
from oddsmith.engine.runtime import Runtime
from oddsmith.errors import OddsmithError
from oddsmith.ledger.database import Database
from oddsmith.ledger.store import Ledger
from oddsmith.research.access import Prices
from oddsmith.sandbox.app import application, variables
from oddsmith.sandbox.clock import SimulatedClock
from oddsmith.sandbox.world import START, Skill, World

DEFAULT_SEED = 1
_SKILLS: dict[str, Skill] = {"resolution-reading": "strong", "long-tail-news": "none"}
_PRICES = Prices(input=Decimal(1), output=Decimal(5))
_HALF_A_DAY = 12 * 3600


def skill_of(settings: Settings, playbook: str) -> Skill:
    return (_SKILLS | settings.sandbox.skills).get(playbook, "modest")


def stored_seed(home: Home) -> int:
    path = home.state / "seed"
    return int(path.read_text() or DEFAULT_SEED) if path.exists() else DEFAULT_SEED


def begin_anew(home: Home, seed: int) -> None:
    """Forget the simulated history. The real state is in another folder, and is not touched."""
    assert home.simulated
    try:
        with FileLock(home.state / "locks" / "run.lock", blocking=False):
            pass
    except Timeout:
        raise OddsmithError(f"another `oddsmith run` is at work in {home.state}") from None
    shutil.rmtree(home.state)
    home.state.mkdir(parents=True)
    (home.state / "seed").write_text(str(seed))


def simulated_runtime(home: Home, settings: Settings) -> Runtime:
    """No variable of the real environment is read, so no key or address can leak in."""
    clock = SimulatedClock(_resume_at(home))
    app = application(World(stored_seed(home)), clock, settings.sandbox.faults)
    return Runtime(
        home,
        replace(settings, research=replace(settings.research, search="auto", prices=_PRICES)),
        load_environment(variables("http://localhost")),
        clock,
        httpx2.ASGITransport(app),
        model_for=lambda playbook: f"sim-{skill_of(settings, playbook)}",
    )


async def live_through(
    runtime: Runtime, days: int, fund: str | None, venue: str | None, each_day: Callable[[], None]
) -> list[Cycled]:
    """A run each day and a monitor pass each night, with a last pass to bring the marks up to date."""
    cycles = []
    for _ in range(days):
        cycles.append(await cycle(runtime, "run", fund=fund, venue=venue))
        await asyncio.sleep(_HALF_A_DAY)
        cycles.append(await cycle(runtime, "monitor", fund=fund, venue=venue))
        await asyncio.sleep(_HALF_A_DAY)
        each_day()
    return [*cycles, await cycle(runtime, "monitor", fund=fund, venue=venue)]


def _resume_at(home: Home) -> datetime:
    """Simulated time is kept nowhere but in the ledger, so the two cannot disagree after a kill."""
    with closing(Database(home.ledger, durable=False)) as database, Ledger(database, Clock()).read() as reading:
        last = reading.head().at
    return last + timedelta(seconds=1) if last else START
