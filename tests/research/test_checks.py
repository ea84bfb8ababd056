from datetime import UTC, datetime, timedelta

import pytest

from oddsmith.research.checks import Citation, Document, age_limit, check_source, digest, event_years, verify
from oddsmith.research.dates import publication_date
from oddsmith.research.quotes import is_quoted, unsupported_numbers, years_in
from oddsmith.research.urls import canonical, domain, is_under, urls_in
from oddsmith.sandbox.world import START as NOW
from tests.research.bench import PASSAGE, RULES, market

URL = "https://news.example/a"


def problem(quote=PASSAGE, published=NOW, about=None, **citation):
    received = {URL: [Document(URL, f"Before. {quote} After.", published)]}
    return check_source(about or market(), Citation(URL, quote, **citation), received, NOW).problem


def verdict(*urls, rule_quote=RULES, undated=(), **fields):
    received = {canonical(url): [Document(url, PASSAGE, None if url in undated else NOW)] for url in urls}
    return verify(market(**fields), rule_quote, [Citation(url, PASSAGE) for url in urls], received, NOW)


def test_urls_compare_without_host_case_default_port_tracking_or_fragment():
    assert canonical("https://News.Example:443/a?id=7&utm_source=x#top") == "https://news.example/a?id=7"
    assert canonical("https://news.example?fbclid=1&gclid=2") == canonical("https://news.example/")


@pytest.mark.parametrize("other", ["/A?id=7", "/a?id=8", "/a", ":8443/a?id=7"])
def test_urls_differ_by_path_case_other_parameters_and_port(other):
    assert canonical(f"https://news.example{other}") != canonical("https://news.example/a?id=7")


@pytest.mark.parametrize("url", ["", "a page", "ftp://news.example/", "https://me:word@news.example/", "https://a:b"])
def test_only_web_addresses_have_a_canonical_form(url):
    assert canonical(url) == ""


def test_addresses_in_rules_lose_the_punctuation_around_them():
    assert urls_in("See https://a.example/x. Or (https://b.example/y?z=1).") == [
        "https://a.example/x",
        "https://b.example/y?z=1",
    ]


def test_a_source_must_have_been_returned():
    assert "neither search nor" in check_source(market(), Citation(URL, PASSAGE), {}, NOW).problem


def test_a_quote_is_checked_against_the_text_received_and_names_it():
    received = {URL: [Document(URL, "An excerpt.", NOW), Document(URL, f"{PASSAGE} More.", NOW)]}
    source = check_source(market(), Citation(f"{URL}#top", PASSAGE), received, NOW)
    assert (source.problem, source.page, source.published) == ("", digest(f"{PASSAGE} More."), NOW)


@pytest.mark.parametrize(
    ("quote", "text", "matches"),
    [
        ("rose 3.5%, officials", "Prices Rose&nbsp;3.5% , officials said", True),
        ('the "final" count - it\'s in', "The \u201c\ufb01nal\u201d\n count \u2014 it\u2019s in", True),
        ("prices rose ... officials said", "Prices rose 3.5%, officials said", False),
        ("e", "every page", False),
    ],
)
def test_a_quote_is_one_unbroken_passage_whatever_the_typography(quote, text, matches):
    assert is_quoted(quote, text) is matches


@pytest.mark.parametrize(
    ("claim", "quote", "unsupported"),
    [
        ("1,200.0 claims", "Claims hit 1200", []),
        ("1200 claims, up 3.5%", "Claims hit 1,200", ["3.5%"]),
        ("a cut of 50bps", "a cut of 25 basis points", ["50bps"]),
        ("a cut of 50bps", "50% expect a cut", ["50bps"]),
        ("a cut of 50bps", "a cut of 50 basis points", []),
    ],
)
def test_numbers_compare_by_value_and_unit(claim, quote, unsupported):
    assert unsupported_numbers(claim, quote) == unsupported


def test_a_claim_may_use_numbers_of_the_contract_and_of_the_date():
    assert problem(claim="Over 12 votes as of 1 January 2030", about=market(label="Over 12 votes")) == ""
    assert problem(claim="It has 14 votes").endswith("14")


