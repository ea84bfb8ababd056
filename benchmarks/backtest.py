"""One strategy on the same quotes, here and in NautilusTrader, which is installed into a folder of its own.

200 markets are each quoted once a minute. Some dip to an ask of 0.30 once, at a random minute, and the strategy buys
the 10 contracts on offer and holds them.
"""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from itertools import product
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.processes import measure

START = datetime(2026, 1, 5, tzinfo=UTC)
PEER = Path(".peers/nautilus")


def dips(quotes):
    return np.where(quotes.yes_ask <= 0.30, 0.36, np.nan)


def write_quotes(path, count, markets, orders, seed):
    random, minutes = np.random.default_rng(seed), count // markets
    cents = 50 + np.round(14 * np.sin(np.cumsum(random.normal(0, 0.05, (minutes, markets)), axis=0))).astype(int)
    cents[random.integers(minutes, size=orders), np.arange(orders)] = 30
    close = (START + timedelta(minutes=minutes, days=1)).isoformat()
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(
            "venue market observed_at yes_bid yes_ask bid_size ask_size closes_at outcome resolved_at".split()
        )
        for minute, asks in enumerate(cents.tolist()):
            at = (START + timedelta(minutes=minute)).isoformat()
            writer.writerows(
                ("kalshi", f"M{market:03}", at, (ask - 2) / 100, ask / 100, 10, 10, close, market % 2, close)
                for market, ask in enumerate(asks)
            )


def ours(path):
    """The replay is timed apart from reading the file, as the peer's `run` is."""
    from oddsmith.backtest.plan import Plan
    from oddsmith.backtest.quote_file import read_quotes
    from oddsmith.backtest.replay import replay
    from oddsmith.config.environment import load_environment
    from oddsmith.config.home import Home
    from oddsmith.config.settings import Settings
    from oddsmith.domain.orders import Fill
    from oddsmith.engine.runtime import Runtime

    runtime = Runtime(Home(path.parent / "home"), Settings(), load_environment({}))
    plan = Plan.of(runtime, read_quotes(path)).with_playbook(dips).narrowed("dips")
    plan = plan.changed(
        {
            "bankroll": 100_000,
            "scan.touch_dollars": 0,
            "playbooks.dips.full_trust": True,
            "playbooks.dips.exits.to_settlement": True,
            "playbooks.dips.universe.events": 200,
            "funds.dips.fixed.dips.budget": 1,
        }
    )
    began = time.process_time()
    done = replay(plan)
    seconds = time.process_time() - began
    fills = [
        (entry.fact.market.partition(":")[2], entry.at.timestamp(), float(fill.price), float(fill.contracts))
        for entry in done.past.views.written
        if isinstance(fill := getattr(entry.fact, "event", None), Fill)
    ]
    print(json.dumps({"seconds": seconds, "fills": sorted(fills)}))


def peer_python(given):
    python = PEER / "bin" / "python"
    if not (given or python.exists()):
        uv = [sys.executable, "-m", "uv", "-q"]
        subprocess.run([*uv, "venv", "--no-python-downloads", "--python", ">=3.12", PEER], check=True)
        subprocess.run([*uv, "pip", "install", "--python", python, "nautilus_trader==1.231.0"], check=True)
    return given or python


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quotes", type=int, nargs="+", default=[200_000, 2_000_000])
    parser.add_argument("--markets", type=int, default=200)
    parser.add_argument("--orders", type=int, nargs="+", default=[20, 200])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--peer", help="a Python that has nautilus_trader")
    parser.add_argument("--ours", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.ours:
        return ours(options.ours)
    commands = {
        "NautilusTrader": [peer_python(options.peer), Path(__file__).with_name("backtest_peer.py")],
        "Oddsmith": [sys.executable, "-m", "benchmarks.backtest", "--ours"],
    }
    print(f"Median of {options.rounds} interleaved rounds. The fills are the same on both sides")
    print(f"{'quotes':>26}  fills  replay CPU s  quotes a second  process CPU s  peak MiB")
    for count, orders in product(options.quotes, options.orders):
        with tempfile.TemporaryDirectory() as folder:
            write_quotes(path := Path(folder, "quotes.csv"), count, options.markets, orders, options.seed)
            rounds = [{name: measure([*each, path]) for name, each in commands.items()} for _ in range(options.rounds)]
        fills = [json.loads(usage.output)["fills"] for each in rounds for usage in each.values()]
        assert len(fills[0]) == orders
        assert all(each == fills[0] for each in fills)
        figures = []
        for name in commands:
            seconds = median(json.loads(each[name].output)["seconds"] for each in rounds)
            cpu, mib = (median(getattr(each[name], column) for each in rounds) for column in ("cpu", "mib"))
            figures.append((seconds, cpu, mib))
            print(f"{name:16}{count:10,}{orders:7}{seconds:14.2f}{count / seconds:17,.0f}{cpu:15.1f}{mib:10.0f}")
        rate, whole, memory = (theirs / mine for theirs, mine in zip(*figures, strict=True))
        print(f"{rate:.1f} times the rate ({whole:.1f} as whole processes) in {1 / memory:.2f} of the memory")
    print("The targets are 10 times and 0.50.")
    return None


if __name__ == "__main__":
    main()
