"""Who forecasts, how well, and at what cost."""

from collections import defaultdict
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import msgspec
from starlette.exceptions import HTTPException

from oddsmith.domain.money import ZERO, total
from oddsmith.engine.skills import library
from oddsmith.ledger.browsing import Choice, latest
from oddsmith.ledger.entries import Assigned, Deliberated, Settled
from oddsmith.ledger.views import EXPERIMENTS, PLAYBOOKS, REVIEWS
from oddsmith.reports import experiments as experiment_reports
from oddsmith.reports import experts as expert_reports
from oddsmith.reports import versions
from oddsmith.reports.history import shapes
from oddsmith.reports.score import scores
from oddsmith.reports.trail import trail
from oddsmith.web.plots import COLOURS, PLAIN, Plot, Series, colours, plot
from oddsmith.web.site import ROWS, Context, Visit

_EVIDENCE_SHOWN = 1e12  # and its inverse
_VERSIONS, _BILLED_DAYS = 4, 30
_EARNED = ("trust", "budget")  # as a daily standing has them, after its time and evidence
_MOST_CHARACTERS = 500_000  # of a document


def playbooks(visit: Visit) -> Context:
    found = scores(visit.runtime)
    ranked = sorted(found.forecasters, key=lambda each: (not each.forecasts, -each.evidence))
    hues = colours(each.name for each in found.forecasters if each.forecasts)
    return {
        "forecasters": ranked,
        "baskets": found.baskets,
        "hues": hues,
        "plot": _evidence(visit, hues),
        "rules": visit.runtime.settings.standing,
    }


def playbook(visit: Visit) -> Context:
    name, runtime, past = visit.text("playbook") or "", visit.runtime, visit.past
    score = next((each for each in scores(runtime).forecasters if each.name == name), None)
    if not (score or visit.reading.find(PLAYBOOKS, name)):
        raise HTTPException(404, f"There is no playbook {name}.")
    skip = visit.number("skip")
    page = versions.versions(runtime, past, name, _VERSIONS, skip)
    rows = page.rows
    shown = visit.one_of("version", [each.version for each in rows]) or (rows[0].version if rows else None)
    experiment, shared = None, None
    if visit.reading.find(EXPERIMENTS, name):
        [experiment] = experiment_reports.experiments(runtime, name, compared=False)
        shared = visit.site.memo.get(
            f"experiment {name}", _last_settled(visit), lambda: experiment_reports.experiments(runtime, name)[0].shared
        )
    daily, bins = past.find(shapes.STANDINGS, name) or [], past.find(shapes.CALIBRATIONS, name) or shapes.Calibration()
    earned = (Series(what, f"s{slot}", [(row[0], row[slot + 2]) for row in daily]) for slot, what in enumerate(_EARNED))
    calibrations = (
        Series(who, hue, [(each.stated, each.realised, each.forecasts) for each in some.values()], "dot")
        for who, hue, some in (("the market", PLAIN, bins.market), (name, "s0", bins.own))
    )
    return {
        "name": name,
        "score": score,
        "rules": runtime.settings.standing,
        "experiment": experiment,
        "shared": shared,
        "versions": rows,
        "skip": skip,
        "next": page.older,
        "change": versions.change(runtime, past, shown) if shown else None,
        "evidence": _evidence(
            visit, {name: "s0", **({experiment.parent: PLAIN} if experiment and experiment.parent else {})}
        ),
        "trust": plot("at share", earned),
        "calibration": plot("stated paid forecasts", calibrations),
    }


def experiments(visit: Visit) -> Context:
    rows = experiment_reports.experiments(visit.runtime, compared=False)[::-1]
    rows.sort(key=lambda each: each.state != "running")
    hues = colours(dict.fromkeys(name for each in rows for name in (each.name, each.parent) if name))
    return {
        "experiments": rows,
        "hues": hues,
        "plot": _evidence(visit, hues),
        "review": visit.reading.find(REVIEWS, ""),
    }


def experts(visit: Visit) -> Context:
    rows, skip = expert_reports.experts(visit.runtime, None), visit.number("skip")
    current, assignments = {each.market for each in rows}, trail(visit.reading, Choice([Assigned.__name__]), ROWS)
    return {
        "experts": rows[skip : skip + ROWS],
        "next": skip + ROWS if len(rows) > skip + ROWS else None,
        "earlier": {each.market: each for each in reversed(assignments.rows) if each.market not in current}.values(),
    }


