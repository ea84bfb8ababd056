"""The machine's clock jumps, and the venue's does not."""

from contextlib import contextmanager
from datetime import timedelta

import httpx2
import pytest

from oddsmith.clock import Clock
from tests.accounts.conftest import Owner
from tests.builders import D
from tests.service.conftest import inbox, lab, start, timed  # noqa: F401
from tests.service.test_start import MANUAL, NO_POLLS, SLOW, TRUSTED


@contextmanager
def wrong_clock(owner, **error):
    right, runtime = owner.rig.clock, owner.rig.runtime

    class Wrong(Clock):
        new_loop = right.new_loop

        def now(self):
            return right.now() + timedelta(**error)

    def skewed(*arguments, **options):
        made = runtime(*arguments, **options)
        made.clock = made.ledger.clock = Wrong()
        return made

    owner.rig.runtime = skewed
    yield
    owner.rig.runtime = runtime


def set_back(clock, **error):
    def jump():
        clock._start -= timedelta(**error)

    return jump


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


@pytest.mark.parametrize("days", [-3, 3])
@pytest.mark.parametrize(
    ("limits", "reason"), [("hourly = 0.05", "hourly_limit"), ("hourly = 1, daily_loss = 0.01", "daily_loss")]
)
def test_a_clock_that_was_wrong_for_a_while_frees_none_of_an_accounts_limits(owner, days, limits, reason):
    first, second, _ = owner.rig.markets
    owner.set_up(f"limits = {{ {limits} }}")
    owner.buy(0.95, market=first)
    owner.rig.quote(first, "0.30", "0.32")
    owner("monitor")
    with wrong_clock(owner, days=days):
        owner.text("monitor")
    assert (owner.buy(0.95, market=second), (second, reason) in owner.reasons()) == (None, True)
    owner("verify")


def test_a_wallet_is_not_traded_on_a_wrong_clock_though_its_venue_would_not_mind(capsys, home, monkeypatch):
    owner = Owner(capsys, home, monkeypatch, "jupiter")
    owner("monitor")
    with wrong_clock(owner, hours=2):
        owner.forecast()
        result = owner.text("monitor")
    assert (result.code, "this machine's clock is" in result.err, owner.rig.orders) == (3, True, [])


def test_setting_it_back_does_not_prolong_the_wait_for_an_account(owner, monkeypatch):
    owner.exchange.by_hand(owner.market, "bid", 1)
    owner.rig.step = lambda name: owner.exchange.deposit(1) if name == "before commit" else None  # so it never agrees
    timed(monkeypatch, owner.rig.clock, (0.5, set_back(owner.rig.clock, minutes=20)))
    assert owner.text("monitor").code == 3
    assert owner.rig.clock.elapsed < 120


def test_setting_it_back_does_not_rest_a_venue_that_failed_until_the_time_comes_round(oddsmith, start, lab):  # noqa: F811
    oddsmith.configure(MANUAL + TRUSTED + SLOW)
    lab.wait(minutes=50)
    market, down = lab.markets[0], {"/trade-api/v2/markets/orderbooks": [httpx2.Response(503)] * 4}
    assert oddsmith.bet(market, 0.8, "--stop", 0.4)
    steps = (1, lambda: lab.replies.update(down)), (1.9, set_back(lab.clock, minutes=45))
    assert start(6, *steps, (4, lambda: lab.quote(market, "0.38", "0.40")))["funds"][0]["positions"] == []


def test_setting_it_back_does_not_rest_an_address_that_failed_either(oddsmith, start, lab, inbox):  # noqa: F811
    oddsmith.configure(MANUAL + SLOW + NO_POLLS)
    lab.wait(minutes=50)
    oddsmith("forecast", lab.markets[0], "--probability", 0.8)
    inbox.refusing, told = {"a"}, []
    start(
        6, (0.5, set_back(lab.clock, minutes=45)), (0.6, inbox.refusing.clear), (5, lambda: told.extend(inbox.lines()))
    )
    assert len(told) == 1


def test_no_quote_is_left_with_an_expiry_from_before_a_jump(oddsmith, start, lab):  # noqa: F811
    market = lab.markets[0]
    oddsmith.configure(f'{MANUAL}{TRUSTED}account = "kalshi"\nquoting = {{ markets = ["{market}"] }}\n{NO_POLLS}')
    lab.set(TRADING_MODE="live"), lab.wait(minutes=50), lab.quote(market, "0.47", "0.53")
    oddsmith("monitor"), oddsmith("forecast", market, "--probability", 0.5, "--fund", "research")
    left = []

    def look():
        left.extend(each.terms.expires_at - lab.clock.now() for each in lab.exchange.state.resting())

    start(8, (1, set_back(lab.clock, minutes=40)), (7.5, look))
    assert [timedelta() < each <= timedelta(minutes=15) for each in left] == [True, True]
