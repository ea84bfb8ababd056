"""Commands that measure forecasters and funds."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from oddsmith.cli.options import DEFAULTS, Common, Flag, FundName, NamedPath, expanded, number
from oddsmith.errors import InputError

if TYPE_CHECKING:
    from oddsmith.reports.results.destinations import Destinations
    from oddsmith.reports.results.extract import Extract

Dates = Annotated[
    Literal["day-first", "month-first"] | None, Parameter(help="How to read 01/02/2026, if the file leaves it open.")
]
Overwrite = Annotated[Flag, Parameter(help="Replace files that are already there.")]


def score(
    file: Annotated[Path | None, Parameter(help="A CSV file with probability, market_price and outcome.")] = None,
    /,
    *,
    fee_rate: Annotated[str | None, Parameter(help="For a file: fee = rate x price x (1 - price). 0.07.")] = None,
    dates: Dates = None,
    fund: Annotated[str | None, Parameter(help="Only this fund's playbooks.")] = None,
    versions: Annotated[Flag, Parameter(help="Include earlier versions.")] = False,
    common: Common = DEFAULTS,
) -> None:
    """Has each playbook, or each forecaster in a file, beaten the market?"""
    if file is None:
        _refuse("needs a FILE", {"--fee-rate": fee_rate, "--dates": dates})
        return _score_ledger(fund, versions, common)
    from oddsmith.cli.output import emit
    from oddsmith.cli.result_views import show_file_scores
    from oddsmith.reports.results.file_scores import FEE_RATE, score_forecasts
    from oddsmith.reports.results.forecast_file import read_forecasts

    _refuse("is for the ledger, not a FILE", {"--fund": fund, "--versions": versions})
    rate, rules = FEE_RATE if fee_rate is None else number("--fee-rate", fee_rate), common.settings().standing
    found = score_forecasts(read_forecasts(expanded(file), dates), fee_rate=rate, rules=rules)
    return emit(common, found, lambda screen: show_file_scores(screen, found))


def report(
    file: Annotated[Path | None, Parameter(help="With --extract, where to write it.")] = None,
    /,
    *,
    out: Annotated[NamedPath, Parameter(help="The folder to write to, in place of results/ in the home.")] = None,
    extract: Annotated[Flag, Parameter(help="Also write the numbers-only extract, which is safe to publish.")] = False,
    source: Annotated[Path | None, Parameter(name="--from", help="Rebuild from an extract, with no ledger.")] = None,
    benchmark: Annotated[Path | None, Parameter(help="A CSV file of dates and closes to compare with.")] = None,
    benchmark_name: Annotated[str, Parameter(help="What to call it.")] = "benchmark",
    dates: Dates = None,
    fund: FundName = None,
    overwrite: Overwrite = False,
    common: Common = DEFAULTS,
) -> None:
    """Write results.json, charts and one self-contained page."""
    import msgspec

    from oddsmith.cli.output import emit
    from oddsmith.cli.result_views import show_report
    from oddsmith.reports.results import publish
    from oddsmith.reports.results.benchmark_file import read_benchmark
    from oddsmith.reports.results.extract import read_extract

    _refuse("needs --extract; to choose the folder, use --out", {str(file): file and not extract})
    _refuse("cannot be used with --from", {"--fund": source and fund, "--extract": source and extract})
    if file and file.suffix.lower() != ".json":
        raise InputError(f"an extract's name must end in .json, unlike {file}")
    source, benchmark = source and expanded(source), benchmark and expanded(benchmark)
    places = destinations(common, overwrite, source, benchmark)
    folder = expanded(out) if out else places.default / "rebuilt" if source else places.default
    extract_at = (expanded(file) if file else folder / "extract.json") if extract else None
    publish.check(places, folder, extract_at)
    index = benchmark and read_benchmark(benchmark, benchmark_name, dates)
    found = read_extract(source) if source else _extract(common, fund)
    found = msgspec.structs.replace(found, benchmark=index or found.benchmark)
    try:
        results, files = publish.write(found, folder, extract_at)
    except (ArithmeticError, ValueError) as error:
        if source is None:
            raise
        raise InputError(f"{source} has figures that no ledger could have given ({error!r})") from error
    shown = replace(common, sandbox=found.simulated)
    emit(shown, results, lambda screen: show_report(screen, results, files), files=list(map(str, files)))


def lineage(*, fund: FundName = None, common: Common = DEFAULTS) -> None:
    """NAV, fills and fees under each version of the code and of each playbook."""
    from oddsmith.cli.output import emit
    from oddsmith.cli.result_views import show_lineage
    from oddsmith.reports.results.lineage import lineage

    found = lineage(_extract(common, fund))
    emit(common, found, lambda screen: show_lineage(screen, found))


def export(
    table: Annotated[Literal["fills", "forecasts", "nav", "trips"] | None, Parameter(help="All, if not given.")] = None,
    /,
    *,
    form: Annotated[Literal["csv", "json", "parquet"] | None, Parameter(name="--format", help="csv.")] = None,
    out: Annotated[NamedPath, Parameter(help="A folder or, for one table, a file. results/ in the home.")] = None,
    fund: FundName = None,
    overwrite: Overwrite = False,
    common: Common = DEFAULTS,
) -> None:
    """Write fills, forecasts, NAV and round trips as CSV, JSON or Parquet."""
    from oddsmith.atomic import replace_file
    from oddsmith.cli.output import emit
    from oddsmith.reports.results.export import encoded, planned, table_of

    places = destinations(common, overwrite)
    form, paths = planned(table, form, expanded(out) if out else places.default)
    places.check(paths.values())
    extract, written = _extract(common, fund), []
    for name, path in paths.items():
        found = table_of(extract, name)
        replace_file(path, encoded(found, form))
        written.append({"table": name, "path": str(path), "rows": len(found.rows)})
    rows = [(f"{each['rows']:,}", str(each["path"])) for each in written]
    document = {"files": written, "head": extract.provenance.head}
    emit(common, document, lambda screen: screen.table((">rows", "~file"), rows))


def _score_ledger(fund: str | None, versions: bool, common: Common) -> None:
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


def _extract(common: Common, fund: str | None) -> "Extract":
    from oddsmith.cli.output import working
    from oddsmith.reports.results.replay import extract_of

    with common.runtime() as runtime, working(runtime):
        return extract_of(runtime, fund)


def destinations(common: Common, overwrite: bool, *inputs: Path | None) -> "Destinations":
    from oddsmith.reports.results.destinations import Destinations

    home, named, _ = common.locate()
    read = (home.ledger, home.settings, named, common.env_file and expanded(common.env_file), *inputs)
    return Destinations(home, tuple(filter(None, read)), overwrite)


def _refuse(why: str, options: dict[str, object]) -> None:
    if given := next((option for option, value in options.items() if value), None):
        raise InputError(f"{given} {why}")


COMMANDS = (score, report, lineage, export)
