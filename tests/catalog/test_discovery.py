import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from random import Random
from typing import get_args

import msgspec
import pytest

from oddsmith.catalog.discovery import Search, discover, facets, family
from oddsmith.catalog.scanner import Scanner
from oddsmith.catalog.search import Sort
from oddsmith.catalog.store import Catalogs
from oddsmith.decide.rules import ScanRules
from oddsmith.errors import InputError
from tests.venues.test_polymarket_us import NOW, Gateway, row

RULES = ScanRules()


@pytest.fixture
def find(stage):
    def find(catalogs, passing=False, **search):
        return [each.market for each in discover(catalogs, Search(**search), stage.now, RULES, passing=passing).rows]

    return find


@pytest.fixture
def varied(stage, swept):
    random = Random(1)
    for number in range(60):
        bid = random.choice((0.05, 0.3, 0.48, 0.8))
        quotes = f"{bid}", [(f"{bid + random.choice((0.01, 0.1, 0.15)):.2f}", random.choice((30, 5000)))]
        days, volume = random.choice((0.01, 0.1, 1, 2, 7, 90, 400)), random.choice((0, 10, 9000))
        series = {"category": random.choice(("Sports", "Crypto", "Economics", "Politics"))}
        stage.kalshi(f"E{number // 3}-{number}", *quotes, days=days, series=series, volume_24h_fp=str(volume))
        stage.polymarket(number + 1, *quotes, days=days, volume24hr=volume or None)
    return swept()


def test_text_is_stemmed_folded_and_never_syntax(stage, swept, find):
    cuts = stage.kalshi("KXFED-26MAR", event={"title": "Fed cuts rates?"}, series={"tags": ["Central banks"]})
    city = stage.polymarket(1, question="Große Koalition in São Paulo or ЖИЛЬЁ, with 100,000 votes?")
    tokyo = stage.polymarket(2, question="東京都知事選挙", event={"title": "Governor"})
    catalogs = swept()
    expected = {
        "Will the Fed's RATE be cut": [cuts],
        "banking": [cuts],
        "kalshi:kxfed-26mar": [cuts],
        "GROSSE sao жильё 100000": [city],
        "知事 governors": [tokyo],
        "\uff26\uff25\uff24": [cuts],
        '"fed* (cuts \x00 \ud800 - ?': [cuts],
        **{text: [] for text in ("fed NOT paulo", "fed OR paulo", "question:fed", "NEAR(fed cuts)", "fe*", '"', "\0")},
    }
    assert {text: find(catalogs, text=text) for text in expected} == expected


def test_the_question_counts_for_more_than_its_context(stage, swept, find):
    tagged = stage.kalshi("A", series={"tags": ["Oil"]})
    wordy = stage.kalshi("B", event={"title": "Will the summit mention oil, gas or anything else at all?"})
    brief = stage.polymarket(1, question="Oil embargo?")
    assert find(swept(), text="oil") == [brief, wordy, tagged]


def test_each_filter_and_what_a_venue_does_not_give(stage, swept, find):
    before = {"previous_yes_bid_dollars": "0.50", "previous_yes_ask_dollars": "0.54", "open_interest_fp": "700"}
    series = {"ticker": "KXCPI", "tags": ["Inflação"]}
    full = stage.kalshi("CPI-A", [("0.40", 100)], [("0.42", 1000)], days=2, series=series, **before)
    young = stage.kalshi("NEW", None, days=9, previous_yes_bid_dollars="0", previous_yes_ask_dollars="0")
    event = {"seriesSlug": "nba", "tags": [{"slug": "sports", "label": "Sports"}]}
    bare = stage.polymarket(1, "0.80", "0.85", days=30, event=event, oneDayPriceChange=0.03)
    stage.kalshi("SHUT", status="closed")
    catalogs = swept()
    stage.wait(minutes=30)
    rows = {each.market: each for each in discover(catalogs, Search(), stage.now, RULES, passing=False).rows}
    figures = {name: (r.volume_24h, r.movement, r.depth, r.open_interest, r.series) for name, r in rows.items()}
    assert figures == {
        full: (100, -0.11, 60, 700, "KXCPI"),
        young: (100, None, None, None, "NEW"),
        bare: (None, 0.03, None, None, "nba"),
    }
    assert (rows[full].days, rows[full].age_minutes) == (1.979, 30)
    for search, expected in [
        ({"venue": " Polymarket"}, [bare]),
        ({"category": "ECONOMICS"}, [full, young]),
        ({"tag": "INFLAÇÃO"}, [full]),
        ({"event": "kalshi:CPI"}, [full]),
        ({"event": "cpi"}, [full]),
        ({"series": "NBA"}, [bare]),
        ({"series": "none"}, []),
        ({"min_volume": 0}, [full, young]),
        ({"max_volume": 99}, []),
        ({"min_move": 0.11}, [full]),
        ({"max_spread": 0.02}, [full]),
        ({"min_depth": 0}, [full]),
        ({"min_depth": 61}, []),
        ({"min_interest": 700}, [full]),
        ({"min_price": 0.5}, [bare]),
        ({"max_price": 0.41}, [full]),
        ({"min_days": 3, "max_days": 10}, [young]),
        ({"max_age_minutes": 30}, [full, young, bare]),
        ({"max_age_minutes": 29}, []),
        ({"sort": "movement"}, [full, bare, young]),
        ({"sort": "spread"}, [full, bare, young]),
        ({"sort": "expiry"}, [full, young, bare]),
    ]:
        assert find(catalogs, **search) == expected, search


