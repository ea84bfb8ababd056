"""How an agent reached its plan, step by step."""

from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct

from oddsmith.domain.forecasts import playbook_of
from oddsmith.engine.runtime import Runtime
from oddsmith.ledger.entries import Deliberated, Entry


class RoundRow(Struct, frozen=True):
    at: datetime
    playbook: str
    run: str
    stage: str
    model: str
    summary: str
    document: str  # the file with all that was told and said


def rounds_in(runtime: Runtime, entries: Iterable[Entry], run: str | None = None) -> list[RoundRow]:
    return [
        RoundRow(
            entry.at,
            playbook_of(fact.version),
            fact.run,
            fact.stage,
            fact.model,
            fact.summary,
            str(runtime.documents.path(fact.document)),
        )
        for entry in entries
        if isinstance(fact := entry.fact, Deliberated) and run in (None, fact.run)
    ]
