"""The tools that a researcher may call. Both only read, and both answer in JSON, which text cannot break out of."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.tools import ToolDefinition

from oddsmith.research.checks import Document
from oddsmith.research.dossier import Dossier
from oddsmith.research.pages import PageError
from oddsmith.research.search import Search
from oddsmith.research.spending import OutOfBudgetError, ResearchError, Tab

HITS_SHOWN = 10
HIT_CHARACTERS = 1500
PAGE_CHARACTERS = 12_000


class _Query(Struct):
    query: Annotated[str, Meta(min_length=1)]


class _Address(Struct):
    url: str
    start: Annotated[int, Meta(ge=0)] = 0


def _definition(name: str, arguments: type, description: str) -> ToolDefinition:
    (schema,) = msgspec.json.schema_components([arguments])[1].values()
    return ToolDefinition(name=name, parameters_json_schema=schema, description=description, strict=False)


SEARCH = _definition("search", _Query, "Search the web. Gives addresses, dates and excerpts.")
READ_PAGE = _definition(
    "read_page",
    _Address,
    "Read a page or PDF that search returned or a market names. To read on, pass its `next_start` as `start`.",
)


class Tools:
    def __init__(self, dossier: Dossier, search: Search | None, *, searches: int, page_reads: int) -> None:
        self._dossier = dossier
        self._search = search
        self._has_searched = False
        self.search_failure = ""
        searches = searches if search else 0
        page_reads = page_reads if searches or dossier.received else 0
        self.left = {SEARCH.name: searches, READ_PAGE.name: page_reads}
        self.definitions = [tool for tool in (SEARCH, READ_PAGE) if self.left[tool.name]]

    @property
    def can_find_sources(self) -> bool:
        """Whether another try at citing could succeed."""
        can_search = self.left[SEARCH.name] and not self.search_failure
        return bool(can_search or self._has_searched or any(self._dossier.received.values()))

    async def call(self, call: ToolCallPart, tab: Tab) -> str:
        """A failure is an answer too: the model can work around it."""
        try:
            answer = await self._answer(call, tab)
        except (ResearchError, PageError, msgspec.MsgspecError) as error:
            if isinstance(error, OutOfBudgetError) and not self._has_searched:
                raise  # a forecast made in the dark would still go on the playbook's record
            if isinstance(error, ResearchError):
                self.search_failure = str(error)
            answer = {"error": str(error)}
        return msgspec.json.encode(answer).decode()

    async def _answer(self, call: ToolCallPart, tab: Tab) -> dict[str, Any]:
        if not self.left.get(call.tool_name):
            return {"error": f"no calls of {call.tool_name} are left"}
        self.left[call.tool_name] -= 1
        if self._search and call.tool_name == SEARCH.name:
            return await self._find(self._search, msgspec.json.decode(call.args_as_json_str(), type=_Query).query, tab)
        address = msgspec.json.decode(call.args_as_json_str(), type=_Address, strict=False)
        document = await self._dossier.read(address.url)
        end = address.start + PAGE_CHARACTERS
        more = {"next_start": end} if end < len(document.text) else {}
        return _shown(document, address.start, end) | {"url": address.url} | more

    async def _find(self, search: Search, query: str, tab: Tab) -> dict[str, Any]:
        results = await search(query, self._dossier.blocked, tab)
        self._has_searched = True
        admitted = [(hit, document) for hit in results.hits if (document := self._dossier.admit(hit))]
        shown = [{"title": hit.title[:200]} | _shown(document, 0, HIT_CHARACTERS) for hit, document in admitted]
        # Notes may repeat what a withheld result said.
        notes = {"notes": results.notes} if results.notes and len(admitted) == len(results.hits) else {}
        return {"results": shown[:HITS_SHOWN]} | notes


def _shown(document: Document, start: int, end: int) -> dict[str, Any]:
    date = document.published.date() if document.published else None
    return {"url": document.url, "date": date, "text": document.text[start:end]}
