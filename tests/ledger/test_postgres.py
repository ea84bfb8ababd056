"""What only PostgreSQL has: the move, the pairing of a home with its database, and locks across machines."""

import asyncio
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import filelock
import pytest

from oddsmith.clock import Clock
from oddsmith.domain.forecasts import Payer
from oddsmith.engine.account_execution import AccountExecution
from oddsmith.errors import OddsmithError, SafetyError
from oddsmith.ledger.budget import DailyBudget, book_interrupted
from oddsmith.ledger.database import Database
from oddsmith.ledger.entries import VersionAdopted
from oddsmith.ledger.postgres import Postgres
from oddsmith.ledger.store import Ledger
from oddsmith.ledger.views import VERSIONS
from oddsmith.sandbox.app import variables
from tests import postgres
from tests.accounts.conftest import Owner
from tests.agents.conftest import Lab
from tests.builders import D
from tests.postgres import cut_lock_connections

VARIABLE = "ODDSMITH_DATABASE_URL"


@pytest.fixture
def traded(oddsmith, stage):
    oddsmith.trust_manual()
    assert oddsmith.bet(stage.kalshi("A"), 0.7)
    return oddsmith("status")


@pytest.fixture
def pair(database_url):
    """The same database, as two machines have it."""
    with (
        closing(Postgres(database_url, simulated=False)) as one,
        closing(Postgres(database_url, simulated=False)) as two,
    ):
        yield one, two


def test_a_machine_with_only_the_database_goes_on_where_the_home_left_off(oddsmith, home, monkeypatch, database_url):
    lab, settings = Lab(monkeypatch), '[funds.research]\nvenues = ["kalshi"]\nplaybooks = ["analyst"]\n'
    oddsmith.configure(settings)
    oddsmith("experiment", "start", "analyst", "--model", "sim-none")
    oddsmith("watch", "add", lab.markets[0])
    oddsmith("run")
    before = oddsmith("status")
    kept = {
        path.relative_to(home).as_posix(): path.read_bytes()
        for folder in ("documents", "memory", "experiments")
        for path in (home / folder).rglob("*.*")
    }
    assert {name.partition("/")[0] for name in kept} == {"documents", "memory", "experiments"}

    monkeypatch.setenv(VARIABLE, database_url)
    moved = oddsmith("move")
    assert (moved["head"], moved["files"]) == (before["head"], len(kept))
    assert dict(postgres.execute(database_url, "SELECT * FROM files WHERE name <> 'identity'")) == kept

    shutil.rmtree(home), home.mkdir(), oddsmith.configure(settings)
    assert oddsmith("status") == before
    rounds = oddsmith("watch", "show", lab.markets[0])["rounds"]
    assert rounds
    assert all(Path(each["document"]).read_bytes() in kept.values() for each in rounds)
    lab.wait(hours=6)
    oddsmith("run")
    recalled = {name: (home / name).read_bytes() for name in kept if not name.startswith("documents")}
    assert recalled.items() <= kept.items()
    assert dict(postgres.execute(database_url, "SELECT * FROM files")).keys() > {"identity", *kept}
    oddsmith("verify", "--head", before["head"])


def test_a_home_never_starts_a_second_history(oddsmith, traded, home, monkeypatch, postgres_server, database_url):
    def refusal(*command):
        result = oddsmith.text(*command)
        assert result.code == 2
        return result.err

    with closing(Database(home / "ledger.db")) as opened_earlier:
        monkeypatch.setenv(VARIABLE, database_url)
        assert "Run `oddsmith move`" in refusal("monitor")
        oddsmith("move")
        with pytest.raises(OddsmithError, match="was moved to PostgreSQL"):
            Ledger(opened_earlier, Clock()).append(VersionAdopted("p@1", ""))
    assert "nothing to move" in refusal("move")
    monkeypatch.setenv(VARIABLE, postgres_server.new_database())
    assert "does not hold this home's ledger" in refusal("monitor")
    monkeypatch.delenv(VARIABLE)
    assert f"set {VARIABLE}" in refusal("monitor")
    monkeypatch.setenv(VARIABLE, database_url)
    assert oddsmith("status") == traded


