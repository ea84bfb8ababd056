"""The peer: list the same pages with Kalshi's official SDK, and keep nothing."""

import asyncio
import sys

import kalshi_python_async as sdk


async def count_markets(host):
    markets, cursor = 0, None
    async with sdk.ApiClient(sdk.Configuration(host=host)) as client:
        while cursor != "":
            page = await sdk.EventsApi(client).get_events(
                status="open", with_nested_markets=True, limit=200, cursor=cursor
            )
            markets, cursor = markets + sum(len(event.markets) for event in page.events), page.cursor
    return markets


if __name__ == "__main__":
    print(asyncio.run(count_markets(sys.argv[1])))
