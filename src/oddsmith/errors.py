"""Failures that end a command. An expected "no" is a `Refusal` value instead."""


class OddsmithError(Exception):
    """A failure whose message is written for the operator."""

    exit_code = 1


class InputError(OddsmithError):
    """Bad usage, configuration or input."""

    exit_code = 2


class SafetyError(OddsmithError):
    """Going on could put money at risk."""

    exit_code = 3


class LedgerError(OddsmithError):
    """The ledger does not verify."""

    exit_code = 4
