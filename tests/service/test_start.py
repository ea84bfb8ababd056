"""`start`, through the command line, on simulated time that begins at noon UTC."""

import asyncio
import itertools
import json
from datetime import timedelta
from functools import partial

import httpx2
import psycopg
import pytest
from filelock import FileLock

from benchmarks.month import live
from oddsmith.clock import Clock
from oddsmith.engine.accounts import Account
from oddsmith.errors import OddsmithError
from oddsmith.ledger.database import Database
from oddsmith.ledger.session import key_of
from oddsmith.sandbox.world import START
from tests.accounts.conftest import Owner
from tests.postgres import cut_lock_connections
from tests.service.conftest import terminate, timed
from tests.simulation.rig import creates

SLOW = '[schedule]\nmonitor = "0 * * * *"\nexpert_seconds = 3600\n'
NO_POLLS = "[streams]\npoll_seconds = 3600\n"
MANUAL = '[funds.research]\nvenues = ["kalshi"]\nplaybooks = ["manual"]\n'
TRUSTED = "fixed = { manual = { trust = 1, budget = 1 } }\n"


def cycles(home, kind):
    reports = (json.loads(path.read_text()) for path in home.glob(f"**/reports/*-{kind}-*.json"))
    return sorted(each["started_at"][8:16] for each in reports)


def own_solo(home):
    (folder := home / "playbooks/one").mkdir(parents=True)
    (folder / "playbook.toml").write_text('method = "solo"\n[universe]\nevents = 1')
    (folder / "prompt.md").write_text("Forecast it.")


def test_each_job_keeps_its_default_schedule(oddsmith, start, home):
    oddsmith.configure(MANUAL + NO_POLLS)
    jobs = start(6 * 60 + 1)["jobs"]
    assert cycles(home, "run") == ["01T12:00", "01T18:00"]
    assert cycles(home, "monitor")[:3] == ["01T12:00", "01T12:05", "01T12:10"]
    assert (jobs["monitor"]["times"], jobs["experts"]["times"]) == (6 * 12 + 1, 6 * 40 + 1)


def test_a_restart_catches_up_once_and_never_pays_twice(oddsmith, start, lab, home):
    oddsmith.configure(MANUAL + SLOW + NO_POLLS)
    oddsmith("run"), start(10), start(10)
    assert cycles(home, "run") == ["01T12:00"]
    lab.wait(days=2, hours=5, minutes=30)
    start(7 * 60)  # the run at 17:50 stands for the one at 18:00
    assert cycles(home, "run") == ["01T12:00", "03T17:50", "04T00:00"]


@pytest.mark.parametrize(
    ("hours", "runs"), [(25, ["01T12:00", "02T13:10", "02T18:00"]), (-11, ["01T06:00", "01T12:00"])]
)
def test_the_wall_clock_decides_after_a_sleep_or_a_correction(oddsmith, start, lab, home, hours, runs):
    def jump():
        lab.clock._start += timedelta(hours=hours)

    oddsmith.configure(MANUAL + SLOW + NO_POLLS)
    start(5 * 60 + 5, (10.1, jump))
    assert cycles(home, "run") == runs


def test_schedules_follow_their_time_zone(oddsmith, start, home):
    oddsmith.configure(f'{MANUAL}{NO_POLLS}{SLOW}run = "30 9,16 * * *"\ntimezone = "America/New_York"')
    start(10 * 60)
    assert cycles(home, "run") == ["01T12:00", "01T21:30"]  # the first stands for 9:30


def test_a_run_that_finds_no_network_is_soon_tried_again(oddsmith, start, lab, home):
    own_solo(home)
    oddsmith.configure(MANUAL.replace("manual", "one") + SLOW + NO_POLLS)
    lab.replies["/trade-api/v2/series"] = lab.replies["/trade-api/v2/events"] = [httpx2.Response(503)] * 99
    recap = start(60, (10, lab.replies.clear))
    assert (cycles(home, "run"), recap["jobs"]["run"]["failed"]) == (["01T12:00", "01T12:05", "01T12:15"], 2)
    assert recap["trail"].count("run: no venue could be read") == 1


