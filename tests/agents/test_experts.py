"""Standing experts, through the command line."""

import json
from collections import Counter
from datetime import timedelta

import httpx2
import pytest

from oddsmith.config.playbooks import SHIPPED
from oddsmith.sandbox.world import START
from tests.research.bench import calls

FUND = '[funds.research]\nvenues = ["kalshi"]\nplaybooks = ["manual"]\n'


@pytest.fixture(autouse=True)
def market(oddsmith, lab):
    oddsmith.configure(FUND)
    return lab.markets[0]


def roles(lab):
    found = Counter(json.loads(each["messages"][1]["content"])["role"] for each in lab.asked)
    lab.requests.clear()
    return found


def quiet_news(lab, text="The provisional reading has not changed at all."):
    results = [{"url": f"https://{site}.example/a", "content": text, "published_date": "2030-01-01"} for site in "ab"]
    lab.replies["/tavily/search"] = [httpx2.Response(200, json={"results": results}) for _ in range(99)]


def tick(oddsmith, lab, ticks=1, **later):
    lab.wait(**later)
    oddsmith("watch", "run", "--ticks", ticks)
    return roles(lab)


def own_expert(home, settings):
    (folder := home / "playbooks/expert").mkdir(parents=True)
    (folder / "playbook.toml").write_text(f'method = "expert"\n[expert]\n{settings}')
    (folder / "prompt.md").write_text((SHIPPED / "expert/prompt.md").read_text())
    return folder


PANEL = {"resolution": 1, "evidence": 1, "history": 1, "aggregator": 1}
RERUN = {"evidence": 1, "aggregator": 1}


def test_it_pays_for_thought_only_when_something_changed(oddsmith, lab, market, monkeypatch):
    quiet_news(lab)
    oddsmith("watch", "add", market)
    assert tick(oddsmith, lab) == PANEL
    assert tick(oddsmith, lab, ticks=4, minutes=61) == {}
    lab.quote(market, "0.52", "0.54")
    assert tick(oddsmith, lab) == RERUN
    lab.quote(market, "0.48", "0.50")
    assert tick(oddsmith, lab) == {}  # the same move again within the hour is not chased
    lab.quote(market, "0.52", "0.54")
    quiet_news(lab, "The provisional reading has jumped a long way.")
    assert tick(oddsmith, lab, minutes=61) == RERUN
    assert tick(oddsmith, lab, hours=6) == RERUN
    assert tick(oddsmith, lab, hours=18) == RERUN | {"history": 1}
    monkeypatch.setattr("oddsmith.sandbox.events.Contract.rules", "The rules have been changed by the venue since.")
    assert tick(oddsmith, lab) == PANEL
    causes = [each["summary"] for each in oddsmith("watch", "show", market)["rounds"] if each["stage"] == "wake"]
    assert causes == ["the rules changed"]


def test_it_thinks_again_as_the_deadline_nears_and_retires_at_settlement(oddsmith, lab, market):
    quiet_news(lab)
    oddsmith("watch", "add", market)
    lab.wait(seconds=(lab.contracts[0].event.closes_at - START - timedelta(hours=2)).total_seconds())
    assert tick(oddsmith, lab) == PANEL
    assert (tick(oddsmith, lab, minutes=40), tick(oddsmith, lab, minutes=25)) == ({}, RERUN)
    assert (tick(oddsmith, lab, days=5), oddsmith("watch")["experts"]) == ({}, [])
    [expert] = oddsmith("watch", "show", market)["experts"]
    assert (expert["state"], len(expert["notes"]), oddsmith.standing("expert")["settled_events"]) == ("retired", 1, 1)


def test_reuse_can_be_turned_off_and_each_role_has_its_own_model_and_prompt(oddsmith, lab, market, home):
    own_expert(home, 'reuse = false\nmodels = { history = "sim-none" }')
    oddsmith("watch", "add", market), oddsmith("watch", "run", "--ticks", 2)
    historian = next(each for each in lab.asked if each["model"] == "sim-none")["messages"][0]["content"]
    assert ("Ignore today's news" in historian, "Start from the base rate" in historian) == (True, False)
    assert not any("yes_bid" in each["messages"][1]["content"] for each in lab.asked)
    assert roles(lab) == dict.fromkeys(PANEL, 2)


def test_it_changes_its_mind_on_news_and_exits(oddsmith, lab):
    """Nothing is scripted: the world's own reading turns against the position, and the news says so."""
    oddsmith.configure(FUND + "limits = { annual_return = 0 }")
    lab.exchange.state.books.clear()
    oddsmith("watch", "add", *lab.markets[:6])
    held, exits = set(), []
    while not exits and lab.clock.elapsed < 4 * 86400:
        tick(oddsmith, lab, hours=5)
        experts = oddsmith("watch")["experts"]
        exits = [
            each["market"]
            for each in experts
            if each["view"]["advice"] == "exit" and each["market"] in held - oddsmith.held().keys()
        ]
        held = set(oddsmith.held())
    shown = oddsmith("watch", "show", exits[0])
    orders = [step["text"] for step in shown["steps"] if step["kind"] == "order"]
    assert (orders[0][:3], "(ceiling)" in orders[-1], len(shown["experts"][0]["notes"]) > 1) == ("buy", True, True)


def test_signals_that_do_not_verify_never_reach_the_aggregator(oddsmith, lab, market):
    quiet_news(lab)
    oddsmith("watch", "add", market), tick(oddsmith, lab)
    signal = {"claim": "No change.", "favours": "no", "weight": 0.5, "url": "https://a.example/a"}
    signals = [
        signal | {"quote": quote}
        for quote in ("provisional reading has not changed", "An insider said that it is certain.")
    ]
    lab.script(calls("submit", signals=signals))
    lab.quote(market, "0.60", "0.62")
    oddsmith("watch", "run", "--ticks", 1)
    assert [each["quote"] for each in json.loads(lab.asked[1]["messages"][1]["content"])["evidence"]["signals"]] == [
        signals[0]["quote"]
    ]


