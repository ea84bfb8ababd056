"""The solo method: one researcher forecasts the markets of one event, and mends what code finds wrong."""

import asyncio

from msgspec.structs import replace
from pydantic_ai.messages import ModelResponse, ToolReturnPart, UserPromptPart
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.settings import ModelSettings

from oddsmith.domain.forecasts import Rationale
from oddsmith.domain.refusals import Reason, Refusal
from oddsmith.research import prompts
from oddsmith.research.answers import SOURCES, SUBMIT, Answer, read_answers, submit_tool
from oddsmith.research.checks import digest
from oddsmith.research.conversation import Conversation, Part
from oddsmith.research.desk import Desk
from oddsmith.research.dossier import Dossier
from oddsmith.research.ensemble import pool
from oddsmith.research.job import Finding, Job, Outcome
from oddsmith.research.spending import ResearchError, Tab
from oddsmith.research.tools import Tools


async def research(job: Job, desk: Desk) -> Outcome:
    """A finding or a refusal for every subject, whatever the model, the search or a page does."""
    if not job.subjects:
        return Outcome((), (), {})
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
    cited = {source.page for finding in findings for source in finding.rationale.sources}
    documents = {page: text for run in runs for page, text in run.dossier.texts().items() if page in cited}
    if findings:
        documents[digest(transcript)] = transcript
    return Outcome(tuple(findings), tuple(refusals), documents)


class _Run:
    def __init__(self, job: Job, desk: Desk) -> None:
        solo = job.solo
        self._job = job
        self._desk = desk
        self._markets = {subject.market.id: subject.market for subject in job.subjects}
        named = [subject.market for subject in job.subjects + job.related]
        self.dossier = Dossier(desk, named, show_price=solo.show_price)
        self._tools = Tools(self.dossier, desk.search(job.model), searches=solo.searches, page_reads=solo.page_reads)
        self.findings: dict[str, Finding] = {}
        self._faults = dict.fromkeys(self._markets, "")  # the markets still to be answered or mended
        self._stop: ResearchError | None = None
        self.transcript = ""

    async def work(self) -> None:
        try:
            async with self._desk.tab(self._job.version) as tab:
                conversation = self._conversation(tab)
                await self._converse(conversation, tab)
        except ResearchError as error:
            self._stop = error
        self.transcript = conversation.transcript()

    def refusal(self, market: str) -> Refusal:
        if self._stop:
            return Refusal(market, self._stop.reason, str(self._stop))
        return Refusal(market, Reason.FORECAST_FAILED, self._faults[market])

    def _conversation(self, tab: Tab) -> Conversation:
        # A small model repeats itself until the schema stops it. Elsewhere a schema that never varies caches better.
        submit = submit_tool(len(self._markets) if self._desk.access.provider == "openai-compatible" else None)
        tools = ModelRequestParameters(
            function_tools=self._tools.definitions, output_tools=[submit], output_mode="tool", allow_text_output=False
        )
        settings = ModelSettings(max_tokens=self._job.solo.max_tokens, cache=True)
        return Conversation(self._desk.model(self._job.model), tab, prompts.instructions(self._job), tools, settings)

    async def _converse(self, conversation: Conversation, tab: Tab) -> None:
        parts: list[Part] = [UserPromptPart(prompts.brief(self._job, self._tools.left))]
        tool_turns, repairs = sum(self._tools.left.values()), self._job.solo.repairs
        while True:
            must_answer = bool(self._tools.definitions) and not (tool_turns and any(self._tools.left.values()))
            response = await conversation.say(parts, must_answer=must_answer)
            if response.finish_reason in ("length", "content_filter"):
                limit = (
                    f"at {self._job.solo.max_tokens} tokens" if response.finish_reason == "length" else "by a filter"
                )
                raise ResearchError(f"the reply was cut off {limit}")
            submissions = [call.args_as_json_str() for call in response.tool_calls if call.tool_name == SUBMIT]
            if response.tool_calls and not submissions and tool_turns:
                tool_turns -= 1
            else:
                await self._review(submissions)
                if not (self._faults and repairs):
                    return
                repairs -= 1
            parts = await self._reply_to(response, tab)

    async def _reply_to(self, response: ModelResponse, tab: Tab) -> list[Part]:
        parts: list[Part] = []
        for call in response.tool_calls:
            content = prompts.repair(self._faults) if call.tool_name == SUBMIT else await self._tools.call(call, tab)
            parts.append(ToolReturnPart(call.tool_name, content, call.tool_call_id))
        return parts or [UserPromptPart(prompts.repair(self._faults))]

    async def _review(self, submissions: list[str]) -> None:
        """Keep each usable answer, in place of any earlier one, and note what is left to mend."""
        redacted = [self._desk.access.redact(submission) for submission in submissions]
        for market, answer in read_answers(redacted, self._faults).items():
            if isinstance(answer, str):
                self._faults[market] = answer
                continue
            self.findings[market] = finding = await self._verify(answer)
            if finding.estimate.unverified and self._tools.can_find_sources:
                self._faults[market] = finding.estimate.unverified
            else:
                del self._faults[market]

    async def _verify(self, answer: Answer) -> Finding:
        verdict = await self.dossier.verify(self._markets[answer.market], answer.rule_quote, answer.sources[:SOURCES])
        unverified = verdict.unverified
        if unverified and self._tools.search_failure:
            unverified = self._desk.access.redact(f"{unverified}; search failed: {self._tools.search_failure}")
        return Finding(answer.estimate(unverified), Rationale(answer.thesis, answer.rule_quote, verdict.sources))
