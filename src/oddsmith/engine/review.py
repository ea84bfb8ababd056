"""The review: a model reads the record, writes a post-mortem, and proposes experiments."""

from datetime import timedelta
from functools import partial
from typing import Final
from uuid import uuid4

import msgspec

from oddsmith.config.files import checked_name
from oddsmith.config.playbooks import Playbook
from oddsmith.decide.standing import Rank
from oddsmith.domain.forecasts import Payer
from oddsmith.engine import experiments, hindsight
from oddsmith.engine.experiments import Change
from oddsmith.engine.funds import active_funds, distinct_playbooks
from oddsmith.engine.rounds import recorder
from oddsmith.engine.runtime import Runtime
from oddsmith.errors import InputError
from oddsmith.ledger.entries import Reviewed
from oddsmith.ledger.outcomes import outcomes
from oddsmith.ledger.standings import version_standing
from oddsmith.ledger.store import Reading
from oddsmith.ledger.views import EXPERIMENTS, FUNDS, REVIEWS, VERSIONS, VersionRecord
from oddsmith.research.agent import Question, ask
from oddsmith.research.desk import Desk
from oddsmith.research.review import REVIEWING, Proposal, Review
from oddsmith.research.toolbox import Json, table

NAME: Final = "review"


def is_due(runtime: Runtime) -> bool:
    rules = runtime.settings.review
    with runtime.ledger.read() as reading:
        last, settled = reading.find(REVIEWS, ""), _settled_events(reading)
        since = last.at if last else min(each.opened_at for each in reading.live(FUNDS).values())
    fresh = settled - (last.review.settled_events if last else 0)
    return 0 < rules.every_days <= abs(runtime.clock.now() - since) / timedelta(days=1) and fresh >= rules.least_events


async def review(runtime: Runtime, desk: Desk) -> Reviewed:
    """Raises `ResearchError` if the model gives no answer."""
    experiments.freeze_laggards(runtime)
    with runtime.ledger.read() as reading:
        trials, funds = experiments.running(reading), active_funds(runtime, reading)
        playbooks = {each.name: each for each in distinct_playbooks(funds) if each.models and each.name not in trials}
        brief, settled = _brief(runtime, reading, playbooks), _settled_events(reading)
    payer = Payer(NAME, tuple(fund.id for fund in funds if any(each.name in playbooks for each in fund.playbooks)))
    record = recorder(runtime, None, NAME, uuid4().hex[:12])
    async with desk.tab(payer) as tab:
        said = await ask(
            desk,
            tab,
            runtime.model(NAME, None) or "",
            Question(REVIEWING, brief, Review, 8000, repairs=2),
            partial(record, NAME),
        )
    results = []
    for proposal in said.proposals:
        try:
            result = _act(runtime, proposal, playbooks.get(proposal.playbook))
        except InputError as error:
            result = f"refused: {error}"
        results.append(f"{proposal.kind} {proposal.playbook}: {result}. {proposal.reason}")
    runtime.ledger.append(done := Reviewed(said.post_mortem, tuple(results), settled))
    return done


def _act(runtime: Runtime, proposal: Proposal, playbook: Playbook | None) -> str:
    if proposal.kind == "new":
        change = Change(
            None,
            proposal.settings.keyed("solo"),
            proposal.new,
            proposal.reason,
            NAME,
            checked_name("playbook", proposal.playbook),
        )
    elif playbook is None:
        raise InputError("it is not one of the playbooks under review")
    elif proposal.kind == "retire":
        return _retire(runtime, playbook)
    elif proposal.kind == "settings":
        change = Change(playbook.name, proposal.settings.keyed(playbook.spec.method), None, proposal.reason, NAME)
    elif proposal.old and playbook.text.count(proposal.old) != 1:
        raise InputError("`old` is not exactly one passage of its prompt")
    else:
        prompt = (
            playbook.text.replace(proposal.old, proposal.new) if proposal.old else f"{playbook.text}\n\n{proposal.new}"
        )
        change = Change(playbook.name, {}, prompt, proposal.reason, NAME)
    return f"started as {experiments.start(runtime, change)}"


def _retire(runtime: Runtime, playbook: Playbook) -> str:
    """It cannot be tried as an experiment, so the playbook's own record must already say so."""
    with runtime.ledger.write() as writing:
        if version_standing(writing, playbook.version, runtime.settings.standing).status is not Rank.FROZEN:
            raise InputError("it is not frozen")
        funds = [
            fund for fund in active_funds(runtime, writing) if fund.mode == "paper" and fund.playbook(playbook.name)
        ]
        writing.append(*(fact for fund in funds for fact in fund.replacing(playbook.name, None)))
    return f"dropped from {', '.join(fund.id for fund in funds) or 'no fund, since only accounts run it'}"


def _brief(runtime: Runtime, reading: Reading, playbooks: dict[str, Playbook]) -> Json:
    settled, described = list(outcomes(reading, playbooks)), {}
    for name, playbook in playbooks.items():
        standing = version_standing(reading, playbook.version, runtime.settings.standing)
        record = reading.find(VERSIONS, playbook.version) or VersionRecord()
        described[name] = {
            "status": standing.status,
            "evidence": float(f"{standing.evidence:.3g}"),
            "settled_events": record.tally.settled_events,
            "scores": hindsight.briers(each for each in settled if each.playbook == name),
            "cost": round(record.cost, 2),
            **msgspec.json.decode(playbook.definition),
        }
    past = sorted(reading.live(EXPERIMENTS).values(), key=lambda each: each.started_at)[-20:]
    rows = (
        [
            each.started.name,
            each.started.parent,
            each.started.change,
            each.started.reason[:200],
            each.ended.outcome if each.ended else "running",
        ]
        for each in past
    )
    return {
        "role": NAME,
        "playbooks": described,
        "categories": hindsight.split_by(settled, "category", lambda each: each.market.category),
        "horizons": hindsight.split_by(settled, "horizon", hindsight.horizon),
        "misses": hindsight.extremes(settled, 12, worst=True),
        "experiments": table("name parent change reason outcome", rows),
        "free_places": runtime.settings.review.most_experiments - len(experiments.running(reading)),
        **hindsight.trail(reading),
    }


def _settled_events(reading: Reading) -> int:
    return sum(each.tally.settled_events for each in reading.live(VERSIONS).values())
