"""The expert method: a panel thinks about one market, reusing what has not changed."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta
from functools import partial
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from oddsmith.domain.books import Side
from oddsmith.domain.forecasts import Payer, Rationale
from oddsmith.domain.knowledge import BaseRate, Knowledge, Note, Resolution, View
from oddsmith.domain.refusals import Reason, Refusal
from oddsmith.research import roles
from oddsmith.research.agent import Question, ask
from oddsmith.research.answers import SOURCES
from oddsmith.research.causes import CHASE_WINDOW, Cause, rules_hash
from oddsmith.research.checks import digest
from oddsmith.research.desk import Desk
from oddsmith.research.dossier import Dossier
from oddsmith.research.job import Expert, Finding, Round, Subject
from oddsmith.research.prompts import described
from oddsmith.research.roles import Conclusion, Evidence, SpecialistView
from oddsmith.research.spending import ResearchError
from oddsmith.research.toolbox import Json, Toolbox, ToolError
from oddsmith.research.tools import WebTools

T = TypeVar("T")

_NOTES, _NOTES_SHOWN, _SOURCES = 40, 12, 120


class PanelJob(Struct, frozen=True, kw_only=True, tag=True):
    payer: Payer
    run: str
    cause: Cause
    at: datetime
    subject: Subject
    held: Side | None
    known: Knowledge
    rules: Expert
    prompts: dict[str, str]  # by role; the one under "" is for them all
    models: dict[str, str]  # by role
    skills: dict[str, str]  # like `specialists`, their texts by name
    specialists: dict[str, str]


class Deliberation(Struct, frozen=True, tag=True):
    known: Knowledge  # with whatever was learned, even by a run that then failed
    finding: Finding | None
    refusal: Refusal | None
    documents: list[str]


async def think(job: PanelJob, desk: Desk, on_round: Callable[[str, Round], None]) -> Deliberation:
    panel = _Panel(job, desk, on_round)
    try:
        finding = await panel.sit()
    except ResearchError as error:
        return failed(job, panel.known, error)
    return Deliberation(panel.known, finding, None, list(panel.dossier.cited_by([finding] if finding else []).values()))


def failed(job: PanelJob, known: Knowledge, error: ResearchError) -> Deliberation:
    failures = job.known.failures + (error.reason is not Reason.RESEARCH_BUDGET)
    refusal = Refusal(job.subject.market.id, error.reason, str(error))
    return Deliberation(replace(known, failed_at=job.at, failures=failures), None, refusal, [])


class _Panel:
    def __init__(self, job: PanelJob, desk: Desk, on_round: Callable[[str, Round], None]) -> None:
        self._job, self._desk, self._on_round, self._market = job, desk, on_round, job.subject.market
        self.dossier = Dossier(desk, [self._market], show_price=job.rules.show_price)
        self.known = replace(job.known, failed_at=None, failures=0)

    async def sit(self) -> Finding | None:
        """None if it only looked for news, and found none."""
        job = self._job
        if job.cause is not Cause.LOOK:
            self._on_round("wake", Round("", job.cause, job.cause))
        if self.known.rules != rules_hash(self._market) or not job.rules.reuse:
            resolution = await self._ask("resolution", Resolution, {})
            self.known = replace(self.known, rules=rules_hash(self._market), resolution=resolution, base_rate_at=None)
        assert self.known.resolution
        found = await self._search("evidence", self.known.resolution.news_query)
        # By its words, not its address: a story that is merely republished is not news.
        texts = [digest(each["text"] or each["url"])[:10] for each in found.get("results", ())]
        self.known = replace(self.known, looked_at=job.at)
        if job.cause is Cause.LOOK:
            if set(texts) <= set(self.known.sources):
                return None
            self._on_round("wake", Round("", job.cause, job.cause))
        reports = await asyncio.gather(
            self._evidence(found), self._history(), *map(self._specialist, job.specialists), return_exceptions=True
        )
        if failure := next((each for each in reports if isinstance(each, BaseException)), None):
            raise failure
        finding = await self._conclude(
            {"evidence": reports[0], "base_rate": self.known.base_rate, "specialists": reports[2:]}
        )
        self.known = replace(self.known, sources=tuple(dict.fromkeys((*texts, *self.known.sources)))[:_SOURCES])
        return finding

    async def _evidence(self, found: Json) -> Evidence:
        async def problems(evidence: Evidence) -> list[str]:
            verdict = await self.dossier.verify(self._market, "", [each.citation for each in evidence.signals])
            return [source.problem for source in verdict.sources]

        async def check(evidence: Evidence) -> str:
            found = await problems(evidence)
            return "; ".join(found) if all(found) else ""  # one sound signal is enough to go on with

        evidence = await self._ask("evidence", Evidence, {"found": found}, check)
        sound = (each for each, problem in zip(evidence.signals, await problems(evidence), strict=True) if not problem)
        return replace(evidence, signals=tuple(sound))

    async def _history(self) -> None:
        """The panel can do without it, and tries again next time."""
        job, since = self._job, self.known.base_rate_at
        if self.known.resolution and not (since and abs(job.at - since) < timedelta(hours=job.rules.base_rate_hours)):
            try:
                found = await self._search("history", self.known.resolution.history_query)
                rate = await self._ask("history", BaseRate, {"found": found})
                self.known = replace(self.known, base_rate=rate, base_rate_at=job.at)
            except ResearchError as error:
                self._on_round("history", Round("", f"it failed: {error}", str(error)))

    async def _specialist(self, name: str) -> Json:
        try:
            return {
                name: await self._ask(
                    "specialist", SpecialistView, {"method": self._job.specialists[name]}, stage=f"specialist {name}"
                )
            }
        except ResearchError as error:
            self._on_round(f"specialist {name}", Round("", f"it failed: {error}", str(error)))
            return {}

    async def _conclude(self, reports: Json) -> Finding:
        job, market, known = self._job, self._market, self.known

        async def check(said: Conclusion) -> str:
            verdict = await self.dossier.verify(market, said.rule_quote, said.sources[:SOURCES])
            return verdict.unverified if said.advice == "trade" and reports["evidence"].signals else ""

        earlier = known.view and {"at": known.view.at, "probability": known.view.probability, "brief": known.view.brief}
        said = await self._ask("aggregator", Conclusion, reports | {"held": job.held, "earlier": earlier}, check)
        verdict = await self.dossier.verify(market, said.rule_quote, said.sources[:SOURCES])
        chased = (*(at for at in known.chased if job.at - at < CHASE_WINDOW), *[job.at] * (job.cause is Cause.PRICE))
        view = View(
            job.at,
            known.rules,
            job.subject.touch.mid if job.subject.touch else None,
            said.probability,
            said.advice,
            said.brief,
        )
        notes = (*known.notes, *(Note(job.at, text) for text in said.notes[:3]))[-_NOTES:]
        self.known = replace(known, view=view, notes=notes, chased=chased)
        why = Rationale(
            said.thesis,
            said.rule_quote,
            verdict.sources,
            invalidation=said.invalidation,
            run=job.run,
            skills=(*job.skills, *job.specialists),
        )
        return Finding(said.estimate(market.id, verdict.unverified if said.advice == "trade" else ""), why)

    async def _search(self, role: str, query: str) -> Json:
        """Code makes each role's first search, which saves the role a round."""
        async with self._desk.tab(self._job.payer) as tab:
            try:
                return await WebTools(self.dossier, self._desk.search(self._job.models[role]), tab).find(
                    query or self._market.question
                )
            except ToolError as error:
                return {"error": str(error)}

    async def _ask(
        self,
        role: str,
        answer: type[T],
        more: Json,
        check: Callable[[T], Awaitable[str]] | None = None,
        stage: str = "",
    ) -> T:
        job, desk, rules = self._job, self._desk, self._job.rules
        market = {"event": self._market.event_title} | described(job.subject, job.at, rules.show_price)
        brief: Json = {"role": role, "now": f"{job.at:%A %Y-%m-%d %H:%M %Z}", "market": market, "skills": job.skills}
        if role != "resolution":
            brief |= {"resolution": self.known.resolution, "notes": self.known.notes[-_NOTES_SHOWN:]}
        budgets = {
            "search": rules.searches * (role != "resolution"),
            "read_page": rules.page_reads,
            "posts": rules.post_searches * (role == "evidence"),
        }
        question = Question(
            roles.instructions(role, job.prompts), brief | more, answer, rules.max_tokens, rules.repairs
        )
        async with desk.tab(job.payer) as tab:
            web = WebTools(self.dossier, desk.search(job.models[role]), tab)
            toolbox = Toolbox([*web.tools, *([web.posts(desk.posts)] if desk.posts else [])], budgets)
            return await ask(
                desk, tab, job.models[role], question, partial(self._on_round, stage or role), toolbox, check
            )
