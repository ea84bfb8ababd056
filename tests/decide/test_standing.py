import math
from collections import defaultdict
from datetime import timedelta
from random import Random
from statistics import median

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oddsmith.decide.rules import StandingRules
from oddsmith.decide.standing import EventRecord, Rank, Tally, add_score, merge, revalue, score_of, standing_of
from oddsmith.domain.books import Touch
from oddsmith.domain.forecasts import Estimate
from tests.builders import KALSHI_FEES, NOW, D

RULES = StandingRules()


def score(probability, bid, ask, **bounds):
    estimate = Estimate("m", D(probability), **{name: D(value) for name, value in bounds.items()})
    return score_of(estimate, Touch(D(bid), D(ask)), KALSHI_FEES, NOW, RULES)


class Record:
    def __init__(self):
        self.tally, self.events = Tally(), defaultdict(EventRecord)

    def forecast(self, event, market, *numbers):
        self.tally, self.events[event] = add_score(self.tally, self.events[event], market, score(*numbers))

    def value(self, event, market, payout, day, final=True):
        when = NOW.date() + timedelta(days=day)
        self.tally, self.events[event] = revalue(self.tally, self.events[event], market, D(payout), when, final)

    @property
    def standing(self):
        return standing_of(self.tally, RULES)


def test_with_no_forecasts():
    standing = standing_of(Tally(), RULES)
    assert (standing.trust, standing.evidence, standing.budget) == pytest.approx((0.25, 1, 0.10))
    assert standing.status is Rank.TRIAL


@pytest.mark.parametrize(("second_day", "evidence", "trust"), [(2, 1.348014, 0.312852), (1, 1.159903, 0.280817)])
def test_the_worked_example(second_day, evidence, trust):
    record = Record()
    record.forecast("A", "a", "0.70", "0.48", "0.50")
    record.forecast("B", "b1", "0.20", "0.40", "0.42")
    record.forecast("B", "b2", "0.10", "0.30", "0.31")
    record.value("A", "a", 1, day=1)
    record.value("B", "b1", 0, day=second_day)
    record.value("B", "b2", 0, day=second_day)
    gains = record.events["A"].gains + record.events["B"].gains
    assert gains == pytest.approx([0.352657, 0.297017, 0.259270], abs=5e-7)
    assert (record.standing.evidence, record.standing.trust) == pytest.approx((evidence, trust), abs=5e-7)


def test_a_forecast_inside_the_spread_and_fee_is_no_bet():
    assert score("0.51", "0.48", "0.50").bet is None
    assert score("0.47", "0.48", "0.50").bet is None


def test_bounds_move_the_bet_but_not_the_brier_score():
    yes, no = (
        score("0.60", "0.28", "0.30", low="0.50", high="0.70"),
        score("0.60", "0.80", "0.82", low="0.5", high="0.7"),
    )
    assert (yes.bet.probability, no.bet.probability, yes.probability) == (0.55, 0.65, 0.60)


def test_one_longshot_gains_at_most_four():
    assert score("0.90", "0.01", "0.02").bet.gain(1) == 4


def test_two_events_found_to_be_one_count_once():
    record = Record()
    for day, name in enumerate("AB", 1):
        record.forecast(name, name, "0.70", "0.48", "0.50")
        record.value(name, name, 1, day)
    tally, _ = merge(record.tally, record.events["A"], record.events["B"])
    assert (tally.events, tally.settled_events) == (1, 1)
    assert tally.log_wealth == pytest.approx(record.events["A"].log_wealth())


def forecaster(seed, *, skilled, events=300, together=1):
    """`together` events share one cause and one day."""
    random, record = Random(seed), Record()
    for day in range(events // together):
        truth, guess = random.uniform(0.2, 0.8), random.uniform(0.2, 0.8)
        payout = int(random.random() < (truth if skilled else 0.5))
        for copy in range(together):
            record.forecast((day, copy), "m", f"{truth if skilled else guess:.2f}", "0.49", "0.51")
            record.value((day, copy), "m", payout, day)
    return record


def test_skill_is_promoted_and_noise_is_not():
    assert {forecaster(seed, skilled=True).standing.status for seed in range(8)} == {Rank.PROMOTED}
    unskilled = [forecaster(seed, skilled=False) for seed in range(20)]
    assert Rank.FROZEN in {each.standing.status for each in unskilled}
    assert median(each.standing.budget for each in unskilled) < 0.05
    assert all(
        each.standing.status is not Rank.PROMOTED and each.tally.brier > each.tally.market_brier for each in unskilled
    )


def test_many_copies_of_one_lucky_bet_are_worth_one():
    once, copied = (forecaster(3, skilled=False, events=10 * n, together=n) for n in (1, 25))
    assert copied.standing.evidence == pytest.approx(once.standing.evidence)


def test_nothing_is_promoted_before_thirty_settled_events():
    record = Record()
    for day in range(30):
        assert record.standing.status is Rank.TRIAL
        record.forecast(day, "m", "0.95", "0.48", "0.50")
        record.value(day, "m", 1, day)
    assert record.standing.status is Rank.PROMOTED


def test_a_huge_record_does_not_overflow():
    assert standing_of(Tally(log_wealth=tuple(1e5 * n for n in range(20))), RULES).budget == 1
    assert standing_of(Tally(log_wealth=(-1e5,) * 20), RULES).trust == 0


STEPS = st.tuples(st.integers(0, 3), st.integers(0, 2), st.integers(0, 100), st.booleans())


@given(st.lists(st.integers(1, 99), min_size=12, max_size=12), st.lists(STEPS, max_size=30))
def test_the_running_sums_equal_the_formula_worked_from_scratch(cents, steps):
    record, days, day = Record(), defaultdict(dict), 1
    for event in range(4):
        for market in range(3):
            record.forecast(event, market, D(cents[3 * event + market]) / 100, "0.40", "0.42")
    for event, market, payout, next_day in steps:
        day += next_day
        record.value(event, market, D(payout) / 100, day, final=False)
        days[day][event] = record.events[event].mean_gain

    means, by_day, squares = defaultdict(float), 0, 0
    for closing in days.values():
        moves = [mean - means[event] for event, mean in closing.items()]
        by_day, squares = by_day + sum(moves) ** 2, squares + sum(move**2 for move in moves)
        means |= closing
    herding = max(1, by_day / squares) if squares > 1e-12 else 1
    bets = [event.gains for event in record.events.values() if event.gains]
    wealth = [
        math.exp(sum(sum(math.log(1 + t / 40 * g) for g in gains) / len(gains) for gains in bets) / herding)
        for t in range(1, 40, 2)
    ]
    assert record.standing.evidence == pytest.approx(sum(wealth) / 20)
