"""Reading a file of a benchmark's closes."""

from datetime import datetime
from pathlib import Path

from oddsmith.errors import InputError
from oddsmith.reports.results.cells import DateOrder, amounts, moments
from oddsmith.reports.results.extract import Benchmark, as_name
from oddsmith.reports.results.sheets import read_sheet

_COLUMNS = {
    "date": ("date", "at", "day", "datetime", "timestamp", "time", ".*date"),
    "close": ("adj(usted)?close", "close", "nav", "closelast", "closing(price)?", "price", "value", "last"),
}


def read_benchmark(path: Path, name: str = "benchmark", dates: DateOrder | None = None) -> Benchmark:
    """A file of dates and closes, in any order. Days with no close are passed over."""
    sheet, closes = read_sheet(path, _COLUMNS, ("date", "close")), dict[datetime, float]()
    [times] = moments(sheet, ("date",), dates)
    for index, (at, close) in enumerate(zip(times, amounts(sheet, "close"), strict=True)):
        if close is None:
            continue
        if at is None:
            raise sheet.error(index, "date", "must be a date, since the row has a close")
        if closes.setdefault(at, float(close)) != float(close):
            raise sheet.error(index, "date", "is there twice, with different closes")
    if len(closes) < 2:
        raise InputError(f"{path} needs at least two closes")
    return Benchmark(as_name(name), sorted(closes.items()))
