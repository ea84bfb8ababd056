"""For machines that watch: /healthz and Prometheus's /metrics. Both read only the ledger's views."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any, TypeVar

import msgspec
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest
from starlette.responses import PlainTextResponse, Response

from oddsmith.decide.standing import Rank
from oddsmith.errors import OddsmithError
from oddsmith.reports.health import JobState, concerns
from oddsmith.reports.score import Forecaster, scores
from oddsmith.reports.status import FundStatus, status
from oddsmith.web.site import Site

T = TypeVar("T")
Value = Decimal | float | datetime | None
Gauges = dict[str, tuple[str, Callable[[T], Value]]]

_FUNDS: Gauges[FundStatus] = {
    "equity_dollars": ("Cash and positions at their marks", lambda each: each.equity),
    "cash_dollars": ("Cash, reservations included", lambda each: each.cash),
    "peak_dollars": ("The equity from which a drawdown halt is measured", lambda each: each.peak),
    "net_profit_dollars": ("After fees and model cost", lambda each: each.net_profit),
    "model_cost_dollars": ("Since the fund opened", lambda each: each.research_cost),
    "fees_dollars": ("Since the fund opened", lambda each: each.fees),
    "fills": ("Since the fund opened", lambda each: each.fills),
    "positions": ("Open positions", lambda each: len(each.positions)),
    "stale_marks": ("Positions with a stale mark", lambda each: sum(bool(one.stale) for one in each.positions)),
    "open_orders": ("Orders that have not ended", lambda each: len(each.orders)),
    "unknown_orders": ("Orders not known to rest or to have ended", lambda each: sum(o.unknown for o in each.orders)),
    "halted": ("1 while buying is halted", lambda each: each.halted),
    "reconciled_timestamp_seconds": ("When an account last agreed with its venue", lambda each: each.reconciled_at),
}
_PLAYBOOKS: Gauges[Forecaster] = {
    "evidence": ("What a bettor following it would have multiplied its money by", lambda each: each.evidence),
    "trust": ("The weight of its forecasts against the mid", lambda each: each.trust),
    "budget_ratio": ("The share of equity that it may hold", lambda each: each.budget),
    "settled_events": ("Of its current version", lambda each: each.settled_events),
    "frozen": ("1 while it gets no new capital", lambda each: each.status is Rank.FROZEN),
}
_JOBS: Gauges[JobState] = {
    "last_success_timestamp_seconds": ("When it last ended well", lambda each: each.last_ok),
    "next_timestamp_seconds": ("When it is next due", lambda each: each.next_at),
    "failures": ("In a row", lambda each: each.failures),
    "overdue": ("1 while it is late", lambda each: each.overdue),
}


def healthz(site: Site) -> Response:
    """Unhealthy is what a restart might mend. A halt or a venue's outage is only listed."""
    jobs = list(site.probe())
    document: dict[str, Any] = {"ok": not any(job.overdue for job in jobs), "simulated": site.runtime.home.simulated}
    try:
        now = status(site.runtime)
        problems = [f"{each.subject}: {each.text}" for each in concerns(now, jobs) if each.grave]
        document |= {"entries": now.entries, "head": now.head, "problems": problems}
    except OddsmithError as error:
        document |= {"ok": False, "problems": [str(error)]}
    body = msgspec.json.encode(document | {"jobs": jobs})
    return Response(body, 200 if document["ok"] else 503, media_type="application/json")


def metrics(site: Site) -> Response:
    runtime, registry = site.runtime, CollectorRegistry()

    def add(name: str, about: str, labels: Sequence[str], rows: Iterable[tuple[Sequence[str], Value]]) -> None:
        gauge = Gauge(f"oddsmith_{name}", about, labels, registry=registry)
        for values, value in rows:
            if value is not None:
                number = value.timestamp() if isinstance(value, datetime) else float(value)
                (gauge.labels(*values) if labels else gauge).set(number)

    def add_each(prefix: str, gauges: Gauges[T], labels: Sequence[str], rows: dict[tuple[str, ...], T]) -> None:
        for name, (about, read) in gauges.items():
            add(f"{prefix}_{name}", about, labels, ((values, read(each)) for values, each in rows.items()))

    try:
        now, forecasters = status(runtime), scores(runtime).forecasters
        with runtime.ledger.read() as reading:
            head = reading.head()
    except OddsmithError as error:
        return PlainTextResponse(str(error), 503)
    whole: dict[str, tuple[str, Value]] = {
        "simulated": ("1 in the sandbox", runtime.home.simulated),
        "ledger_entries": ("The length of the chain", head.entries),
        "ledger_last_entry_timestamp_seconds": ("When it last grew", head.at),
        "research_today_dollars": ("Spent or reserved in this UTC day", now.spent_today),
        "research_budget_dollars": ("For a day", now.daily_budget),
    }
    for name, (about, value) in whole.items():
        add(name, about, (), [((), value)])
    add_each("fund", _FUNDS, ("fund", "mode"), {(each.id, each.mode): each for each in now.funds})
    add_each("playbook", _PLAYBOOKS, ("playbook",), {(each.name,): each for each in forecasters})
    add_each("job", _JOBS, ("name",), {(each.name,): each for each in site.probe()})
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)
