"""How often luck is promoted, and how long skill takes, by the engine's own standing and inheritance.

Each event is a random walk that ends in one to three days, with two markets on whether it ends above a threshold.
Half of every day's variance is shared by all events. Prices are the true chances, given the walk so far. Open markets
are marked, and standings looked at, every day.
"""

import argparse
import math
import os
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import partial
from statistics import NormalDist

import numpy as np
from msgspec.structs import replace
from scipy.stats import binomtest

from oddsmith.decide.rules import StandingRules
from oddsmith.decide.standing import EventRecord, Rank, add_score, revalue, score_of
from oddsmith.domain.books import Touch
from oddsmith.domain.fees import Fees
from oddsmith.domain.forecasts import Estimate
from oddsmith.ledger.standings import version_standing
from oddsmith.ledger.views import PLAYBOOKS, VERSIONS, VersionRecord

RULES, START, NORMAL = StandingRules(), datetime(2031, 1, 1, tzinfo=UTC), NormalDist().cdf
EVENTS_A_DAY = 8  # so that a version can settle 30 events in its week
SHARED = 0.5
ONE_VIEW, CONTROL = "one view of everything", "the same, herding off"  # the control shows that the study can fail
COSTS = {"fees": (Decimal("0.01"), Fees(Decimal("0.07"))), "free": (Decimal("0.00001"), Fees(Decimal(0)))}


def skilled(seen):
    """Calibrated, and sees this share of the variance still to come."""

    def forecast(z, end, noise, lean):
        hint = seen * end + math.sqrt(seen * (1 - seen)) * noise
        return NORMAL((z + hint) / math.sqrt(1 - seen))

    return forecast


# From the price as a normal score, the walk's end, the event's own noise, and the version's lean, to a probability.
NO_SKILL = {
    "noise round the price": lambda z, end, noise, lean: NORMAL(z + 0.4 * noise),
    ONE_VIEW: lambda z, end, noise, lean: NORMAL(z + math.copysign(0.5, lean)),
    "overconfident": lambda z, end, noise, lean: NORMAL(2 * z),
}
SKILLED = {"modest": skilled(0.05), "strong": skilled(0.2)}


class Playbook:
    """The two views that `version_standing` reads."""

    def __init__(self, herding):
        self.line, self.versions, self._herding = (), defaultdict(VersionRecord), herding

    def find(self, view, key):
        return {PLAYBOOKS: self.line, VERSIONS: self.versions.get(key)}[view]

    get = find

    def apply(self, step, version, record, *arguments):
        tally, record = step(self.versions[version].tally, record, *arguments)
        self.versions[version] = VersionRecord(
            tally if self._herding else replace(tally, days_squared=0.0, day_move=0.0)
        )
        return record

    def total(self, name):
        return sum(getattr(each.tally, name) for each in self.versions.values())


def decimal(number):
    return Decimal(f"{number:.6f}")


def career(seed, name, costs, edit_days, days):
    """The events settled when a version was first promoted (or None), and the Brier score gained on the market."""
    forecast, (half_spread, fees) = (NO_SKILL | SKILLED | {CONTROL: NO_SKILL[ONE_VIEW]})[name], COSTS[costs]
    rng, playbook, running = np.random.default_rng(seed), Playbook(herding=name != CONTROL), []
    shared, promoted = rng.standard_normal(days + 3), None
    for day in range(days):
        now = START + timedelta(days=day)
        if day % edit_days == 0:
            playbook.line, lean = (*playbook.line, f"study@{day}"), rng.standard_normal()
        moved, still = {version for version, *_ in running}, []
        for version, record, scores, steps in running:
            scores = [score + steps[0] for score in scores]
            for market, score in zip("ab", scores, strict=True):
                left = len(steps) - 1
                value = decimal(NORMAL(score / math.sqrt(left)) if left else score > 0)
                record = playbook.apply(revalue, version, record, market, value, now.date(), not left)
            still += [(version, record, scores, steps[1:])] if len(steps) > 1 else []
        running = still
        if any(version_standing(playbook, version, RULES).status is Rank.PROMOTED for version in moved):
            promoted = playbook.total("settled_events")
            break
        for length in rng.integers(1, 4, EVENTS_A_DAY):
            steps = math.sqrt(SHARED) * shared[day : day + length] + math.sqrt(1 - SHARED) * rng.standard_normal(length)
            spread, noise, record = math.sqrt(length), rng.standard_normal(), EventRecord()
            scores = rng.uniform(-1.3, 1.3, 2).tolist()
            for market, z in zip("ab", scores, strict=True):
                mid, estimate = (
                    decimal(NORMAL(z)),
                    Estimate(market, decimal(forecast(z, steps.sum() / spread, noise, lean))),
                )
                score = score_of(estimate, Touch(mid - half_spread, mid + half_spread), fees, now, RULES)
                record = playbook.apply(add_score, playbook.line[-1], record, market, score)
            running.append((playbook.line[-1], record, [z * spread for z in scores], steps.tolist()))
    return promoted, playbook.total("market_brier") - playbook.total("brier"), playbook.total("settled_forecasts")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--forecasters", type=int, default=100, help="of each kind")
    parser.add_argument("--days", type=int, default=91)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    count, edits = options.forecasters, {"weekly": 7, "never": 10**6}
    rows = [(name, costs, edit) for name in NO_SKILL for costs, edit in (("fees", "weekly"), ("free", "weekly"))]
    rows += [(ONE_VIEW, "free", "never"), (CONTROL, "free", "never")]
    print(f"{EVENTS_A_DAY} events a day for {options.days} days. `free` is no fee or spread: luck's best case.")
    print(f"{'no skill':24}{'costs':7}{'edits':8}{'ever promoted':>14}  95% interval")
    with ProcessPoolExecutor(os.cpu_count()) as pool:

        def careers(row, count, name, costs, edit, days):
            seeds = [(options.seed, row, number) for number in range(count)]
            return list(pool.map(partial(career, name=name, costs=costs, edit_days=edits[edit], days=days), seeds))

        for row, (name, costs, edit) in enumerate(rows):
            lucky = sum(events is not None for events, *_ in careers(row, count, name, costs, edit, options.days))
            low, high = binomtest(lucky, count).proportion_ci()
            print(f"{name:24}{costs:7}{edit:8}{f'{lucky} of {count}':>14}  {low:.1%} to {high:.1%}", flush=True)

        print("The target is at most 5%.\n\nWith fees, for up to 365 days")
        print(
            f"{'skill':8}{'edits':8}{'Brier gain':>11}{'promoted':>10}  settled events by which 25%, 50% and 75% were"
        )
        for row, (name, edit) in enumerate(((name, edit) for name in SKILLED for edit in edits), len(rows)):
            events, gains, forecasts = zip(*careers(row, max(1, count // 5), name, "fees", edit, 365), strict=True)
            needed = np.quantile([each or math.inf for each in events], (0.25, 0.5, 0.75), method="inverted_cdf")
            share = f"{sum(map(bool, events))} of {len(events)}"
            print(
                f"{name:8}{edit:8}{sum(gains) / sum(forecasts):11.4f}{share:>10}  "
                + ", ".join(f"{each:.0f}" if each < math.inf else "not reached" for each in needed)
            )


if __name__ == "__main__":
    main()
