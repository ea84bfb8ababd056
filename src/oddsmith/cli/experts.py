"""Commands for experts."""

from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter, validators

from oddsmith.cli.options import DEFAULTS, Common, FundName, MarketName
from oddsmith.errors import InputError

if TYPE_CHECKING:
    from oddsmith.engine.cycle import Cycled
    from oddsmith.engine.experts import Experts

Markets = Annotated[str, Parameter(help="One or more, such as kalshi:TICKER.", required=True)]

watch = App(name="watch", help="Give markets a standing expert.")


@watch.command
def add(
    *markets: Markets,
    fund: Annotated[str | None, Parameter(help="The fund that may act on them (research).")] = None,
    common: Common = DEFAULTS,
) -> None:
    """Assign markets. Their experts think in each `run`, and all the time under `start` or `watch run`."""
    from oddsmith.engine.assignments import assign

    with common.runtime() as runtime:
        runtime.run(assign(runtime, _named(markets), fund))
    list_experts(fund=fund, common=common)


@watch.command
def remove(*markets: Markets, fund: FundName = None, common: Common = DEFAULTS) -> None:
    """Stop watching markets. What is held stays."""
    from oddsmith.engine.assignments import unassign

    with common.runtime() as runtime:
        unassign(runtime, _named(markets), fund)
    list_experts(fund=fund, common=common)


@watch.default
@watch.command(name="list")
def list_experts(*, fund: FundName = None, common: Common = DEFAULTS) -> None:
    """The watched markets, and what their experts think."""
    from oddsmith.cli.expert_views import show_experts
    from oddsmith.cli.output import emit
    from oddsmith.reports.experts import experts

    with common.runtime() as runtime:
        found = experts(runtime, fund)
    emit(common, {"experts": found}, lambda screen: show_experts(screen, found, common))


@watch.command(name="show")
def show_expert(market: MarketName, /, *, fund: FundName = None, common: Common = DEFAULTS) -> None:
    """An expert's brief, notes, forecasts and trades."""
    from oddsmith.cli.expert_views import show_brief
    from oddsmith.cli.output import emit
    from oddsmith.reports.experts import experts
    from oddsmith.reports.story import story

    [name] = _named([market])
    with common.runtime() as runtime:
        found, told = experts(runtime, fund, name), story(runtime, name, fund)
    if not found:
        raise InputError(f"{name} has never been watched")
    emit(
        common, {"experts": found}, lambda screen: show_brief(screen, found, told), steps=told.steps, rounds=told.rounds
    )


@watch.command(name="run")
def keep_watch(
    *,
    ticks: Annotated[
        int | None,
        Parameter(help="Stop after this many (never; 40 with --sandbox).", validator=validators.Number(gte=1)),
    ] = None,
    seconds: Annotated[
        int | None, Parameter(help="Between ticks (90).", validator=validators.Number(gte=1, lte=86_400))
    ] = None,
    fund: FundName = None,
    common: Common = DEFAULTS,
) -> None:
    """Keep the experts on their tick, and trade on what they conclude."""
    from oddsmith.cli.output import Screen, warn_of_venues, working
    from oddsmith.cli.signals import until_signalled
    from oddsmith.engine.vigil import Vigil
    from oddsmith.reports.cycle import leave_report

    def on_cycle(done: "Cycled") -> None:
        leave_report(runtime, done)
        warn_of_venues(done.failures)

    def warn(text: str) -> None:
        Screen(stderr=True).line(f"{runtime.clock.now():%H:%M:%S} UTC: {text}", "red")

    def on_tick(experts: "Experts") -> None:
        runtime.progress(
            f"{runtime.clock.now():%H:%M:%S} UTC: {experts.seats} experts, {experts.woken} forecasts so far"
        )

    with common.runtime() as runtime, working(runtime):
        vigil = Vigil(runtime, fund, on_cycle, on_tick, warn)
        runtime.run(until_signalled(vigil.keep(ticks or (40 if common.sandbox else None), seconds), vigil.stopping))
    list_experts(fund=fund, common=common)


def _named(markets: "tuple[str, ...] | list[str]") -> list[str]:
    from oddsmith.venues.protocol import market_id

    return list(dict.fromkeys(map(market_id, markets)))
