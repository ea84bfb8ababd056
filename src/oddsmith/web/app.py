"""The dashboard's routes."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from datetime import datetime

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from oddsmith.clock import Clock
from oddsmith.engine.runtime import Runtime
from oddsmith.ledger.store import Ledger
from oddsmith.reports.health import JobState
from oddsmith.web import assets, live, operators
from oddsmith.web.follower import Follower
from oddsmith.web.pages import funds, record, research
from oddsmith.web.site import Context, Site, Visit, respond

PAGES: dict[str, Callable[[Visit], Context]] = {
    "/": funds.overview,
    "/positions": funds.positions,
    "/trades": funds.trades,
    "/why": funds.why,
    "/market": funds.market,
    "/playbooks": research.playbooks,
    "/playbooks/{playbook}": research.playbook,
    "/experiments": research.experiments,
    "/experts": research.experts,
    "/expert": research.expert,
    "/skills": research.skills,
    "/spending": research.spending,
    "/documents/{digest}": research.document,
    "/cycles": record.cycles,
    "/cycle": record.cycle,
    "/lineage": record.lineage,
    "/trail": record.trail,
}


class _LedgerClock(Clock):
    """Simulated time is kept nowhere but in the ledger."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def now(self) -> datetime:
        with self._ledger.read() as reading:
            return reading.head().at or self._ledger.clock.now()


@contextmanager
def application(
    runtime: Runtime, probe: Callable[[], Sequence[JobState]], stopping: threading.Event
) -> Iterator[Starlette]:
    with ExitStack() as stack:
        ledger = runtime.ledger  # opened here, before threads can race to do it
        if runtime.home.simulated and not runtime.home.served:
            runtime = stack.enter_context(closing(replace(runtime, clock=_LedgerClock(ledger))))
            runtime.ledger = ledger
        site = Site(runtime, probe, stopping, stack.enter_context(closing(Follower(runtime, stopping))))
        stack.callback(site.memo.close)
        stack.callback(stopping.set)
        yield Starlette(routes=_routes(site), middleware=[Middleware(GZipMiddleware, compresslevel=1)])


def _routes(site: Site) -> list[Route]:
    def route(path: str, page: Callable[[Visit], Context]) -> Route:
        def endpoint(request: Request) -> Response:
            return respond(site, request, page.__name__, page)

        return Route(path, endpoint)

    return [
        *(route(path, page) for path, page in PAGES.items()),
        Route("/events", lambda request: live.events(site, request)),
        Route("/static/{name}", lambda request: assets.asset(request, site.runtime.home.state / "cache")),
        Route("/healthz", lambda _: operators.healthz(site)),
        Route("/metrics", lambda _: operators.metrics(site)),
        route("/{rest:path}", _missing),
    ]


def _missing(_: Visit) -> Context:
    raise HTTPException(404, "There is no such page.")