def test_polymarket_us_lists_no_volume(tmp_path):
    gateway = Gateway(row())
    with closing(Catalogs(tmp_path)) as catalogs:
        gateway.clock.run(catalogs.sweep(gateway.reader, NOW, lambda _: None))
        assert discover(catalogs.stored(), Search(text="mayor"), NOW, RULES).rows[0].volume_24h is None
        assert discover(catalogs.stored(), Search(max_volume=10), NOW, RULES).total == 0


@pytest.mark.parametrize("rules", [RULES, ScanRules(price_bets=True, in_play=True, max_spread=0.2, least_days=3)])
def test_the_verdict_and_the_score_are_the_scanners(stage, varied, rules):
    for now in (stage.now, stage.now + timedelta(hours=21)):
        found = discover(varied, Search(sort="score"), now, rules, limit=500)
        expected = [each.listing.market for each in Scanner(varied, rules, now).ranked()]
        assert [each.market for each in found.rows] == expected
        assert 10 < found.total < 120


def test_pages_cover_every_market_once_whatever_the_ties(stage, varied):
    for sort in get_args(Sort):
        search, paged, offset = Search(sort=sort), [], 0
        while offset is not None:
            page = discover(varied, search, stage.now, RULES, passing=False, offset=offset, limit=8)
            paged, offset = paged + page.rows, page.next_offset
        assert paged == discover(varied[::-1], search, stage.now, RULES, passing=False, limit=500).rows
        assert len({each.market for each in paged}) == page.total == 120
    with pytest.raises(InputError, match="limit must be from 1 to 500"):
        discover(varied, Search(), stage.now, RULES, limit=0)


def test_facets_count_what_their_filters_would_find(stage, varied):
    counted = facets(varied, Search(min_price=0.2), stage.now, RULES, passing=False, most=3)
    rows = discover(varied, Search(min_price=0.2), stage.now, RULES, passing=False, limit=500).rows
    kinds = {"venue": counted.venues, "category": counted.categories, "tag": counted.tags, "series": counted.series}
    assert [len(counts) for counts in kinds.values()] == [2, 3, 3, 3]
    for kind, counts in kinds.items():
        for label, count in counts.items():
            search = Search(min_price=0.2, **{kind: label})
            assert discover(varied, search, stage.now, RULES, passing=False).total == count
    windows = {"1-24 h": (0.1, 1), "1-3 d": (2,), "3-7 d": (7,), "7-365 d": (90,), "other": (0.01, 400)}
    assert counted.windows == {name: sum(each.days in days for each in rows) for name, days in windows.items()}


def test_a_family_is_summed_whole_and_shown_in_part(stage, swept):
    quotes = {3: ("0.47", "0.49"), 1: ("0.40", "0.42"), 5: ("0.10", "0.12")}
    for strike, (bid, ask) in quotes.items():
        stage.kalshi(f"GDP-{strike}", bid, ask, strike_type="greater", floor_strike=strike)
    stage.kalshi("GDP-SHUT", status="closed")
    catalogs = swept()
    found = family(catalogs, "kalshi:gdp", stage.now, most=2)
    assert msgspec.structs.astuple(found.summary) == ("kalshi:GDP", "Event GDP", 3, False, 0.97, 1.03)
    assert [each.market for each in found.rows] == ["kalshi:GDP-1", "kalshi:GDP-3"]
    assert [each.gap for each in found.contradictions] == [0.05]
    assert family(catalogs, "kalshi:\ud800", stage.now) is None
    assert facets(catalogs, Search(text="gdp"), stage.now, RULES).venues == {"kalshi": 3}  # the other is empty


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"query": "x"}, "unknown field `query`"),
        ({"min_price": 40}, "min_price must be between 0 and 1"),
        ({"min_days": 9, "max_days": 2}, r"min_days \(9\) is above max_days \(2\)"),
        ({"venue": "nyse"}, "venue must be one of kalshi"),
        ({"text": "x" * 301}, "at most 300 characters"),
    ],
)
def test_bad_arguments_name_their_cause(arguments, message):
    with pytest.raises(msgspec.ValidationError, match=message):
        msgspec.convert(arguments, Search)


def test_the_index_is_lazy_and_follows_the_catalog(oddsmith, stage, swept, find, home):
    first = stage.kalshi("A", event={"title": "Rain"})
    oddsmith("scan", "--venue", "kalshi")
    assert not list(home.rglob("*.index"))
    [path] = home.rglob("kalshi-*.db")
    with closing(Catalogs(path.parent)) as reader:
        old = reader.stored()
        second = stage.kalshi("B", event={"title": "Rain"})
        assert find(swept(), text="rain") == [first, second]
        assert find(old, text="rain") == [first]  # which puts its own index in place
        assert find(reader.stored(), text="rain") == [first, second]

    def search(_):
        with closing(Catalogs(path.parent)) as catalogs:
            return find(catalogs.stored(), text="rain")

    for leftover in (".index", ".index-partial"):
        path.with_suffix(leftover).unlink(missing_ok=True)
        path.with_suffix(leftover).write_bytes(b"cut short" * 1000)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(search, range(4))) == [[first, second]] * 4


def test_a_catalog_with_other_columns_is_absent(oddsmith, stage, home):
    stage.kalshi("A")
    oddsmith("scan", "--venue", "kalshi")
    with closing(sqlite3.connect(next(home.rglob("kalshi-*.db")))) as connection:
        connection.execute("ALTER TABLE markets RENAME COLUMN movement TO change")
    result = oddsmith.text("scan", "--stored")
    assert (result.code, "no catalog is stored" in result.err) == (2, True)
    assert oddsmith("scan", "--search", "a")["matches"] == 1
