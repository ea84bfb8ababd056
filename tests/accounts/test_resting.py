"""Resting buys, and baskets bought leg by leg."""

import io
from datetime import timedelta

import pytest
from filelock import FileLock

from tests.accounts.test_jupiter import altered
from tests.builders import D

kalshi_only = pytest.mark.parametrize("venue", ["kalshi"])


@pytest.fixture
def resting(owner):
    owner.set_up("rest_minutes = 15")
    owner.rig.quote(owner.market, "0.48", [("0.50", 10), ("0.56", 900)])
    assert owner.buy()["contracts"] == "10"
    [order] = owner.exchange.state.resting()
    return order


def test_a_buy_rests_with_an_expiry_and_its_cash_stays_reserved(owner, resting):
    assert timedelta(minutes=14) < resting.terms.expires_at - resting.placed_at <= timedelta(minutes=15)
    assert owner.buy(market=owner.rig.markets[1]) is None  # the hour's $50 is all reserved
    assert {"hourly_limit", "order_resting"} <= owner.refused()
    owner.exchange.fill_resting(resting, 25)
    assert owner("monitor")["funds"][0]["orders"][0]["filled"] == "35"
    owner.rig.wait(minutes=70)
    assert owner("monitor")["funds"][0]["orders"] == []
    assert (owner.held()[owner.market]["by_hand"], owner.agrees()) == ("0", True)


@kalshi_only
def test_it_expires_a_minute_before_the_close(owner):
    owner.set_up("rest_minutes = 15")
    closes_at = owner.exchange.contract(owner.market).event.closes_at
    owner.rig.wait(seconds=(closes_at - owner.rig.clock.now()).total_seconds() - 600)
    owner.rig.quote(owner.market, "0.48", [("0.50", 10), ("0.56", 900)])
    owner.buy()
    assert owner.rig.orders[0].terms.expires_at == closes_at - timedelta(minutes=1)


def test_halt_cancels_it_and_outlasts_a_restart(owner, resting):
    assert owner("halt")["funds"][0]["orders"] == []
    assert resting.status == "cancelled"
    assert (owner("monitor")["funds"][0]["halted"], len(owner.rig.sent)) == (True, 1)


def test_a_halt_that_cannot_cancel_says_so_and_the_next_live_cycle_does(owner, resting):
    owner.mode = "observe"
    result = owner.text("halt")
    assert (result.code, "TRADING_MODE=live" in result.err, resting.status) == (3, True, "resting")
    owner.mode = "live"
    owner("monitor")
    assert resting.status == "cancelled"


def test_an_exit_withdraws_it_first_and_is_immediate(owner, resting):
    owner.rig.quote(owner.market, "0.48", "0.56")
    assert owner.buy(0.5, "--ceiling", 0) is None
    assert (resting.status, owner.rig.orders[-1].terms.time_in_force) == ("cancelled", "ioc")


def test_our_own_bid_does_not_mark_our_position(owner, resting):
    assert owner("monitor")["funds"][0]["positions"][0]["mark"] == "0.48"


@pytest.fixture
def basket(owner):
    owner.set_up("limits = { hourly = 0.2 }", playbooks=("manual", "no-baskets"))
    for leg in owner.rig.legs:
        owner.rig.quote(leg, [("0.30", 50), ("0.29", 500)], "0.31")

    def before_leg(number, action):
        owner.exchange.before_match = lambda terms: len(owner.rig.sent) == number and action(terms.market)

    return before_leg


@kalshi_only
def test_a_basket_whose_leg_fills_in_part_is_completed(owner, basket):
    basket(3, lambda leg: owner.rig.quote(leg, [("0.30", 5), ("0.29", 20), ("0.28", 500)], "0.31"))
    owner("monitor")
    assert (len(owner.held()), len(set(owner.exchange.positions().values())), owner.agrees()) == (4, 1, True)


@kalshi_only
def test_a_basket_whose_leg_is_gone_is_unwound_within_its_stated_loss_and_reported(owner, basket):
    basket(3, lambda leg: owner.rig.quote(leg, "0.05", "0.06"))
    fund = owner("monitor")["funds"][0]
    assert (fund["positions"], "broken_basket" in owner.refused()) == ([], True)
    assert 0 < 1000 - D(fund["cash"]) <= D("0.05") * 200


@kalshi_only
def test_a_basket_that_cannot_be_levelled_within_its_loss_waits_and_says_so(owner, basket):
    basket(3, lambda _: [owner.rig.quote(leg, "0.05", "0.70") for leg in owner.rig.legs])
    fund = owner("monitor")["funds"][0]
    assert (len(fund["positions"]), "unfinished" in " ".join(fund["notes"])) == (2, True)
    for leg in owner.rig.legs:
        owner.rig.quote(leg, "0.29", "0.30")
    owner.set_up("limits = { hourly = 0.3, drawdown = 1, daily_loss = 1 }")
    assert len(owner("monitor")["funds"][0]["positions"]) in (0, 4)


@kalshi_only
def test_a_preview_of_closing_does_not_finish_a_basket(owner, basket, monkeypatch):
    basket(3, lambda _: [owner.rig.quote(leg, "0.05", "0.70") for leg in owner.rig.legs])
    owner("monitor")
    for leg in owner.rig.legs:
        owner.rig.quote(leg, "0.29", "0.30")
    sent = len(owner.rig.sent)
    monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
    assert (owner("close")["sold"], len(owner.rig.sent)) == (False, sent)


def test_a_halt_whose_cancel_fails_while_a_cycle_holds_the_fund_says_so(owner, resting, home):
    owner.rig.fault = lambda request: None if request.method == "GET" else "429"
    with FileLock(home / "sandbox/locks/fund-account.lock"):
        result = owner.text("halt")
    assert (result.code, owner.market in result.err) == (3, True)


@pytest.mark.parametrize("venue", ["polymarket-us"])
@pytest.mark.parametrize(("field", "offered"), [("goodTillTime", 5000), ("goodTillTime", 10), ("createTime", 5000)])
def test_a_lost_order_whose_record_lacks_a_time_keeps_its_fills_and_their_stop(owner, field, offered):
    def strip(body):
        for order in [body["order"]] if "order" in body else body.get("orders", ()):
            order.pop(field, None)

    owner.set_up("rest_minutes = 10")
    owner.rig.quote(owner.market, "0.48", "0.50", size=offered)
    altered(owner, "/v1/order", strip)
    owner.rig.fail_orders("lost_reply")
    owner.forecast(0.8, "--stop", 0.3)
    owner.text("monitor"), owner.text("halt")
    owner.rig.wait(minutes=12)
    assert owner("monitor")["funds"][0]["orders"] == []
    held = owner.held()[owner.market]
    assert (held["by_hand"], held["stop"], len(owner.rig.orders), owner.agrees()) == ("0", "0.3", 1, True)
