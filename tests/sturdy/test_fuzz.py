"""Whatever is typed, a parser of ours gives a value or an error for the operator, and never anything else."""

import gzip
import json
import os
import tarfile
from contextlib import suppress
from datetime import UTC, datetime
from random import Random

import pytest

from oddsmith.backtest.plan import Plan
from oddsmith.backtest.quote_file import read_quotes
from oddsmith.cli.backtesting import _change
from oddsmith.cli.options import Common, number
from oddsmith.config.environment import exchange_id, load_environment, read_variables
from oddsmith.config.files import read_text
from oddsmith.config.home import Home
from oddsmith.config.playbooks import load_playbook
from oddsmith.config.schedule import ScheduleSettings
from oddsmith.config.settings import load_settings
from oddsmith.errors import InputError
from oddsmith.reports.results.benchmark_file import read_benchmark
from oddsmith.reports.results.file_scores import FEE_RATE, score_forecasts
from oddsmith.reports.results.forecast_file import read_forecasts
from oddsmith.reports.results.growth import benchmark_curve
from oddsmith.research import skills
from oddsmith.venues.protocol import market_id
from tests.sturdy.test_releases import FIXTURES

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 60))
PIECES = (
    *"\0\t\r\n \"'\\,;|.:/=#%$~*-+_[]{}()?&!@\xa0\xe9\ufeff\u201c\u0663\xb2\uff11\U0001f600",
    *"nan inf -inf -0 0 1 -1 1e999 1e-999 1e99999999999999999999 0x10 1_0 true [] {} [[]] a.b L W ~nobody-here".split(),
    *"0001-01-01 9999-12-31T23:59:59-23:00 31/02/2026 24:00 +99:99 EST 2026-W01 99999 http://[ !!map <<: &a *a".split(),
    "9" * 30,
    "9" * 5000,
    "[" * 3000,
)
SAMPLES = {
    "forecasts": (
        "forecaster,market,event,probability,market_price,yes_bid,yes_ask,outcome,made_at,resolved_at\n"
        'a,m,e,0.7,49%,0.48,0.5,1,2026-09-17T16:00Z,20/09/2026\n"b, c",n,e,0.2,0.41,,,no,1789000000,Sep 25 2026\n'
    ),
    "benchmark": "Date;Close\n01.09.2026;5.412,25\n14.09.2026 16:00;999,5\n46280;1000\n",
    "quotes": (
        "venue,market,event,observed_at,yes_bid,yes_ask,volume,closes_at,outcome,resolved_at,exclusive\n"
        "kalshi,A-1,A,2026-09-17T16:00Z,0.48,0.5,1200,2026-09-20,1,2026-09-21,no\npolymarket,7,,2026-09-18,.1,.2,0,,,,\n"
    ),
    "settings": (
        "[research]\ndaily_budget = 10\nprices = { input = 1, output = 2 }\n[funds.a]\nbankroll = 5000\n"
        'venues = ["kalshi"]\nplaybooks = ["manual"]\nfixed = { manual = { trust = 0.5 } }\nquoting = { size = 0.1 }\n'
        '[funds.b]\naccount = "kalshi"\nshards = [0]\nlimits = { market = 0.25, lag_seconds = 9 }\n'
        '[scan]\nwindow_hours = [1, 24]\n[schedule]\nrun = "0 */4 * * *"\ntimezone = "America/New_York"\n'
    ),
    "playbook": (
        'method = "code"\nfunction = "playbook.py:f"\n[universe]\nevents = 3\nrevisit_hours = 2\n'
        'categories = ["a"]\n[exits]\nstop_loss = 0.5\n'
    ),
    "skill": "---\nname: a-b\ndescription: >\n  Words.\nmetadata:\n  kind: skill\n  keywords: [a, b]\n---\nText.\n",
    "env": (
        'LLM_PROVIDER=openai\nexport LLM_MODEL="m"\nLLM_API_KEY=k # mine\nLLM_BASE_URL=http://localhost:1/v1\n'
        "EXCHANGE_ID=kalshi\nODDSMITH_DECISION_PROMPT_PATH=~/p\nSOLANA_RPC_URL=http://[::1]:1/?k=1\nODDSMITH_HOME=~/h\n"
        "ODDSMITH_DATABASE_URL=postgresql://u:p@localhost/d\nKALSHI_API_BASE_URL=http://localhost/trade-api/v2\n"
    ),
    "set": "limits.market=0.25,0.5\nassume.depth=500\nfunds.control.bankroll=9\nplaybooks.manual.exits.stop_loss=0.5",
    "cron": "0,30 */6 1-15 JAN-DEC 1#2\n5 4 L * 5L\n0 0 29 2 *",
    "words": "kalshi:A-1\npolymarket:12\n70%\n0.5",
}


