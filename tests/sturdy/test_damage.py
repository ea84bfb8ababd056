"""A ledger that is lost or damaged, and a disk that fills."""

import resource
import sqlite3
from contextlib import closing

import pytest

from tests import postgres


def rewritten(script):
    def damage(path):
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(script)

    return damage


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.unlink(),
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:9000]),
        rewritten("UPDATE views SET body = CAST(x'ff80' AS TEXT)"),
        rewritten("UPDATE alembic_version SET version_num = '0000x'"),
        rewritten("DROP TABLE views"),
    ],
    ids=["gone", "empty", "cut", "bytes", "schema", "table"],
)
def test_a_lost_or_damaged_ledger_stops_a_cycle_before_any_request(oddsmith, stage, home, damage):
    oddsmith("halt")
    damage(home / "ledger.db")
    result = oddsmith.text("monitor")
    assert (result.code, "restore it from a backup" in result.err, stage.requests) == (4, True, [])


def test_a_lost_ledger_may_be_given_up(oddsmith, home):
    oddsmith("halt")
    for name in ("ledger.db", "ledger.begun"):
        (home / name).unlink()
    assert oddsmith("verify")["entries"] == 0


@pytest.mark.parametrize("kibibytes", [100, 280])
def test_wherever_the_disk_fills_an_order_is_sent_once_and_booked(owner, kibibytes):
    owner.forecast()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (kibibytes * 1024, limits[1]))
    try:
        result = owner.text("monitor")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (result.code, "free some space" in result.err) == (1, True)
    owner("monitor"), owner("verify")
    assert (len(owner.rig.orders), owner.agrees()) == (1, True)


EDITS = [
    "DELETE FROM views",
    """UPDATE views SET body = replace(body, '"halted":"by the operator"', '"halted":""') WHERE view = 'funds'""",
    "INSERT INTO views VALUES ('spending', '2030-01-01', true, '\"-9\"')",
]


@pytest.mark.parametrize(("script", "server"), [*((each, False) for each in EDITS), (EDITS[1], True)])
def test_views_that_were_changed_by_hand_stop_everything_until_they_are_rebuilt(
    oddsmith, stage, home, request, script, server
):
    url = server and request.getfixturevalue("on_postgres")
    oddsmith.trust_manual()
    oddsmith("halt"), oddsmith("forecast", stage.kalshi("A"), "--probability", 0.9)
    head, asked = oddsmith("verify")["head"], len(stage.requests)
    postgres.execute(url, script) if server else rewritten(script)(home / "ledger.db")
    for command in ("monitor", "run", "halt", "status"):
        result = oddsmith.text(command)
        assert (result.code, "verify --repair" in result.err) == (4, True), command
    assert (oddsmith("verify", "--repair")["head"], len(stage.requests)) == (head, asked)
    assert [(each["halted"], each["positions"]) for each in oddsmith("monitor")["funds"]] == [(True, [])]
