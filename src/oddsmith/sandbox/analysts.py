"""A simulated analyst, and the cheaper model that narrows the field for it."""

import json
from datetime import datetime

from oddsmith.sandbox import forecasters
from oddsmith.sandbox.events import seeded
from oddsmith.sandbox.forecasters import Opinion, Prompt, ToolCall, belief, sources_in, with_bounds
from oddsmith.sandbox.replies import Json
from oddsmith.sandbox.world import World

_STUDIED = 4
_LEAST_EDGE = 0.06
_TARGET = 0.04


def next_call(prompt: Prompt, world: World, now: datetime, opinion: Opinion | None) -> ToolCall:
    brief, results = json.loads(prompt.brief), [json.loads(result) for result in prompt.results]
    if "account" not in brief:
        return _narrow(prompt, results)
    names = [row["market"] for row in _rows(brief.get("leads") or brief["board"])][:_STUDIED]
    if names and not results and "markets" in prompt.tools:
        return ToolCall("markets", {"markets": names})
    markets = [each for result in results[:1] for each in result.get("markets", ()) if "rules" in each]
    if 0 < len(results) <= len(markets) and "search" in prompt.tools:
        return ToolCall("search", {"query": markets[len(results) - 1]["event"]})
    if "plan_next" in prompt.tools and not any("kept" in each or "faults" in each for each in results):
        return ToolCall("plan_next", {"text": f"See whether {', '.join(names) or 'anything'} has moved."[:400]})

    def chance(market: str) -> float:
        return belief(market, prompt.skill, world, now, opinion)

    random, repaired = seeded(world.seed, prompt.model, brief["now"]), any("faults" in each for each in results)
    invents, cut_off = (
        not repaired and random.random() < share for share in (forecasters.INVENTS_A_QUOTE, forecasters.IS_CUT_OFF)
    )
    decisions = [_holding(row, chance(row["market"])) for row in _rows(brief["holdings"]) if not row["locked"]]
    for number, market in enumerate(markets, 1):
        sources = sources_in(prompt.results[number : number + 1], invented=invents)
        decisions.append(_prospect(market, chance(market["id"])) | {"sources": sources})
    return ToolCall("submit", {"summary": "A simulated plan.", "decisions": decisions}, cut_off)


def _narrow(prompt: Prompt, results: list[Json]) -> ToolCall:
    if not results and "discover" in prompt.tools:
        return ToolCall("discover", {"sort": "score", "min_price": 0.15, "max_price": 0.85})
    rows = _rows(results[0]) if results else []
    return ToolCall("submit", {"leads": [{"market": row["market"], "why": "It settles soon."} for row in rows[:8]]})


def _holding(row: Json, chance: float) -> Json:
    worth = chance if row["side"] == "yes" else 1 - chance
    target = 0 if worth < row["mark"] - _LEAST_EDGE else row["share"]
    return {"market": row["market"], "probability": chance, "target": target, "thesis": "A simulated review."}


def _prospect(market: Json, chance: float) -> Json:
    bid, ask = (market[side][0][0] if market[side] else none for side, none in (("yes_bids", 0), ("yes_asks", 1)))
    side = "yes" if chance > ask + _LEAST_EDGE else "no" if chance < bid - _LEAST_EDGE else None
    return {
        "market": market["id"],
        **with_bounds(chance),
        "thesis": "A simulated opinion, which shows nothing about real forecasting.",
        "invalidation": "The provisional reading moves the other way.",
        "rule_quote": market["rules"][:160],
    } | ({"side": side, "target": _TARGET} if side else {"pass": "weak_evidence"})


def _rows(table: Json) -> list[Json]:
    return [dict(zip(table["columns"].split(), row, strict=True)) for row in table.get("rows", ())]
