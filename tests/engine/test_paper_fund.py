"""Forecast, fill, mark and settle, as an operator sees them, through the real adapters."""

import io
from datetime import timedelta

import pytest

from oddsmith.brokers.paper import PaperBroker
from tests.builders import D


@pytest.fixture(autouse=True)
def _verifies(oddsmith, stage):
    oddsmith.trust_manual()
    yield
    oddsmith("verify")


def test_a_new_forecaster_trades_small_and_earns_more_by_being_right(oddsmith, stage, home):
    (home / "oddsmith.toml").unlink()
    market = stage.kalshi("A")
    # Belief is 0.49 + 0.25 x 0.21 = 0.5425. Half Kelly is 0.5 x 0.025 / 0.4825 of $1,000: $25.91, or 50 contracts.
    held = oddsmith.bet(market, 0.7)
    assert (held["side"], held["contracts"], held["cost"], held["value"]) == ("yes", "50", "25.875", "24")
    stage.settle(market, "1")
    for _ in range(2):
        fund = oddsmith("monitor", "--fund", "research")["funds"][0]
        assert (fund["mode"], fund["cash"], fund["equity"], fund["positions"]) == ("paper", "1024.125", "1024.125", [])
    standing = oddsmith.standing()
    assert (standing["brier"], standing["market_brier"]) == pytest.approx((0.09, 0.2601))
    assert standing["evidence"] == pytest.approx(1 + 0.352657 / 2, abs=1e-6)
    kinds = [step["kind"] for step in oddsmith("why", market)["steps"]]
    assert kinds == ["forecast", "target", "order", "fill", "settlement", "claim"]


def test_preview_walks_the_book_and_the_fee_follows_the_price_paid(oddsmith, stage):
    market = stage.kalshi("A", [("0.37", 9)], [("0.999", 900), ("0.60", 100), ("0.50", 200)])
    preview = oddsmith("preview", market, "--side", "yes", "--contracts", 300)
    assert [preview[key] for key in ("contracts", "average_price", "fee", "cost")] == [
        "300",
        "0.533333",
        "5.18",
        "165.18",
    ]
    short = oddsmith("preview", market.lower(), "--side", "NO", "--contracts", 50)
    assert (short["contracts"], short["average_price"]) == ("9", "0.63")
    assert oddsmith("verify")["entries"] == 0


@pytest.mark.parametrize("venue", ["kalshi", "polymarket"])
def test_repeated_cycles_cannot_take_the_same_contracts_twice(oddsmith, stage, venue):
    market = getattr(stage, venue)("1", ask=[("0.50", 30)])
    for _ in range(3):
        assert oddsmith.bet(market, 0.9)["contracts"] == "30"
    stage.quote(market, "0.48", [("0.50", 42)])
    assert oddsmith.bet(market, 0.9)["contracts"] == "42"


def test_a_no_purchase_and_a_yes_sale_use_up_the_same_bids(oddsmith, stage):
    market = stage.polymarket(1, [("0.48", 40)], [("0.50", 30)])
    oddsmith.bet(market, 0.9)
    stage.wait(minutes=1)
    assert oddsmith.bet(market, 0.1) is None  # it sells, and does not turn round in the same cycle
    oddsmith("monitor")
    assert (oddsmith.held()[market]["side"], oddsmith.held()[market]["contracts"]) == ("no", "10")


def test_a_fund_that_has_spent_its_cash_buys_nothing_more(oddsmith, stage):
    oddsmith.trust_manual("limits = { kelly_fraction = 1, market = 1, risk_group = 1, hourly = 1 }", bankroll=3000)
    for name in "ABC":
        oddsmith("forecast", stage.kalshi(name, "0.49"), "--probability", 1)
    oddsmith("monitor")
    stage.wait(hours=2)
    assert oddsmith.bet(stage.kalshi("D"), 1) is None
    assert 0 <= D(oddsmith.fund()["cash"]) < 2


def test_a_fifty_fifty_result_pays_half_and_is_scored_as_neither(oddsmith, stage):
    market = stage.polymarket(1, [("0.60", 20)], "0.62", feesEnabled=False)
    assert oddsmith.bet(market, 0.2)["cost"] == "8"
    stage.quote(market, "0.49", "0.51")
    stage.gamma_markets["1"]["outcomePrices"] = '["0.5", "0.5"]'
    stage.wait(hours=2)
    assert oddsmith("monitor")["funds"][0]["cash"] == "992"
    stage.settle(market, "0.5")
    assert [oddsmith("monitor")["funds"][0]["cash"] for _ in range(2)] == ["1002", "1002"]
    assert oddsmith.standing()["brier"] == pytest.approx(0.3**2)


