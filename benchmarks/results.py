"""Ledgers and files of any size, for the other benchmarks to time: KIND PATH SIZE SEED."""

import random
import sys
from collections import deque
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import partial
from pathlib import Path

from oddsmith.clock import Clock
from oddsmith.decide.rules import StandingRules
from oddsmith.decide.standing import score_of
from oddsmith.domain.books import Side, Touch
from oddsmith.domain.fees import Action, Fees
from oddsmith.domain.forecasts import Estimate, Forecast, Rationale
from oddsmith.domain.orders import Accepted, Backing, Ended, Fill, Intent, Purpose
from oddsmith.domain.positions import Mark
from oddsmith.domain.refusals import Reason
from oddsmith.ledger import entries as facts
from oddsmith.ledger.database import Database
from oddsmith.ledger.store import Ledger, current_cycle

START = datetime(2025, 1, 1, tzinfo=UTC)
FUND, VETERAN, HELD, CYCLES_A_VERSION = "research", "veteran", 40, 2000
REASONS = Rationale("Because. " * 60, "It resolves YES if the thing happens.")
CAPS = {"market": Decimal("0.15"), "risk_group": Decimal("0.25"), "hourly": Decimal("0.5")}
FEES, CENT = Fees(Decimal("0.07")), Decimal("0.01")


class SetClock(Clock):
    at = START

    def now(self):
        return self.at


def write_forecasts(path, rows, seed, events=None):
    """Five forecasters, with no two prices alike, on events of three markets unless told how many `events`."""
    chance = random.Random(seed)
    with path.open("w") as file:
        file.write("forecaster,venue,market,event,question,made_at,probability,market_price,outcome,resolved_at\n")
        for row in range(rows):
            market, price = row // 5, chance.uniform(0.03, 0.97)
            made = START + timedelta(seconds=row * 30)
            stated = min(1, max(0, chance.gauss(price, 0.05)))
            file.write(
                f"model-{row % 5},kalshi,M{market},E{market % events if events else market // 3},"
                f'"Will thing {market} happen, or not?",{made:%Y-%m-%dT%H:%M:%SZ},{stated:.4f},{price:.4f},'
                f"{market * 7919 % 13 % 2},{made + timedelta(days=3):%Y-%m-%dT%H:%M:%SZ}\n"
            )


def write_ledger(home, entries, seed):
    """One fund that every five minutes forecasts and buys one market, settles one, and marks its forty."""
    chance, clock, held = random.Random(seed), SetClock(), deque()
    ledger, cycle, written = Ledger(Database(home / "ledger.db", durable=False), clock), 0, 1
    ledger.append(facts.FundOpened(FUND, FUND, Decimal(100_000), ("kalshi",), (VETERAN,), True))
    while written < entries:
        with ledger.write() as writing:
            for _ in range(100):
                writing.now = START + timedelta(minutes=5 * cycle)
                some = list(one_cycle(cycle, writing.now, held, chance, VETERAN))
                current_cycle.set(some[-1].key)
                writing.append(*some)
                cycle, written = cycle + 1, written + len(some)
    ledger.database.close()


def write_lost_order(home, *_):
    """An order of the fund `account` whose sender was killed."""
    market, ledger = "kalshi:M1", Ledger(Database(home / "ledger.db", durable=False), Clock())
    intent = Intent(market, Side.YES, Action.BUY, Decimal(1), CENT, Purpose.EDGE, Decimal(1), Backing({}))
    ledger.append(facts.Intended("account", market, "lost", intent))
    ledger.database.close()


def one_cycle(cycle, now, held, chance, playbook="manual"):
    version, market, key = f"{playbook}@{cycle // CYCLES_A_VERSION:012x}", f"kalshi:M{cycle}", f"cycle-{cycle}"
    if not cycle % CYCLES_A_VERSION:
        yield facts.VersionAdopted(version, "")
    yield facts.CycleStarted(key, "run", "0.1.0", f"{cycle // CYCLES_A_VERSION:040x}", "", (version,))
    ask, contracts = chance.randint(10, 80) * CENT, Decimal(chance.randint(1, 100))
    estimate, touch = Estimate(market, ask + 8 * CENT), Touch(ask - 2 * CENT, ask)
    score = score_of(estimate, touch, FEES, now, StandingRules())
    yield facts.Followed(market, f"kalshi:E{cycle // 3}", f"Will thing {cycle} happen?", None, ())
    yield facts.Spent(version, "model", CENT, now.date(), (FUND,))
    yield facts.Forecasted(market, Forecast(estimate, version, now, touch, (FUND,)), REASONS, score)
    yield facts.Refused(FUND, f"kalshi:M{cycle // 2}", chance.choice(list(Reason)[12:24]), "a reason, with its numbers")
    intent = Intent(
        market, Side.YES, Action.BUY, contracts, ask, Purpose.EDGE, contracts, Backing({version: Decimal(1)}), caps=CAPS
    )
    yield facts.Intended(FUND, market, key, intent)
    for event in (Accepted(key), Fill(key, contracts, ask, contracts * FEES.per_contract(ask)), Ended(key)):
        yield facts.Reported(FUND, market, event)
    held.append((market, contracts, ask))
    if len(held) > HELD:
        market, contracts, ask = held.popleft()
        payout = Decimal(chance.random() < ask + 3 * CENT)
        yield facts.Settled(market, payout, CENT)
        yield facts.Claimed(FUND, market, contracts, contracts * payout)
    prices = {market: ask + chance.randint(-5, 5) * CENT for market, _, ask in chance.sample(held, min(5, len(held)))}
    yield facts.Marked(FUND, {market: Mark(price, price) for market, price in prices.items()}, ("kalshi",))
    yield facts.CycleEnded(key, {})


if __name__ == "__main__":
    from benchmarks.backtest import write_quotes

    kind, path, size, seed = sys.argv[1], Path(sys.argv[2]), *map(int, sys.argv[3:])
    writers = {"ledger": write_ledger, "forecasts": write_forecasts, "one-event": partial(write_forecasts, events=1)}
    writers["lost-order"] = write_lost_order
    if kind == "quotes":
        write_quotes(path, size, 200, 100, seed)
    else:
        writers[kind](path, size, seed)
