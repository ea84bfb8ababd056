"""What `scan` and a cycle are measured against. Each reads the same pages, keeps nothing, and counts the markets."""

import json
import sys
import time
from urllib.request import ProxyHandler, build_opener

GET = build_opener(ProxyHandler({})).open


async def with_the_sdk(host):
    import kalshi_python_async as sdk

    markets, cursor = 0, None
    async with sdk.ApiClient(sdk.Configuration(host=host)) as client:
        while cursor != "":
            page = await sdk.EventsApi(client).get_events(
                status="open", with_nested_markets=True, limit=200, cursor=cursor
            )
            markets, cursor = markets + sum(len(event.markets) for event in page.events), page.cursor
    return {"markets_seen": markets}


def with_json_loads(host):
    """Only the decoding is timed."""
    markets, cursor, seconds = 0, "0", 0.0
    while cursor:
        with GET(f"{host}/events?cursor={cursor}") as reply:
            body, began = reply.read(), time.process_time()
        page = json.loads(body)
        seconds += time.process_time() - began
        markets, cursor = markets + sum(len(event["markets"]) for event in page["events"]), page["cursor"]
    return {"markets_seen": markets, "timed": {"json.loads, on the same pages": seconds}}


if __name__ == "__main__":
    import asyncio

    print(json.dumps(asyncio.run(with_the_sdk(sys.argv[2])) if sys.argv[1] == "sdk" else with_json_loads(sys.argv[2])))
