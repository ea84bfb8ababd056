"""Eras, and the control fund."""

import pytest

from tests.builders import D


def test_with_no_settings_there_are_two_funds_and_research_says_that_it_is_idle(oddsmith, stage):
    stage.kalshi("A")
    research, control = oddsmith("run")["funds"]
    assert [(each["name"], each["cash"], each["halted"]) for each in (research, control)] == [
        ("research", "1000", False),
        ("control", "1000", False),
    ]
    assert "idle until a model is set" in research["notes"][0]
    assert (None, "no_model") in oddsmith.reasons()


def test_looking_does_not_fix_the_bankroll_but_running_does(oddsmith, stage):
    oddsmith("status")
    oddsmith.trust_manual(bankroll=5000)
    oddsmith("run")
    oddsmith.trust_manual(bankroll=9000)
    assert oddsmith.fund()["cash"] == "5000"
    assert "fixed at $5,000.00" in oddsmith.fund()["notes"][0]


def test_a_new_era_inherits_nothing_and_the_retired_one_settles_and_stays_readable(oddsmith, stage):
    oddsmith.trust_manual()
    market = stage.kalshi("A", ask=[("0.5", 100)])
    oddsmith.bet(market, 0.9)
    oddsmith("halt")
    assert oddsmith.text("fund", "create", "research").code == 2
    oddsmith("fund", "retire", "research")
    assert oddsmith.text("forecast", market, "--probability", 0.9).code == 2
    oddsmith("fund", "create", "research", "--bankroll", 2000)
    oddsmith("monitor")
    new = oddsmith.fund()
    assert (new["id"], new["cash"], new["halted"], new["positions"]) == ("research/2", "2000", False, [])
    assert oddsmith.bet(market, 0.9)["contracts"] == "100"
    stage.settle(market, "1")
    assert [each["id"] for each in oddsmith("monitor")["funds"]] == ["research/2"]
    assert oddsmith.fund("research/1")["cash"] == "1048.25"
    assert [each["id"] for each in oddsmith("fund", "list")["funds"]] == ["research", "research/2"]
    oddsmith("verify")


def test_a_forecast_reaches_only_the_fund_that_it_was_sent_to(oddsmith, stage):
    oddsmith("fund", "create", "side", "--venues", "kalshi", "--playbooks", "manual")
    first, second = stage.kalshi("A"), stage.kalshi("B")
    oddsmith.bet(first, 0.9)
    oddsmith.bet(second, 0.9, "--fund", "side")
    assert (list(oddsmith.held()), list(oddsmith.held("side")), oddsmith.held("control")) == ([first], [second], {})
    assert oddsmith.text("forecast", stage.polymarket(1), "--probability", 0.9, "--fund", "side").code == 2
    assert oddsmith.text("forecast", first, "--probability", 0.9, "--fund", "control").code == 2


def test_a_venue_that_is_not_needed_is_not_contacted(oddsmith, stage):
    oddsmith.bet(stage.polymarket(1), 0.9)
    stage.kalshi("A", "0.90", "0.91")
    stage.requests.clear()
    oddsmith("run", "--venue", "kalshi")
    assert all(path.startswith("/trade-api") for _, path, _ in stage.requests)
    assert oddsmith.held()["polymarket:1"]["stale"] is None


@pytest.mark.parametrize("command", ["run", "monitor"])
def test_the_control_fund_buys_favourites_within_its_budget_and_holds_them(oddsmith, stage, command):
    yes, no = stage.kalshi("YES", "0.90", "0.91"), stage.polymarket(1, "0.09", "0.10")
    stage.kalshi("EVEN")
    stage.kalshi("SLOW", "0.90", "0.91", days=22)
    oddsmith(command)
    held = oddsmith.held("control")
    assert {market: each["side"] for market, each in held.items()} == {yes: "yes", no: "no"}
    assert 98 < sum(D(each["cost"]) for each in held.values()) <= 100
    stage.wait(days=3)
    stage.quote(yes, "0.09", "0.10")
    oddsmith(command)
    assert oddsmith.held("control")[yes]["contracts"] == held[yes]["contracts"]


def test_the_curve_learns_from_scanned_markets_that_settle(oddsmith, stage):
    oddsmith.configure("[funds.control]\n[curve]\nprior_events = 10")
    lost = [stage.kalshi(f"L{number}", "0.85", "0.95", days=1) for number in range(10)]  # too wide to be worth buying
    oddsmith("run")
    stage.wait(days=2)
    for market in lost:
        stage.settle(market, "0")
    stage.kalshi("NEXT", "0.90", "0.91")
    oddsmith("run")
    assert oddsmith.held("control")["kalshi:NEXT"]["side"] == "no"
    oddsmith("verify")


def test_a_basket_is_bought_whole_once_and_pays(oddsmith, stage):
    legs = [
        stage.kalshi(f"RACE-{n}", [("0.40", size)], "0.41", event={"mutually_exclusive": True})
        for n, size in enumerate((90, 60, 70))
    ]
    for name in "AB":
        stage.kalshi(f"LOOSE-{name}", "0.60", "0.61")
    for _ in range(2):
        oddsmith("run")
        assert {
            market: (each["side"], each["contracts"]) for market, each in oddsmith.held("control").items()
        } == dict.fromkeys(legs, ("no", "60"))
    for market, payout in zip(legs, "100", strict=True):
        stage.settle(market, payout)
    oddsmith("monitor")
    assert D(oddsmith.fund("control")["cash"]) == 1000 + 120 - 180 * D("0.6168")


@pytest.mark.parametrize(
    ("body", "buys"), [("quotes.mid + 0.3", True), ("quotes.mid + 3", False), ("1 / 0", False), ("[0.9] * 9", False)]
)
def test_a_users_own_code_playbook_trades_or_fails_alone(oddsmith, stage, home, body, buys):
    folder = home / "playbooks" / "mine"
    folder.mkdir(parents=True)
    (folder / "playbook.toml").write_text('method = "code"\nfunction = "strategy.py:forecast"')
    (folder / "strategy.py").write_text(f"def forecast(quotes):\n    return {body}\n")
    oddsmith.configure('[funds.research]\nplaybooks = ["mine", "manual"]')
    coded, own = stage.kalshi("A"), stage.kalshi("B", days=400)
    assert oddsmith.bet(own, 1, "--ceiling", 0.01) is None
    assert (coded in oddsmith.held(), (None, "forecast_failed") in oddsmith.reasons()) == (buys, not buys)
    assert (own, "slow_return") in oddsmith.reasons()
