"""Commands for PostgreSQL and workers."""

from collections.abc import Callable

COMMANDS: tuple[Callable[..., object], ...] = ()
