"""The real SDKs against the sandbox's three protocols."""

import asyncio
import logging
from decimal import Decimal

import httpx2
import pytest
from anthropic.types import Message
from openai.types.chat import ChatCompletion
from openai.types.responses import Response

from oddsmith.domain.refusals import Reason
from oddsmith.errors import InputError
from oddsmith.research.checks import digest
from oddsmith.research.solo import research
from oddsmith.research.spending import ResearchError
from oddsmith.sandbox import forecasters
from oddsmith.sandbox.world import START
from tests.research.bench import CHAT, KEY, SEARCH, TAVILY_KEY, Bench, DayBudget, forecast, job, submits, world_jobs

PATHS = {"openai": "/v1/responses", "anthropic": "/v1/messages", "openai-compatible": CHAT}
POSTS = "/posts/twitter/tweet/advanced_search"
SHAPES = {"/v1/responses": Response, "/v1/messages": Message, CHAT: ChatCompletion}
SETUPS = [(provider, "tavily") for provider in PATHS] + [("openai", "provider"), ("anthropic", "provider")]


@pytest.fixture(autouse=True)
def no_slips(monkeypatch):
    for slip in ("IS_CUT_OFF", "INVENTS_A_QUOTE", "READS_A_PAGE"):
        monkeypatch.setattr(forecasters, slip, 0)


@pytest.mark.parametrize(("provider", "search"), [*SETUPS, ("openai", "none")])
def test_every_market_gets_the_forecasters_opinion_with_verified_sources(provider, search, monkeypatch):
    monkeypatch.setattr(forecasters, "READS_A_PAGE", 0.5)
    bench = Bench(DayBudget("20"), provider=provider, search=search)
    jobs = world_jobs(bench.world)[:8]

    async def validate(response):
        if shape := SHAPES.get(response.request.url.path):
            shape.model_validate_json(await response.aread())

    async def together():
        return await asyncio.gather(*(research(each, bench.desk) for each in jobs))

    bench.client.event_hooks["response"].append(validate)
    for asked, outcome in zip(jobs, bench.clock.run(together()), strict=True):
        assert outcome.refusals == ()
        assert all(digest(text) == key for key, text in outcome.documents.items())
        for subject, finding in zip(asked.subjects, outcome.findings, strict=True):
            opinion = bench.world.opinion(bench.world.contract(subject.market.id, START), "strong", bench.clock.now())
            assert finding.estimate.probability == Decimal(str(round(opinion, 3)))
            assert finding.estimate.unverified == ""
            assert finding.rationale.transcript in outcome.documents
            assert all(source.quote in outcome.documents[source.page] for source in finding.rationale.sources)
    paid_calls = [request for request in bench.requests if request.method == "POST"]
    assert len(bench.budget.settled) == len(paid_calls)
    assert all(0 < paid <= reserved for reserved, paid, _ in bench.budget.settled)
    assert bool(bench.sent(SEARCH)) is (search == "tavily")


@pytest.mark.parametrize(("provider", "search"), SETUPS)
def test_an_invented_quotation_is_mended_by_one_repair(provider, search, monkeypatch):
    monkeypatch.setattr(forecasters, "INVENTS_A_QUOTE", 1)
    (kept,) = Bench(provider=provider, search=search).research(job(repairs=0)).findings
    (mended,) = Bench(provider=provider, search=search).research(job(repairs=1)).findings
    assert "not one unbroken passage" in kept.estimate.unverified
    assert mended.estimate.unverified == ""


@pytest.mark.parametrize("provider", PATHS)
def test_a_reply_cut_off_at_the_token_limit_is_a_failure_that_is_paid_for(provider):
    bench = Bench(provider=provider)
    outcome = bench.research(job(max_tokens=64))
    assert outcome.findings == ()
    assert [(r.reason, r.detail) for r in outcome.refusals] == [
        (Reason.FORECAST_FAILED, "the reply was cut off at 64 tokens")
    ]
    assert bench.budget.spent > 0


def test_a_page_that_only_the_provider_saw_is_fetched_and_the_models_notes_prove_nothing():
    bench = Bench(provider="openai", search="provider")
    bench.replies["/news/2030-01-01-12/general"] = [httpx2.Response(200, text="The page says something else.")]
    (finding,) = bench.research(job(repairs=0)).findings
    assert len(bench.pages_read()) == 2
    assert [bool(source.problem) for source in finding.rationale.sources] == [True, False]


