"""A longer run: python -m tests.fuzz [--times 100] [--first CASE] [TARGET ...]"""

import argparse
import faulthandler
import sys
import time
import traceback
from random import Random

from tests.fuzz.targets import TARGETS

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("targets", nargs="*", default=list(TARGETS), help=", ".join(TARGETS))
parser.add_argument("--times", type=float, default=100, help="as many cases as the test suite runs")
parser.add_argument("--first", type=int, default=0, help="the first case; its number is its seed")
asked, faults = parser.parse_args(), set()
for name in asked.targets:
    (target, usual), began, failed = TARGETS[name], time.process_time(), 0
    cases = range(asked.first, asked.first + max(1, round(usual * asked.times)))
    for case in cases:
        faulthandler.dump_traceback_later(120, exit=True, file=sys.__stderr__)  # a hang
        try:
            target(Random(case), log := [])
        except Exception as error:
            failed += 1
            frames = traceback.extract_tb(error.__traceback__)
            ours = [f"{each.filename}:{each.lineno}" for each in frames if "/oddsmith/" in each.filename][-3:]
            if (fault := (name, type(error), *(ours or [str(error)[:24]]))) not in faults:
                faults.add(fault)
                print(f"{name} case {case}: {error!r:.300}", *list(dict.fromkeys(log))[-12:], *ours, sep="\n    ")
    print(f"{name}: {failed} of {len(cases):,} cases failed in {time.process_time() - began:.0f} CPU-seconds")
sys.exit(bool(faults))
