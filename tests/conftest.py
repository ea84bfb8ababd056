import gc
import json
import os
import socket
from dataclasses import dataclass

import hypothesis
import pytest

from oddsmith.cli import execute
from oddsmith.clock import Clock
from tests import postgres
from tests.stage import Stage, pointing_at

gc.set_threshold(1_000_000)  # until the tests are collected
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
hypothesis.settings.load_profile("seeded")

OWN_VARIABLES = ("ODDSMITH_", "LLM_", "KALSHI_", "POLYMARKET_", "TAVILY_", "TRADING_MODE", "EXCHANGE_ID")
OWN_VARIABLES += ("TWITTERAPI_", "JUPITER_", "SOLANA_", "ASSIGNED_MARKETS", "AGENT_MEMORY_SCOPE")


def pytest_xdist_auto_num_workers():
    """One more than the cores, since many tests wait for a server or a browser."""
    return (os.cpu_count() or 1) + 1


def pytest_sessionfinish():
    gc.freeze()  # or pytest searches all that is left for cycles, several times over


def pytest_collection_finish():
    """As the command does. Otherwise the collector walks every imported library again and again."""
    gc.set_threshold(100_000)
    gc.freeze()


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test, nor any process that it starts, sees the real home, a real key or a real venue."""
    for name in [name for name in os.environ if name.startswith(OWN_VARIABLES) or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    for name, value in pointing_at("http://127.0.0.1:9").items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("ODDSMITH_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    resolve = socket.getaddrinfo

    def loopback_only(host, *args, **kwargs):
        assert host in ("127.0.0.1", "::1", "localhost", b"127.0.0.1", b"localhost"), f"a test looked up {host}"
        return resolve(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


@pytest.fixture
def stage(monkeypatch):
    """Both venues on loopback, showing what the test puts there, at the time that it sets."""
    with Stage().serving() as stage:
        for name, value in pointing_at(stage.origin).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(Clock, "now", lambda _: stage.now)
        monkeypatch.setattr("oddsmith.venues.transport._BACKOFF", lambda _: 0)
        yield stage


@pytest.fixture(scope="session")
def postgres_server():
    if postgres.programs() is None:
        (pytest.fail if os.environ.get("REQUIRE_POSTGRES") else pytest.skip)("PostgreSQL's server is not installed")
    with postgres.throwaway() as server:
        yield server


@pytest.fixture
def database_url(postgres_server):
    """Of an empty database, whose collation is not code-point order."""
    return postgres_server.new_database()


@pytest.fixture
def on_postgres(database_url, monkeypatch):
    monkeypatch.setenv("ODDSMITH_DATABASE_URL", database_url)
    return database_url


@dataclass
class Result:
    code: int
    out: str
    err: str


class Operator:
    """Runs commands as a user does. Calling it expects success, and returns the JSON."""

    def __init__(self, capsys, home):
        self._capsys, self._home = capsys, home

    def text(self, *arguments):
        code = execute(list(map(str, arguments)))
        return Result(code, *self._capsys.readouterr())

    def __call__(self, *arguments):
        result = self.text(*arguments, "--json")
        assert result.code == 0, result.err
        return json.loads(result.out)

    def configure(self, text):
        (self._home / "oddsmith.toml").write_text(text)

    def trust_manual(self, more="", bankroll=1000):
        """One fund that takes the operator's forecasts at face value."""
        self.configure(
            f'[funds.research]\nbankroll = {bankroll}\nplaybooks = ["manual"]\n'
            f"fixed = {{ manual = {{ trust = 1, budget = 1 }} }}\n{more}"
        )

    def fund(self, name="research"):
        return self("status", "--fund", name)["funds"][0]

    def held(self, name="research"):
        return {each["market"]: each for each in self.fund(name)["positions"]}

    def bet(self, market, probability, *options):
        self("forecast", market, "--probability", probability, *options)
        self("monitor")
        return self.held().get(market)

    def reasons(self):
        return {(each["market"], each["reason"]) for each in self("why")["refusals"]}

    def standing(self, name="manual"):
        return next(each for each in self("score")["forecasters"] if each["name"] == name)


@pytest.fixture
def oddsmith(capsys, home):
    return Operator(capsys, home)
