"""Writing a report's files."""

from pathlib import Path

import msgspec

from oddsmith.atomic import replace_file
from oddsmith.errors import InputError
from oddsmith.reports.results.charts import NAMES, figures
from oddsmith.reports.results.destinations import Destinations
from oddsmith.reports.results.extract import Extract
from oddsmith.reports.results.page import page
from oddsmith.reports.results.summary import Results, results_of

_RESULTS, _PAGE, _CHARTS = "results.json", "report.html", "charts"


def check(places: Destinations, folder: Path, extract_at: Path | None) -> None:
    """Before any work is done. A folder that holds a report may be given a newer one."""
    own = [folder / _RESULTS, folder / _PAGE, *_chart_files(folder).values()]
    places.check(own, ours=_opens_with(folder / _RESULTS, b'"oddsmith_results"'))
    if extract_at:
        if extract_at.resolve() == (folder / _RESULTS).resolve():
            raise InputError(f"{extract_at} is where the results go; give the extract another name")
        places.check([extract_at], ours=_opens_with(extract_at, b'"oddsmith_extract"'))


def write(extract: Extract, folder: Path, extract_at: Path | None = None) -> tuple[Results, list[Path]]:
    """Everything is drawn before anything is written, so that a failure leaves the last report whole."""
    results, charts = results_of(extract), _chart_files(folder)
    drawn = figures(results)
    files = {
        folder / _RESULTS: msgspec.json.format(msgspec.json.encode(results), indent=1) + b"\n",
        folder / _PAGE: page(results, drawn).encode(),
        **({extract_at: msgspec.json.encode(extract) + b"\n"} if extract_at else {}),
        **{charts[name]: figure.png(simulated=results.simulated) for name, figure in drawn.items()},
    }
    for path, content in files.items():
        replace_file(path, content)
    for name in charts.keys() - drawn.keys():
        charts[name].unlink(missing_ok=True)
    return results, list(files)


def _chart_files(folder: Path) -> dict[str, Path]:
    return {name: folder / _CHARTS / f"{name}.png" for name in NAMES}


def _opens_with(path: Path, key: bytes) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return key in file.read(40)
