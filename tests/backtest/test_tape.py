import json
import os
from datetime import timedelta

from msgspec.structs import astuple

from oddsmith import api
from oddsmith.catalog.tape import Tape
from oddsmith.cli.options import Common
from oddsmith.clock import Clock
from oddsmith.domain.books import Touch
from oddsmith.reports.results.replay import extract_of
from tests.builders import D, book

OWN = "import numpy as np\ndef forecast(quotes):\n    return np.where(quotes.mid < 0.4, 0.9, np.nan)\n"


def assert_replayed_exactly(home):
    """Every fill with its time and fee, and every change of NAV. Entries are numbered apart."""
    with Common(home=home, sandbox=True).runtime() as runtime:
        ran = extract_of(runtime)
    replayed = api.backtest(sandbox=True)
    for real, again in zip(ran.funds, replayed.extract.funds, strict=True):
        assert real.fills
        for part in (lambda fund: fund.fills, lambda fund: fund.points[1:]):
            assert [astuple(each)[1:] for each in part(real)] == [astuple(each)[1:] for each in part(again)]
    assert not replayed.backtest.assumptions
    return ran.funds


def test_replaying_a_sandbox_run_gives_its_fills_and_nav_exactly(oddsmith, home):
    oddsmith.configure('[sandbox]\nfaults = { polymarket = "flaky" }')
    oddsmith("run", "--sandbox", "--seed", 3, "--days", 1)
    oddsmith("experiment", "start", "consistency", "--model", "sim-strong", "--sandbox")
    oddsmith("halt", "--fund", "control", "--sandbox")
    oddsmith("run", "--sandbox", "--days", 2)
    assert len(assert_replayed_exactly(home)) == 3


def test_so_does_replaying_experts_and_quotes_under_start(oddsmith, home):
    markets = ["polymarket:3652180", "polymarket:3652181", "polymarket:3645150"]
    oddsmith.configure(
        '[funds.research]\nplaybooks = ["expert"]\nfixed = { expert = { trust = 0.3, budget = 0.5 } }\n'
        f"quoting = {{ markets = {json.dumps(markets)}, margin = 0.005 }}"
    )
    oddsmith("watch", "add", *markets, "--sandbox")
    for _ in range(2):
        oddsmith("start", "--sandbox", "--days", 0.025, "--speed", "inf", "--no-dashboard")
    assert "quote" in {fill.purpose for fill in assert_replayed_exactly(home)[0].fills}


def test_a_new_playbook_trades_on_listed_quotes_and_settles_by_the_tape(oddsmith, stage, tmp_path):
    market = stage.kalshi("A-1", [("0.28", 500)], [("0.30", 80)], days=1)
    oddsmith("run", "--venue", "kalshi")
    stage.settle(market, "1")
    stage.wait(days=2)
    stage.kalshi("B-1")
    oddsmith("run", "--venue", "kalshi")
    assert not oddsmith("monitor", "--venue", "kalshi")["funds"][1]["fills"]
    (folder := tmp_path / "mine").mkdir()
    (folder / "playbook.toml").write_text('method = "code"\nfunction = "own.py:forecast"')
    (folder / "own.py").write_text(OWN)
    asked = len(stage.requests)
    found = oddsmith("backtest", "--playbook", folder, "--fund", "mine", "--no-report")
    [fund] = found["funds"]
    # The 80 on offer, at 0.30 and a fee of 0.0147.
    assert (fund["fills"], D(fund["equity"]), fund["positions"]) == (1, 1000 + 80 * (1 - D("0.3147")), [])
    assert list(found["assumptions"]) == ["listed"]
    assert len(stage.requests) == asked


def test_old_days_go_first_and_the_cap_holds(tmp_path, stage):
    tape = Tape(tmp_path / "tape", Clock(), keep_days=3, most_megabytes=2)
    for _ in range(5):
        tape.saw("books", {"kalshi:A": book()})
        stage.wait(days=1)
    assert [path.stem for path in tape.days()] == ["2031-03-12", "2031-03-13", "2031-03-14"]
    assert tape.touches("kalshi:A")[-1] == (stage.now - timedelta(days=1), Touch(D("0.48"), D("0.5")))
    for _ in range(40):
        tape.saw("states", {os.urandom(50_000).hex(): None})
    tape.close()
    assert [path.stem for path in tape.days()] == ["2031-03-15"]
    assert 1.5e6 < sum(path.stat().st_size for path in tape.folder.iterdir()) <= 2e6
    assert "most_megabytes" in tape.problem


def test_a_clock_far_ahead_does_not_erase_the_tape(tmp_path, stage):
    tape = Tape(tmp_path / "tape", Clock(), keep_days=3, most_megabytes=2)
    for days in (1, 365, 0):
        tape.saw("books", {"kalshi:A": book()})
        stage.wait(days=days)
    tape.close()
    assert len(tape.days()) == 3


def test_a_tape_that_cannot_be_written_stops_no_trade_and_a_damaged_one_is_named(oddsmith, stage, home):
    oddsmith.trust_manual()
    (home / "tape").mkdir()
    (home / "tape" / "2031-03-10.db").write_text("not a database" * 20)
    assert oddsmith.bet(stage.kalshi("A-1"), "0.7")
    assert any("tape" in each["detail"] for each in oddsmith("why")["refusals"])
    stage.wait(days=1)
    oddsmith("monitor")
    assert "2031-03-10.db is damaged" in oddsmith.text("backtest", "--no-report").err


def test_the_tape_can_be_turned_off(oddsmith, stage, home):
    oddsmith.trust_manual("[tape]\nkeep_days = 0")
    assert oddsmith.bet(stage.kalshi("A-1"), "0.7")
    assert not (home / "tape").exists()
