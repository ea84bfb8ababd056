"""Whether the engine is keeping up."""

from datetime import datetime

from msgspec import Struct


class JobState(Struct, frozen=True):
    """One scheduled job, as the process that runs it sees it."""

    name: str
    last_started: datetime | None = None
    last_ok: datetime | None = None
    next_at: datetime | None = None
    failures: int = 0  # in a row
    problem: str = ""  # of its last run, if that failed
    overdue: bool = False
