"""Commands for the review and for experiments."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter

from oddsmith.cli.options import DEFAULTS, Common, Flag, expanded
from oddsmith.errors import InputError, OddsmithError
from oddsmith.text import clean

if TYPE_CHECKING:
    from oddsmith.cli.output import Screen
    from oddsmith.engine.runtime import Runtime
    from oddsmith.ledger.entries import Reviewed
    from oddsmith.reports.experiments import ExperimentRow

ExperimentName = Annotated[str, Parameter(help="As `experiment` lists it.")]

experiment = App(name="experiment", help="Start, compare, stop or adopt experiments.")


def review(
    *,
    last: Annotated[Flag, Parameter(help="Show the latest review, and make no new one.")] = False,
    common: Common = DEFAULTS,
) -> None:
    """Have a model read the record, write a post-mortem and propose experiments."""
    from oddsmith.cli.output import emit, working
    from oddsmith.ledger.views import REVIEWS

    with common.runtime() as runtime:
        if not last:
            with working(runtime):
                runtime.run(_review(runtime))
        with runtime.ledger.read() as reading:
            if (found := reading.find(REVIEWS, "")) is None:
                raise InputError("there has been no review yet")

    def show(screen: "Screen") -> None:
        screen.heading(f"Review of {found.at:%Y-%m-%d}")
        screen.line(found.review.post_mortem)
        screen.heading("Proposals")
        screen.line("\n".join(found.review.proposals) or "None.")

    emit(common, {"post_mortem": found.review.post_mortem, "proposals": found.review.proposals, "at": found.at}, show)


@experiment.default
@experiment.command(name="list")
def list_experiments(*, common: Common = DEFAULTS) -> None:
    """Every experiment, and how it stands against its parent."""
    _show(common, None)


@experiment.command
def compare(name: ExperimentName, /, *, common: Common = DEFAULTS) -> None:
    """An experiment and its parent, head to head on the markets that both forecast."""
    _show(common, name)


@experiment.command
def start(
    parent: Annotated[str, Parameter(help="The playbook to vary.")],
    /,
    *,
    model: Annotated[str | None, Parameter(help="Another model.")] = None,
    show_price: Annotated[bool | None, Parameter(help="Whether it sees the price.", negative="--hide-price")] = None,
    runs: Annotated[int | None, Parameter(help="The size of its ensemble.")] = None,
    prompt: Annotated[Path | None, Parameter(help="A file with another prompt.")] = None,
    reason: Annotated[str, Parameter(help="Kept in the ledger.", show_default=False)] = "",
    common: Common = DEFAULTS,
) -> None:
    """Try a changed copy of a playbook on paper, on the same markets."""
    from oddsmith.config.files import read_text
    from oddsmith.engine import experiments

    text = read_text(expanded(prompt)) if prompt else None
    with common.runtime() as runtime:
        if model is not None:
            from oddsmith.engine.desk import desk_of

            if not (model := clean(model).strip()) or runtime.model(parent, model) != model:
                raise InputError("--model needs LLM_PROVIDER to be set, or in the sandbox a model such as sim-strong")
            desk_of(runtime, [model])
        given = {"model": model, f"{runtime.playbook(parent).spec.method}.show_price": show_price, "solo.runs": runs}
        settings = {key: value for key, value in given.items() if value is not None}
        name = experiments.start(runtime, experiments.Change(parent, settings, text, clean(reason), "operator"))
    _show(common, name)


@experiment.command
def stop(name: ExperimentName, /, *, common: Common = DEFAULTS) -> None:
    """End an experiment, and put its parent back wherever it replaced it."""
    from oddsmith.engine import experiments

    with common.runtime() as runtime:
        experiments.stop(runtime, name)
    _show(common, name)


@experiment.command
def adopt(
    name: ExperimentName,
    /,
    *,
    fund: Annotated[str, Parameter(help="The fund that is to run it.")],
    common: Common = DEFAULTS,
) -> None:
    """Have a fund run an experiment in place of its parent, or go back to the parent."""
    from oddsmith.cli.output import emit
    from oddsmith.engine import experiments

    with common.runtime() as runtime:
        experiments.adopt(runtime, name, fund)
    emit(common, {"fund": fund, "playbook": name}, lambda screen: screen.line(f"{fund} now runs {name}."))


async def _review(runtime: "Runtime") -> "Reviewed":
    from oddsmith.engine import review
    from oddsmith.engine.desk import desk_of
    from oddsmith.ledger.outcomes import outcomes
    from oddsmith.research.spending import ResearchError

    if not (model := runtime.model(review.NAME, None)):
        raise InputError("a review needs a model: set LLM_PROVIDER, LLM_MODEL and LLM_API_KEY")
    with runtime.ledger.read() as reading:
        if next(outcomes(reading), None) is None:
            raise InputError("no forecast has settled yet, so there is nothing to review")
    try:
        return await review.review(runtime, desk_of(runtime, [model]))
    except ResearchError as error:
        raise OddsmithError(f"there was no review: {error}") from None


def _show(common: Common, name: str | None) -> None:
    from oddsmith.cli.output import emit
    from oddsmith.reports.experiments import experiments

    with common.runtime() as runtime:
        found = experiments(runtime, name)

    def show(screen: "Screen") -> None:
        if not found:
            return screen.line(
                f"There is no experiment. To start one: {common.suggest('experiment start PLAYBOOK --runs 3')}"
            )
        screen.table(("experiment", "state", ">events", ">evidence", ">shared", ">lead", "~change"), map(_cells, found))
        screen.line("The lead is over its parent, in Brier score against the mid, with its standard error.", "dim")
        for each in found if name else ():
            if (shared := each.shared) and shared.events:
                screen.line(
                    f"Brier {shared.child.brier}; {each.parent} {shared.parent.brier}; mid {shared.child.market_brier}"
                )
            screen.line("\n".join(filter(None, (each.detail, each.reason, *each.prompt_difference))))
        return None

    emit(common, {"experiments": found}, show)


def _cells(row: "ExperimentRow") -> tuple[str, ...]:
    shared = row.shared
    lead = f"{shared.lead:+.4f} ± {shared.standard_error:.4f}" if shared and shared.standard_error is not None else "-"
    return (
        row.name,
        row.state,
        str(row.settled_events),
        f"{row.evidence:.3g}",
        str(shared.events) if shared else "-",
        lead,
        row.change,
    )
