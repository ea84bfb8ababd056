"""The steps of docs/backup.md, on a live account."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from oddsmith.cli.options import Common
from oddsmith.engine.rewinds import Watermarks
from oddsmith.ledger.entries import Resumed
from tests.accounts.conftest import Owner


def test_a_live_account_restored_from_an_old_backup_is_level_with_its_venue_and_sends_nothing(owner, home, tmp_path):
    earlier, later, _ = owner.rig.markets
    owner.set_up("limits = { hourly = 0.5, market = 0.05 }")
    owner.buy(0.8, "--stop", 0.3, market=earlier)
    owner.forecast(0.8, "--stop", 0.3, market=later)
    ledger, backup, head = home / "sandbox/ledger.db", tmp_path / "backup.db", owner("verify")["head"]
    with closing(sqlite3.connect(ledger)) as connection:
        connection.execute("VACUUM INTO ?", [str(backup)])
    owner("monitor")
    owner.exchange.deposit(500)
    lost, sent = owner("status")["head"], len(owner.rig.sent)
    owner.rig.wait(minutes=10)

    shutil.rmtree(ledger.parent)
    ledger.parent.mkdir()
    backup.rename(ledger)
    assert [owner.text("verify", "--head", each).code for each in (head, lost)] == [0, 4]
    assert owner("monitor")["funds"][0]["bankroll"] == "1500"
    held = owner.held()
    assert (held[earlier]["by_hand"], held[earlier]["stop"]) == ("0", "0.3")
    assert (held[later]["by_hand"], held[later].get("stop")) == (held[later]["contracts"], None)
    assert (owner.agrees(), len(owner.rig.sent)) == (True, sent)

    owner.set_up("manage_positions = true")
    owner.forecast(0.8, "--stop", 0.3, market=later)
    owner.rig.quote(later, "0.25", "0.27")
    owner("monitor")
    assert list(owner.held()) == [earlier]


def saved(folder, backup):
    shutil.copytree(folder, backup)

    def restore(*names):
        shutil.rmtree(folder) if not names else None
        shutil.copytree(backup, folder, dirs_exist_ok=True, ignore=lambda _, all_: set(all_) - set(names or all_))

    return restore


@pytest.mark.parametrize(("venue", "elsewhere"), [("polymarket-us", False), ("jupiter", True)])
def test_a_restore_forgets_no_halt_though_the_venue_shows_nothing(
    capsys, home, monkeypatch, tmp_path, venue, elsewhere
):
    owner = Owner(capsys, home, monkeypatch, venue)
    owner("monitor"), owner.forecast()
    restore = saved(home / "sandbox", tmp_path / "backup")
    owner("halt")
    restore("ledger.db")
    if elsewhere:
        shutil.rmtree(home / "sandbox/watermarks")
    assert (owner("monitor")["funds"][0]["halted"], owner.rig.orders) == (True, [])
    assert "an older copy" in " ".join(owner.text("status").out.split())
    owner("resume"), owner("monitor")
    assert (owner.fund()["halted"], owner.rig.orders) == (False, [])  # the backup's forecast has lapsed
    assert owner.buy()


@pytest.mark.parametrize("resting", [False, True])
def test_kalshi_gives_away_a_whole_machine_that_was_rolled_back(owner, home, tmp_path, resting):
    owner.set_up("rest_minutes = 15" * resting)
    owner("monitor"), owner.forecast(0.8, "--stop", 0.3)
    restore = saved(home / "sandbox", tmp_path / "backup")
    owner.rig.quote(owner.market, "0.48", "0.50", size=10 if resting else 5000)
    owner("monitor")
    if not resting:
        owner.rig.quote(owner.market, "0.25", "0.27")
        assert owner("monitor")["funds"][0]["positions"] == []
        owner.rig.quote(owner.market, "0.48", "0.50")
    sent = len(owner.rig.orders)
    owner.rig.wait(minutes=5 if resting else 35)
    restore()
    owner.text("monitor")
    assert (owner.fund()["halted"], len(owner.rig.orders)) == (True, sent)


@pytest.mark.parametrize(("venue", "halted"), [("kalshi", False), ("polymarket-us", True)])
def test_on_a_machine_new_to_the_database_a_trade_halts_unless_the_venue_shows_it_was_by_hand(
    capsys, home, monkeypatch, database_url, venue, halted
):
    owner = Owner(capsys, home, monkeypatch, venue)
    owner.variables["ODDSMITH_DATABASE_URL"] = database_url

    def halted_after(*, new_machine, trade):
        if new_machine:
            shutil.rmtree(home / "sandbox/watermarks")
        if trade:
            owner.exchange.by_hand(owner.rig.markets[1], "bid", 5)
        return owner("monitor")["funds"][0]["halted"]

    owner.buy()
    assert not halted_after(new_machine=True, trade=False)
    assert not halted_after(new_machine=False, trade=True)
    assert halted_after(new_machine=True, trade=True) == halted


def test_every_home_of_a_machine_shares_the_watermark(oddsmith, home, tmp_path):
    """So putting a copy of the whole home back is noticed, and observing with a copy is not taken for that."""
    oddsmith("halt"), oddsmith("resume")
    restore = saved(home, tmp_path / "backup")

    def halted_after(change, *, live):
        with Common(home=home).runtime() as runtime:
            runtime.ledger.append(*change)
            Watermarks(runtime, "research", live=live).check()
        return oddsmith.fund()["halted"]

    for live in (False, True):
        assert not halted_after([Resumed("research")], live=live)
        restore()
        assert halted_after([], live=True) == live
