"""CSV as people and spreadsheets save it. An error names the row as a spreadsheet numbers it, and the column."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TypeVar
from unicodedata import normalize

import charset_normalizer

from oddsmith.errors import InputError

T = TypeVar("T")

MAX_BYTES = 512 * 2**20
MAX_ROWS = 2_000_000
_HEADER_WITHIN = 50  # rows, to allow for titles and notes
_DELIMITERS = ",;\t|"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_ASIDE = re.compile(r"```|# |(grand )?totals?:?$", re.IGNORECASE)  # how a row that is no data starts
_BLANKS = frozenset({"", "-", ".", "na", "n/a", "#n/a", "nan", "null", "none"})


@dataclass(frozen=True)
class Sheet:
    path: Path
    delimiter: str
    rows: list[int]
    headings: dict[str, str]  # as the file spells them
    cells: dict[str, list[str]]  # by column

    def texts(self, column: str) -> list[str]:
        return self.cells.get(column) or [""] * len(self.rows)

    def distinct(self, *columns: str) -> list[str]:
        """The values that are not blank, once each."""
        return [text for column in columns for text in dict.fromkeys(self.texts(column)) if text.lower() not in _BLANKS]

    def parsed(self, column: str, parse: Callable[[str], T]) -> list[T | None]:
        """None for a blank. `parse` raises ValueError with what is wrong, which follows the value in the message."""
        texts, values = self.texts(column), {}
        for text in self.distinct(column):
            try:
                values[text] = parse(normalize("NFKC", text))
            except ValueError as error:
                raise self.error(texts.index(text), column, str(error)) from error
        return list(map(values.get, texts))

    def error(self, index: int, column: str, problem: str) -> InputError:
        where = f"{self.path}: row {self.rows[index]}, column {self.headings[column]}"
        return InputError(f"{where}: {self.cells[column][index][:60]!r} {problem}")


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = b"" if (too_large := path.stat().st_size > MAX_BYTES) else file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if too_large or len(content) > MAX_BYTES:
        raise InputError(f"{path} is larger than {MAX_BYTES >> 20} MiB")
    return content


def read_sheet(path: Path, columns: Mapping[str, Sequence[str]], required: Sequence[str]) -> Sheet:
    """`columns` gives the headings that each may have, best first, as regular expressions over `_key`s."""
    content = read_bytes(path)
    if content.startswith(_WORKBOOKS):
        raise InputError(f"{path} is a workbook or an archive; save it as CSV")
    match = charset_normalizer.from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if match is None:
        raise InputError(f"{path} is not text; save it as CSV in UTF-8")

    def rows(delimiter: str) -> Iterator[list[str]]:
        encoding = "utf_8_sig" if match.encoding == "utf_8" else match.encoding
        text = io.TextIOWrapper(io.BytesIO(content), encoding, errors="replace", newline="")
        return csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=True)

    delimiter, above, header = _find_header(path, rows, columns, required)
    places = _places(header, columns)
    for place in places.values():
        if list(map(_key, header)).count(_key(header[place])) > 1:
            raise InputError(f"{path}: row {above + 1} names the column {header[place].strip()} twice")
    headings = {column: header[place].strip() for column, place in places.items()}
    sheet = Sheet(path, delimiter, [], headings, {column: [] for column in places})
    _fill(sheet, rows(delimiter), above + 1, header, places)
    return sheet


def _find_header(
    path: Path,
    rows: Callable[[str], Iterator[list[str]]],
    columns: Mapping[str, Sequence[str]],
    required: Sequence[str],
) -> tuple[str, int, list[str]]:
    """The header is the first row that has every required column, and the delimiter the one that shows them."""
    missing = list(required)
    for delimiter in _DELIMITERS:
        try:
            for above, row in enumerate(islice(rows(delimiter), _HEADER_WITHIN)):
                places = _places(row[:1000], columns)
                missing = min(missing, [column for column in required if column not in places], key=len)
                if not missing:
                    return delimiter, above, row
        except csv.Error:
            continue
    raise InputError(f"{path} has no column named {' or '.join(missing)}; its header needs {', '.join(required)}")


def _places(header: Sequence[str], columns: Mapping[str, Sequence[str]]) -> dict[str, int]:
    keys, places = list(map(_key, header)), dict[str, int]()
    for column, patterns in columns.items():
        found = (place for each in patterns for place, key in enumerate(keys) if re.fullmatch(each, key))
        if (place := next((each for each in found if each not in places.values()), None)) is not None:
            places[column] = place
    return places


def _key(heading: str) -> str:
    """`Market Price ($)` is `marketprice`."""
    return re.sub(r"\([^()]*\)|[\W_]", "", heading[:200].lower())


def _fill(sheet: Sheet, rows: Iterator[list[str]], number: int, header: list[str], places: dict[str, int]) -> None:
    kept, width, start = [(sheet.cells[column], place) for column, place in places.items()], len(header), number + 1
    try:
        for number, row in enumerate(islice(rows, start - 1, None), start):
            if number >= MAX_ROWS + start:
                raise InputError(f"{sheet.path} has more than {MAX_ROWS:,} rows")
            if row == header or not "".join(row).strip() or _ASIDE.match(row[0]):
                continue
            if len(row) > width and "".join(row[width:]).strip():
                raise InputError(
                    f"{sheet.path}: row {number} has {len(row)} cells, and the header {width}; "
                    f"a value that contains {sheet.delimiter!r} needs quotes round it"
                )
            row += [""] * (width - len(row))
            sheet.rows.append(number)
            for cells, place in kept:
                cells.append(row[place].strip())
    except csv.Error as error:
        raise InputError(f"{sheet.path}: row {number + 1} is not CSV ({error}); is a quote left open?") from error
