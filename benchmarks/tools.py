"""Call each MCP tool in one session on the home that the environment names, and print the CPU seconds of each."""

import json
import time

from oddsmith.cli.options import DEFAULTS
from oddsmith.mcp.session import Session


async def timed(runtime):
    session, seconds = Session(runtime, None, "agent"), {}

    async def call(name, /, **arguments):
        began = time.process_time()
        answer, failed = await session.call(name, json.dumps(arguments))
        seconds[f"MCP {name}"] = time.process_time() - began  # the last call counts: the first loads the code
        assert not failed, (name, answer)
        return json.loads(answer)

    for turn in range(2):
        context = await call("context")
        market, question, event, *_ = context["board"]["rows"][turn]
        await call("status")
        await call("standings")
        await call("facets")
        await call("discover", text=question.split()[0], sort="volume")
        await call("family", event=event)
        await call("markets", markets=[market])
        await call("history", market=market)
        await call("preview", market=market, side="yes", contracts=10)
        found = await call("search", query=f"Alderbury rainfall index {question}")
        await call("read_page", url=found["results"][0]["url"])
        await call("skill", name="deadline-decay")
        await call("note", text=f"Watch {market}.")
        await call("believe", subject=event, kind="hypothesis", text="It will be close.", cites=[market])
        await call("plan_next", text="Look at it again.")
        await call("submit_forecast", market=market, probability=0.5)
        await call("submit_plan", summary="Hold.", decisions=[{"market": market, "pass": "no_edge"}])
    assert {f"MCP {tool.name}" for tool in session.tools} == seconds.keys(), "a tool is not timed"
    return seconds


if __name__ == "__main__":
    with DEFAULTS.runtime() as runtime:
        print(json.dumps({"timed": runtime.run(timed(runtime))}))
