"""`run --sandbox`: living through simulated days."""

from contextlib import nullcontext

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from oddsmith.cli.fund_views import show_funds, show_funnel, show_head, show_scores
from oddsmith.cli.options import Common
from oddsmith.cli.output import Screen, asking, emit, warn_of_venues
from oddsmith.reports.funnel import funnel
from oddsmith.reports.score import scores
from oddsmith.reports.status import status
from oddsmith.sandbox.forecasters import skill_under
from oddsmith.sandbox.rehearsal import live_through, stored_seed


def rehearse(common: Common, days: int, seed: int | None, fund: str | None, venue: str | None, confirm: bool) -> None:
    with common.runtime(seed=seed) as runtime:
        columns = ("Simulating days", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
        with (
            Progress(*columns, console=Console(stderr=True), disable=confirm) as progress,
            asking(runtime) if confirm else nullcontext(),
        ):
            task = progress.add_task("", total=days)
            cycles = runtime.run(live_through(runtime, days, fund, venue, lambda: progress.advance(task)))
        after, standing = status(runtime, fund, venue), scores(runtime, fund)
        work = funnel(runtime, fund, venue, [each.key for each in cycles])

    def skill(playbook: str) -> str:
        found = runtime.playbook(playbook)
        return skill_under(found.spec.model, found.text) if found.spec.model else "-"

    def show(screen: Screen) -> None:
        screen.line(f"{days} more simulated days of seed {stored_seed(runtime.home)}.")
        show_funds(screen, after)
        show_scores(screen, standing, skill)
        screen.line("The engine is not told the skill: it finds out.", "dim")
        show_funnel(screen, work, examples=False)
        held = next((position.market for each in after.funds for position in each.positions), None)
        suggestions = {
            "status": "the open positions",
            **({f"why {held}": "one market's story"} if held else {}),
            "scan": "the markets worth a look",
            "dashboard": "all of this in a browser",
            "run --days 60": "go on",
        }
        screen.heading("Try next")
        for command, purpose in suggestions.items():
            screen.line(f"  {common.suggest(command)}  # {purpose}")
        screen.line("  oddsmith run  # paper trading on the real markets; needs no key")
        screen.line()
        show_head(screen, after)

    failures = {name: why for each in cycles for name, why in each.failures.items()}
    emit(common, after, show, days=days, forecasters=standing.forecasters, reasons=work.reasons, venues_down=failures)
    warn_of_venues(failures)
