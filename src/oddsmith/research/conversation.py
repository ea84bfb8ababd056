"""A conversation with a model, in which every attempt is reserved before it is sent."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import partial

import httpx2
import msgspec
import tenacity
from pydantic_ai.direct import model_request
from pydantic_ai.exceptions import ModelConnectionError, ModelHTTPError, ModelQuotaExceededError
from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse, ToolReturnPart, UserPromptPart
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings

from oddsmith.domain.money import ZERO
from oddsmith.research.access import Access
from oddsmith.research.bounded import RESPONSES
from oddsmith.research.checkpoints import Checkpointed
from oddsmith.research.spending import PAID_FAILURES, ResearchError, Tab
from oddsmith.research.tariff import Tariff
from oddsmith.venues.transport import NEVER_SENT, is_turned_away, no_sooner_than_asked

Part = UserPromptPart | ToolReturnPart

ATTEMPTS = 3
REQUEST_SECONDS = 300
SEARCH_TOKENS = 64_000  # allowed for the results of one search by a provider; neither lets us set a limit
_PREAMBLE_TOKENS = 1500  # what a provider adds to explain tools to its model
_FRAMING_TOKENS = 50  # around one part of a message
_BACKOFF = tenacity.wait_exponential(multiplier=2)
_SAYING = Checkpointed[ModelResponse](
    "model",
    lambda response: RESPONSES.dump_json([response]),
    lambda saved: RESPONSES.validate_json(saved)[0],
    PAID_FAILURES,
)


@dataclass(frozen=True)
class PricedModel:
    model: Model
    tariff: Tariff
    access: Access


class _AttemptError(ResearchError):
    def __init__(self, message: str, retry_after: float | None) -> None:
        super().__init__(message)
        self.retry_after = retry_after  # None when another try cannot help


class Conversation:
    def __init__(
        self, priced: PricedModel, tab: Tab, instructions: str, tools: ModelRequestParameters, settings: ModelSettings
    ) -> None:
        self._priced = priced
        self._tab = tab
        self._instructions = priced.access.redact(instructions)
        self._tools = tools
        self._settings = settings | ModelSettings(timeout=REQUEST_SECONDS)
        self._messages: list[ModelMessage] = []
        self._log: list[object] = [{"instructions": self._instructions}]
        schemas = [(tool.description, tool.parameters_json_schema) for tool in tools.tool_defs.values()]
        # No token is shorter than a byte, so bytes bound the text that the provider has not counted yet.
        self._most_tokens = _PREAMBLE_TOKENS + len(msgspec.json.encode([self._instructions, schemas]))

    async def say(self, parts: Sequence[Part], *, must_answer: bool = False) -> ModelResponse:
        """Send the next message. `must_answer` leaves the model only its output tools."""
        for part in parts:
            part.content = self._priced.access.redact(str(part.content))
            self._most_tokens += _FRAMING_TOKENS + len(part.content.encode())
            self._log.append({part.part_kind: part.content})
        self._messages.append(ModelRequest(parts, instructions=self._instructions))
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(lambda error: getattr(error, "retry_after", None) is not None),
            wait=no_sooner_than_asked(_BACKOFF),
            stop=tenacity.stop_after_attempt(ATTEMPTS),
            reraise=True,
        )
        settings = self._settings | ModelSettings(tool_choice="none") if must_answer else self._settings
        asked = (self._priced.model.model_name, self._log, must_answer)
        response = await _SAYING.take(asked, partial(retrying, self._attempt, settings))
        self._log.append(_said(response))
        if _is_counted(response):
            self._most_tokens = response.usage.total_tokens + _FRAMING_TOKENS
        else:
            self._most_tokens += settings["max_tokens"]
        if response.text or response.tool_calls:  # OpenAI refuses reasoning that nothing follows
            self._messages.append(response)
        return response

    def most_cost(self, parts: Sequence[Part]) -> Decimal:
        """Of saying these next."""
        tokens = self._most_tokens + sum(_FRAMING_TOKENS + len(str(part.content).encode()) for part in parts)
        return self._priced.tariff.most(tokens, self._settings["max_tokens"], 0)

    def transcript(self) -> str:
        return self._priced.access.redact(msgspec.json.encode(self._log).decode())

    async def _attempt(self, settings: ModelSettings) -> ModelResponse:
        tariff, reply_tokens = self._priced.tariff, settings["max_tokens"]
        searches = len(self._tools.native_tools)
        # A search makes the provider read the prompt again, with the results.
        most = tariff.most(self._most_tokens * (1 + searches) + SEARCH_TOKENS * searches, reply_tokens, searches)
        async with self._tab.charge(most, "search" if searches else "model") as charge:
            try:
                response = await model_request(
                    self._priced.model, self._messages, model_settings=settings, model_request_parameters=self._tools
                )
                _said(response)
            except Exception as error:  # a reply of the wrong shape or encoding can raise anything
                if _is_unbilled(error):
                    charge.dollars = ZERO
                raise _AttemptError(self._describe(error), _retry_after(error)) from None
            if _is_counted(response):
                charge.dollars = tariff.cost(response.usage)
        return response

    def _describe(self, error: Exception) -> str:
        if not isinstance(error, ModelHTTPError):
            text = f"the model request failed: {type(error).__name__}: {error}"
        elif error.status_code == httpx2.codes.UNAUTHORIZED:
            text = "the provider answered 401: check LLM_API_KEY"  # its own message quotes part of the key
        else:
            text = f"the provider answered {error.status_code}: {error.body}"
        return self._priced.access.redact(text)[:300]


def _said(response: ModelResponse) -> msgspec.Raw:
    calls = [{call.tool_name: call.args} for call in response.tool_calls]
    return msgspec.Raw(msgspec.json.encode({"model": response.text, "calls": calls, "finish": response.finish_reason}))


def _is_counted(response: ModelResponse) -> bool:
    return response.usage.input_tokens > 0 and response.usage.output_tokens > 0


def _is_unbilled(error: BaseException | None) -> bool:
    """Whether the provider clearly refused the request, or never got it."""
    if isinstance(error, ModelHTTPError):
        return is_turned_away(error.status_code)
    if isinstance(error, NEVER_SENT):
        return True
    return error is not None and _is_unbilled(error.__cause__)


def _retry_after(error: Exception) -> float | None:
    if isinstance(error, ModelHTTPError) and not isinstance(error, ModelQuotaExceededError):
        passing, pause = error.status_code in (408, 429) or error.status_code >= 500, error.retry_after or 0
        return pause if passing and pause <= REQUEST_SECONDS else None  # a longer one would only run out the deadline
    return 0 if isinstance(error, ModelConnectionError) else None
