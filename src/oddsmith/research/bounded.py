"""What the providers' SDKs leave unchecked: how large a reply is, how long it drips, and what its fields hold."""

import asyncio

import httpx2
from pydantic import ConfigDict, TypeAdapter
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings
from pydantic_ai.usage import RequestUsage

from oddsmith.venues.intake import ExcessError, Intake

MOST_REPLY_BYTES = 8 * 2**20
# The library's own adapter is for requests too, and takes three times as long to build.
RESPONSES = TypeAdapter(list[ModelResponse], config=ConfigDict(ser_json_bytes="base64", val_json_bytes="base64"))
_CONNECT_SECONDS = 20
_MOST_TOKENS = 10**7
_MOST_SEARCHES = 100
_OF_THE_WIRE = ("content-encoding", "content-length", "transfer-encoding")


class BoundedTransport(httpx2.AsyncBaseTransport):
    """Hands an SDK only whole replies. The timeout that it gives for one read is made that of the whole body."""

    def __init__(self, client: httpx2.AsyncClient) -> None:
        self._client = client

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        # One timeout stands for all phases, and minutes are for a model to think, not for a host to pick up.
        request.extensions["timeout"] |= {"connect": _CONNECT_SECONDS}
        response = await self._client.send(request, stream=True)
        try:
            async with asyncio.timeout(request.extensions["timeout"]["read"]):
                content = await Intake(MOST_REPLY_BYTES).receive(response)
        except TimeoutError:
            raise httpx2.ReadTimeout("the reply did not end in time") from None
        finally:
            await response.aclose()
        headers = [pair for pair in response.headers.raw if pair[0].decode("latin-1").lower() not in _OF_THE_WIRE]
        return httpx2.Response(response.status_code, headers=headers, content=bytes(content))


class CheckedModel(WrapperModel):
    """The SDKs build a reply from whatever JSON came, without looking at its types."""

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        try:
            response = await super().request(messages, model_settings, model_request_parameters)
        except Exception as error:
            if excess := _excess(error):
                raise ExcessError(f"the provider {excess}") from None
            raise
        if not _is_credible(response.usage):
            response.usage = RequestUsage()  # so all that was reserved is charged
        RESPONSES.validate_json(RESPONSES.dump_json([response], warnings="error"))
        return response


def _excess(error: BaseException | None) -> ExcessError | None:
    """An SDK calls it a lost connection, which would be paid for again."""
    return error if error is None or isinstance(error, ExcessError) else _excess(error.__cause__)


def _is_credible(usage: RequestUsage) -> bool:
    counts = (usage.input_tokens, usage.output_tokens, usage.cache_read_tokens, usage.cache_write_tokens)
    return (
        all(isinstance(count, int) and 0 <= count <= _MOST_TOKENS for count in (*counts, *usage.details.values()))
        and usage.cache_read_tokens + usage.cache_write_tokens <= usage.input_tokens
        and usage.details.get("web_search_requests", 0) <= _MOST_SEARCHES
    )
