"""Libraries that only some features need."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata, util

from oddsmith.errors import InputError


@contextmanager
def needing(extra: str, feature: str) -> Iterator[None]:
    """Round the imports of an extra. The advice names its libraries and this Python, so that it works however
    Oddsmith was installed, and never asks an index for Oddsmith itself.
    """
    try:
        yield
    except ImportError as error:
        declared = (each.partition(";") for each in metadata.requires("oddsmith") or ())
        libraries = [library for library, _, marker in declared if marker.strip() == f"extra == '{extra}'"]
        with_pip, with_uv = (
            [sys.executable, "-m", "pip", "install"],
            ["uv", "pip", "install", "--python", sys.executable],
        )
        command = shlex.join([*(with_pip if util.find_spec("pip") else with_uv), *libraries])
        raise InputError(f"{feature} needs {error.name or 'another library'}; to install it: {command}") from None
