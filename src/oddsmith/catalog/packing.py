"""How the tape packs a value, and a run of a catalog's rows. This is a stored format."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
import zstandard


def packed(value: object) -> bytes:
    return zstandard.compress(msgspec.msgpack.encode(value))


def unpacked(body: bytes, shape: Any) -> Any:
    return msgspec.msgpack.decode(zstandard.decompress(body), type=shape)


def part_of(rows: Sequence[tuple[Any, ...]], names: Sequence[str]) -> bytes:
    """Named columns, which compress far better than rows."""
    return packed(dict(zip(names, zip(*rows, strict=True), strict=True)))


def rows_of(parts: Iterable[bytes], names: Sequence[str]) -> Iterator[tuple[Any, ...]]:
    for part in parts:
        columns = unpacked(part, dict[str, list[Any]])
        blank = [None] * len(columns[names[0]])
        yield from zip(*(columns.get(name, blank) for name in names), strict=True)
