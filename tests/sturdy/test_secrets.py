"""Every secret is planted, every service repeats what it was sent, and every output is searched."""

import asyncio
import json
import os
import subprocess
import sys
from itertools import cycle

import httpx2
import pytest
from websockets.asyncio.server import serve

from oddsmith.cli.options import Common
from oddsmith.clock import Clock
from oddsmith.config.environment import load_environment
from oddsmith.errors import InputError
from oddsmith.mcp.session import Session
from oddsmith.sandbox import keys
from oddsmith.service.commands import run_command
from oddsmith.venues.feed import Feed, Socket
from oddsmith.venues.kalshi.stream import KalshiReplica
from oddsmith.web.app import PAGES
from tests.agents.conftest import Lab
from tests.service.conftest import SECRET, inbox  # noqa: F401
from tests.service.test_commands import agent
from tests.streams.test_sockets import until
from tests.web.conftest import watching

TOKEN = "planted-dashboard-0123456789abcdef"
PLANTED = {
    "LLM_API_KEY": "planted-model-key",
    "TAVILY_API_KEY": "planted-search-key",
    "TWITTERAPI_KEY": "planted-posts-key",
    "SOLANA_RPC_URL": "http://localhost/solana/rpc?key=planted-node-key",
    "ODDSMITH_DASHBOARD_TOKEN": TOKEN,
}
SECRETS = [
    "planted",
    SECRET,
    keys.KEY_ID,
    keys.PEM.split("\n")[1],
    keys.SECRET,
    keys.JUPITER_KEY,
    keys.SEED_PHRASE[:20],
]
VENUES = ("kalshi", "polymarket-us", "jupiter")
_CARRIERS = ("kalshi-access-key", "x-pm-access-key", "x-api-key", "authorization")


class Echo(Lab):
    echoing = ("/",)

    def __init__(self, monkeypatch):
        super().__init__(monkeypatch)
        self.echoed, self._forms = set(), cycle(range(4))

    async def _answer(self, request):
        sent = next((request.headers[each] for each in _CARRIERS if each in request.headers), None)
        sent = (sent or request.url.params.get("key", "")).removeprefix("Bearer ")
        if not (sent and request.url.path.startswith(self.echoing)):
            return await super()._answer(request)
        self.echoed.add(sent)
        if (form := next(self._forms)) == 3:
            raise httpx2.RemoteProtocolError(f"illegal header line: {sent} at {request.url}")
        error = {"code": sent, "message": f"{sent} is refused at {request.url}"}
        return httpx2.Response((400, 503, 200)[form], json={"error": error, "detail": error, "status": sent})


def test_no_secret_reaches_any_output(oddsmith, home, monkeypatch, inbox, caplog):  # noqa: F811
    lab, outputs = Echo(monkeypatch), {}
    lab.set(**PLANTED, TRADING_MODE="live")
    accounts = (f'[funds.{venue}]\naccount = "{venue}"\nplaybooks = ["manual"]\n' for venue in VENUES)
    oddsmith.configure(
        "[research]\nprices = { input = 1, output = 1 }\n"
        '[funds.research]\nvenues = ["kalshi"]\nplaybooks = ["solo"]\n' + "".join(accounts)
    )
    (solo := home / "playbooks/solo").mkdir(parents=True)
    (solo / "playbook.toml").write_text('method = "solo"\nuniverse = { events = 1 }')
    (solo / "prompt.md").write_text("Forecast.")
    # With the model working, what the others say can reach a prompt.
    for lab.echoing in (("/tavily", "/trade-api", "/polymarket-us", "/solana"), ("/",)):
        for command in ("run", "doctor", "why", "status"):
            outputs[command, lab.echoing] = oddsmith.text(command)
    with Common().runtime() as runtime:

        async def over_mcp():
            session = Session(runtime, None, "agent")
            calls = {"search": {"query": "rain"}, "markets": {"markets": ["jupiter:POLY-1"]}, "status": {}}
            return [await session.call(name, json.dumps(given)) for name, given in calls.items()]

        outputs["mcp"], outputs["runtime"] = runtime.run(over_mcp()), runtime.environment
        outputs["tape"] = [frame.value for frame in runtime.tape.frames(lab.clock.now())]
    with watching(Common()) as served:
        for path in (*PAGES, "/healthz", "/metrics"):
            outputs[path] = served.client.get(path, headers={"Authorization": f"Bearer {TOKEN}"}).text
    lab.set(ODDSMITH_DATABASE_URL=f"postgresql://owner:planted-password@/ledger?host={home}")
    outputs["database"] = oddsmith.text("status", "--home", home / "other")
    outputs |= {"prompts": lab.asked, "alerts": inbox.messages, "log": caplog.text}
    outputs |= {path: path.read_bytes() for path in home.parent.rglob("*") if path.is_file()}

    assert lab.echoed >= {"planted-model-key", "planted-search-key", "planted-node-key", keys.KEY_ID, keys.JUPITER_KEY}
    assert all(outputs[name] for name in ("prompts", "alerts", "tape"))
    assert b"[secret]" in outputs[home / "ledger.db"]
    assert [(name, secret) for name, output in outputs.items() for secret in SECRETS if secret in repr(output)] == []


