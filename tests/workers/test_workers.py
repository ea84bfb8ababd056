"""Research on real worker processes, through the command line."""

import json
from collections import Counter

import pytest

from oddsmith.sandbox import forecasters
from tests import postgres
from tests.builders import D
from tests.fleet import SlowModel, fleet_of

NAMES = ("planted-a", "planted-b", "planted-c")
SETTINGS = """
[funds.research]
venues = ["kalshi"]
playbooks = ["resolution-reading"]
[research]
daily_budget = {budget}
prices = {{ input = 10, output = 10 }}
[skills]
reflect_every = 0
[workers]
enabled = true
concurrency = 2
model_requests_per_minute = 60_000
searches_per_minute = 60_000
"""
SOLO_EVENTS, WATCHED = 3, 7


@pytest.fixture
def model(stage, monkeypatch):
    for slip in ("READS_A_PAGE", "INVENTS_A_QUOTE", "IS_CUT_OFF"):
        monkeypatch.setattr(forecasters, slip, 0)
    return SlowModel(0.1, stage.now)


@pytest.fixture
def fleet(database_url, model, tmp_path, stage, monkeypatch, oddsmith):
    oddsmith.configure(SETTINGS.format(budget=100))
    with fleet_of(database_url, model, tmp_path, stage.now) as fleet:
        for name, value in fleet.variables("planted-here").items():
            monkeypatch.setenv(name, value)
        yield fleet


def list_markets(stage, monkeypatch, watched):
    """Three events for the solo playbook, and some for experts that are too far off for it."""
    solo = [stage.kalshi(f"SOLO{number}") for number in range(SOLO_EVENTS)]
    experts = [stage.kalshi(f"FAR{number}", days=900) for number in range(watched)]
    monkeypatch.setenv("ASSIGNED_MARKETS", " ".join(experts))
    return solo + experts


def facts(url, kind):
    return [json.loads(body) for (body,) in postgres.execute(url, f"SELECT body FROM entries WHERE kind = '{kind}'")]


def kill_late_in_a_job(model, fleet, name):
    """When it asks for a conclusion, having finished every step of that job before it."""

    def on_call(call):
        if call.caller == name and b'\\"role\\":\\"aggregator\\"' in call.body:
            fleet.workers[name].kill()

    model.on_call = on_call


def billed(model):
    return sum(call.tokens / D(100_000) or D("0.008") for call in model.calls)


def test_with_three_workers_and_one_killed_every_job_finishes_once(oddsmith, fleet, model, stage, monkeypatch):
    url, markets = fleet.variables("")["ODDSMITH_DATABASE_URL"], list_markets(stage, monkeypatch, WATCHED)
    fleet.start(*NAMES)
    model.awaited = set(NAMES)
    kill_late_in_a_job(model, fleet, NAMES[0])
    oddsmith("run")

    assert fleet.workers[NAMES[0]].exitcode == -9
    assert sorted(each["market"] for each in facts(url, "Forecasted")) == sorted(markets)
    assert len(facts(url, "Deliberated")) == WATCHED * 5  # its waking, and four roles
    assert {call.caller for call in model.calls} == set(NAMES)
    # A solo job makes 3 calls and a panel 6. Only those that the kill cut short were made again.
    cut_short = [each for each in facts(url, "Spent") if each["service"] == "interrupted"]
    again = len(model.calls) - SOLO_EVENTS * 3 - WATCHED * 6
    assert 1 <= again <= 3
    assert cut_short
    assert Counter(call.body for call in model.calls).most_common(1)[0][1] == 2
    assert billed(model) <= D(oddsmith("status")["spent_today"])
    assert postgres.execute(url, "SELECT * FROM reservations") == []
    assert postgres.execute(url, "SELECT * FROM dbos.workflow_status") == []
    oddsmith("verify")

    fleet.workers[NAMES[1]].terminate()
    fleet.workers[NAMES[1]].join()
    assert fleet.workers[NAMES[1]].exitcode == 0
    said = "".join(map(fleet.said, NAMES))
    assert "Stopped, having finished" in said
    assert ("Traceback" in said, "planted" in said) == (False, False)


def test_the_budget_holds_across_workers_and_a_kill(oddsmith, fleet, model, stage, monkeypatch):
    url, markets = fleet.variables("")["ODDSMITH_DATABASE_URL"], list_markets(stage, monkeypatch, WATCHED)
    oddsmith.configure(SETTINGS.format(budget="0.6"))
    fleet.start(*NAMES)
    model.on_call = lambda call: len(model.calls) == 8 and fleet.workers[call.caller].kill()
    oddsmith("run")

    assert -9 in [each.exitcode for each in fleet.workers.values()]
    assert 0 < billed(model) <= D(oddsmith("status")["spent_today"]) <= D("0.6")
    refused = [each["market"] for each in facts(url, "Refused") if each["reason"] == "research_budget"]
    assert refused
    assert sorted(refused + [each["market"] for each in facts(url, "Forecasted")]) == sorted(markets)


def test_when_the_last_worker_dies_its_job_is_finished_here(oddsmith, fleet, model, stage, monkeypatch):
    url, markets = fleet.variables("")["ODDSMITH_DATABASE_URL"], list_markets(stage, monkeypatch, 1)
    fleet.start(NAMES[0])
    assert '"1 of 1 can take jobs"' in oddsmith.text("doctor", "--json").out
    model.calls.clear()
    kill_late_in_a_job(model, fleet, NAMES[0])
    oddsmith("run")

    assert sorted(each["market"] for each in facts(url, "Forecasted")) == sorted(markets)
    assert Counter(call.caller for call in model.calls) == {NAMES[0]: 6, "planted-here": 1 + SOLO_EVENTS * 3}
    steps = postgres.execute(url, "SELECT serialization, output FROM dbos.operation_outputs")
    assert [(each, "planted" in output) for each, output in steps] == [("portable_json", False)] * 5


@pytest.mark.parametrize("name", ["KALSHI_PRIVATE_KEY", "SOLANA_SEED_PHRASE", "JUPITER_API_KEY"])
def test_a_worker_refuses_a_venues_key(oddsmith, monkeypatch, tmp_path, name):
    monkeypatch.setenv("ODDSMITH_DATABASE_URL", f"postgresql:///none?host={tmp_path}")
    monkeypatch.setenv(name, "planted")
    result = oddsmith.text("worker")
    assert (result.code, f"unset {name}" in result.err, "planted" in result.err) == (2, True, False)


def test_workers_need_postgresql(oddsmith, fleet, stage, monkeypatch):
    monkeypatch.delenv("ODDSMITH_DATABASE_URL")
    for command in ("run", "worker", "move"):
        result = oddsmith.text(command)
        assert (result.code, "ODDSMITH_DATABASE_URL" in result.err, stage.requests) == (2, True, [])
