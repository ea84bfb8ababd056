"""Who may read the dashboard, what operators get from it, and that it only reads."""

import json
import re
import signal
import socket
import subprocess
import sys
from datetime import UTC, datetime
from decimal import Decimal

import httpx2
import pytest
from prometheus_client.parser import text_string_to_metric_families

from oddsmith.cli.options import Common
from oddsmith.domain.refusals import Reason
from oddsmith.ledger import entries as facts
from oddsmith.ledger.schema import entries
from oddsmith.reports.health import JobState
from oddsmith.reports.meanings import MEANINGS
from oddsmith.web.guard import Admission
from tests.web.conftest import watching

TOKEN = "3f9c1b7e52d84a60bc19e7f0a4d2c685"
LISTS = "/ /positions /trades /why /playbooks /experiments /experts /skills /spending /cycles /lineage /trail".split()


@pytest.fixture
def held(oddsmith, stage):
    oddsmith.trust_manual()
    return oddsmith.bet(stage.kalshi("A"), 0.7)


def test_only_its_own_names_are_answered(dashboard):
    client = dashboard().client
    for host in ("localhost:8471", "127.0.0.1", "[::1]:9", "LOCALHOST"):
        assert client.get("/healthz", headers={"Host": host}).status_code == 200
    for host in ("rebound.test", "127.0.0.1.rebound.test", "localhost.rebound.test:8471", "192.0.2.1", "[", ""):
        for path in ("/", "/metrics", "/events", "/static/live.js"):
            assert client.get(path, headers={"Host": host}).status_code == 400


def test_beyond_loopback_it_goes_by_addresses_and_its_own_name():
    access = Admission("fund.test", public=True, token=TOKEN)
    assert all(map(access.knows, ("192.0.2.1:8471", "fund.test:8471", socket.gethostname())))
    assert not access.knows("rebound.test")
    assert TOKEN not in repr(access)


@pytest.mark.parametrize("token", [None, "short", "a" * 40])
def test_it_will_not_listen_beyond_loopback_without_a_strong_token(oddsmith, monkeypatch, token):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: [(socket.AF_INET, 0, 0, "", ("0.0.0.0", 0))])
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it listened"))
    if token:
        monkeypatch.setenv("ODDSMITH_DASHBOARD_TOKEN", token)
    result = oddsmith.text("dashboard", "--host", "0.0.0.0")
    assert result.code == 2
    assert "ODDSMITH_DASHBOARD_TOKEN" in result.err