def test_a_providers_search_is_limited_to_one_use_off_the_venues_sites_and_charged_its_fee():
    openai, anthropic = Bench(provider="openai", search="provider"), Bench(provider="anthropic", search="provider")
    openai.research(job())
    anthropic.research(job())
    asked = openai.sent(PATHS["openai"])[1]
    (tool,) = anthropic.sent(PATHS["anthropic"])[1]["tools"]
    assert asked["max_tool_calls"] == tool["max_uses"] == 1
    assert "kalshi.com" in asked["tools"][0]["filters"]["blocked_domains"]
    assert "kalshi.com" in tool["blocked_domains"]
    for bench in (openai, anthropic):
        # 6,000 tokens of results at $2, 300 written at $10 and the fee of $0.01, plus the short prompt.
        (paid,) = [paid for _, paid, service in bench.budget.settled if service == "search"]
        assert Decimal("0.025") < paid < Decimal("0.026")


@pytest.mark.parametrize(
    ("provider", "model"), [("openai", "gpt-6-astra"), ("anthropic", "claude-opus-5"), ("anthropic", "claude-opus-5-6")]
)
def test_two_dollars_finish_forecasts_by_a_frontier_model_with_its_own_search(provider, model, monkeypatch):
    monkeypatch.setitem(forecasters.MODELS, model, "strong")
    bench = Bench(DayBudget("2"), provider=provider, search="provider", prices=None)

    async def together():
        return await asyncio.gather(*(research(job(model=model), bench.desk) for _ in range(40)))

    outcomes = bench.clock.run(together())
    assert sum(not finding.estimate.unverified for outcome in outcomes for finding in outcome.findings) >= 4
    assert {refusal.reason for outcome in outcomes for refusal in outcome.refusals} == {Reason.RESEARCH_BUDGET}
    assert all(paid <= reserved for reserved, paid, _ in bench.budget.settled)
    assert bench.budget.spent <= 2


def test_a_market_outside_the_world_gets_the_opinion_handed_in():
    (finding,) = Bench(opinion=lambda market: 0.83).research(job()).findings
    assert (finding.estimate.probability, finding.estimate.unverified) == (Decimal("0.83"), "")


@pytest.mark.parametrize("provider", PATHS)
@pytest.mark.parametrize("status", [400, 401])
def test_a_key_echoed_in_an_error_goes_no_further(provider, status, caplog):
    caplog.set_level(logging.DEBUG)
    bench = Bench(provider=provider)
    bench.replies[PATHS[provider]] = [httpx2.Response(status, json={"error": {"message": f"{KEY} {TAVILY_KEY}"}})]
    outcome = bench.research(job())
    assert str(status) in outcome.refusals[0].detail
    assert "planted" not in f"{outcome} {caplog.text} {bench.desk.access}"
    assert bench.budget.spent == 0


@pytest.mark.parametrize("provider", PATHS)
@pytest.mark.parametrize("body", [b"<html>", b"{}", b"[]"])
def test_a_reply_of_the_wrong_shape_is_a_failure(provider, body):
    bench = Bench(provider=provider)
    bench.replies[PATHS[provider]] = [httpx2.Response(200, content=body, headers={"Content-Type": "application/json"})]
    assert [refusal.reason for refusal in bench.research(job(repairs=0)).refusals] == [Reason.FORECAST_FAILED]


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_ambient_variables_neither_redirect_a_call_nor_add_to_it(provider, monkeypatch):
    monkeypatch.setenv(f"{provider.upper()}_BASE_URL", "https://ambient.example")
    monkeypatch.setenv(f"{provider.upper()}_CUSTOM_HEADERS", "Authorization: Bearer ambient")
    monkeypatch.setenv("OPENAI_ORG_ID", "ambient")
    bench = Bench(provider=provider, base_url=None)
    assert bench.research(job()).findings
    assert not any("ambient" in f"{request.url} {request.headers.raw}" for request in bench.requests)


async def spaces(size, pause=0):
    while True:
        await asyncio.sleep(pause)
        yield b" " * size


@pytest.mark.parametrize("provider", PATHS)
def test_an_endless_reply_is_cut_off_and_not_bought_again(provider):
    bench = Bench(provider=provider)
    bench.replies[PATHS[provider]] = [httpx2.Response(200, content=spaces(2**20))]
    assert "sent more than 8 MiB" in bench.research(job()).refusals[0].detail
    assert len(bench.requests) == 1


