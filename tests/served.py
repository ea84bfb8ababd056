"""The sandbox's applications on a real loopback socket."""

import socket
import threading
from contextlib import contextmanager

import uvicorn
from starlette.applications import Starlette

from oddsmith.clock import Clock
from oddsmith.sandbox import news, providers
from oddsmith.sandbox.app import variables
from oddsmith.sandbox.world import World


@contextmanager
def served(app):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_level="error", date_header=False))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def serve_models(monkeypatch, opinion):
    """Simulated models and search, for markets that the sandbox does not know. Pages are out of reach."""
    app = Starlette(routes=[*providers.routes(World(1), Clock(), opinion), *news.routes(World(1), Clock())])
    monkeypatch.setattr("oddsmith.research.desk._TAVILY_PER_SECOND", 100)
    with served(app) as origin:
        for name, value in variables(origin).items():
            if name.startswith(("LLM_", "TAVILY_")):
                monkeypatch.setenv(name, value)
        yield