@pytest.mark.parametrize("sandbox", [False, True])
def test_a_token_guards_every_address(dashboard, monkeypatch, sandbox):
    monkeypatch.setenv("ODDSMITH_DASHBOARD_TOKEN", TOKEN)
    client = dashboard(sandbox=sandbox).client
    for path in ("/", "/healthz", "/metrics", "/events", "/static/live.js", f"/?token={TOKEN}"):
        assert client.get(path).status_code == 401
    for wrong in (f"Bearer {TOKEN[:-1]}", "Bearer", "Basic !", "Basic é".encode(), TOKEN):
        assert client.get("/", headers={"Authorization": wrong}).status_code == 401
    assert client.get("/metrics", headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 200
    page = client.get("/", auth=("anyone", TOKEN))
    assert page.status_code == 200
    assert TOKEN not in page.text


def test_a_busy_port_is_named(oddsmith):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = oddsmith.text("dashboard", "--port", port)
    assert result.code == 1
    assert f"port {port}" in result.err


def test_the_command_serves_and_ends_cleanly_with_a_trail_open():
    command = [sys.executable, "-m", "oddsmith", "dashboard", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = re.search(r"http://[\d.:]+\d", process.stdout.readline())[0]
            with httpx2.stream("GET", f"{url}/events?lines=1", timeout=60) as trail:
                process.send_signal(signal.SIGTERM)
                trail.read()  # which fails if the stream is cut rather than ended
            assert (process.wait(30), process.stderr.read()) == (0, "")
        finally:
            process.kill()


def test_it_only_reads(held, oddsmith, stage, dashboard):
    head, served = oddsmith("status")["head"], dashboard()
    stage.requests.clear()
    for path in (*LISTS, "/market?market=kalshi:a", "/healthz", "/metrics"):
        assert "default-src 'none'" in served.client.get(path).raise_for_status().headers["content-security-policy"]
    assert {served.client.request(method, "/").status_code for method in ("POST", "PUT", "DELETE")} == {405}
    assert (oddsmith("status")["head"], stage.requests) == (head, [])


def test_bad_addresses_get_a_plain_answer(held, dashboard):
    client = dashboard().client
    missing = """/nothing /market /market?market=kalshi:NONE /market?market=%3Cb%3E /playbooks/none /cycle?key=none
    /?span=year /?fund=none /why?cycle=none /expert?market=none /documents/..%2Fledger.db /static/none.js
    /playbooks/manual?version=none /trail?topic=none"""
    for path in (*missing.split(), f"/documents/{'0' * 64}"):
        assert client.get(path).status_code == 404, path
    for path in ("/trail?before=-1", f"/trail?before={'9' * 30}", "/why?skip=x", "/events?after=²", "/cycle?key=%00"):
        assert client.get(path).status_code == 400, path


def test_pages_of_a_list_meet_without_gap_or_overlap(full):
    path, seen = "/trail?topic=money", []
    for _ in range(3):
        page = full.client.get(path).text
        seen += map(int, re.findall(r'id="entry-(\d+)"', page))
        path = re.search(r'rel="next" href="([^"]*)"', page)[1].replace("&amp;", "&")
    with full.runtime.ledger.read() as reading:
        money = (facts.Intended, facts.Reported, facts.Claimed, facts.Adopted)
        assert seen == [each.seq for each in reading.history() if isinstance(each.fact, money)][::-1][:120]


@pytest.mark.parametrize(
    ("recorded", "now", "words"),
    [
        ("observe", "observe", "Observe · Overview"),
        ("observe", "live", "LIVE · Overview"),
        ("live", "observe", "Real money: account sends real orders"),  # this shell merely lacks TRADING_MODE
    ],
)
def test_the_mode_is_on_every_page(dashboard, monkeypatch, recorded, now, words):
    monkeypatch.setenv("EXCHANGE_ID", "kalshi")
    monkeypatch.setenv("TRADING_MODE", now)
    served = dashboard()
    served.runtime.ledger.append(
        facts.FundOpened("account", "account", Decimal(0), ("kalshi",), ("manual",), True, "kalshi"),
        facts.Reconciled("account", recorded, {}, None),
    )
    assert words in served.text("/")


def test_jupiter_is_credited_where_its_data_is(held, dashboard):
    served = dashboard()
    served.runtime.ledger.append(facts.Followed("jupiter:POLY-1", "jupiter:event-1", "Will it?", None, ()))
    for path in ("/trail", "/market?market=jupiter:POLY-1"):
        assert "Powered by Jupiter" in served.text(path)
    assert "Jupiter" not in served.text("/positions")


def test_entries_without_words_of_their_own_still_show(held, dashboard):
    served = dashboard()
    served.runtime.ledger.append(facts.CurveFitted("kalshi", 1.25, 40))
    with served.runtime.ledger.write() as writing:  # as a newer release might write
        head, body = writing.head(), json.dumps({"kind": "RebateEarned", "fund": "research", "dollars": "1.50"})
        row = {"seq": head.entries + 1, "at": head.at.isoformat(), "kind": "RebateEarned", "body": body, "hash": "0"}
        writing.connection.execute(entries.insert(), row)
    shown = served.text("/trail")
    assert "rebate earned dollars 1.50" in shown
    assert "curve fitted venue kalshi, gamma 1.25, events 40" in shown
    assert "kalshi:A" in served.text("/trades")


def test_quotes_show_with_what_they_earned(oddsmith, stage, dashboard):
    market = stage.kalshi("A-1", [("0.47", 15)], "0.53", days=1)
    oddsmith.trust_manual(f'quoting = {{ markets = ["{market}"] }}')
    oddsmith.bet(market, "0.5")
    stage.wait(minutes=1)
    stage.trade(market, "0.47", 8, "no")
    oddsmith("monitor")
    shown = dashboard().text("/positions")
    assert "Quote no" in shown
    assert "Spread earned $0.16" in shown  # 8 at 0.48, around a mid of 0.50


def test_every_refusal_has_a_meaning():
    assert MEANINGS.keys() == set(Reason)


def test_health_and_metrics_follow_the_funds_and_the_jobs(held, oddsmith, dashboard):
    jobs = [JobState("monitor", last_ok=datetime(2031, 3, 10, tzinfo=UTC))]
    served = dashboard(lambda: jobs)
    oddsmith("halt")
    health = served.client.get("/healthz")
    assert (health.status_code, health.json()["head"]) == (200, oddsmith("status")["head"])
    assert "research: halted" in health.json()["problems"][0]

    jobs.append(JobState("run", failures=3, problem="no venue could be read", overdue=True))
    assert served.client.get("/healthz").status_code == 503
    assert "run failed: no venue could be read" in served.text("/")
    families = text_string_to_metric_families(served.client.get("/metrics").text)
    found = {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}
    assert found["oddsmith_fund_equity_dollars", "research", "paper"] == float(oddsmith.fund()["equity"])
    assert found["oddsmith_fund_halted", "research", "paper"] == 1
    assert found["oddsmith_job_failures", "run"] == 3
    assert found["oddsmith_job_last_success_timestamp_seconds", "monitor"] == jobs[0].last_ok.timestamp()
    assert ("oddsmith_job_last_success_timestamp_seconds", "run") not in found


def test_the_sandbox_is_shown_as_of_its_last_entry():
    with watching(Common(sandbox=True)) as served:
        served.runtime.clock.elapsed += 3 * 86400
        served.runtime.ledger.append(facts.CurveFitted("kalshi", 1.25, 40))
        served.runtime.clock.elapsed += 3 * 86400
        assert "As of 4 Jan 2030" in served.text("/")


def test_it_reads_postgresql_too(database_url, monkeypatch, request, dashboard):
    monkeypatch.setenv("ODDSMITH_DATABASE_URL", database_url)
    request.getfixturevalue("held")
    served = dashboard()
    for path in LISTS:
        served.text(path)
    for path in ("/trades", "/trail?topic=money", "/trail?fund=research", "/market?market=kalshi:A"):
        assert "Event A" in served.text(path)
    assert not served.runtime.home.ledger.exists()
