"""The steps of .github/workflows/cycle.yml. They take their input from the environment, and `plan` needs no install."""

import json
import os
import secrets
import shutil
import subprocess
import sys
from pathlib import Path

CALLER, HOME = Path("caller").resolve(), Path("home").resolve()
MOST_SUMMARY_BYTES = 900_000  # GitHub drops a summary of more than 1 MiB
OUTCOMES = {
    0: "done",
    1: "failed",
    2: "refused its settings or input",
    3: "stopped for safety",
    4: "found that the ledger does not verify",
}


def plan() -> int:
    """Anyone can read a public repository's logs and summaries, and a pull request can read its caches."""
    private, account, database = (os.environ.get(name) == "true" for name in ("PRIVATE", "HAS_ACCOUNT", "HAS_DATABASE"))
    if os.environ["COMMAND"] not in ("run", "monitor") or os.environ["TRADING_MODE"] not in ("observe", "live"):
        return refuse("command must be run or monitor, and mode must be observe or live.")
    if os.environ["TRADING_MODE"] == "live" and not database:
        return refuse("Live mode needs the secret ODDSMITH_DATABASE_URL: a lost cache would lose orders in flight.")
    if account and not (private or database):
        return refuse("A public repository cannot cache an account. Use a private one, or set ODDSMITH_DATABASE_URL.")
    append("GITHUB_OUTPUT", f"open={json.dumps(private or not (account or database))}")
    return 0


def cycle() -> int:
    command, is_open = os.environ["COMMAND"], os.environ.get("OPEN") == "true"
    database = bool(os.environ.get("ODDSMITH_DATABASE_URL"))
    fresh = not (database or HOME.exists())
    files = {"ODDSMITH_CONFIG": os.environ.get("CONFIG"), "ODDSMITH_DECISION_PROMPT_PATH": os.environ.get("PROMPT")}
    paths = {name: (CALLER / given).resolve() for name, given in files.items() if given}
    if not all(path.is_file() and path.is_relative_to(CALLER) for path in paths.values()):
        return refuse("config and prompt must name files in the calling repository.")
    furnish(paths.get("ODDSMITH_CONFIG"))

    environment = os.environ | {name: str(path) for name, path in paths.items()}

    def oddsmith(*arguments: str) -> subprocess.CompletedProcess[bytes]:
        line = [sys.executable, "-m", "oddsmith", *arguments, "--json", "--home", str(HOME)]
        return subprocess.run(line, env=environment, capture_output=True)

    if database and any(HOME.rglob("ledger.db")) and oddsmith("move").returncode == 0:
        append("GITHUB_STEP_SUMMARY", "The cached ledger was moved to the database.\n")
    # With this key, a second attempt at a job whose cycle had finished neither pays nor trades again.
    done = oddsmith(command, "--key", f"github-{os.environ['GITHUB_RUN_ID']}-{command}")

    outcome = f"`oddsmith {command}`, in {os.environ['TRADING_MODE']} mode: {OUTCOMES.get(done.returncode, 'failed')}."
    print(outcome)
    append("GITHUB_STEP_SUMMARY", f"{outcome}\n")
    if fresh:
        append("GITHUB_STEP_SUMMARY", "**No earlier state was found, so every fund began afresh.**\n")
    if is_open:
        show(done)
    else:
        append(
            "GITHUB_STEP_SUMMARY", "This repository is public, so no more is shown. Use `oddsmith why` on its database."
        )
    return done.returncode


def furnish(config: Path | None) -> None:
    """The caller's playbooks and skills replace any that were restored."""
    HOME.mkdir(exist_ok=True)
    for name in ("playbooks", "skills"):
        shutil.rmtree(HOME / name, ignore_errors=True)
        if config and (config.parent / name).is_dir():
            shutil.copytree(config.parent / name, HOME / name)


def show(done: subprocess.CompletedProcess[bytes]) -> None:
    token = secrets.token_hex(16)  # so that no text from a venue or a model is taken for a workflow command
    print(f"::stop-commands::{token}\n{done.stderr.decode(errors='replace')}\n::{token}::")
    if not done.stdout.endswith(b"}\n"):
        return
    if report := json.loads(done.stdout)["report"]:
        append("GITHUB_STEP_SUMMARY", Path(report).read_bytes()[:MOST_SUMMARY_BYTES].decode(errors="ignore"))
        append("GITHUB_OUTPUT", f"report={Path(report).with_suffix('')}")
    else:
        append("GITHUB_STEP_SUMMARY", "An earlier attempt had finished this cycle, so nothing was done.")


def refuse(why: str) -> int:
    print(f"::error::{why}")
    append("GITHUB_STEP_SUMMARY", f"Nothing was run. {why}")
    return 2


def append(variable: str, text: str) -> None:
    with Path(os.environ[variable]).open("a", encoding="utf-8") as file:
        print(text, file=file)


if __name__ == "__main__":
    sys.exit({"plan": plan, "cycle": cycle}[sys.argv[1]]())
