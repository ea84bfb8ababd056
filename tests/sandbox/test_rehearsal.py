import shlex

import pytest
from filelock import FileLock

from tests.builders import D


def without_ids(document):
    return document["funds"], document["forecasters"]


def test_a_seed_gives_one_history_and_a_run_goes_on_from_the_last(oddsmith, home):
    first = oddsmith("run", "--sandbox", "--seed", 5, "--days", 2)
    later = oddsmith("run", "--sandbox", "--days", 1)
    assert later["at"] > first["at"]
    assert later["funds"][0]["fills"] > first["funds"][0]["fills"] > 0
    assert without_ids(oddsmith("run", "--sandbox", "--seed", 5, "--days", 2)) == without_ids(first)
    assert first["simulated"]
    assert [path.name for path in home.iterdir()] == ["sandbox"]


def test_the_summary_says_that_it_is_simulated_and_its_suggestions_work(oddsmith, monkeypatch):
    monkeypatch.setenv("TRADING_MODE", "live")  # the real environment has no say
    out = oddsmith.text("run", "--sandbox", "--days", 3).out
    assert all(
        word in out for word in ("simulated", "research", "control", "(cash)", "long-tail-news", "refused: no_edge")
    )
    suggested = [shlex.split(line, comments=True)[1:] for line in out.splitlines() if line.startswith("  oddsmith")]
    market = suggested[1][1]
    more = [
        ["market", market],
        ["preview", market, "--side", "no", "--contracts", 9],
        ["why"],
        ["score"],
        ["fund"],
        ["monitor"],
    ]
    for command in [*suggested[:3], *([*each, "--sandbox"] for each in [*more, ["close", "--yes"], ["verify"]])]:
        result = oddsmith.text(*command)
        assert (result.code, result.out.startswith("SANDBOX")) == (0, True), command


@pytest.mark.parametrize("fault", ["down", "reshaped", "flaky", "malformed"])
def test_faults_on_one_venue_leave_the_other_trading(oddsmith, fault):
    funds = '[funds.research]\nplaybooks = ["resolution-reading"]\n[funds.control]'
    oddsmith.configure(f'{funds}\n[sandbox]\nfaults = {{ kalshi = "{fault}" }}')
    done = oddsmith("run", "--sandbox", "--days", 2)
    venues = {each["market"].partition(":")[0] for fund in done["funds"] for each in fund["positions"]}
    assert venues == ({"polymarket"} if fault in ("down", "reshaped") else {"kalshi", "polymarket"})
    assert fault == "flaky" or ("kalshi" in done["venues_down"]) == (fault != "malformed")
    assert bool(oddsmith("scan", "--sandbox")["malformed"]) == (fault == "malformed")
    oddsmith("verify", "--sandbox")


def test_the_daily_budget_holds_and_is_one_total(oddsmith):
    oddsmith.configure("[research]\ndaily_budget = 0.1")
    done = oddsmith("run", "--sandbox", "--days", 2)
    assert done["reasons"]["research_budget"]
    assert (
        0
        < D(done["funds"][0]["research_cost"])
        == sum(D(each["research_cost"]) for each in done["forecasters"])
        <= D("0.2")
    )


def test_a_seed_gives_one_history_though_requests_are_tried_again(oddsmith):
    oddsmith.configure('[funds.control]\n[sandbox]\nfaults = { kalshi = "flaky", polymarket = "flaky" }')
    first, second = (oddsmith("run", "--sandbox", "--seed", 5, "--days", 1) for _ in range(2))
    assert (first["at"], first["funds"]) == (second["at"], second["funds"])


def test_a_new_seed_erases_nothing_under_a_process_that_is_at_work(oddsmith, home):
    oddsmith("halt", "--sandbox")
    with FileLock(home / "sandbox/locks/monitor.lock"):
        assert "is at work" in oddsmith.text("run", "--sandbox", "--seed", 2).err
    assert oddsmith("status", "--sandbox")["funds"][0]["halted"]
