"""Replaying the past."""

from collections.abc import Callable

COMMANDS: tuple[Callable[..., object], ...] = ()
