"""Files as Windows, word processors and web pages leave them."""

import re

import pytest

from oddsmith.config.environment import read_variables
from oddsmith.config.files import read_text
from oddsmith.config.playbooks import load_playbook
from oddsmith.errors import InputError
from oddsmith.reports.results.forecast_file import read_forecasts
from oddsmith.research import skills


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("oddsmith.toml", "[research]\nsearch = \u201cnone\u201d\n", "line 2.*curly quotation marks"),
        ("oddsmith.toml", "[research]\ndaily_budget =\xa03\n", "line 2.*no-break"),
        ("oddsmith.toml", "```toml\n[research]\n```\n", "Markdown fence"),
        ("oddsmith.toml", "[funds.a]\nbankroll = 1,000\n", "write it as 1000"),
        ("oddsmith.toml", "[funds.a.limits]\nmarket = 25%", "write it as 1000 or 0.25"),
        ("oddsmith.toml", "[research]\ndaily_budget = 1e99999999999999999999", "not valid TOML"),
        ("oddsmith.toml", "[research]\n".encode("utf-16-le").decode(), "save it as UTF-8"),
        ("oddsmith.toml.txt", "[research]\n", "take .txt off"),
        ("env", 'KALSHI_PRIVATE_KEY="C:\\tom\\planted.pem"', "line 1.*between single ones"),
        ("env", "A=1\nODDSMITH_DASHBOARD_TOKEN=\u201cplanted\u201d", "line 2.*curly"),
        ("env", '$env:LLM_API_KEY="planted"', "line 1 is not NAME=value"),
        ("env", "\u200bLLM_API_KEY=planted", "invisible"),
        ("env", "KALSHI_PRIVATE_KEY=-----BEGIN KEY-----\nplanted\n-----END KEY-----", "needs quotes"),
        ("env", "ODDSMITH_DECISION_PROMPT_PATH=~prompts/mine.md", "write ~/"),
    ],
)
def test_what_cannot_be_read_as_meant_is_refused_with_its_cause(oddsmith, home, name, text, cause):
    (home / "env").touch()
    (home / name).write_text(text, encoding="utf-8")
    result = oddsmith.text("status", "--env-file", home / "env")
    assert (result.code, "planted" in result.err) == (2, False)
    assert re.search(cause, result.err), result.err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["€5", "°", "Å—é", "café"])
def test_a_short_text_is_never_taken_for_another_encoding(home, text, encoding):
    (path := home / "file").write_text(text, encoding=encoding)
    assert read_text(path) == text
    path.write_text(f"probability,market_price,outcome,forecaster\n.5,.5,1,{text}\n", encoding=encoding)
    assert read_forecasts(path)[0].forecaster == text


def test_windows_paths_and_quoted_keys_arrive_whole(home):
    (home / "env").write_text('A=C:\\tom\\new.pem\nB=\'C:\\tom\\new.pem\'\nC="-----BEGIN\nx\n-----END"\nD=" "\n')
    found = read_variables(home / "env")
    assert [found.get(name) for name in "ABCD"] == [
        r"C:\tom\new.pem",
        r"C:\tom\new.pem",
        "-----BEGIN\nx\n-----END",
        None,
    ]


def test_a_playbooks_path_that_toml_unescaped_is_refused(home):
    (home / "playbook.toml").write_text('method = "external"\ncommand = ["C:\\tools\\run.exe"]')
    with pytest.raises(InputError, match="single quotes"):
        load_playbook(home.name, [home.parent])


def test_a_skill_pasted_from_a_web_page_is_the_same_skill():
    text = "---\nname: a\ndescription: Two words\nmetadata:\n  keywords: b, c\n---\nText.\n"
    assert skills.parse(text.replace(" ", "\xa0")) == skills.parse(text)


def test_an_accent_written_either_way_is_one_forecaster(home):
    path = home / "forecasts.csv"
    path.write_text(
        "forecaster,probability,market_price,outcome\nZo\xeb,.5,.5,1\nZoe\u0308,.5,.5,1\n", encoding="utf-8"
    )
    assert {row.forecaster for row in read_forecasts(path)} == {"Zo\xeb"}
