"""How far each piece of unattended work has got. It is kept where the ledger is kept, but outside the chain."""

from collections.abc import Mapping
from typing import TypeVar

import msgspec

from oddsmith.engine.runtime import Runtime

T = TypeVar("T")

_FOLDER = "cursors"


def load(runtime: Runtime, name: str, shape: type[dict[str, T]]) -> dict[str, T]:
    """Nothing, if the file is gone or damaged."""
    try:
        path = runtime.files(runtime.home.state / _FOLDER).fetch(f"{name}.json")
        return msgspec.json.decode(path.read_bytes(), type=shape)
    except (FileNotFoundError, ValueError, RecursionError):
        return {}


def store(runtime: Runtime, name: str, cursors: Mapping[str, object]) -> None:
    runtime.files(runtime.home.state / _FOLDER).put(f"{name}.json", msgspec.json.encode(cursors))
