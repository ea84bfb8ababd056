"""Where quotes go, and how much of one real trades fill on paper."""

from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from oddsmith.brokers.paper_quotes import paper_fill
from oddsmith.decide.checks import check
from oddsmith.decide.quoting import new_quotes, stale_quotes
from oddsmith.decide.quoting_rules import QuotingRules
from oddsmith.domain.books import Print, Side, Touch
from oddsmith.domain.fees import Fees
from oddsmith.domain.orders import Accepted, Intent
from oddsmith.domain.refusals import Reason
from tests.builders import NOW, D, opinion, position, prospect, situation

RULES = QuotingRules()


def market(*opinions, bid="0.47", ask="0.53", days=1, **more):
    return prospect("A-1", *opinions, bid=bid, ask=ask, days=days, **more)


def quotes(now):
    return new_quotes(now.prospects["A-1"], now, RULES)


def shown(now):
    """The YES bid and the YES ask, or why not."""
    return [str(each.yes_limit) if isinstance(each, Intent) else each.reason for each in quotes(now)]


def posted(now):
    portfolio = now.portfolio
    for intent in (each for each in quotes(now) if isinstance(each, Intent)):
        portfolio = portfolio.intend(intent.side, intent, NOW).after(Accepted(intent.side, resting=True), NOW)
    return replace(now, portfolio=portfolio)


def test_quotes_stand_a_margin_either_side_of_the_belief_and_hold_a_hundredth_of_equity():
    yes, no = quotes(situation(market(opinion("0.50"))))
    assert (yes.limit, yes.contracts, no.limit, no.contracts) == (D("0.48"), 20, D("0.48"), 20)
    assert (yes.rests_until, yes.posting.mid) == (NOW + timedelta(minutes=15), D("0.50"))


def test_trust_moves_the_bid_and_the_ask_is_never_under_the_forecast_itself():
    # Belief: 0.50 + 0.25 x 0.04 = 0.51, so the bid is 0.49. The ask is a margin over the forecast's 0.54.
    assert shown(situation(market(opinion("0.54", trust="0.25"), bid="0.49", ask="0.51"))) == ["0.49", "0.56"]


def test_uncertainty_and_maker_fees_widen_them():
    assert shown(situation(market(opinion("0.50", low="0.44", high="0.54")))) == ["0.45", "0.54"]
    assert shown(situation(market(opinion("0.50"), fees=Fees(D("0.07"), D("0.0175"))))) == ["0.47", "0.53"]


def test_one_tick_over_the_best_bid_is_enough():
    assert shown(situation(market(opinion("0.50"), bid="0.45", ask="0.55"))) == ["0.46", "0.54"]


def test_inventory_lowers_both():
    # f = 50 / 500, so the bid is (0.50 - 0.1) / 0.9 - 0.02 = 0.424. The ask wants a sixth of its margin.
    held = {"A-1": position(100, 50)}
    assert shown(situation(market(opinion("0.50"), bid="0.49", ask="0.51"), held=held)) == ["0.42", "0.51"]


def test_a_distant_settlement_must_pay_for_the_wait():
    # 0.50 / (1 + 0.30 x 1 year) = 0.3846
    assert shown(situation(market(opinion("0.50"), days=365))) == ["0.38", "0.62"]


def test_an_empty_book_is_quoted_outside_the_bounds_and_not_at_all_without_them():
    assert shown(situation(market(opinion("0.3", low="0.2", high="0.45"), bid=None, ask=None))) == ["0.18", "0.47"]
    assert shown(situation(market(opinion("0.3"), bid=None, ask=None))) == [Reason.NO_TWO_SIDED_BOOK]


def test_at_a_limit_only_the_side_that_sells_is_quoted():
    now = situation(market(opinion("0.50")), held={"A-1": position(12, 6)}, market="0.006")
    refusal, selling = quotes(now)
    assert (refusal.reason, selling.contracts, check([selling], now, D(1000))) == (Reason.MARKET_LIMIT, 12, None)


def test_both_sides_share_the_playbooks_budget():
    yes, no = quotes(situation(market(opinion("0.50", budget="0.015"))))
    assert (yes.contracts, no.contracts) == (20, 10)


