import math
from datetime import timedelta

import pytest

from oddsmith.catalog.twins import Outline, likeness


def found(oddsmith, *options):
    return [each["market"] for each in oddsmith("scan", *options)["candidates"]]


def test_soon_and_quiet_markets_rank_first(oddsmith, stage):
    stage.kalshi("FAR", days=100)
    stage.kalshi("BUSY", days=2, volume_24h_fp="99000")
    stage.kalshi("QUIET", days=2, volume_24h_fp="0")
    stage.polymarket(1, days=0.1, volume24hr=1000)
    candidates = oddsmith("scan")["candidates"]
    assert [each["market"] for each in candidates] == ["polymarket:1", "kalshi:QUIET", "kalshi:BUSY", "kalshi:FAR"]
    assert [each["score"] for each in candidates[:3]] == pytest.approx(
        [4 / (1 + math.log10(2)), 1 / 2, 1 / 6], abs=1e-6
    )
    assert (candidates[0]["yes_bid"], candidates[0]["yes_ask"]) == ("0.48", "0.5")


def test_every_window_gets_a_place(oddsmith, stage):
    for number in range(10):
        stage.kalshi(f"TODAY{number}", days=0.5)
    for days in (2, 5, 300):
        stage.kalshi(f"IN{days}", days=days)
    windows = [each["window"] for each in oddsmith("scan", "--limit", 4)["candidates"]]
    assert windows == ["1-24 h", "1-3 d", "3-7 d", "7-365 d"]


def test_each_market_is_counted_under_the_first_test_that_it_fails(oddsmith, stage):
    edge = stage.kalshi("EDGE", [("0.60", 50)], [("0.70", 29)])  # a spread of exactly 0.10, and exactly $20 of NO
    stage.kalshi("SHUT", status="closed")
    stage.kalshi("HALF", None)
    stage.kalshi("WIDE", "0.39")
    stage.kalshi("THIN", ask=[("0.50", 39)])
    stage.kalshi("NOW", days=0.03)
    stage.kalshi("LATE", days=366)
    stage.kalshi("COIN", series={"category": "Crypto"})
    stage.kalshi("GAME", days=0.1, series={"category": "Sports"})
    stage.kalshi("BAD", close_time="soon")
    scan = oddsmith("scan", "--venue", "kalshi")
    assert [each["market"] for each in scan["candidates"]] == [edge]
    assert (scan["markets_seen"], scan["malformed"]) == (10, 1)
    once = dict.fromkeys(("passed", "malformed", "not_open", "no_two_sided_book", "wide_spread", "thin_touch"), 1)
    assert scan["catalogs"]["kalshi"] == once | {"outside_horizon": 2, "price_bet": 1, "in_play": 1}
    assert oddsmith("why", "kalshi:WIDE")["scanner"] == "wide_spread"
    assert not any("gamma" in path for _, path, _ in stage.requests)


def test_price_bets_go_by_category_and_not_by_keyword(oddsmith, stage):
    law = stage.kalshi(
        "LAW", event={"title": "Will the Senate pass a Bitcoin price bill?"}, series={"category": "Politics"}
    )
    tomorrow = stage.polymarket(1, gameStartTime=f"{stage.now + timedelta(days=1):%Y-%m-%d %H:%M:%S}+00")
    stage.kalshi("IDX", series={"category": "Financials"})
    stage.polymarket(2, event={"tags": [{"slug": "crypto-prices"}]})
    stage.polymarket(3, gameStartTime=f"{stage.now - timedelta(hours=1):%Y-%m-%d %H:%M:%S}+00")
    assert set(found(oddsmith)) == {law, tomorrow}
    assert len(found(oddsmith, "--all")) == 5


def test_the_real_book_overrules_the_listing(oddsmith, stage):
    stage.kalshi("GONE", None, None, yes_bid_dollars="0.48", yes_ask_dollars="0.5", yes_bid_size_fp=None)
    stage.polymarket(1, ask=[("0.5", 10)])
    stage.polymarket(2, "0.37", "0.38", bestBid=0.1, bestAsk=0.11)
    scan = oddsmith("scan")
    assert [(each["market"], each["yes_bid"]) for each in scan["candidates"]] == [("polymarket:2", "0.37")]
    assert scan["refused_by_book"] == {"no_two_sided_book": 1, "thin_touch": 1}


def test_search_and_filters_work_on_the_stored_catalog(oddsmith, stage):
    rain = stage.kalshi(
        "RAIN", event={"title": "Rain in Oslo"}, series={"category": "Weather", "tags": ["Snow and rain"]}
    )
    rate = stage.polymarket(1, days=30, question="Will the rate be 5% in Oslo?")
    oddsmith("scan")
    stage.requests.clear()
    assert found(oddsmith, "--stored", "--search", "oslo RAIN") == [rain]
    assert found(oddsmith, "--stored", "--search", "5%") == [rate]
    assert found(oddsmith, "--stored", "--search", "' OR 1=1 --") == []
    assert (
        found(oddsmith, "--stored", "--tag", "snow and rain") == found(oddsmith, "--stored", "--max-days", 6) == [rain]
    )
    assert all("books" in path or "markets/keyset" in path for _, path, _ in stage.requests)