def test_a_reply_that_drips_is_given_up_and_asked_for_again():
    bench = Bench()
    bench.replies[CHAT] = [httpx2.Response(200, content=spaces(1, pause=100))]
    assert bench.research(job()).findings
    assert 300 < bench.clock.elapsed < 320


def test_a_list_of_models_that_never_ends_is_given_up():
    async def page(_):
        await asyncio.sleep(1)
        return httpx2.Response(200, json={"data": [{"id": "m"}], "has_more": True, "last_id": "m"})

    bench = Bench(provider="anthropic")
    bench.replies["/v1/models"] = [page] * 30
    with pytest.raises(InputError, match="within 20 s"):
        bench.clock.run(bench.desk.probe("m"))


@pytest.mark.parametrize("usage", [{"prompt_tokens": 10**30}, {"prompt_tokens_details": {"cached_tokens": 1001}}])
def test_a_count_of_tokens_that_cannot_be_right_costs_what_was_reserved(usage):
    bench, reply = Bench(), submits(forecast()).json()
    bench.replies[CHAT] = [httpx2.Response(200, json=reply | {"usage": reply["usage"] | usage})]
    assert bench.research(job(repairs=0)).findings
    [(reserved, paid, _)] = bench.budget.settled
    assert paid == reserved


@pytest.mark.parametrize("name", [1.5, None])
def test_a_call_of_a_tool_whose_name_is_no_text_is_a_failure(name):
    bench, call = Bench(provider="anthropic"), {"type": "tool_use", "id": "1", "name": name, "input": {}}
    reply = {"id": "1", "model": "m", "content": [call], "usage": {"input_tokens": 1, "output_tokens": 1}}
    bench.replies[PATHS["anthropic"]] = [httpx2.Response(200, json=reply)]
    assert "tool_name" in bench.research(job()).refusals[0].detail


def searched(path, *replies):
    bench = Bench(posts_key="posts-key", posts_url="https://search.example/posts")
    bench.replies[path] = list(replies)

    async def search():
        async with bench.desk.tab(job().payer) as tab:
            try:
                return await (bench.desk.search("") if path == SEARCH else bench.desk.posts)("bridge", (), tab)
            except ResearchError as error:
                return str(error)

    return bench.clock.run(search()), bench


@pytest.mark.parametrize(("path", "key"), [(SEARCH, "results"), (POSTS, "tweets")])
def test_one_bad_result_does_not_cost_the_search(path, key):
    results, _ = searched(path, httpx2.Response(200, json={key: [{"url": None}, {"url": "https://a.example/"}]}))
    assert [hit.url for hit in results.hits] == ["https://a.example/"]


@pytest.mark.parametrize(
    ("path", "reply", "why", "dollars"),
    [
        (SEARCH, httpx2.Response(432), "credits are spent", "0"),
        (SEARCH, httpx2.ReadTimeout("slow"), "slow", "0.008"),
        (SEARCH, httpx2.Response(504), "504", "0.008"),
        (POSTS, httpx2.Response(400), "400", "0.00015"),
        (POSTS, httpx2.Response(200, json={"status": "error", "msg": "no credit", "tweets": []}), "no credit", "0.003"),
    ],
)
def test_a_search_that_fails_says_why_and_is_not_bought_again(path, reply, why, dollars):
    failure, bench = searched(path, reply)
    assert why in failure
    assert (len(bench.requests), bench.budget.spent) == (1, Decimal(dollars))


@pytest.mark.parametrize(
    "turned_away", [httpx2.Response(503), httpx2.ConnectError("refused"), httpx2.ProxyError("407")]
)
def test_a_search_that_was_surely_not_served_is_tried_again_and_costs_nothing(turned_away):
    _, bench = searched(SEARCH, *[turned_away] * 4)
    assert (len(bench.requests), bench.budget.spent) == (4, 0)


@pytest.mark.parametrize("provider", PATHS)
def test_a_provider_that_asks_for_an_hours_pause_is_not_waited_for(provider):
    bench = Bench(provider=provider)
    bench.replies[PATHS[provider]] = [httpx2.Response(429, headers={"Retry-After": "3600"}, json={})]
    assert "answered 429" in bench.research(job()).refusals[0].detail
    assert (bench.clock.elapsed < 1, bench.requests[0].extensions["timeout"]["connect"]) == (True, 20)
