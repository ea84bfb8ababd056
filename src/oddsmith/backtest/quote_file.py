"""Reading a file of quotes into columns. Everything in it is in YES terms, and NaN is a blank."""

import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import SupportsFloat
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from oddsmith.decide.favourites import Column
from oddsmith.errors import InputError
from oddsmith.reports.results.cells import DateOrder, amount_parser, moment_parser, outcome, share
from oddsmith.reports.results.sheets import Sheet, read_sheet
from oddsmith.venues.protocol import VENUES, spelled

Codes = NDArray[np.int32]

_PRICES = ("yes_bid", "yes_ask", "price", "fee_rate")
_AMOUNTS = ("volume", "bid_size", "ask_size")
_TIMES = ("observed_at", "closes_at", "resolved_at")
_NAMES = ("venue", "market", "event", "question", "category")
_ALSO = {
    "observed_at": ("madeat", "timestamp", "time", "date"),
    "price": ("marketprice",),
    "yes_bid": ("bid",),
    "yes_ask": ("ask",),
}
_COLUMNS = {
    name: (name.replace("_", ""), *_ALSO.get(name, ()))
    for name in (*_NAMES, *_TIMES, *_PRICES, *_AMOUNTS, "outcome", "exclusive")
}
_LONGEST_NAME = 200


@dataclass(frozen=True)
class QuoteFile:
    # One for each quote, oldest first. Times are in epoch seconds, and a column that the file lacks is left out.
    market: Codes
    columns: dict[str, Column]
    # One for each market, in the order of their names, as its first quote describes it.
    names: list[str]
    events: list[str]
    questions: list[str]
    categories: list[str]
    exclusive: Column
    # The future. Only settling a market may read it.
    outcome: Column
    resolved_at: Column
    left_out: Counter[str]

    def column(self, name: str, rows: NDArray[np.intp]) -> Column:
        return self.columns[name][rows] if name in self.columns else np.full(len(rows), np.nan)


def market_name(venue: str, market: str) -> str | None:
    """None on a venue that is not supported. The market may carry its venue's name itself."""
    venue, market = "-".join(re.findall(r"[^\W_]+", normalize("NFKC", venue).lower())), normalize("NFKC", market)
    prefix, _, rest = market.partition(":")
    if rest and prefix.lower() in VENUES and venue in ("", prefix.lower()):
        venue, market = prefix.lower(), rest
    return spelled(venue, market) if venue in VENUES else None


def read_quotes(path: Path, dates: DateOrder | None = None) -> QuoteFile:
    """A bad value raises InputError with its row and column."""
    sheet = read_sheet(path, _COLUMNS, ("venue", "market", "observed_at"))
    if not ("price" in sheet.cells or sheet.cells.keys() >= {"yes_bid", "yes_ask"}):
        raise InputError(f"{path} needs the columns yes_bid and yes_ask, or price")
    if not sheet.rows:
        raise InputError(f"{path} has a header but no quotes")
    moment = moment_parser(sheet, _TIMES, dates)

    def times(name: str) -> Column:
        return _numbers(sheet, name, lambda text: moment(text).timestamp())

    names, market, left_out = _markets(sheet)
    at = times("observed_at")
    _refuse(sheet, np.isnan(at) & (market >= 0), "observed_at", "must be a time")
    outcomes = _one_each(sheet, "outcome", _numbers(sheet, "outcome", outcome), market, len(names))
    resolved_at = _one_each(sheet, "resolved_at", times("resolved_at"), market, len(names))
    late = (market >= 0) & (at >= np.append(resolved_at, np.nan)[market])
    left_out["quotes at or after resolved_at"] = int(late.sum())
    closed = (market >= 0) & (at >= times("closes_at")) & np.isnan(np.append(resolved_at, 0)[market])
    left_out["quotes at or after closes_at, with no resolved_at"] = int(closed.sum())
    rows = np.flatnonzero((market >= 0) & ~late & ~closed)
    if not len(rows):
        raise InputError(f"{path} has no quote to replay; left out: {', '.join(+left_out)}")
    rows = rows[np.argsort(at[rows], kind="stable")]
    columns = {"observed_at": at[rows]}
    for name in (each for each in ("closes_at", *_PRICES, *_AMOUNTS) if sheet.distinct(each)):
        parse = share if name in _PRICES else amount_parser(sheet, name, or_zero=True) if name in _AMOUNTS else None
        columns[name] = (_numbers(sheet, name, parse) if parse else times(name))[rows]
    firsts = np.zeros(len(names), dtype=np.intp)
    firsts[market[rows[::-1]]] = rows[::-1]
    events, questions, categories = (_texts(sheet, name, firsts) for name in _NAMES[2:])
    return QuoteFile(
        market[rows],
        columns,
        names,
        [
            market_name(name.partition(":")[0], event) or name if event else name
            for name, event in zip(names, events, strict=True)
        ],
        questions,
        categories,
        _numbers(sheet, "exclusive", _yes_or_no)[firsts],
        outcomes,
        resolved_at,
        +left_out,
    )


