"""python -m tests.simulation [HISTORIES [FIRST_SEED [QUOTING]]]

The first QUOTING seeds, a fifth by default, are also run as histories that make markets.
"""

import gc
import sys
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from tests.simulation.bugs import BUGS, kind_for, seeds_for
from tests.simulation.history import simulate
from tests.simulation.quoting import QuotingHistory

_SEEDS_FOR_A_BUG = 600


def attempt(seed, kind):
    try:
        return simulate(seed, kind)
    except Exception:
        return [f"crashed: {traceback.format_exc()}"], Counter()


def first_catch(bug):
    with BUGS[bug]:
        found = ((seed, simulate(seed, kind_for(bug))[0]) for seed in seeds_for(bug, _SEEDS_FOR_A_BUG))
        return next(((seed, problems[0]) for seed, problems in found if problems), None)


def main(histories=10_000, first=0, quoting=None):
    quoting = histories // 5 if quoting is None else quoting
    seeds = [*range(first, first + histories), *range(first, first + quoting)]
    kinds, covered, failed = [None] * histories + [QuotingHistory] * quoting, Counter(), 0
    with ProcessPoolExecutor(initializer=gc.set_threshold, initargs=(100_000,)) as pool:
        for done, (seed, (problems, seen)) in enumerate(
            zip(seeds, pool.map(attempt, seeds, kinds, chunksize=10), strict=True), 1
        ):
            covered, failed = covered + seen, failed + bool(problems)
            for problem in problems:
                print(f"{'quoting ' * (done > histories)}seed {seed}: {problem}", flush=True)
            if done % 500 == 0:
                print(f"{done:,} histories, {failed} failed", flush=True)
        for name, count in sorted(covered.items()):
            print(f"{count:8,}  {name}")
        print(f"{histories:,} histories and {quoting:,} that quote, {failed} failed", flush=True)
        catches = dict(zip(BUGS, pool.map(first_catch, BUGS), strict=True)) if histories >= _SEEDS_FOR_A_BUG else {}
    for bug, catch in catches.items():
        print(f"planted: {bug}: " + (f"caught at seed {catch[0]}: {catch[1].partition(':')[0]}" if catch else "MISSED"))
    return bool(failed) or not all(catches.values())


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
