"""Simulated forecasters of known skill. Like real models they search, read, cite, and sometimes slip."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, get_args

import msgspec
from msgspec import Struct

from oddsmith.sandbox.events import seeded
from oddsmith.sandbox.world import Skill, World

Opinion = Callable[[str], float]

MODELS: dict[str, Skill] = {f"sim-{skill}": skill for skill in get_args(Skill)}
READS_A_PAGE = 0.2
INVENTS_A_QUOTE = 0.06
IS_CUT_OFF = 0.02
_NAMED_SKILL = re.compile(rf"Simulated skill: ({'|'.join(get_args(Skill))})")
_NOTE = re.compile(r'(\S+) says: "(.+)"')


@dataclass(frozen=True)
class Prompt:
    """A request, whatever protocol carried it."""

    model: str
    brief: str  # the first user message
    tools: frozenset[str]  # those that may be called now
    results: tuple[str, ...]  # of the tool calls so far
    instructions: str = ""

    @property
    def skill(self) -> Skill:
        return skill_under(self.model, self.instructions)


@dataclass(frozen=True)
class ToolCall:
    tool: str
    arguments: dict[str, Any]
    cut_off: bool = False


class _Market(Struct):
    id: str
    rules: str
    settlement_sources: list[str] = []


class _Brief(Struct):
    now: str
    event: str
    markets: list[_Market]


class _Page(Struct):
    url: str = ""
    text: str = ""
    date: str | None = None


class _Found(_Page):
    results: list[_Page] | None = None
    notes: str = ""


class _Result(_Found):
    faults: dict[str, str] | None = None


def skill_under(model: str, instructions: str) -> Skill:
    """A prompt changes a simulated model only by naming a skill, which lets an experiment differ."""
    return MODELS[f"sim-{named[-1]}" if (named := _NAMED_SKILL.findall(instructions)) else model]


def with_bounds(chance: float) -> dict[str, float]:
    return {"probability": chance, "low": round(max(0, chance - 0.02), 3), "high": round(min(1, chance + 0.02), 3)}


def note(url: str, passage: str) -> str:
    """How a simulated model reports one result of its provider's search."""
    return f'{url} says: "{passage}"\n'


def next_call(prompt: Prompt, world: World, now: datetime, opinion: Opinion | None) -> ToolCall:
    """What the forecaster does next. A prompt that is no research brief raises `msgspec.MsgspecError`."""
    brief = msgspec.json.decode(prompt.brief, type=_Brief)
    results = [msgspec.json.decode(result, type=_Result) for result in prompt.results]
    random = seeded(world.seed, prompt.model, brief.now, brief.event)
    reads, invents, cut_off = (random.random() < share for share in (READS_A_PAGE, INVENTS_A_QUOTE, IS_CUT_OFF))
    searched = "search" in prompt.tools
    if searched and not results:
        return ToolCall("search", {"query": brief.event})

    pages = _pages(results)
    unread = [url for market in brief.markets for url in market.settlement_sources] + [page.url for page in pages]
    if "read_page" in prompt.tools and unread and len(results) == searched and (reads or not pages):
        return ToolCall("read_page", {"url": random.choice(unread)})

    faults = results[-1].faults if results else None
    sources = sources_in(prompt.results, invented=invents and not any(result.faults for result in results))
    forecasts = [
        {
            "market": market.id,
            "rule_quote": market.rules[:160],
            "sources": sources,
            "thesis": f"A simulated opinion from {prompt.model}, which shows nothing about real forecasting.",
            "probability": belief(market.id, prompt.skill, world, now, opinion),
        }
        for market in brief.markets
        if faults is None or market.id in faults
    ]
    return ToolCall("submit", {"forecasts": forecasts}, cut_off)


def belief(market: str, skill: Skill, world: World, now: datetime, opinion: Opinion | None) -> float:
    if contract := world.contract(market, now):
        return round(world.opinion(contract, skill, now), 3)
    return round(opinion(market) if opinion else seeded(world.seed, market).uniform(0.05, 0.95), 3)


def sources_in(results: Sequence[str], *, invented: bool) -> list[dict[str, Any]]:
    pages = _pages([msgspec.json.decode(result, type=_Found) for result in results])
    lie = "Officials privately called the outcome certain."
    return [
        {"url": page.url, "quote": lie if invented else page.text.partition("\n")[0], "date": page.date}
        for page in pages[:2]
    ]


def _pages(results: Sequence[_Found]) -> list[_Page]:
    """All that can be quoted, the latest first."""
    pages: dict[str, _Page] = {}
    for result in reversed(results):
        noted = dict(_NOTE.findall(result.notes))
        for page in result.results or [result]:
            if text := page.text or noted.get(page.url):
                pages.setdefault(page.url, _Page(page.url, text, page.date))
    return list(pages.values())
