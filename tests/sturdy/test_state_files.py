"""The small files of a home, garbled, emptied, or with a folder in their place."""

import gzip
from importlib import metadata

import pytest

from oddsmith.cli.options import Common
from oddsmith.service import cursors
from oddsmith.web import assets


def spoil(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.mkdir() if content is None else path.write_bytes(content)


DAMAGE = pytest.mark.parametrize("content", [b'{"\xff\xfe', b"", None], ids=["garbled", "empty", "folder"])


@DAMAGE
@pytest.mark.parametrize("name", ["seed", "kalshi-account.json", "jupiter-account.json", "ledger.postgres"])
def test_one_that_says_which_world_or_ledger_this_is_stops_the_command_and_is_named(oddsmith, home, name, content):
    oddsmith.configure('[funds.a]\naccount = "kalshi"\n[funds.b]\naccount = "jupiter"')
    spoil(path := home / "sandbox" / name, content)
    result = oddsmith.text("status", "--sandbox")
    assert (result.code in (1, 2), str(path) in result.err) == (True, True)


@DAMAGE
def test_the_sandbox_can_then_be_begun_anew(oddsmith, home, content):
    oddsmith.trust_manual()
    spoil(home / "sandbox" / "seed", content)
    oddsmith("run", "--sandbox", "--seed", 7, "--days", 1)
    assert (home / "sandbox" / "seed").read_text() == "7"


@pytest.mark.parametrize("content", [b'{"\xff": 1}', b"", b"[" * 10**5], ids=["garbled", "empty", "deep"])
def test_damaged_cursors_count_as_none(home, content):
    spoil(home / "cursors" / "alerts.json", content)
    with Common().runtime() as runtime:
        assert cursors.load(runtime, "alerts", dict[str, int]) == {}


@DAMAGE
def test_the_charts_script_is_made_again(home, monkeypatch, content):
    monkeypatch.setattr(assets, "_bundle", lambda: gzip.compress(b"script"))
    spoil(home / f"vega-{metadata.version('vl-convert-python')}.js.gz", content)
    assert gzip.decompress(assets._vega(home)) == b"script"
