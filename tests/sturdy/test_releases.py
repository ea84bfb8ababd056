"""What each release wrote opens in this one. Never change a fixture: tests/fixtures/make_home.py adds the next."""

import json
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from oddsmith import __version__
from oddsmith.cli.options import Common
from oddsmith.ledger.database import Database
from oddsmith.ledger.schema import metadata
from oddsmith.reports.results.replay import extract_of

FIXTURES = sorted((Path(__file__).parents[1] / "fixtures").glob("home-*.tar.xz"))


def test_this_release_has_left_a_fixture():
    assert f"home-{__version__}.tar.xz" in [each.name for each in FIXTURES]


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.name)
def test_a_stored_home_verifies_reports_replays_and_goes_on(oddsmith, home, monkeypatch, fixture):
    monkeypatch.setattr("oddsmith.reports.results.publish.figures", lambda _: {})
    with tarfile.open(fixture) as archive:
        archive.extractall(home, filter="data")
    expected = json.loads((home / "expected.json").read_text())
    assert oddsmith("verify", "--sandbox")["head"] == expected["head"]
    with closing(Database(next(home.glob("*/ledger.db")))) as database, database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
    funds = oddsmith("status", "--sandbox")["funds"]
    assert {each["id"]: [each["cash"], each["equity"], len(each["positions"])] for each in funds} == expected["funds"]

    def profits(*options):
        return {each["id"]: each["returns"]["net_profit"] for each in oddsmith("report", *options)["funds"]}

    assert profits("--sandbox") == profits("--from", home / "extract.json") == expected["profits"]
    assert oddsmith("backtest", "--sandbox", "--no-report", "--fund", "research")["quotes"] == expected["quotes"]
    assert oddsmith("monitor", "--sandbox", "--fund", "research")["entries"] > expected["entries"]


def test_results_are_the_same_however_soon_views_leave_memory(oddsmith, home, monkeypatch):
    with tarfile.open(FIXTURES[-1]) as archive:
        archive.extractall(home, filter="data")
    with Common(home=home, sandbox=True).runtime() as runtime:
        held = extract_of(runtime)
        monkeypatch.setattr("oddsmith.ledger.scratch._ENTRIES_A_FLUSH", 3)
        assert extract_of(runtime) == held
    assert oddsmith("verify", "--sandbox")["head"] == held.provenance.head
