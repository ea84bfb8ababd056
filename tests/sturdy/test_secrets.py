"""Every secret is planted, every service repeats what it was sent, and every output is searched."""

import asyncio
import json
from itertools import cycle

import httpx2
import pytest

from oddsmith.cli.options import Common
from oddsmith.config.environment import load_environment
from oddsmith.errors import InputError
from oddsmith.mcp.session import Session
from oddsmith.sandbox import keys
from oddsmith.service.commands import run_command
from oddsmith.web.app import PAGES
from tests.agents.conftest import Lab
from tests.service.conftest import SECRET, inbox  # noqa: F401
from tests.service.test_commands import agent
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
