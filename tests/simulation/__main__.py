"""python -m tests.simulation [HISTORIES [FIRST_SEED]]"""

import gc
import sys
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from tests.simulation.bugs import BUGS, seeds_for
from tests.simulation.history import simulate

_SEEDS_FOR_A_BUG = 600


def attempt(seed):
    try:
        return simulate(seed)
    except Exception:
        return [f"crashed: {traceback.format_exc()}"], Counter()


def first_catch(bug):
    with BUGS[bug]:
        found = ((seed, simulate(seed)[0]) for seed in seeds_for(bug, _SEEDS_FOR_A_BUG))
        return next(((seed, problems[0]) for seed, problems in found if problems), None)


def main(histories=10_000, first=0):
    seeds, covered, failed = range(first, first + histories), Counter(), 0
    with ProcessPoolExecutor(initializer=gc.set_threshold, initargs=(100_000,)) as pool:
        for done, (seed, (problems, seen)) in enumerate(
            zip(seeds, pool.map(attempt, seeds, chunksize=10), strict=True), 1
        ):
            covered, failed = covered + seen, failed + bool(problems)
            for problem in problems:
                print(f"seed {seed}: {problem}", flush=True)
            if done % 500 == 0:
                print(f"{done:,} histories, {failed} failed", flush=True)
        for name, count in sorted(covered.items()):
            print(f"{count:8,}  {name}")
        print(f"{histories:,} histories, {failed} failed", flush=True)
        catches = dict(zip(BUGS, pool.map(first_catch, BUGS), strict=True)) if histories >= _SEEDS_FOR_A_BUG else {}
    for bug, catch in catches.items():
        print(f"planted: {bug}: " + (f"caught at seed {catch[0]}: {catch[1].partition(':')[0]}" if catch else "MISSED"))
    return bool(failed) or not all(catches.values())


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