def test_a_ladder_contradicts_itself_only_within_one_subject(oddsmith, stage):
    def rung(name, strike, team, *quotes):
        return stage.kalshi(
            f"GAME-{name}", *quotes, strike_type="greater", floor_strike=strike, custom_strike={"team": team}
        )

    easier, harder = rung("A1", 1.5, "a", "0.40", "0.42"), rung("A3", 3.5, "a", "0.47", "0.49")
    rung("B5", 5.5, "b", "0.80", "0.82")
    under = stage.polymarket(1, "0.30", "0.31", question="Will the count be below 2k?", event={"id": "e"})
    lower = stage.polymarket(2, "0.33", "0.34", question="Will the count be below 1,500?", event={"id": "e"})
    scan = oddsmith("scan")
    assert [(each["easier"], each["harder"], each["gap"]) for each in scan["contradictions"]] == [
        (easier, harder, 0.05),
        (under, lower, 0.02),
    ]
    assert {each["event"]: each["markets"] for each in scan["families"]} == {"kalshi:GAME": 3, "polymarket:event-e": 2}


def test_twins_are_found_and_flagged_unverified(oddsmith, stage):
    here = stage.kalshi("FED", event={"title": "Fed rate cut in March?"}, yes_sub_title="")
    there = stage.polymarket(1, question="Will the Fed cut rates in March 2031?")
    stage.polymarket(2, question="Will the Fed cut rates in March 2032?", days=370)
    assert {(each["market"], each["twin"], each["verified"]) for each in oddsmith("scan")["twins"]} == {
        (here, there, False),
        (there, here, False),
    }


@pytest.mark.parametrize(
    ("first", "second", "alike"),
    [
        ("Bitcoin price on Jul 9, 2026? [above $100,000]", "Will the price of Bitcoin be over 100k on July 9?", True),
        ("Bitcoin price on Jul 9 [above $100,000]", "Will the price of Bitcoin be above 110k on July 9?", False),
        ("Bitcoin price on Jul 9 [above $100,000]", "Will the price of Bitcoin be below 100k on July 9?", False),
        ("Highest temperature in NYC on Jul 19", "Highest temperature in London on July 19", False),
    ],
)
def test_likeness(first, second, alike):
    assert bool(likeness(Outline("a:1", "", "", first, "", 0.0), Outline("b:1", "", "", second, "", 0.0))) == alike


@pytest.mark.parametrize("reply", [(503, {}), (200, {"items": []}), (200, b"<html>")])
def test_a_failing_venue_is_named_and_the_other_goes_on(oddsmith, stage, reply):
    stage.kalshi("A")
    market = stage.polymarket(1)
    oddsmith("scan")
    stage.replies["/trade-api"] = reply
    scan = oddsmith("scan")
    assert ([each["market"] for each in scan["candidates"]], list(scan["venues_down"])) == ([market], ["kalshi"])
    alone = oddsmith.text("scan", "--venue", "kalshi")
    assert (alone.code, "kalshi is unavailable" in alone.err) == (1, True)
    stage.replies.clear()
    assert "kalshi:A" in found(oddsmith, "--stored")  # the failed sweeps left the last catalog whole


def test_a_renamed_price_field_is_a_changed_shape_and_never_a_price(oddsmith, stage):
    stage.kalshi("A")
    stage.markets["A"]["best_bid"] = stage.markets["A"].pop("yes_bid_dollars")
    stage.polymarket(1)
    assert "changed shape" in oddsmith("scan")["venues_down"]["kalshi"]
    assert oddsmith("market", "kalshi:A")["yes_bid"] == "0.48"


def test_venue_text_stays_text_on_the_terminal(oddsmith, stage):
    market = stage.kalshi("A", event={"title": "[/bold] [link=x]\x1b[2J\u202e"}, rules_primary="[red]\x1b]0;x\x07")
    for command in (["scan"], ["market", market]):
        out = oddsmith.text(*command).out
        assert "[/bold] [link=x]" in out
        assert not set(out) & set("\x1b\x07\u202e")


def test_sorted_pages_go_on_past_books_that_failed(oddsmith, stage):
    markets = [stage.polymarket(number, volume24hr=100 * number) for number in range(6, 0, -1)]
    stage.quote(markets.pop(1), "0.48", [("0.5", 1)])
    first = oddsmith("scan", "--sort", "Volume", "--limit", 3, "--facets")
    assert [each["market"] for each in first["candidates"]] == markets[:3]
    assert (first["matches"], first["next_offset"], first["facets"]["venues"]) == (6, 4, {"polymarket": 6})
    second = oddsmith("scan", "--stored", "--sort", "volume", "--limit", 2, "--offset", 4)
    assert ([each["market"] for each in second["candidates"]], second["next_offset"]) == (markets[3:], None)
    assert found(oddsmith, "--stored", "--max-volume", 150, "--max-spread", "2%") == markets[-1:]
    text = oddsmith.text("scan", "--stored", "--limit", 1, "--facets").out
    assert "--offset 1" in text
    assert "polymarket (6)" in text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--min-price", "40"], "--min-price must be a number from 0 to 1"),
        (["--min-volume", "nan"], "--min-volume must be a number"),
        (["--min-days", "9", "--max-days", "2"], "--min-days (9) is above --max-days (2)"),
        (["--sort", "price"], "--sort must be one of relevance, volume"),
        (["--search", "x" * 301], "--search must be at most 300 characters"),
    ],
)
def test_a_bad_filter_is_refused_before_any_request(oddsmith, stage, options, message):
    result = oddsmith.text("scan", *options)
    assert (result.code, message in result.err, stage.requests) == (2, True, [])
