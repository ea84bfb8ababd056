"""Serving the dashboard from a thread of its own."""

import ipaddress
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import uvicorn

from oddsmith.engine.runtime import Runtime
from oddsmith.errors import InputError, OddsmithError
from oddsmith.reports.health import JobState
from oddsmith.web.app import application
from oddsmith.web.guard import Admission, Guard


@contextmanager
def serving(
    runtime: Runtime, host: str, port: int, probe: Callable[[], Sequence[JobState]] | None = None
) -> Iterator[str]:
    """Yields the URL, already listening. Port 0 is any free one. Nothing else may use `runtime` meanwhile."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    except (OSError, UnicodeError) as error:
        raise InputError(f"the dashboard cannot listen on {host!r}: it is not a known name or address") from error
    bound = ipaddress.ip_address(address[0])
    access = Admission(host, not bound.is_loopback, runtime.environment.dashboard_token)
    try:
        listener = socket.create_server(address, family=family)
    except OSError as error:
        raise OddsmithError(
            f"the dashboard cannot listen on {host} port {port}: {error.strerror}; try another --port"
        ) from error
    stopping = threading.Event()
    with listener, application(runtime, probe or list, stopping) as app:
        options = uvicorn.Config(
            Guard(app, access),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_graceful_shutdown=3,
        )
        server = uvicorn.Server(options)
        thread = threading.Thread(target=server.run, args=([listener],), name="dashboard", daemon=True)
        name = "localhost" if bound.is_unspecified else f"[{host}]" if ":" in host else host
        url = f"http://{name}:{listener.getsockname()[1]}"
        thread.start()
        try:
            yield url
        finally:
            stopping.set()
            server.should_exit = True
            thread.join()
