"""Commands that make the funds do something."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter, validators

from oddsmith.cli.options import (
    DEFAULTS,
    Common,
    Flag,
    FundName,
    MarketName,
    VenueName,
    number,
    optional_number,
    venue_or_all,
)
from oddsmith.errors import InputError, OddsmithError, SafetyError

if TYPE_CHECKING:
    from oddsmith.engine.runtime import Runtime
    from oddsmith.ledger.entries import CycleKind

CycleKey = Annotated[str | None, Parameter(help="Name the cycle, so that repeating a finished one does nothing.")]
Confirm = Annotated[Flag, Parameter(help="Ask before each live order.")]


def run(
    *,
    fund: FundName = None,
    venue: VenueName = None,
    key: CycleKey = None,
    days: Annotated[
        int | None,
        Parameter(help="With --sandbox: days to simulate (30).", validator=validators.Number(gte=1, lte=3650)),
    ] = None,
    seed: Annotated[int | None, Parameter(help="With --sandbox: forget its history and start this world.")] = None,
    confirm: Confirm = False,
    common: Common = DEFAULTS,
) -> None:
    """One cycle of each fund: settle, scan, research, size and trade."""
    if not common.sandbox:
        if days is not None or seed is not None:
            raise InputError("--days and --seed need --sandbox")
        _cycle(common, "run", fund, venue, key, confirm)
    elif key:
        raise InputError("--key names one cycle, and `run --sandbox` runs many")
    else:
        from oddsmith.cli.demo import rehearse

        rehearse(common, days or 30, seed, fund, venue_or_all(venue), confirm)


def monitor(
    *,
    fund: FundName = None,
    venue: VenueName = None,
    key: CycleKey = None,
    confirm: Confirm = False,
    common: Common = DEFAULTS,
) -> None:
    """With no model: mark, exit, settle and score, run code playbooks, and size fresh forecasts."""
    _cycle(common, "monitor", fund, venue, key, confirm)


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
    from oddsmith.cli.output import Screen, clean, emit
    from oddsmith.domain.forecasts import Estimate
    from oddsmith.engine.forecasts import submit_own
    from oddsmith.reports.story import tell_forecast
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


def sandbox(
    *,
    port: Annotated[int, Parameter(help="On 127.0.0.1.", validator=validators.Number(gte=1, lte=65535))] = 8470,
    seed: Annotated[int, Parameter(help="Which world.")] = 1,
    common: Common = DEFAULTS,
) -> None:
    """Serve the simulated venues, models and search on loopback, in real time."""
    from oddsmith.cli.demo import serve

    serve(common, port, seed)


@contextmanager
def _alerting(runtime: "Runtime") -> Iterator[None]:
    """Send the news once the trading is over, however that ends. Nothing here changes the exit code."""
    if not runtime.environment.alert_urls:
        yield
        return
    from oddsmith.cli.output import Screen
    from oddsmith.engine.jobs import describe
    from oddsmith.service.alerts import Alerts

    def guarded(step: Callable[[], list[str] | None]) -> None:
        try:
            problems = step()
        except Exception as error:
            problems = [describe(error)]
        for problem in problems or ():
            Screen(stderr=True).line(f"Alerts: {problem}", "yellow")

    alerts = Alerts(runtime)
    guarded(alerts.begin)
    try:
        yield
    finally:
        guarded(lambda: runtime.run(alerts.deliver()))


def _cycle(
    common: Common, kind: "CycleKind", fund: str | None, venue: str | None, key: str | None, confirm: bool
) -> None:
    from oddsmith.cli.fund_views import show_status
    from oddsmith.cli.output import Screen, asking, emit, warn_of_venues, working
    from oddsmith.domain.refusals import Reason
    from oddsmith.engine.cycle import cycle
    from oddsmith.reports.cycle import leave_report
    from oddsmith.reports.funnel import funnel
    from oddsmith.reports.status import status

    venue = venue_or_all(venue)
    if key is not None and not (0 < len(key) <= 200 and key.isprintable()):
        raise InputError("--key must be 1 to 200 printable characters")
    with common.runtime() as runtime, _alerting(runtime):
        with asking(runtime) if confirm else working(runtime):
            done = runtime.run(cycle(runtime, kind, fund=fund, venue=venue, key=key))
        report = None if done.repeated else str(leave_report(runtime, done))
        after, work = status(runtime, fund, venue), funnel(runtime, fund, venue, [done.key])

    def show(screen: Screen) -> None:
        counts = f"forecasts {work.forecasts}, orders {work.orders}, refusals {len(work.refusals)}"
        screen.line(f"Cycle {done.key} was already done." if done.repeated else f"Cycle {done.key}: {counts}.")
        show_status(screen, after)
        if work.refusals:
            screen.line(f"To see the refusals: {common.suggest('why')}", "dim")
        if report:
            screen.line(f"Report: {report}", "dim")

    emit(
        common,
        after,
        show,
        cycle=done.key,
        repeated=done.repeated,
        venues_down=done.failures,
        stops=done.stops,
        report=report,
    )
    warn_of_venues(done.failures)
    if failed := [each for each in work.refusals if each.reason is Reason.FORECAST_FAILED]:
        Screen(stderr=True).line(f"{len(failed)} forecasts failed. The last: {failed[-1].detail}", "yellow")
    if done.blind:
        raise OddsmithError("no venue could be read")
    if done.stops:
        raise SafetyError("; ".join(f"{name}: {why}" for name, why in done.stops.items()))
