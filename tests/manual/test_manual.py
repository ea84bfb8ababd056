"""The README and docs/ say what the product does, and name all that it has."""

import io
import json
import re
import shlex
import shutil
import subprocess
import tomllib
from importlib.resources import files
from pathlib import Path

import msgspec
import pytest
from cyclopts import MissingArgumentError

from oddsmith import api
from oddsmith.cli import app
from oddsmith.config.files import convert
from oddsmith.config.playbooks import SHIPPED, Spec
from oddsmith.config.settings import Settings, load_settings
from oddsmith.domain.refusals import Reason
from tests.results.conftest import undrawn  # noqa: F401

ROOT = Path(__file__).parents[2]
PAGES = {path: path.read_text() for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
MANUAL = "\n".join(PAGES.values())
INITIAL = files("oddsmith.config").joinpath("oddsmith.toml").read_text()
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# These never end, or need what the sandbox does not have: a database, a chat, an order in doubt, a shell.
ONLY_PARSED = re.compile(r"(start|dashboard|sandbox|mcp|worker|watch run|move|alert|resolve|--completion)\b")
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return [body for kind, body in FENCE.findall(PAGES[page]) if kind == language]


def command_lines(page):
    """Each `oddsmith` line of the shell blocks, with the variables that are set for it."""
    for block in blocks(page, "sh"):
        exported = {}
        for line in block.replace("\\\n", " ").splitlines():
            words = shlex.split(re.sub(r" [>|] .*", "", line), comments=True)
            given = dict(word.split("=", 1) for word in words if re.match(r"[A-Z_]+=", word))
            if words[:1] == ["export"]:
                exported |= given
            elif words[len(given) :][:1] == ["oddsmith"]:
                yield exported | given, words[len(given) + 1 :]


def commands(parent=app, prefix=""):
    for name in (name for name in parent if not name.startswith("-")):
        options = {argument.name for argument in parent[name].assemble_argument_collection()}
        yield prefix + name, {each for each in options if each.startswith("--")}
        yield from commands(parent[name], f"{prefix}{name} ")


def keys(shape):
    for field in msgspec.structs.fields(shape):
        yield field.name
        if isinstance(field.default, msgspec.Struct):
            yield from keys(field.default)


def settings_of(text, folder):
    (folder / "example.toml").write_text(text)
    return load_settings(folder / "example.toml")


@each_page
def test_links_resolve(page):
    for target in re.findall(r"\]\((?!https://)([^)]+)\)", FENCE.sub("", PAGES[page])):
        name, _, anchor = target.partition("#")
        path = (page.parent / name).resolve() if name else page
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", FENCE.sub("", path.read_text()), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], target
    assert page.name == "README.md" or f"(docs/{page.name}" in PAGES[ROOT / "README.md"]


@each_page
def test_commands_parse(page):
    for _, words in command_lines(page):
        app.parse_args(words, exit_on_error=False, print_error=False)
    # A sentence may name a command without its arguments.
    for mention in re.findall(r"`oddsmith ([a-z][^`]*)`", PAGES[page]):
        try:
            app.parse_args(shlex.split(mention), exit_on_error=False, print_error=False)
        except MissingArgumentError:
            assert " --" not in mention, mention
    for target in re.findall(r"(?:^|`)make ([a-z-]+)", PAGES[page], re.MULTILINE):
        assert f"\n{target}:" in (ROOT / "Makefile").read_text()


@each_page
def test_settings_load_and_those_called_defaults_are(page, tmp_path):
    for block in blocks(page, "toml"):
        table = tomllib.loads(block)
        if not table.keys() <= set(Settings.__struct_fields__):
            found, default = convert({"method": "solo"} | table, Spec, page), Spec(method="solo")
        else:
            found, default = settings_of(block, tmp_path), Settings()
        for name in re.findall(r"^\[(\w+)\] +# the defaults$", block, re.MULTILINE):
            assert getattr(found, name) == getattr(default, name)


def test_the_file_that_init_writes_shows_the_defaults(tmp_path):
    assert settings_of(re.sub(r"^# (?=\w+ = )", "", INITIAL, flags=re.MULTILINE), tmp_path) == Settings()


def test_the_manual_names_all_that_there_is_and_no_option_that_there_is_not():
    options = dict(commands())
    named = set(re.findall(r"`(--[a-z-]+)", MANUAL))
    assert named - {"--help", "--version", "--completion"}.union(*options.values()) == set()
    variables = re.findall(r'"([A-Z]+(?:_[A-Z]+)+)"', files("oddsmith.config").joinpath("environment.py").read_text())
    settings = [*keys(Settings), *keys(Settings().funds["research"]), *keys(Spec)]
    names = {name.split()[-1] for name in options}.union(*options.values(), variables, settings, Reason)
    assert names - set(re.findall(r"[\w-]+", MANUAL)) == set()


@pytest.mark.usefixtures("undrawn")
def test_the_examples_run_in_the_sandbox(oddsmith, home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("forecasts.csv").write_text(blocks(ROOT / "docs/scoring.md", "csv")[0])
    [scored] = api.score("forecasts.csv").forecasters
    assert f"evidence {scored.evidence:.2f} and trust {scored.trust:.2f}" in MANUAL
    for page in PAGES:
        for block in blocks(page, "python"):
            exec(block, {"api": api})
        for block in blocks(page, "json"):
            json.loads(block)

    assert oddsmith.text("run", "--sandbox", "--days", 1, "--venue", "kalshi").code == 0
    market = oddsmith("scan", "--sandbox", "--venue", "kalshi", "--min-days", 4)["candidates"][0]["market"]
    placeholders = {"kalshi:TICKER": market, "HASH": oddsmith("verify", "--sandbox")["head"]}
    write_what_the_examples_name(home)
    monkeypatch.setattr("sys.stdin", Agreeing())
    for page in (page for page in PAGES if any(command_lines(page))):
        monkeypatch.setenv("ODDSMITH_HOME", str(own := shutil.copytree(home, tmp_path / page.stem)))
        if page.name in ("going-live.md", "review.md"):
            (own / "oddsmith.toml").write_text(INITIAL + blocks(ROOT / "docs/going-live.md", "toml")[0])
        for variables, words in runnable(page):
            line = [placeholders.get(word, word) for word in words if word != "--sandbox"]
            cheaply = {
                "run": ["--days", 1, "--venue", variables.get("EXCHANGE_ID", "kalshi")],
                "backtest": ["--jobs", 1],
            }
            with monkeypatch.context() as patch:
                for name in variables.keys() & {"EXCHANGE_ID", "TRADING_MODE"}:
                    patch.setenv(name, variables[name])
                result = oddsmith.text(*line, *cheaply.get(words[0], ()), "--sandbox")
            assert result.code == 0, f"{page.name}: oddsmith {shlex.join(words)}: {result.err}"


def test_bash_completes_commands_and_options(oddsmith):
    def offered(*words):
        press = f"COMP_WORDS=(oddsmith {shlex.join(words)}); COMP_CWORD={len(words)}; _oddsmith; echo ${{COMPREPLY[@]}}"
        return subprocess.run(["bash"], input=script + press, capture_output=True, text=True, check=True).stdout.split()

    script = oddsmith.text("--completion", "bash").out
    assert (offered("doc"), offered("fund", "create", "--bank")) == (["doctor"], ["--bankroll"])


class Agreeing(io.StringIO):
    def readline(self):
        return "y\n"


def runnable(page):
    """Simulated days are dear, so of a page's `run` lines only the last is run."""
    lines = [each for each in command_lines(page) if not ONLY_PARSED.match(" ".join(each[1]))]
    earlier_runs = [each for each in lines if each[1][0] == "run"][:-1]
    return [each for each in lines if each not in earlier_runs]


def write_what_the_examples_name(home):
    shutil.copytree(SHIPPED / "long-tail-news", home / "playbooks/rainfall")
    (home / "playbooks/rainfall/playbook.toml").write_text(blocks(ROOT / "docs/playbooks.md", "toml")[0])
    shutil.copytree(ROOT / "examples/python/fade_longshots", "my-playbook")
    for name, text in {
        "quotes.csv": "venue,market,observed_at,yes_bid,yes_ask,outcome\nkalshi,A,2026-01-02,0.48,0.50,1\n",
        "model.csv": "market,made_at,probability\nkalshi:A,2026-01-02,0.7\n",
        "spy.csv": "date,close\n2026-01-02,100\n2026-01-05,101\n",
        "notes.txt": "It may be needed in March.\n",
    }.items():
        Path(name).write_text(text)
