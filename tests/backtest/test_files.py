import gzip
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from oddsmith import api
from tests.backtest.conftest import at, quote
from tests.builders import D
from tests.captures import DATA

EXAMPLES = Path(__file__).parents[2] / "examples" / "python"


def sure(quotes):
    return np.full(len(quotes.days), 0.9)


def run(path, function=sure, **settings):
    name = function.__name__
    settings = {key.replace("__", "."): value for key, value in settings.items()}
    return api.backtest(path, playbooks=[function], fund=name, settings=settings)


def bought(outcome):
    [fills] = outcome.fills.values()
    return [(each.market, each.action, each.side, each.contracts, each.price) for each in fills]


def test_a_bet_is_sized_on_its_standing_pays_the_fee_and_settles(sheet):
    # Trust 0.25 makes the belief 0.49 + 0.25 x 0.41 = 0.5925, against a cost of 0.5175. Half Kelly stakes
    # 500 x 0.075 / 0.4825 = $77.72, or 150 contracts. They cost 75 + 2.625 and pay 150.
    found = run(sheet(quote(ask_size=500, bid_size=500)))
    assert bought(found) == [("kalshi:A-1", "buy", "yes", 150, D("0.5"))]
    fund = found.fund("sure")
    assert (fund.equity, fund.fees, fund.positions) == (D("1072.375"), D("2.625"), [])
    # Until then they were worth the bid: 77.625 - 72 of 1,000.
    assert fund.max_drawdown == pytest.approx(0.005625)
    assert found.backtest.assumptions.keys() == {"fee_rate", "pass_seconds", "mark_move"}


def test_what_a_file_lacks_is_assumed_carefully_and_can_be_set(sheet):
    path = sheet({"venue": "Polymarket", "market": "0xAB", "observed_at": at(), "price": "0.5", "outcome": "no"})
    found = run(path)
    assert bought(found) == [("polymarket:0xab", "buy", "yes", 100, D("0.52"))]
    assert found.fund("sure").equity == 1000 - 52 - D("0.07") * 100 * D("0.52") * D("0.48")
    assert {"depth", "spread", "fee_rate", "horizon_days", "settle_hours"} < found.backtest.assumptions.keys()
    kinder = run(path, assume__depth=20, assume__spread=0.01, assume__fee_rate=0)
    assert kinder.fund("sure").equity == 1000 - 20 * D("0.505")
    assert not bought(run(path, assume__horizon_days=300))  # too slow for the hurdle


def test_an_offer_is_taken_once_and_a_stop_is_met_between_marks(sheet):
    rows = [quote(minutes=minute, ask_size=30, bid_size=100) for minute in range(0, 50, 5)]
    rows.append(quote(bid="0.30", ask="0.32", minutes=200, ask_size=30, bid_size=100))
    found = run(sheet(*rows), playbooks__sure__exits__stop_loss=0.3, scan__touch_dollars=0)
    assert [each[1:] for each in bought(found)] == [("buy", "yes", 30, D("0.5")), ("sell", "yes", 30, D("0.3"))]


def test_a_crash_between_trades_is_seen_and_halts_the_fund(sheet):
    crash = [quote(), quote(bid="0.02", ask="0.04", minutes=70), quote(minutes=80), quote("B-1", minutes=90)]
    found = run(sheet(*crash), limits__drawdown=0.04)
    assert found.fund("sure").halted
    assert [each[0] for each in bought(found)] == ["kalshi:A-1"]
    assert found.fund("sure").max_drawdown == pytest.approx((51.75 - 2) / 1000)


def test_baskets_need_the_word_that_an_event_is_exclusive(sheet):
    path = sheet(*(quote(f"E-{n}", "0.40", "0.42", event="E", outcome=int(n == 0)) for n in range(3)))
    assert not api.backtest(path, fund="control").fund("control").fills
    fund = api.backtest(path, fund="control", settings={"assume.exclusive": True}).fund("control")
    # Three NO at 0.60 and 0.0168 in fees pay 2, a hundred times.
    assert (fund.fills, fund.equity) == (3, 1000 + 100 * (2 - 3 * D("0.6168")))


def test_a_forecast_never_meets_a_quote_older_than_itself(sheet):
    quotes = sheet(quote(bid="0.28", ask="0.30"), quote(minutes=10), quote("B-1"), quote("B-1", minutes=500))
    made = {"forecaster": "Model A/1", "venue": "kalshi", "made_at": at(seconds=20), "probability": "90%"}
    others = made | {"market": "B-1"}, made | {"market": "X", "venue": "manifold"}
    found = api.backtest(quotes, forecasts=sheet(made | {"market": "a-1"}, *others, name="f.csv"), fund="Model-A-1")
    assert bought(found) == [("kalshi:A-1", "buy", "yes", 100, D("0.5"))]
    assert sorted(found.backtest.left_out.values()) == [1, 1]


def test_the_ledgers_forecasts_are_replayed_on_a_file(oddsmith, stage, sheet):
    oddsmith("forecast", stage.kalshi("A-1"), "--probability", "0.9")
    research = oddsmith("backtest", sheet(quote(minutes=1)), "--no-report")["funds"][0]
    assert (research["name"], research["fills"], research["equity"]) == ("research", 1, "1048.25")


