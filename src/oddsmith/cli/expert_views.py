"""Experts and skills as text."""

from oddsmith.cli.market_views import show_story
from oddsmith.cli.options import Common
from oddsmith.cli.output import Screen
from oddsmith.domain.money import plain
from oddsmith.engine.hindsight import Briers
from oddsmith.reports.experts import ExpertRow, SkillRow
from oddsmith.reports.story import Story


def show_experts(screen: Screen, experts: list[ExpertRow], common: Common) -> None:
    if not experts:
        screen.line(f"No market is watched. To assign one: {common.suggest('watch add MARKET')}")
        return
    rows = [
        (
            each.fund,
            each.market,
            each.state,
            *((plain(view.probability), view.advice, f"{view.at:%m-%d %H:%M}") if (view := each.view) else ("-",) * 3),
            each.question or "",
        )
        for each in experts
    ]
    screen.table(("fund", "market", "state", ">YES", "advice", "UTC", "~question"), rows)
    screen.line(f"To keep them on their tick: {common.suggest('watch run')}", "dim")


def show_brief(screen: Screen, experts: list[ExpertRow], story: Story) -> None:
    for each in experts:
        screen.heading(f"{each.playbook} for {each.fund}: {each.state}")
        if view := each.view:
            screen.line(f"{view.at:%Y-%m-%d %H:%M} UTC: YES {plain(view.probability)}; {view.advice}\n\n{view.brief}\n")
        facts: list[tuple[str, str]] = []
        if rules := each.resolution:
            facts += [("criteria", rules.criteria), ("source", rules.source), ("deadline", rules.deadline)]
            facts += [("ambiguity", text) for text in rules.ambiguities] + [
                ("edge case", text) for text in rules.edge_cases
            ]
        if base := each.base_rate:
            facts.append(
                ("base rate", f"{'none' if base.rate is None else f'{base.rate:.0%}'} for {base.reference_class}")
            )
            facts += [("case", text) for text in base.cases]
        screen.table(("", "~"), facts + [(f"{note.at:%Y-%m-%d %H:%M}", note.text) for note in each.notes])
    show_story(screen, story)


def show_skills(screen: Screen, skills: list[SkillRow], *, whole: bool) -> None:
    def scored(found: Briers) -> str:
        return f"{found.brier:.3f}/{found.market_brier:.3f} ({found.forecasts})" if found.forecasts else "-"

    rows = [
        (each.name, each.kind, each.origin, each.status, scored(each.before), scored(each.after)) for each in skills
    ]
    screen.table(("skill", "kind", "origin", "status", ">before", ">after"), rows)
    screen.line("Scores are Brier/mid (forecasts), on matching markets without it and with it.", "dim")
    screen.line("An active skill serves paper funds, and an approved one accounts too.", "dim")
    for each in skills if whole else ():
        screen.line(f"\n{each.text}\n{each.detail}")
