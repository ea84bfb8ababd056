"""Run the whole demo over many seeds, to see whether capital follows skill."""

import argparse
import json
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from benchmarks.processes import ODDSMITH, measure

SKILLS = {"resolution-reading": "strong", "consistency": "modest", "long-tail-news": "none"}


def rehearse(seed):
    with tempfile.TemporaryDirectory() as home:
        usage = measure([*ODDSMITH, "run", "--sandbox", "--seed", str(seed), "--json"], ODDSMITH_HOME=home)
        measure([*ODDSMITH, "verify", "--sandbox"], ODDSMITH_HOME=home)
    return usage, json.loads(usage.output)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    seeds = parser.parse_args().seeds
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        runs = list(pool.map(rehearse, range(101, 101 + seeds)))
    print(f"{seeds} seeds of 30 days, a median of {median(usage.wall for usage, _ in runs):.0f} s each")
    print("skill     median budget  above 10%  promoted  frozen  median profit  in profit")
    for playbook, skill in SKILLS.items():
        rows = [each for _, run in runs for each in run["forecasters"] if each["name"] == playbook]
        budgets, profits = [row["budget"] for row in rows], [float(row["realised_profit"]) for row in rows]
        statuses = [row["status"] for row in rows]
        print(
            f"{skill:8}{median(budgets):15.1%}{sum(each > 0.1 for each in budgets):11}{statuses.count('promoted'):10}"
            f"{statuses.count('frozen'):8}{median(profits):15,.0f}{sum(each > 0 for each in profits):11}"
        )


if __name__ == "__main__":
    main()