@pytest.mark.parametrize("account", ["", 'account = "kalshi"\n'])
def test_a_stop_is_taken_in_the_middle_of_a_long_run(oddsmith, start, lab, home, account):
    own_solo(home)
    fund = MANUAL + account + TRUSTED
    oddsmith.configure(fund)
    lab.set(TRADING_MODE="live" if account else "observe")
    market, held = lab.markets[0], []
    oddsmith("monitor")
    assert oddsmith.bet(market, 0.8, "--stop", 0.4, "--fund", "research")
    oddsmith.configure(fund.replace('["manual"]', '["manual", "one"]'))
    lab.script(lambda: asyncio.sleep(280))
    recap = start(3, (1, lambda: lab.quote(market, "0.38", "0.40")), (2.9, lambda: held.append(len(lab.asked))))
    assert (recap["funds"][0]["positions"], held, cycles(home, "run")) == ([], [1], [])
    assert "12:01 research (" in recap["trail"]  # woken by the move, before its turn at 12:05
    assert not any(job["failed"] for job in recap["jobs"].values())
    assert start(1)["jobs"]["run"]["times"] == 0  # the run that was cut short has been paid for
    oddsmith("verify")


def test_a_move_wakes_an_expert_before_its_tick(oddsmith, start, lab):
    oddsmith.configure(MANUAL + SLOW)
    market, asked = lab.markets[0], []
    oddsmith("watch", "add", market)
    recap = start(4, (2, lambda: (asked.append(len(lab.asked)), lab.quote(market, "0.58", "0.60"))))
    assert len(lab.asked) > asked[0] > 0
    rounds = oddsmith("watch", "show", market)["rounds"]
    assert [each["summary"] for each in rounds if each["stage"] == "wake"] == ["the price moved"]
    assert recap["jobs"]["experts"]["times"] == 2


def test_a_market_that_is_assigned_while_it_runs_gets_its_expert(oddsmith, start, lab, monkeypatch):
    oddsmith.configure(MANUAL + NO_POLLS)
    named = []
    monkeypatch.setattr("oddsmith.engine.assignments.from_environment", lambda _: named)
    start(2, (1, lambda: named.append(lab.markets[0])))
    assert oddsmith("watch")["experts"][0]["view"]["at"].startswith("2030-01-01T12:01:3")


def test_a_job_that_breaks_stops_no_other_and_is_told_of_once(oddsmith, start, inbox, monkeypatch):
    oddsmith.configure(f'{MANUAL}{NO_POLLS}{SLOW}run = "0 * * * *"')
    monkeypatch.setattr("oddsmith.engine.cycle.judge", lambda _: {}["planted-detail"])
    jobs = start(3 * 60 + 1)["jobs"]
    assert [(jobs[name]["times"], jobs[name]["failed"]) for name in ("run", "monitor")] == [(4, 4), (4, 0)]
    assert inbox.lines() == ["run failed: an unexpected KeyError"]


def test_a_ledger_that_cannot_be_read_is_told_of_while_it_lasts(oddsmith, start, inbox, monkeypatch):
    oddsmith.configure(f"{MANUAL}{NO_POLLS}")
    works, during = Database.transaction, []

    def away(*_, **__):
        raise OddsmithError("cannot use the database")

    def back():
        during.extend(inbox.lines())
        monkeypatch.setattr(Database, "transaction", works)

    start(12, (1.5, lambda: monkeypatch.setattr(Database, "transaction", away)), (8.5, back))
    assert [line.rpartition(": ")[2] for line in during] == ["cannot use the database"]


def test_an_account_that_is_held_elsewhere_costs_the_other_funds_nothing(oddsmith, start, lab, home):
    oddsmith.configure(f'{MANUAL}{TRUSTED}[funds.account]\naccount = "kalshi"\nplaybooks = ["manual"]\n{NO_POLLS}')
    lab.set(TRADING_MODE="live")
    oddsmith("monitor"), oddsmith("forecast", lab.markets[0], "--probability", 0.8)
    (elsewhere := FileLock(next(home.glob("locks/account-*")))).acquire()
    recap = start(11, (2, elsewhere.release))
    assert "12:00 research (paper) bought" in recap["trail"]
    assert (recap["jobs"]["monitor"]["failed"], cycles(home, "run")) == (1, ["01T12:05"])


def test_sigterm_lets_an_order_in_flight_end(capsys, home, monkeypatch):
    owner = Owner(capsys, home, monkeypatch, "kalshi")
    owner("monitor"), owner.forecast()
    owner.rig.fault = lambda request: terminate() or "timeout" if creates(request) else None
    [fund] = owner("start", "--no-dashboard", "--speed", "inf")["funds"]
    assert (len(fund["positions"]), fund["orders"], len(owner.rig.orders), owner.agrees()) == (1, [], 1, True)