def test_a_move_that_cannot_be_whole_changes_nothing(oddsmith, traded, home, monkeypatch, postgres_server):
    monkeypatch.setenv(VARIABLE, postgres_server.new_database())
    oddsmith("monitor", "--home", home.parent / "other", "--config", home / "oddsmith.toml")
    assert "already holds a ledger" in oddsmith.text("move").err

    monkeypatch.setenv(VARIABLE, url := postgres_server.new_database())
    with filelock.FileLock(home / "locks/monitor.lock"):
        assert "another process is at work" in oddsmith.text("move").err
    with monkeypatch.context() as patch:
        patch.setattr("oddsmith.engine.moving._copy_files", lambda *_: (home / "unreadable").read_bytes())
        assert oddsmith.text("move").code == 1
    with closing(sqlite3.connect(home / "ledger.db")) as file, file:
        file.execute("DELETE FROM views WHERE view = 'scores'")
    assert oddsmith.text("move").code == 4
    assert postgres.execute(url, "SELECT count(*) FROM entries") == [(0,)]
    monkeypatch.delenv(VARIABLE)
    assert oddsmith("verify", "--repair")["head"] == traded["head"]


def test_a_move_cut_short_after_its_commit_is_finished_by_another(oddsmith, traded, home, monkeypatch, database_url):
    with closing(Database(home / "ledger.db")) as file:
        ledger = Ledger(file, Clock())
        ledger.append(VersionAdopted("p@1", ""))
        DailyBudget(ledger, D(1)).reserve(Payer("p@1"), D("0.25"))
    monkeypatch.setenv(VARIABLE, database_url)
    with monkeypatch.context() as patch:
        patch.setattr("oddsmith.engine.moving._SEAL", "not SQL")
        assert oddsmith.text("move").code == 1
        assert oddsmith.text("monitor").code == 2
        patch.delenv(VARIABLE)
        assert oddsmith.text("monitor").code == 2
    oddsmith("move")
    assert oddsmith("status")["spent_today"] == "0.25"


def test_simulated_and_real_state_never_share_a_database(oddsmith, on_postgres, monkeypatch, postgres_server):
    oddsmith.trust_manual("[workers]\nenabled = true")
    oddsmith("monitor", "--sandbox")
    assert (oddsmith.text("move", "--sandbox").code, oddsmith.text("worker", "--sandbox").code) == (2, 2)
    assert postgres.execute(on_postgres, "SELECT to_regclass('entries')") == [(None,)]
    oddsmith("status")
    for name, value in (variables("http://127.0.0.1:9") | {"ODDSMITH_SIMULATED": "1"}).items():
        monkeypatch.setenv(name, value)
    assert "holds a real ledger" in oddsmith.text("status").err
    assert "holds a real ledger" in oddsmith.text("worker").err
    monkeypatch.setenv(VARIABLE, postgres_server.new_database())
    oddsmith("status")
    monkeypatch.delenv("ODDSMITH_SIMULATED")
    assert "holds a simulated ledger" in oddsmith.text("status").err


def test_no_mistake_in_the_url_shows_its_password(oddsmith, database_url, monkeypatch):
    right = quote(postgres.PASSWORD, safe="")
    for url, code in (
        (database_url.replace(right, "planted-wrong"), 1),
        (database_url.replace("/ledger", "/missing"), 1),
        (database_url.replace(right, "a@planted"), 2),
        (database_url.replace(right, "a/planted"), 2),
        (database_url.replace(right, "a?planted"), 2),
        (database_url.replace(right, "planted%zz"), 2),
        (database_url.replace(right, "planted%ff"), 2),
        (database_url + "&planted", 2),
        (database_url.replace("postgresql", "mysql"), 2),
        (database_url.replace("postgresql", "postgres"), 0),
        (database_url.replace("postgresql", "postgresql+psycopg"), 0),
    ):
        monkeypatch.setenv(VARIABLE, url)
        result = oddsmith.text("status")
        assert (result.code, "planted" in result.out + result.err) == (code, False), url


def test_a_missing_extra_says_how_to_install_it(oddsmith, on_postgres, monkeypatch):
    monkeypatch.delitem(sys.modules, "oddsmith.ledger.postgres")
    monkeypatch.setitem(sys.modules, "psycopg", None)
    assert "'psycopg[binary]>=" in oddsmith.text("status").err


