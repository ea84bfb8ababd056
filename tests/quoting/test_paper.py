"""A paper fund makes a market, through the command line."""

import json

import pytest

from tests.builders import D

MARKET = "kalshi:A-1"


@pytest.fixture
def maker(oddsmith, stage):
    stage.kalshi("A-1", [("0.47", 15)], "0.53", days=1)
    oddsmith.trust_manual('quoting = { markets = ["Kalshi:a-1"] }')
    oddsmith.bet(MARKET, "0.5")
    return oddsmith


def resting(operator):
    return {each["side"]: (each["limit"], each["order"]) for each in operator.fund()["orders"]}


def trade(stage, *terms):
    stage.wait(minutes=1)
    stage.trade(MARKET, *terms)


def test_quotes_fill_from_real_trades_once_and_stay_where_they_are_while_right(maker, stage):
    before = resting(maker)
    stage.wait(minutes=1)
    maker("monitor")
    assert (resting(maker), before["yes"][0], before["no"][0]) == (before, "0.48", "0.48")
    trade(stage, "0.47", 8, "no")
    for _ in range(2):
        maker("monitor")
        held = maker.held()[MARKET]
        assert (D(held["contracts"]), D(held["cost"]), D(held["mark"])) == (8, D("3.84"), D("0.47"))


def test_a_round_trip_earns_the_spread_and_later_prices_take_some_back(maker, stage, tmp_path):
    trade(stage, "0.47", 20, "no")
    trade(stage, "0.53", 12, "yes")
    maker("monitor")
    assert (D(maker.held()[MARKET]["contracts"]), D(maker.fund()["cash"])) == (8, D("996.64"))
    stage.wait(minutes=11)
    stage.quote(MARKET, "0.44", "0.48")
    maker("monitor")
    # 32 contracts earned 0.02 each. The 8 YES left over lost 0.04 with the mid, and then all of their 0.50.
    assert "earned $0.64 of spread on 32 contracts; later prices took back $0.32" in maker.text("status").out
    stage.settle(MARKET, "0")
    fund = maker("monitor")["funds"][0]
    assert (fund["orders"], D(fund["net_profit"])) == ([], D("0.64") - 4)
    maker("report", "--out", tmp_path / "report")
    results = json.loads((tmp_path / "report/results.json").read_text())["funds"][0]
    assert {name: D(value) for name, value in results["quoting"]["settled"].items()} == {
        "contracts": 32,
        "earned": D("0.64"),
        "taken_back": 4,
    }
    assert "$4.00 of $0.64" in next((tmp_path / "report").glob("*.html")).read_text()
    maker("verify")


def test_trades_while_nothing_ran_count_until_the_quote_expired_and_pay_the_maker_fee(oddsmith, stage):
    stage.kalshi("A-1", "0.46", "0.54", days=1, series={"fee_type": "quadratic_with_maker_fees"})
    oddsmith.trust_manual(f'quoting = {{ markets = ["{MARKET}"] }}')
    oddsmith.bet(MARKET, "0.5")
    trade(stage, "0.46", 10, "no")
    stage.wait(minutes=15)
    trade(stage, "0.30", 500, "no")
    stage.wait(hours=2)
    fund = oddsmith("monitor")["funds"][0]
    # 10 x 0.0175 x 0.47 x 0.53 = 0.043593, and cash moves in ten-thousandths.
    assert (D(fund["positions"][0]["contracts"]), D(fund["fees"]), fund["orders"]) == (10, D("0.0436"), [])


def test_a_paper_quote_is_not_taken_out_of_the_real_book(maker, stage):
    stage.quote(MARKET, [("0.48", 5), ("0.20", 100)], "0.52")
    maker("forecast", MARKET, "--probability", "0.5")
    assert "against 0.48 / 0.52" in maker.text("why", MARKET).out


def test_an_exit_sells_what_the_quotes_leave(maker, stage):
    trade(stage, "0.47", 12, "no")
    maker("monitor")
    assert maker.bet(MARKET, "0.5", "--ceiling", 0) is None
    assert resting(maker) == {}


def test_a_purchase_pulls_the_quote_that_it_would_have_traded_with(maker):
    assert maker.bet(MARKET, "0.7")["side"] == "yes"
    assert D(resting(maker)["no"][0]) < D("0.30")


@pytest.mark.parametrize("command", [("halt",), ("close", MARKET, "--yes"), ("fund", "retire", "research")])
def test_the_operator_pulls_them_for_good(maker, stage, command):
    maker(*command)
    assert resting(maker) == {}
    trade(stage, "0.40", 500, "no")
    maker("monitor")
    assert (resting(maker), maker.held()) == ({}, {})


def test_a_halt_does_not_dodge_a_fill_that_had_already_happened(maker, stage):
    trade(stage, "0.40", 500, "no")
    assert D(maker("halt")["funds"][0]["positions"][0]["contracts"]) == 20


def test_they_are_pulled_when_the_venue_fails_or_the_market_is_no_longer_listed(maker, stage):
    stage.replies["/trade-api/v2/markets/orderbooks"] = (500, {})
    maker.text("monitor")
    assert resting(maker) == {}
    stage.replies.clear()
    maker("monitor")
    assert len(resting(maker)) == 2
    maker.trust_manual()
    maker("monitor")
    assert resting(maker) == {}


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ('markets = ["A-1"]', "is not a market"),
        ('markets = ["jupiter:POLY-1"]', "no order rests on Jupiter"),
        ('markets = ["polymarket-us:a"]', "not on this fund's venues"),
        ("minutes = 16", "minutes must be between"),
    ],
)
def test_bad_settings_are_named(oddsmith, setting, cause):
    oddsmith.trust_manual(f"quoting = {{ {setting} }}")
    result = oddsmith.text("monitor")
    assert (result.code, cause in result.err) == (2, True)