def test_a_scalar_payout_is_rounded_down_to_the_cent(oddsmith, stage):
    market = stage.kalshi("A", [("0.48", 7)])
    cost = D(oddsmith.bet(market, 0.1)["cost"])
    stage.settle(market, "0.3333")
    assert D(oddsmith("monitor")["funds"][0]["cash"]) == 1000 - cost + D("4.66")


@pytest.mark.parametrize("status", ["closed", "determined", "disputed", "inactive"])
def test_waiting_for_settlement_is_no_drawdown(oddsmith, stage, status):
    market = stage.kalshi("A")
    value = oddsmith.bet(market, 0.9)["value"]
    stage.wait(hours=2)
    stage.quote(market, "0.05", "0.95")
    assert D(oddsmith("monitor")["funds"][0]["positions"][0]["value"]) < D(value)
    stage.markets["A"] |= {"status": status, "result": "no"}
    stage.quote(market, None, None)
    held = oddsmith("monitor")["funds"][0]["positions"][0]
    assert (held["value"], bool(held["stale"])) == (value, True)


def test_a_failed_mark_is_stale_and_the_other_venue_trades_on(oddsmith, stage):
    down, up = stage.kalshi("A"), stage.polymarket(1)
    before = oddsmith.bet(down, 0.9)
    stage.wait(hours=3)
    stage.replies["/trade-api"] = (503, {})
    assert oddsmith.bet(up, 0.9)
    assert (oddsmith.held()[down]["value"], oddsmith.held()[down]["marked_at"]) == (
        before["value"],
        before["marked_at"],
    )
    assert "3 h ago: kalshi" in oddsmith.text("status").out
    assert (None, "venue_unavailable") in oddsmith.reasons()
    stage.replies["/"] = (503, {})
    assert oddsmith.text("monitor").code == 1
    stage.replies.clear()
    oddsmith("monitor")
    assert oddsmith.held()[down]["stale"] is None


def test_a_book_seventeen_minutes_old_decides_no_order_and_no_stop(oddsmith, stage):
    held, new = stage.kalshi("A"), stage.kalshi("B")
    contracts = oddsmith.bet(held, 0.9, "--stop", 0.4)["contracts"]
    stage.quote(held, "0.30", "0.31")
    stage.headers["Age"] = 17 * 60
    assert oddsmith.bet(new, 0.9) is None
    assert (oddsmith.held()[held]["contracts"], oddsmith.held()[held]["stale"]) == (contracts, "its book is 1020 s old")
    assert oddsmith.standing()["forecasts"] == 1


def test_a_stop_sells_and_the_market_is_never_entered_again(oddsmith, stage):
    market = stage.kalshi("A")
    oddsmith.bet(market, 0.9, "--stop", 0.4)
    stage.wait(days=1)
    stage.quote(market, "0.39", "0.40")
    assert oddsmith("monitor")["funds"][0]["positions"] == []
    assert oddsmith.bet(market, 0.9) is None
    assert (market, "stopped_out") in oddsmith.reasons()


def test_a_later_forecast_moves_the_stop(oddsmith, stage):
    market = stage.kalshi("A")
    oddsmith.bet(market, 0.9, "--stop", 0.3)
    assert oddsmith.bet(market, 0.9, "--stop", 0.45)["stop"] == "0.45"
    assert oddsmith.bet(market, 0.9)["stop"] == "0.45"


def test_an_exit_that_fills_nothing_leaves_the_position_held(oddsmith, stage):
    market = stage.kalshi("A", ask=[("0.5", 8)])
    oddsmith.bet(market, 0.9)
    stage.wait(minutes=5)
    stage.quote(market, None, "0.5")
    assert oddsmith.bet(market, 0.9, "--ceiling", 0)["contracts"] == "8"
    stage.quote(market, [("0.48", "5.5")], "0.5")
    oddsmith("monitor")
    assert oddsmith.held()[market]["contracts"] == "2.5"


def test_only_a_fresh_forecast_buys(oddsmith, stage):
    late, overtaken = stage.kalshi("A"), stage.kalshi("B")
    oddsmith("forecast", late, "--probability", 0.9)
    stage.wait(minutes=61)
    oddsmith("forecast", overtaken, "--probability", 0.9)
    stage.quote(overtaken, "0.43", "0.45")
    oddsmith("monitor")
    assert oddsmith.reasons() == {(overtaken, "stale_forecast"), (late, "stale_forecast")}
    stage.quote(overtaken, "0.48", "0.50")
    oddsmith("monitor")
    assert (oddsmith.held(), oddsmith.reasons()) == ({}, set())


