import json
import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import oddsmith.cli.start_views  # noqa: F401  # before a lab stands in for the Runtime that it imports
from tests.agents.conftest import Lab

SECRET = "planted-alert-token"


def terminate():
    signal.raise_signal(signal.SIGTERM)


def timed(monkeypatch, clock, *steps):
    """Have the next event loop of a simulated clock call these functions, each so many minutes after it begins."""

    def new_loop():
        loop = type(clock).new_loop(clock)
        for minutes, step in steps:
            loop.call_later(minutes * 60, step)
        monkeypatch.delattr(clock, "new_loop")
        return loop

    monkeypatch.setattr(clock, "new_loop", new_loop, raising=False)


@pytest.fixture
def lab(monkeypatch):
    return Lab(monkeypatch)


@pytest.fixture
def start(oddsmith, lab, monkeypatch):
    """Run `start` on the lab until a SIGTERM comes, after so many minutes. Returns its JSON, with the jobs by name."""

    def run(minutes, *steps):
        timed(monkeypatch, lab.clock, *steps, (minutes, terminate))
        result = oddsmith.text("start", "--no-dashboard", "--json")
        assert result.code == 0, result.err
        recap = json.loads(result.out)
        return recap | {"jobs": {job["name"]: job for job in recap["jobs"]}, "trail": result.err}

    return run


class Inbox(ThreadingHTTPServer):
    """Takes what Apprise posts to json:// addresses."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Delivery)
        self.messages, self.refusing = [], set()

    def address(self, box="a", options=""):
        return f"json://127.0.0.1:{self.server_port}/{SECRET}/{box}{options}"

    def take(self, box="a"):
        taken = [message for to, message in self.messages if to == box]
        self.messages = [each for each in self.messages if each[0] != box]
        return taken

    def lines(self, box="a"):
        return [line for message in self.take(box) for line in message["message"].splitlines()]


class Delivery(BaseHTTPRequestHandler):
    def do_POST(self):
        box, message = self.path.rpartition("/")[2], json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if box not in self.server.refusing:
            self.server.messages.append((box, message))
        self.send_response(500 if box in self.server.refusing else 200)
        self.end_headers()
        self.wfile.write(self.path.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def inbox(monkeypatch):
    with Inbox() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("ODDSMITH_ALERT_URLS", server.address())
        yield server
        server.shutdown()
