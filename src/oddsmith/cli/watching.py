"""The dashboard."""

from collections.abc import Callable

COMMANDS: tuple[Callable[..., object], ...] = ()
