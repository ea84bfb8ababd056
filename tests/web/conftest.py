import html
import re
import time
from contextlib import ExitStack, contextmanager

import httpx2
import pytest

from oddsmith.cli import execute
from oddsmith.cli.options import Common, variables_with
from oddsmith.ledger.browsing import Choice, latest
from oddsmith.ledger.views import MARKETS
from oddsmith.web.server import serving

SETTINGS = """
[funds.research]
venues = ["kalshi"]
playbooks = ["resolution-reading"]
[funds.control]
venues = ["kalshi"]
[funds.account]
account = "kalshi"
playbooks = ["resolution-reading"]
"""


class Dashboard:
    def __init__(self, runtime, url, client):
        self.runtime, self.url, self.client = runtime, url, client

    def text(self, path):
        """The words of a page, as a reader has them."""
        reply = self.client.get(path)
        assert reply.status_code == 200, reply.text
        return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", reply.text)).split())

    def last(self, kind):
        with self.runtime.ledger.read() as reading:
            return latest(reading, Choice([kind]), 1)[0]


@contextmanager
def watching(common, probe=None):
    variables_with.cache_clear()
    with (
        common.runtime() as runtime,
        serving(runtime, "127.0.0.1", 0, probe) as url,
        httpx2.Client(base_url=url, trust_env=False, timeout=60) as client,
    ):
        yield Dashboard(runtime, url, client)


@pytest.fixture
def dashboard():
    """Call it to serve the test's home."""
    with ExitStack() as stack:
        yield lambda probe=None, **options: stack.enter_context(watching(Common(**options), probe))


@pytest.fixture(scope="session")
def lived(tmp_path_factory):
    """A few simulated days, with an observed account, an expert, an experiment and a second era. Do not change it."""
    home = tmp_path_factory.mktemp("lived")
    (home / "oddsmith.toml").write_text(SETTINGS)
    (home / "prompt.md").write_text("Read the rules twice.\n")
    common = Common(home=home, sandbox=True)

    def command(*words):
        assert execute([*map(str, words), "--sandbox", "--home", str(home)]) == 0

    command("run", "--days", 1)
    with common.runtime() as runtime, runtime.ledger.read() as reading:
        lasting = max(reading.live(MARKETS).values(), key=lambda each: each.followed.settles_at)
    command("watch", "add", lasting.followed.market)
    command("experiment", "start", "resolution-reading", "--prompt", home / "prompt.md")
    command("run", "--days", 1)
    command("fund", "retire", "research")
    command("fund", "create", "research")
    command("watch", "add", lasting.followed.market)
    command("run", "--days", 1)
    return common


@pytest.fixture(scope="module")
def full(lived):
    with watching(lived) as served:
        while "data-unfinished" in served.client.get("/cycles").text:
            time.sleep(0.1)
        yield served
