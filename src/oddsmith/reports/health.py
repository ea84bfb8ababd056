"""Whether the engine is keeping up."""

from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct

from oddsmith.reports.status import Status


class JobState(Struct, frozen=True):
    """One scheduled job, as the process that runs it sees it."""

    name: str
    last_started: datetime | None = None
    last_ok: datetime | None = None
    next_at: datetime | None = None
    failures: int = 0  # in a row
    problem: str = ""  # of its last run, if that failed
    overdue: bool = False


class Concern(Struct, frozen=True):
    """Commands stand between backticks in `advice`, which never holds another's words."""

    grave: bool
    subject: str
    text: str
    advice: str = ""


def concerns(status: Status, jobs: Sequence[JobState]) -> list[Concern]:
    """What an operator should know first, the grave before the rest."""
    found = []
    for fund in (each for each in status.funds if not each.retired_at):
        if fund.halted:
            found.append(Concern(True, fund.id, f"halted: {fund.halt_reason}", "`oddsmith resume` lets it buy again."))
        doubtful = any(order.unknown for order in fund.orders)
        found += [Concern(doubtful, fund.id, note) for note in fund.notes]
    for job in jobs:
        if job.overdue:
            found.append(Concern(True, job.name, "is overdue"))
        if job.problem:
            found.append(Concern(job.failures > 1, job.name, f"failed: {job.problem}"))
    if status.spent_today >= status.daily_budget > 0:
        found.append(Concern(False, "research", "has spent today's budget", "It is `research.daily_budget`."))
    return sorted(found, key=lambda each: not each.grave)