def test_posts_on_x_are_searched_paid_for_and_dated_by_their_id(oddsmith, lab, market):
    lab.set(TWITTERAPI_KEY="planted-posts-key")
    quiet_news(lab)
    oddsmith("watch", "add", market), tick(oddsmith, lab)
    number = int((START - timedelta(days=1)).timestamp() * 1000 - 1288834974657) << 22
    post = {"url": f"https://x.com/office/status/{number}", "text": "The final figure comes tomorrow."}
    lab.replies["/posts/twitter/tweet/advanced_search"] = [httpx2.Response(200, json={"tweets": [post]})]
    lab.script(calls("posts", query="from:office"))
    lab.quote(market, "0.60", "0.62")
    before = float(oddsmith("status")["spent_today"])
    oddsmith("watch", "run", "--ticks", 1)
    assert lab.told(1)["results"][0]["date"] == "2029-12-31"
    assert float(oddsmith("status")["spent_today"]) - before == pytest.approx(0.008 + 0.003)


def test_a_failure_is_recorded_keeps_what_was_paid_for_and_is_not_retried_at_once(oddsmith, lab, market):
    oddsmith("watch", "add", market)
    lab.script(lambda: None, *[httpx2.Response(400)] * 2)
    tick(oddsmith, lab)
    assert (oddsmith("watch")["experts"][0]["state"], oddsmith("why", market)["refusals"][0]["reason"]) == (
        "failed",
        "forecast_failed",
    )
    assert (tick(oddsmith, lab, minutes=5), tick(oddsmith, lab, minutes=15)) == ({}, RERUN | {"history": 1})


def test_markets_are_assigned_by_command_or_by_variable_and_run_gives_one_tick(oddsmith, lab, market):
    assert oddsmith.text("watch", "run").code == oddsmith.text("watch", "add", market, "kalshi:NONE").code == 2
    lab.set(ASSIGNED_MARKETS=f"{lab.markets[1].lower()}, {lab.markets[2]}")
    oddsmith("watch", "add", market), oddsmith("run")
    assert roles(lab) == dict.fromkeys(PANEL, 3)
    assert "ASSIGNED_MARKETS" in oddsmith.text("watch", "remove", lab.markets[1]).err
    assert [each["market"] for each in oddsmith("watch", "remove", market)["experts"]] == lab.markets[1:3]
    lab.set(ASSIGNED_MARKETS="nonsense")
    assert "ASSIGNED_MARKETS" in oddsmith.text("run").err
    oddsmith("monitor"), oddsmith("verify")


def test_an_account_gets_an_expert_only_by_name(oddsmith, lab, market):
    oddsmith.configure('[funds.account]\naccount = "kalshi"\nplaybooks = ["manual"]')
    lab.set(TRADING_MODE="live")
    assert oddsmith.text("watch", "add", market).code == 2
    oddsmith("watch", "add", *lab.markets[:4], "--fund", "account"), tick(oddsmith, lab)
    assert set(oddsmith.held("account")) == set(lab.exchange.positions()) != set()


def test_a_prompt_that_lacks_a_role_is_refused(oddsmith, market, home):
    (own_expert(home, "") / "prompt.md").write_text("# resolution\nRead.")
    assert "`# evidence`" in oddsmith.text("watch", "add", market).err


def test_a_rule_change_is_not_forgotten_when_a_later_role_fails(oddsmith, lab, market, monkeypatch):
    oddsmith("watch", "add", market), tick(oddsmith, lab)
    monkeypatch.setattr("oddsmith.sandbox.events.Contract.rules", "The rules have been changed by the venue since.")
    lab.script(lambda: None, *[httpx2.Response(400)] * 2)
    tick(oddsmith, lab)
    assert tick(oddsmith, lab, minutes=16)["aggregator"] == 1


def test_a_quiet_fund_is_monitored_beside_a_busy_one_and_a_broken_file_ends_nothing(oddsmith, lab, market, home):
    own_expert(home, "reuse = false")
    oddsmith.configure(f'{FUND}[funds.quiet]\nvenues = ["kalshi"]\nplaybooks = ["expert"]')
    oddsmith("watch", "add", market)

    def break_a_skill():
        (home / "skills/x").mkdir(parents=True)
        (home / "skills/x/SKILL.md").touch()

    lab.script(*[lambda: None] * 20, break_a_skill)
    result = oddsmith.text("watch", "run", "--ticks", 8)
    reports = [json.loads(path.read_text()) for path in (home / "reports").glob("*monitor*.json")]
    assert (result.code, "SKILL.md" in result.err, sum(each["funds"][0]["fund"] == "quiet" for each in reports)) == (
        0,
        True,
        3,
    )


@pytest.mark.parametrize("venue", ["polymarket", "polymarket-us", "jupiter"])
def test_a_paper_fund_takes_a_market_on_any_venue(oddsmith, lab, venue):
    oddsmith.configure(FUND + "bankroll = 5000")
    markets = [
        each["market"] for each in oddsmith("scan", "--venue", venue, "--min-days", 1, "--limit", 5)["candidates"]
    ]
    oddsmith("watch", "add", *markets), tick(oddsmith, lab)
    assert set() != set(oddsmith.held()) <= set(markets)
    lab.wait(days=33)
    oddsmith("monitor")
    assert oddsmith.standing("expert")["settled_events"] >= 3
