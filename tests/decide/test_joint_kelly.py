import subprocess
import sys
from itertools import product

import numpy as np
import pytest
from msgspec.structs import replace
from msgspec.structs import replace as changed

from benchmarks import oracle
from oddsmith.decide import growth
from oddsmith.decide.checks import check
from oddsmith.decide.outcomes import Outcomes
from oddsmith.decide.sizing import size
from oddsmith.domain.books import Side
from oddsmith.domain.fees import Fees
from oddsmith.domain.orders import Accepted
from oddsmith.domain.refusals import Reason
from tests.builders import FREE, NOW, D, opinion, orders, position, prospect, situation

ROOMY = {"market": "1", "risk_group": "1", "hourly": "1", "kelly_fraction": "1"}
EXCLUSIVE = {"exclusive": True}


def market(name, belief, ask, **fields):
    """With no fee, a spread of two cents, and no forecast if `belief` is None."""
    opinions = [opinion(belief)] if belief else []
    return prospect(name, *opinions, bid=str(D(ask) - D("0.02")), ask=ask, fees=FREE, **fields)


def rung(number):
    return {"ladder": "L", "rung": number}


def bought(*markets, **setup):
    return {name: int(each.contracts) for name, each in orders(situation(*markets, **ROOMY | setup))[0].items()}


def about(**contracts):
    """Rounding down may cost one contract."""
    return pytest.approx({name.replace("_", "-"): count - 0.5 for name, count in contracts.items()}, abs=0.51)


def test_exclusive_outcomes_get_the_horse_race_stakes():
    # Keep (1 - 0.8) / (1 - 0.6) = half in cash, and stake p - price / 2 on each: $300 and $200.
    assert bought(market("A-1", "0.5", "0.40", **EXCLUSIVE), market("A-2", "0.3", "0.20", **EXCLUSIVE)) == about(
        A_1=750, A_2=1000
    )


def test_independent_bets_each_get_a_little_less_than_alone():
    # Alone, 0.6 at even odds stakes 0.2. Two stake 0.2 / (1 + 0.2^2) each: $192.31.
    assert bought(market("A-1", "0.6", "0.50"), market("B-1", "0.6", "0.50")) == {"A-1": 384, "B-1": 384}


def test_opposite_sides_of_a_ladder_bet_on_the_range_between():
    # Below, between and above are priced 0.5, 0.1 and 0.4, and believed 0.48, 0.13 and 0.39. Wealth in each is their
    # ratio: $960, $1,300 and $975. The differences are the contracts.
    markets = market("A-1", "0.52", "0.50", **rung(1)), market("A-2", "0.39", "0.42", **rung(2))
    assert bought(*markets) == about(A_1=340, A_2=325)


@pytest.mark.parametrize(
    ("second", "belief", "ties", "groups"),
    [
        ("A-2", "0.6", ({}, {}), None),
        ("A-2", "0.38", ({}, {}), None),
        ("B-1", "0.6", (EXCLUSIVE, EXCLUSIVE), {"A": "G", "B": "G"}),
        ("A-2", "0.38", (rung(1), {"ladder": "other", "rung": 2}), None),
        ("A-2", "0.6", (rung(1) | EXCLUSIVE, rung(2) | EXCLUSIVE), None),
    ],
)
def test_bets_with_no_declared_tie_are_taken_to_lose_together(second, belief, ties, groups):
    first, other = market("A-1", "0.6", "0.50", **ties[0]), market(second, belief, "0.50", **ties[1])
    dollars = sum(each.reserve for each in orders(situation(first, other, groups=groups, **ROOMY))[0].values())
    most = max(orders(situation(each, **ROOMY))[0][each.market.id].reserve for each in (first, other))
    assert most - 1 <= dollars <= most


def test_the_worse_of_two_like_bets_is_refused_with_its_numbers():
    targets, (refusal,) = size(situation(market("A-1", "0.6", "0.50"), market("A-2", "0.6", "0.52"), **ROOMY))
    assert [each.market for each in targets] == ["A-1"]
    assert (refusal.market, refusal.reason) == ("A-2", Reason.JOINT_STAKE)
    assert "$166.67" in refusal.detail


def test_a_stake_is_not_split_into_pieces_too_small_to_order():
    terms = {"terms": {"min_value": D(5)}}
    markets = [
        market(f"A-{n}", belief, ask, **terms) for n, (belief, ask) in enumerate([("0.6", "0.5"), ("0.78", "0.7")])
    ]
    assert len(bought(*markets, equity=10_000)) == 2
    assert len(bought(*markets, equity=26)) == 1


