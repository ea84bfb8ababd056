"""Throughput of 1, 2 and 4 workers against a slow model, and the costs that would limit 10,000 experts.

It needs PostgreSQL's server programs, and starts a server of its own, with fsync on.
"""

import re
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime
from decimal import Decimal
from multiprocessing import get_context
from pathlib import Path
from types import SimpleNamespace

from benchmarks.processes import ODDSMITH, measure
from oddsmith.clock import Clock
from oddsmith.config.environment import load_environment
from oddsmith.config.home import Home
from oddsmith.config.settings import load_settings
from oddsmith.domain.forecasts import Payer
from oddsmith.engine.assignments import take_environment
from oddsmith.engine.desk import desk_of
from oddsmith.engine.experts import Experts
from oddsmith.engine.funds import open_funds
from oddsmith.engine.runtime import Runtime
from oddsmith.ledger.budget import DailyBudget
from oddsmith.ledger.entries import Assigned, Learned, VersionAdopted
from oddsmith.ledger.postgres import Postgres
from oddsmith.ledger.store import Ledger
from oddsmith.ledger.views import KNOWLEDGE
from oddsmith.sandbox import forecasters
from tests import postgres
from tests.fleet import SlowModel, fleet_of
from tests.stage import Stage, pointing_at

JOBS, CONCURRENCY, MODEL_SECONDS = 48, 4, 2
CROWD = 10_000
SETTINGS = f"""
[funds.research]
venues = ["kalshi"]
playbooks = ["manual"]
[research]
daily_budget = 1000
prices = {{ input = 2, output = 10 }}
[streams]
sockets = false
[workers]
enabled = true
concurrency = {CONCURRENCY}
model_requests_per_minute = 1_000_000
searches_per_minute = 1_000_000
"""


def throughput(server, stage, workers):
    """Each job is an expert's first panel: four model calls, three of them in a row, and two searches."""
    url, model, names = server.new_database(), SlowModel(MODEL_SECONDS, stage.now), [f"w{n}" for n in range(workers)]
    markets = [stage.kalshi(f"M{number}") for number in range(JOBS)]
    with tempfile.TemporaryDirectory() as folder, fleet_of(url, model, folder, stage.now) as fleet:
        Path(folder, "oddsmith.toml").write_text(SETTINGS)
        fleet.start(*names)
        variables = pointing_at(stage.origin) | fleet.variables("here")
        command = [*ODDSMITH, "watch", "run", "--ticks", "1", "--home", folder]
        sender = measure(command, **variables, ASSIGNED_MARKETS=" ".join(markets))
        seconds = model.calls[-1].at + MODEL_SECONDS - model.calls[0].at
        assert postgres.execute(url, "SELECT count(*) FROM entries WHERE kind = 'Forecasted'") == [(JOBS,)]
        assert {call.caller for call in model.calls} == set(names)
        for worker in fleet.workers.values():
            worker.terminate(), worker.join()
        cpu = sum(float(re.search(r"CPU (\S+)", fleet.said(name))[1]) for name in names)
        ideal = 60 * workers * CONCURRENCY / (3 * MODEL_SECONDS)
        rates = f"{workers:7}{seconds:9.1f}{60 * JOBS / seconds:15.0f}{ideal:7.0f}"
        print(f"{rates}{cpu / JOBS:9.2f}{sender.cpu / JOBS:8.2f}", flush=True)
    return variables


def pay(url, seconds):
    with closing(Postgres(url, simulated=False)) as database:
        budget, calls, began = DailyBudget(Ledger(database, Clock()), Decimal(10**6)), 0, time.monotonic()
        while time.monotonic() < began + seconds:
            budget.settle(budget.reserve(Payer("p@1"), Decimal("0.05")), Decimal("0.01"), "model")
            calls += 1
    return calls


def payments(url, processes=4, seconds=5):
    """Every paid call takes the ledger's one write lock twice."""
    with closing(Postgres(url, simulated=False)) as database:
        Ledger(database, Clock()).append(VersionAdopted("p@1", ""))
    with get_context("fork").Pool(processes) as pool:
        calls = sum(pool.starmap(pay, [(url, seconds)] * processes))
    print(f"Calls reserved and settled by {processes} processes: {calls / seconds:.0f} a second")


def crowded_tick(stage, variables):
    """A tick on which no expert has cause, each knowing what one of the panels above learned."""
    with tempfile.TemporaryDirectory() as folder:
        (home := Home(Path(folder))).settings.write_text(SETTINGS)
        with closing(Runtime(home, load_settings(home.settings), load_environment(variables))) as runtime:
            take_environment(runtime)
            with runtime.ledger.write() as writing:
                known = writing.get(KNOWLEDGE, "research kalshi:M0 expert")
                same = {name: stage.markets["M0"][name] for name in ("rules_primary", "yes_sub_title")}
                for number in range(CROWD):
                    market = stage.kalshi(f"C{number}", event={"title": "Event M0"}, series={"ticker": "M0"}, **same)
                    writing.append(Assigned("research", market), Learned("research", market, "expert", known))
            runtime.run(_ticks(runtime, stage))


async def _ticks(runtime, stage):
    no_tasks = SimpleNamespace()  # so that an expert that did wake would end the benchmark
    experts, funds = Experts(runtime, desk_of(runtime), no_tasks), open_funds(runtime)
    await experts.tick(funds)
    stage.requests.clear()
    wall, cpu = time.perf_counter(), time.thread_time()
    await experts.tick(funds)
    wall, cpu = time.perf_counter() - wall, time.thread_time() - cpu
    print(f"A tick of {experts.seats:,} experts: {len(stage.requests)} requests, {wall:.0f} s, {cpu:.1f} s of CPU")


def main():
    forecasters.READS_A_PAGE = forecasters.INVENTS_A_QUOTE = forecasters.IS_CUT_OFF = 0
    with postgres.throwaway(fsync=True) as server:
        payments(server.new_database())  # first, since it forks
        with Stage().serving() as stage:
            stage.now = datetime.now(UTC)
            print(f"{JOBS} jobs, {CONCURRENCY} at once on each worker; the model takes {MODEL_SECONDS} s a call")
            print("workers  seconds  jobs a minute  ideal  workers  sender  (CPU s a job, start-up included)")
            *_, variables = (throughput(server, stage, workers) for workers in (1, 2, 4))
            crowded_tick(stage, variables)


if __name__ == "__main__":
    main()
