"""A real model forecasts a captured Kalshi market, through `oddsmith run`. This proves the wiring, not any skill."""

import shutil
from datetime import UTC, datetime

import pytest

from oddsmith.config.playbooks import SHIPPED
from tests.captures import capture, needs_captures

pytestmark = [pytest.mark.local_model, needs_captures]


def test_a_real_model_forecasts_a_real_market(model_url, oddsmith, stage, home, monkeypatch):
    row = capture("kalshi/rest/market_2026-11.json")["market"]
    stage.now = datetime(2026, 11, 25, tzinfo=UTC)
    stage.series["NFL"] = {"ticker": "NFL", "category": "Sports", "fee_type": "quadratic", "fee_multiplier": 1}
    stage.add_event(
        {"event_ticker": row["event_ticker"], "series_ticker": "NFL", "title": row["title"], "markets": [row]}
    )
    stage.books[row["ticker"]] = capture("kalshi/rest/orderbook_2026-11.json")["orderbook_fp"]
    folder = shutil.copytree(SHIPPED / "resolution-reading", home / "playbooks" / "small")
    (folder / "playbook.toml").write_text('method = "solo"\n[solo]\npage_reads = 0\nmax_tokens = 400')
    oddsmith.configure('[funds.research]\nvenues = ["kalshi"]\nplaybooks = ["small"]')
    for name, value in {"PROVIDER": "openai-compatible", "BASE_URL": model_url, "MODEL": "smollm2"}.items():
        monkeypatch.setenv(f"LLM_{name}", value)

    fund = oddsmith("run")["funds"][0]

    market = f"kalshi:{row['ticker']}"
    step = oddsmith("why", market)["steps"][0]
    assert step["kind"] == "forecast", step
    transcript = step["rationale"]["transcript"]
    assert row["rules_primary"] in (home / "documents" / transcript[:2] / f"{transcript}.txt").read_text()
    assert oddsmith.standing("small")["forecasts"] == 1
    # It had no search, so it is scored but may not buy.
    assert (fund["positions"], oddsmith.reasons()) == ([], {(market, "unverified_sources")})
    print(step["text"], step["rationale"], sep="\n")
