import json
import platform
import re
import sqlite3
from contextlib import closing
from pathlib import Path
from random import Random

import msgspec
import pytest
from lxml import html

from oddsmith.cli.options import Common
from oddsmith.ledger import entries as facts
from oddsmith.ledger.store import Reading
from oddsmith.reports.results.charts import NAMES
from oddsmith.reports.results.summary import results_of
from tests.builders import D


def append(*some):
    with Common().runtime() as runtime:
        runtime.ledger.append(*some)


def test_a_paper_funds_results_by_hand_and_beside_status(traded, undrawn, stage):
    version = traded.standing()["version"]
    append(facts.Spent(version, "model", D(5), stage.now.date(), ("research",)))
    results, status = traded("report"), traded("status")
    fund, held = results["funds"][0], traded.held()["polymarket:1"]
    returns, loss = fund["returns"], D(held["value"]) - D(held["cost"])
    # 50 contracts cost $25.875 and paid $50. Marked at the bid of 0.48, they were first $1.875 down.
    assert (fund["round_trips"]["closed"], fund["round_trips"]["realised"]) == (1, "24.125")
    assert {key: D(value) for key, value in fund["profits"]["venue"].items()} == {
        "kalshi": D("24.125"),
        "polymarket": loss,
    }
    assert fund["profits"]["category"]["Economics"] == "24.125"
    assert (returns["net_profit"], returns["unattributed"]) == (status["funds"][0]["net_profit"], "0")
    assert returns["net_return"] == pytest.approx(float(D("24.125") + loss - 5) / 1000)
    assert returns["max_drawdown"] == pytest.approx(float(5 - loss) / 1024.125)
    assert (returns["control_return"], fund["fees"]) == (0, status["funds"][0]["fees"])
    assert [fund["win_rate"][key] for key in ("stated", "priced", "realised")] == [0.7, 0.5, 1]
    [manual] = results["playbooks"]
    assert (manual["evidence"], manual["accuracy"]["brier"]) == (traded.standing()["evidence"], pytest.approx(0.09))
    assert [evidence for _, evidence in manual["daily_evidence"]] == pytest.approx([1, 1.1763285, 1.1763285])
    assert results["provenance"]["head"] == status["head"]


def test_breaches_halts_and_refusals_are_counted(traded, stage, extract, monkeypatch):
    assert extract().funds[0].limits["market"].breaches == 0
    stage.wait(hours=2)
    traded("halt", "--fund", "research")
    traded.bet(stage.kalshi("B"), 0.9)
    traded("monitor")
    traded.configure('[funds.research]\nplaybooks = ["manual"]\nlimits = { market = 0.01 }')
    fund = extract().funds[0]
    assert (fund.limits["market"].breaches, fund.counts["halts"], fund.refusals["halted"]) == (0, 1, 1)
    monkeypatch.setattr("oddsmith.decide.caps.Caps.room", lambda self, draw: (D(100), next(iter(draw))))
    traded("resume")
    traded.bet(stage.kalshi("C"), 0.9)
    assert extract().funds[0].limits["market"].breaches == 2  # B and C, with the caps broken


def test_eras_are_separate_funds_and_one_can_be_published_alone(traded, undrawn):
    traded("fund", "retire", "research"), traded("fund", "create", "research")
    returns = {fund["id"]: fund["returns"]["net_return"] for fund in traded("report")["funds"]}
    assert (returns["research"] > 0.02, returns["research/2"]) == (True, 0)
    assert [fund["id"] for fund in traded("report", "--fund", "research/1")["funds"]] == ["research"]
    assert traded("report", "--fund", "control")["playbooks"] == []
    assert traded.text("report", "--fund", "nobody").code == 2


