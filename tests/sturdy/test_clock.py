"""The machine's clock jumps, and the venue's does not."""

from tests.builders import D
from tests.service.conftest import inbox  # noqa: F401


def test_a_clock_that_ran_a_year_fast_leaves_no_limit_and_no_summary_stuck(oddsmith, stage, inbox):  # noqa: F811
    oddsmith.trust_manual("limits = { hourly = 0.05, daily_loss = 0.01 }")
    first, second = (stage.kalshi(name, days=400) for name in "AB")
    stage.wait(days=365)
    assert oddsmith.bet(first, 0.9)
    stage.quote(first, "0.28", "0.30")
    stage.wait(days=-365)
    assert oddsmith.bet(second, 0.95) is None
    assert (second, "daily_loss") in oddsmith.reasons()
    stage.wait(days=1), inbox.take()
    assert D(oddsmith.bet(second, 0.95)["cost"]) > 45
    assert any("Ledger:" in line for line in inbox.lines())
    oddsmith("verify")


def test_a_clock_set_back_neither_frees_the_hours_spending_nor_buys_twice(oddsmith, stage):
    oddsmith.trust_manual("limits = { hourly = 0.05 }")
    first, second = stage.kalshi("A"), stage.kalshi("B")
    held = oddsmith.bet(first, 0.9)
    stage.wait(days=-2)
    assert oddsmith.bet(second, 0.9) is None
    assert oddsmith.held()[first]["contracts"] == held["contracts"]
    assert oddsmith("backtest", "--no-report")["funds"]
    oddsmith("verify")
