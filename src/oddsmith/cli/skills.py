"""Commands for skills."""

from typing import Annotated

from cyclopts import App, Parameter

from oddsmith.cli.options import DEFAULTS, Common
from oddsmith.errors import InputError

SkillName = Annotated[str, Parameter(help="As `skills` lists it.")]

skills = App(name="skills", help="List, show, approve or retire skills.")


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


def _show_skills(common: Common, name: str | None) -> None:
    from oddsmith.cli.expert_views import show_skills
    from oddsmith.cli.output import emit
    from oddsmith.reports.experts import skills

    with common.runtime() as runtime:
        found = [each for each in skills(runtime) if name in (None, each.name)]
    if name and not found:
        raise InputError(f"there is no skill {name}; `oddsmith skills` lists them")
    emit(common, {"skills": found}, lambda screen: show_skills(screen, found, whole=bool(name)))