def test_status_on_sqlite_imports_none_of_this(traded):
    script = "import sys, oddsmith.cli; oddsmith.cli.execute(['status']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "oddsmith.ledger.store" in loaded
    assert not [name for name in loaded if any(part in name for part in ("psycopg", "postgres", "dbos", "moving"))]


def test_a_call_in_flight_on_another_machine_is_not_booked(pair):
    here, there = (Ledger(each, Clock()) for each in pair)
    here.append(VersionAdopted("p@1", ""))
    budget = DailyBudget(there, D(1))
    reservation = budget.reserve(Payer("p@1"), D(1))
    book_interrupted(here)
    assert DailyBudget(here, D(1)).in_flight()
    budget.settle(reservation, D("0.1"), "model")
    with here.read() as reading:
        assert reading.get(VERSIONS, "p@1").cost == D("0.1")


def test_machines_share_one_rate_limit(pair):
    waits = [pair[turn % 2].take_turn("model", 1000) for turn in range(4)]
    assert waits == pytest.approx([0, 1000, 2000, 3000], abs=100)
    assert pair[0].take_turn("tavily", 1000) == 0


def test_a_lock_excludes_other_machines_and_other_tasks_until_its_holder_falls_silent(pair, monkeypatch):
    monkeypatch.setattr("oddsmith.ledger.session.LEASE_SECONDS", 1)
    monkeypatch.setattr("oddsmith.ledger.session.BEAT_SECONDS", 1000)
    one, two = pair

    async def contend():
        async with one.session.lock("run", wait=False, retake=True):
            for each in pair:
                with pytest.raises(filelock.Timeout):
                    await each.session.lock("run", wait=False, retake=True).__aenter__()
            async with asyncio.timeout(30), two.session.lock("run", wait=True, retake=True):
                with pytest.raises(SafetyError, match="lock run was lost"):
                    Ledger(one, Clock()).append(VersionAdopted("p@1", ""))
            Ledger(one, Clock()).append(VersionAdopted("p@1", ""))  # it is free again, and guards no money

    asyncio.run(contend())


@pytest.mark.parametrize("venue", ["kalshi", "jupiter"])
def test_a_trader_that_has_lost_its_lock_sends_nothing(capsys, home, monkeypatch, database_url, venue):
    owner = Owner(capsys, home, monkeypatch, venue)
    owner.variables = {VARIABLE: database_url}
    owner("monitor"), owner.forecast()

    def confirm(*_):
        cut_lock_connections(database_url)
        return True

    monkeypatch.setattr("oddsmith.cli.output.ask", confirm)
    result = owner.text("monitor", "--confirm")
    assert (result.code, owner.rig.sent) == (3, [])
    assert "lock account-" in result.err
    owner("monitor")
    assert len(owner.rig.sent) == 1


def test_nor_does_it_cancel_what_may_be_anothers_quotes_by_now(capsys, home, monkeypatch, database_url):
    owner = Owner(capsys, home, monkeypatch, "kalshi")
    owner.variables = {VARIABLE: database_url}
    owner.set_up(f'quoting = {{ markets = ["{owner.market}"] }}')
    owner.rig.quote(owner.market, "0.47", "0.53")
    owner.forecast(0.5), owner("monitor"), owner.set_up("")
    cancellable = AccountExecution._cancellable

    def cut_first(*arguments):
        cut_lock_connections(database_url)
        return cancellable(*arguments)

    monkeypatch.setattr(AccountExecution, "_cancellable", cut_first)
    assert (owner.text("monitor").code, len(owner.exchange.state.resting())) == (3, 2)


def test_a_second_trader_on_another_machine_does_nothing(capsys, home, monkeypatch, database_url):
    owner = Owner(capsys, home, monkeypatch, "kalshi")
    owner.variables = {VARIABLE: database_url}
    owner("monitor"), owner.forecast()
    name = next(home.rglob("account-*.lock")).stem
    with closing(Postgres(database_url, simulated=True)) as other:
        held = other.session.lock(name, wait=False, retake=False)
        with asyncio.Runner() as runner:
            runner.run(held.__aenter__())
            result = owner.text("monitor")
    assert (result.code, owner.rig.sent) == (3, [])
    assert "another process is trading" in result.err
