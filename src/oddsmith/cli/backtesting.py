"""Replaying the past."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter, validators

from oddsmith.cli.options import DEFAULTS, Common, Flag, FundName, NamedPath, expanded, number
from oddsmith.cli.results import Dates, Overwrite, destinations
from oddsmith.errors import InputError

if TYPE_CHECKING:
    from oddsmith.backtest.results import Backtest, Period
    from oddsmith.cli.output import Cell, Screen

_SET = "KEY=VALUE, such as assume.depth=500. Several values are swept: limits.kelly_fraction=0.25,0.5."


def backtest(
    file: Annotated[Path | None, Parameter(help="A CSV file of quotes, in place of the tape.")] = None,
    /,
    *,
    playbook: Annotated[
        list[str] | None, Parameter(negative="", help="A name or a folder, run in a fund of its own.")
    ] = None,
    forecasts: Annotated[NamedPath, Parameter(help="A CSV file of forecasts; each forecaster gets a fund.")] = None,
    changes: Annotated[list[str] | None, Parameter(name="--set", negative="", help=_SET)] = None,
    held_out: Annotated[str, Parameter(help="The later share of the time, which is reported apart.")] = "0.3",
    jobs: Annotated[
        int | None, Parameter(help="Processes for a sweep (all cores).", validator=validators.Number(gte=1))
    ] = None,
    out: Annotated[NamedPath, Parameter(help="The report's folder, in place of results/backtest in the home.")] = None,
    no_report: Annotated[Flag, Parameter(help="Only print the figures.")] = False,
    dates: Dates = None,
    fund: FundName = None,
    overwrite: Overwrite = False,
    common: Common = DEFAULTS,
) -> None:
    """Replay the tape, or a file of quotes, through the same rules as a real run. It contacts nothing."""
    from oddsmith.backtest import results
    from oddsmith.backtest.plan import plan_for
    from oddsmith.cli.output import emit, working

    sweep, share = dict(map(_change, changes or ())), float(number("--held-out", held_out))
    file, forecasts = file and expanded(file), forecasts and expanded(forecasts)
    places = destinations(common, overwrite, file, forecasts)
    folder = expanded(out) if out else places.default / "backtest"
    if not no_report:
        from oddsmith.reports.results import publish

        publish.check(places, folder, folder / "extract.json")
    with common.runtime() as runtime, working(runtime):
        plan = plan_for(runtime, file, playbook or (), forecasts, dates, fund)
        outcome = results.backtest(plan, sweep, held_out=share, jobs=jobs, tell=runtime.progress)
        runtime.progress("Writing the report")
        files = [] if no_report else publish.write(outcome.extract, folder, folder / "extract.json")[1]
    page = next((each for each in files if each.suffix == ".html"), None)
    emit(common, outcome.backtest, lambda screen: _show(screen, outcome.backtest, page), files=list(map(str, files)))


def _change(text: str) -> tuple[str, list[Any]]:
    import tomllib
    from decimal import Decimal

    key, equals, values = text.partition("=")
    if not equals:
        raise InputError(f"--set takes KEY=VALUE, not {text!r}")
    try:
        return key.strip(), tomllib.loads(f"values = [{values}]", parse_float=Decimal)["values"]
    except (ValueError, ArithmeticError, RecursionError):
        raise InputError(
            f'--set {key}: write each value as in the settings file, such as 0.5, true or "text"'
        ) from None


def _show(screen: "Screen", found: "Backtest", page: Path | None) -> None:
    from oddsmith.cli.output import gain
    from oddsmith.domain.money import dollars

    quotes = f"{found.quotes:,} quote{'s' * (found.quotes != 1)}"
    screen.line(f"BACKTEST of {quotes}, {found.start:%Y-%m-%d %H:%M} to {found.end:%Y-%m-%d %H:%M} UTC.")
    later = (f">from {found.held_out_from:%Y-%m-%d}", ">fills") if found.held_out_from else ()
    if found.trials:
        screen.heading("Ranked on the earlier period alone. Only the held-out one is a fair test of the choice")
        rows = [
            (
                _settings(trial.settings) if fund is trial.funds[0] else "",
                fund.id,
                *_period(fund.earlier),
                *_period(fund.held_out),
            )
            for trial in found.trials
            for fund in trial.funds
            if fund.fills or fund is trial.funds[0]
        ]
        screen.table(("~settings", "fund", ">earlier", ">fills", *later), rows)
    screen.heading(f"Funds, with {_settings(found.settings)}" if found.settings else "Funds")
    screen.table(
        (
            "~fund",
            ">equity",
            ">net profit",
            ">fees",
            ">drawdown",
            *((">earlier", ">fills", *later) if later else (">return", ">fills")),
        ),
        [
            (
                each.id,
                dollars(each.equity),
                gain(each.net_profit, dollars(each.net_profit)),
                dollars(each.fees),
                f"{each.max_drawdown:.1%}",
                *_period(each.earlier),
                *_period(each.held_out),
            )
            for each in found.funds
        ],
    )
    for each in found.funds:
        if each.positions:
            screen.line(
                f"{each.id}: positions that never settled count at their last marks: {len(each.positions):,}.", "yellow"
            )
        if each.halted:
            screen.line(f"{each.id} halted: {each.halt_reason}", "yellow")
        if not each.fills:
            reasons = ", ".join(f"{reason} {count:,}" for reason, count in list(each.refusals.items())[:3])
            why = f"{each.forecasts:,} forecasts; refused: {reasons}" if reasons else f"{each.forecasts:,} forecasts"
            screen.line(f"{each.id} did not trade ({why}).", "dim")
    if found.assumptions:
        screen.heading("Assumed")
        screen.table(
            ("", "~"),
            [("" if name == "listed" else f"assume.{name}", text) for name, text in found.assumptions.items()],
        )
    if found.left_out:
        screen.heading("Left out")
        screen.table((">", "~"), [(f"{count:,}", why) for why, count in found.left_out.items()])
    if page:
        screen.line()
        screen.line(f"Report: {page}", "dim")


def _period(period: "Period | None") -> "tuple[Cell, ...]":
    from decimal import Decimal

    from oddsmith.cli.output import gain

    return (gain(Decimal(period.net_return), f"{period.net_return:.2%}"), f"{period.fills:,}") if period else ()


def _settings(settings: dict[str, Any]) -> str:
    return ", ".join(
        f"{key}={str(value).lower() if isinstance(value, bool) else value}" for key, value in settings.items()
    )


COMMANDS = (backtest,)
