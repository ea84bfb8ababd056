"""The one loop of every method: the model calls tools, submits, and mends what code finds wrong."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from pydantic_ai.messages import ModelResponse, ToolCallPart, ToolReturnPart, UserPromptPart
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from oddsmith.research.conversation import Conversation, Part, PricedModel
from oddsmith.research.desk import Desk
from oddsmith.research.job import Answered, Round
from oddsmith.research.spending import OutOfBudgetError, ResearchError, Tab
from oddsmith.research.toolbox import Json, Toolbox, ToolError, decode, encode, schema_of

T = TypeVar("T")

SUBMIT = "submit"
_SUMMARY_CHARACTERS = 160  # of each call
_CALLS_A_ROUND = 24
_CALLS_IN_RESERVE = 2.5  # this one, and a longer one that must answer

Vetting = Callable[[Answered], Awaitable[str | None]]  # gives what to send back, or None to accept


@dataclass(frozen=True, kw_only=True)
class Assignment:
    instructions: str  # the same in every run, so that providers can cache it with the tools
    answer: Json  # the schema of `submit`
    max_tokens: int
    rounds: int  # of tool calls
    repairs: int
    winds_up: bool = False  # whether it must answer when time or money runs short, rather than be cut off


@dataclass(frozen=True)
class Question(Generic[T]):
    instructions: str
    brief: Json
    answer: type[T]
    max_tokens: int = 4000
    repairs: int = 1


class Agent:
    def __init__(
        self,
        model: PricedModel,
        tab: Tab,
        assignment: Assignment,
        toolbox: Toolbox,
        on_round: Callable[[Round], None] = lambda _: None,
    ) -> None:
        self._model = model
        self._tab = tab
        self._assignment = assignment
        self._toolbox = toolbox
        self._on_round = on_round
        functions = [
            ToolDefinition(
                name=tool.name,
                description=tool.description,
                parameters_json_schema=schema_of(tool.arguments),
                strict=False,
            )
            for tool in toolbox.tools.values()
        ]
        submit = ToolDefinition(
            name=SUBMIT,
            description="Submit your answer.",
            parameters_json_schema=assignment.answer,
            kind="output",
            strict=False,
        )
        tools = ModelRequestParameters(
            function_tools=functions, output_tools=[submit], output_mode="tool", allow_text_output=False
        )
        settings = ModelSettings(max_tokens=assignment.max_tokens, cache=True)
        self.conversation = Conversation(model, tab, assignment.instructions, tools, settings)

    async def work(self, brief: str, review: Vetting) -> None:
        """Raises `ResearchError` if it cannot go on. What `review` has been given until then stands."""
        parts: list[Part] = [UserPromptPart(brief)]
        rounds, repairs = self._assignment.rounds, self._assignment.repairs
        if self._is_short(parts):
            raise OutOfBudgetError("what is left of the day's budget could not pay for research and then an answer")
        while True:
            may_call = rounds and any(self._toolbox.left.values()) and not self._is_short(parts)
            response = await self.conversation.say(parts, must_answer=bool(self._toolbox.tools) and not may_call)
            self._on_round(self._round(parts, response))
            endings = {"length": f"at {self._assignment.max_tokens} tokens", "content_filter": "by a filter"}
            cut_off = endings.get(response.finish_reason or "", "")
            answers = tuple(self._redacted(call) for call in response.tool_calls if call.tool_name == SUBMIT)
            feedback = None
            if response.tool_calls and not answers and rounds:
                rounds -= 1
            elif (feedback := await review(Answered(answers, cut_off))) and repairs:
                repairs -= 1
            else:
                return await self._finish(response)
            parts = await self._replies(response, feedback or "", cut_off)

    async def _finish(self, response: ModelResponse) -> None:
        """Notes that came with the answer are still kept."""
        for call in response.tool_calls:
            if (tool := self._toolbox.tools.get(call.tool_name)) and tool.writes:
                await self._toolbox.call(call.tool_name, self._redacted(call))

    async def _replies(self, response: ModelResponse, feedback: str, cut_off: str) -> list[Part]:
        parts: list[Part] = []
        for number, call in enumerate(response.tool_calls, 1):
            if call.tool_name == SUBMIT:
                content = feedback
            elif number > _CALLS_A_ROUND or (cut_off and call is response.tool_calls[-1]):
                content = encode({"error": f"the call was cut off {cut_off or 'by the limit on calls in a round'}"})
            else:
                content = await self._toolbox.call(call.tool_name, self._redacted(call))
            parts.append(ToolReturnPart(call.tool_name, content, call.tool_call_id))
        submitted = any(call.tool_name == SUBMIT for call in response.tool_calls)
        return parts + ([UserPromptPart(feedback)] if feedback and not submitted else [])

    def _is_short(self, parts: list[Part]) -> bool:
        return self._assignment.winds_up and self._tab.is_short_of(
            self.conversation.most_cost(parts), _CALLS_IN_RESERVE
        )

    def _redacted(self, call: ToolCallPart) -> str:
        return self._model.access.redact(call.args if isinstance(call.args, str) else call.args_as_json_str())

    def _round(self, parts: list[Part], response: ModelResponse) -> Round:
        calls = [(call.tool_name, self._redacted(call)) for call in response.tool_calls]
        text = self._model.access.redact(response.text or "")
        summary = "; ".join(f"{name} {arguments}"[:_SUMMARY_CHARACTERS] for name, arguments in calls[:_CALLS_A_ROUND])
        whole = {
            "told": [part.content for part in parts],
            "said": text,
            "calls": calls,
            "finish": response.finish_reason,
        }
        return Round(self._model.model.model_name, summary or text[:_SUMMARY_CHARACTERS], encode(whole))


async def ask(
    desk: Desk,
    tab: Tab,
    model: str,
    question: Question[T],
    on_round: Callable[[Round], None],
    toolbox: Toolbox | None = None,
    check: Callable[[T], Awaitable[str]] | None = None,
) -> T:
    """One typed answer, sent back while it is unreadable or `check` objects. The last readable one stands."""
    toolbox, answers, problem = toolbox or Toolbox((), {}), list[T](), ""

    async def review(submission: Answered) -> str | None:
        nonlocal problem
        try:
            if submission.cut_off or not submission.answers:
                raise ToolError(
                    f"it was cut off {submission.cut_off}" if submission.cut_off else "it did not call `submit`"
                )
            answers.append(decode(submission.answers[-1], question.answer))
            problem = await check(answers[-1]) if check else ""
        except ToolError as error:
            problem = str(error)
        return (
            encode({"task": "Mend this and call `submit` again.", "faults": {"answer": problem}}) if problem else None
        )

    assignment = Assignment(
        instructions=question.instructions,
        answer=schema_of(question.answer),
        max_tokens=question.max_tokens,
        rounds=sum(toolbox.left.values()),
        repairs=question.repairs,
    )
    try:
        await Agent(desk.model(model), tab, assignment, toolbox, on_round).work(
            encode(question.brief | {"calls": toolbox.left}), review
        )
    except ResearchError:
        if not answers:
            raise
    if not answers:
        raise ResearchError(f"the model gave no usable answer: {problem}")
    return answers[-1]
