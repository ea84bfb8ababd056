"""The command that serves the sandbox."""

import os
from typing import Annotated

from cyclopts import Parameter, validators

from oddsmith.cli.options import DEFAULTS, Common
from oddsmith.errors import OddsmithError


def sandbox(
    *,
    port: Annotated[int, Parameter(help="On 127.0.0.1.", validator=validators.Number(gte=1, lte=65535))] = 8470,
    seed: Annotated[int, Parameter(help="Which world.")] = 1,
    common: Common = DEFAULTS,
) -> None:
    """Serve the simulated venues, models and search on loopback, in real time."""
    import json
    import socket

    import uvicorn

    from oddsmith.cli.output import Screen, emit
    from oddsmith.clock import Clock
    from oddsmith.config.environment import SIMULATED
    from oddsmith.sandbox.app import application, variables
    from oddsmith.sandbox.world import World

    settings = common.settings()
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise OddsmithError(
            f"cannot listen on port {port}: {os.strerror(error.errno or 0)}; choose another with --port"
        ) from error
    pointing = {SIMULATED: "1", **variables(f"http://127.0.0.1:{port}")}

    def show(screen: Screen) -> None:
        screen.line("# A simulated world. Save these lines, and pass the file to --env-file.")
        for name, value in pointing.items():
            screen.line(f"{name}={json.dumps(value) if ' ' in value else value}")

    emit(common, {"variables": pointing}, show)
    Screen(stderr=True).line(f"Serving the simulated world on port {port}. Ctrl-C stops it.", "dim")
    app = application(World(seed), Clock(), settings.sandbox.faults)
    uvicorn.Server(uvicorn.Config(app, log_level="warning", date_header=False)).run([listener])
