"""Every captured public reply of both venues, through the real readers."""

import json

import pytest

from oddsmith.domain.books import Book, Touch
from oddsmith.domain.markets import Market, Status
from tests.builders import D
from tests.captures import capture, needs_captures
from tests.venues.reading import read, read_catalog, read_one

pytestmark = needs_captures


def kalshi_rows(name):
    found = capture(f"kalshi/{name}")
    if isinstance(found, list):
        return [], found
    events = found.get("events") or ([found["event"]] if "event" in found else [])
    markets = [market for event in events for market in event.get("markets", ())]
    return events, markets or found.get("markets") or [found["market"]]


@pytest.mark.parametrize(
    "name",
    [
        *(f"rest/events_{topic}_nested.json" for topic in ("sports", "politics", "weather_econ")),
        *(f"rest/markets_{kind}.json" for kind in ("settled", "combos", "temperature_ladder")),
        *(
            f"rest/{name}.json"
            for name in ("event_single", "historical_markets", "market_2026-11", "market_wide_spread")
        ),
        "bulk/markets_sports_crypto.jsonl.gz",
    ],
)
def test_kalshi_markets(stage, name):
    events, rows = kalshi_rows(name)
    for row in rows:
        stage.add_event({"event_ticker": row["event_ticker"], "series_ticker": "S", "title": "T", "markets": [row]})
    for event in events:
        stage.add_event(event)
    for event in stage.events.values():
        stage.series[event["series_ticker"]] = {
            "ticker": event["series_ticker"],
            "fee_type": "quadratic",
            "fee_multiplier": 1,
        }
    listings, malformed = read_catalog("kalshi")
    assert (len(listings), malformed) == (len(rows), 0)
    markets = read("kalshi", lambda reader: reader.markets(list(listings)[:: 1 + len(rows) // 500]))
    for key, market in markets.items():
        row = stage.markets[key.removeprefix("kalshi:")]
        assert isinstance(market, Market)
        assert (market.terms is None) == ("mve_collection_ticker" in row)
        assert market.state.payout == (D(row["settlement_value_dollars"]) if row["status"] == "finalized" else None)


def test_kalshi_books(stage):
    batch = (
        capture("kalshi/bulk/orderbooks_weather.jsonl.gz")
        + capture("kalshi/rest/orderbooks_thin_combos.json")["orderbooks"]
    )
    batch += [capture(f"kalshi/rest/orderbook_{name}.json") for name in ("wide_spread", "2026-11")]
    stage.books = {str(number): each["orderbook_fp"] for number, each in enumerate(batch)}
    books = list(read("kalshi", lambda reader: reader.books([f"kalshi:{key}" for key in stage.books])).values())
    assert [type(book) for book in books] == [Book] * 555
    assert books[-1].touch == Touch(D("0.48"), D("0.49"))


def test_kalshi_series_status_history_and_errors(stage):
    examples = {name: reply["series"] for name, reply in capture("kalshi/rest/series_fee_examples.json").items()}
    climate = capture("kalshi/rest/series_list_climate.json")["series"]
    stage.series = examples | {series["ticker"]: series for series in climate}
    stage.replies["/trade-api/v2/exchange/status"] = (200, capture("kalshi/rest/exchange_status.json"))
    markets = [stage.kalshi(f"{name}-1") for name in stage.series]
    found = read("kalshi", lambda reader: reader.markets(markets))
    assert len(found) == 245
    assert all(each.terms and each.category and each.state.status is Status.OPEN for each in found.values())
    assert found["kalshi:KXMLBGAME-1"].terms.fees.taker_rate == D("0.035")

    candles = capture("kalshi/rest/candlesticks.json")
    stage.replies["/trade-api/v2/markets/candlesticks"] = (200, {"markets": [candles]})
    history = read("kalshi", lambda reader: reader.history("kalshi:ANY", 7))
    assert (len(history), history[0].price) == (len(candles["candlesticks"]), D("0.335"))


def gamma(stage, rows):
    for row in rows:
        stage.add_gamma((row.get("events") or [{"id": f"e{row['id']}", "title": row["question"]}])[0], row)
    listings, malformed = read_catalog("polymarket")
    assert (len(listings), malformed) == (len(rows), 0)
    return list(read("polymarket", lambda reader: reader.markets(list(listings))).values()), list(listings.values())


@pytest.mark.parametrize(
    ("name", "status", "payout"),
    [
        ("closed_binary_accepting_false", Status.SETTLED, 0),
        ("closed_binary_accepting_true", Status.SETTLED, 1),
        ("sports_resolved", Status.SETTLED, 1),
        ("closed_nonbinary_legacy", Status.CLOSED, None),
        ("closed_zero_zero_legacy", Status.CLOSED, None),
        ("up_down", Status.OPEN, None),
        ("protocol_v2", Status.PAUSED, None),  # its publisher cut the row, `enableOrderBook` included
    ],
)
def test_polymarket_single_markets(stage, name, status, payout):
    [market], _ = gamma(stage, [capture(f"polymarket/gamma_market_{name}.json")])
    assert (market.state.status, market.state.payout) == (status, payout)


def test_polymarket_open_markets_take_fees_from_the_schedule(stage):
    markets, listings = gamma(stage, capture("polymarket/gamma_markets_open.json"))
    assert {market.terms.fees.taker_rate for market in markets} == {D("0.05")}
    assert all(listing.open and not listing.price_bet for listing in listings)
    assert not any("GTA VI\u2019s confirmed" in repr(market) for market in markets)  # commentary that quotes the odds


def test_polymarket_resolved_crypto(stage):
    markets, listings = gamma(stage, capture("polymarket/gamma_markets_resolved_btc5m.jsonl.gz"))
    assert len(markets) == 292
    assert {market.state.payout for market in markets} == {0, 1}
    assert all(listing.price_bet and not listing.open for listing in listings)


@pytest.mark.parametrize("name", ["gamma_events_negrisk_augmented", "gamma_public_search"])
def test_polymarket_events(stage, name):
    found = capture(f"polymarket/{name}.json")
    events = found["events"] if isinstance(found, dict) else found
    markets, listings = gamma(stage, [row | {"events": [event]} for event in events for row in event["markets"]])
    assert all(isinstance(market, Market) for market in markets)
    assert {market.exclusive for market in markets} == {"negrisk" in name}
    assert {listing.price_bet for listing in listings} == {"search" in name}


@pytest.mark.parametrize("name", ["clob_book_2024", "clob_book_empty_asks", "ws_book_2024", "ws_book_then_changes"])
def test_polymarket_books(stage, name):
    found = capture(f"polymarket/{name}.json")
    raw = found.get("snapshot", found)
    market = stage.polymarket(1, clobTokenIds=json.dumps([raw["asset_id"], "2"]))
    stage.clob_books[raw["asset_id"]] = raw
    book = read_one("books", market)
    assert book.yes_bids[0].price == max(D(level["price"]) for level in raw["bids"])
    assert len(book.no_bids) == len(raw["asks"])
