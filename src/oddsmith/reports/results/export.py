"""An extract's tables, as CSV, JSON or Parquet."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import msgspec

from oddsmith.domain.forecasts import playbook_of
from oddsmith.domain.markets import venue_of
from oddsmith.errors import InputError
from oddsmith.extras import needing
from oddsmith.reports.results.extract import Extract
from oddsmith.reports.results.growth import nav_curves
from oddsmith.reports.results.trading import profit_of

TableName = Literal["fills", "forecasts", "nav", "trips"]
Format = Literal["csv", "json", "parquet"]
Row = tuple[Any, ...]

# A spreadsheet may split a line at any of these, whatever the file's own delimiter.
_FORMULA = re.compile(r"(^|[;,\t|])(?=[\s\"]*[-=+@\uff0b\uff0d\uff1d\uff20])")


class Table(NamedTuple):
    columns: dict[str, type]
    rows: list[Row]


def planned(table: TableName | None, form: Format | None, out: Path) -> tuple[Format, dict[TableName, Path]]:
    """`out` is a folder, unless its ending names a format."""
    ending: Format | None = next((each for each in get_args(Format) if out.suffix.lower() == f".{each}"), None)
    if ending is None:
        form = form or "csv"
        return form, {name: out / f"{name}.{form}" for name in _TABLES if table in (None, name)}
    if table is None:
        raise InputError(f"a file holds one table: name one of {', '.join(_TABLES)}, or give --out a folder")
    if form not in (None, ending):
        raise InputError(f"--format is {form}, but --out ends in {out.suffix}")
    return ending, {table: out}


def table_of(extract: Extract, name: TableName) -> Table:
    columns, rows = _TABLES[name]
    return Table(columns | {"simulated": bool}, [(*row, extract.simulated) for row in rows(extract)])


def encoded(table: Table, form: Format) -> bytes:
    return {"csv": _csv, "json": _json, "parquet": _parquet}[form](table)


def _fills(extract: Extract) -> Iterator[Row]:
    for fund in extract.funds:
        for each in fund.fills:
            order = (each.action.value, each.side.value, each.contracts, each.price, each.fee, each.purpose)
            yield each.entry, each.at, fund.id, venue_of(each.market), each.market, *order, " ".join(each.shares)


def _forecasts(extract: Extract) -> Iterator[Row]:
    for version in extract.versions:
        for each in version.calls:
            mid = None if each.bid is None or each.ask is None else round((each.bid + each.ask) / 2, 9)
            names = (version.version, playbook_of(version.version), venue_of(each.market), each.market, each.event)
            yield *names, each.at, each.probability, mid, each.bid, each.ask, each.payout, each.settled_at, each.scored


def _nav(extract: Extract) -> Iterator[Row]:
    for fund in (each for each in extract.funds if each.points):
        gross, net = nav_curves(fund.points)
        for each, *figures in zip(fund.points, gross.values, net.values, net.drawdowns, strict=True):
            yield each.at, fund.id, each.equity, each.capital, each.model_cost, each.exposure, *figures


def _trips(extract: Extract) -> Iterator[Row]:
    for fund in extract.funds:
        for each in fund.trips:
            held = (each.market, each.category, each.side.value, each.opened_at, each.closed_at, each.ending)
            money = (each.contracts, each.cost, profit_of(each))
            yield fund.id, *held, *money, each.stated, each.price, each.payout, " ".join(each.profits)


def _columns(*groups: tuple[str, type]) -> dict[str, type]:
    return {name: kind for names, kind in groups for name in names.split()}


_TABLES: dict[TableName, tuple[dict[str, type], Callable[[Extract], Iterable[Row]]]] = {
    "fills": (
        _columns(
            ("entry", int),
            ("at", datetime),
            ("fund venue market action side", str),
            ("contracts price fee", Decimal),
            ("purpose versions", str),
        ),
        _fills,
    ),
    "forecasts": (
        _columns(
            ("forecaster playbook venue market", str),
            ("event", int),
            ("made_at", datetime),
            ("probability market_price yes_bid yes_ask outcome", float),
            ("resolved_at", datetime),
            ("scored", bool),
        ),
        _forecasts,
    ),
    "nav": (
        _columns(
            ("at", datetime),
            ("fund", str),
            ("equity capital model_cost exposure", Decimal),
            ("trading_nav nav drawdown", float),
        ),
        _nav,
    ),
    "trips": (
        _columns(
            ("fund market category side", str),
            ("opened_at closed_at", datetime),
            ("ending", str),
            ("contracts cost profit", Decimal),
            ("stated price payout", float),
            ("versions", str),
        ),
        _trips,
    ),
}


def _csv(table: Table) -> bytes:
    """With the byte-order mark without which Excel misreads UTF-8."""
    writers: dict[type, Callable[[Any], str]] = {
        str: lru_cache(1024)(partial(_FORMULA.sub, r"\1'")),
        Decimal: lambda value: f"{value.normalize():f}",
        datetime: lambda at: at.astimezone(UTC).isoformat().replace("+00:00", "Z"),
        bool: lambda flag: "true" if flag else "false",
    }
    cells, text = [writers.get(kind, str) for kind in table.columns.values()], io.StringIO()
    writer = csv.writer(text)
    writer.writerow(table.columns)
    writer.writerows(
        ["" if value is None else write(value) for write, value in zip(cells, row, strict=True)] for row in table.rows
    )
    return text.getvalue().encode("utf_8_sig")


def _json(table: Table) -> bytes:
    rows = (msgspec.json.encode(dict(zip(table.columns, row, strict=True))) for row in table.rows)
    return b"[\n" + b",\n".join(rows) + b"\n]\n"


def _parquet(table: Table) -> bytes:
    with needing("parquet", "Parquet"):
        import polars as pl
    exact: dict[type, Any] = {Decimal: pl.Decimal(38, 12), datetime: pl.Datetime("us", "UTC")}
    schema, file = {name: exact.get(kind, kind) for name, kind in table.columns.items()}, io.BytesIO()
    pl.DataFrame(table.rows, schema, orient="row").write_parquet(file)
    return file.getvalue()
