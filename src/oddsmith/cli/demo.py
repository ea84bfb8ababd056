"""The sandbox's own commands: living through simulated days, and serving the world on loopback."""

import json
import os
import socket
from contextlib import nullcontext

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from oddsmith.cli.fund_views import show_funds, show_funnel, show_head, show_scores
from oddsmith.cli.options import Common
from oddsmith.cli.output import Screen, asking, emit, warn_of_venues
from oddsmith.clock import Clock
from oddsmith.config.environment import SIMULATED
from oddsmith.errors import OddsmithError
from oddsmith.reports.funnel import funnel
from oddsmith.reports.score import scores
from oddsmith.reports.status import status
from oddsmith.sandbox.app import application, variables
from oddsmith.sandbox.forecasters import Prompt
from oddsmith.sandbox.rehearsal import live_through, stored_seed
from oddsmith.sandbox.world import World


def rehearse(common: Common, days: int, seed: int | None, fund: str | None, venue: str | None, confirm: bool) -> None:
    with common.runtime(seed=seed) as runtime:
        columns = ("Simulating days", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
        with (
            Progress(*columns, console=Console(stderr=True), disable=confirm) as progress,
            asking(runtime) if confirm else nullcontext(),
        ):
            task = progress.add_task("", total=days)
            cycles = runtime.run(live_through(runtime, days, fund, venue, lambda: progress.advance(task)))
        after, standing = status(runtime, fund, venue), scores(runtime, fund)
        work = funnel(runtime, fund, venue, [each.key for each in cycles])

    def skill(playbook: str) -> str:
        found = runtime.playbook(playbook)
        return Prompt(found.spec.model, "", frozenset(), (), found.text).skill if found.spec.model else "-"

    def show(screen: Screen) -> None:
        screen.line(f"{days} more simulated days of seed {stored_seed(runtime.home)}.")
        show_funds(screen, after)
        show_scores(screen, standing, skill)
        screen.line("The engine is not told the skill: it finds out.", "dim")
        show_funnel(screen, work, examples=False)
        held = next((position.market for each in after.funds for position in each.positions), None)
        suggestions = {
            "status": "the open positions",
            **({f"why {held}": "one market's story"} if held else {}),
            "scan": "the markets worth a look",
            "dashboard": "all of this in a browser",
            "run --days 60": "go on",
        }
        screen.heading("Try next")
        for command, purpose in suggestions.items():
            screen.line(f"  {common.suggest(command)}  # {purpose}")
        screen.line("  oddsmith run  # paper trading on the real markets; needs no key")
        screen.line()
        show_head(screen, after)

    failures = {name: why for each in cycles for name, why in each.failures.items()}
    emit(common, after, show, days=days, forecasters=standing.forecasters, reasons=work.reasons, venues_down=failures)
    warn_of_venues(failures)


def serve(common: Common, port: int, seed: int) -> None:
    import uvicorn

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
