"""Real venue replies. They belong to others, so they are read in place and the tests skip without them."""

import gzip
import json
from functools import cache
from pathlib import Path

import pytest
import yaml

DATA = Path(__file__).parents[2] / "shared" / "data"

needs_captures = pytest.mark.skipif(not DATA.is_dir(), reason="the venue captures are not in ../shared/data")


def capture(name):
    path = DATA / name
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return [json.loads(line) for line in content.splitlines()] if ".jsonl" in name else json.loads(content)


@cache
def kalshi_specification():
    """Its OpenAPI document, no longer requiring the fields that have since been removed."""
    spec = yaml.load((DATA / "kalshi/spec/openapi-3.28.0.yaml").read_text(), yaml.CSafeLoader)
    for name, changes in capture("kalshi/spec/fields-3.34.0.json").items():
        if removed := isinstance(changes, dict) and changes.get("removed_since_3.28"):
            schema = spec["components"]["schemas"][name]
            schema["required"] = [each for each in schema["required"] if each not in removed]
    return spec
