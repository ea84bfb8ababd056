import asyncio
from decimal import Decimal

import httpx2
import msgspec
import pytest
from pydantic_ai.usage import RequestUsage

from oddsmith.domain.refusals import Reason
from oddsmith.errors import InputError
from oddsmith.research.access import Prices
from oddsmith.research.solo import research
from tests.research.bench import CHAT, Bench, DayBudget, calls, forecast, job, submits


def test_with_ten_cents_left_a_call_that_may_cost_a_quarter_is_not_sent():
    # 25,000 tokens of reply at $10 a million.
    bench = Bench(DayBudget("10", spent="9.90"), prices=Prices(Decimal(0), Decimal(10)))
    (refusal,) = bench.research(job(max_tokens=25_000)).refusals
    assert refusal.reason is Reason.RESEARCH_BUDGET
    assert "$0.25" in refusal.detail
    assert (bench.requests, bench.budget.spent) == ([], Decimal("9.90"))


def test_a_call_is_settled_at_its_real_cost():
    bench = Bench(search="none")
    bench.replies[CHAT] = [submits(forecast())]
    bench.research(job())
    assert bench.budget.spent == Decimal("0.003")  # 1,000 tokens in at $2 a million and 100 out at $10


@pytest.mark.parametrize(
    ("failure", "billed"),
    [
        (httpx2.Response(429, json={}), False),
        (httpx2.ConnectError("refused"), False),
        (httpx2.Response(500, json={}), True),
        (httpx2.ReadTimeout("slow"), True),
    ],
)
def test_each_attempt_is_reserved_and_an_unknown_outcome_costs_its_reservation(failure, billed):
    bench = Bench(search="none")
    bench.replies[CHAT] = [failure, submits(forecast())]
    assert bench.research(job()).findings
    (reserved, paid, _), _ = bench.budget.settled
    assert paid == (reserved if billed else 0)


def test_a_provider_that_stays_down_is_tried_three_times_at_the_pace_that_it_asks():
    bench = Bench()
    bench.replies[CHAT] = [httpx2.Response(503, json={}, headers={"Retry-After": "20"})] * 9
    assert "503" in bench.research(job()).refusals[0].detail
    assert (len(bench.requests), round(bench.clock.elapsed)) == (3, 40)


def test_a_reply_that_reports_no_usage_costs_its_reservation():
    bench = Bench(search="none")
    bench.replies[CHAT] = [httpx2.Response(200, json=submits(forecast()).json() | {"usage": None})]
    assert bench.research(job()).findings
    ((reserved, paid, _),) = bench.budget.settled
    assert paid == reserved


def test_research_ends_at_its_deadline_and_leaves_no_reservation_open():
    bench = Bench()
    bench.replies[CHAT] = [lambda _: asyncio.sleep(10_000)]
    assert bench.research(job()).refusals[0].reason is Reason.FORECAST_FAILED
    assert bench.clock.elapsed < 901
    assert not bench.budget.in_flight()


def test_jobs_wait_for_reservations_in_flight_and_the_wait_is_not_held_against_them():
    async def slowly(_):
        await asyncio.sleep(200)
        return submits(forecast())

    async def together():
        return await asyncio.gather(*(research(job(), bench.desk) for _ in range(7)))

    bench = Bench(DayBudget("0.10"), search="none")  # room for one reservation at a time
    bench.replies[CHAT] = [slowly] * 7
    assert all(outcome.findings for outcome in bench.clock.run(together()))
    assert bench.clock.elapsed >= 1400


def test_a_forecast_survives_a_repair_that_the_budget_cannot_pay_for():
    bench = Bench(DayBudget("0.06"), prices=Prices(Decimal(0), Decimal(10)))
    bench.replies[CHAT] = [submits(forecast())]
    assert bench.research(job()).findings[0].estimate.unverified
    assert len(bench.requests) == 1


def test_no_forecast_is_made_in_the_dark_when_the_first_search_cannot_be_paid_for():
    bench = Bench(DayBudget("0"), prices=Prices(Decimal(0), Decimal(0)))
    bench.replies[CHAT] = [calls("search", query="bridge")]
    assert bench.research(job()).refusals[0].reason is Reason.RESEARCH_BUDGET
    assert len(bench.requests) == 1


def test_listed_prices_allow_for_the_cache_and_for_searches():
    # Claude Sonnet 5, a million tokens: $2 in, $0.20 read from the cache, $2.50 written to it, $10 out.
    tariff = Bench(provider="anthropic", prices=None).desk.model("claude-sonnet-5").tariff
    usage = RequestUsage(input_tokens=11_000, cache_read_tokens=10_000, output_tokens=1000)
    assert tariff.cost(usage) == Decimal("0.014")
    assert tariff.most(10_000, 1000, searches=1) == Decimal("0.045")


@pytest.mark.parametrize(
    ("access", "advice"),
    [
        ({"prices": None}, "prices = { input"),
        ({"prices": None, "provider": "openai"}, "prices = { input"),
        ({"search": "tavily", "tavily_key": None}, "TAVILY_API_KEY"),
        ({"search": "provider"}, "no search of its own"),
        ({"base_url": None}, "LLM_BASE_URL"),
        ({"base_url": "localhost:8080"}, "LLM_BASE_URL"),
        ({"provider": "anthropic", "api_key": ""}, "LLM_API_KEY"),
    ],
)
def test_a_setup_that_cannot_work_says_how_to_mend_it(access, advice):
    with pytest.raises(InputError, match=advice):
        Bench(**access).desk.check("unheard-of")


def test_a_model_on_loopback_is_free():
    bench = Bench(DayBudget("0"), prices=None, base_url="http://127.0.0.1:8080/v1", tavily_key=None)
    bench.replies[CHAT] = [submits(forecast())]
    assert bench.research(job(model="unheard-of")).findings


@pytest.mark.parametrize("table", [{"input": -1, "output": 1}, {"input": "NaN", "output": 1}, {"input": 1, "out": 1}])
def test_bad_prices_are_rejected(table):
    with pytest.raises(msgspec.ValidationError):
        msgspec.convert(table, Prices)
