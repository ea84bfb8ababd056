"""A damaged reply ends in a named refusal or error: never a traceback, a hang, an invented number or a signature."""

import re
from random import Random

import pytest

from oddsmith.venues.kalshi.stream import KalshiReplica
from tests.captures import needs_captures
from tests.fuzz.targets import TARGETS, commands
from tests.streams.captured import feed, following, kalshi_frames, kalshi_names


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


@needs_captures
def test_a_level_whose_mirror_would_round_to_a_dollar_drops_its_book():
    frames = kalshi_frames("orderbook_demo_use_yes_price")
    frames[-1]["msg"] |= {"side": "no", "price_dollars": "1e-40", "delta_fp": "1"}
    replica = feed(following(KalshiReplica(), kalshi_names(frames)), frames)
    assert (replica.kept, "impossible level" in replica.trouble) == ({}, True)
