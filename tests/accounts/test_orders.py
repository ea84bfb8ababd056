"""Live orders: the checks before one, unknown outcomes, and the operator's controls."""

import io
import json
import sqlite3
from contextlib import closing

import httpx2
import pytest
from filelock import FileLock
from msgspec.structs import replace

from oddsmith.cli import execute
from oddsmith.ledger.entries import Intended
from tests.builders import D
from tests.simulation.rig import Killed, creates


def when(rig, moment, action):
    """Do this once, at the first step of that name."""

    def step(name):
        if name == moment:
            rig.step = lambda _: None
            action()

    rig.step = step


def kill():
    raise Killed


def killed(owner, moment):
    when(owner.rig, moment, kill)
    with pytest.raises(Killed):
        owner.text("monitor")


@pytest.mark.parametrize("fault", ["lost_reply", "timeout", "late", "5xx_after", "garbled"])
@pytest.mark.parametrize("named", [True, False])
def test_a_partly_filled_order_whose_reply_is_lost_is_recovered_in_the_same_cycle(owner, fault, named):
    owner.exchange.fill_share, owner.exchange.names_orders = D("0.6"), named
    owner.rig.fail_orders(fault)
    held, [order] = owner.buy(), owner.rig.orders
    assert (D(held["contracts"]), held["by_hand"], len(owner.rig.sent)) == (order.filled, "0", 1)
    assert D(owner.fund()["fees"]) == sum(fill.fee for fill in owner.exchange.state.fills)
    assert owner.agrees()


@pytest.mark.parametrize("fault", ["429", "unreachable", httpx2.Response(400), httpx2.Response(403)])
def test_a_clear_refusal_holds_nothing_up(owner, fault):
    owner.rig.fail_orders(fault)
    assert owner.buy() is None
    assert owner.rig.clock.elapsed < 20
    assert owner("monitor")["funds"][0]["positions"]


def test_no_fill_is_believed_only_after_the_venue_has_had_time_and_nothing_is_sent_meanwhile(owner):
    owner.set_up("limits = { market = 0.02 }")
    owner.forecast(), owner.forecast(market=owner.rig.markets[1])
    owner.rig.fail_orders("dropped")
    times = []
    owner.rig.step = lambda name: name == "before send" and times.append(owner.rig.clock.elapsed)
    assert len(owner("monitor")["funds"][0]["positions"]) == 1
    assert times[1] - times[0] >= 45


@pytest.mark.parametrize("moment", ["before intent", "after intent", "before send", "after send"])
def test_a_kill_around_the_send_buys_at_most_once(owner, moment):
    owner.forecast()
    killed(owner, moment)
    owner("monitor"), owner("monitor")
    assert (len(owner.rig.orders) <= 1, owner.fund()["orders"]) == (True, [])
    assert owner.agrees()


@pytest.mark.parametrize("venue", ["kalshi"])
def test_an_order_cut_off_for_weeks_is_found_in_the_historical_tier(owner):
    owner.forecast()
    killed(owner, "after send")
    owner.rig.wait(days=20)
    fund = owner("monitor")["funds"][0]
    assert (fund["fills"], fund["orders"], fund["bankroll"]) == (1, [], "1000")
    assert any("/historical/orders" in request.url.path for request in owner.rig.requests)
    assert owner.agrees()


def test_an_order_is_not_sent_if_time_passed_after_it_was_recorded(owner):
    when(owner.rig, "after intent", lambda: setattr(owner.rig.clock, "elapsed", owner.rig.clock.elapsed + 600))
    assert (owner.buy(), owner.rig.sent) == (None, [])


@pytest.mark.parametrize("venue", ["polymarket-us"])
def test_what_cannot_be_proven_stays_blocked_until_the_operator_answers(owner):
    owner.exchange.names_orders = False
    owner.forecast()
    killed(owner, "after send")
    owner.exchange.by_hand(owner.market, "bid", 10)
    owner.forecast(market=owner.rig.markets[1])
    for _ in range(2):
        result, [order] = owner.text("monitor"), owner.fund()["orders"]
        assert (result.code, len(owner.rig.sent)) == (3, 1)
        assert f"oddsmith resolve {order['order']} --filled" in result.err
    answer = ("resolve", order["order"], "--filled")
    assert [owner.text(*answer, count).code for count in (5000, order["contracts"])] == [2, 2]
    assert owner(*answer, order["contracts"], "--price", "0.5", "--fee", owner.exchange.state.fills[0].fee)["recorded"]
    owner("monitor"), owner("verify")
    assert (owner.held()[owner.market]["by_hand"], owner.agrees()) == ("10", True)
    assert owner.text(*answer, 0).code == 2


