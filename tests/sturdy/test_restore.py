"""The steps of docs/backup.md, on a live account."""

import shutil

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
    head = owner("backup", tmp_path / "backup")["head"]
    owner("monitor")
    owner.exchange.deposit(500)
    lost, sent = owner("status")["head"], len(owner.rig.sent)
    owner.rig.wait(minutes=10)

    shutil.rmtree(home)
    shutil.copytree(tmp_path / "backup", home)
    assert [owner.text("verify", "--head", each).code for each in (head, lost)] == [0, 4]
    assert "may not be this account's latest" in owner.text("doctor").out
    stopped = owner.text("monitor")
    assert (stopped.code, "manage_positions" in stopped.err, owner.fund()["bankroll"]) == (3, True, "1500")
    held = owner.held()
    assert (held[earlier]["by_hand"], held[earlier]["stop"]) == ("0", "0.3")
    assert (held[later]["by_hand"], held[later].get("stop")) == (held[later]["contracts"], None)
    assert (owner.agrees(), len(owner.rig.sent)) == (True, sent)

    asked = owner.text("forecast", later, "--probability", 0.8, "--stop", 0.3, "--fund", "account")
    assert "no forecast, stop or take-profit sells them" in " ".join(asked.err.split())
    owner.set_up("manage_positions = true")
    owner.forecast(0.8, "--stop", 0.3, market=later)
    owner.rig.quote(later, "0.25", "0.27")
    owner.text("monitor")
    assert list(owner.held()) == [earlier]


def test_a_backup_is_whole_or_absent(oddsmith, stage, home, tmp_path):
    backup = tmp_path / "backups/first"
    assert (oddsmith.text("backup", backup).code, backup.exists()) == (2, False)
    assert "nothing to verify" in oddsmith.text("verify").out
    assert (oddsmith.text("backup", backup).code, list(backup.parent.iterdir())) == (2, [])

    oddsmith.configure('[funds.research]\nplaybooks = ["manual"]')
    oddsmith.bet(stage.kalshi("A"), 0.9)
    (home / "keys.env").write_text("LLM_API_KEY=secret")
    (home / "tape/2020-01-01.db").write_text("damaged" * 100)
    done = oddsmith.text("backup", backup)
    assert (done.code, "2020-01-01.db" in done.err) == (0, True)
    assert [oddsmith.text("backup", each).code for each in (backup, home / "inside")] == [2, 2]
    assert not (backup / "keys.env").exists()

    (home / "tape/2020-01-01.db").unlink()
    before = [oddsmith("verify"), oddsmith("status")["funds"], oddsmith("backtest", "--no-report")["funds"]]
    shutil.rmtree(home)
    shutil.copytree(backup, home)
    assert [oddsmith("verify"), oddsmith("status")["funds"], oddsmith("backtest", "--no-report")["funds"]] == before


def saved(folder, backup):
    shutil.copytree(folder, backup)

    def restore(*names):
        shutil.rmtree(folder) if not names else None
        shutil.copytree(backup, folder, dirs_exist_ok=True, ignore=lambda _, all_: set(all_) - set(names or all_))

    return restore


@pytest.mark.parametrize(
    ("venue", "elsewhere", "mode"),
    [("polymarket-us", False, "live"), ("jupiter", True, "live"), ("polymarket-us", True, "observe")],
)
def test_a_restore_forgets_no_halt_though_the_venue_shows_nothing(
    capsys, home, monkeypatch, tmp_path, venue, elsewhere, mode
):
    owner = Owner(capsys, home, monkeypatch, venue)
    owner.mode = mode
    owner("monitor"), owner.forecast()
    restore, owner.mode = saved(home / "sandbox", tmp_path / "backup"), "live"
    owner("halt")
    restore("ledger.db")
    if elsewhere:
        shutil.rmtree(home / "sandbox/watermarks")
    assert (owner.text("monitor").code, owner.fund()["halted"], owner.rig.orders) == (3, True, [])
    assert "an older copy" in " ".join(owner.text("status").out.split())
    owner("resume"), owner("monitor")
    assert (owner.fund()["halted"], owner.rig.orders) == (False, [])  # the backup's forecast has lapsed
    assert owner.buy()


@pytest.mark.parametrize(("venue", "holding"), [("polymarket-us", True), ("kalshi", False)])
def test_a_new_ledger_does_not_take_over_positions_unasked(capsys, home, monkeypatch, venue, holding):
    owner = Owner(capsys, home, monkeypatch, venue)
    owner.buy() if holding else owner("monitor")
    for path in home.glob("sandbox/ledger.*"):
        path.unlink()
    owner.rig.wait(minutes=1)
    sent = len(owner.rig.orders)
    owner.forecast(market=owner.rig.markets[1])
    assert (owner.text("monitor").code, len(owner.rig.orders) - sent) == ((3, 0) if holding else (0, 1))
    owner("resume")
    assert owner.buy(market=owner.rig.markets[1])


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
        owner.text("monitor")
        return owner.fund()["halted"]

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
