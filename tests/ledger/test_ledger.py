import multiprocessing
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from random import Random
from unittest.mock import Mock

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from oddsmith.cli import execute
from oddsmith.clock import Clock
from oddsmith.domain.forecasts import Payer
from oddsmith.domain.refusals import Reason
from oddsmith.errors import OddsmithError
from oddsmith.ledger import schema
from oddsmith.ledger.budget import DailyBudget, book_interrupted, committed
from oddsmith.ledger.database import Database
from oddsmith.ledger.entries import Refused, SkillChanged, VersionAdopted
from oddsmith.ledger.postgres import Postgres
from oddsmith.ledger.store import Ledger, current_cycle
from oddsmith.ledger.verify import verify
from oddsmith.ledger.views import SKILLS, VERSIONS
from tests import postgres
from tests.builders import D

UNLOCK = "DROP TRIGGER entries_no_update; DROP TRIGGER entries_no_delete;"
only_sqlite = pytest.mark.parametrize("url", ["sqlite"], indirect=True)


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request):
    """None for SQLite."""
    return request.getfixturevalue("on_postgres") if request.param == "postgresql" else None


@pytest.fixture
def opened(url, home):
    """Opens the ledger, as one more process would."""
    with ExitStack() as stack:

        def ledger():
            database = Postgres(url, simulated=False) if url else Database(home / "ledger.db")
            return Ledger(stack.enter_context(closing(database)), Clock())

        yield ledger


@pytest.fixture
def sql(url, oddsmith, stage, home):
    """Runs a script on a ledger that holds one trade."""
    oddsmith.trust_manual()
    assert oddsmith.bet(stage.kalshi("A"), 0.7)

    def run(script):
        if url:
            postgres.execute(url, script.replace(UNLOCK, "DROP TRIGGER entries_no_change ON entries;"))
        else:
            with closing(sqlite3.connect(home / "ledger.db")) as connection:
                connection.executescript(script)

    return run


@pytest.fixture
def path(sql, home):
    return home / "ledger.db"


def test_a_new_ledger_has_the_schema_of_the_last_migration(opened):
    config = Config()
    config.set_main_option("script_location", "oddsmith.ledger:migrations")
    assert ScriptDirectory.from_config(config).get_current_head() == schema.REVISION
    with opened().database.transaction(writing=False) as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def test_the_database_itself_refuses_changes(oddsmith, sql, url):
    head, first = oddsmith("verify"), "at, kind, cycle, fund, market, body, hash FROM entries WHERE seq = 1"
    for statement in (
        "UPDATE entries SET body = '{}'",
        "DELETE FROM entries",
        f"INSERT INTO entries SELECT 999, {first}",
        f"INSERT INTO entries SELECT 1, {first} ON CONFLICT (seq) DO UPDATE SET body = ''",
        "TRUNCATE entries" if url else f"INSERT OR REPLACE INTO entries SELECT 1, {first}",
    ):
        with pytest.raises((sqlite3.IntegrityError, psycopg.IntegrityError), match="append-only"):
            sql(statement)
    assert oddsmith("verify") == head


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (UNLOCK + "UPDATE entries SET body = replace(body, '1000', '9000') WHERE seq = 1", "entry 1 does not match"),
        (UNLOCK + "UPDATE entries SET at = '2020-01-01T00:00:00+00:00' WHERE seq = 3", "entry 3 does not match"),
        (UNLOCK + "UPDATE entries SET market = NULL WHERE kind = 'Forecasted'", "does not match"),
        (UNLOCK + "UPDATE entries SET body = x'ff00' WHERE seq = 2", "entry 2 does not match"),
        (UNLOCK + "DELETE FROM entries WHERE seq = 2", "entry 2 is missing"),
        (UNLOCK + "DELETE FROM entries WHERE seq > 4", "does not follow"),
        (
            "UPDATE views SET body = replace(body, '\"cash\":\"', '\"cash\":\"1') WHERE view = 'funds'",
            "funds view of research",
        ),
        ("DELETE FROM views WHERE view = 'scores'", "scores view"),
        ("DROP TABLE entries", "missing"),
    ],
)
def test_tampering_exits_4(oddsmith, sql, script, message):
    sql(script)
    result = oddsmith.text("verify")
    assert result.code == 4
    assert message in result.err


@only_sqlite
def test_a_damaged_file_exits_4_and_is_left_alone(oddsmith, path):
    path.write_bytes(b"not a database" * 100)
    assert (oddsmith.text("verify").code, oddsmith.text("monitor").code) == (4, 4)
    assert path.read_bytes() == b"not a database" * 100


def test_views_can_be_rebuilt(oddsmith, sql):
    before = oddsmith("status")
    sql("UPDATE views SET body = 'junk'")
    assert "verify --repair" in oddsmith.text("status").err
    oddsmith("verify", "--repair")
    assert oddsmith("status") == before


@only_sqlite
def test_a_noted_head_catches_a_ledger_that_was_swapped_for_an_older_copy(oddsmith, path):
    older, first = path.read_bytes(), oddsmith("status")["head"]
    oddsmith("halt")
    second = oddsmith("status")["head"]
    assert oddsmith("verify", "--head", first)["head"] == second
    path.write_bytes(older)
    assert oddsmith("verify")["head"] == first
    assert oddsmith.text("verify", "--head", second[:12]).code == 4


