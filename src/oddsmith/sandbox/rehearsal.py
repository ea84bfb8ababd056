"""The engine's own runtime, handed the simulated clock and transport."""

import asyncio
import shutil
from collections.abc import Callable, Mapping
from contextlib import closing
from datetime import datetime, timedelta
from decimal import Decimal

import httpx2
import msgspec
from filelock import FileLock, Timeout
from msgspec.structs import replace

from oddsmith.atomic import replace_file
from oddsmith.clock import Clock
from oddsmith.config.environment import load_environment
from oddsmith.config.home import Home
from oddsmith.config.settings import Settings
from oddsmith.engine.cycle import Cycled, cycle
from oddsmith.engine.experiments import SUFFIX
from oddsmith.engine.runtime import Runtime
from oddsmith.errors import OddsmithError
from oddsmith.ledger.database import Database
from oddsmith.ledger.entries import CycleKind
from oddsmith.ledger.store import Ledger
from oddsmith.reports.cycle import leave_report
from oddsmith.research.access import Prices
from oddsmith.sandbox.account import State
from oddsmith.sandbox.app import application, variables
from oddsmith.sandbox.clock import SimulatedClock
from oddsmith.sandbox.exchange import Exchange
from oddsmith.sandbox.forecasters import MODELS
from oddsmith.sandbox.jupiter_exchange import JupiterExchange
from oddsmith.sandbox.jupiter_state import JupiterState
from oddsmith.sandbox.world import START, Skill, World

DEFAULT_SEED = 1
_SKILLS: dict[str, Skill] = {"resolution-reading": "strong", "long-tail-news": "none"}
_PRICES = Prices(input=Decimal(1), output=Decimal(5))
_HARMLESS = ("ODDSMITH_DECISION_PROMPT_PATH", "AGENT_MEMORY_SCOPE", "ASSIGNED_MARKETS", "ODDSMITH_DASHBOARD_TOKEN")
_HALF_A_DAY = 12 * 3600


def skill_of(settings: Settings, playbook: str) -> Skill:
    return (_SKILLS | settings.sandbox.skills).get(SUFFIX.sub("", playbook), "modest")


def stored_seed(home: Home) -> int:
    path = home.state / "seed"
    return int(path.read_text() or DEFAULT_SEED) if path.exists() else DEFAULT_SEED


def begin_anew(home: Home, seed: int) -> None:
    """Forget the simulated history. The real state is in another folder, and is not touched."""
    assert home.simulated
    for command in ("start", "run"):
        try:
            with FileLock(home.state / "locks" / f"{command}.lock", blocking=False):
                pass
        except Timeout:
            raise OddsmithError(f"another `oddsmith {command}` is at work in {home.state}") from None
    shutil.rmtree(home.state)
    home.state.mkdir(parents=True)
    (home.state / "seed").write_text(str(seed))


def simulated_runtime(home: Home, settings: Settings, real: Mapping[str, str] | None = None) -> Runtime:
    """Of the real environment it takes only what names no key and no address."""
    clock, world = SimulatedClock(_resume_at(home)), World(stored_seed(home))
    accounts: dict[str, Exchange | JupiterExchange] = {
        each.account: _exchange(home, world, clock, each.account) for each in settings.funds.values() if each.account
    }
    harmless = (*_HARMLESS, *["TRADING_MODE"] * bool(accounts))
    app = application(world, clock, settings.sandbox.faults, accounts)
    return Runtime(
        home,
        replace(settings, research=replace(settings.research, search="auto", prices=_PRICES)),
        load_environment(
            variables("http://localhost") | {name: value for name, value in (real or {}).items() if name in harmless}
        ),
        clock,
        httpx2.ASGITransport(app),
        model_for=lambda playbook, wanted: wanted if wanted in MODELS else f"sim-{skill_of(settings, playbook)}",
    )


async def live_through(
    runtime: Runtime, days: int, fund: str | None, venue: str | None, each_day: Callable[[], None]
) -> list[Cycled]:
    """A run each day and a monitor pass each night, with a last pass to bring the marks up to date."""

    async def one(kind: CycleKind) -> Cycled:
        done = await cycle(runtime, kind, fund=fund, venue=venue)
        leave_report(runtime, done)
        return done

    cycles = []
    for _ in range(days):
        cycles.append(await one("run"))
        await asyncio.sleep(_HALF_A_DAY)
        cycles.append(await one("monitor"))
        await asyncio.sleep(_HALF_A_DAY)
        each_day()
    return [*cycles, await one("monitor")]


def _exchange(home: Home, world: World, clock: Clock, venue: str) -> Exchange | JupiterExchange:
    """The simulated venue keeps its own books, apart from the ledger, as a real one does."""
    path = home.state / f"{venue}-account.json"
    stored = path.read_bytes() if path.exists() else b"null"

    def save(state: object) -> None:
        replace_file(path, msgspec.json.encode(state))

    if venue == "jupiter":
        return JupiterExchange(
            world, clock, state=msgspec.json.decode(stored, type=JupiterState | None), on_change=save
        )
    return Exchange(world, clock, venue, state=msgspec.json.decode(stored, type=State | None), on_change=save)


def _resume_at(home: Home) -> datetime:
    """Simulated time is kept nowhere but in the ledger, so the two cannot disagree after a kill."""
    with closing(Database(home.ledger, durable=False)) as database, Ledger(database, Clock()).read() as reading:
        last = reading.head().at
    return last + timedelta(seconds=1) if last else START
