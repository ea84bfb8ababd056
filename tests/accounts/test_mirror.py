"""The venue is the truth: deposits, trades by hand, shards, bindings and observing."""

import httpx2
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from oddsmith.sandbox import keys
from tests.builders import D

kalshi_only = pytest.mark.parametrize("venue", ["kalshi"])


def test_a_deposit_is_no_profit_and_a_withdrawal_no_drawdown(owner):
    owner("monitor")
    for amount, bankroll in ((4000, "5000"), (-4700, "300")):
        owner.exchange.deposit(amount)
        fund = owner("monitor")["funds"][0]
        assert (fund["bankroll"], fund["peak"], fund["net_profit"], fund["halted"]) == (bankroll, bankroll, "0", False)
    assert owner.buy()


@pytest.mark.parametrize("before_the_first_reading", [True, False])
def test_positions_opened_by_hand_count_toward_the_limits_and_are_not_sold(owner, before_the_first_reading):
    owner.set_up("limits = { exposure_dollars = 110 }")
    if not before_the_first_reading:
        owner("monitor")
    owner.exchange.by_hand(owner.market, "bid", 200)
    assert D(owner.buy(market=owner.rig.markets[1])["cost"]) < 10
    assert owner.buy(0.1, "--ceiling", 0)["by_hand"] == "200"
    sale = owner("close", owner.market, "--yes")["sales"][0]
    assert (sale["contracts"], "by hand" in sale["problem"]) == ("0", True)
    owner.set_up("manage_positions = true")
    owner("monitor")
    assert owner.market not in owner.held()
    assert owner.agrees()


def test_a_position_sold_by_hand_leaves_the_ledger(owner):
    held = owner.buy()
    owner.rig.wait(hours=2)
    owner.exchange.by_hand(owner.market, "ask", held["contracts"])
    assert owner("monitor")["funds"][0]["positions"] == []
    assert owner.agrees()


def test_a_difference_that_no_record_explains_is_adopted_and_reported(owner, home):
    owner.exchange.names_orders = False
    owner("monitor")
    owner.exchange.by_hand(owner.market, "bid", 30)
    owner.exchange.by_hand(owner.market, "ask", 10)
    owner.rig.fault = lambda request: httpx2.Response(200, json={"fills": []}) if "/fills" in request.url.path else None
    report = owner("monitor")["report"]
    assert owner.agrees()
    assert "the venue's word was taken" in (home / report).read_text()


def test_observing_keeps_a_shadow_that_is_marked_and_settled_apart_and_writes_nothing(owner):
    owner.mode = "observe"
    assert owner.buy() is None
    first = owner.fund()["shadow"]
    fund = owner("monitor")["funds"][0]
    assert (fund["mode"], fund["cash"], fund["shadow"]["fills"]) == ("observe", "1000", first["fills"])
    [held] = first["positions"]
    assert D(first["profit"]) == D(held["value"]) - D(held["cost"]) < 0
    owner("halt"), owner("doctor")
    owner.rig.wait(days=3)
    fund, payout = owner("monitor")["funds"][0], owner.exchange.contract(owner.market).payout(owner.rig.clock.now())
    assert (fund["equity"], D(fund["shadow"]["profit"])) == ("1000", D(held["contracts"]) * payout - D(held["cost"]))
    assert {request.method for request in owner.rig.requests} == {"GET"}
    owner("verify")


def test_a_close_while_observing_sells_nothing_real(owner):
    owner.buy()
    owner.mode, sent = "observe", len(owner.rig.sent)
    assert "shadow only" in owner.text("close", "--yes").out
    assert (len(owner.rig.sent), len(owner.exchange.positions())) == (sent, 1)


def test_a_forecast_reaches_an_account_only_by_name(owner):
    assert owner.text("forecast", owner.market, "--probability", 0.9).code == 2


@kalshi_only
def test_size_is_held_to_the_cash_of_the_markets_own_shard(owner):
    crypto = owner.rig.crypto
    assert owner.buy(market=crypto) is None
    assert "shard 2 is empty" in owner("why")["refusals"][0]["detail"]
    owner.exchange.deposit(10, shard=2)
    owner.set_up("shards = [0]")
    assert owner.buy(market=crypto) is None
    assert owner.refused() == {"shard_not_allowed"}
    owner.set_up()
    assert 9 < D(owner.buy(market=crypto)["cost"]) <= 10


@kalshi_only
def test_other_subaccounts_are_not_ours(owner):
    owner.exchange.deposit(500, subaccount=3)
    owner("monitor")
    owner.exchange.by_hand(owner.rig.markets[1], "bid", 50, subaccount=3)
    owner.exchange.by_hand(owner.rig.markets[1], "bid", 5, "0.10", rests=True, subaccount=3)
    assert owner.buy()
    assert owner.agrees()


