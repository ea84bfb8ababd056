"""Recording a model's rounds as they happen, so that a run that is killed still shows how far it got."""

from collections.abc import Callable

from oddsmith.engine.runtime import Runtime
from oddsmith.ledger.entries import Deliberated
from oddsmith.research.job import Round


def recorder(
    runtime: Runtime, fund: str | None, version: str, run: str, market: str | None = None
) -> Callable[[str, Round], None]:
    def record(stage: str, made: Round) -> None:
        document = runtime.documents.keep(made.text)
        runtime.ledger.append(Deliberated(fund, version, run, stage, made.model, made.summary, document, market))

    return record
