"""What the venues' ladders share.

Sizing takes YES at one rung to imply YES at every lower rung of that ladder, so any doubt means no ladder.
"""

import re

Rung = tuple[str, float] | tuple[None, None]  # a market's ladder, and its place on it
NO_RUNG = (None, None)

_TWISTED = re.compile(
    r"\b(?:not|no(?!\.)|none|never|neither|nor|fails?|without|unless|exactly|between|only|first to)\b|n['\u2019]t\b",
    re.IGNORECASE,
)


def is_plain(question: str) -> bool:
    """Whether the wording is free of anything that could turn a threshold round, or bound it on both sides."""
    return not _TWISTED.search(question)
