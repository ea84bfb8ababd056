"""The cache that folds only new entries must agree with a replay of the whole ledger."""

import random
import shutil
from contextlib import closing
from itertools import pairwise
from operator import itemgetter

import pytest

from oddsmith.cli.options import Common
from oddsmith.errors import LedgerError, OddsmithError
from oddsmith.ledger.views import FUNDS
from oddsmith.reports.history import shapes, store
from oddsmith.reports.history.growth import growths
from oddsmith.reports.history.shapes import ALL, thinned
from oddsmith.reports.history.store import History
from oddsmith.reports.results.replay import extract_of
from oddsmith.reports.results.summary import results_of
from oddsmith.web.follower import Follower

EVERY = 10**6


@pytest.fixture
def copy(lived, home):
    shutil.copytree(lived.home, home, dirs_exist_ok=True, ignore=shutil.ignore_patterns("cache", "tape", "documents"))
    with Common(home=home, sandbox=True).runtime() as runtime:
        yield runtime


def folded(runtime):
    history = History(runtime)
    while history.advance():
        pass
    return closing(history)


def figures(stint):
    return stint.fills, float(stint.fees), stint.nav_start, stint.nav_end, stint.net_return


@pytest.mark.parametrize("batch", [37, EVERY])
def test_folding_in_pieces_gives_what_the_report_gives(copy, monkeypatch, batch):
    monkeypatch.setattr(store, "BATCH", batch)
    extract = extract_of(copy)
    results = results_of(extract)
    with folded(copy) as history, history.read() as past:
        found = growths(past)
        assert found.keys() == {each.id for each in results.funds} >= {"research", "research/2", "account~shadow"}
        for fund, whole in zip(results.funds, extract.funds, strict=True):
            own, returns, trips = found[fund.id], fund.returns, fund.round_trips
            wanted = (returns.net_return, returns.max_drawdown, returns.control_return)
            assert (own.net_return, own.max_drawdown, own.control_return) == pytest.approx(wanted), fund.id
            assert (own.track.closed, own.track.won, own.track.realised) == (trips.closed, trips.won, trips.realised)
            assert [each.fill for each in reversed(past.page(shapes.FILLS, fund.id, EVERY).rows)] == whole.fills
            assert len(past.page(shapes.TRIPS, fund.id, EVERY).rows) == trips.closed
        assert any(each.calibration for each in results.playbooks)
        for playbook in results.playbooks:
            bins = (past.find(shapes.CALIBRATIONS, playbook.name) or shapes.Calibration()).own
            for (_, own), wanted in zip(sorted(bins.items()), playbook.calibration, strict=True):
                assert own.forecasts == wanted.forecasts
                assert (own.stated, own.realised) == pytest.approx((wanted.stated, wanted.realised))
            daily = [row[1] for row in past.get(shapes.STANDINGS, playbook.name)]
            assert daily == pytest.approx([evidence for _, evidence in playbook.daily_evidence])
        for version in results.lineage.playbooks:
            stints = past.get(shapes.ADOPTIONS, version.version).funds
            for each in version.funds:
                assert figures(stints[each.fund]) == pytest.approx(figures(each)), (version.version, each.fund)
        [code], [own_code] = results.lineage.code, past.page(shapes.DEPLOYMENTS, ALL, EVERY).rows
        assert {each.fund: each.profit for each in own_code.funds} == {each.fund: each.profit for each in code.funds}
        billed = (bill for day in past.page(shapes.BILLS, ALL, EVERY).rows for bill in day.values())
        cost = sum(each.model_cost for each in extract.versions)
        assert sum(sum(each.values()) for each in billed) == cost > 0


def test_a_restart_folds_only_what_is_new(oddsmith, stage, monkeypatch):
    oddsmith.trust_manual()
    oddsmith.bet(stage.kalshi("A"), 0.7)
    with Common().runtime() as runtime:
        with folded(runtime) as history, history.read() as past:
            known = past.cursor.entries
        oddsmith.bet(stage.kalshi("B"), 0.7)
        taken, take = [], store.Folding.take
        monkeypatch.setattr(store.Folding, "take", lambda self, entry: (taken.append(entry.seq), take(self, entry)))
        with folded(runtime) as history, history.read() as past:
            assert [each.fill.market for each in past.page(shapes.FILLS, ALL, 9).rows] == ["kalshi:B", "kalshi:A"]
    assert taken == list(range(known + 1, oddsmith("status")["entries"] + 1))


@pytest.mark.parametrize("fate", ["another ledger", "damaged", "deleted"])
def test_a_cache_that_does_not_fit_is_made_again(oddsmith, stage, home, tmp_path, dashboard, fate):
    other = tmp_path / "other"
    oddsmith("monitor", "--home", other)
    with Common(home=other).runtime() as runtime, folded(runtime) as history, history.read() as past:
        assert "control" in past.live(FUNDS)
    oddsmith.trust_manual()
    oddsmith.bet(stage.kalshi("A"), 0.7)
    shutil.copytree(other / "cache", home / "cache")
    if fate == "damaged":
        next((home / "cache").glob("*.db")).write_bytes(b"not a database" * 100)
    served = dashboard()
    if fate == "deleted":
        served.text("/trades")
        shutil.rmtree(home / "cache")
        oddsmith.bet(stage.kalshi("B"), 0.7)
        assert "kalshi:B" in served.text("/trades")
    shown = served.text("/trades")
    assert "kalshi:A" in shown
    assert "control" not in shown


def test_a_long_series_stays_small_and_keeps_its_extremes():
    chance, whole, kept, value = random.Random(1), [], [], 0.0
    for minute in range(30_000):
        value += chance.gauss(0, 1)
        whole.append((60.0 * minute, value, chance.random()))
        kept = thinned([*kept, whole[-1]])
        assert len(kept) <= 700
    extremes = (min(whole, key=itemgetter(1)), max(whole, key=itemgetter(1)), max(whole, key=itemgetter(2)))
    assert {whole[0], whole[-1], *extremes} <= set(kept)
    assert max(later[0] - earlier[0] for earlier, later in pairwise(kept)) < whole[-1][0] / 75


@pytest.mark.parametrize(("error", "pauses"), [(OddsmithError, [0, 5, 5, 5, 5]), (LedgerError, [0, 5, 300, 300, 5])])
def test_an_outage_is_tried_again_soon_and_only_damage_seldom(oddsmith, monkeypatch, error, pauses):
    oddsmith("halt")
    waited, advance = [], History.advance

    def fail(history):
        if len(waited) <= 3:
            raise error("the database is away")
        return advance(history)

    class Stopping:
        def wait(self, pause):
            waited.append(pause)
            return len(waited) == len(pauses)

    monkeypatch.setattr(History, "advance", fail)
    with Common().runtime() as runtime:
        follower = Follower(runtime, Stopping())
        follower.close()
    assert (waited, follower.problem) == (pauses, "")