@kalshi_only
@pytest.mark.parametrize("given", ["text", "escaped", "path"])
def test_an_rsa_key_signs_however_it_is_given(owner, tmp_path, given):
    key = rsa.generate_private_key(65537, 2048)
    form = (serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption())
    (path := tmp_path / "key.pem").write_bytes(key.private_bytes(*form).replace(b"\n", b"\r\n"))
    secret = {"text": path.read_text(), "escaped": path.read_text().replace("\n", "\\n"), "path": str(path)}[given]
    owner.exchange.keys, owner.variables = {keys.KEY_ID: key.public_key()}, {"KALSHI_PRIVATE_KEY": secret}
    assert owner.buy()


@pytest.mark.parametrize("fault", ["mangled", "revoked"])
def test_live_with_a_key_that_cannot_work_refuses_to_start_and_does_not_repeat_it(owner, fault):
    if fault == "revoked":
        owner.exchange.keys = {}
    else:
        owner.variables = dict.fromkeys(("KALSHI_PRIVATE_KEY", "POLYMARKET_SECRET_KEY"), "planted!secret")
    result = owner.text("monitor")
    assert (result.code, "planted" in result.out + result.err) == (2, False)


def test_a_fund_is_bound_to_its_host_and_key_until_it_is_rebound(owner):
    owner.buy()
    owner.exchange.keys = {"new": keys.PUBLIC_KEY}
    owner.variables = {
        "KALSHI_API_BASE_URL": "http://127.0.0.1/trade-api/v2",
        "POLYMARKET_US_API_BASE_URL": "http://127.0.0.1",
    }
    assert owner.text("monitor").code == owner.text("fund", "rebind", "account").code == 2
    owner.variables = dict.fromkeys(("KALSHI_API_KEY_ID", "POLYMARKET_KEY_ID"), "new")
    assert "fund rebind" in owner.text("monitor").err
    fills, owner.exchange.state.fills = owner.exchange.state.fills, []  # the key of some other, empty account
    assert owner.text("fund", "rebind", "account").code == 3
    owner.exchange.state.fills = fills
    owner("fund", "rebind", "account"), owner("monitor")
    assert owner.agrees()


def test_no_secret_is_stored(owner, home):
    owner.buy()
    stored = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert not any(secret.encode() in stored for secret in (keys.KEY_ID, keys.SECRET, keys.PEM.split("\n")[1]))


@kalshi_only
def test_one_bad_account_row_stops_trading(owner):
    owner("monitor"), owner.forecast()
    bad = {"market_positions": [{"ticker": "X", "position_fp": "5", "market_exposure_dollars": "NaN"}]}
    owner.rig.fault = lambda request: httpx2.Response(200, json=bad) if "/positions" in request.url.path else None
    assert (owner.text("monitor").code != 0, owner.rig.sent) == (True, [])


def answering(owner, path, reply):
    owner.rig.fault = lambda request: reply if path in request.url.path else None


def test_a_position_that_vanishes_from_one_reply_is_neither_written_off_nor_bought_again(owner):
    owner.set_up("limits = { market = 0.05, hourly = 1, duplicate_minutes = 0 }")
    held = owner.buy()
    answering(owner, "/positions", httpx2.Response(200, json={"market_positions": [], "positions": {}, "eof": True}))
    assert (owner.text("monitor").code, len(owner.rig.sent)) == (3, 1)
    answering(owner, "/nothing", None)
    assert owner("monitor")["funds"][0]["positions"][0]["by_hand"] == "0"
    assert D(owner.held()[owner.market]["cost"]) < D(held["cost"]) + 1


def test_a_large_deposit_and_then_a_trade_by_hand_is_no_drawdown(owner):
    owner.exchange.withdraw(950)
    owner("monitor")
    owner.exchange.deposit(1000)
    owner.exchange.by_hand(owner.market, "bid", 800)
    fund = owner("monitor")["funds"][0]
    assert (fund["peak"], fund["halted"]) == ("1050", False)


@pytest.mark.parametrize("venue", ["polymarket-us"])
def test_a_loss_on_trades_that_cannot_be_booked_is_no_withdrawal_and_a_pending_deposit_no_loss(owner):
    owner.exchange.names_orders = False
    owner("monitor")
    owner.exchange.by_hand(owner.market, "bid", 500)
    owner.exchange.by_hand(owner.market, "ask", 500)
    assert (owner("monitor")["funds"][0]["bankroll"], owner.agrees()) == ("1000", True)
    owner.exchange.by_hand(owner.market, "bid", 20)
    pending = {
        "type": "ACTIVITY_TYPE_ACCOUNT_DEPOSIT",
        "accountBalanceChange": {"transactionId": "t", "amount": {"value": "500"}},
    }
    answering(owner, "/activities", httpx2.Response(200, json={"activities": [pending], "eof": True}))
    assert (owner("monitor")["funds"][0]["bankroll"], owner.agrees()) == ("1000", True)


def test_a_retired_account_fund_sees_its_positions_out_and_a_new_era_takes_them_over(owner):
    owner.set_up("limits = { market = 0.02 }")
    owner.buy(), owner.buy(market=owner.rig.markets[1])
    owner("fund", "retire", "account")
    assert owner("close", owner.market, "--yes")["sold"]
    owner("fund", "create", "account")
    [fund] = owner("monitor")["funds"]
    assert (fund["id"], fund["positions"][0]["by_hand"] != "0", owner.agrees()) == ("account/2", True, True)
