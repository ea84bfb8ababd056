"""The solo method: one researcher forecasts the markets of one event, and mends what code finds wrong."""

import asyncio
from functools import partial

from msgspec.structs import replace

from oddsmith.domain.forecasts import Rationale
from oddsmith.domain.refusals import Reason, Refusal
from oddsmith.research import prompts
from oddsmith.research.agent import Agent, Assignment
from oddsmith.research.answers import SOURCES, answer_schema, read_answers
from oddsmith.research.checks import digest
from oddsmith.research.desk import Desk
from oddsmith.research.dossier import Dossier
from oddsmith.research.ensemble import pool
from oddsmith.research.job import Answered, Finding, Job, Researched
from oddsmith.research.spending import ResearchError, Tab
from oddsmith.research.toolbox import Toolbox
from oddsmith.research.tools import WebTools


async def research(job: Job, desk: Desk) -> Researched:
    """A finding or a refusal for every subject, whatever the model, the search or a page does."""
    if not job.subjects:
        return Researched((), (), {})
    runs = [_Run(job, desk) for _ in range(job.solo.runs)]
    await asyncio.gather(*(run.work() for run in runs))
    transcript = "\n".join(run.transcript for run in runs)
    findings, refusals = [], []
    for market in (subject.market.id for subject in job.subjects):
        if found := [run.findings[market] for run in runs if market in run.findings]:
            pooled = pool(found)
            findings.append(Finding(pooled.estimate, replace(pooled.rationale, transcript=digest(transcript))))
        else:
            refusals.append(runs[0].refusal(market))
    documents = {page: text for run in runs for page, text in run.dossier.cited_by(findings).items()}
    if findings:
        documents[digest(transcript)] = transcript
    return Researched(tuple(findings), tuple(refusals), documents)


class _Run:
    def __init__(self, job: Job, desk: Desk) -> None:
        self._job = job
        self._desk = desk
        self._markets = {subject.market.id: subject.market for subject in job.subjects}
        named = [subject.market for subject in job.subjects + job.related]
        self.dossier = Dossier(desk, named, show_price=job.solo.show_price)
        self.findings: dict[str, Finding] = {}
        self._faults = dict.fromkeys(self._markets, "")  # the markets still to be answered or mended
        self._stop: ResearchError | None = None
        self.transcript = ""

    async def work(self) -> None:
        try:
            async with self._desk.tab(self._job.payer) as tab:
                await self._work(tab)
        except ResearchError as error:
            self._stop = error

    def refusal(self, market: str) -> Refusal:
        if self._stop:
            return Refusal(market, self._stop.reason, str(self._stop))
        return Refusal(market, Reason.FORECAST_FAILED, self._faults[market])

    async def _work(self, tab: Tab) -> None:
        job, solo, search = self._job, self._job.solo, self._desk.search(self._job.model)
        searches = solo.searches if search else 0
        budgets = {"search": searches, "read_page": solo.page_reads if searches or self.dossier.received else 0}
        web = WebTools(self.dossier, search, tab)
        toolbox = Toolbox(web.tools, budgets)
        # A small model repeats itself until the schema stops it. Elsewhere a schema that never varies caches better.
        answer = answer_schema(len(self._markets) if self._desk.access.provider == "openai-compatible" else None)
        assignment = Assignment(
            instructions=prompts.instructions(job),
            answer=answer,
            max_tokens=solo.max_tokens,
            rounds=sum(budgets.values()),
            repairs=solo.repairs,
        )
        agent = Agent(self._desk.model(job.model), tab, assignment, toolbox)
        try:
            await agent.work(prompts.brief(job, budgets), partial(self._review, web, toolbox))
        finally:
            self.transcript = agent.conversation.transcript()

    async def _review(self, web: WebTools, toolbox: Toolbox, submission: Answered) -> str | None:
        """Keep each usable answer, in place of any earlier one, and say what is left to mend."""
        if submission.cut_off:
            raise ResearchError(f"the reply was cut off {submission.cut_off}")
        for market, answer in read_answers(submission.answers, self._faults).items():
            if isinstance(answer, str):
                self._faults[market] = answer
                continue
            verdict = await self.dossier.verify(self._markets[market], answer.rule_quote, answer.sources[:SOURCES])
            unverified = web.explained(verdict.unverified)
            self.findings[market] = Finding(
                answer.estimate(unverified),
                Rationale(answer.thesis, answer.rule_quote, verdict.sources, skills=tuple(self._job.skills)),
            )
            if unverified and web.can_find_sources(toolbox.left.get("search", 0)):
                self._faults[market] = unverified
            else:
                del self._faults[market]
        return prompts.repair(self._faults) if self._faults else None