def test_quotes_follow_the_market_between_turns_and_are_pulled_at_the_end(capsys, home, monkeypatch):
    owner, books = Owner(capsys, home, monkeypatch, "kalshi"), []
    owner.set_up(f'quoting = {{ markets = ["{owner.market}"] }}')
    owner.rig.quote(owner.market, "0.47", "0.53")
    owner("monitor"), owner.forecast(0.5)

    def look_and_move(bid, ask):
        books.append(len(list(owner.exchange.state.resting())))
        owner.rig.quote(owner.market, bid, ask)

    wide, tight = partial(look_and_move, "0.50", "0.62"), partial(look_and_move, "0.47", "0.53")
    timed(monkeypatch, owner.rig.clock, (1, wide), (2, tight), (4, tight), (4.1, terminate))
    [fund] = owner("start", "--no-dashboard", "--speed", "inf")["funds"]
    assert books == [2, 0, 2]  # it quotes no book that wide
    assert (list(owner.exchange.state.resting()), fund["orders"]) == ([], [])


@pytest.mark.parametrize("refused", [2, 10**6])
def test_a_cancel_that_fails_at_the_end_is_tried_again_or_else_said(capsys, home, monkeypatch, refused):
    owner, cancels = Owner(capsys, home, monkeypatch, "kalshi"), itertools.count()
    owner.set_up(f'quoting = {{ markets = ["{owner.market}"] }}')
    owner.rig.quote(owner.market, "0.47", "0.53")
    owner("monitor"), owner.forecast(0.5)

    async def cancel(self, orders, real=Account.cancel):
        return next(cancels) >= refused and await real(self, orders)

    monkeypatch.setattr(Account, "cancel", cancel)
    timed(monkeypatch, owner.rig.clock, (1.1, terminate))
    said = owner.text("start", "--no-dashboard", "--speed", "inf").err
    resting = list(owner.exchange.state.resting())
    assert (bool(resting), "may rest until" in said or "may still rest" in said) == (refused > 2,) * 2


@pytest.mark.parametrize(("venue", "signalled"), [("kalshi", 1.1), ("polymarket-us", 1.1), ("kalshi", 4)])
def test_quotes_are_pulled_though_the_database_is_away(capsys, home, monkeypatch, venue, signalled):
    owner, works, resting = Owner(capsys, home, monkeypatch, venue), Database.transaction, []
    owner.set_up(f'quoting = {{ markets = ["{owner.market}"] }}')
    owner.rig.quote(owner.market, "0.47", "0.53")
    owner("monitor"), owner.forecast(0.5)

    def away(*_, **__):
        raise OddsmithError("cannot use the database")

    def look():
        resting.append(len(list(owner.exchange.state.resting())))

    def fail():
        look(), owner.exchange.fill_resting(next(iter(owner.exchange.state.resting())), 3)
        monkeypatch.setattr(Database, "transaction", away)

    with monkeypatch.context() as patch:
        steps = (1.05, fail), (1.06, lambda: patch.setattr("oddsmith.engine.runtime.Runtime.lock", away))
        timed(monkeypatch, owner.rig.clock, *steps, (signalled, look), (signalled, terminate))
        result = owner.text("start", "--no-dashboard", "--speed", "inf")
    look()
    assert resting == [2, 2 if signalled < 2 else 0, 0]
    assert (result.code, "Ran from" in result.out, "may still rest" in result.err) == (1, True, False)
    monkeypatch.setattr(Database, "transaction", works)
    owner("halt"), owner("monitor")
    assert (owner.held()[owner.market]["by_hand"], owner.fund()["orders"], owner.agrees()) == ("0", [], True)


def test_one_start_a_home_and_its_dashboard_reports_the_jobs(oddsmith, home, monkeypatch, capsys):
    oddsmith.configure(MANUAL)
    seen = []

    def look():
        url = next(line for line in capsys.readouterr().err.splitlines() if line.startswith("Dashboard")).split()[1]
        seen.append(httpx2.get(f"{url}/healthz"))
        terminate()

    timed(monkeypatch, clock := Clock(), (0.005, look))
    with monkeypatch.context() as patch:
        loop = clock.new_loop()
        patch.setattr(Clock, "new_loop", lambda _: loop)
        assert "Ran from" in oddsmith.text("start", "--port", 0).out
    assert all(name in seen[0].text for name in ("monitor", "experts", "alerts"))
    with FileLock(home / "locks/start.lock"):
        second = oddsmith.text("start", "--no-dashboard")
    assert (second.code, "another `oddsmith start`" in second.err) == (1, True)


