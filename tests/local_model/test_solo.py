"""A real model forecasts a captured Kalshi market. This proves the wiring, not any skill."""

import json
from datetime import datetime
from importlib.resources import files
from pathlib import Path

import httpx2
import pytest

from oddsmith.clock import Clock
from oddsmith.domain.markets import Market, State, Status
from oddsmith.research.access import Access
from oddsmith.research.desk import Desk
from oddsmith.research.job import Job, Solo, Subject
from oddsmith.research.solo import research
from tests.research.bench import DayBudget

CAPTURE = Path(__file__).parents[3] / "shared" / "data" / "kalshi" / "rest" / "market_2026-11.json"

pytestmark = [pytest.mark.local_model, pytest.mark.skipif(not CAPTURE.exists(), reason=f"{CAPTURE} is absent")]


def test_a_real_model_forecasts_a_real_market(model_url):
    captured = json.loads(CAPTURE.read_bytes())["market"]
    market = Market(
        id=f"kalshi:{captured['ticker']}",
        event=f"kalshi:{captured['event_ticker']}",
        event_title=captured["title"],
        question=captured["title"],
        label=captured["yes_sub_title"],
        rules=f"{captured['rules_primary']}\n{captured['rules_secondary']}",
        state=State(Status.OPEN),
        closes_at=datetime.fromisoformat(captured["close_time"]),
    )
    job = Job(
        version="resolution-reading@test",
        model="smollm2",
        prompt=(files("oddsmith") / "playbooks" / "resolution-reading" / "prompt.md").read_text(encoding="utf-8"),
        solo=Solo(page_reads=0, max_tokens=400),
        at=datetime.fromisoformat(captured["open_time"]),
        subjects=(Subject(market, None),),
    )
    clock, budget = Clock(), DayBudget("0")

    async def run():
        async with httpx2.AsyncClient(trust_env=False) as client:
            desk = Desk(Access("openai-compatible", "", model_url), budget, clock, client=client, pages=client)
            return await research(job, desk)

    outcome = clock.run(run())

    assert outcome.refusals == ()
    (finding,) = outcome.findings
    print(finding)
    assert finding.estimate.market == market.id
    assert finding.rationale.thesis
    assert "independent domains" in finding.estimate.unverified  # it had no search, so it may not buy
    assert captured["rules_primary"] in outcome.documents[finding.rationale.transcript]
    assert budget.settled
    assert budget.spent == 0
