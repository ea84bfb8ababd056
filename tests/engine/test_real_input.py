"""The main job on captured catalogs and books, served on loopback: scan, forecast, size, fill, settle."""

import json
from datetime import UTC, datetime

from oddsmith.domain.money import round_down
from tests.builders import D
from tests.captures import capture, needs_captures
from tests.served import serve_models

pytestmark = needs_captures


def load_kalshi(stage):
    """Real sports events, whose books are their listed touches, and the two markets captured with their whole books."""
    stage.series = {name: reply["series"] for name, reply in capture("kalshi/rest/series_fee_examples.json").items()}
    for name in ("sports", "politics", "weather_econ"):
        for event in capture(f"kalshi/rest/events_{name}_nested.json")["events"]:
            stage.add_event(event)
    for ticker, row in stage.markets.items():
        sides = {
            "yes": (row["yes_bid_dollars"], row["yes_bid_size_fp"]),
            "no": (row["no_bid_dollars"], row["yes_ask_size_fp"]),
        }
        stage.books[ticker] = {f"{side}_dollars": [level] if D(level[0]) else [] for side, level in sides.items()}
    for name in ("2026-11", "wide_spread"):
        row = capture(f"kalshi/rest/market_{name}.json")["market"]
        event = {
            "event_ticker": row["event_ticker"],
            "series_ticker": row["ticker"].split("-")[0],
            "title": row["title"],
        }
        stage.add_event(stage.events.get(row["event_ticker"], event) | {"markets": [row]})
        stage.books[row["ticker"]] = capture(f"kalshi/rest/orderbook_{name}.json")["orderbook_fp"]
    for event in stage.events.values():
        usual = {
            "ticker": event["series_ticker"],
            "category": event.get("category"),
            "fee_type": "quadratic",
            "fee_multiplier": 1,
        }
        stage.series.setdefault(event["series_ticker"], usual)


def load_polymarket(stage):
    """No capture pairs a market with its book, so these real markets share a real book of another."""
    for row in capture("polymarket/gamma_markets_open.json"):
        stage.add_gamma(row["events"][0], row)
        stage.clob_books[json.loads(row["clobTokenIds"])[0]] = capture("polymarket/clob_book_2024.json")


def test_real_markets_from_scan_to_settlement(oddsmith, stage):
    stage.now = datetime(2026, 7, 25, tzinfo=UTC)
    load_kalshi(stage)
    load_polymarket(stage)
    oddsmith.configure('[funds.research]\nplaybooks = ["manual"]\n[funds.control]')
    scan = oddsmith("scan", "--limit", 500)
    assert (scan["markets_seen"], scan["malformed"]) == (len(stage.markets) + 5, 0)
    detroit, album = "kalshi:KXNFLGAME-26NOV26CHIDET-DET", "polymarket:540817"
    quotes = {each["market"]: (each["yes_bid"], each["yes_ask"]) for each in scan["candidates"]}
    assert quotes[detroit] == ("0.48", "0.49")
    assert album in quotes

    oddsmith("forecast", detroit, "--probability", 0.95)
    oddsmith("forecast", album, "--probability", 0.95)
    research, control = oddsmith("run")["funds"]
    held = oddsmith.held()
    for market in (detroit, album):
        preview = oddsmith("preview", market, "--side", "yes", "--contracts", held[market]["contracts"])
        assert held[market]["cost"] == preview["cost"]
    assert 95 < 1000 - D(research["cash"]) <= 100
    assert control["positions"]

    stage.wait(days=130)
    stage.settle(detroit, "1")
    stage.gamma_markets["540817"] |= {
        "closed": True,
        "outcomePrices": '["0.5", "0.5"]',
        "umaResolutionStatus": "resolved",
    }
    paid = D(held[detroit]["contracts"]) + round_down(D(held[album]["contracts"]) / 2, D("0.000001"))
    assert D(oddsmith("monitor")["funds"][0]["cash"]) == D(research["cash"]) + paid
    assert oddsmith.standing()["settled_events"] == 2
    oddsmith("verify")


def test_solo_playbooks_research_real_markets_over_loopback(oddsmith, stage, monkeypatch):
    stage.now = datetime(2026, 8, 7, 12, tzinfo=UTC)
    load_kalshi(stage)
    with serve_models(monkeypatch, opinion=lambda market: 0.9):
        research = oddsmith("run", "--venue", "kalshi", "--fund", "research")["funds"][0]
    assert research["positions"]
    assert D(research["research_cost"]) == D(oddsmith("status")["spent_today"]) > 0
    [first, *_] = oddsmith("why", research["positions"][0]["market"])["steps"]
    assert first["rationale"]["sources"]
    oddsmith("verify")
