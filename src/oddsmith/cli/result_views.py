"""File scores, reports and lineage as text."""

from collections.abc import Sequence
from pathlib import Path

from rich.text import Text

from oddsmith.cli.output import Cell, Screen, gain
from oddsmith.domain.money import dollars, plain
from oddsmith.reports.results.file_scores import UNVERIFIED, FileForecaster, FileScores
from oddsmith.reports.results.lineage import Lineage, Stint
from oddsmith.reports.results.summary import Results
from oddsmith.reports.results.words import briers, factor, interval, percent, short, spaced, tell_outlook

_MOST_SHOWN = 200
_STATUS_STYLES = {"promoted": "green", "frozen": "red", UNVERIFIED: "yellow"}
_STINT = ("fund", ">NAV from", ">to", ">return", ">fills", ">fees", ">profit")


def show_file_scores(screen: Screen, scores: FileScores) -> None:
    shown = scores.forecasters[:_MOST_SHOWN]
    screen.heading("Against the market")
    screen.table(
        ("~forecaster", ">settled", ">Brier/market", ">advantage, 95%", ">without its best"),
        [
            (
                each.name,
                f"{each.settled_forecasts:,}/{each.forecasts:,}",
                briers(each),
                interval(each.interval),
                briers(each.without_best),
            )
            for each in shown
        ],
    )
    screen.line("A lower Brier score is better. The advantage is the market's less the forecaster's.", "dim")
    screen.heading(f"Standing, after fees at a rate of {plain(scores.fee_rate)}")
    screen.table(
        ("~forecaster", ">events", ">evidence", ">trust", "status", "verdict, in more events"), map(_standing, shown)
    )
    screen.line("Evidence is what a bettor following it would have multiplied its money by.", "dim")
    if len(scores.forecasters) > len(shown):
        screen.line(f"and {len(scores.forecasters) - len(shown):,} more forecasters; --json lists them all", "dim")
    screen.line()
    left_out = ", ".join(f"{count:,} {spaced(reason)}" for reason, count in scores.left_out.items())
    screen.line(f"Rows: {scores.rows:,}. Left out: {left_out or 'none'}.")
    for text in scores.assumptions:
        screen.line(text, "yellow")


def show_report(screen: Screen, results: Results, files: Sequence[Path]) -> None:
    rows: list[tuple[Cell, ...]] = [
        (
            fund.id,
            fund.mode,
            dollars(got.equity),
            gain(got.net_profit, dollars(got.net_profit)),
            percent(got.net_return),
            f"{got.max_drawdown:.2%}",
            f"{fund.fills:,}",
        )
        for fund in results.funds
        if (got := fund.returns)
    ]
    if rows:
        screen.heading("Funds, net of fees and model cost")
        screen.table(("fund", "mode", ">equity", ">net", ">return", ">drawdown", ">fills"), rows)
    else:
        screen.line("No fund has run yet. `oddsmith run` starts the paper funds.")
    if index := results.benchmark:
        whole = index.whole_file
        screen.line(
            f"{index.name}, {whole.start:%Y-%m-%d} to {whole.end:%Y-%m-%d}: {percent(whole.total_return)}, "
            f"with a drawdown of {whole.max_drawdown:.2%}"
        )
        if missed := [each.id for each in results.funds if each.returns and each.returns.benchmark_return is None]:
            screen.line(f"Its dates do not cover those of {', '.join(missed)}, so they are not compared.", "yellow")
    screen.heading("Written")
    for path in files:
        screen.line(f"  {path}")
    screen.line(f"Ledger: {results.provenance.entries:,} entries, head {results.provenance.head}", "dim")


def show_lineage(screen: Screen, lineage: Lineage) -> None:
    if not (lineage.code or lineage.playbooks):
        screen.line("No fund has run yet. `oddsmith run` starts the paper funds.")
        return
    screen.heading("By version of the code")
    screen.table(
        ("engine", "commit", "since", *_STINT),
        [
            (each.engine, short(each.commit), f"{each.since:%Y-%m-%d}", *_stint(stint))
            for each in lineage.code
            for stint in each.funds
        ],
    )
    screen.heading("By version of each playbook")
    screen.table(
        ("~version", "since", ">forecasts", ">Brier/market", ">evidence", "status", ">model cost"),
        [
            (
                each.version,
                f"{each.since:%Y-%m-%d}",
                f"{each.forecasts:,}",
                briers(each.accuracy),
                factor(each.evidence),
                each.status if each.current else "replaced",
                dollars(each.model_cost),
            )
            for each in lineage.playbooks
        ],
    )
    if rows := [(each.version, *_stint(stint)) for each in lineage.playbooks for stint in each.funds]:
        screen.line()
        screen.table(("~version", *_STINT), rows)
    screen.line("NAV is the whole fund's, from 1, net of model cost. Profit is after fees.", "dim")
    screen.line(f"Ledger head {lineage.head}", "dim")


def _standing(each: FileForecaster) -> tuple[Cell, ...]:
    ahead = tell_outlook(each.outlook, each.settled_events)
    events, status = f"{each.settled_events:,}/{each.events:,}", Text(each.status, _STATUS_STYLES.get(each.status, ""))
    return each.name, events, factor(each.evidence), f"{each.trust:.2f}", status, ahead


def _stint(stint: Stint) -> tuple[Cell, ...]:
    navs = (f"{stint.nav_start:.4f}", f"{stint.nav_end:.4f}", percent(stint.net_return))
    return stint.fund, *navs, f"{stint.fills:,}", dollars(stint.fees), gain(stint.profit, dollars(stint.profit))
