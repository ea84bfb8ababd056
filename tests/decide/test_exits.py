from datetime import timedelta

import pytest

from oddsmith.decide.exits import exits, fresh_mark
from oddsmith.decide.reconcile import reconcile
from oddsmith.decide.rules import Limits
from oddsmith.domain.books import Side, Touch
from oddsmith.domain.fees import Action
from oddsmith.domain.orders import Purpose, Target
from oddsmith.domain.refusals import Reason
from tests.builders import FREE, NOW, D, opinion, orders, position, prospect, situation


def sale(market, held, /, **setup):
    return orders(situation(market, held={"A-1": held}, **setup), exits)[0].get("A-1")


def test_silence_never_means_sell():
    assert sale(prospect("A-1", bid="0.98", ask="0.99"), position(100, 50)) is None


def test_trust_budget_and_caps_never_force_a_sale():
    assert sale(prospect("A-1", opinion("0.55", trust="0.01", budget="0")), position(1500, 750), market="0.01") is None


def test_a_position_is_sold_only_into_bids_that_pass_a_fresh_forecast_after_fees():
    # 0.62 less its fee is 0.6035, and 0.61 less its fee is 0.5933.
    market = prospect("A-1", opinion("0.60", trust="0.1"), bid=[("0.62", 30), ("0.61", 900)], ask="0.63")
    order = sale(market, position(100, 50))
    assert (order.action, order.limit, order.purpose) == (Action.SELL, D("0.62"), Purpose.PAST_FORECAST)
    assert sale(prospect("A-1", opinion("0.60"), bid="0.61", ask="0.63"), position(100, 50)) is None


def test_a_sale_is_judged_on_the_estimate_moved_toward_its_upper_bound():
    bounded = opinion("0.60", low="0.50", high="0.70")
    assert sale(prospect("A-1", bounded, bid="0.65", ask="0.66", fees=FREE), position(10, 5)) is None
    assert sale(prospect("A-1", bounded, bid="0.66", ask="0.67", fees=FREE), position(10, 5))


def test_a_stop_is_a_price_of_the_side_held():
    held = position(100, 95, Side.NO, stop=D("0.855"))
    assert sale(prospect("A-1", bid="0.05", ask="0.06"), held) is None
    assert sale(prospect("A-1", bid="0.14", ask="0.15"), held).purpose is Purpose.STOP


@pytest.mark.parametrize(
    "book", [{"bid": "0.05"}, {"bid": None}, {"bid": "0.3", "ask": "0.31", "seen_at": NOW - timedelta(minutes=17)}]
)
def test_no_stop_is_decided_on_a_wide_or_old_book(book):
    assert sale(prospect("A-1", **book), position(100, 50, stop=D("0.4"))) is None


def test_take_profit_never_sells_under_its_price():
    order = sale(prospect("A-1", bid=[("0.80", 5), ("0.79", 900)], ask="0.81"), position(100, 50, take_profit=D("0.8")))
    assert (order.purpose, order.limit) == (Purpose.TAKE_PROFIT, D("0.80"))


def test_neither_a_halt_nor_bad_sources_nor_a_freeze_blocks_an_exit():
    leave = opinion("0.7", unverified="dead link", allowance={"frozen": True})
    held = position("100.37", 50, ceilings={"p": D(0)})
    assert sale(prospect("A-1", leave, ask=None), held, portfolio={"halted": "x"}).contracts == D("100.37")


def test_a_frozen_playbook_cannot_sell_anothers_position():
    assert sale(prospect("A-1", opinion("0.1", playbook="bad", allowance={"frozen": True})), position(100, 50)) is None


def test_what_is_held_to_settlement_is_not_sold_on_a_forecast():
    assert sale(prospect("A-1", opinion("0.1")), position(100, 50, to_settlement=True)) is None


def test_an_exit_does_not_dump_into_a_collapsed_book():
    now = situation(prospect("A-1", bid="0.01"), held={"A-1": position(100, 50, ceilings={"p": D(0)})})
    assert orders(now, exits) == ({}, {"A-1": Reason.NO_BID})


