"""Numbers and dates as they are typed. What one cell leaves open its column settles, or else it is an error."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from itertools import filterfalse
from typing import Literal

from oddsmith.domain.money import ONE, ZERO
from oddsmith.reports.results.sheets import Sheet

DateOrder = Literal["day-first", "month-first"]

_SHARE = re.compile(r"[$+]?\s*((?:\d{1,9}[.,]?|[.,]\d)\d{0,40}(?:[eE][-+]?\d{1,3})?)\s*(?:([%¢c])|\$)?", re.ASCII)
_NOT_DIGITS = re.compile(r"[\s'\u2019$€£¥]|USD|EUR|GBP")
_POINT = re.compile(r"(?:\d*|[1-9]\d{0,2}(?:,\d\d\d?)*,\d{3})(?:\.\d+)?(?:[eE][-+]?\d\d?)?")
_OUTCOMES = dict.fromkeys(("yes", "y", "true"), ONE) | dict.fromkeys(("no", "n", "false"), ZERO)
_SWAP_MARKS = str.maketrans(",.", ".,")
_DAY_AND_MONTH = re.compile(r"(?<![\d:./-])(\d\d?)([/.-]) ?(\d\d?)\2 ?\d\d")
_SPREADSHEET_DAYS = re.compile(r"\d{5}([.,]\d+)?")
_UNIX_TIME = re.compile(r"\d{10}(\.\d+|\d{3})?")  # in seconds or milliseconds
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_NO_YEAR = datetime(1, 1, 1, tzinfo=UTC)
_DAY_END = time(23, 59, 59, tzinfo=UTC)


def share(text: str) -> Decimal:
    """Nothing up to 1 has thousands, so a comma can only be the decimal mark."""
    if found := _SHARE.fullmatch(text):
        value = Decimal(found[1].replace(",", ".")) / (100 if found[2] else 1)
        if value <= 1:
            return value
    raise ValueError("must be a number from 0 to 1, or a percentage such as 57%")


def amounts(sheet: Sheet, column: str) -> list[Decimal | None]:
    return sheet.parsed(column, amount_parser(sheet, column))


def amount_parser(sheet: Sheet, column: str, *, or_zero: bool = False) -> Callable[[str], Decimal]:
    """For positive numbers, with whichever decimal mark fits the whole column."""
    texts = [_NOT_DIGITS.sub("", text) for text in sheet.distinct(column)]
    point = sum(bool(_POINT.fullmatch(text)) for text in texts)
    comma = sum(bool(_POINT.fullmatch(text.translate(_SWAP_MARKS))) for text in texts)
    # If every value has the same mark in the same place, the choice changes their scale and no return.
    unsettled = point == comma == len(texts) and len({re.sub(r"\d", "", text) for text in texts}) > 1

    def amount(text: str) -> Decimal:
        text = _NOT_DIGITS.sub("", text).translate(_SWAP_MARKS if comma > point else {})
        if unsettled and sheet.delimiter != "," and not text.isdecimal():
            raise ValueError("could have a decimal mark or a thousands mark; save the column with two decimal places")
        value = Decimal(text.replace(",", "")) if text and _POINT.fullmatch(text) else None
        if value is None or not (or_zero or value > 1e-9) or value >= 10**15:
            raise ValueError(
                f"must be a number {'from' if or_zero else 'above'} 0, written like the rest of its column"
            )
        return value

    return amount


def moments(sheet: Sheet, columns: tuple[str, ...], order: DateOrder | None) -> list[list[datetime | None]]:
    parse = moment_parser(sheet, columns, order)
    return [sheet.parsed(column, parse) for column in columns]


def moment_parser(sheet: Sheet, columns: tuple[str, ...], order: DateOrder | None) -> Callable[[str], datetime]:
    """In UTC, unless they say otherwise. A date with no time is the end of its day."""
    doubtful = filterfalse(_is_year_first, sheet.distinct(*columns))
    pairs = ((int(found[1]), int(found[3])) for found in map(_DAY_AND_MONTH.search, doubtful) if found)
    proof = next((first > 12 for first, second in pairs if max(first, second) > 12), None)
    return partial(_moment, order == "day-first" if order else proof)


def outcome(text: str) -> Decimal:
    try:
        return _OUTCOMES[text.lower()] if text.lower() in _OUTCOMES else share(text)
    except ValueError:
        raise ValueError("must be 1 or 0, yes or no, a payout between them, or blank for an open market") from None


def _moment(day_first: bool | None, text: str) -> datetime:
    if found := not _is_year_first(text) and _DAY_AND_MONTH.search(text):
        first, second = int(found[1]), int(found[3])
        if day_first is None and first != second:
            raise ValueError("could have the day or the month first; pass --dates day-first or --dates month-first")
        if (second if day_first else first) > 12:
            raise ValueError(f"does not have the {'day' if day_first else 'month'} first, as this file's dates must")
    try:
        moment = _parsed(text, bool(found and day_first))
        if 1800 <= moment.year <= 2999:
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, ArithmeticError, OSError):
        pass
    raise ValueError("must be a date such as 2026-09-17, or a time in UTC or with an offset: 2026-09-17T16:00-04:00")


def _is_year_first(text: str) -> bool:
    """As most are. It is several times quicker than looking for a day and a month."""
    return text[4:5] == "-" and text[:4].isdecimal()


def _parsed(text: str, day_first: bool) -> datetime:
    if _SPREADSHEET_DAYS.fullmatch(text):
        seconds = round(float(text.replace(",", ".")) * 86400) + (86399 if len(text) == 5 else 0)
        return _SPREADSHEET_EPOCH + timedelta(seconds=seconds)
    if _UNIX_TIME.fullmatch(text):
        return datetime.fromtimestamp(int(text[:10]), UTC)
    try:
        moment = datetime.fromisoformat(text)
        return datetime.combine(moment, _DAY_END) if len(text) <= 10 else moment
    except ValueError:
        from dateutil import parser

        moment = parser.parse(text[:80], default=_NO_YEAR, dayfirst=day_first, tzinfos=_offset)
        return moment if ":" in text else datetime.combine(moment, _DAY_END)


def _offset(name: str | None, seconds: int | None) -> int:
    if name and seconds is None:
        raise ValueError(f"{name} names more than one time zone")
    return seconds or 0
