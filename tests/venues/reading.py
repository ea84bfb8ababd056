"""Call the real readers, wherever the environment points them."""

from pathlib import Path

from oddsmith.config.environment import load_environment, read_variables
from oddsmith.config.home import Home
from oddsmith.config.settings import Settings
from oddsmith.engine.runtime import Runtime


def read(venue, call):
    runtime = Runtime(Home(Path("unused")), Settings(), load_environment(read_variables(None)))

    async def reading():
        return await call(runtime.venues.readers[venue])

    return runtime.run(reading())


def read_one(method, market):
    return read(market.partition(":")[0], lambda reader: getattr(reader, method)([market]))[market]


def read_catalog(venue):
    """Its listings by market, and how many were malformed."""

    async def pages(reader):
        return [page async for page in reader.catalog()]

    found = read(venue, pages)
    return {each.market: each for page in found for each in page.markets}, sum(page.malformed for page in found)
