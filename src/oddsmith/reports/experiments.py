"""Experiments beside their parents."""

import difflib
from datetime import datetime

from msgspec import Struct

from oddsmith.decide.standing import Rank
from oddsmith.engine.experiments import HeadToHead, heads_to_head
from oddsmith.engine.runtime import Runtime
from oddsmith.errors import InputError
from oddsmith.ledger.standings import version_standing
from oddsmith.ledger.views import EXPERIMENTS, PLAYBOOKS, VERSIONS


class ExperimentRow(Struct, frozen=True):
    name: str
    parent: str | None
    change: str
    reason: str
    by: str
    started_at: datetime
    state: str
    detail: str
    settled_events: int
    evidence: float
    status: Rank
    shared: HeadToHead | None
    prompt_difference: list[str]


def experiments(runtime: Runtime, only: str | None = None, *, compared: bool = True) -> list[ExperimentRow]:
    """To compare one with its parent reads thousands of forecasts."""
    rows = []
    with runtime.ledger.read() as reading:
        records = {name: each for name, each in reading.live(EXPERIMENTS).items() if only in (None, name)}
        shared = heads_to_head(reading, records.values()) if compared else {}
        for name, record in sorted(records.items(), key=lambda pair: pair[1].started_at):
            started, ended, version = record.started, record.ended, reading.get(PLAYBOOKS, name)[-1]
            standing = version_standing(reading, version, runtime.settings.standing)
            rows.append(
                ExperimentRow(
                    name=name,
                    parent=started.parent,
                    change=started.change,
                    reason=started.reason,
                    by=started.by,
                    started_at=record.started_at,
                    state=ended.outcome if ended else "running",
                    detail=ended.detail if ended else "",
                    settled_events=reading.get(VERSIONS, version).tally.settled_events,
                    evidence=standing.evidence,
                    status=standing.status,
                    shared=shared.get(name),
                    prompt_difference=_difference(runtime, started.parent, name) if only else [],
                )
            )
    if only and not rows:
        raise InputError(f"there is no experiment {only}; `oddsmith experiment` lists them")
    return rows


def _difference(runtime: Runtime, parent: str | None, child: str) -> list[str]:
    try:
        before, after = (runtime.playbook(name).text.splitlines() if name else [] for name in (parent, child))
    except InputError as error:
        return [str(error)]
    return list(difflib.unified_diff(before, after, parent or "", child, lineterm="", n=0))
