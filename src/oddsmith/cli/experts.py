"""Commands for experts, skills and advice."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter, validators

from oddsmith.cli.options import DEFAULTS, Common, Flag, FundName, MarketName, VenueName, expanded, venue_or_all
from oddsmith.errors import InputError
from oddsmith.text import clean

if TYPE_CHECKING:
    from oddsmith.cli.output import Screen
    from oddsmith.engine.cycle import Cycled
    from oddsmith.engine.experts import Experts

Markets = Annotated[str, Parameter(help="One or more, such as kalshi:TICKER.", required=True)]
SkillName = Annotated[str, Parameter(help="As `skills` lists it.")]
_MOST_OPTIONS, _MOST_WORDING, _MOST_CONTEXT = 12, 2000, 60_000

watch = App(name="watch", help="Give markets a standing expert.")
skills = App(name="skills", help="List, show, approve or retire skills.")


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


@skills.default
@skills.command(name="list")
def list_skills(*, common: Common = DEFAULTS) -> None:
    """Every skill, with the scores of matching forecasts before and after it."""
    _show_skills(common, None)


@skills.command(name="show")
def show_skill(name: SkillName, /, *, common: Common = DEFAULTS) -> None:
    """A skill's text and scores."""
    _show_skills(common, name)


@skills.command
def approve(name: SkillName, /, *, common: Common = DEFAULTS) -> None:
    """Let account funds use a skill, or bring a retired one back. Read it first."""
    from oddsmith.engine.skills import change_status

    with common.runtime() as runtime:
        change_status(runtime, name, "approved")
    _show_skills(common, name)


@skills.command
def retire(name: SkillName, /, *, common: Common = DEFAULTS) -> None:
    """Stop using a skill."""
    from oddsmith.engine.skills import change_status

    with common.runtime() as runtime:
        change_status(runtime, name, "retired")
    _show_skills(common, None)


def advise(
    question: Annotated[str, Parameter(help="The decision, in quotes.")],
    /,
    *,
    option: Annotated[list[str], Parameter(help="A choice; give two or more.", negative="")],
    context: Annotated[Path | None, Parameter(help="A text file of what the adviser should know.")] = None,
    no_markets: Annotated[Flag, Parameter(help="Do not look for related markets.")] = False,
    venue: VenueName = None,
    common: Common = DEFAULTS,
) -> None:
    """Research a decision about capital, and recommend an option. It never trades."""
    from oddsmith.cli.output import emit, warn_of_venues, working
    from oddsmith.config.files import read_text

    question, *options = (" ".join(clean(each).split()) for each in (question, *option))
    if not all(0 < len(each) <= _MOST_WORDING for each in (question, *options)):
        raise InputError(f"the question and each --option must be 1 to {_MOST_WORDING:,} characters")
    if not 2 <= len({each.casefold() for each in options}) == len(options) <= _MOST_OPTIONS:
        raise InputError(f"give 2 to {_MOST_OPTIONS} different options, each with --option")
    if len(known := read_text(expanded(context)) if context else "") > _MOST_CONTEXT:
        raise InputError(f"{context} is longer than {_MOST_CONTEXT:,} characters")

    from oddsmith.engine.advice import advise
    from oddsmith.reports.advice import markdown
    from oddsmith.reports.scan import venues_to_scan

    with common.runtime() as runtime, working(runtime):
        venues = [] if no_markets else venues_to_scan(runtime, None, venue_or_all(venue))
        failures = runtime.venues.failures
        advice = runtime.run(advise(runtime, question, options, known, venues))

    def show(screen: "Screen") -> None:
        for line in markdown(advice):
            screen.line(line)

    emit(common, advice, show)
    warn_of_venues(failures)


def _named(markets: "tuple[str, ...] | list[str]") -> list[str]:
    from oddsmith.venues.protocol import market_id

    return list(dict.fromkeys(map(market_id, markets)))


def _show_skills(common: Common, name: str | None) -> None:
    from oddsmith.cli.expert_views import show_skills
    from oddsmith.cli.output import emit
    from oddsmith.reports.experts import skills

    with common.runtime() as runtime:
        found = [each for each in skills(runtime) if name in (None, each.name)]
    if name and not found:
        raise InputError(f"there is no skill {name}; `oddsmith skills` lists them")
    emit(common, {"skills": found}, lambda screen: show_skills(screen, found, whole=bool(name)))
