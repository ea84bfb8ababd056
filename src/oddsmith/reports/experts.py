"""Experts and skills, from stored state."""

from collections.abc import Mapping

from msgspec import Struct

from oddsmith.config.playbooks import EXPERT
from oddsmith.domain.knowledge import BaseRate, Knowledge, Note, Resolution, View
from oddsmith.engine.assignments import assigned
from oddsmith.engine.funds import choose, describe, fund_records
from oddsmith.engine.hindsight import Briers, briers
from oddsmith.engine.runtime import Runtime
from oddsmith.engine.skills import library
from oddsmith.ledger.outcomes import outcomes
from oddsmith.ledger.views import ASSIGNMENTS, KNOWLEDGE, MARKETS
from oddsmith.research.skills import Skill


class ExpertRow(Struct, frozen=True):
    fund: str
    market: str
    playbook: str
    question: str | None
    state: str
    view: View | None
    resolution: Resolution | None
    base_rate: BaseRate | None
    notes: tuple[Note, ...]


class SkillRow(Struct, frozen=True):
    name: str
    kind: str
    origin: str
    status: str
    detail: str
    description: str
    before: Briers  # of models' forecasts on matching markets without it
    after: Briers  # of those that loaded it
    text: str


def experts(runtime: Runtime, fund: str | None, market: str | None = None) -> list[ExpertRow]:
    """Those at work or, for one market, whichever have ever had it."""
    rows = []
    with runtime.ledger.read() as reading:
        watching = assigned(runtime, reading)
        for key, record in choose(fund_records(runtime, reading), fund).items():
            playbooks = [each for each in describe(runtime, record).playbooks if each.spec.method == "expert"]
            current = watching.get(key, [])
            for name in [market] if market else current:
                followed = reading.find(MARKETS, name)
                for playbook in playbooks or [runtime.playbook(EXPERT)] * bool(market and record.retired_at):
                    known = reading.find(KNOWLEDGE, f"{key} {name} {playbook.name}")
                    if not (known or name in current or reading.find(ASSIGNMENTS, f"{key} {name}")):
                        continue
                    known = known or Knowledge()
                    states = {
                        "retired": followed and followed.settled,
                        "removed": name not in current,
                        "idle: no model": playbook.idle,
                        "failed": known.failed_at,
                        "watching": known.view,
                        "new": True,
                    }
                    view, question = known.view, followed.followed.question if followed else None
                    state = next(name for name, holds in states.items() if holds)
                    rows.append(
                        ExpertRow(
                            key,
                            name,
                            playbook.name,
                            question,
                            state,
                            view,
                            known.resolution,
                            known.base_rate,
                            known.notes,
                        )
                    )
    return rows


def skills(runtime: Runtime) -> list[SkillRow]:
    shelf = library(runtime).entries
    scores = skill_scores(runtime, {name: each.skill for name, each in shelf.items()})
    return [
        SkillRow(name, skill.kind, each.origin, each.status, each.detail, skill.description, *scores[name], skill.text)
        for name, each in shelf.items()
        for skill in [each.skill]
    ]


def skill_scores(runtime: Runtime, shelf: Mapping[str, Skill]) -> dict[str, tuple[Briers, Briers]]:
    """Before and after, as `SkillRow` has them."""
    with runtime.ledger.read() as reading:
        # Only models read skills, and only they quote the rules.
        settled = [each for each in outcomes(reading) if each.reasons.rule_quote]
    scores = {}
    for name, skill in shelf.items():
        before = (
            one
            for one in settled
            if name not in one.reasons.skills and skill.pattern.search(f"{one.market.question} {one.market.category}")
        )
        scores[name] = briers(before), briers(one for one in settled if name in one.reasons.skills)
    return scores
