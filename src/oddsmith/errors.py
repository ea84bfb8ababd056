"""Failures that end a command. An expected "no" is a `Refusal` value instead."""

from collections.abc import Iterable

_SHORTEST_SECRET = 8  # a local server's placeholder key, such as "x", is part of ordinary words
_secrets: tuple[str, ...] = ()


def keep_secret(values: Iterable[str]) -> None:
    """From now on, no error of this process repeats these, whichever service echoes one."""
    global _secrets
    _secrets = tuple(sorted({*_secrets, *(each for each in values if len(each) >= _SHORTEST_SECRET)}, key=len))


def redacted(text: str) -> str:
    for secret in reversed(_secrets):
        text = text.replace(secret, "[secret]")
    return text


class OddsmithError(Exception):
    """A failure whose message is written for the operator."""

    exit_code = 1

    def __init__(self, message: str) -> None:
        super().__init__(redacted(message))


class InputError(OddsmithError):
    """Bad usage, configuration or input."""

    exit_code = 2


class SafetyError(OddsmithError):
    """Going on could put money at risk."""

    exit_code = 3


class LedgerError(OddsmithError):
    """The ledger does not verify."""

    exit_code = 4
