"""Failures that end a command. An expected "no" is a `Refusal` value instead."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import Any

_SHORTEST_SECRET = 8  # a local server's placeholder key, such as "x", is part of ordinary words
_secrets: tuple[str, ...] = ()


def keep_secret(values: Iterable[str]) -> None:
    """From now on, no error or log of this process repeats these, whichever service echoes one."""
    global _secrets
    _secrets = tuple(sorted({*_secrets, *(each for each in values if len(each) >= _SHORTEST_SECRET)}, key=len))
    if _secrets:
        _redact_logs()


def redacted(text: str) -> str:
    for secret in reversed(_secrets):
        text = text.replace(secret, "[secret]")
    return text


def excerpt(text: object) -> str:
    """Redacted before it is cut, since half a secret would no longer be recognised."""
    return redacted(str(text))[:200]


@cache
def _redact_logs() -> None:
    """Libraries log tracebacks too, each through handlers of its own."""
    import logging

    make = logging.getLogRecordFactory()

    def make_redacted(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make(*args, **kwargs)
        with suppress(TypeError, ValueError):  # a message that does not fit its arguments is for logging to report
            if (clean := redacted(said := record.getMessage())) != said:
                record.msg, record.args = clean, ()
        if record.exc_info:
            record.exc_text = redacted(logging.Formatter().formatException(record.exc_info))
        return record

    logging.setLogRecordFactory(make_redacted)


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
