"""A quick slice of `make simulate`."""

import pytest

from tests.simulation.bugs import BUGS, kind_for, seeds_for
from tests.simulation.history import simulate
from tests.simulation.quoting import QuotingHistory

TELLING = (10, 11, 17, 18, 20, 21, 41, 45, 47, 53, 113)  # tried first, only to save time
QUOTING_TELLING = (0, 5, 38)


@pytest.mark.parametrize("first", range(0, 40, 10))
def test_histories_with_faults_and_kills_end_exactly_right(first):
    assert {seed: problems for seed in range(first, first + 10) if (problems := simulate(seed)[0])} == {}


def test_histories_that_make_markets_end_exactly_right():
    assert {seed: problems for seed in range(6) if (problems := simulate(seed, QuotingHistory)[0])} == {}


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_caught(bug):
    with BUGS[bug]:
        seeds = sorted(
            seeds_for(bug, 600), key=lambda seed: seed not in (QUOTING_TELLING if kind_for(bug) else TELLING)
        )
        assert any(simulate(seed, kind_for(bug))[0] for seed in seeds)


def test_a_resting_order_whose_fills_name_no_order_is_booked_though_its_market_has_settled():
    assert not simulate(733)[0]


@pytest.mark.parametrize("seed", [3339, 7545, 7644])
def test_a_trade_just_before_the_first_reading_is_not_caught_halfway(seed):
    assert not simulate(seed)[0]


def test_the_last_fills_of_a_resting_order_whose_reply_was_lost_are_still_ours():
    assert not simulate(11428)[0]
