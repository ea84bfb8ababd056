"""Real venue replies. They belong to others, so they are read in place and the tests skip without them."""

import gzip
import json
from pathlib import Path

import pytest

DATA = Path(__file__).parents[2] / "shared" / "data"

needs_captures = pytest.mark.skipif(not DATA.is_dir(), reason="the venue captures are not in ../shared/data")


def capture(name):
    path = DATA / name
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return [json.loads(line) for line in content.splitlines()] if ".jsonl" in name else json.loads(content)