def test_a_playbooks_command_can_neither_log_a_key_nor_hold_one(home):
    load_environment(PLANTED)
    asyncio.run(run_command(agent(home, "/bin/sh", "-c", "echo $LLM_API_KEY"), PLANTED, home / "log"))
    assert (home / "log").read_text() == "[secret]\n"
    with pytest.raises(InputError, match="holds a key"):
        agent(home, "my-agent", f"--key={PLANTED['LLM_API_KEY']}")


ECHO = f"{'.' * 190}{PLANTED['LLM_API_KEY']}"  # so that a cut at 200 would leave half of it


@pytest.mark.parametrize("how", ["close", "error", "refusal", "proxy"])
def test_no_secret_reaches_a_sockets_trouble(monkeypatch, how):
    monkeypatch.setenv("HTTPS_PROXY", "ftp://owner:planted-proxy-password@127.0.0.1:9")
    load_environment(PLANTED | dict(os.environ))

    async def venue(connection):
        asked = json.loads(await connection.recv())["id"]
        if how == "close":
            await connection.close(1008, PLANTED["LLM_API_KEY"])
        else:
            number, said = (999, ECHO) if how == "error" else (asked, ECHO[len("A refused: ") :])
            await connection.send(json.dumps({"type": "error", "id": number, "msg": {"code": 1, "msg": said}}))
            await connection.wait_closed()

    async def trouble():
        async with serve(venue, "127.0.0.1", 0) as server, asyncio.timeout(10):
            url = f"{'wss' if how == 'proxy' else 'ws'}://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            (feed := Feed(Socket(url, KalshiReplica), Clock(), 45)).follow(["kalshi:A"])
            running = asyncio.create_task(feed.run())
            await until(lambda: feed.trouble not in ("", "connecting"))
            running.cancel()
            return feed.trouble

    said = asyncio.run(trouble())
    assert ("[secret]" in said, "planted" in said) == (True, False), said


def test_no_secret_reaches_a_traceback(home):
    """A job's, one that a library logs, and one that ends the process."""
    script = """
import asyncio, os
from oddsmith import cli
from oddsmith.clock import Clock
from oddsmith.config.environment import load_environment
from oddsmith.engine.jobs import ScheduledJob

def fail(*_):
    raise KeyError(os.environ["LLM_API_KEY"])

async def work():
    asyncio.get_running_loop().call_soon(fail, os.environ["TAVILY_API_KEY"])
    async with ScheduledJob("job", Clock(), lambda last: last, print).attempt():
        await asyncio.sleep(0)
        fail()

load_environment(os.environ)
asyncio.run(work())
cli.execute = fail
cli.main()
"""
    done = subprocess.run([sys.executable, "-c", script], env=os.environ | PLANTED, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("KeyError: '[secret]'")) == (1, 3)
    assert "planted" not in done.stdout + done.stderr
