"""The dashboard."""

from typing import Annotated

from cyclopts import Parameter, validators

from oddsmith.cli.options import DEFAULTS, Common

HOST, PORT = "127.0.0.1", 8471
Host = Annotated[str, Parameter(help="Where the dashboard listens. Beyond loopback it needs ODDSMITH_DASHBOARD_TOKEN.")]
Port = Annotated[int, Parameter(help="The dashboard's port; 0 is any.", validator=validators.Number(gte=0, lte=65535))]


def dashboard(*, host: Host = HOST, port: Port = PORT, common: Common = DEFAULTS) -> None:
    """Watch the funds in a browser. It only reads."""
    import signal
    import threading
    from contextlib import suppress

    from oddsmith.cli.output import emit
    from oddsmith.web.server import serving

    with suppress(KeyboardInterrupt), common.runtime() as runtime, serving(runtime, host, port) as url:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        emit(common, {"url": url}, lambda screen: screen.line(f"The dashboard is at {url} (Ctrl-C stops it)."))
        threading.Event().wait()
