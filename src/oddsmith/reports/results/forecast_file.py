"""Reading a file of forecasts. Everything in it is in YES terms."""

from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

from msgspec import Struct

from oddsmith.errors import InputError
from oddsmith.reports.results.cells import DateOrder, moments, outcome, share
from oddsmith.reports.results.sheets import Sheet, read_sheet

_REQUIRED = ("probability", "market_price", "outcome")
_NAMES = ("forecaster", "venue", "market", "event")
_PRICES = ("probability", "market_price", "yes_bid", "yes_ask")
_TIMES = ("made_at", "resolved_at")
_COLUMNS = {name: (name.replace("_", ""),) for name in (*_NAMES, *_PRICES, *_TIMES, "outcome")}


class ForecastRow(Struct, frozen=True, gc=False):
    """None and "" are blanks."""

    probability: Decimal | None
    market_price: Decimal | None
    yes_bid: Decimal | None = None
    yes_ask: Decimal | None = None
    outcome: Decimal | None = None  # what one YES contract paid
    forecaster: str = ""
    venue: str = ""
    market: str = ""
    event: str = ""
    made_at: datetime | None = None
    resolved_at: datetime | None = None


def read_forecasts(
    path: Path, dates: DateOrder | None = None, required: Sequence[str] = _REQUIRED
) -> list[ForecastRow]:
    """Every row, in the file's order. A bad value raises InputError with its row and column."""
    sheet = read_sheet(path, _COLUMNS, required)
    if not sheet.rows:
        raise InputError(f"{path} has a header but no forecasts")
    columns: tuple[list[Any], ...] = (
        *(sheet.parsed(name, share) for name in _PRICES),
        sheet.parsed("outcome", outcome),
        *map(sheet.texts, _NAMES),
        *moments(sheet, _TIMES, dates),
    )
    for name in sheet.cells.keys() - {"outcome"}:  # their texts are most of the memory
        del sheet.cells[name]
    rows = list(map(ForecastRow, *columns))
    _require_one_outcome(sheet, rows)
    return rows


def _require_one_outcome(sheet: Sheet, rows: list[ForecastRow]) -> None:
    firsts: dict[tuple[str, str], int] = {}
    for index, row in enumerate(rows):
        if row.market and row.outcome is not None:
            first = firsts.setdefault((row.venue, row.market), index)
            if rows[first].outcome != row.outcome:
                raise sheet.error(index, "outcome", f"differs from row {sheet.rows[first]}, which has the same market")
