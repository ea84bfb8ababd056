"""What all research shares: the models, the search service, the budget and the clock."""

import asyncio
import difflib
from contextlib import AbstractAsyncContextManager

import httpx2

from oddsmith.clock import Clock
from oddsmith.domain.forecasts import Payer
from oddsmith.errors import InputError
from oddsmith.research.access import Access
from oddsmith.research.conversation import PricedModel
from oddsmith.research.job import Budget
from oddsmith.research.providers import ProviderError, connect, list_models
from oddsmith.research.search import PostSearch, ProviderSearch, SearchService, TavilySearch
from oddsmith.research.spending import DEADLINE_SECONDS, Pace, Tab
from oddsmith.research.tariff import find_tariff
from oddsmith.research.urls import canonical
from oddsmith.venues.transport import Service

_TAVILY_PER_SECOND = 1  # a development key allows 100 searches a minute
_UNLIMITED = 10**6


class Desk:
    """`client` carries model and search calls, and `pages` carries page reads. A desk serves one event loop."""

    def __init__(
        self,
        access: Access,
        budget: Budget,
        clock: Clock,
        *,
        client: httpx2.AsyncClient,
        pages: httpx2.AsyncClient,
        pace: Pace | None = None,
    ) -> None:
        self.access = access
        self.clock = clock
        self.pages = pages
        self._budget = budget
        self._client = client
        self._pace = pace
        self._models: dict[str, PricedModel] = {}
        self._turn = asyncio.Lock()
        headers = {"Authorization": f"Bearer {access.tavily_key}"}
        self._tavily = Service(
            "Tavily",
            access.tavily_url,
            client,
            clock,
            per_second=_UNLIMITED if pace else _TAVILY_PER_SECOND,
            headers=headers,
        )
        self.posts: SearchService | None = None
        if access.posts_key:
            # A free account may call once in five seconds.
            headers = {"X-API-Key": access.posts_key}
            self.posts = PostSearch(
                Service(
                    "twitterapi.io", access.posts_url, client, clock, per_second=1, throttle_pause=5, headers=headers
                )
            )

    def check(self, model: str) -> None:
        """Raise `InputError` if research with this model cannot work. Nothing is sent."""
        access = self.access
        if (access.base_url or access.provider == "openai-compatible") and not canonical(access.base_url or ""):
            raise InputError("LLM_BASE_URL must be the server's address, such as http://127.0.0.1:8080/v1.")
        if access.provider != "openai-compatible" and not access.api_key:
            raise InputError(f"LLM_PROVIDER={access.provider} needs LLM_API_KEY.")
        if access.search == "tavily" and not access.tavily_key:
            raise InputError('[research] search = "tavily" needs TAVILY_API_KEY. Set it, or use search = "auto".')
        if access.search == "provider" and access.provider == "openai-compatible":
            raise InputError(
                'An openai-compatible server has no search of its own. Use [research] search = "auto", '
                "with TAVILY_API_KEY if it should search."
            )
        find_tariff(access, model, self.clock.now())

    async def probe(self, model: str) -> None:
        """Like `check`, and then ask the provider for its list of models, which costs nothing."""
        self.check(model)
        try:
            listed = await list_models(self.access, self._client)
        except ProviderError as error:
            raise InputError(f"{self.access.redact(str(error))[:300]}. Check LLM_API_KEY and LLM_BASE_URL") from error
        # An alias is the start of a dated name. A local server answers to any name with the model that it loaded.
        local = self.access.provider == "openai-compatible" and len(listed) == 1
        if not (local or any(name.startswith(model.removesuffix("-latest")) for name in listed)):
            close = ", ".join(difflib.get_close_matches(model, listed, cutoff=0))
            raise InputError(f"the provider does not list it; set LLM_MODEL to one that it does, such as {close}")

    def model(self, name: str) -> PricedModel:
        if name not in self._models:
            self.check(name)
            tariff = find_tariff(self.access, name, self.clock.now())
            self._models[name] = PricedModel(connect(self.access, name, self._client), tariff, self.access)
        return self._models[name]

    def search(self, model: str) -> SearchService | None:
        access = self.access
        if access.search in ("auto", "tavily") and access.tavily_key:
            return TavilySearch(self._tavily)
        if access.search in ("auto", "provider") and access.provider != "openai-compatible":
            return ProviderSearch(self.model(model))
        return None

    def tab(self, payer: Payer, seconds: float = DEADLINE_SECONDS) -> AbstractAsyncContextManager[Tab]:
        """One run's share of the budget, and its deadline."""
        return Tab.open(self._budget, payer, self._turn, seconds, self._pace)

    def open_tab(self, payer: Payer) -> Tab:
        """For a user's own agent, which takes what time it likes and makes one call at a time."""
        return Tab(self._budget, payer, asyncio.Lock(), None, self._pace)