def _codes(sheet: Sheet, column: str) -> Codes:
    return np.frombuffer(sheet.cells[column].codes, dtype=np.int32)


def _numbers(sheet: Sheet, column: str, parse: Callable[[str], SupportsFloat]) -> Column:
    if column not in sheet.cells:
        return np.broadcast_to(np.nan, len(sheet.rows))
    values = [np.nan if value is None else float(value) for value in sheet.values(column, parse)]
    return np.array(values)[_codes(sheet, column)]


def _texts(sheet: Sheet, column: str, rows: NDArray[np.intp]) -> list[str]:
    if column not in sheet.cells:
        return [""] * len(rows)
    texts = sheet.values(column, str)
    return [texts[code] or "" for code in _codes(sheet, column)[rows].tolist()]


def _markets(sheet: Sheet) -> tuple[list[str], Codes, Counter[str]]:
    """The names, and each row's place among them: -1 on a venue that is not supported."""
    venues, markets = sheet.cells["venue"].texts, sheet.cells["market"].texts
    both = _codes(sheet, "market").astype(np.int64) * len(venues) + _codes(sheet, "venue")
    pairs, counts = np.unique(both, return_counts=True)
    named, left_out = [], Counter[str]()
    for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True):
        venue, market = venues[pair % len(venues)], markets[pair // len(venues)]
        if not 0 < len(market) <= _LONGEST_NAME:
            _refuse(sheet, both == pair, "market", f"must name a market, in up to {_LONGEST_NAME} characters")
        named.append(market_name(venue, market))
        if named[-1] is None:
            left_out[f"quotes on {venue.lower()[:40] or 'no venue'}, which is not supported"] += count
    names = sorted(set(filter(None, named)))
    places = {name: place for place, name in enumerate(names)}
    codes = np.array([places[name] if name else -1 for name in named], dtype=np.int32)
    return names, codes[np.searchsorted(pairs, both)], left_out


def _one_each(sheet: Sheet, column: str, values: Column, market: Codes, count: int) -> Column:
    """The one value that a market's rows give, blanks aside."""
    each, given = np.full(count + 1, np.nan), ~np.isnan(values) & (market >= 0)
    np.fmax.at(each, market[given], values[given])
    if column == "outcome":  # of several times, the latest is the careful one
        _refuse(sheet, given & (values != each[market]), column, "differs from another row of the same market")
    return each[:count]


def _refuse(sheet: Sheet, wrong: NDArray[np.bool_], column: str, problem: str) -> None:
    if wrong.any():
        raise sheet.error(int(wrong.argmax()), column, problem)


def _yes_or_no(text: str) -> bool:
    with suppress(ValueError):
        if (value := outcome(text)) in (0, 1):
            return bool(value)
    raise ValueError("must be yes or no")
