"""Reading the files that people write."""

import difflib
import re
import tomllib
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from oddsmith.errors import InputError

T = TypeVar("T")

MAX_BYTES = 2**20
_SLIPS = {  # what editors and web pages put in a line, most of it hard to see
    r"[\u2018\u2019\u201c\u201d\u201e]": "curly quotation marks; type straight ones",
    r"[\xa0\u2000-\u200f\u202f\u3000\ufeff]": "a no-break or invisible space; type it again",
    r"^\s*```": "a Markdown fence; delete it",
    r'"[^"]*\\': "a backslash between double quotation marks; put a path between single ones",
    r"=\s*\$?[\d.,]*\d(,\d+|\s*%)\s*(#|$)|=\s*\$\d": "a number with a comma, $ or %; write it as 1000 or 0.25",
}
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is larger than {MAX_BYTES >> 20} MiB")
    encoding = encoding_of(content)
    if encoding is None or "\0" in (text := content.decode(encoding, "replace")):
        raise InputError(f"{path} is not text; save it as UTF-8")
    return re.sub(r"\r\n?", "\n", text)


def encoding_of(sample: bytes) -> str | None:
    if sample.isascii():  # which spares most commands the import
        return "utf-8"
    import chardet

    known = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
    sample += b"\n\n"  # or an accent in the last byte passes for UTF-8 that was cut short
    return chardet.detect(sample, max_bytes=len(sample), include_encodings=known)["encoding"]


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        return tomllib.loads(text, parse_float=Decimal)
    except (ValueError, ArithmeticError, RecursionError) as error:
        at = re.search(r"\(at line (\d+)", str(error))
        line = text.split("\n")[int(at[1]) - 1 if at else -1]
        raise InputError(f"{path} is not valid TOML: {error}{slip_in(line)}") from error


def slip_in(line: str) -> str:
    """The likely cause of a line's being refused. The line may hold a key, so it is never repeated."""
    return next((f". The line has {what}" for pattern, what in _SLIPS.items() if re.search(pattern, line[:500])), "")


def own_path(text: str | Path, what: str) -> Path:
    try:
        if not re.search(r"[\0-\x1f]", str(text)):
            return Path(text).expanduser()
    except RuntimeError:
        raise InputError(f"{what} starts with ~ and a name that is no user's; write ~/ for your own folder") from None
    raise InputError(f"{what} is not a path: it holds a tab, a line break or another control character")


def convert(table: object, shape: type[T], origin: object, at: str = "") -> T:
    """Check a table against its struct. An error names the key as the user wrote it."""
    try:
        return msgspec.convert(table, shape)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        key = (at + path.removesuffix("`")).strip(".")
        if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
            known = [field.name for field in _fields(msgspec.inspect.type_info(shape))]
            close = difflib.get_close_matches(unknown[1].lower(), known, n=1)
            key, problem = f"{key}.{unknown[1]}".strip("."), "unknown key"
            problem += f"; did you mean {close[0]}?" if close and close[0] != unknown[1] else " here"
        elif problem.startswith("Invalid enum value"):
            problem += f"; choose from {', '.join(_choices(shape, key.rpartition('.')[2]))}"
        raise InputError(": ".join(filter(None, (str(origin), key, problem)))) from error


def checked_name(kind: str, name: str) -> str:
    """Names become parts of paths and ids."""
    if not _NAME.fullmatch(name):
        raise InputError(f"{name!r} cannot name a {kind}: use up to 64 letters, digits, hyphens and underscores")
    return name


def _fields(info: msgspec.inspect.Type) -> list[msgspec.inspect.Field]:
    """Of a struct and of every struct within it."""
    fields = list(getattr(info, "fields", ()))
    inner = [*(field.type for field in fields), *getattr(info, "types", ())]
    return fields + [field for each in inner for field in _fields(each)]


def _choices(shape: type, key: str) -> list[str]:
    kinds = [field.type for field in _fields(msgspec.inspect.type_info(shape)) if field.name == key.partition("[")[0]]
    return [str(value) for kind in kinds for value in getattr(getattr(kind, "value_type", kind), "values", ())]
