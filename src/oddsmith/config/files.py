"""Reading the files that people write."""

import difflib
import re
import tomllib
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeVar

import charset_normalizer
import msgspec

from oddsmith.errors import InputError

T = TypeVar("T")

MAX_BYTES = 2**20
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is larger than {MAX_BYTES >> 20} MiB")
    text = charset_normalizer.from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if text is None:
        raise InputError(f"{path} is not text; save it as UTF-8")
    return re.sub(r"\r\n?", "\n", str(text))


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path), parse_float=Decimal)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error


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
