"""Time `scan` beside Kalshi's SDK, and then the other commands on the same catalog. Every figure is a whole process."""

import argparse
import json
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median
from urllib.request import ProxyHandler, build_opener

from benchmarks.processes import ODDSMITH, measure
from benchmarks.venue import serving

SETTINGS = '[funds.research]\nvenues = ["kalshi"]\n[funds.control]\nvenues = ["kalshi"]\n'
PEER = "Kalshi SDK, listing only"


def one_round(origin, size):
    api = f"{origin}/trade-api/v2"
    with tempfile.TemporaryDirectory() as home:
        Path(home, "oddsmith.toml").write_text(SETTINGS)

        def timed(command):
            usage = measure(command, ODDSMITH_HOME=home, KALSHI_API_BASE_URL=api)
            with build_opener(ProxyHandler({})).open(f"{origin}/served") as served:
                return usage, json.load(served)

        results = {PEER: timed([sys.executable, "-m", "benchmarks.peer", api])}
        for command in ("scan", "scan --stored", "run", "monitor", "status", "why", "score", "verify", "--help"):
            results[command] = timed([*ODDSMITH, *command.split(), *([] if command == "--help" else ["--json"])])
        results["python -c pass"] = timed([sys.executable, "-c", "pass"])
    scan = json.loads(results["scan"][0].output)
    assert scan["markets_seen"] == int(results[PEER][0].output) == size
    assert (scan["malformed"], len(scan["candidates"])) == (0, 50)
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--markets", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seed", type=int, default=1)
    options, rounds = parser.parse_args(), defaultdict(list)
    with serving(options.markets, options.seed) as origin:
        for _ in range(options.rounds):
            for name, result in one_round(origin, options.markets).items():
                rounds[name].append(result)

    print(f"{options.markets:,} markets, median of {options.rounds} interleaved rounds")
    print(f"{'':26}{'CPU s':>8}{'wall s':>8}{'peak MiB':>10}{'requests':>10}{'MB read':>9}")
    figures = {}
    for name, results in rounds.items():
        cpu, wall, mib = (median(usage[column] for usage, _ in results) for column in range(3))
        served = results[-1][1]
        figures[name] = (cpu, mib, served["requests"])
        print(f"{name:26}{cpu:8.2f}{wall:8.2f}{mib:10.0f}{served['requests']:10}{served['bytes'] / 1e6:9.1f}")
    cpu, mib, requests = figures["scan"]
    print(f"\nscan takes {cpu / figures[PEER][0]:.2f} of the SDK's CPU, {mib:.0f} MiB and {requests} requests.")
    print("The targets at 100,000 markets are 0.50, 260 MiB and 70 requests.")


if __name__ == "__main__":
    main()
