"""Commands that measure forecasters and funds."""

from typing import Annotated

from cyclopts import Parameter

from oddsmith.cli.options import DEFAULTS, Common, Flag


def score(
    *,
    fund: Annotated[str | None, Parameter(help="Only this fund's playbooks.")] = None,
    versions: Annotated[Flag, Parameter(help="Include earlier versions.")] = False,
    common: Common = DEFAULTS,
) -> None:
    """Each playbook's standing: has it beaten the market?"""
    from oddsmith.cli.fund_views import show_earnings, show_scores
    from oddsmith.cli.output import Screen, emit
    from oddsmith.reports.score import scores

    with common.runtime() as runtime:
        found = scores(runtime, fund, every_version=versions)

    def show(screen: Screen) -> None:
        show_scores(screen, found, versions=versions)
        show_earnings(screen, found, versions=versions)
        screen.line()
        screen.line(f"Ledger head {found.head}", "dim")

    emit(common, found, show)


COMMANDS = (score,)