def test_a_lower_ceiling_trims_by_share_of_cost():
    held = position(200, 80).instructed(opinion("0.7", ceiling="0.05").forecast, D(1000))
    assert sale(prospect("A-1"), held).contracts == 75


def test_a_crossed_book_sells_nothing_and_marks_nothing():
    held, crossed = position(100, 50, ceilings={"p": D(0)}), prospect("A-1", bid="0.90", ask="0.50")
    assert orders(situation(crossed, held={"A-1": held}), exits) == ({}, {"A-1": Reason.NO_TWO_SIDED_BOOK})
    assert fresh_mark(held, crossed.book, crossed.book, Limits()).price == D("0.5")


def test_a_forecast_for_the_other_side_does_not_move_this_sides_stop():
    turned = opinion("0.1", stop="0.6", touch=Touch(D("0.48"), D("0.5"))).forecast
    assert position(100, 50, stop=D("0.3")).instructed(turned, D(1000)).stop == D("0.3")


def test_nothing_is_bought_that_the_same_forecasts_would_sell():
    doubter = opinion("0.05", playbook="doubter", trust="0.01")
    assert orders(situation(prospect("A-1", opinion("0.7"), doubter))) == ({}, {"A-1": Reason.NO_EDGE})


def test_what_was_bought_by_hand_is_not_sold():
    held = position(100, 50, by_hand=D(70), ceilings={"p": D(0)})
    assert sale(prospect("A-1"), held).contracts == 30


def test_the_ceiling_that_a_position_was_bought_under_does_not_trim_it():
    assert sale(prospect("A-1", opinion("0.7", ceiling="0.05", at=NOW - timedelta(hours=2))), position(200, 80)) is None


def target(market, cost, side=Side.YES, purpose=Purpose.EDGE, limit="0.5"):
    return Target(market, side, D(cost), D(limit), purpose)


def test_a_target_is_total_cost_basis():
    now = situation(prospect("A-1", fees=FREE), equity=10_000, held={"A-1": position(240, 120)})
    assert reconcile([target("A-1", 200)], now)[0][0].reserve == 80


@pytest.mark.parametrize(
    ("cost", "purpose"), [("120.05", Purpose.EDGE), ("119.95", Purpose.CEILING), ("50", Purpose.EDGE)]
)
def test_a_tiny_gap_is_a_hold_and_a_buy_target_never_sells(cost, purpose):
    now = situation(prospect("A-1"), equity=10_000, held={"A-1": position(240, 120)})
    intents, refusals = reconcile([target("A-1", cost, purpose=purpose)], now)
    assert (intents, refusals[0].reason) == ([], Reason.AT_TARGET)


def test_a_zero_target_sells_even_what_cost_nothing():
    now = situation(prospect("A-1"), held={"A-1": position(7, 0)})
    assert reconcile([target("A-1", 0, purpose=Purpose.CLOSE, limit="0.471")], now)[0][0].limit == D("0.48")


def test_a_bad_target_is_refused_alone_and_sales_go_first():
    held = {"C-1": position(10, 5, Side.NO), "E-1": position(10, 5)}
    now = situation(*(prospect(f"{name}-1") for name in "ABCDE"), held=held)
    wanted = [target("A-1", 9), target("A-1", 8), target("B-1", 0), target("C-1", 9), target("D-1", 9)]
    intents, refusals = reconcile([*wanted, target("E-1", 0, purpose=Purpose.CLOSE, limit="0.4")], now)
    assert [(each.market, each.action) for each in intents] == [("E-1", Action.SELL), ("D-1", Action.BUY)]
    reasons = {each.market: each.reason for each in refusals}
    assert reasons == {"A-1": Reason.DUPLICATE_TARGET, "B-1": Reason.NOTHING_HELD, "C-1": Reason.OTHER_SIDE_HELD}
