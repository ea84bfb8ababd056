"""The command that advises on a decision."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from oddsmith.cli.options import DEFAULTS, Common, Flag, VenueName, expanded, venue_or_all
from oddsmith.errors import InputError
from oddsmith.text import clean

if TYPE_CHECKING:
    from oddsmith.cli.output import Screen

_MOST_OPTIONS, _MOST_WORDING, _MOST_CONTEXT = 12, 2000, 60_000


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
