"""Searching the web and reading pages."""

from typing import Annotated

from msgspec import Meta, Struct

from oddsmith.domain.forecasts import SEARCH_FAILED
from oddsmith.research.checks import Document
from oddsmith.research.dossier import Dossier
from oddsmith.research.pages import PageError
from oddsmith.research.search import SearchService
from oddsmith.research.spending import OutOfBudgetError, ResearchError, Tab
from oddsmith.research.toolbox import Json, Tool, ToolError

HITS_SHOWN = 10
HIT_CHARACTERS = 1500
PAGE_CHARACTERS = 12_000


class _Query(Struct):
    query: Annotated[str, Meta(min_length=1)]


class _Address(Struct):
    url: str
    start: Annotated[int, Meta(ge=0)] = 0


class WebTools:
    def __init__(self, dossier: Dossier, search: SearchService | None, tab: Tab) -> None:
        self._dossier, self._search, self._tab = dossier, search, tab
        self.searches = 0  # that were answered
        self.failure = ""  # of the last search that failed
        reading = (
            "Read a page or PDF that search returned or a market names. To read on, pass its `next_start` as `start`."
        )
        self.tools = (
            [
                Tool(
                    "search",
                    "Search the web. Gives addresses, dates and excerpts.",
                    _Query,
                    lambda asked: self.find(asked.query),
                )
            ]
            if search
            else []
        )
        self.tools.append(Tool("read_page", reading, _Address, self._read))

    def can_find_sources(self, searches_left: int) -> bool:
        """Whether another try at citing could succeed."""
        return bool((searches_left and not self.failure) or self.searches or any(self._dossier.received.values()))

    def explained(self, unverified: str) -> str:
        return f"{unverified}{SEARCH_FAILED}{self.failure}" if unverified and self.failure else unverified

    def posts(self, search: SearchService) -> Tool:
        return Tool(
            "posts",
            "Search recent posts on X, in its own search syntax.",
            _Query,
            lambda asked: self.find(asked.query, search),
        )

    async def find(self, query: str, search: SearchService | None = None) -> Json:
        if (search := search or self._search) is None:
            raise ToolError("no search is set up")
        try:
            results = await search(query, self._dossier.blocked, self._tab)
        except ResearchError as error:
            if isinstance(error, OutOfBudgetError) and not self.searches:
                raise  # a forecast made in the dark would still go on the playbook's record
            self.failure = self._dossier.redact(str(error))
            raise ToolError(self.failure) from None
        self.searches += 1
        admitted = [(hit, document) for hit in results.hits if (document := self._dossier.admit(hit))]
        shown = [{"title": hit.title[:200]} | _shown(document, 0, HIT_CHARACTERS) for hit, document in admitted]
        # Notes may repeat what a withheld result said.
        notes = {"notes": results.notes} if results.notes and len(admitted) == len(results.hits) else {}
        return {"results": shown[:HITS_SHOWN]} | notes

    async def _read(self, address: _Address) -> Json:
        try:
            document = await self._dossier.read(address.url)
        except PageError as error:
            raise ToolError(str(error)) from None
        end = address.start + PAGE_CHARACTERS
        more = {"next_start": end} if end < len(document.text) else {}
        return _shown(document, address.start, end) | {"url": address.url} | more


def _shown(document: Document, start: int, end: int) -> Json:
    date = document.published.date() if document.published else None
    return {"url": document.url, "date": date, "text": document.text[start:end]}