def test_a_holding_with_no_forecast_crowds_out_its_group_and_hedges_a_declared_rival():
    held, bet = {"A-2": position(300, 90)}, market("A-1", "0.6", "0.50", **EXCLUSIVE)
    unread, rival = bought(bet, held=held), bought(bet, market("A-2", None, "0.31", **EXCLUSIVE), held=held)
    # The best n solves 0.3 / (1210 + n / 2) + 0.3 / (910 + n / 2) = 0.4 / (910 - n / 2) when they lose together,
    # and 0.6 / (910 + n / 2) = 0.3 / (1210 - n / 2) + 0.1 / (910 - n / 2) when only one can win.
    for contracts, slope in (
        (unread["A-1"], lambda n: 0.3 / (1210 + n / 2) + 0.3 / (910 + n / 2) - 0.4 / (910 - n / 2)),
        (rival["A-1"], lambda n: 0.6 / (910 + n / 2) - 0.3 / (1210 - n / 2) - 0.1 / (910 - n / 2)),
    ):
        assert slope(contracts) > 0 > slope(contracts + 1)
    assert unread["A-1"] < bought(bet)["A-1"] < rival["A-1"]


def test_a_resting_buy_counts_as_held():
    first, second = market("A-1", "0.6", "0.50"), market("A-2", "0.6", "0.50")
    now = situation(first, second, **ROOMY)
    intent = orders(situation(first, **ROOMY))[0]["A-1"]
    resting = now.portfolio.intend("o", intent, NOW).after(Accepted("o", resting=True), NOW)
    assert orders(replace(now, portfolio=resting)) == ({}, {"A-1": Reason.ORDER_RESTING, "A-2": Reason.JOINT_STAKE})


def test_a_buy_that_may_rest_is_not_bounded_by_depth():
    markets = [prospect(f"{name}-1", opinion("0.6"), ask=[("0.50", 10)], fees=FREE) for name in "AB"]
    now = replace(situation(*markets, **ROOMY), rest_minutes=10)
    assert [each.contracts for each in orders(now)[0].values()] == [384, 384]


def test_large_unrelated_holdings_shrink_the_bankroll_and_do_not_end_it():
    # $975 of $1,000 rides on another event. Half of the other $25 is all that half Kelly can lose.
    now = situation(prospect("A-1", opinion("0.95")), held={"B-1": position(1950, 975, playbook="other")})
    assert 10 < orders(now)[0]["A-1"].reserve <= D("12.5")


def test_exclusive_beliefs_that_add_to_more_than_one_are_scaled_down():
    incoherent = [market(f"A-{n}", "0.6", "0.45", **EXCLUSIVE) for n in (1, 2)]
    assert bought(*incoherent, risk_group="0.5") == bought(
        *(market(f"A-{n}", "0.5", "0.45", **EXCLUSIVE) for n in (1, 2)), risk_group="0.5"
    )
    _, refusals = size(situation(*(market(f"A-{n}", "0.6", "0.52", **EXCLUSIVE) for n in (1, 2))))
    assert [each.reason for each in refusals] == [Reason.NO_EDGE] * 2
    assert all(number in refusals[0].detail for number in ("0.5000", "0.6000"))


@pytest.mark.parametrize("ties", [(EXCLUSIVE, EXCLUSIVE), (rung(1), rung(2))])
def test_reconciling_invents_no_edge(ties):
    # Reconciled, A-1 would be cheap on one side. Its own forecast agrees with its price.
    assert list(bought(market("A-1", "0.49", "0.50", **ties[0]), market("A-2", "0.9", "0.30", **ties[1]))) == ["A-2"]


@pytest.mark.parametrize("seed", range(20))
def test_reconciled_chances_are_coherent_and_pay_no_more_than_their_own_belief(seed):
    rng, names = np.random.default_rng(seed), [f"A-{n}" for n in range(6)]
    own = {name: D(int(rng.integers(101))) / 100 for name in names}
    believed = {name: own[name] for name in names if rng.random() < 0.6}
    ties = [EXCLUSIVE if seed % 2 else rung(n) for n in range(6)]
    now = situation(*(prospect(name, **tie) for name, tie in zip(names, ties, strict=True)))
    outcomes = Outcomes(now, believed, own)
    for name, side in product(names, Side):
        payoff = outcomes.payoff(name, side, declared=True)
        wins = abs(payoff.outside - (payoff.end - payoff.start))
        assert wins * payoff.amount == pytest.approx(float(outcomes.chance(name, side)))
        assert outcomes.chance(name, side) <= side.of(own[name])
    spans = [(each.start, each.end) for each in (outcomes.payoff(name, Side.YES, True) for name in names)]
    edges = [edge for span in sorted(spans) for edge in span] if seed % 2 else [end for _, end in reversed(spans)]
    assert [0, *edges, 1] == sorted([0, *edges, 1])


