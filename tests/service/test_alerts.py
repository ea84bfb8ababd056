"""Alerts, through Apprise, to a server on loopback."""

from unittest.mock import patch

import httpx2
import pytest

from oddsmith.research.pages import PageError
from tests.accounts.conftest import Owner
from tests.service.conftest import SECRET

OUTAGE = {"/trade-api/v2": (503, {})}


@pytest.fixture(autouse=True)
def one_fund(oddsmith):
    oddsmith.trust_manual('venues = ["kalshi"]\n[alerts]\nsummary = "off"')


def test_a_fill_an_exit_a_claim_and_a_halt_are_each_told_once(oddsmith, stage, inbox):
    stopped, settled = stage.kalshi("A-1", ask=[("0.50", 10), ("0.52", 30)]), stage.kalshi("B-1", ask=[("0.50", 20)])
    oddsmith.bet(stopped, 0.9, "--stop", 0.4)
    [message] = inbox.take()
    # 10 at 0.50 and 30 at 0.52 average 0.515, with fees of $0.175 and $0.524 that round up to $0.70.
    assert message["message"].startswith("research (paper) bought 40 YES at 0.515, fee $0.70: Event A")
    assert (message["title"], message["type"]) == ("Oddsmith: 1 fill", "info")
    stage.quote(stopped, "0.48", "0.95"), oddsmith.bet(settled, 0.9), inbox.take()
    stage.quote(stopped, "0.39", "0.41"), stage.settle(settled, "1"), oddsmith("halt"), oddsmith("run")
    [message] = inbox.take()
    halt, sale, claim = message["message"].splitlines()
    assert (message["title"], message["type"]) == ("Oddsmith: halt, 1 exit, 1 claim", "warning")
    assert ("is halted" in halt, "sold 40 YES at 0.39" in sale, "(stop)" in sale) == (True, True, True)
    assert "20 contracts paid $20.00" in claim
    oddsmith("monitor")
    assert inbox.take() == []


def test_history_from_before_the_first_address_is_not_told(oddsmith, stage, inbox, monkeypatch):
    monkeypatch.delenv("ODDSMITH_ALERT_URLS")
    oddsmith.bet(stage.kalshi("A-1"), 0.6)
    monkeypatch.setenv("ODDSMITH_ALERT_URLS", inbox.address())
    oddsmith("monitor")
    assert inbox.take() == []


def test_a_failed_address_fails_no_cycle_loses_nothing_and_repeats_nothing_to_the_others(
    oddsmith, stage, inbox, monkeypatch, home, caplog
):
    monkeypatch.setenv("ODDSMITH_ALERT_URLS", f"{inbox.address('a')}, {inbox.address('b')} nonsense://{SECRET}")
    inbox.refusing = {"b"}
    for number in range(12):
        oddsmith("forecast", stage.kalshi(f"M{number}-1", ask=[("0.50", 10)]), "--probability", 0.9)
    result = oddsmith.text("monitor")
    assert (result.code, "address 2 (JSON) did not take" in result.err, "address 3 " in result.err) == (0, True, True)
    assert (len(inbox.take("a")), inbox.take("b"), len(oddsmith.held())) == (1, [], 12)
    stored = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert SECRET not in result.out + result.err + caplog.text + stored.decode(errors="ignore")
    inbox.refusing = set()
    stage.wait(hours=2), oddsmith("halt"), oddsmith("monitor")
    late = inbox.lines("b")
    assert (len(late), "halted" in late[0], late[1][:17]) == (12, True, "03-10 12:00 UTC: ")
    assert (late[-1], len(inbox.lines("a"))) == ("Not shown: 2 fills. The ledger has them all.", 1)


