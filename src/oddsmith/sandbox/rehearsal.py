"""The engine's own runtime, handed the simulated clock and transport."""

import asyncio
import random
import shutil
from collections.abc import Callable, Mapping
from contextlib import closing
from datetime import datetime, timedelta
from decimal import Decimal
from typing import TypeVar

import httpx2
import msgspec
from msgspec.structs import replace

from oddsmith.atomic import replace_file
from oddsmith.clock import Clock
from oddsmith.config.environment import load_environment
from oddsmith.config.home import Home
from oddsmith.config.settings import Settings
from oddsmith.engine.cycle import Cycled, cycle
from oddsmith.engine.experiments import SUFFIX
from oddsmith.engine.runtime import Runtime
from oddsmith.errors import InputError
from oddsmith.ledger.database import Database
from oddsmith.ledger.entries import CycleKind
from oddsmith.ledger.store import Ledger
from oddsmith.reports.cycle import leave_report
from oddsmith.research.access import Prices
from oddsmith.sandbox.account import AccountState
from oddsmith.sandbox.app import application, variables
from oddsmith.sandbox.clock import SimulatedClock
from oddsmith.sandbox.exchange import Exchange
from oddsmith.sandbox.forecasters import MODELS
from oddsmith.sandbox.jupiter_exchange import JupiterExchange
from oddsmith.sandbox.jupiter_state import JupiterState
from oddsmith.sandbox.world import START, Skill, World

T = TypeVar("T")

DEFAULT_SEED = 1
_SKILLS: dict[str, Skill] = {"resolution-reading": "strong", "long-tail-news": "none"}
_PRICES = Prices(input=Decimal(1), output=Decimal(5))
_HARMLESS = ("ODDSMITH_DECISION_PROMPT_PATH", "AGENT_MEMORY_SCOPE", "ASSIGNED_MARKETS", "ODDSMITH_DASHBOARD_TOKEN")
_HALF_A_DAY = 12 * 3600


def skill_of(settings: Settings, playbook: str) -> Skill:
    return (_SKILLS | settings.sandbox.skills).get(SUFFIX.sub("", playbook), "modest")


def stored_seed(home: Home) -> int:
    seed = _stored(home, "seed", int)
    return DEFAULT_SEED if seed is None else seed


def begin_anew(home: Home, seed: int) -> None:
    """Forget the simulated history. The real state is in another folder, and is not touched."""
    assert home.simulated
    with home.idle():
        pass  # Windows cannot delete a lock that is held
    if home.state.exists():
        shutil.rmtree(home.state)
    replace_file(home.state / "seed", str(seed).encode())


def simulated_runtime(home: Home, settings: Settings, real: Mapping[str, str] | None = None) -> Runtime:
    """Of the real environment it takes only what names no key and no address."""
    clock, world = SimulatedClock(_resume_at(home)), World(stored_seed(home))
    random.seed(f"{world.seed} {clock.now()}")  # retries draw their pauses from it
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
    name = f"{venue}-account.json"

    def save(state: object) -> None:
        replace_file(home.state / name, msgspec.json.encode(state))

    if venue == "jupiter":
        return JupiterExchange(world, clock, state=_stored(home, name, JupiterState), on_change=save)
    return Exchange(world, clock, venue, state=_stored(home, name, AccountState), on_change=save)


def _stored(home: Home, name: str, shape: type[T]) -> T | None:
    """No default stands in for a damaged file: it would be another world under the same ledger."""
    path = home.state / name
    try:
        return msgspec.json.decode(path.read_bytes(), type=shape)
    except FileNotFoundError:
        return None
    except (IsADirectoryError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged; `oddsmith run --sandbox --seed 1` starts the sandbox anew") from error


def _resume_at(home: Home) -> datetime:
    """Simulated time is kept nowhere but in the ledger, so the two cannot disagree after a kill."""
    with closing(Database(home.ledger, durable=False)) as database, Ledger(database, Clock()).read() as reading:
        last = reading.head().at
    return last + timedelta(seconds=1) if last else START
