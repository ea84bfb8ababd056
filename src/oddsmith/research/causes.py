"""When an expert's thought is worth paying for. Pure."""

from datetime import datetime, timedelta
from enum import StrEnum

from oddsmith.domain.knowledge import Knowledge
from oddsmith.domain.markets import Market
from oddsmith.research.checks import digest
from oddsmith.research.job import Expert, Subject

CHASE_WINDOW = timedelta(hours=1)
_REST_AFTER_FAILURE = timedelta(minutes=15)
_LEAST_GAP = timedelta(minutes=30)  # between runs that a nearing deadline causes


class Cause(StrEnum):
    FIRST = "it is new"
    RULES = "the rules changed"
    PRICE = "the price moved"
    DEADLINE = "the deadline nears"
    AGE = "its view is old"
    LOOK = "a new source"  # if a search finds one
    ALWAYS = "reuse is off"


URGENT = (Cause.RULES, Cause.PRICE, Cause.DEADLINE)


def rules_hash(market: Market) -> str:
    return digest("\n".join((market.question, market.label, market.rules, *market.settlement_sources)))[:16]


def cause(known: Knowledge, subject: Subject, rules: Expert, now: datetime) -> Cause | None:
    market, touch, view = subject.market, subject.touch, known.view
    if known.failed_at and abs(now - known.failed_at) < _REST_AFTER_FAILURE * 2 ** min(5, max(0, known.failures - 1)):
        return None
    if view is None or not rules.reuse:
        return Cause.ALWAYS if view else Cause.FIRST
    if view.rules != rules_hash(market):
        return Cause.RULES
    # Each move that it chased in the last hour doubles the next one needed, or a jumpy market would drain the budget.
    needed = rules.price_move * 2 ** sum(abs(now - at) < CHASE_WINDOW for at in known.chased)
    if touch and (view.mid is None or float(abs(touch.mid - view.mid)) >= needed):
        return Cause.PRICE
    age, deadline = abs(now - view.at), market.ends_at
    if deadline and now < deadline and age >= max(_LEAST_GAP, deadline - now):  # the time left has halved
        return Cause.DEADLINE
    if age >= timedelta(hours=rules.max_age_hours):
        return Cause.AGE
    return Cause.LOOK if abs(now - (known.looked_at or view.at)) >= timedelta(minutes=rules.source_minutes) else None
