"""The steps of docs/backup.md, on a live account."""

import shutil
import sqlite3
from contextlib import closing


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
    owner("halt")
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
