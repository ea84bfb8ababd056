"""Make the charts in docs/figures, and the tables between the `figures` markers in the docs."""

import argparse
import re
import tempfile
from pathlib import Path

import vl_convert

from benchmarks.processes import ODDSMITH, measure
from oddsmith.reports.results.accuracy import Accuracy
from oddsmith.reports.results.benchmark_file import read_benchmark
from oddsmith.reports.results.charts import advantages, figures
from oddsmith.reports.results.extract import read_extract
from oddsmith.reports.results.file_scores import score_forecasts
from oddsmith.reports.results.forecast_file import read_forecasts
from oddsmith.reports.results.growth import benchmark_curve
from oddsmith.reports.results.summary import results_of
from oddsmith.reports.results.words import briers, factor, interval, percent

DOCS = Path(__file__).parents[1] / "docs"
FILES = (
    "forecastbench_live nightshift_v1 polybot_live blf_backtest coordination_backtest gemini_kalshi_backtest".split()
)
SANDBOX_CHARTS = ("nav", "evidence")


def sandbox_charts():
    with tempfile.TemporaryDirectory() as home:
        common = ["--sandbox", "--home", home, "--json"]
        measure([*ODDSMITH, "run", "--seed", "1", *common])
        measure([*ODDSMITH, "report", "--extract", str(extract := Path(home, "extract.json")), *common])
        drawn = figures(results_of(read_extract(extract)))
    for name in SANDBOX_CHARTS:
        save(name, drawn[name], simulated=True)


def save(name, figure, *, simulated):
    svg = vl_convert.vegalite_to_svg(figure.standalone(simulated=simulated), allowed_base_urls=[])
    (DOCS / "figures" / f"{name}.svg").write_text(svg, encoding="utf-8")


def real_forecasts(folder):
    scores = {name: score_forecasts(read_forecasts(folder / f"{name}.csv")) for name in FILES}
    header = "| File | Rows that count | Forecasters | Better Brier | Interval above 0 | Most evidence | Status |"
    lines = [header, "|---" * 7 + "|", *(summary(*pair) for pair in scores.items())]
    [night] = scores["nightshift_v1"].forecasters
    nav = benchmark_curve(read_benchmark(folder / "nightshift_v1_nav" / "nav.csv")).performance
    lines += [
        "",
        f"`nightshift_v1` scores {briers(night)} (its own/the market's), "
        f"with an advantage of {interval(night.interval)}.",
        f"Without its best contract it scores {briers(night.without_best)}. Its NAV, read with `report --benchmark`, "
        f"gives {percent(nav.total_return)} with a {nav.max_drawdown:.2%} drawdown.",
    ]
    publish("scoring.md", "\n".join(lines))
    pairs = {
        each.name.partition(" (zero")[0]: (whole(each), each.without_best) for each in scores[FILES[0]].forecasters
    }
    save("forecastbench", advantages(pairs), simulated=False)


def whole(each):
    counts = (each.settled_forecasts, each.settled_events)
    return Accuracy(*counts, each.brier, each.market_brier, each.market_brier - each.brier, each.interval)


def summary(name, scores):
    every = scores.forecasters
    statuses = [each.status for each in every]
    cells = (
        f"`{name}`",
        f"{sum(each.forecasts for each in every):,} of {scores.rows:,}",
        len(every),
        sum(each.brier < each.market_brier for each in every),
        sum(each.interval[0] > 0 for each in every),
        factor(every[0].evidence),
        ", ".join(f"{statuses.count(status)} {status}" for status in dict.fromkeys(statuses)),
    )
    return f"| {' | '.join(map(str, cells))} |"


def publish(page, text):
    marked, path = re.compile(r"(?<=<!-- figures -->\n).*(?=<!-- end of figures -->)", re.DOTALL), DOCS / page
    content, found = marked.subn(lambda _: text + "\n", path.read_text(encoding="utf-8"))
    assert found, f"{page} has no markers"
    path.write_text(content, encoding="utf-8")
    print(text)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--forecasts", type=Path, default=DOCS.parents[1] / "shared" / "data" / "forecasts")
    folder = parser.parse_args().forecasts
    (DOCS / "figures").mkdir(exist_ok=True)
    if folder.is_dir():
        real_forecasts(folder)
    else:
        print(f"{folder} is missing, so the figures for the real forecast files stay as they are.")
    sandbox_charts()


if __name__ == "__main__":
    main()
