"""An external playbook's command: real processes, on the real clock."""

import asyncio
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from oddsmith.config.playbooks import load_playbook
from oddsmith.errors import OddsmithError
from oddsmith.service.commands import end_orphan, run_command
from tests.postgres import until
from tests.service.conftest import terminate

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses sh")


def agent(home, *command, more=""):
    (folder := home / "playbooks/agent").mkdir(parents=True, exist_ok=True)
    (folder / "playbook.toml").write_text(f'method = "external"\ncommand = {json.dumps(command)}\n{more}')
    return load_playbook("agent", [home / "playbooks"])


def is_running(pid):
    state = Path(f"/proc/{pid}/stat")
    return state.exists() and state.read_text().rpartition(")")[2].split()[0] != "Z"


def test_it_runs_once_with_no_shell_and_no_key_and_a_restart_does_not_repeat_it(oddsmith, home, monkeypatch):
    withheld = {"KALSHI_PRIVATE_KEY": "a", "SOLANA_SEED_PHRASE": "b", "JUPITER_API_KEY": "c", "TRADING_MODE": "observe"}
    (home / "env").write_text("".join(f"{name}={value}\n" for name, value in (withheld | {"AGENT_KEY": "d"}).items()))
    script = "import json, os, sys; print(json.dumps([sys.argv[1], dict(os.environ)]))"
    agent(home, sys.executable, "-I", "-c", script, "$HOME; *")
    oddsmith.configure('[funds.research]\nplaybooks = ["agent"]\n[schedule]\nrun = "off"')

    async def then_stop(*arguments, **options):
        await run_command(*arguments, **options)
        terminate()

    monkeypatch.setattr("oddsmith.service.keeper.run_command", then_stop)
    jobs = oddsmith("start", "--no-dashboard", "--env-file", home / "env")["jobs"]
    assert {"name": "playbook agent", "times": 1, "failed": 0, "problem": ""} in jobs
    argument, seen = json.loads((home / "logs/agent.log").read_text())
    assert (argument, seen["AGENT_KEY"], seen["ODDSMITH_HOME"]) == ("$HOME; *", "d", str(home))
    assert not withheld.keys() & seen.keys()
    monkeypatch.setattr("oddsmith.service.keeper.leave_report", lambda *_: terminate())
    assert "playbook agent: next at" in oddsmith.text("start", "--no-dashboard").err
    assert "agent: its command is not run" in oddsmith.text("start", "--no-dashboard", "--sandbox").err


@pytest.mark.parametrize(
    ("script", "problem"),
    [("echo $!; exit 7", "exited with 7"), ("echo $!; wait", "stopped after 0.005 minutes")],
)
def test_its_output_is_bounded_and_nothing_that_it_started_outlives_it(home, script, problem):
    playbook = agent(
        home, "sh", "-c", f"yes | head -c 999999; echo; sleep 60 & {script}", more="timeout_minutes = 0.005"
    )
    with pytest.raises(OddsmithError, match=problem):
        asyncio.run(run_command(playbook, os.environ, home / "log"))
    output = (home / "log").read_text()
    assert len(output) == 65536
    until(lambda: not is_running(output.split()[-1]), seconds=5)  # a dying process closes its output first


@pytest.mark.parametrize(("fund", "live"), [("account", True), ("research", False)])
def test_only_a_live_funds_agent_is_told_the_mode(oddsmith, start, lab, home, monkeypatch, fund, live):
    agent(home, "sh", "-c", "echo $TRADING_MODE $KALSHI_PRIVATE_KEY")
    lists = dict.fromkeys(("account", "research"), '["manual"]') | {fund: '["agent"]'}
    oddsmith.configure(
        f'[funds.account]\naccount = "kalshi"\nplaybooks = {lists["account"]}\n'
        f"[funds.research]\nplaybooks = {lists['research']}"
    )
    lab.set(TRADING_MODE="live")

    async def on_the_real_clock(*arguments, **options):
        with ThreadPoolExecutor(1) as thread:
            thread.submit(asyncio.run, run_command(*arguments, **options)).result()

    monkeypatch.setattr("oddsmith.service.keeper.run_command", on_the_real_clock)
    start(1)
    assert (home / "logs/agent.log").read_text().split() == ["live"] * live


def test_a_missing_program_is_named(home):
    with pytest.raises(OddsmithError, match="cannot run no-such-agent"):
        asyncio.run(run_command(agent(home, "no-such-agent"), os.environ, home / "log"))


def test_its_command_is_part_of_its_version_and_its_schedule_is_not(oddsmith, home):
    version = agent(home, "agent", "a").version
    assert agent(home, "agent", "a", more='schedule = "0 9 * * *"\ntimeout_minutes = 5').version == version
    assert agent(home, "agent", "b").version != version
    oddsmith.configure('[funds.research]\nplaybooks = ["agent"]')
    for wrong in ('command = "agent a"', 'schedule = "0 9 * * *"', 'command = ["a"]\nschedule = "daily"'):
        (home / "playbooks/agent/playbook.toml").write_text(f'method = "external"\n{wrong}')
        assert oddsmith.text("start", "--no-dashboard").code == 2


def test_a_command_that_outlives_a_killed_start_is_ended_by_the_next(home):
    agent(home, "sh", "-c", "sleep 60")
    log, pid = home / "logs/agent.log", home / "logs/agent.pid"
    script = (
        "import asyncio, os, sys, pathlib; from oddsmith.service.commands import *; "
        "from oddsmith.config.playbooks import load_playbook; home = pathlib.Path(sys.argv[1]); "
        "asyncio.run(run_command(load_playbook('agent', [home / 'playbooks']), os.environ, home / 'logs/agent.log'))"
    )
    with subprocess.Popen([sys.executable, "-c", script, home]) as keeper:
        until(lambda: pid.exists() and pid.read_text())
        keeper.kill()
    orphan = int(pid.read_text())
    assert is_running(orphan)
    end_orphan(log)
    until(lambda: not is_running(orphan))
