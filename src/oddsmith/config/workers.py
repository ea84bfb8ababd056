"""Settings for research on other machines. They travel with each job, so a worker needs no settings file."""

from typing import Annotated

from msgspec import Meta

from oddsmith.decide.rules import Rules

Rate = Annotated[int, Meta(ge=1, le=10**7)]


class WorkerSettings(Rules, frozen=True, kw_only=True):
    enabled: bool = False
    concurrency: Annotated[int, Meta(ge=1, le=256)] = 8  # jobs at once on each worker, and as many urgent ones
    # For all machines together
    model_requests_per_minute: Rate = 500
    searches_per_minute: Rate = 60  # to Tavily
    post_searches_per_minute: Rate = 60