def test_a_sweep_is_ranked_on_the_earlier_period_and_writes_the_report(oddsmith, sheet, tmp_path):
    def favourite(name, day, outcome):
        ends = {"closes_at": at(days=day + 1), "resolved_at": at(days=day + 1), "outcome": outcome}
        return quote(name, "0.89", "0.90", minutes=1440 * day, **ends)

    path = sheet(favourite("A-1", 0, 1), favourite("B-1", 10, 0), quote(venue="manifold"))
    options = ("--fund", "control", "--set", "assume.depth=10,50", "--jobs", 2, "--out", tmp_path / "out")
    found = oddsmith("backtest", path, *options)
    assert [each["settings"] for each in found["trials"]] == [{"assume.depth": 50}, {"assume.depth": 10}]
    [fund], [timid] = (each["funds"] for each in found["trials"])
    assert found["funds"] == [fund]
    assert fund["held_out"]["net_return"] < timid["held_out"]["net_return"] < 0 < timid["earlier"]["net_return"]
    assert (fund["earlier"]["fills"], fund["held_out"]["fills"], found["quotes"]) == (1, 1, 2)
    assert found["left_out"] == {"quotes on manifold, which is not supported": 1}
    assert "50 contracts are on offer" in (tmp_path / "out" / "report.html").read_text().partition("BACKTEST")[2]
    results = json.loads((tmp_path / "out" / "results.json").read_text())
    assert D(results["funds"][0]["returns"]["equity"]) == D(fund["equity"])


def test_a_file_reads_the_same_however_it_was_saved(sheet, tmp_path):
    clean = sheet(quote(question="Café?"), quote("B-1", "0.20", "0.21", minutes=3))
    header, *rows = clean.read_text().replace(",", ";").replace("0.", "0,").splitlines()
    text = "\r\n".join(["My quotes", "", header.upper().replace("_", " "), *reversed(rows), ";;;", ""])
    (zipped := tmp_path / "saved.csv.gz").write_bytes(gzip.compress(text.encode("cp1252")))
    assert bought(run(zipped)) == bought(run(clean))
    assert len(bought(run(clean))) == 2


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([quote(bid="48")], [], "row 2, column yes_bid: '48' must be a number from 0 to 1"),
        ([quote(), quote(observed_at="")], [], "row 3, column observed_at"),
        ([quote(), quote(minutes=5, outcome=0)], [], "differs from another row"),
        ([quote(venue="manifold")], [], "no quote to replay; left out: quotes on manifold"),
        ([{"venue": "kalshi", "market": "A", "observed_at": at()}], [], "needs the columns yes_bid and yes_ask"),
        ([quote()], ["--set", "limits.kely_fraction=1"], "did you mean kelly_fraction?"),
        ([quote()], ["--set", "limits.market=0.1,2"], "market must be between 0 and 1"),
        ([quote()], ["--set", "research.daily_budget=1"], "cannot be set"),
        ([quote()], ["--set", "assume.depth"], "takes KEY=VALUE"),
        ([quote()], ["--fund", "nobody"], "there is no fund nobody"),
        ([quote()], ["--playbook", "no/where"], "there is no playbook folder"),
        (None, [], "is empty"),
        (None, ["~nobody-here/quotes.csv"], "a name that is no user's"),
    ],
)
def test_bad_input_names_its_cause(oddsmith, sheet, rows, options, message):
    result = oddsmith.text("backtest", *([sheet(*rows)] if rows else []), "--no-report", *options)
    assert (result.code, message in result.err) == (2, True), result.err


def test_a_playbook_that_fails_ends_the_backtest(sheet):
    def broken(quotes):
        return quotes.mid * 3

    with pytest.raises(api.InputError, match="broken failed at 2031-03-10 12:00 UTC: it must return one probability"):
        run(sheet(quote()), broken)

    def raising(quotes):
        return np.stack([quotes.mid, []])

    line = raising.__code__.co_firstlineno + 1
    with pytest.raises(api.InputError, match=rf"ValueError: .* \(in raising, at line {line}\)"):
        run(sheet(quote()), raising)


def test_the_control_fund_on_real_prices(oddsmith):
    if not (path := DATA / "prices" / "forecastbench_questions.csv").exists():
        pytest.skip("the real prices are not here")
    found = oddsmith("backtest", path, "--fund", "control", "--no-report")
    assert (found["quotes"], found["left_out"]["quotes on manifold, which is not supported"]) == (1237, 475)
    assert found["funds"][0]["fills"]


@pytest.mark.parametrize(("name", "shows"), [("score", "sharp "), ("backtest", "held out"), ("playbook", "fills")])
def test_the_examples_run(name, shows, tmp_path):
    ran = subprocess.run([sys.executable, EXAMPLES / f"{name}.py"], capture_output=True, text=True, cwd=tmp_path)
    assert (ran.returncode, shows in ran.stdout) == (0, True), ran.stderr


def test_a_result_with_no_date_is_not_known_until_the_file_ends(sheet):
    undated = {"closes_at": "", "resolved_at": ""}
    closed = quote("C-1", minutes=5, closes_at=at(), resolved_at="")
    found = run(sheet(quote(**undated), quote("B-1", "", "", minutes=1440 * 30, **undated), closed))
    assert found.fund("sure").earlier.net_return < 0 < found.fund("sure").held_out.net_return
    assert found.backtest.left_out["quotes at or after closes_at, with no resolved_at"] == 1


def test_a_function_remembers_nothing_from_another_trial(sheet):
    seen = set()

    def knowing(quotes):
        future = "kalshi:B-1" in seen and "kalshi:A-1" in quotes.market
        seen.update(quotes.market.tolist())
        return np.full(len(quotes.days), 0.9 if future else np.nan)

    sweep = {"limits.kelly_fraction": np.linspace(0.4, 0.5, 2), "bankroll": 500}
    found = api.backtest(
        sheet(quote(), quote("B-1", minutes=9)), playbooks=knowing, fund="knowing", sweep=sweep, jobs=1
    )
    assert [(trial.funds[0].fills, trial.funds[0].equity) for trial in found.backtest.trials] == [(0, 500)] * 2
