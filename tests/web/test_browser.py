"""Every page in a real Chromium, which can reach nothing but loopback."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
from msgspec.structs import replace

from oddsmith.domain.forecasts import Rationale, Source
from oddsmith.domain.knowledge import Knowledge, Note, View
from oddsmith.domain.refusals import Reason
from oddsmith.ledger import entries as facts
from oddsmith.ledger.store import decode_entry
from oddsmith.web.app import PAGES

playwright = pytest.importorskip("playwright.sync_api", reason="the browser tests need the playwright package")
expect = playwright.expect
expect.set_options(timeout=30_000)

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="the browser tests need chromium on PATH")
HOSTILE = "<img src=x onerror=alert(1)></script><script>alert(2)</script>\"'`{{7*7}}`" + "W" * 120
WIDE, NARROW = {"width": 1280, "height": 800}, {"width": 360, "height": 740}


@pytest.fixture(scope="module")
def browser(full):
    """Playwright holds this thread's event loop, so the shared ledger is made first."""
    flags = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=flags)


@pytest.fixture(scope="module")
def context(browser):
    return browser.new_context(viewport=WIDE)


@pytest.fixture
def page(context):
    """It fails the test on any script error, breach of the content policy, dialog or request elsewhere."""
    page, faults = context.new_page(), []
    page.on("pageerror", faults.append)
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda said: said.type in ("error", "warning") and faults.append(said.text))
    page.on("request", lambda asked: asked.url.startswith("http://127.0.0.1:") or faults.append(asked.url))
    yield page
    page.close()
    assert not faults


def visit(page, url):
    """Once its charts are drawn, having checked that it fits a phone."""
    assert page.goto(url).status == 200
    expect(page.locator("[data-chart]:not([data-drawn])")).to_have_count(0)
    page.set_viewport_size(NARROW)
    assert page.evaluate("document.documentElement.scrollWidth") <= NARROW["width"], url
    page.set_viewport_size(WIDE)
    return page.locator("main").inner_text()


def aside(work, *arguments):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(work, *arguments).result()


def test_every_page_shows_a_lived_sandbox(page, full):
    watched, round_ = full.last("Assigned").market, full.last("Deliberated")
    shown = {  # by route: an address, words that only data can give, and how many charts
        "/": ("/", "research/2", 2),
        "/positions": ("/positions", "What it would hold", 0),
        "/trades": ("/trades?show=closed", "settled", 0),
        "/why": ("/why", "Worth a look", 0),
        "/market": (f"/market?market={watched}", "verified", 1),
        "/playbooks": ("/playbooks", "favourites", 1),
        "/playbooks/{playbook}": ("/playbooks/resolution-reading-x1", "+Read the rules twice.", 3),
        "/experiments": ("/experiments", "another prompt", 1),
        "/experts": ("/experts", "expert for research/2", 0),
        "/expert": (f"/expert?market={watched}", "aggregator", 0),
        "/skills": ("/skills", "deadline-decay", 0),
        "/spending": ("/spending", "Does it pay", 1),
        "/documents/{digest}": (f"/documents/{json.loads(round_.body)['document']}", "Told", 0),
        "/cycles": ("/cycles?kind=run", "$0.", 0),
        "/cycle": (f"/cycle?key={round_.cycle}&show=rounds", "expert, wake", 0),
        "/lineage": ("/lineage", "account (shadow)", 0),
        "/trail": ("/trail?topic=forecasts", "gives YES", 0),
    }
    assert shown.keys() == PAGES.keys()
    for path, words, charts in shown.values():
        assert words in visit(page, full.url + path), path
        assert page.locator("[data-chart]:has(.role-mark path)").count() == charts, path
        assert page.title().startswith("SANDBOX")
        assert page.locator("h1").count() == 1
        expect(page.get_by_role("banner")).to_contain_text("Nothing here says anything about real profit")


def test_every_empty_page_says_what_to_do(page, dashboard, home):
    url = dashboard().url
    visit(page, url)
    for path in page.locator("nav li a").evaluate_all("links => links.map(link => link.pathname)"):
        visit(page, url + path)
        if path != "/skills":  # some are shipped
            advice = page.locator(".empty").first.inner_text()
            assert f"--home {home}" in advice or "LLM_PROVIDER" in advice, path
        assert page.title().startswith("Paper")


