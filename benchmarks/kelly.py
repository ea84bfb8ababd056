"""Joint Kelly: its speed beside cvxpy, and its growth and drawdown beside sizing each bet on its own."""

import argparse
import time
from decimal import Decimal
from statistics import median

import numpy as np
from msgspec.structs import replace

from benchmarks import oracle
from oddsmith.decide import prices
from oddsmith.decide.caps import Caps
from oddsmith.decide.sizing import size
from tests.builders import orders

EQUITY = 100_000
SCENARIOS = 2000
ROUNDS, PATHS, BOARDS = 100, 2000, 100
WORLDS = {  # the share of each edge that is real, and whether undeclared markets lose together
    "right; undeclared independent": (1.0, False),
    "right; undeclared lose together": (1.0, True),
    "3/4 of the edge; lose together": (0.75, True),
}


def cpu(work, *arguments):
    began = time.process_time()
    return work(*arguments), time.process_time() - began


def jointly(now):
    return {market: intent.contracts for market, intent in orders(now)[0].items()}


def one_by_one(now):
    """Each bet at its own Kelly stake, under the same caps, with the best return first."""
    caps, bought = Caps(now, now.portfolio.equity), {}
    alone = [each for key, seen in now.prospects.items() for each in size(replace(now, prospects={key: seen}))[0]]

    def gain(target):
        seen = now.prospects[target.market]
        return target.side.of(seen.opinions[0].forecast.estimate.probability) / seen.book.asks(target.side)[0].price

    for target in sorted(alone, key=gain, reverse=True):
        seen, draw = now.prospects[target.market], caps.draw(target.market, target.backing.shares)
        asks = [level for level in seen.book.asks(target.side) if level.price <= target.limit]
        if contracts := prices.most_contracts(asks, min(target.cost, caps.room(draw)[0]), seen.market.terms):
            caps.take(draw, prices.budget_for(asks, contracts, seen.market.terms))
            bought[target.market] = contracts
    return bought


def speed(seed):
    size(oracle.as_situation(oracle.random_events(seed, 10)))  # imports scipy
    rng = np.random.default_rng(seed)
    funds = {
        "$100,000": {"equity": EQUITY},
        "$1,000": {},
        "account limits": {"equity": EQUITY, "kelly_fraction": "0.25", "hourly": "0.05", "risk_group": "0.2"},
        "10% budgets, 20 days": {"equity": 10_000, "budget": "0.1", "days": lambda: int(rng.integers(1, 21))},
    }
    print("CPU seconds in `size` for 500 contracts of three levels, over 5 boards: median and most")
    for name, setup in funds.items():
        for label, kinds in (("mixed events", oracle.KINDS), ("independent", ("single",))):
            boards = [oracle.as_situation(oracle.random_events(seed + n, 500, kinds), **setup) for n in range(5)]
            runs = [cpu(size, now) for now in boards]
            assert all(targets for (targets, _), _ in runs)
            seconds = [taken for _, taken in runs]
            print(f"  {name:22}{label:14}{median(seconds):6.2f}{max(seconds):6.2f}")

    print(f"Beside cvxpy and Clarabel on {SCENARIOS:,} sampled outcomes; log growth is judged on 100,000 fresh ones")
    print(f"  {'contracts':>9}{'levels':>8}{'size, s':>9}{'cvxpy, s':>10}{'growth':>9}{'cvxpy':>9}")
    import cvxpy  # noqa: F401

    for contracts, levels in ((50, 3), (500, 3), (500, 1)):
        events = oracle.random_events(seed, contracts, levels=levels)
        now, fresh = oracle.as_situation(events, equity=EQUITY), oracle.sampled(events, 100_000, seed + 1)
        theirs, their_cpu = cpu(oracle.solve, events, oracle.sampled(events, SCENARIOS, seed), now)
        ours, other = (oracle.growth(events, fresh, each, EQUITY / 2) for each in (jointly(now), theirs))
        print(f"  {contracts:9}{levels:8}{cpu(size, now)[1]:9.2f}{their_cpu:10.2f}{ours:9.4f}{other:9.4f}")


def returns(events, bought, world, seed):
    """What one round makes, as a share of equity, in each of many draws from the true chances."""
    real, together = world

    def true(each):
        mid = each.asks[0][0] - 0.01
        mid = mid if each.yes else 1 - mid
        return replace(each, chance=mid + real * (each.chance - mid))

    truth = []
    for kind, members in events:
        members = [true(each) for each in members]
        truth += (
            [("single", [each]) for each in members] if kind == "undeclared" and not together else [(kind, members)]
        )
    members = [each for _, some in truth for each in some]
    contracts = np.array([float(bought.get(each.market, 0)) for each in members])
    cost = sum(each.cost(count) for each, count in zip(members, contracts, strict=True))
    return (np.einsum("sc,c->s", oracle.sampled(truth, PATHS, seed)[1], contracts) - cost) / EQUITY


def growth(seed):
    print(f"\n{PATHS:,} runs of {ROUNDS} rounds. Each round is one of {BOARDS} boards of 32 contracts in 8 events,")
    print("sized at a paper fund's caps and settled before the next. Both methods meet the same outcomes.")
    print(f"{'':41}{'staked':>8}{'log growth a round':>20}{'median drawdown':>17}{'worst 5%':>10}")
    boards = [oracle.random_events(seed + n, 32, depth=(20_000, 60_000)) for n in range(BOARDS)]
    rng = np.random.default_rng(seed)
    picks = rng.integers(BOARDS, size=(PATHS, ROUNDS)), rng.integers(PATHS, size=(PATHS, ROUNDS))
    for fraction in ("0.25", "0.5", "1"):
        nows = [oracle.as_situation(events, equity=EQUITY, kelly_fraction=Decimal(fraction)) for events in boards]
        sized = {"joint": list(map(jointly, nows)), "one by one": list(map(one_by_one, nows))}
        for name, world in WORLDS.items():
            print(f"Kelly fraction {fraction}; forecasts {name}")
            for method, bought in sized.items():
                pairs = list(zip(boards, bought, strict=True))
                logs = np.log1p([returns(*pair, world, seed + n) for n, pair in enumerate(pairs)])
                wealth = np.cumsum(logs[picks], axis=1)
                drawdowns = -np.expm1(wealth - np.maximum(0, np.maximum.accumulate(wealth, axis=1))).min(axis=1)
                costs = (c.cost(float(b.get(c.market, 0))) for events, b in pairs for _, some in events for c in some)
                print(
                    f"  {method:39}{sum(costs) / BOARDS / EQUITY:8.0%}{logs.mean():20.4f}"
                    f"{np.median(drawdowns):17.0%}{np.quantile(drawdowns, 0.95):10.0%}"
                )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1000)
    seed = parser.parse_args().seed
    speed(seed)
    growth(seed)


if __name__ == "__main__":
    main()