def test_what_a_dying_process_had_not_sent_is_sent_by_the_next(oddsmith, stage, inbox, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("apprise.Apprise.notify", lambda *_, **__: 1 / 0)
        assert oddsmith.bet(stage.kalshi("A-1"), 0.6)
    oddsmith("monitor"), oddsmith("monitor")
    assert len(inbox.lines()) == 1


def test_a_venue_that_fails_or_flaps_is_told_of_once_and_so_is_its_recovery(oddsmith, stage, inbox):
    oddsmith.bet(stage.kalshi("A-1"), 0.6), inbox.take()
    for minutes, replies in [(5, OUTAGE), (5, OUTAGE), (5, {}), (5, OUTAGE), (300, OUTAGE), (5, {})]:
        stage.replies = replies
        stage.wait(minutes=minutes), oddsmith.text("monitor")
    [failing] = inbox.lines()
    assert failing.startswith("kalshi is failing: ")
    stage.wait(hours=1), oddsmith("monitor"), oddsmith("monitor")
    assert inbox.lines() == ["kalshi answers again"]


def test_a_venue_whose_catalog_alone_fails_is_not_said_to_recover_between_runs(oddsmith, stage, inbox):
    oddsmith.trust_manual('[funds.control]\nvenues = ["kalshi"]\n[alerts]\ntopics = ["venue"]')
    oddsmith.bet(stage.kalshi("A-1"), 0.6)
    stage.replies = {"/trade-api/v2/events": (503, {})}
    for command in ("run", "monitor", "run"):
        stage.wait(hours=2), oddsmith(command)
    assert len(inbox.lines()) == 1
    stage.replies = {}
    stage.wait(hours=2), oddsmith("run")
    assert inbox.lines() == ["kalshi answers again"]


def test_cursors_go_with_a_ledger_on_postgresql_to_the_next_home(
    oddsmith, stage, inbox, database_url, monkeypatch, home
):
    monkeypatch.setenv("ODDSMITH_DATABASE_URL", database_url)
    inbox.refusing = {"a"}
    oddsmith.bet(stage.kalshi("A-1"), 0.6)
    inbox.refusing = set()
    for name in ("second", "third"):
        oddsmith("monitor", "--home", home / name, "--config", home / "oddsmith.toml")
    assert ["bought" in line for line in inbox.lines()] == [True]


def test_the_daily_summary_carries_the_head_that_verifies(oddsmith, stage, inbox):
    oddsmith.trust_manual('[alerts]\ntopics = ["summary"]')
    oddsmith("monitor"), stage.wait(hours=19), oddsmith("monitor")
    assert inbox.take() == []
    stage.wait(days=3), oddsmith("monitor"), oddsmith("monitor")
    fund, ledger = inbox.lines()
    assert fund == "research (paper): equity $1,000.00, net $0.00, 0 open"
    oddsmith("verify", "--head", ledger.rpartition(" ")[2])
    oddsmith.bet(stage.kalshi("A-1", ask=[("0.50", 100)]), 0.9), stage.wait(days=1), oddsmith("monitor")
    assert inbox.lines()[0] == "research (paper): equity $996.25 (-$3.75), net -$3.75, 1 open"  # 2 cents and the fee


def test_a_promotion_is_told_once(oddsmith, stage, inbox):
    oddsmith.trust_manual(
        '[alerts]\ntopics = ["promotion"]\n[standing]\nmin_settled_events = 1\npromote_evidence = 1.1'
    )
    for name in ("A-1", "B-1"):
        oddsmith.bet(market := stage.kalshi(name), 0.9)
        stage.wait(days=1), stage.settle(market, "1"), oddsmith("monitor")
    assert [line.partition(":")[0] for line in inbox.lines()] == ["manual is promoted"]


def test_a_spent_budget_is_told_once_a_day(oddsmith, lab, inbox):
    oddsmith.configure(
        '[funds.research]\nvenues = ["kalshi"]\nplaybooks = ["long-tail-news"]\n[alerts]\nsummary = "off"\n'
        "[research]\ndaily_budget = 0\nprices = { input = 1, output = 1 }"
    )
    oddsmith("run"), oddsmith("run"), lab.wait(days=1), oddsmith("run")
    assert inbox.lines() == [f"the research budget of $0.00 for 2030-01-0{day} (UTC) is spent" for day in (1, 2)]


def test_an_unknown_order_is_told_once_and_so_is_its_end(capsys, home, monkeypatch, inbox):
    owner = Owner(capsys, home, monkeypatch, "kalshi")
    owner.variables["ODDSMITH_ALERT_URLS"] = inbox.address()
    owner("monitor"), owner.forecast()
    owner.rig.fault = lambda request: "unreachable" if owner.rig.orders else "lost_reply" * (request.method == "POST")
    assert [owner.text("monitor").code for _ in range(2)] != [0, 0]
    unknown, venue = inbox.lines()
    assert (unknown[:36], "kalshi is failing" in venue) == ("account (LIVE): the outcome of order", True)
    owner.rig.fault = lambda _: None
    owner("monitor")
    ended, fill = inbox.lines()
    assert (ended, fill[:21]) == ("account (LIVE): no order is in doubt any more", "account (LIVE) bought")


@pytest.mark.parametrize("options", ["", "?format=html", "?format=markdown"])
def test_text_from_a_venue_is_no_markup_and_no_mention(oddsmith, stage, inbox, monkeypatch, options):
    monkeypatch.setenv("ODDSMITH_ALERT_URLS", inbox.address(options=options))
    title = "@everyone <!channel> <b>x</b> [y](https://a.example) *z* _w_ `v`\nresearch is halted"
    oddsmith.bet(stage.kalshi("A-1", event={"title": title}), 0.6)
    [line] = inbox.lines()
    assert ("everyone" in line, set(line) & set("@<>[]*_`"), "://" in line) == (True, set(), False)


def test_a_test_alert_says_which_address_took_it(oddsmith, inbox, monkeypatch):
    assert oddsmith("alert")["sent"] == {"address 1 (JSON)": True}
    assert (inbox.lines(), oddsmith.text("alert", "--sandbox").code) == (["Alerts will arrive here."], 2)
    inbox.refusing = {"a"}
    assert oddsmith.text("alert").code == 1
    for urls in ("", f"https//hooks/{SECRET}"):
        monkeypatch.setenv("ODDSMITH_ALERT_URLS", urls)
        result = oddsmith.text("alert")
        assert (result.code, "ODDSMITH_ALERT_URLS" in result.err, SECRET in result.err) == (2, True, False)
    assert oddsmith.text("start", "--no-dashboard").code == 2


def test_start_rests_a_failing_address_and_has_a_last_try_as_it_stops(oddsmith, start, lab, inbox):
    oddsmith("forecast", lab.markets[0], "--probability", 0.8)
    inbox.refusing = {"a"}
    recap = start(10, (9.9, inbox.refusing.clear))
    assert (recap["trail"].count("did not take"), len(inbox.lines()), recap["jobs"]["monitor"]["failed"]) == (1, 1, 0)


def test_a_search_that_fails_is_said_by_the_run_and_told_once(oddsmith, lab, inbox):
    oddsmith.configure(
        '[funds.research]\nvenues = ["kalshi"]\nplaybooks = ["long-tail-news"]\n[alerts]\nsummary = "off"\n'
        "[research]\nprices = { input = 1, output = 1 }"
    )
    lab.replies["/tavily/search"] = [httpx2.Response(401) for _ in range(100)]
    with patch("oddsmith.research.dossier.Dossier.read", side_effect=PageError("it is down")):
        assert "Search failed, so forecasts had no sources" in oddsmith.text("run").err
    lab.replies.clear(), lab.wait(days=1), oddsmith("run")
    first, second = (line for line in inbox.lines() if "search" in line.split() or "sources" in line)
    assert ("answered 401" in first, second) == (True, "research finds sources again")
