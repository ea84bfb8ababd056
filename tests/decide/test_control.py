import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from oddsmith.brokers.paper import PaperBroker
from oddsmith.clock import Clock
from oddsmith.decide.baskets import basket
from oddsmith.decide.favourites import Quotes, favourites, fit_gamma
from oddsmith.decide.rules import CurveRules
from oddsmith.domain.books import Side, walk
from oddsmith.domain.orders import Ended
from oddsmith.domain.refusals import Reason, Refusal
from tests.builders import FREE, KALSHI_FEES, D, book, prospect, situation

RULES = CurveRules()


def legs(*bids, fees=KALSHI_FEES, size=10**6, **fields):
    fields = {"exclusive": True} | fields
    return [
        prospect(f"A-{n}", bid=[(bid, size)], ask=str(D(bid) + D("0.01")), fees=fees, **fields)
        for n, bid in enumerate(bids)
    ]


def tried(event, **setup):
    return basket(event, "b@1", situation(*event, **setup))


def test_a_basket_buys_equal_contracts_not_equal_dollars():
    # NO at 0.60 and at 0.35, with at most $10 a leg: 16 of each, $15.20 out and at least $16 back.
    intents = tried(legs("0.40", "0.65", fees=FREE), order_dollars="10")
    assert [(each.side, each.contracts) for each in intents] == [(Side.NO, 16)] * 2
    assert sum(each.reserve for each in intents) == D("15.20")


@pytest.mark.parametrize(
    ("event", "reason"),
    [
        (legs("0.51", "0.51"), Reason.NO_EDGE),  # the fees eat it
        (legs("0.55", "0.55", exclusive=False), Reason.NO_EDGE),
        (legs("0.55", "0.55", days=300), Reason.SLOW_RETURN),
        (legs("0.55", "0.55", size=3, terms={"min_contracts": D(5)}), Reason.NO_DEPTH),
    ],
)
def test_baskets_that_do_not_pay(event, reason):
    assert tried(event).reason is reason


def test_all_legs_or_none():
    event = legs("0.55", "0.55")
    intents = dict(zip("xy", tried(event), strict=True))
    thinned = situation(event[0], replace(event[1], available=book([("0.55", 3)], "0.56")))

    async def submit():
        return [each async for batch in PaperBroker().submit(intents, thinned) for each in batch]

    assert [type(each) for each in Clock().run(submit())] == [Ended, Ended]


@given(st.lists(st.decimals("0.05", "0.70", places=2), min_size=2, max_size=6), st.integers(1, 2000))
def test_a_basket_pays_even_in_the_worst_case(bids, size):
    event = legs(*map(str, bids), size=size)
    intents = tried(event)
    if not isinstance(intents, Refusal):
        cost = sum(
            KALSHI_FEES.cost(walk(leg.book.asks(Side.NO), each.contracts))
            for leg, each in zip(event, intents, strict=True)
        )
        assert cost < intents[0].contracts * (len(event) - 1)
        assert cost <= 250


def test_the_curve_covers_both_sides_in_range_and_time():
    rows = [(0.89, 0.91, 5), (0.09, 0.11, 5), (0.20, 0.22, 21), (0.70, 0.72, 5), (0.98, 0.99, 5), (0.89, 0.91, 22)]
    bid, ask, days = np.array(rows).T
    chance = favourites(Quotes(np.array(["m"] * 6), bid, ask, days, days, 1.15, RULES))
    assert chance[:2] == pytest.approx([0.926, 0.074], abs=5e-4)
    assert list(map(math.isnan, chance)) == [False] * 3 + [True] * 3


def test_gamma_starts_at_the_prior_and_moves_with_the_weight_of_events():
    assert fit_gamma({}, RULES) == 1.15
    assert fit_gamma({0.9: (100, 90.0)}, RULES) == pytest.approx(1.07, abs=0.005)
    assert fit_gamma({0.9: (50_000, 45_000.0), 0.1: (50_000, 5000.0)}, RULES) == pytest.approx(1, abs=0.001)
    assert 1.15 < fit_gamma({0.9: (5, 5.0)}, RULES) < 1.2
