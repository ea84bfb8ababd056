"""The review, and experiments."""

import json
import shutil

import httpx2
import pytest

from oddsmith.config.playbooks import SHIPPED
from tests.research.bench import calls

SETTINGS = """
[funds.research]
venues = ["kalshi"]
playbooks = ["resolution-reading"]
[funds.account]
account = "kalshi"
playbooks = ["resolution-reading"]
[skills]
reflect_every = 0
"""
CHILD = "resolution-reading-x1"


@pytest.fixture(autouse=True)
def _funds(oddsmith, lab):
    oddsmith.configure(SETTINGS)
    lab.exchange.state.books.clear()


def forecast_markets(lab, model):
    briefs = (json.loads(each["messages"][1]["content"]) for each in lab.asked if each["model"] == model)
    return {market["id"] for brief in briefs for market in brief["markets"]}


def test_an_experiment_forecasts_its_parents_markets_in_a_paper_fund_of_its_own(oddsmith, lab, monkeypatch):
    oddsmith("experiment", "start", "resolution-reading", "--model", "sim-none", "--show-price")
    funds = {each["name"]: each for each in oddsmith("run")["funds"]}
    assert forecast_markets(lab, "sim-none") == forecast_markets(lab, "sim-strong") != set()
    assert {name for each in funds[CHILD]["positions"] for name in each["playbooks"]} == {CHILD}
    assert (funds[CHILD]["mode"], funds["account"]["playbooks"]) == ("paper", ["resolution-reading"])
    lab.wait(days=6)
    oddsmith("monitor")
    [row] = oddsmith("experiment", "compare", CHILD)["experiments"]
    assert row["shared"]["child"]["market_brier"] == row["shared"]["parent"]["market_brier"] > 0
    monkeypatch.setattr("oddsmith.ledger.outcomes._PAGE", 3)
    assert oddsmith("experiment", "compare", CHILD)["experiments"] == [row]


def test_a_job_that_starts_late_is_not_told_of_a_market_as_it_was(oddsmith, lab):
    oddsmith.configure(f"{SETTINGS}[research]\nconcurrency = 1")

    def slow_failure():
        lab.wait(minutes=2)
        lab.requests.clear()
        return httpx2.Response(400)

    lab.script(slow_failure)
    oddsmith("run")
    paths = [each.url.path for each in lab.requests]
    assert "/trade-api/v2/markets/orderbooks" in paths[: paths.index("/v1/chat/completions")]


def test_at_most_three_run_and_each_must_change_something_that_applies(oddsmith, tmp_path):
    start = ("experiment", "start", "resolution-reading")
    for bad in (
        (*start,),
        (*start, "--runs", 1),
        (*start, "--runs", 99),
        ("experiment", "start", "manual", "--runs", 2),
    ):
        assert oddsmith.text(*bad).code == 2
    for runs in (2, 3, 4):
        oddsmith(*start, "--runs", runs)
    assert "the most" in oddsmith.text(*start, "--runs", 5).err
    oddsmith("experiment", "stop", CHILD), oddsmith(*start, "--runs", 5), oddsmith("verify")


@pytest.mark.usefixtures("_offhand")
def test_a_better_child_replaces_its_parent_on_paper_and_a_worse_one_is_frozen(oddsmith, lab, home, tmp_path):
    lab.set(LLM_MODEL="sim-modest")
    oddsmith.configure(f"{SETTINGS}[standing]\nmin_settled_events = 16\npromote_evidence = 2\nfreeze_trust = 0.15")
    for skill in ("strong", "none"):
        (tmp_path / "prompt.md").write_text(f"Simulated skill: {skill}.")
        oddsmith("experiment", "start", "resolution-reading", "--prompt", tmp_path / "prompt.md")
    for _ in range(25):
        oddsmith("run")
        lab.wait(days=1)
        if "running" not in (states := [each["state"] for each in oddsmith("experiment")["experiments"][:2]]):
            break
    assert states == ["won", "frozen"]
    assert (oddsmith.fund()["playbooks"], oddsmith.fund("account")["playbooks"]) == ([CHILD], ["resolution-reading"])
    for name in (CHILD, "resolution-reading"):
        oddsmith("experiment", "adopt", name, "--fund", "account")
        assert oddsmith.fund("account")["playbooks"] == [name]
    oddsmith("verify")


@pytest.mark.usefixtures("_offhand")
def test_a_review_freezes_a_child_that_is_clearly_behind_its_parent_and_not_its_equal(oddsmith, lab, tmp_path):
    lab.set(LLM_MODEL="sim-strong")
    paper = SETTINGS.replace('[funds.account]\naccount = "kalshi"\nplaybooks = ["resolution-reading"]\n', "")
    oddsmith.configure(f"{paper}[standing]\nmin_settled_events = 5\npromote_evidence = 1e6\nfreeze_trust = 1e-6")
    for skill in ("none", "strong"):
        (tmp_path / "prompt.md").write_text(f"Simulated skill: {skill}.")
        oddsmith("experiment", "start", "resolution-reading", "--prompt", tmp_path / "prompt.md")
    for _ in range(25):
        oddsmith("run"), lab.wait(days=3), oddsmith.text("review")
        worse, equal = oddsmith("experiment")["experiments"][:2]
        if worse["state"] != "running":
            break
    assert (worse["state"], equal["state"]) == ("frozen", "running")
    assert worse["detail"].startswith("behind resolution-reading by")


