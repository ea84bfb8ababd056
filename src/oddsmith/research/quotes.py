"""Comparing what a model wrote with what a source says: passages, numbers and years."""

import html
import re
import unicodedata
from decimal import Decimal

SHORTEST_QUOTE = 20
_TYPOGRAPHY = str.maketrans(
    dict.fromkeys("\u2018\u2019\u201a\u201b", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u201f", '"')
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212", "-")
    | dict.fromkeys("\u00ad\u200b\ufeff", "")
)
_SPACE_BEFORE_PUNCTUATION = re.compile(r" (?=[,.;:!?])")
_NO_CHARACTER = re.compile(r"&(?=#[0-9]{100})")  # `html.unescape` raises on a number of 4,300 digits
_UNITS = {
    "percent": r"%|per ?cent\b",
    "basis_points": r"bps?\b|basis points?\b",
    "thousand": r"k\b|thousand\b",
    "million": r"mn?\b|million\b",
    "billion": r"bn?\b|billion\b",
    "trillion": r"tn?\b|trillion\b",
}
_NUMBER = re.compile(
    r"(\d+(?:,\d{3}(?!\d))*(?:\.\d+)?) ?(?:" + "|".join(f"(?P<{unit}>{said})" for unit, said in _UNITS.items()) + ")?"
)
_YEAR = re.compile(r"(?<![\d$€£])(?<!\d[.,])(?:19|20)\d\d(?![.,]?\d|%)")


def normalise(text: str) -> str:
    folded = unicodedata.normalize("NFKC", html.unescape(_NO_CHARACTER.sub("", text))).translate(_TYPOGRAPHY).casefold()
    return _SPACE_BEFORE_PUNCTUATION.sub("", " ".join(folded.split()))


def is_quoted(quote: str, text: str) -> bool:
    """Whether `quote` is one unbroken passage of `text`, and long enough to mean something."""
    passage = normalise(quote)
    return len(passage) >= SHORTEST_QUOTE and passage in normalise(text)


def unsupported_numbers(claim: str, support: str) -> list[str]:
    """The numbers in `claim` that `support` lacks. They compare by value, and by unit where both give one."""
    known = [(_value(number), number.lastgroup) for number in _NUMBER.finditer(normalise(support))]
    return [
        number[0].strip()
        for number in _NUMBER.finditer(normalise(claim))
        if not any(
            value == _value(number) and number.lastgroup in (None, unit or number.lastgroup) for value, unit in known
        )
    ]


def years_in(text: str) -> set[int]:
    return {int(year) for year in _YEAR.findall(text)}


def _value(number: re.Match[str]) -> Decimal:
    return Decimal(number[1].replace(",", ""))