def test_a_short_cap_is_spread_over_one_days_bets_and_given_to_a_faster_one_first():
    assert bought(market("A-1", "0.6", "0.50"), market("B-1", "0.6", "0.50"), hourly="0.1") == {"A-1": 100, "B-1": 100}
    faster = market("B-1", "0.6", "0.50", days=1)
    assert bought(market("A-1", "0.6", "0.50"), faster, hourly="0.1") == {"A-1": 1, "B-1": 199}


def test_a_bet_that_a_shared_cap_leaves_out_names_that_cap():
    markets = [
        market(f"{name}-1", "0.6", "0.50", days=days, terms={"min_value": D(6)}) for name, days in (("A", 1), ("B", 2))
    ]
    assert orders(situation(*markets, exposure_dollars="10"))[1] == {"B-1": Reason.EXPOSURE_LIMIT}


def test_cash_is_a_cap():
    markets = [market(f"{name}-1", "0.9", "0.50") for name in "AB"]
    now = situation(*markets, held={"C-1": position(980, 980)}, **ROOMY)
    assert 19 <= sum(each.reserve for each in orders(now)[0].values()) <= 20


def test_an_optimiser_that_fails_buys_nothing(monkeypatch):
    monkeypatch.setattr(growth, "_descend", lambda loss, x, *_: x * np.nan)
    targets, refusals = size(situation(market("A-1", "0.6", "0.50"), market("B-1", "0.6", "0.50")))
    assert not targets
    assert ["no solution" in each.detail for each in refusals] == [True, True]


def test_scipy_is_not_imported_until_there_are_bets_to_weigh():
    code = """
import sys, oddsmith.engine.trade
from tests.builders import *
assert not size(situation(prospect("A-1", opinion("0.5")), prospect("B-1", opinion("0.5"))))[0]
assert size(situation(prospect("A-1", opinion("0.6"))))[0]
assert "scipy" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("seed", range(12))
def test_it_matches_cvxpy_over_every_outcome(seed):
    # An order is budgeted at its limit, which the oracle does not model. So where caps are tight, books are flat.
    tight, budget = seed % 2, "0.06" if seed % 4 == 1 else 1
    books = {"levels": 1, "depth": (2000, 90_000)} if tight else {"depth": (500, 4000)}
    limits = {"hourly": "0.1", "risk_group": "0.05", "market": "0.03"} if tight else {}
    events = oracle.random_events(seed, 10, width=3, **books)
    now = oracle.as_situation(events, budget, equity=100_000, kelly_fraction=("0.25", "0.5", "1")[seed % 3], **limits)
    if seed % 3 == 0:
        thirds = {name: changed(each, contracts=each.contracts // 3) for name, each in orders(now)[0].items()}
        held = oracle.filled(now, {name: each for name, each in thirds.items() if each.contracts > 1}).portfolio
        now = replace(now, portfolio=changed(held, spending=()))
    outcomes = oracle.listed(events)
    ours, best = orders(now)[0], oracle.solve(events, outcomes, now, budget)
    assert ours
    assert {name: float(ours[name].contracts) if name in ours else 0 for name in best} == pytest.approx(
        best, abs=10, rel=0.01
    )


@pytest.mark.parametrize("seed", range(30))
def test_what_is_sized_passes_the_checks_and_a_second_cycle_buys_nothing(seed):
    rng = np.random.default_rng(seed)
    events = oracle.random_events(seed, (4, 12, 30)[seed % 3], oracle.KINDS[::-1], width=3, levels=rng.choice([1, 3]))
    limits = {"hourly": str(rng.choice(["0.05", "0.5"])), "kelly_fraction": str(rng.choice(["0.25", "0.5", "1"]))}
    now = oracle.as_situation(events, rng.choice(["0.1", "1"]), lambda: int(rng.integers(1, 9)), equity=2000, **limits)
    intents, refused = orders(now)
    assert intents
    assert sorted([*intents, *refused]) == sorted(now.prospects)
    assert check(list(intents.values()), now, now.portfolio.equity) is None
    assert size(replace(now, prospects=dict(reversed(now.prospects.items())))) == size(now)
    assert orders(oracle.filled(now, intents))[0] == {}


@pytest.mark.parametrize(("equity", "markets"), [(50, 10), (50, 11), (50, 30), (30, 7)])
def test_more_good_bets_than_a_small_fund_can_order_still_get_orders(equity, markets):
    fees = Fees(D("0.10"), least_deposit=D(5))
    bets = [prospect(f"M{n}-1", opinion("0.70", trust="0.75"), fees=fees) for n in range(markets)]
    bought, _ = orders(situation(*bets, equity=equity, order_dollars="5", **ROOMY))
    assert equity * 0.6 <= sum(each.reserve for each in bought.values()) <= equity
