"""Commands that take forecasts from you, or from your own agent."""

from typing import Annotated

from cyclopts import Parameter

from oddsmith.cli.options import DEFAULTS, Common, MarketName, number, optional_number
from oddsmith.errors import InputError
from oddsmith.text import clean


def forecast(
    market: MarketName,
    /,
    *,
    probability: Annotated[str, Parameter(help="The chance of YES, from 0 to 1.")],
    low: Annotated[str | None, Parameter(help="The lowest that it could reasonably be.")] = None,
    high: Annotated[str | None, Parameter(help="The highest that it could reasonably be.")] = None,
    ceiling: Annotated[str | None, Parameter(help="The most to hold, as a share of equity; 0 exits.")] = None,
    stop: Annotated[str | None, Parameter(help="Sell when the side held is bid this or less.")] = None,
    take_profit: Annotated[str | None, Parameter(help="Sell when the side held is bid this or more.")] = None,
    thesis: Annotated[str, Parameter(help="Your reason, kept with the forecast.", show_default=False)] = "",
    fund: Annotated[str | None, Parameter(help="The fund that may act on it (research).")] = None,
    common: Common = DEFAULTS,
) -> None:
    """Submit your own forecast. The next run or monitor within the hour sizes it."""
    from oddsmith.cli.output import Screen, emit
    from oddsmith.domain.forecasts import Estimate
    from oddsmith.engine.forecasts import submit_own, unmanaged
    from oddsmith.reports.phrases import tell_forecast
    from oddsmith.venues.protocol import market_id

    given = {"--low": low, "--high": high, "--ceiling": ceiling, "--stop": stop, "--take-profit": take_profit}
    bottom, top, most, stop_at, take_at = (optional_number(*pair) for pair in given.items())
    try:
        estimate = Estimate(
            market_id(market), number("--probability", probability), bottom, top, most, stop_at, take_at
        )
    except ValueError as error:
        raise InputError(f"--{error}") from error
    with common.runtime() as runtime:
        fact = runtime.run(submit_own(runtime, estimate, clean(thesis), fund))
        for refusal in unmanaged(runtime, fact):
            Screen(stderr=True).line(f"{refusal.detail}, so no forecast, stop or take-profit sells them.", "yellow")

    def show(screen: Screen) -> None:
        screen.line(f"{fact.market}: {tell_forecast(fact)}.")
        screen.line(f"To size it for {', '.join(fact.forecast.funds)} while it is fresh: {common.suggest('monitor')}")

    made = fact.forecast
    emit(
        common,
        estimate,
        show,
        version=made.version,
        at=made.at,
        touch=made.touch,
        funds=made.funds,
        unscored=fact.unscored or None,
    )


def mcp(
    *,
    playbook: Annotated[str, Parameter(help="The name under which the agent's forecasts are scored.")] = "agent",
    fund: Annotated[str | None, Parameter(help="The fund that may act on them (research).")] = None,
    common: Common = DEFAULTS,
) -> None:
    """Serve the research tools to your own agent, over MCP on standard input and output."""
    import asyncio

    from oddsmith.mcp.server import serve

    with common.runtime() as runtime:
        asyncio.run(serve(runtime, fund, playbook))