def test_lineage_parts_a_fund_by_commit_and_by_version(traded, stage, monkeypatch):
    monkeypatch.setattr("oddsmith.engine.cycle.git_commit", lambda: "f" * 40)
    stage.wait(hours=1)
    stage.settle("polymarket:1", "0")
    cost, contracts = (D(traded.held()["polymarket:1"][key]) for key in ("value", "contracts"))
    traded("monitor")
    append(facts.VersionAdopted("manual@next", ""))
    found, fund = traded("lineage", "--fund", "research"), traded.fund()
    (old,), (new,) = (each["funds"] for each in found["code"])
    assert (old["fills"], old["fees"], new["fills"], D(new["profit"])) == (2, fund["fees"], 0, contracts - cost)
    assert (old["nav_end"], new["nav_end"]) == (new["nav_start"], pytest.approx(float(fund["equity"]) / 1000))
    first, second = found["playbooks"]
    assert (first["current"], first["funds"][0]["profit"], second["current"]) == (False, fund["net_profit"], True)
    assert "replaced" in traded.text("lineage").out


def test_an_extract_holds_no_text_and_rebuilds_the_same_files_with_no_ledger(traded, undrawn, home, tmp_path):
    traded("halt", "--reason", "PLANTED reason")
    append(facts.Refused("research", "kalshi:A", facts.Reason.NO_EDGE, f"PLANTED {home}"))
    append(facts.Deliberated("research", "manual@x", "PLANTED", "plan", "PLANTED", "PLANTED", "PLANTED"))
    traded("monitor", "--key", "PLANTED-key")
    traded("report", "--extract", file := tmp_path / "extract.json", "--out", tmp_path / "first")
    published = file.read_text() + "".join(
        (tmp_path / "first" / name).read_text() for name in ("results.json", "report.html")
    )
    assert not re.search(rf"(?i)planted|://|{re.escape(str(tmp_path))}|\"{re.escape(platform.node())}\"", published)
    traded("report", "--from", file, "--out", tmp_path / "second", "--home", tmp_path / "none")
    for name in ("results.json", "report.html"):
        assert (tmp_path / "second" / name).read_bytes() == (tmp_path / "first" / name).read_bytes()
    assert not (tmp_path / "none").exists()


def test_an_extract_is_of_one_moment_though_the_ledger_grows(traded, extract, monkeypatch):
    before, history = extract(), Reading.history

    def growing(reading):
        append(facts.Halted("research", "meanwhile"))
        return history(reading)

    monkeypatch.setattr(Reading, "history", growing)
    assert extract() == before


def test_an_entry_of_an_unknown_kind_is_passed_over(traded, extract, home):
    before = extract()
    with closing(sqlite3.connect(home / "ledger.db")) as database, database:
        row = (before.provenance.entries + 1, before.provenance.at.isoformat(), '{"kind": "Later"}', "a" * 64)
        database.execute("INSERT INTO entries VALUES (?, ?, 'Later', NULL, 'research', NULL, ?, ?)", row)
    assert extract().funds == before.funds


def leaves(node):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(value, dict | list):
            yield from leaves(value)


def test_a_damaged_extract_is_refused_or_rebuilt_and_never_a_traceback(traded, extract, undrawn, tmp_path):
    good, file, chance, codes = msgspec.json.encode(extract()), tmp_path / "extract.json", Random(1), set()
    wrong = ("NaN", "1e999999", "1e-999999", "0", "-5", 0, -1, 1e308, [], {}, None, "0001-01-01T00:00:00+05:00", "\x00")
    for _ in range(30):
        document = json.loads(good)
        node, key = chance.choice(list(leaves(document)))
        node[key] = chance.choice(wrong)
        file.write_text(json.dumps(document))
        codes.add(traded.text("report", "--from", file).code)
    assert codes == {0, 2}
    for content, message in ((good[:99], "is not what"), (b'{"oddsmith_extract": 2}', "of format 2")):
        file.write_bytes(content)
        assert message in traded.text("report", "--from", file).err