def test_a_ledger_from_a_newer_release_is_not_touched(oddsmith, sql):
    sql("UPDATE alembic_version SET version_num = '9999'")
    assert "newer Oddsmith" in oddsmith.text("status").err


def test_a_repeated_cycle_key_does_nothing_and_a_conflicting_one_is_refused(oddsmith, stage, sql):
    first = oddsmith("run", "--key", "monday")
    stage.requests.clear()
    again = oddsmith("run", "--key", "monday")
    assert (again["repeated"], again["head"], stage.requests) == (True, first["head"], [])
    oddsmith.trust_manual("limits = { market = 0.5 }")
    assert oddsmith.text("run", "--key", "monday").code == 2
    assert oddsmith("status")["head"] == first["head"]


def test_every_process_draws_on_one_budget_and_a_killed_call_is_booked_in_full(opened, stage, url):
    ledger, other = opened(), opened()
    ledger.append(VersionAdopted("p@1", ""))
    first, second = DailyBudget(ledger, D(10)), DailyBudget(other, D(10))
    first.settle(first.reserve(Payer("p@1"), D(10)), D("9.65"), "model")
    assert second.reserve(Payer("p@1"), D("0.25"))
    assert first.reserve(Payer("p@1"), D("0.25")) is None  # $9.90 of $10 is gone
    book_interrupted(ledger)
    with ledger.read() as reading:
        assert reading.get(VERSIONS, "p@1").cost == D("9.65")  # its process lives, and will say what it cost
    other.database.close()
    postgres.until(lambda: not first.in_flight())
    book_interrupted(ledger)
    with ledger.read() as reading:
        assert committed(reading, stage.now.date()) == reading.get(VERSIONS, "p@1").cost == D("9.90")
    stage.wait(days=1)
    assert first.reserve(Payer("p@1"), D(10))


def test_a_call_that_ends_while_the_database_is_away_is_booked_later_at_its_cost(opened, stage, monkeypatch):
    (ledger := opened()).append(VersionAdopted("p@1", ""))
    budget = DailyBudget(ledger, D(10))
    reservation = budget.reserve(Payer("p@1"), D(5))
    with monkeypatch.context() as away:
        away.setattr(ledger.database, "transaction", Mock(side_effect=OddsmithError("away")))
        with pytest.raises(OddsmithError):
            budget.settle(reservation, D(1), "model")
    book_interrupted(ledger)
    assert (budget.left(), budget.in_flight()) == (9, False)


def test_writers_take_turns_and_a_reader_sees_one_moment(opened):
    ledgers = [opened() for _ in range(3)]
    ledgers[0].append(VersionAdopted("p@1", ""))

    def spend(ledger):
        budget = DailyBudget(ledger, D(25))
        while reservation := budget.reserve(Payer("p@1"), D(1)):
            budget.settle(reservation, D(1), "model")

    with ledgers[0].read() as reading:
        head = reading.head()
        with ThreadPoolExecutor() as threads:
            list(threads.map(spend, ledgers))
        assert (reading.head(), reading.get(VERSIONS, "p@1").cost) == (head, 0)
    assert verify(ledgers[0].database).entries == 1 + 25


def test_the_chain_and_the_order_of_keys_are_the_same_on_either_database(database_url, home, stage):
    names = ["b", "B", "a-b", "ab", "a b", "é", "z", "\0", "\1", "\1\1", "\1\2", "a\0b", "\\0", "%", "\uffff", "😀"]
    found = []
    for database in (Database(home / "ledger.db"), Postgres(database_url, simulated=False)):
        with closing(database):
            ledger = Ledger(database, Clock())
            for name in names:
                token = current_cycle.set(name)
                ledger.append(Refused(name, name, Reason.NOT_OPEN, name), SkillChanged(name, "retired", name))
                current_cycle.reset(token)
            with ledger.read() as reading:
                assert list(reading.some(SKILLS, [*names, "missing"])) == names
                assert list(reading.live(SKILLS)) == sorted(names)
                assert [each.fact.detail for name in names for each in reading.entries(market=name)] == names
                found.append(reading.connection.execute(schema.entries.select().order_by("seq")).all())
            assert verify(database) == verify(database, repair=True)
    assert found[0] == found[1]


def test_a_kill_at_any_moment_leaves_a_ledger_that_verifies(oddsmith, home):
    random, entries = Random(1), 0
    log = home / "sandbox" / "ledger.db-wal"
    processes = multiprocessing.get_context("forkserver")  # which imports the models' libraries once for them all
    processes.set_forkserver_preload(["oddsmith.cli.rehearsal", "oddsmith.engine.study", "pydantic_ai.models.openai"])
    for _ in range(4):
        process = processes.Process(target=execute, args=(["run", "--sandbox", "--days", "999", "--home", str(home)],))
        process.start()
        try:
            while process.is_alive() and not (log.exists() and log.stat().st_size > 1_000_000):
                time.sleep(0.01)
            time.sleep(random.random() / 2)
        finally:
            process.kill()
            process.join()
        assert process.exitcode == -signal.SIGKILL
        before, entries = entries, oddsmith("verify", "--sandbox")["entries"]
        assert entries > before
    oddsmith("run", "--sandbox", "--days", 1)
    oddsmith("verify", "--sandbox")
