"""The official client against a real `oddsmith mcp` process."""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters

from tests.builders import D


def test_a_users_own_agent_researches_and_its_forecast_is_filled_on_paper(oddsmith):
    arguments = ["-m", "oddsmith", "mcp", "--sandbox", "--playbook", "my-agent"]

    async def work():
        async with Client(
            StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
        ) as client:

            async def call(name, *, fails=False, **given):
                result = await client.call_tool(name, given)
                assert result.is_error == fails, result
                return json.loads(result.content[0].text)

            names = {tool.name for tool in (await client.list_tools()).tools}
            assert names == set(
                "context status standings submit_forecast submit_plan facets discover family markets history preview "
                "search read_page note believe plan_next skill".split()
            )
            assert len((await call("context"))["board"]["rows"]) == 24
            rows = (await call("discover", min_price=0.3, max_price=0.6, max_spread=0.03, max_days=5, venue="kalshi"))[
                "rows"
            ]
            market, other = (await call("markets", markets=[rows[0][0], rows[-1][0]]))["markets"]
            pages = (await call("search", query=market["event"]))["results"][:2]
            sources = [{"url": page["url"], "quote": page["text"][:60]} for page in pages]
            forecast = {"probability": 0.95, "thesis": "Clear.", "rule_quote": market["rules"][:80], "sources": sources}

            assert (
                "probability"
                in (await call("submit_forecast", fails=True, market=market["id"], probability=95))["error"]
            )
            assert "not" in (await call("submit_forecast", fails=True, market="kalshi:NONE", probability=0.5))["error"]
            await call("read_page", fails=True, url="https://unseen.example/")
            unverified = await call("submit_forecast", market=other["id"], probability=0.99)
            assert (unverified["recorded"][0]["may_buy"], unverified["faults"][0]["code"]) == (
                False,
                "unverified_sources",
            )
            await call("note", text="Remember this.")
            good = await call("submit_forecast", market=market["id"], **forecast)
            assert (good["recorded"][0]["may_buy"], good["faults"]) == (True, [])
            assert (await call("status"))["funds"][0]["positions"] == []  # no tool sends an order

            await asyncio.to_thread(oddsmith, "monitor", "--sandbox", "--fund", "research")
            context = await call("context")
            assert ([row[0] for row in context["holdings"]["rows"]], context["memory"]["notes"][0][1]) == (
                [market["id"]],
                "Remember this.",
            )
            assert (await call("submit_plan", summary="", decisions=[{"market": 7}]))["faults"][0]["code"] == "invalid"
            return market["id"], await call("standings")

    market, standings = asyncio.run(work())
    [held] = oddsmith("status", "--sandbox")["funds"][0]["positions"]
    assert (held["market"], held["playbooks"], D(held["cost"]) > 0) == (market, ["my-agent"], True)
    assert next(each["forecasts"] for each in standings["forecasters"] if each["name"] == "my-agent") == 2
    assert oddsmith("why", market, "--sandbox")["rounds"][0]["summary"].startswith("discover")
    oddsmith("verify", "--sandbox")


def test_an_agent_cannot_submit_as_the_operator_or_another_method_nor_reach_an_account_unasked(oddsmith, home):
    for playbook in ("manual", "consistency", "../up"):
        assert oddsmith.text("mcp", "--sandbox", "--playbook", playbook).code == 2
    oddsmith.configure('[funds.account]\naccount = "kalshi"')
    assert "--fund" in oddsmith.text("mcp", "--sandbox").err
