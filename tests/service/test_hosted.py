"""The workflows' own steps against the served sandbox, and the units. GitHub, systemd and launchd run none of it."""

import plistlib
import re
import shutil
import subprocess
from configparser import ConfigParser
from pathlib import Path

import pytest
import yaml

from oddsmith.cli import app, execute
from oddsmith.clock import Clock
from oddsmith.sandbox.app import application, variables
from oddsmith.sandbox.world import World
from scripts import hosted
from tests.served import served

ROOT = Path(__file__).parents[2]
DEPLOYMENT = ROOT / "examples/deployment"
WORKFLOWS = [*ROOT.glob(".github/workflows/*.yml"), *DEPLOYMENT.glob(".github/workflows/*.yml")]


class Runner:
    def __init__(self, folder, monkeypatch, capsys):
        self._folder, self._monkeypatch, self._capsys = folder, monkeypatch, capsys
        shutil.copytree(DEPLOYMENT, folder / "caller")
        monkeypatch.setattr(hosted, "CALLER", folder / "caller")
        monkeypatch.setattr(hosted, "HOME", folder / "kept")
        monkeypatch.setattr(hosted.subprocess, "run", self._in_process)

    def step(self, name, **environment):
        files = {name: self._folder / name for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
        usual = {"COMMAND": "run", "TRADING_MODE": "observe", "GITHUB_RUN_ID": "1"}
        for variable, value in (usual | files | environment).items():
            self._monkeypatch.setenv(variable, str(value))
        for path in files.values():
            path.write_text("")
        code = getattr(hosted, name)()
        self.output, self.summary = (path.read_text() for path in files.values())
        self.log = "".join(self._capsys.readouterr())
        return code

    def _in_process(self, command, env, capture_output, **_):
        """Spares each cycle the seconds that a new process takes to import the model libraries."""
        with self._monkeypatch.context() as patch:
            patch.setattr("os.environ", env)
            patch.setattr("oddsmith.engine.cycle.git_commit", lambda: None)
            code = execute(command[3:])
        return subprocess.CompletedProcess(command, code, *(each.encode() for each in self._capsys.readouterr()))


@pytest.fixture
def runner(tmp_path, monkeypatch, capsys):
    return Runner(tmp_path, monkeypatch, capsys)


@pytest.mark.parametrize(
    ("mode", "private", "account", "database", "output"),
    [
        ("observe", "true", "true", "false", "open=true\n"),
        ("observe", "false", "false", "false", "open=true\n"),
        ("observe", "false", "true", "false", ""),
        ("observe", "", "true", "false", ""),
        ("observe", "false", "false", "true", "open=false\n"),
        ("live", "false", "true", "true", "open=false\n"),
        ("live", "true", "true", "true", "open=true\n"),
        ("live", "true", "true", "false", ""),
        ("LIVE", "true", "true", "true", ""),
    ],
)
def test_what_may_run_and_what_may_be_kept(runner, mode, private, account, database, output):
    code = runner.step("plan", TRADING_MODE=mode, PRIVATE=private, HAS_ACCOUNT=account, HAS_DATABASE=database)
    assert (code, runner.output, "::error::" in runner.log) == (0 if output else 2, output, not output)


def test_the_example_deployment_is_summarised_when_private_and_silent_when_public(runner, tmp_path):
    with served(application(World(1), Clock(), {})) as origin:
        given = variables(origin) | {"CONFIG": "oddsmith.toml", "PROMPT": "prompt.md", "OPEN": "true"}
        assert runner.step("cycle", **given) == 0, runner.log
        assert all(each in runner.summary for each in ("began afresh", "| account | observe | after |", "| analyst |"))
        assert len(list(tmp_path.glob(f"kept/reports/{Path(runner.output.strip()).name}.*"))) == 2
        assert any("Replace this file" in path.read_text() for path in tmp_path.glob("kept/documents/*/*"))
        assert (runner.step("cycle"), "nothing was done" in runner.summary, "afresh" in runner.summary) == (
            0,
            True,
            False,
        )
        assert runner.step("cycle", COMMAND="monitor", OPEN="false") == 0
        assert (runner.log, runner.output) == ("`oddsmith monitor`, in observe mode: done.\n", "")
        assert not re.search(r"[\d$]|account|kalshi", runner.summary)
        assert runner.step("cycle", KALSHI_PRIVATE_KEY="broken") == 2
        assert "KALSHI" not in runner.log + runner.summary
    assert runner.step("cycle", CONFIG="../GITHUB_OUTPUT") == runner.step("cycle", CONFIG="absent.toml") == 2


@pytest.mark.parametrize("path", WORKFLOWS, ids=lambda path: path.name)
def test_a_workflow_only_reads_and_puts_no_input_in_a_shell(path):
    workflow = yaml.safe_load(path.read_text())
    [job] = workflow["jobs"].values()
    assert workflow["permissions"] == {"contents": "read"}
    assert not any("${{" in step.get("run", "") for step in job.get("steps", ()))
    if "schedule" in workflow[True]:  # YAML reads `on` as a truth value
        assert job["with"]["mode"] == "observe"


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint on PATH")
def test_actionlint_accepts_each_workflow_and_the_examples_calls(tmp_path):
    (tmp_path / ".git").mkdir()
    (folder := tmp_path / ".github/workflows").mkdir(parents=True)
    for path in WORKFLOWS:
        (folder / path.name).write_text(re.sub(r"OWNER/REPOSITORY/(\S+)@COMMIT", r"./\1", path.read_text()))
    checked = subprocess.run(["actionlint"], cwd=tmp_path, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr


def test_each_unit_names_a_real_command():
    unit = ConfigParser(interpolation=None)
    unit.read(ROOT / "examples/units/oddsmith.service")
    agent = plistlib.loads((ROOT / "examples/units/local.oddsmith.plist").read_bytes())
    for _, *arguments in (unit["Service"]["ExecStart"].split(), agent["ProgramArguments"]):
        assert app.parse_args(arguments, exit_on_error=False)[0].__name__ == "start"