def mutants(sample, seed):
    """A few pieces put in, or in place of a word, and now and then another encoding, a stray byte or a cut."""
    random = Random(seed)
    for _ in range(ROUNDS):
        text = sample
        for _ in range(random.randint(1, 3)):
            start = end = random.randrange(len(text))
            while random.random() < 0.9 and text[end : end + 1].isalnum():
                end += 1
            while end > start and random.random() < 0.9 and text[start - 1 : start].isalnum():
                start -= 1
            text = text[:start] + random.choice(PIECES) + text[end:]
        content = text.encode(random.choice(("utf-8",) * 6 + ("utf-16", "cp1252")), "replace")
        at, zipped = random.randrange(len(content)), gzip.compress(content)
        yield random.choice((content,) * 12 + (content[:at], content[:at] + b"\x81" + content[at:], zipped[:at]))


def lines(path, parse):
    for line in read_text(path).split("\n"):
        with suppress(InputError):
            parse(line)


def environment(path):
    variables = read_variables(path)
    exchange_id(variables), load_environment(variables), Home.locate(None, variables, simulated=False)


def skill(path):
    text = read_text(path)
    with suppress(ValueError):
        skills.parse(text).matches("a b")


def cron(line):
    try:
        settings = ScheduleSettings(run=line)
    except ValueError:
        return
    for before in (False, True):
        settings.slot(line, datetime(2031, 3, 9, tzinfo=UTC), before=before)


@pytest.mark.parametrize("kind", SAMPLES)
def test_a_mangled_file_is_read_or_refused(kind, home, monkeypatch):
    with Common().runtime() as runtime:
        plan = Plan.of(runtime, None)
    for name in ("ODDSMITH_HOME", "KALSHI_API_BASE_URL"):
        monkeypatch.delenv(name)

    def change(line):
        key, values = _change(line)
        return [plan.changed({key: value}) for value in values]

    read = {
        "forecasts": lambda path: score_forecasts(
            read_forecasts(path), fee_rate=FEE_RATE, rules=plan.settings.standing
        ),
        "benchmark": lambda path: benchmark_curve(read_benchmark(path)).performance,
        "quotes": read_quotes,
        "settings": load_settings,
        "playbook": lambda _: load_playbook(home.name, [home.parent]).version,
        "skill": skill,
        "env": environment,
        "set": lambda path: lines(path, change),
        "cron": lambda path: lines(path, cron),
        "words": lambda path: (lines(path, market_id), lines(path, lambda line: number("--p", line))),
    }[kind]
    path = home / "playbook.toml"
    (home / "playbook.py").touch()
    path.write_text(SAMPLES[kind])
    read(path)
    for content in mutants(SAMPLES[kind], kind):
        path.write_bytes(content)
        with suppress(InputError, OSError):  # the command line prints either
            read(path)


def test_a_mangled_extract_is_reported_on_or_refused(oddsmith, home, monkeypatch):
    monkeypatch.setattr("oddsmith.reports.results.publish.figures", lambda _: {})
    with tarfile.open(FIXTURES[-1]) as archive:
        text = archive.extractfile("extract.json").read()
    values = (None, [], {}, "", 0, -1, 1e308, "0", "-1", "NaN", "1e30", "0001-01-01T00:00:00Z", "9999-12-31T23:59:59Z")
    random = Random(1)
    for _ in range(ROUNDS // 6):
        inner = extract = json.loads(text)
        while inner and isinstance(inner, dict | list) and (inner is extract or random.random() < 0.9):
            keys = list(inner) if isinstance(inner, dict) else range(len(inner))
            outer, key = inner, random.choice(["funds", "versions"] * 3 * (inner is extract) + list(keys))
            inner = outer[key]
        outer[key] = random.choice(values)
        (home / "extract.json").write_text(json.dumps(extract))
        assert oddsmith.text("report", "--from", home / "extract.json", "--json").code in (0, 2), (key, outer[key])
