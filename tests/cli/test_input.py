import re
import subprocess
import sys

import pytest

from oddsmith.config.settings import Settings, load_settings


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("[research]\ndaily_budjet = 3", "research.daily_budjet: unknown key; did you mean daily_budget?"),
        ("[Research]\ndaily_budget = 3", "did you mean research?"),
        ("[research]\ndaily_budget = -1", "daily_budget must be between"),
        ("[research]\ndaily_budget = nan", "daily_budget must be between"),
        ('[research]\ndaily_budget = "lots"', "research.daily_budget"),
        ("[funds.a]\nlimits = { kelly_fraction = 1.5 }", "funds.a.limits: kelly_fraction must be between 0 and 1"),
        ("[funds.a]\nbankroll = 0", "bankroll"),
        ("[funds.a]\nbankroll = true", "funds.a.bankroll"),
        ('[funds.a]\nvenues = ["nyse"]', "nyse"),
        ('[funds.a]\nplaybooks = ["nope"]', "there is no playbook nope"),
        ('[funds.a]\nplaybooks = ["../manual"]', "cannot name a playbook"),
        ('[funds."../a"]', "cannot name a fund"),
        ("[funds.a]\nfixed = { other = { trust = 1 } }", "other"),
        ("[scan]\nwindow_hours = [5, 1]", "window_hours"),
        ("[research\n", "line 1"),
        ("# " + "x" * 2**20, "larger than 1 MiB"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_setting_exits_2_and_is_named(oddsmith, stage, text, named):
    oddsmith.configure(text)
    result = oddsmith.text("run")
    assert (result.code, result.out, stage.requests) == (2, "", [])
    assert named in result.err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_files_read_the_same_however_they_were_saved(oddsmith, home, monkeypatch, encoding):
    monkeypatch.delenv("ODDSMITH_HOME")
    (home / "mine.toml").write_text(
        "# caf\xe9 \u2019\n[funds.a]\nbankroll = 12.34\n", encoding=encoding, newline="\r\n"
    )
    lines = f"# caf\xe9\n\nexport oddsmith_home = '{home}'\nODDSMITH_CONFIG={home / 'mine.toml'}  # mine\n"
    (home / "env").write_text(lines, encoding=encoding, newline="\r\n")
    assert oddsmith("status", "--env-file", home / "env")["funds"][0]["cash"] == "12.34"


def test_an_explicit_path_that_is_missing_never_falls_back(oddsmith, home, monkeypatch):
    assert (
        oddsmith.text("status", "--config", home / "nope").code
        == oddsmith.text("status", "--env-file", home / "nope").code
        == 2
    )
    monkeypatch.setenv("ODDSMITH_CONFIG", str(home / "nope"))
    assert "nope" in oddsmith.text("status").err


def test_a_bad_env_line_is_located_but_never_repeated(oddsmith, home):
    (home / "env").write_text("A=1\n\nLLM_API_KEY: sk-planted-secret\n")
    result = oddsmith.text("status", "--env-file", home / "env")
    assert (result.code, "line 3" in result.err, "planted" in result.err) == (2, True, False)


@pytest.mark.parametrize(
    "variables",
    [
        {"TRADING_MODE": "paper"},
        {"KALSHI_API_BASE_URL": "https://external-api.kalshi.com.example/trade-api/v2"},
        {"KALSHI_API_BASE_URL": "http://127.0.0.1@other.example/trade-api/v2"},
        {"KALSHI_API_BASE_URL": "http://127.0.0.1:9"},
        {"POLYMARKET_CLOB_API_BASE_URL": "http://clob.polymarket.com"},
        {"LLM_PROVIDER": "gpt"},
        {"LLM_PROVIDER": "openai", "LLM_MODEL": "m", "LLM_API_KEY": ""},
        {"LLM_API_KEY": "\u201ckey\u201d"},
        {"ODDSMITH_DATABASE_URL": "mysql://user:planted@localhost/db"},
    ],
)
def test_a_bad_variable_exits_2_and_is_named(oddsmith, monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    result = oddsmith.text("status")
    assert (result.code, name in result.err, "planted" in result.err) == (2, True, False)


def test_a_model_with_no_known_price_is_refused_before_anything_is_read(oddsmith, stage, monkeypatch):
    for name, value in {"PROVIDER": "openai", "MODEL": "unheard-of", "API_KEY": "k", "BASE_URL": stage.origin}.items():
        monkeypatch.setenv(f"LLM_{name}", value)
    result = oddsmith.text("run")
    assert (result.code, "prices" in result.err, stage.requests) == (2, True, [])


@pytest.mark.parametrize(
    ("command", "named"),
    [
        *(
            (f"forecast kalshi:A --probability {bad}", "--probability")
            for bad in ("1.2", "-0.1", "nan", "70", "0,7", "1e-99999")
        ),
        ("forecast kalshi:A", "--probability"),
        ("forecast kalshi:A --probability 0.6 --low 0.7", "--low"),
        ("forecast A --probability 0.6", "kalshi:TICKER"),
        ("forecast nyse:A --probability 0.6", "nyse"),
        ("forecast kalshi:NOPE --probability 0.6", "kalshi:NOPE"),
        ("forecast kalshi:DONE --probability 0.6", "settled"),
        ("market polymarket:some-slug", "does not list"),
        ("preview kalshi:A --contracts 5", "--side"),
        ("preview kalshi:A --side maybe --contracts 5", "--side"),
        ("preview kalshi:A --side yes --contracts 0", "--contracts"),
        ("status --fund nope", "nope"),
        ("run --days 3", "--sandbox"),
        ("verify --head xyz", "--head"),
        ("frobnicate", "frobnicate"),
    ],
)
def test_bad_input_exits_2_names_the_cause_and_stores_nothing(oddsmith, stage, command, named):
    stage.kalshi("A")
    stage.settle(stage.kalshi("DONE"), "1")
    result = oddsmith.text(*command.split())
    assert (result.code, result.out) == (2, "")
    assert named in result.err
    assert oddsmith("verify")["entries"] == 0


def test_a_probability_may_be_a_percentage(oddsmith, stage):
    assert oddsmith("forecast", stage.kalshi("A"), "--probability", "70%")["probability"] == "0.7"


def test_init_writes_the_true_defaults_and_never_overwrites(oddsmith, home):
    oddsmith("init")
    path = home / "oddsmith.toml"
    assert load_settings(path) == Settings()
    path.write_text(re.sub(r"^# (\w+ = )", r"\1", path.read_text(), flags=re.MULTILINE))
    edited = path.read_text()
    assert load_settings(path) == Settings()
    assert (oddsmith.text("init").code, path.read_text()) == (2, edited)


@pytest.mark.parametrize(
    ("command", "heavy"),
    [
        ("--help", "sqlalchemy httpx2 msgspec"),
        ("status", "httpx2 numpy pydantic"),
        ("scan", "sqlalchemy numpy pydantic"),
    ],
)
def test_quick_commands_do_not_load_heavy_libraries(command, heavy):
    script = f"import sys; from oddsmith.cli import execute; execute([{command!r}]); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert set(heavy.split()).isdisjoint(loaded)


@pytest.mark.parametrize("words", [("status", "--home"), ("status", "--config"), ("export", "--out")])
def test_an_empty_path_is_not_the_current_folder(oddsmith, monkeypatch, tmp_path, words):
    monkeypatch.chdir(tmp_path)
    result = oddsmith.text(*words, "")
    assert (result.code, f"{words[1]} is empty" in result.err) == (2, True)


def test_with_standard_input_closed_there_is_nobody_to_ask(oddsmith, stage, monkeypatch):
    oddsmith.trust_manual()
    oddsmith.bet(stage.kalshi("A-1"), "0.7")
    monkeypatch.setattr("sys.stdin", None)
    assert "nobody to ask" in oddsmith.text("close").err
