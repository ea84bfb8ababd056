"""CSV as people and spreadsheets save it. An error names the row as a spreadsheet numbers it, and the column."""

import csv
import gzip
import io
import re
import tempfile
import zlib
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import IO, TypeVar
from unicodedata import normalize

from oddsmith.config.files import encoding_of
from oddsmith.errors import InputError

T = TypeVar("T")

MAX_BYTES = 2**30
MAX_ROWS = 5_000_000
_RUN = 2000  # rows that are turned into columns at a time
_LONGEST_LINE = 2**21
_HEADER_WITHIN = 50  # rows, to allow for titles and notes
_DELIMITERS = ",;\t|"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_ASIDE = re.compile(r"```|# |(grand )?totals?:?$", re.IGNORECASE)  # how a row that is no data starts
_BLANKS = frozenset({"", "-", ".", "na", "n/a", "#n/a", "nan", "null", "none"})


@dataclass(frozen=True)
class Cells:
    """A column, as its distinct texts and each row's place among them. Each text is then kept and parsed once."""

    texts: list[str]
    codes: "array[int]"


@dataclass(frozen=True)
class Sheet:
    path: Path
    delimiter: str
    rows: "array[int]"
    headings: dict[str, str]  # as the file spells them
    cells: dict[str, Cells]  # by column

    def texts(self, column: str) -> list[str]:
        cells = self.cells.get(column)
        return list(map(cells.texts.__getitem__, cells.codes)) if cells else [""] * len(self.rows)

    def distinct(self, *columns: str) -> list[str]:
        """The values that are not blank."""
        texts = (text for column in columns if column in self.cells for text in self.cells[column].texts)
        return [text for text in texts if text.lower() not in _BLANKS]

    def values(self, column: str, parse: Callable[[str], T]) -> list[T | None]:
        """One for each distinct text; None for a blank. `parse` raises ValueError with what is wrong."""
        cells, values = self.cells[column], list[T | None]()
        try:
            values.extend(None if text.lower() in _BLANKS else parse(normalize("NFKC", text)) for text in cells.texts)
        except ValueError as error:
            raise self.error(cells.codes.index(len(values)), column, str(error)) from error
        return values

    def parsed(self, column: str, parse: Callable[[str], T]) -> list[T | None]:
        """One for each row."""
        if column not in self.cells:
            return [None] * len(self.rows)
        return list(map(self.values(column, parse).__getitem__, self.cells[column].codes))

    def error(self, index: int, column: str, problem: str) -> InputError:
        where, cells = f"{self.path}: row {self.rows[index]}, column {self.headings[column]}", self.cells[column]
        return InputError(f"{where}: {cells.texts[cells.codes[index]][:60]!r} {problem}")


def read_bytes(path: Path) -> bytes:
    with _opened(path) as file:
        return file.read()


def read_sheet(path: Path, columns: Mapping[str, Sequence[str]], required: Sequence[str]) -> Sheet:
    """`columns` gives the headings that each may have, best first, as regular expressions over `_key`s."""
    with _opened(path) as file:
        text = io.TextIOWrapper(file, _encoding(path, file), errors="replace", newline="")

        def rows(delimiter: str) -> Iterator[list[str]]:
            text.seek(0)
            lines = iter(partial(text.readline, _LONGEST_LINE), "")
            return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)

        delimiter, above, header = _find_header(path, rows, columns, required)
        places = _places(header, columns)
        for place in places.values():
            if list(map(_key, header)).count(_key(header[place])) > 1:
                raise InputError(f"{path}: row {above + 1} names the column {header[place].strip()} twice")
        headings = {column: header[place].strip() for column, place in places.items()}
        sheet = Sheet(path, delimiter, array("i"), headings, {})
        sheet.cells.update(_cells(_data(sheet, rows(delimiter), above + 1, header), places))
    return sheet


def _cells(rows: Iterator[list[str]], places: Mapping[str, int]) -> Iterator[tuple[str, Cells]]:
    numbers = {column: defaultdict[str, int](count().__next__) for column in places}  # of each distinct text
    codes = {column: array("i") for column in places}
    while run := list(zip(*islice(rows, _RUN), strict=False)):
        for column, place in places.items():
            codes[column].extend(map(numbers[column].__getitem__, run[place]))
    for column in places:
        yield column, Cells([normalize("NFC", text.strip()) for text in numbers.pop(column)], codes[column])


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    """A pipe or a gzip file is copied out first, so that it can be read more than once."""
    too_large = InputError(f"{path} is larger than {MAX_BYTES >> 20} MiB")
    try:
        with path.open("rb") as file:
            if path.stat().st_size > MAX_BYTES:
                raise too_large
            zipped = file.peek(2).startswith(b"\x1f\x8b")
            if path.is_file() and not zipped:
                yield file
                return
            source = gzip.GzipFile(fileobj=file) if zipped else file
            with tempfile.TemporaryFile() as copy:
                while copy.write(source.read(2**22)):
                    if copy.tell() > MAX_BYTES:
                        raise too_large
                copy.seek(0)
                yield copy
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


def _encoding(path: Path, file: IO[bytes]) -> str:
    first = file.readline(_LONGEST_LINE)
    if first.startswith(_WORKBOOKS):
        raise InputError(f"{path} is a workbook or an archive; save it as CSV")
    lines = iter(partial(file.readline, _LONGEST_LINE), b"")
    # Only lines that are not ASCII tell the encodings apart.
    encoding = encoding_of(b"".join((first, *islice((line for line in lines if not line.isascii()), 100))))
    if encoding is None or b"\0" in first[:2]:
        raise InputError(f"{path} is not text; save it as CSV in UTF-8")
    return encoding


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


def _data(sheet: Sheet, rows: Iterator[list[str]], number: int, header: list[str]) -> Iterator[list[str]]:
    """The rows after `number` that hold data, none narrower than the header. Their numbers go into the sheet."""
    width, start = len(header), number + 1
    try:
        for number, row in enumerate(islice(rows, start - 1, None), start):
            if number >= MAX_ROWS + start:
                raise InputError(f"{sheet.path} has more than {MAX_ROWS:,} rows")
            if row == header or not any(map(str.strip, row)) or _ASIDE.match(row[0]):
                continue
            if len(row) > width and "".join(row[width:]).strip():
                raise InputError(
                    f"{sheet.path}: row {number} has {len(row)} cells, and the header {width}; "
                    f"a value that contains {sheet.delimiter!r} needs quotes round it"
                )
            sheet.rows.append(number)
            yield row if len(row) >= width else row + [""] * (width - len(row))
    except csv.Error as error:
        raise InputError(f"{sheet.path}: row {number + 1} is not CSV ({error}); is a quote left open?") from error