def test_dates_come_from_the_most_trustworthy_place():
    dated = "https://news.example/2029/12/20/a"
    post = "https://x.com/someone/status/1212092628029698048"

    def day(url, **given):
        return f"{publication_date(url, NOW, metadata='2029-11-05', **given):%Y-%m-%d}"

    assert day(post, listed="2029-12-30") == "2019-12-31"
    assert day(dated, listed="Sun, 30 Dec 2029 09:00:00 GMT") == "2029-12-30"
    assert day(dated, listed="1 week ago") == "2029-12-20"
    assert day(URL, listed="1 week ago") == "2029-12-25"
    assert day(URL, listed="recently") == "2029-11-05"
    assert publication_date(URL, NOW, listed="December 30, 2029") == datetime(2029, 12, 30, tzinfo=UTC)


def test_the_model_cannot_date_a_report():
    assert "no date" in problem(published=None, date="2030-01-01")
    assert "not 2030-01-01" in problem(published=NOW - timedelta(days=3), date="2030-01-01")
    assert problem(published=NOW - timedelta(hours=20), date="2030-01-01") == ""


@pytest.mark.parametrize(
    ("date", "current"),
    [("2030-01-01", True), ("2029-12-31", True), ("2029-12-30", False), ("2029-12-31T11:00Z", False), (None, False)],
)
def test_live_data_at_the_settlement_source_is_dated_within_a_day_of_reading_it(date, current):
    assert (problem(published=None, date=date, about=market(settlement_sources=(URL,))) == "") is current


@pytest.mark.parametrize(("to_close", "limit"), [(2, 7), (29.1, 30), (30, 30), (200, 90)])
def test_the_age_limit_follows_the_days_to_close(to_close, limit):
    closing = market(closes_at=NOW + timedelta(days=to_close))
    assert age_limit(closing, NOW).days == limit
    assert problem(published=NOW - timedelta(days=limit), about=closing) == ""
    assert "days ago" in problem(published=NOW - timedelta(days=limit, hours=1), about=closing)


def test_a_source_may_be_five_minutes_ahead_of_our_clock():
    assert problem(published=NOW + timedelta(minutes=5)) == ""
    assert "future" in problem(published=NOW + timedelta(minutes=6))


def test_the_event_year_comes_from_the_title_then_the_rules_then_the_close():
    assert event_years(market(event_title="The 2032 vote", rules="By 2031.")) == {2032}
    assert event_years(market(rules="By 2031.")) == {2031}
    assert event_years(market()) == {2030}
    assert years_in("$2000 or 2010.5 or 12025, in 2029.") == {2029}


def test_last_years_edition_is_refused_but_a_december_report_on_january_is_not():
    december = NOW - timedelta(days=3)
    assert "about 2029" in problem("The council passed its 2029 budget.", december)
    assert problem("As in 2029, the 2030 budget should pass.", december) == ""


def test_sources_are_counted_by_registrable_domain():
    assert "has 1" in verdict(URL, "https://blog.news.example/b").unverified
    assert verdict(URL, "https://other.example/b").unverified == ""
    assert domain("https://www.one.co.uk/") != domain("https://www.two.co.uk/")


def test_background_counts_for_nothing_and_a_faulty_extra_is_only_a_warning():
    background = "https://history.example/"
    assert "has 1" in verdict(URL, background, undated=[background]).unverified
    enough = verdict(URL, "https://other.example/b", background, undated=[background])
    assert enough.unverified == ""
    assert "no date" in enough.sources[2].problem


def test_the_settlement_source_is_enough_alone():
    assert verdict(URL, settlement_sources=("https://www.news.example",)).unverified == ""
    assert not is_under("https://posts.example/mayor-parody/1", "https://posts.example/mayor")
    assert not is_under("https://fakenews.example/a", "https://news.example")
    assert not is_under("https://data.example/?station=2", "https://data.example/?station=1")


def test_the_rule_quote_must_come_from_the_markets_own_rules():
    assert "rule quote" in verdict(URL, "https://other.example/b", rule_quote=PASSAGE).unverified
