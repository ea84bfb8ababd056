"""The record: cycles, lineage and the trail of entries."""

from typing import get_args

from starlette.exceptions import HTTPException

from oddsmith.ledger.browsing import Choice
from oddsmith.ledger.entries import CycleKind, Deliberated
from oddsmith.ledger.views import CYCLES, PLAYBOOKS
from oddsmith.reports import trail as lines
from oddsmith.reports.history import shapes
from oddsmith.reports.history.shapes import ALL
from oddsmith.reports.versions import versions
from oddsmith.web.site import ROWS, Context, Visit

_DEPLOYMENTS, _VERSIONS = 5, 2


def cycles(visit: Visit) -> Context:
    kinds = get_args(CycleKind)
    kind = visit.one_of("kind", kinds)
    page = visit.past.page(shapes.CYCLE_KEYS, kind or ALL, ROWS, visit.text("before"))
    tallies = visit.past.some(shapes.TALLIES, page.rows).values()
    return {"kinds": kinds, "kind": kind, "page": page, "tallies": list(tallies), "jobs": visit.site.probe()}


def cycle(visit: Visit) -> Context:
    key, rounds = visit.text("key") or "", visit.one_of("show", ["rounds"])
    if (record := visit.reading.find(CYCLES, key)) is None:
        raise HTTPException(404, f"There is no cycle {key}.")
    choice = Choice([Deliberated.__name__] if rounds else [], cycle=key)
    return {
        "key": key,
        "rounds": rounds,
        "record": record,
        "tally": visit.past.find(shapes.TALLIES, key),
        "lines": lines.trail(visit.reading, choice, ROWS, before=visit.number("before")),
    }


def lineage(visit: Visit) -> Context:
    names = visit.past.live(PLAYBOOKS)
    return {
        "code": visit.past.page(shapes.DEPLOYMENTS, ALL, _DEPLOYMENTS, visit.text("before")),
        "versions": [row for name in names for row in versions(visit.runtime, visit.past, name, _VERSIONS).rows],
    }


def trail(visit: Visit) -> Context:
    topic, before = visit.one_of("topic", lines.TOPICS), visit.number("before")
    fund = None if topic else visit.one_of("fund", [each.id for each in visit.status.funds])
    page = lines.trail(visit.reading, choice_of(topic, fund), ROWS, before=before)
    return {"topics": lines.TOPICS, "topic": topic, "chosen": fund, "lines": page, "before": before}


def choice_of(topic: str | None, fund: str | None) -> Choice:
    """One or the other, so that an index finds them."""
    return Choice(lines.TOPICS[topic]) if topic in lines.TOPICS else Choice(fund=fund)
