"""Commands for PostgreSQL and workers."""

from contextlib import closing
from typing import TYPE_CHECKING

from oddsmith.cli.options import DEFAULTS, Common
from oddsmith.errors import InputError

if TYPE_CHECKING:
    from oddsmith.config.environment import Environment


def move(*, common: Common = DEFAULTS) -> None:
    """Move the SQLite ledger, whole, to the empty PostgreSQL database that ODDSMITH_DATABASE_URL names."""
    from oddsmith.cli.output import emit, working
    from oddsmith.engine.moving import move

    _, url = _database(common, "move")
    with common.runtime() as runtime, working(runtime):
        moved = move(runtime.home, url, runtime.progress)
    text = (
        f"Moved {moved.head.entries:,} entries and {moved.files:,} files to {moved.database}, head {moved.head.hash}. "
        f"{runtime.home.ledger} is kept, and takes no more entries."
    )
    document = {"entries": moved.head.entries, "files": moved.files, "head": moved.head.hash}
    emit(common, document, lambda screen: screen.line(text))


def worker(*, common: Common = DEFAULTS) -> None:
    """Do research for the funds in a PostgreSQL ledger, until stopped. It needs a model's key, and no venue's."""
    import asyncio

    from oddsmith.cli.output import Screen, emit
    from oddsmith.cli.signals import until_signalled
    from oddsmith.clock import Clock
    from oddsmith.config.environment import VENUE_SECRETS
    from oddsmith.ledger.database import postgres_extra

    environment, url = _database(common, "worker")
    home, _, variables = common.locate()
    # A served sandbox's env file holds keys, but only to its own venues.
    if not home.served and (keys := [name for name in VENUE_SECRETS if name in variables]):
        raise InputError(f"a worker reads the open web, so it must hold no venue's key; unset {', '.join(keys)}")
    if environment.provider is None:
        raise InputError("a worker needs a model: set LLM_PROVIDER, LLM_MODEL and LLM_API_KEY")
    with postgres_extra():
        from oddsmith.ledger.postgres import Postgres
        from oddsmith.workers.worker import Worker

    with closing(Postgres(url, simulated=home.simulated)) as postgres:
        serving = Worker(postgres, environment, Screen(stderr=True).line)
        stopping = asyncio.Event()
        Clock().run(until_signalled(serving.serve(stopping), stopping, "each job in hand"))
    emit(common, {"jobs": serving.jobs}, lambda screen: screen.line(f"Stopped, having finished {serving.jobs} jobs."))


def _database(common: Common, command: str) -> "tuple[Environment, str]":
    """The environment without any venue's key, and the database's URL."""
    from oddsmith.config.environment import VENUE_SECRETS, load_environment

    if common.sandbox:
        raise InputError(f"--sandbox never uses PostgreSQL; to rehearse `{command}`, serve one with `oddsmith sandbox`")
    environment = load_environment(
        {name: each for name, each in common.locate()[2].items() if name not in VENUE_SECRETS}
    )
    if environment.database_url is None:
        raise InputError(f"`{command}` needs ODDSMITH_DATABASE_URL, such as postgresql://USER:PASSWORD@HOST/NAME")
    return environment, environment.database_url
