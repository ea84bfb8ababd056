"""The one rule for characters that could hide, reorder or break out of the text round them."""

import re

# Controls, bidirectional marks, invisible spaces and tags, and what UTF-8 or XML cannot hold. The two joiners stay,
# since Persian and emoji need them.
_BESIDE_NEWLINE = (
    r"\x00-\x09\x0b-\x1f\x7f-\x9f\xad\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f\ufeff\U000e0000-\U000e007f"
    r"\ud800-\udfff\ufffe\uffff"
)
ONE_CLEAN_LINE = rf"\A[^\n{_BESIDE_NEWLINE}]*\Z"
_CONTROL = re.compile(f"[{_BESIDE_NEWLINE}]")


def clean(text: str) -> str:
    """With a space in place of each."""
    return _CONTROL.sub(" ", text)


def clean_line(text: str) -> str:
    return clean(text).replace("\n", " ")
