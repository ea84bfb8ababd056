"""Time every command, MCP tool and API function as its input grows, and print each target beside what was measured.

Each row is a whole process, on a home of its suite's own. The venues, the model and search are other processes.
"""

import argparse
import json
import os
import shlex
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.peer import GET
from benchmarks.processes import ODDSMITH, free_port, measure
from benchmarks.venue import serving
from tests import postgres

SIZES = SMALL, USUAL, LARGE = 10_000, 100_000, 1_000_000
SETTINGS = """
funds.research = { venues = ["kalshi"], fixed = { manual = { trust = 0.5, budget = 0.5 } } }
funds.control = { venues = ["kalshi"] }
"""
# `veteran` made the ledger's forecasts. With it among the playbooks, a first run has both a review and a reflection.
LEARNING = """
funds.research.venues = ["kalshi"]
funds.research.playbooks = ["veteran", "consistency", "long-tail-news", "resolution-reading"]
funds.control = { venues = ["kalshi"] }
skills.reflect_every = 1
"""
VETERAN = {"playbook.toml": 'method = "solo"\nuniverse.events = 0\n', "prompt.md": "Forecast.\n"}
DUE, UNTIMED = "run, with a review and a reflection", "only prepares"
SDK, LOADS, BARE = "Kalshi's SDK, listing only", "json.loads, on the same pages", "python -c pass"
API = "python -c 'from benchmarks.backtest import dips; from oddsmith import api; api.%s'"

# A row is a command line, or a label and one. MODEL, ALERTS, ACCOUNT or POSTGRES before it adds its variables.
# Rows run in order, and later ones count on what earlier ones left. {market} is the last scan's first candidate.
SUITES = {
    "markets": [
        (SDK, "python -m benchmarks.peer sdk {kalshi}"),
        (LOADS, "python -m benchmarks.peer json {kalshi}"),
        ("status, which creates the ledger", "status"),
        "run",
        ("run, again", "run"),
        "monitor",
        "scan --venue kalshi",
        "scan --venue kalshi --stored",
        ("scan --stored --search, which indexes", "scan --venue kalshi --stored --search above"),
        ("scan --stored --search, again", "scan --venue kalshi --stored --search points --facets"),
        "market {market}",
        "preview {market} --side yes --contracts 10",
        "forecast {market} --probability 0.5",
        "why {market}",
        ("run, again, with a model", "MODEL run"),
        ("run, with a model", "MODEL run --home {home}/another --config {home}/oddsmith.toml"),
        "MODEL advise Why? --option buy --option wait --venue kalshi",
        ("MCP", "MODEL python -m benchmarks.tools"),
    ],
    "entries": [
        BARE,
        "--help",
        "status",
        "ALERTS alert",
        "scan --venue kalshi",
        "forecast {market} --probability 0.99",
        "ALERTS run",
        "ALERTS monitor",
        "why",
        "why {market}",
        "score",
        "halt",
        "resume",
        "close {market} --yes",
        "fund create other",
        "fund list",
        "fund retire other",
        "doctor --venue kalshi",
        "init --config {home}/new.toml",
        "MODEL watch add {market}",
        "MODEL watch run --ticks 1",
        "watch list",
        "watch show {market}",
        "watch remove {market}",
        ("run, with a model", "MODEL run"),
        ("mcp, to start and stop", "mcp"),
        ("MCP", "MODEL python -m benchmarks.tools"),
        ("sandbox, to start and stop", "sandbox --port {port}"),
        "ACCOUNT monitor --fund account",
        "ACCOUNT fund rebind account",
        (UNTIMED, "python -m benchmarks.results lost-order {state} 0 0"),
        "ACCOUNT resolve lost --filled 0",
    ],
    "learning": [
        "MODEL experiment start veteran --runs 2",
        (DUE, "MODEL run"),
        "MODEL review",
        "skills list",
        "skills show deadline-decay",
        "skills retire deadline-decay",
        "skills approve deadline-decay",
        "MODEL experiment list",
        "MODEL experiment compare veteran-x1",
        "MODEL experiment adopt veteran-x1 --fund research",
        "MODEL experiment stop veteran-x1",
    ],
    "history": [
        "verify",
        "report --extract",
        "report --from {state}/results/extract.json",
        "lineage",
        "export",
        "backup {home}.backup",
        "POSTGRES move",
    ],
    "rows": [
        "score {forecasts}",
        "score {one-event}",
        ("api.score", API % 'score("{forecasts}")'),
        "backtest {quotes} --no-report",
        ("api.backtest", API % 'backtest("{quotes}", playbooks=[dips], fund="dips")'),
    ],
}
FLAT = ("entries", "learning")  # suites whose cost should not grow
NOT_TIMED = ("start", "dashboard", "worker")  # they have benchmarks of their own