@pytest.mark.parametrize(("rival_stays", "code", "later"), [(True, 3, []), (False, 0, [200])])
def test_a_start_whose_lock_another_machine_took_is_unhealthy_and_ends_unless_it_gets_it_back(
    oddsmith, lab, on_postgres, monkeypatch, capsys, rival_stays, code, later
):
    oddsmith.configure(MANUAL + NO_POLLS)
    monkeypatch.setattr("oddsmith.ledger.session.BEAT_SECONDS", 1000)  # or its heartbeat would race the rival
    urls, seen = [], []

    def take():
        urls.extend(line.split()[1] for line in capsys.readouterr().err.splitlines() if line.startswith("Dashboard"))
        cut_lock_connections(on_postgres)
        assert rival.execute("SELECT pg_try_advisory_lock(%s::int, %s::int)", key_of("start")).fetchone() == (True,)

    def look():
        seen.append(httpx2.get(f"{urls[0]}/healthz"))
        if not rival_stays:
            rival.execute("SELECT pg_advisory_unlock_all()")

    timed(monkeypatch, lab.clock, (1.05, take), (1.55, look), (3, look), (4, terminate))
    with psycopg.connect(on_postgres, autocommit=True) as rival:
        result = oddsmith.text("start", "--port", 0)
    assert (result.code, [each.status_code for each in seen]) == (code, [503, *later])
    assert "lock start was lost" in seen[0].text
    assert ("oddsmith: the connection that held the lock start" in result.err) == rival_stays


@pytest.mark.parametrize(
    ("settings", "options", "cause"),
    [
        ('[schedule]\nrun = "every hour"', (), "run must be a cron expression"),
        ('[schedule]\nrun = "0 0 30 2 *"', (), "day-of-month"),
        ('[schedule]\nmonitor = "off"', (), "monitor must be"),
        ('[schedule]\ntimezone = "Eastern"', (), "America/New_York"),
        ('[alerts]\ntopics = ["fills"]', (), "topics"),
        ('[alerts]\nfunds = ["reserch"]', (), "reserch"),
        ('[funds.account]\naccount = "kalshi"', (), "KALSHI_API_KEY_ID"),
        ("", ("--days", 1), "--sandbox"),
        ("", ("--sandbox", "--speed", "nan"), "--speed"),
    ],
)
def test_what_could_never_work_is_refused_at_once(oddsmith, settings, options, cause):
    oddsmith.configure(settings)
    result = oddsmith.text("start", "--no-dashboard", *options)
    assert (result.code, cause in result.err) == (2, True), result.err


def test_the_sandbox_waits_out_its_pace_and_goes_on_from_where_it_was(oddsmith, inbox, monkeypatch):
    pauses = []
    monkeypatch.setattr("oddsmith.sandbox.clock.time", type("Time", (), {"monotonic": lambda: sum(pauses)}))
    monkeypatch.setattr("selectors.SelectSelector.select", lambda _, timeout: pauses.append(timeout) or [])
    oddsmith.configure(f'{MANUAL}{NO_POLLS}[alerts]\nsummary = "*/10 * * * *"')
    oddsmith("start", "--sandbox", "--no-dashboard", "--days", 0.025, "--speed", 60)
    assert sum(pauses) == pytest.approx(36, abs=0.1)
    again = oddsmith.text("start", "--sandbox", "--no-dashboard", "--days", 0.01)
    assert f"Ran from {START + timedelta(minutes=35):%Y-%m-%d %H:%M}" in again.out
    assert ("equity $1,000.00" in again.err, inbox.messages) == (True, [])


def test_days_of_outages_leave_nothing_behind_and_a_ledger_that_verifies(home):
    """benchmarks/month.py, cut short."""
    month = live(home, days=3, monitor_minutes=120, poll_seconds=3600, outage_days=1, small=True)
    told = "\n".join(month.trail)
    assert all(each in told for each in ("kalshi is failing", "kalshi answers again", "research failed", " bought "))
    assert (month.jobs["run"]["times"] >= 12, month.verified) == (True, month.entries)
    first, last = month.samples[1], month.samples[-1]
    assert (last.tasks <= first.tasks + 8, last.files <= first.files + 2) == (True, True)
    assert last.objects < first.objects * 1.03