@pytest.mark.parametrize(
    ("changed", "reason"),
    [
        ({"seen_at": NOW - timedelta(seconds=61)}, Reason.STALE_BOOK),
        ({"bid": "0.52", "ask": "0.58"}, Reason.PRICE_JUMP),
        ({"bid": None}, Reason.PRICE_JUMP),
        ({"closes_at": NOW + timedelta(minutes=30)}, Reason.NEAR_CLOSE),
    ],
)
def test_both_are_pulled(changed, reason):
    view = opinion("0.50", touch=Touch(D("0.47"), D("0.53")))
    later = replace(posted(situation(market(view))), prospects={"A-1": market(view, **changed)})
    keys, refusal = stale_quotes(later.prospects["A-1"], later, RULES)
    assert (keys, refusal.reason) == (["yes", "no"], reason)


def test_a_quote_that_pays_too_much_is_moved_and_one_a_tick_behind_keeps_its_place():
    later = replace(posted(situation(market(opinion("0.50")))), prospects={"A-1": market(opinion("0.51"), bid="0.48")})
    assert stale_quotes(later.prospects["A-1"], later, RULES) == (["no"], None)


def test_a_quote_ends_with_its_forecast_and_before_the_close():
    assert quotes(situation(market(opinion("0.5", at=NOW - timedelta(minutes=55)))))[0].rests_until.minute == 5
    assert quotes(situation(market(opinion("0.5"), closes_at=NOW + timedelta(minutes=37))))[0].rests_until.minute == 7


cents = st.integers(1, 99).map(lambda cent: D(cent) / 100)


@given(
    st.lists(cents, min_size=3, max_size=3).map(sorted),
    st.lists(cents, min_size=2, max_size=2, unique=True).map(sorted),
    st.sampled_from([(1, 1), (1, 1), (0, 1), (1, 0), (0, 0)]),
    st.sampled_from(["0", "0.25", "1"]),
    st.integers(-300, 300),
    st.sampled_from(["0.004", "0.02", "0.15"]),
)
def test_any_quote_has_an_edge_passes_the_last_check_and_is_then_left_alone(bounds, touch, sides, trust, net, limit):
    low, probability, high = bounds
    bid, ask = (str(price) if there else None for price, there in zip(touch, sides, strict=True))
    held = {"A-1": position(abs(net), D(abs(net)) / 2, Side.YES if net > 0 else Side.NO)} if net else {}
    view = opinion(probability, low=low, high=high, trust=trust)
    now = situation(market(view, bid=bid, ask=ask), held=held, market=limit)
    after = now
    for intent in (each for each in quotes(now) if isinstance(each, Intent)):
        assert intent.limit < intent.side.of(high if intent.side is Side.YES else low)
        assert check([intent], after, now.portfolio.equity) is None
        portfolio = after.portfolio.intend(intent.side, intent, NOW).after(Accepted(intent.side, resting=True), NOW)
        after = replace(after, portfolio=portfolio)
    assert stale_quotes(after.prospects["A-1"], after, RULES)[0] == []


def filled(*trades):
    """Of a paper bid for 20 YES at 0.48, behind 100 others."""
    order = posted(situation(market(opinion("0.50"), bid=[("0.48", 100)], ask="0.52"))).portfolio.orders["yes"]
    prints = [
        Print(name, NOW + timedelta(seconds=seconds), D(price), D(contracts), Side(taker))
        for name, seconds, price, contracts, taker in trades
    ]
    fill = paper_fill("yes", order, prints, NOW + timedelta(hours=1))
    return fill and (fill.contracts, fill.price)


def test_trades_at_its_price_fill_it_only_after_the_queue():
    assert filled(("a", 60, "0.48", 60, "no"), ("b", 70, "0.48", 40, "no")) is None
    assert filled(("a", 60, "0.48", 60, "no"), ("b", 70, "0.48", 47, "no")) == (7, D("0.48"))


def test_a_trade_through_its_price_fills_it_at_its_own_price_and_shows_the_queue_gone():
    assert filled(("a", 60, "0.45", 5, "no"), ("b", 70, "0.48", 3, "no")) == (8, D("0.48"))
    assert filled(("a", 60, "0.45", 900, "no")) == (20, D("0.48"))


def test_other_trades_fill_nothing():
    early, late = ("a", 1, "0.40", 500, "no"), ("b", 901, "0.40", 500, "no")
    assert filled(early, late, ("c", 60, "0.49", 500, "no"), ("d", 60, "0.48", 500, "yes")) is None


def test_a_trade_listed_twice_counts_once():
    assert filled(*[("a", 60, "0.45", 5, "no")] * 2) == (5, D("0.48"))


def test_wide_bounds_never_lift_a_bid_above_the_forecast():
    doubter = opinion("0.65", low="0.4", high="0.9", trust="0.25")
    yes, _ = quotes(situation(market(doubter, bid="0.75", ask="0.77")))
    assert yes.limit == D("0.63")
