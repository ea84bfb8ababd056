"""Commands that ask a venue about one market."""

from decimal import Decimal
from typing import Annotated

from cyclopts import Parameter

from oddsmith.cli.options import DEFAULTS, Common, MarketName, number
from oddsmith.errors import InputError


def market(market: MarketName, /, *, common: Common = DEFAULTS) -> None:
    """A market's rules, book and recent history."""
    from oddsmith.cli.market_views import show_market
    from oddsmith.cli.output import emit
    from oddsmith.engine.markets import details
    from oddsmith.venues.protocol import market_id

    name = market_id(market)
    with common.runtime() as runtime:
        found = runtime.run(details(runtime, name))
    emit(common, found, lambda screen: show_market(screen, found))


def preview(
    market: MarketName,
    /,
    *,
    side: Annotated[str, Parameter(help="yes or no.")],
    contracts: Annotated[str, Parameter(help="How many to buy.")],
    common: Common = DEFAULTS,
) -> None:
    """What buying now would cost, with fees. It places no order."""
    from oddsmith.cli.market_views import show_preview
    from oddsmith.cli.output import emit
    from oddsmith.domain.books import Side
    from oddsmith.engine.markets import preview
    from oddsmith.venues.protocol import market_id

    if side.lower() not in ("yes", "no"):
        raise InputError(f"--side must be yes or no, not {side!r}")
    name, count = market_id(market), number("--contracts", contracts, Decimal("0.01"), 10**9)
    with common.runtime() as runtime:
        found = runtime.run(preview(runtime, name, Side(side.lower()), count))
    emit(common, found, lambda screen: show_preview(screen, found))