def expert(visit: Visit) -> Context:
    market = visit.text("market") or ""
    if not (rows := expert_reports.experts(visit.runtime, None, market)):
        raise HTTPException(404, f"No expert has had {market}.")
    rounds = trail(visit.reading, Choice([Deliberated.__name__], market=market), ROWS, before=visit.number("before"))
    return {"market": market, "experts": rows, "rounds": rounds}


def skills(visit: Visit) -> Context:
    shelf, runtime = library(visit.runtime).entries, visit.runtime
    texts = {name: each.skill for name, each in shelf.items()}
    basis = (_last_settled(visit), *texts.values())
    found = visit.site.memo.get("skills", basis, lambda: expert_reports.skill_scores(runtime, texts))
    return {"shelf": shelf, "scores": found or {}}


def spending(visit: Visit) -> Context:
    today, found = visit.status.at.date(), visit.past.places(shapes.BILLS, shapes.ALL, _BILLED_DAYS)
    days = [today - timedelta(back) for back in reversed(range(_BILLED_DAYS))]
    daily, services = defaultdict[str, dict[date, Decimal]](dict), defaultdict[str, Decimal](Decimal)
    for day in days:
        for name, bill in found.get(day.isoformat(), {}).items():
            daily[name][day] = total(bill.values())
            for service, dollars in bill.items():
                services[service] += dollars
    recent = {name: total(each.values()) for name, each in daily.items()}
    ranked = sorted(recent, key=lambda name: -recent[name])
    hues = colours(ranked)

    def series(name: str, hue: str, names: list[str]) -> Series:
        spent = (total(daily[each].get(day, ZERO) for each in names) for day in days)
        starts = (datetime.combine(day, time(), UTC).timestamp() for day in days)
        return Series(name, hue, list(zip(starts, map(float, spent), strict=True)) if names else [], "bar")

    bars = [*(series(name, hue, [name]) for name, hue in hues.items()), series("the rest", PLAIN, ranked[COLOURS:])]
    return {
        "days": _BILLED_DAYS,
        "recent": recent,
        "services": services,
        "hues": hues,
        "plot": plot("at dollars", bars),
        "spent": total(recent.values()),
        "forecasters": {each.name: each for each in scores(visit.runtime).forecasters if each.research_cost},
    }


def document(visit: Visit) -> Context:
    digest = visit.text("digest") or ""
    named = len(digest) == 64 and set(digest) <= set("0123456789abcdef")
    if (text := versions.document(visit.runtime, digest) if named else None) is None:
        raise HTTPException(404, "That document is not in this home.")
    try:
        parts = msgspec.json.decode(text, type=dict[str, object])
    except (msgspec.DecodeError, RecursionError):
        parts = {"": text}
    shown = {name: _legible(part)[:_MOST_CHARACTERS] for name, part in parts.items() if part}
    return {"digest": digest, "parts": shown, "most": _MOST_CHARACTERS}


def _legible(part: object) -> str:
    """A model is told JSON within JSON."""
    if isinstance(part, list) and all(isinstance(each, str) for each in part):
        return "\n\n".join(map(_legible, part))
    text = part if isinstance(part, str) else msgspec.json.encode(part).decode()
    try:
        return msgspec.json.format(text)
    except (msgspec.DecodeError, RecursionError):
        return text


def _last_settled(visit: Visit) -> str:
    return "".join(row.hash for row in latest(visit.reading, Choice([Settled.__name__]), 1))


def _evidence(visit: Visit, hues: dict[str, str]) -> Plot | None:
    def daily(name: str) -> list[shapes.Sample]:
        samples = visit.past.find(shapes.STANDINGS, name) or ()
        return [(row[0], min(_EVIDENCE_SHOWN, max(1 / _EVIDENCE_SHOWN, row[1]))) for row in samples]

    bar = visit.runtime.settings.standing.promote_evidence
    levels = [{"name": f"promotion at {bar:g}", "evidence": bar}]
    return plot("at evidence", (Series(name, hue, daily(name)) for name, hue in hues.items()), levels)
