"""A damaged reply ends in a named refusal or error: never a traceback, a hang, an invented number or a signature."""

import re
from random import Random

import pytest

from tests.fuzz.targets import TARGETS, commands


@pytest.mark.parametrize("name", TARGETS)
def test_mutated_replies(name):
    target, cases = TARGETS[name]
    for case in range(cases):
        try:
            target(Random(case), log := [])
        except Exception as error:
            error.add_note(f"case {case}: {log}")
            raise


def test_the_commands_that_are_fuzzed_do_trade():
    assert re.search(r"([1-9]\d*) of \1 YES", commands(Random(1), [], share=0))