def test_a_fill_beyond_the_limit_stops_the_fund(owner):
    def overcharge():
        [fill] = owner.exchange.state.fills
        owner.exchange.state.fills[0] = replace(fill, price=D("0.7"))

    owner.forecast()
    when(owner.rig, "after send", overcharge)
    result = owner.text("monitor")
    assert (result.code, "beyond its size or its limit" in result.err) == (3, True)


def test_an_open_order_that_is_not_ours_stops_trading_for_the_cycle(owner):
    order = owner.exchange.by_hand(owner.rig.markets[2], "bid", 5, "0.10", rests=True)
    owner.forecast()
    result = owner.text("monitor")
    assert (result.code, order.id in result.err, owner.rig.sent) == (3, True, [])
    owner.exchange.cancel(order)
    assert owner("monitor")["funds"][0]["positions"]
    assert owner.agrees()


def test_an_order_like_a_recent_one_is_skipped_but_an_exit_is_not(owner):
    owner.set_up("limits = { order_dollars = 10 }")
    first = owner.buy()
    assert (owner.buy()["contracts"], owner.refused()) == (first["contracts"], {"likely_duplicate"})
    owner.rig.wait(minutes=31)
    assert D(owner.buy()["contracts"]) == 2 * D(first["contracts"])
    assert owner.buy(0.8, "--ceiling", 0) is None


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda owner: owner.rig.quote(owner.market, "0.58", "0.60"), "price_moved"),
        (lambda owner: owner.rig.quote(owner.market, "0.10", "0.50"), "wide_spread"),
        (lambda owner: owner.exchange.withdraw(900), "account_changed"),
        (lambda owner: execute(["halt", "--sandbox"]), "halted"),
    ],
)
def test_everything_is_read_again_between_sizing_and_sending(owner, monkeypatch, change, reason):
    class Operator(io.StringIO):
        def readline(self):
            change(owner)
            return "y\n"

    owner.forecast()
    monkeypatch.setattr("sys.stdin", Operator())
    assert owner.text("monitor", "--confirm").code == 0
    assert (owner.rig.sent, owner.refused()) == ([], {reason})


@pytest.mark.parametrize(("typed", "orders"), [("y\n", 1), ("n\n", 0), ("", 0)])
def test_confirm_asks_before_each_order(owner, monkeypatch, typed, orders):
    owner.forecast()
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    assert f"LIVE account: {owner.market}: buy" in owner.text("monitor", "--confirm").err
    assert len(owner.rig.sent) == orders


def test_close_asks_before_it_sells(owner, monkeypatch):
    owner.buy()
    monkeypatch.setattr("sys.stdin", io.StringIO("no\n"))
    assert ("LIVE" in owner.text("close").err, len(owner.rig.sent)) == (True, 1)


@pytest.mark.parametrize("venue", ["polymarket-us"])
@pytest.mark.parametrize(
    "change", [{"commissionNotionalTotalCollected": {"value": "9"}}, {"state": "ORDER_STATE_REJECTED"}, {"quantity": 1}]
)
def test_a_preview_that_disagrees_refuses_the_order(owner, change):
    def preview(request):
        if request.url.path.endswith("/preview"):
            return httpx2.Response(200, json={"order": json.loads(request.content)["request"] | change})
        return None

    owner.rig.fault = preview
    assert (owner.buy(), owner.refused()) == (None, {"preview"})


def test_a_second_live_process_does_nothing(owner, home):
    owner("monitor"), owner.forecast()
    with FileLock(next(home.rglob("account-*.lock"))):
        assert (owner.text("monitor").code, owner.rig.sent) == (3, [])


def test_the_intent_is_committed_before_the_send(owner, home):
    def recorded(request):
        if creates(request):
            with closing(sqlite3.connect(home / "sandbox/ledger.db")) as other:
                seen.extend(other.execute("SELECT body FROM entries WHERE kind = ?", [Intended.__name__]))

    seen, owner.rig.fault = [], recorded
    owner.buy()
    assert json.loads(seen[0][0])["order"] == owner.rig.orders[0].terms.client_id


@pytest.mark.parametrize("venue", ["polymarket-us"])
def test_an_order_whose_own_record_is_down_is_proven_from_the_account(owner):
    owner.rig.fault = lambda request: (
        "5xx_before" if request.method == "GET" and "/v1/order/" in request.url.path else None
    )
    assert owner.buy()["by_hand"] == "0"
    assert owner.agrees()


def test_an_account_that_cannot_be_read_still_takes_an_answer_and_can_be_retired(owner):
    owner.forecast()
    killed(owner, "after send")
    owner.rig.fault = lambda request: "5xx_before"
    assert owner.text("fund", "retire", "account").code == 3
    owner("resolve", owner.fund()["orders"][0]["order"], "--filled", 0), owner("fund", "retire", "account")