def test_a_drawdown_halt_and_its_peak_outlast_restarts(oddsmith, stage):
    oddsmith.trust_manual("limits = { drawdown = 0.1 }", bankroll=100)
    lost, next_one = stage.kalshi("A"), stage.kalshi("B")
    oddsmith.bet(lost, 0.99)
    stage.settle(lost, "0")
    assert oddsmith.bet(next_one, 0.9) is None
    fund = oddsmith.fund()
    assert (fund["halted"], fund["peak"]) == (True, "100")
    assert oddsmith("resume")["funds"][0]["peak"] == fund["equity"]
    assert oddsmith.bet(next_one, 0.9)


def test_a_halt_stops_the_next_order_of_a_cycle_under_way(oddsmith, stage, monkeypatch):
    for name in "AB":
        oddsmith("forecast", stage.kalshi(name), "--probability", 0.9)
    submit = PaperBroker.submit

    def halting(*arguments):
        oddsmith("halt")
        return submit(*arguments)

    monkeypatch.setattr(PaperBroker, "submit", halting)
    oddsmith("monitor")
    assert (list(oddsmith.held()), oddsmith.reasons()) == (["kalshi:A"], {("kalshi:B", "halted")})


def test_an_order_cut_off_before_its_fill_frees_its_cash_and_is_bought_once(oddsmith, stage, monkeypatch):
    oddsmith("forecast", stage.kalshi("A"), "--probability", 0.99)

    def killed(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(PaperBroker, "submit", killed)
        assert oddsmith.text("monitor").code == 130
    oddsmith("monitor")
    assert (oddsmith.fund()["fills"], oddsmith.held()["kalshi:A"]["contracts"]) == (1, "289")


def test_a_run_of_losses_freezes_a_playbook_only_when_asked(oddsmith, stage):
    for name in "AB":
        oddsmith.bet(stage.kalshi(name), 0.55)
        stage.settle(f"kalshi:{name}", "0")
    oddsmith.trust_manual("limits = { losing_run = 2 }")
    assert oddsmith.bet(stage.kalshi("C"), 0.6) is None
    oddsmith("resume")
    assert oddsmith.bet("kalshi:C", 0.6)


def test_close_previews_asks_and_is_not_undone_by_the_old_forecast(oddsmith, stage, monkeypatch):
    market = stage.kalshi("A", ask=[("0.5", 10), ("0.6", 999)])
    oddsmith.bet(market, 0.9)
    for answer, code in (("", 2), ("n\n", 0)):
        monkeypatch.setattr("sys.stdin", io.StringIO(answer))
        result = oddsmith.text("close")
        assert (result.code, "$4.63" in result.err, list(oddsmith.held())) == (code, True, [market])
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    assert oddsmith("close", market)["sales"][0]["proceeds"] == "4.6252"
    oddsmith("monitor")
    assert oddsmith.held() == {}
    stage.wait(minutes=1)
    assert oddsmith.bet(market, 0.9)


def test_close_takes_a_collapsed_bid_only_when_told_to(oddsmith, stage):
    market = stage.kalshi("A")
    oddsmith.bet(market, 0.9)
    stage.quote(market, "0.01", "0.5")
    assert not oddsmith("close", "--yes")["sold"]
    oddsmith("close", "--yes", "--min-price", "0.01")
    assert oddsmith.held() == {}


def test_twins_and_same_day_events_on_one_underlying_are_one_risk_group(oddsmith, stage):
    markets = [
        stage.kalshi("FED", event={"title": "Fed rate cut in March?"}, yes_sub_title=""),
        stage.polymarket(1, question="Will the Fed cut rates in March?"),
        *(
            stage.kalshi(name, days=days, series={"category": "Crypto"})
            for name, days in (("BTC", 2), ("ETH", 2), ("SOL", 3))
        ),
    ]
    oddsmith.trust_manual("limits = { hourly = 1, kelly_fraction = 1 }")
    for market in markets:
        oddsmith("forecast", market, "--probability", 0.99)
    assert oddsmith.standing()["events"] == 4  # no catalog is stored, so the twins have not met yet
    oddsmith("monitor")
    costs = [D(oddsmith.held()[market]["cost"]) for market in markets]
    assert 248 < sum(costs[:2]) <= 250
    assert 248 < sum(costs[2:4]) <= 250
    assert oddsmith.standing()["events"] == 3


def test_only_the_first_forecast_counts_and_only_on_a_tight_book(oddsmith, stage):
    tight, wide = stage.kalshi("A"), stage.kalshi("B", "0.30")
    for probability in (0.7, 0.99):
        oddsmith("forecast", tight, "--probability", probability)
        oddsmith("forecast", wide, "--probability", probability)
        stage.quote(wide, "0.48", "0.50")
    for market in (tight, wide):
        stage.settle(market, "1")
    oddsmith("monitor")
    standing = oddsmith.standing()
    assert (standing["forecasts"], standing["unscored"], standing["brier"]) == (1, 3, pytest.approx(0.09))


def test_open_forecasts_are_valued_at_the_days_mid_after_twelve_hours(oddsmith, stage):
    market = stage.kalshi("A")
    oddsmith("forecast", market, "--probability", 0.7)
    stage.quote(market, "0.79", "0.81")
    evidence = []
    for hours in (11, 2):
        stage.now += timedelta(hours=hours)
        oddsmith("monitor")
        evidence.append(oddsmith.standing()["evidence"])
    assert evidence == pytest.approx([1, 1 + 0.1825 * 0.2825 / (0.5175 * 0.4825) / 2])


def test_an_edit_cannot_erase_a_bad_record_or_borrow_a_good_one(oddsmith, stage, home):
    market = stage.kalshi("A")
    oddsmith("forecast", market, "--probability", 0.99)
    (home / "playbooks" / "manual").mkdir(parents=True)
    (home / "playbooks" / "manual" / "playbook.toml").write_text('method = "external"\n[exits]\nstop_loss = 0.5')
    for mid, expected in ((("0.94", "0.96"), 1), (("0.04", "0.06"), 1 - 0.4725 * 0.4675 / (0.5175 * 0.4825) / 2)):
        stage.wait(days=1)
        stage.quote(market, *mid)
        oddsmith("monitor")
        assert (oddsmith.standing()["forecasts"], oddsmith.standing()["evidence"]) == (0, pytest.approx(expected))
    assert len(oddsmith("score", "--versions")["forecasters"]) == 2


def test_paper_mode_only_reads_whatever_keys_are_present(oddsmith, stage, monkeypatch):
    for name in ("KALSHI_API_KEY_ID", "KALSHI_PRIVATE_KEY", "POLYMARKET_SECRET_KEY"):
        monkeypatch.setenv(name, "planted-secret")
    assert oddsmith.bet(stage.kalshi("A"), 0.9)
    assert oddsmith.bet(stage.polymarket(1), 0.9)
    assert {path for method, path, _ in stage.requests if method != "GET"} == {"/clob/books"}
    assert "planted-secret" not in repr(stage.requests)


@pytest.mark.parametrize(
    ("variable", "named"), [(("TRADING_MODE", "live"), "EXCHANGE_ID"), (("EXCHANGE_ID", "kalshi"), "KALSHI_API_KEY_ID")]
)
def test_asking_for_an_account_never_falls_back_to_paper(oddsmith, stage, monkeypatch, variable, named):
    monkeypatch.setenv(*variable)
    result = oddsmith.text("run")
    assert (result.code, named in result.err, stage.requests) == (2, True, [])


def test_an_exit_that_found_no_bid_is_still_wanted_after_its_forecast_is_stale(oddsmith, stage):
    market = stage.kalshi("A")
    oddsmith.bet(market, 0.7)
    stage.quote(market, None, "0.50")
    assert oddsmith.bet(market, 0.7, "--ceiling", 0)
    stage.wait(hours=5)
    stage.quote(market, "0.48", "0.50")
    assert oddsmith("monitor")["funds"][0]["positions"] == []


def test_a_take_profit_is_not_undone_by_the_forecast_that_set_it(oddsmith, stage):
    market = stage.kalshi("A")
    oddsmith.bet(market, 0.9, "--take-profit", 0.6)
    for quote in (("0.61", "0.62"), ("0.49", "0.50")):
        stage.quote(market, *quote)
        assert oddsmith("monitor")["funds"][0]["positions"] == []


def test_close_fails_loudly_when_the_venue_is_down_and_works_with_a_broken_playbook(oddsmith, stage, home):
    oddsmith.bet(stage.kalshi("A"), 0.7)
    (home / "playbooks/manual").mkdir(parents=True)
    (home / "playbooks/manual/playbook.toml").write_text("method = ")
    stage.replies["/trade-api"] = (503, {})
    assert oddsmith.text("close", "--yes").code == 1
    stage.replies.clear()
    assert oddsmith("close", "--yes")["sold"]
    assert "not valid TOML" in oddsmith.fund()["notes"][0]


def test_a_key_whose_cycle_read_nothing_can_be_tried_again(oddsmith, stage):
    oddsmith("forecast", market := stage.kalshi("A"), "--probability", 0.7)
    stage.replies["/trade-api"] = (503, {})
    assert oddsmith.text("monitor", "--key", "noon").code == 1
    stage.replies.clear()
    assert not oddsmith("monitor", "--key", "noon")["repeated"]
    assert market in oddsmith.held()
