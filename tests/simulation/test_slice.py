"""A quick slice of `make simulate`."""

import pytest

from tests.simulation.bugs import BUGS, kind_for, seeds_for
from tests.simulation.history import simulate
from tests.simulation.quoting import QuotingHistory

# A history that shows each bug. It is tried first, only to save time.
TELLING = {
    "a failed send is built anew": 47,
    "a node's error is taken for a refusal": 11,
    "a transaction is recorded only after it is sent": 113,
    "a transaction that has not landed is taken for expired": 11,
    "whatever the server builds is signed": 20,
    "a fill beyond the limit halts nothing": 11,
    "winnings are left unclaimed": 11,
    "YES and NO are taken to net into cash": 29,
    "a price jump pulls nothing": 38,
    "a purchase ignores the fund's own quotes": 5,
    "unnamed fills are never a quote's": 5,
    "a failed order is sent again": 45,
    "a 5xx is taken for a refusal": 21,
    "a restart forgets open orders": 9,
    "an order that is not listed at once is taken for absent": 10,
    "fills are booked each time they are read": 10,
    "a NO price is sent as it is": 45,
    "holdings do not count toward the limits": 18,
    "a deposit is profit": 1,
    "a broken basket is left as it is": 18,
}


@pytest.mark.parametrize("first", range(0, 40, 10))
def test_histories_with_faults_and_kills_end_exactly_right(first):
    assert {seed: problems for seed in range(first, first + 10) if (problems := simulate(seed)[0])} == {}


def test_histories_that_make_markets_end_exactly_right():
    assert {seed: problems for seed in range(6) if (problems := simulate(seed, QuotingHistory)[0])} == {}


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_caught(bug):
    with BUGS[bug]:
        seeds = sorted(seeds_for(bug, 600), key=lambda seed: seed != TELLING.get(bug))
        assert any(simulate(seed, kind_for(bug))[0] for seed in seeds)


def test_a_resting_order_whose_fills_name_no_order_is_booked_though_its_market_has_settled():
    assert not simulate(733)[0]


@pytest.mark.parametrize("seed", [3339, 7545, 7644])
def test_a_trade_just_before_the_first_reading_is_not_caught_halfway(seed):
    assert not simulate(seed)[0]


def test_the_last_fills_of_a_resting_order_whose_reply_was_lost_are_still_ours():
    assert not simulate(11428)[0]
