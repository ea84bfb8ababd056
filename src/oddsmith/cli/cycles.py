"""Commands that run one cycle."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter, validators

from oddsmith.cli.options import DEFAULTS, Common, Flag, FundName, VenueName, venue_or_all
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
        from oddsmith.cli.rehearsal import rehearse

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
    from oddsmith.domain.forecasts import search_failures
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
    if said := search_failures(each.detail for each in work.refusals):
        Screen(stderr=True).line(f"Search failed, so forecasts had no sources to buy on: {said[-1]}", "yellow")
    if done.blind:
        raise OddsmithError("no venue could be read")
    if done.stops:
        raise SafetyError("; ".join(f"{name}: {why}" for name, why in done.stops.items()))
