"""Connections to the three model protocols. Each SDK takes seconds to import, so only the one in use is loaded."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager

import httpx2
from pydantic_ai.models import Model

from oddsmith.research.access import Access
from oddsmith.research.bounded import BoundedTransport, CheckedModel

_LISTING_SECONDS = 20


class ProviderError(Exception):
    pass


def connect(access: Access, name: str, client: httpx2.AsyncClient) -> Model:
    """The SDKs' own retries are off, because every attempt needs a reservation."""
    build = _anthropic if access.provider == "anthropic" else _openai
    with _without_ambient_settings():
        return CheckedModel(build(access, name, httpx2.AsyncClient(transport=BoundedTransport(client))))


async def list_models(access: Access, client: httpx2.AsyncClient) -> list[str]:
    sdk = connect(access, "any", client).provider
    assert sdk
    try:
        async with asyncio.timeout(_LISTING_SECONDS):  # its pages need not end
            return [model.id.strip()[:200] async for model in sdk.client.models.list()]
    except TimeoutError:
        raise ProviderError(f"the provider did not list its models within {_LISTING_SECONDS} s") from None
    except Exception as error:  # each SDK has its own errors, and a server that is not one can cause any
        raise ProviderError(f"the provider did not list its models: {error}") from error


def _anthropic(access: Access, name: str, client: httpx2.AsyncClient) -> Model:
    from anthropic import AsyncAnthropic
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.profiles.anthropic import AnthropicModelProfile
    from pydantic_ai.providers.anthropic import AnthropicProvider

    base_url = (access.base_url or "https://api.anthropic.com").rstrip("/").removesuffix("/v1")
    sdk = AsyncAnthropic(api_key=access.api_key, base_url=base_url, http_client=client, max_retries=0)
    # Filtering search results runs code in a loop at the provider, whose cost cannot be bounded beforehand.
    profile = AnthropicModelProfile(anthropic_supports_dynamic_filtering=False)
    return AnthropicModel(name, provider=AnthropicProvider(anthropic_client=sdk), profile=profile)


def _openai(access: Access, name: str, client: httpx2.AsyncClient) -> Model:
    from openai import AsyncOpenAI
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.profiles.openai import OpenAIModelProfile
    from pydantic_ai.providers.openai import OpenAIProvider

    sdk = AsyncOpenAI(api_key=access.api_key or "none", base_url=access.base_url, http_client=client, max_retries=0)
    provider = OpenAIProvider(openai_client=sdk)
    if access.provider == "openai":
        return OpenAIResponsesModel(name, provider=provider)
    # Many compatible servers ignore the newer name of the limit, and their replies would have no bound.
    profile = OpenAIModelProfile(openai_chat_supports_max_completion_tokens=False)
    return OpenAIChatModel(name, provider=provider, profile=profile)


@contextmanager
def _without_ambient_settings() -> Iterator[None]:
    """The SDKs read hosts, accounts and extra headers from the environment, with no switch to stop them."""
    ambient = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith(("OPENAI_", "ANTHROPIC_"))}
    try:
        yield
    finally:
        os.environ.update(ambient)
