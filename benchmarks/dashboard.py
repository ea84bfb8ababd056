"""What each page of the dashboard costs at a small and a large ledger, and what its history costs to fold."""

import argparse
import random
import resource
import statistics
import tempfile
import time
import urllib.request
from collections import deque
from contextlib import ExitStack, closing
from datetime import timedelta
from decimal import Decimal
from pathlib import Path

from benchmarks.results import FUND, START, SetClock, one_cycle
from oddsmith.config.environment import load_environment
from oddsmith.config.home import Home
from oddsmith.config.settings import FundSettings, Settings
from oddsmith.domain.books import Touch
from oddsmith.domain.forecasts import Estimate, Forecast, Rationale
from oddsmith.engine.runtime import Runtime
from oddsmith.ledger import entries as facts
from oddsmith.ledger.store import current_cycle
from oddsmith.reports.history.store import History
from oddsmith.web.server import serving

WATCHED, EXPERT = "kalshi:WATCHED", "expert@000000000000"
SETTINGS = Settings(funds={FUND: FundSettings(playbooks=("manual", "expert"))})
PAGES = f"""/ /?span=week /positions /trades /trades?show=closed /why?step=forecasts /market?market={WATCHED} /playbooks
/playbooks/manual /experiments /experts /expert?market={WATCHED} /skills /spending /cycles /cycle?key=cycle-100 /lineage
/trail /trail?topic=money /trail?topic=changes /trail?fund={FUND} /trail?before=5000 /healthz /metrics""".split()


def grow(runtime, entries):
    """The results benchmark's fund, and an expert that forecasts one market in every cycle, from first to last."""
    chance, held, cycle, written = random.Random(1), deque(), 0, 0
    runtime.ledger.append(
        facts.FundOpened(FUND, FUND, Decimal(100_000), ("kalshi",), ("manual", "expert"), True),
        facts.VersionAdopted(EXPERT, ""),
        facts.Followed(WATCHED, WATCHED, "Will it ever settle?", None, ()),
        facts.Assigned(FUND, WATCHED),
    )
    while written < entries:
        with runtime.ledger.write() as writing:
            for _ in range(25):
                writing.now = now = START + timedelta(minutes=5 * cycle)
                bid = Decimal(chance.randint(30, 60)) / 100
                forecast = Forecast(Estimate(WATCHED, bid), EXPERT, now, Touch(bid, bid + Decimal("0.02")), (FUND,))
                *some, end = one_cycle(cycle, now, held, chance)
                some.append(facts.Deliberated(FUND, EXPERT, "run", "aggregator", "model", "it weighed", "", WATCHED))
                some += [facts.Forecasted(WATCHED, forecast, Rationale("Because. " * 60), None, "not first"), end]
                current_cycle.set(end.key)
                writing.append(*some)
                cycle, written = cycle + 1, written + len(some)


def prepared(folder, entries):
    runtime = Runtime(Home(folder), SETTINGS, load_environment({}), SetClock())
    with runtime.ledger.read() as reading:
        empty = not reading.head().entries
    if empty:
        grow(runtime, entries)
    with runtime.ledger.read() as reading:
        head = reading.head()
    runtime.clock.at = head.at
    for label in ("first fold", "restart")[not empty :]:
        began = time.process_time()
        with closing(History(runtime)) as history:
            while history.advance():
                pass
        print(f"{head.entries:>10,} entries: {label} {time.process_time() - began:.2f} CPU-s", flush=True)
    cache = sum(path.stat().st_size for path in folder.glob("cache/history-*")) / 2**20
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
    print(f"{'':10} cache {cache:.0f} MiB beside {runtime.home.ledger.stat().st_size / 2**20:.0f}; peak {peak:.0f} MiB")
    return runtime


def fetch(url):
    """Milliseconds of CPU, in the server and this client together."""
    began = time.process_time()
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
        text = reply.read().decode()
    return 1000 * (time.process_time() - began), text


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs=2, default=[10_000, 1_000_000])
    parser.add_argument("--repeats", type=int, default=21)
    parser.add_argument("--keep", type=Path, help="a folder in which the ledgers outlast the run")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        runtimes = [stack.enter_context(closing(prepared(folder / str(size), size))) for size in options.sizes]
        urls = [stack.enter_context(serving(each, "127.0.0.1", 0)) for each in runtimes]
        print(f"{'median CPU ms':34}{options.sizes[0]:>10,}{options.sizes[1]:>11,}{'ratio':>7}")
        for page in PAGES:
            for url in urls:
                while "data-unfinished" in fetch(url + page)[1]:
                    time.sleep(0.5)
            turns = [[fetch(url + page)[0] for url in urls] for _ in range(options.repeats)]
            small, large = map(statistics.median, zip(*turns, strict=True))
            print(f"{page:34}{small:10.1f}{large:11.1f}{large / small:7.2f}", flush=True)


if __name__ == "__main__":
    main()
