"""Writing Markdown."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal

from oddsmith.domain.money import plain
from oddsmith.text import clean_line

_MARKUP = re.compile(r"([\\`*\[\]<>|&~#$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.)")


def section(title: str, headers: str, rows: Iterable[Sequence[object]]) -> Iterable[str]:
    if lines := [f"| {' | '.join(map(escaped, row))} |" for row in rows]:
        names = headers.split()
        yield from (f"## {title}\n", f"| {' | '.join(names)} |", "|---" * len(names) + "|", *lines, "")


def escaped(value: object) -> str:
    """Nothing from a venue or a model can act as markup, or leave its cell."""
    text = "" if value is None else plain(value) if isinstance(value, Decimal) else str(value)
    return _MARKUP.sub(r"\\\1", clean_line(text))