class Figures(NamedTuple):
    cpu: float
    mib: float = 0
    requests: int = 0
    megabytes: float = 0


def targets():
    """Each is a figure of one row over that of another, or alone, and the most that it may be."""
    scan, linear = ("markets", "scan --venue kalshi"), 1.2 * LARGE / USUAL
    yield "scan over the SDK", "cpu", (*scan, USUAL), ("markets", SDK, USUAL), 0.5
    yield "scan, MiB", "mib", (*scan, USUAL), None, 260
    yield "scan, at ten times the markets", "cpu", (*scan, LARGE), (*scan, USUAL), linear
    for row in ("run", "run, with a model"):
        yield f"{row}: over json.loads", "cpu", ("markets", row, USUAL), ("markets", LOADS, USUAL), 3.5
    for row in ("run, again", "run, again, with a model", "monitor"):
        yield f"{row}: bytes over the first run's", "megabytes", ("markets", row, USUAL), ("markets", "run", USUAL), 0.2
    for row, most in (("--help", 15), ("status", 50)):
        yield f"{row} over {BARE}", "cpu", ("entries", row, SMALL), ("entries", BARE, SMALL), most
    for row in ("status", "run", "run, with a model", "monitor", "why"):
        yield f"{row}, at 100 times the entries", "cpu", ("entries", row, LARGE), ("entries", row, SMALL), 1.5
    yield f"{DUE}, likewise", "cpu", ("learning", DUE, LARGE), ("learning", DUE, SMALL), 1.5
    for row in (*(("history", each) for each in ("verify", "report --extract", "export")), ("rows", "score FORECASTS")):
        yield f"{row[1]}, at ten times the input", "cpu", (*row, LARGE), (*row, USUAL), linear
    yield "verify, MiB at ten times the entries", "mib", ("history", "verify", LARGE), ("history", "verify", USUAL), 1.2


@contextmanager
def sandbox(home, seed):
    """The variables that point at a served one."""
    command = [*ODDSMITH, "sandbox", "--json", "--home", home, "--port", str(free_port()), "--seed", str(seed)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | {"PYTHONUNBUFFERED": "1"}) as it:
        try:
            text = ""
            while not text.rstrip().endswith("\n}"):
                text += it.stdout.readline() or sys.exit("the sandbox did not start")
            yield json.loads(text)["variables"]
        finally:
            it.terminate()


def made(folder, kind, size, seed):
    """In another process, since a child's peak memory starts from its parent's."""
    path = folder / (f"{kind}-{size}" if kind == "ledger" else f"{kind}-{size}.csv")
    if not path.exists():
        subprocess.run([sys.executable, "-m", "benchmarks.results", kind, path, str(size), str(seed)], check=True)
    return path


def parts(row):
    label, line = row if isinstance(row, tuple) else (None, row)
    words = shlex.split(line)
    extra = words.pop(0) if words[0] in ("MODEL", "ALERTS", "ACCOUNT", "POSTGRES") else None
    names = {name: name.upper() for name in ("market", "home", "state", "forecasts", "one-event", "quotes", "port")}
    return label or " ".join(words).format_map(names), extra, words


def prepared(home, suite, size, folder, seed):
    """The files that a suite starts with, by the names that its rows use."""
    names = {"home": home, "state": f"{home}/sandbox-served", "port": free_port()}
    Path(home, "oddsmith.toml").write_text(LEARNING if suite == "learning" else SETTINGS)
    if suite == "learning":
        (playbook := Path(home, "playbooks", "veteran")).mkdir(parents=True)
        for name, text in VETERAN.items():
            (playbook / name).write_text(text)
    if suite in (*FLAT, "history"):
        shutil.copytree(made(folder, "ledger", size, seed), names["state"])
    if suite == "rows":
        names |= {kind: made(folder, kind, size, seed) for kind in ("forecasts", "one-event", "quotes")}
    return names


def has_learned(state):
    with closing(sqlite3.connect(f"{state}/ledger.db")) as ledger:
        rounds = ledger.execute("SELECT body ->> 'stage' FROM entries WHERE kind = 'Deliberated'")
        return {("review",), ("reflect",)} <= set(rounds)


