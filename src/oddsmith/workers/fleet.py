"""Which workers are alive, and which of them would do a job just as this machine would."""

from typing import TYPE_CHECKING

from oddsmith import __version__
from oddsmith.config.environment import Environment

if TYPE_CHECKING:
    from oddsmith.ledger.postgres import Postgres

EVERY_WORKER = "workers"


def team_of(where: Environment) -> str:
    """A worker takes only its own team's jobs. With another provider or search it would be another forecaster."""
    keys = {"TAVILY_API_KEY": where.tavily_key, "TWITTERAPI_KEY": where.posts_key}
    held = [name if key else f"no {name}" for name, key in keys.items()]
    return ", ".join((f"Oddsmith {__version__}", f"LLM_PROVIDER={where.provider}", *held))


def count(postgres: "Postgres", team: str) -> int:
    with postgres.aside() as connection:
        return len(postgres.alive(connection, team))