def test_the_page_draws_every_chart_keeps_text_as_text_and_fetches_nothing(traded, extract, tmp_path):
    hostile, document = "</svg><script>x</script>\"' onload=", msgspec.to_builtins(extract())
    document["simulated"], document["funds"][0]["id"], document["funds"][0]["refusals"] = True, hostile, {"no_edge": 1}
    document["versions"][0]["version"] = document["funds"][0]["trips"][0]["category"] = hostile
    (file := tmp_path / "extract.json").write_text(json.dumps(document))
    results = traded("report", "--from", file, "--out", tmp_path / "out")
    page = html.parse(tmp_path / "out" / "report.html")
    assert (results["simulated"], page.xpath("//div[@class='banner']/text()")[0][:9]) == (True, "Simulated")
    assert (
        page.xpath("//script | //link | //img | //image | //@src | //@onload | //@href[not(starts-with(., '#'))]") == []
    )
    assert hostile in page.xpath("//h3")[0].text
    assert len(page.xpath("//figure[.//svg]")) == len(NAMES)
    charts = [Path(each) for each in results["files"] if each.endswith(".png")]
    assert [(each.stem, each.read_bytes()[1:4]) for each in charts] == [(name, b"PNG") for name in NAMES]


def test_a_new_ledger_gives_a_page_that_says_what_to_do(oddsmith, home):
    assert oddsmith("report")["funds"] == []
    assert "No fund has run yet" in (home / "results" / "report.html").read_text()
    assert "No fund has run yet" in oddsmith.text("lineage").out


def test_a_report_replaces_only_an_earlier_report(traded, undrawn, tmp_path, home):
    (mine := tmp_path / "report.html").write_text("mine")
    assert (traded.text("report", "--out", tmp_path).code, mine.read_text()) == (2, "mine")
    traded("report", "--out", tmp_path, "--overwrite"), traded("report", "--out", tmp_path)
    for place in (home / "ledger.db", home / "oddsmith.toml", tmp_path / "results.json"):
        assert traded.text("report", "--extract", place, "--out", tmp_path, "--overwrite").code == 2
    traded("verify")


def test_an_accounts_transfers_are_no_return_and_its_ids_stay_out(owner, extract, home):
    owner.exchange.by_hand(owner.rig.markets[1], "bid", 100)
    owner("monitor")
    start = D(owner.fund()["equity"])
    owner.rig.wait(hours=2)
    owner.exchange.deposit(start)
    owner("monitor")
    assert results_of(extract(True)).funds[0].returns.net_return == 0
    owner.buy()
    found, equity = extract(True), D(owner.fund()["equity"])
    [fund] = results_of(found).funds
    assert (fund.mode, fund.returns.net_return) == ("live", pytest.approx(float(equity / start / 2 - 1)))
    with closing(sqlite3.connect(home / "sandbox" / "ledger.db")) as database:
        bodies = "".join(body for (body,) in database.execute("SELECT body FROM entries"))
    secrets = re.findall(r'"(?:venue_id|record|order|host|key|records)":\[?"([^"]+)"', bodies)
    assert len(secrets) > 5
    assert [each for each in secrets if each.encode() in msgspec.json.encode(found)] == []


def test_live_fills_are_set_beside_papers(owner, extract):
    def move(step):
        if step == "before send":
            owner.rig.quote(owner.market, "0.47", [("0.49", 40)])

    owner.rig.step = move
    owner.buy()
    live = results_of(extract(True)).funds[0].live_fills
    assert (live.orders, live.contracts, live.compared, live.slippage) == (1, 40, 40, D("-0.40"))
    assert live.expected_contracts == owner.rig.orders[0].contracts > 40


@pytest.mark.parametrize("venue", ["kalshi"])
def test_a_shadow_is_kept_apart_and_measured_on_its_accounts_equity(owner, extract):
    owner.mode = "observe"
    owner.buy()
    owner.rig.wait(hours=2)
    owner.exchange.deposit(1000)
    owner("monitor")
    account, shadow = results_of(extract(True)).funds
    profit = D(owner.fund()["shadow"]["profit"])
    assert (account.mode, account.fills, account.returns.net_return) == ("observe", 0, 0)
    assert (shadow.id, shadow.returns.profit, shadow.win_rate) == ("account~shadow", profit, None)
    assert shadow.returns.net_return == pytest.approx(float(profit) / 1000)
    assert profit < 0
