"""`make bench` leaves nothing out by accident."""

import inspect

from benchmarks.commands import NOT_TIMED, SUITES, parts
from oddsmith import api
from oddsmith.cli import app


def commands(group, *above):
    names = [name for name in group if not name.startswith("-")]
    return [each for name in names for each in commands(group[name], *above, name)] or [" ".join(above)]


def test_every_command_and_api_function_is_timed_or_named_as_not():
    rows = [parts(row) for suite in SUITES.values() for row in suite]
    timed = {" ".join(words[:count]) for _, _, words in rows for count in (1, 2)} | {label for label, _, _ in rows}
    functions = [f"api.{name}" for name in api.__all__ if inspect.isfunction(getattr(api, name))]
    assert {*commands(app), *functions} - timed == set(NOT_TIMED)
