"""A job that is run again pays only for what it had not finished, on every protocol."""

import pytest

from oddsmith.research.checkpoints import Checkpoints
from oddsmith.research.solo import research
from tests.research.bench import CHAT, KEY, SEARCH, Bench, calls, finds, job, says, world_jobs


def attempt(bench, work, done):
    async def save(key, result):
        assert key not in done
        done[key] = result

    async def run():
        with Checkpoints(dict(done), save, bench.desk.access.redact).in_use():
            return await research(work, bench.desk)

    return bench.clock.run(run())


@pytest.mark.parametrize(
    "access",
    [{}, {"provider": "openai", "search": "provider"}, {"provider": "anthropic", "search": "provider"}],
    ids=["compatible", "openai", "anthropic"],
)
def test_after_a_death_at_any_step_only_the_rest_is_asked_for(access, monkeypatch):
    monkeypatch.setattr("oddsmith.sandbox.forecasters.READS_A_PAGE", 1)
    bench, steps = Bench(**access), {}
    work = world_jobs(bench.world, runs=2)[0]
    whole = attempt(bench, work, steps)
    assert whole.findings
    assert len(steps) == len(bench.requests) > len(bench.pages_read()) > 0
    for finished in range(1, len(steps) + 1):
        bench = Bench(**access)
        assert attempt(bench, work, dict(list(steps.items())[:finished])) == whole
        assert len(bench.requests) == len(steps) - finished


def test_runs_that_ask_the_same_thing_each_get_their_own_answer_back_and_no_secret_is_kept():
    bench, steps = Bench(), {}
    searching = [calls("search", query="bridge", run=number) for number in range(2)]
    bench.replies = {CHAT: [*searching, *[says({"content": KEY})] * 2], SEARCH: [finds("https://a.example"), finds()]}
    first = attempt(bench, job(runs=2, repairs=0), steps)
    assert len(bench.requests) == 6
    assert (attempt(again := Bench(), job(runs=2, repairs=0), steps), again.requests) == (first, [])
    assert KEY not in "".join(steps.values())
