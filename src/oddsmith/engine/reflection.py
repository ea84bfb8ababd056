"""Every few cycles, look back and perhaps write a skill."""

from collections.abc import Sequence
from itertools import islice
from uuid import uuid4

from oddsmith.atomic import replace_file
from oddsmith.domain.forecasts import Payer
from oddsmith.domain.refusals import Refusal
from oddsmith.engine import hindsight
from oddsmith.engine.forecasts import refused
from oddsmith.engine.funds import Fund, distinct_playbooks
from oddsmith.engine.rounds import recorder
from oddsmith.engine.runtime import Runtime
from oddsmith.engine.shortlist import run_number
from oddsmith.engine.skills import library
from oddsmith.ledger.entries import SkillChanged
from oddsmith.ledger.outcomes import outcomes
from oddsmith.research.agent import Question, ask
from oddsmith.research.desk import Desk
from oddsmith.research.reflection import ACCEPTING, REFLECTING, Acceptance, Draft, Reflection
from oddsmith.research.skills import Skill, objection
from oddsmith.research.spending import ResearchError
from oddsmith.research.toolbox import Json

NAME = "reflection"
_LEAST_OUTCOMES = 10
_RECENT = 400


class Reflector:
    def __init__(self, runtime: Runtime, desk: Desk, funds: Sequence[Fund]) -> None:
        self._runtime, self._desk = runtime, desk
        self._playbooks = {each.name for each in distinct_playbooks(funds) if each.models}
        self._payer = Payer(
            NAME,
            tuple(
                fund.id
                for fund in funds
                if fund.name in runtime.settings.funds and any(each.models for each in fund.playbooks)
            ),
        )
        self._record = recorder(runtime, None, NAME, uuid4().hex[:12])

    async def run_if_due(self) -> None:
        every = self._runtime.settings.skills.reflect_every
        if every and run_number(self._runtime) % every == 0:
            try:
                await self._reflect()
                for each in library(self._runtime).entries.values():
                    if each.status == "proposed":  # including any whose vetting was cut short
                        await self._vet(each.skill)
            except ResearchError as error:
                self._runtime.ledger.append(*refused([Refusal(None, error.reason, f"{NAME}: {error}")], [None]))

    async def _reflect(self) -> None:
        runtime, entries = self._runtime, library(self._runtime).entries
        with runtime.ledger.read() as reading:
            settled = list(islice(outcomes(reading, self._playbooks), _RECENT))
            trail = hindsight.trail(reading)
        learned = sum(each.origin == "learned" and each.status in ("active", "approved") for each in entries.values())
        if len(settled) < _LEAST_OUTCOMES or learned >= runtime.settings.skills.most_active:
            return
        brief = {
            "role": NAME,
            "misses": hindsight.extremes(settled, 10, worst=True),
            "hits": hindsight.extremes(settled, 4, worst=False),
            "categories": hindsight.split_by(settled, "category", lambda each: each.market.category),
            "existing": self._existing(),
        }

        async def check(said: Reflection) -> str:
            return f"the name {said.draft.name} is taken" if said.draft and said.draft.name in entries else ""

        async with self._desk.tab(self._payer) as tab:
            model, question = runtime.model(NAME, None) or "", Question(REFLECTING, brief | trail, Reflection)
            said = await ask(self._desk, tab, model, question, lambda made: self._record("reflect", made), check=check)
        if said.draft and not await check(said):
            self._propose(said.draft, said.lesson, [each.skill for each in entries.values()])

    def _propose(self, draft: Draft, lesson: str, others: list[Skill]) -> None:
        skill = Skill(
            draft.name,
            " ".join(draft.description.split()) or draft.name,
            draft.kind,
            draft.keywords,
            draft.body.strip(),
        )
        facts = [SkillChanged(skill.name, "proposed", lesson, skill.text)]
        if why := objection(skill, others):
            facts.append(SkillChanged(skill.name, "rejected", why))
        self._runtime.ledger.append(*facts)

    async def _vet(self, skill: Skill) -> None:
        runtime = self._runtime
        model = runtime.model(NAME, runtime.environment.catalog_model) or ""
        question = Question(
            ACCEPTING,
            {"role": "acceptor", "draft": skill.text, "existing": self._existing(skill.name)},
            Acceptance,
            1000,
        )
        async with self._desk.tab(self._payer) as tab:
            said = await ask(self._desk, tab, model, question, lambda made: self._record("accept", made))
        if library(runtime).entries[skill.name].status == "proposed":  # the operator may have decided meanwhile
            runtime.ledger.append(SkillChanged(skill.name, "active" if said.accept else "rejected", said.reason))
        if said.accept:
            replace_file(runtime.home.state / "learned" / skill.name / "SKILL.md", skill.text.encode())

    def _existing(self, but: str = "") -> Json:
        entries = list(library(self._runtime).entries.items())[-60:]
        # A rejected draft's own words are not shown again.
        return {
            name: each.status if each.status == "rejected" else f"{each.status}: {each.skill.description}"
            for name, each in entries
            if name != but
        }
