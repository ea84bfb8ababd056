"""Making markets."""

from oddsmith.engine.funds import Fund
from oddsmith.engine.runtime import Runtime


async def quote(runtime: Runtime, fund: Fund, venue: str | None) -> None:
    """Bring the fund's quotes up to date."""


async def pull_quotes(runtime: Runtime, fund: Fund) -> None:
    """Cancel them all, as when nothing will be left running to watch them."""
