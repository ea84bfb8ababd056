"""The dashboard's routes."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import msgspec
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from oddsmith.engine.runtime import Runtime
from oddsmith.reports.health import JobState


@contextmanager
def application(
    runtime: Runtime, probe: Callable[[], Sequence[JobState]], stopping: threading.Event
) -> Iterator[Starlette]:
    def healthz(_: Request) -> Response:
        with runtime.ledger.read() as reading:
            entries, jobs = reading.head().entries, list(probe())
        ok = not any(job.overdue for job in jobs)
        document = msgspec.json.encode({"ok": ok, "entries": entries, "jobs": jobs})
        return Response(document, 200 if ok else 503, media_type="application/json")

    yield Starlette(routes=[Route("/healthz", healthz), Route("/", healthz)])