def test_the_keyboard_opens_a_step_and_reaches_its_market(page, full):
    page.goto(f"{full.url}/why")
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Skip to the page")).to_be_focused()
    page.get_by_role("link", name="Wide spread").first.press("Enter")
    row = page.get_by_role("region", name="Wide spread").locator("tbody tr").first
    bid, ask = map(Decimal, row.locator("td").all_inner_texts()[:2])
    assert ask - bid > Decimal("0.10")
    question = row.get_by_role("link").inner_text()
    row.get_by_role("link").press("Enter")
    expect(page.locator("h1")).to_have_text(question)
    expect(page.locator("main")).to_contain_text("Its spread is above")


def test_a_chart_answers_the_pointer_and_follows_the_theme(page, full):
    page.goto(f"{full.url}/?fund=research")
    chart = page.locator("[data-chart^=nav][data-drawn]")
    chart.hover()
    expect(page.locator("#tip")).to_contain_text("NAV: $")
    line = chart.locator(".mark-line path").first
    light = line.evaluate("line => getComputedStyle(line).stroke")
    page.emulate_media(color_scheme="dark")
    assert line.evaluate("line => getComputedStyle(line).stroke") not in (light, "none")


def test_the_trail_is_live_and_misses_nothing_while_paused(page, dashboard):
    served = dashboard()
    page.goto(f"{served.url}/trail?topic=refusals")
    expect(page.get_by_text("No entry yet")).to_be_visible()
    served.runtime.ledger.append(facts.CurveFitted("kalshi", 1.1, 5), facts.Refused(None, None, Reason.NO_BID, HOSTILE))
    lines = page.locator("#trail li")
    expect(lines).to_contain_text([HOSTILE])
    expect(page.get_by_text("No entry yet")).to_be_hidden()
    expect(page.locator("#credit")).to_be_empty()

    page.get_by_role("button", name="Updating").click()
    served.runtime.ledger.append(*(facts.Refused(None, "jupiter:POLY-1", Reason.NO_BID, word) for word in "AB"))
    page.get_by_role("button", name="Paused").click()
    expect(lines).to_contain_text(["no_bid: B", "no_bid: A", HOSTILE])
    expect(lines).to_have_count(3)
    expect(page.locator("#credit")).to_have_text("Powered by Jupiter")


def test_the_overview_follows_the_ledger(page, dashboard, oddsmith, stage):
    oddsmith.trust_manual()
    aside(oddsmith.bet, market := stage.kalshi("A"), 0.7)
    page.goto(dashboard().url)
    line = page.locator("[data-chart=nav][data-drawn] .mark-line path")
    before = line.get_attribute("d")
    stage.wait(days=1)
    stage.settle(market, "1")
    aside(oddsmith, "monitor")
    aside(oddsmith, "halt")
    expect(page.get_by_role("banner")).to_contain_text("Halted: research")
    expect(page.locator(".figure")).to_contain_text(f"${Decimal(aside(oddsmith.fund)['equity']):,.2f}")
    expect(line).not_to_have_attribute("d", before)


def test_hostile_titles_and_notes_stay_text(page, dashboard, oddsmith, stage):
    oddsmith.trust_manual()
    market = stage.polymarket(1, question=f"\u202e{HOSTILE}")
    aside(oddsmith.bet, market, 0.7, "--thesis", HOSTILE)
    aside(oddsmith, "watch", "add", market)
    served, now = dashboard(), stage.now
    made, document = decode_entry(served.last("Forecasted")).fact, served.runtime.documents.keep(HOSTILE)
    urls = ("javascript:alert(3)", " javascript:alert(4)//http://a", "data:text/html,x", 'https://news.test/"><b>')
    view = View(now, "", None, Decimal("0.5"), "hold", HOSTILE)
    served.runtime.ledger.append(
        replace(made, score=None, rationale=Rationale(sources=tuple(Source(url, HOSTILE) for url in urls))),
        facts.Learned("research", market, "expert", Knowledge(view=view, notes=(Note(now, HOSTILE),))),
        facts.Deliberated("research", "expert@0", "run", HOSTILE, HOSTILE, HOSTILE, document, market),
        facts.Reviewed(HOSTILE, (HOSTILE,), 0),
        facts.Halted("research", HOSTILE),
    )
    paths = "/ /positions /trades /why?step=fills /experiments /experts /trail".split()
    for path in (*paths, f"/documents/{document}", f"/expert?market={market}", f"/market?market={market}"):
        shown = visit(page, served.url + path)
        assert HOSTILE in shown, path
        assert "\u202e" not in shown
        assert page.locator("main :is(img, script)").count() == 0, path
    assert HOSTILE in page.title()
    links = page.locator("blockquote a").evaluate_all("links => links.map(link => link.getAttribute('href'))")
    assert links == [urls[-1]]