@pytest.mark.usefixtures("_offhand")
def test_an_experiment_expires_and_inherits_a_bad_record(oddsmith, lab):
    lab.set(LLM_MODEL="sim-none")
    oddsmith.configure(f"{SETTINGS}[review]\nexperiment_days = 1\nevery_days = 0")
    while oddsmith.standing("resolution-reading")["evidence"] > 0.95:
        oddsmith("run", "--fund", "research")
        lab.wait(days=2)
    oddsmith("experiment", "start", "resolution-reading", "--runs", 2)
    assert oddsmith.standing(CHILD)["evidence"] == oddsmith.standing("resolution-reading")["evidence"]
    lab.wait(days=1)
    oddsmith("run", "--fund", "research")
    assert oddsmith("experiment")["experiments"][0]["state"] == "expired"


def test_proposals_are_typed_and_cannot_reach_limits_or_code(oddsmith, lab, home):
    assert oddsmith.text("review").code == 2
    oddsmith("run"), lab.wait(days=9), oddsmith("monitor"), lab.requests.clear()
    passage = (SHIPPED / "resolution-reading/prompt.md").read_text()[:60]
    ours = {"playbook": "resolution-reading", "reason": "Because."}
    greedy = [
        ours | {"kind": "settings", "settings": each} for each in ({"kelly_fraction": 1}, {"function": "os:system"})
    ]
    sound = [
        ours | {"kind": "prompt", "old": passage, "new": "Be careful."},
        ours | {"kind": "retire"},
        ours
        | {
            "kind": "new",
            "playbook": "weather",
            "new": "Read the forecast.",
            "settings": {"categories": ["Climate and Weather"]},
        },
    ]
    lab.script(
        *(calls("submit", post_mortem="It went well.", proposals=each) for each in (greedy[:1], greedy[1:], sound))
    )
    done = oddsmith("review")
    assert {"playbooks", "categories", "horizons", "misses", "refusals"} <= lab.told(0).keys()
    assert ["unknown field" in lab.told(number)["faults"]["answer"] for number in (1, 2)] == [True, True]
    assert [each.split(": ", 1)[1].split(".")[0] for each in done["proposals"]] == [
        f"started as {CHILD}",
        "refused: it is not frozen",
        "started as weather-x2",
    ]
    assert oddsmith("review", "--last") == done
    assert any(
        line.startswith("+Be careful.")
        for line in oddsmith("experiment", "compare", CHILD)["experiments"][0]["prompt_difference"]
    )
    oddsmith("run")
    assert oddsmith.standing("weather-x2")["forecasts"] > 0


@pytest.mark.parametrize("method", ["analyst", "expert"])
def test_analysts_and_experts_can_be_experimented_on_too(oddsmith, lab, method):
    oddsmith.configure(f'[funds.research]\nvenues = ["kalshi"]\nplaybooks = ["{method}"]')
    if method == "expert":
        oddsmith("watch", "add", *lab.markets[:2])
    oddsmith("experiment", "start", method, "--model", "sim-none"), oddsmith("run")
    lab.wait(days=32)
    oddsmith("monitor")
    assert oddsmith("experiment")["experiments"][0]["shared"]["events"] >= 2


def test_an_adopted_experiment_keeps_its_parents_fixed_budget_and_goes_when_the_parent_is_unlisted(oddsmith, lab):
    account = '[funds.account]\naccount = "kalshi"\nplaybooks = ["{}"]\n'
    oddsmith.configure(account.format("resolution-reading") + "fixed = { resolution-reading = { budget = 0.002 } }")
    lab.set(TRADING_MODE="live")
    oddsmith("experiment", "start", "resolution-reading", "--runs", 2)
    oddsmith("experiment", "adopt", CHILD, "--fund", "account"), oddsmith("run", "--fund", "account")
    assert 998 <= lab.exchange.cash() < 1000
    oddsmith.configure(account.format("manual"))
    assert oddsmith.fund("account")["playbooks"] == ["manual"]
    oddsmith.configure(account.format("resolution-reading"))
    oddsmith("experiment", "stop", CHILD)
    assert oddsmith.fund("account")["playbooks"] == ["resolution-reading"]


def test_an_experiment_whose_folder_is_gone_stops_no_other_fund(oddsmith, home):
    oddsmith("experiment", "start", "resolution-reading", "--runs", 2)
    shutil.rmtree(home / "experiments")
    oddsmith("monitor"), oddsmith("experiment", "stop", CHILD)
