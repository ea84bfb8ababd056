"""The command that serves the sandbox."""

from typing import Annotated

from cyclopts import Parameter, validators

from oddsmith.cli.options import DEFAULTS, Common


def sandbox(
    *,
    port: Annotated[int, Parameter(help="On 127.0.0.1.", validator=validators.Number(gte=1, lte=65535))] = 8470,
    seed: Annotated[int, Parameter(help="Which world.")] = 1,
    common: Common = DEFAULTS,
) -> None:
    """Serve the simulated venues, models and search on loopback, in real time."""
    from oddsmith.cli.demo import serve

    serve(common, port, seed)
