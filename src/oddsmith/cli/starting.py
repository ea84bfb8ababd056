"""The one process that a user leaves running."""

from collections.abc import Callable

COMMANDS: tuple[Callable[..., object], ...] = ()