def one_round(suite, size, origin, pointing, folder, options):
    with tempfile.TemporaryDirectory(dir=folder) as home, ExitStack() as stack:
        stack.callback(shutil.rmtree, f"{home}.backup", ignore_errors=True)
        names = prepared(home, suite, size, folder, options.seed) | {"kalshi": f"{origin}/trade-api/v2"}
        model = {name: value for name, value in pointing.items() if name.startswith("LLM_")}
        extras = {None: {}, "MODEL": model, "ALERTS": {"ODDSMITH_ALERT_URLS": origin.replace("http", "json")}}
        extras["ACCOUNT"] = {"EXCHANGE_ID": "kalshi", "TRADING_MODE": "live"}  # on the served sandbox
        if suite == "history" and postgres.programs():
            extras["POSTGRES"] = {"ODDSMITH_DATABASE_URL": stack.enter_context(postgres.throwaway()).new_database()}
        base = {name: value for name, value in pointing.items() if name not in model} | {"ODDSMITH_HOME": home}
        base["XDG_STATE_HOME"] = f"{home}/machine"  # or each copy of the ledger would be taken for a restore
        base |= {"KALSHI_API_BASE_URL": names["kalshi"]} if suite == "markets" else {}
        for label, extra, words in map(parts, SUITES[suite]):
            if (label == SDK and size > USUAL) or extra not in extras:
                continue
            first, *rest = (word.format_map(names) for word in words)
            command = [sys.executable, *rest] if first == "python" else [*ODDSMITH, first, *rest, "--json"]
            usage, output = measure(command, "{port}" in words and names["port"], **base, **extras[extra]), {}
            with suppress(ValueError):
                output = json.loads(usage.output)
            assert suite != "markets" or output.get("markets_seen", size) == size
            assert label != DUE or has_learned(names["state"])
            if first == "scan" and "market" not in names:
                names["market"] = output["candidates"][0]["market"]
            with GET(f"{origin}/served") as reply:
                served = json.load(reply)
            yield from ((name, Figures(seconds)) for name, seconds in output.get("timed", {}).items())
            if "timed" not in output and label != UNTIMED:
                yield label, Figures(usage.cpu, usage.mib, served["requests"], served["bytes"] / 1e6)


def one_suite(suite, pointing, folder, options):
    """Sizes take turns, so that a busy spell falls on all of them. What grows with the input is run once at LARGE."""
    sizes, found = [each for each in options.sizes if suite not in FLAT or each != USUAL], defaultdict(list)
    with ExitStack() as stack:
        origins = {
            each: stack.enter_context(serving(each if suite == "markets" else 1, options.seed)) for each in sizes
        }
        for turn in range(options.rounds):
            for size in (each for each in sizes if not turn or each < LARGE or suite in FLAT):
                for label, figures in one_round(suite, size, origins[size], pointing, folder, options):
                    found[suite, label, size].append(figures)
    medians = {key: Figures(*map(median, zip(*some, strict=True))) for key, some in found.items()}
    print(f"\n{f'CPU s (peak MiB), by {suite}':52}", *(f"{size:15,}" for size in sizes))
    for label in dict.fromkeys(label for _, label, _ in medians):
        row = [medians.get((suite, label, size)) for size in sizes]
        cells = (f"{each.cpu:.2f} ({each.mib:.0f})" if each.mib else f"{each.cpu:.3f}" for each in row if each)
        read = medians.get((suite, label, USUAL), Figures(0))
        traffic = f"  at {USUAL:,}: {read.requests:.0f} requests, {read.megabytes:.1f} MB" if read.requests else ""
        print(f"{label:52}", *(f"{cell:>15}" for cell in cells), traffic, flush=True)
    return medians


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a folder in which the ledgers and files outlast the run")
    options, found, began = parser.parse_args(), {}, time.monotonic()
    with tempfile.TemporaryDirectory() as scratch, sandbox(scratch, options.seed) as pointing:
        (folder := options.keep or Path(scratch)).mkdir(parents=True, exist_ok=True)
        for suite in options.suites:
            found |= one_suite(suite, pointing, folder.resolve(), options)
    print(f"\n{'':52}{'measured':>10}{'at most':>10}")
    for text, figure, ours, base, most in targets():
        if ours in found and (base is None or base in found):
            value = getattr(found[ours], figure) / (getattr(found[base], figure) if base else 1)
            print(f"{text:52}{value:10.3g}{most:10g}  {'met' if value <= most else 'MISSED'}")
    print(f"\nNot timed here: {', '.join(NOT_TIMED)}. It took {(time.monotonic() - began) / 60:.0f} minutes.")


if __name__ == "__main__":
    main()
