"""What every page shares: the state that it reads, and the frame around it."""

import shlex
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse

from oddsmith import __version__
from oddsmith.config.home import Home
from oddsmith.engine.runtime import Runtime
from oddsmith.errors import OddsmithError
from oddsmith.ledger.store import Reading
from oddsmith.reports.health import JobState
from oddsmith.reports.history.store import BATCH, HistoryReading
from oddsmith.reports.status import Status, status
from oddsmith.reports.templating import templates_of
from oddsmith.text import clean
from oddsmith.venues.protocol import credit_for
from oddsmith.web import formats
from oddsmith.web.follower import Follower
from oddsmith.web.memo import Memo

ROWS = 40  # on one page of a list
Context = dict[str, Any]

_MOST_PLACE = 2**31 - 1
_TEMPLATES = templates_of(__package__, formats.FILTERS, link=formats.link, version=__version__, credit_for=credit_for)


@dataclass(frozen=True)
class Site:
    runtime: Runtime
    probe: Callable[[], Sequence[JobState]]
    stopping: threading.Event
    follower: Follower
    memo: Memo = field(default_factory=Memo)
    turn: threading.Lock = field(default_factory=threading.Lock)  # one page at a time: the engine may share the process


@dataclass(frozen=True)
class Visit:
    """One request, with one moment of the ledger and of its history."""

    site: Site
    runtime: Runtime
    request: Request
    status: Status
    reading: Reading
    past: HistoryReading

    def text(self, name: str) -> str | None:
        return text_of(self.request, name)

    def number(self, name: str) -> int:
        return number_of(name, self.text(name))

    def one_of(self, name: str, choices: Collection[str]) -> str | None:
        if (given := self.text(name)) is not None and given not in choices:
            raise HTTPException(404, f"There is no {name} {given}.")
        return given


def text_of(request: Request, name: str) -> str | None:
    given: str = request.path_params.get(name) or request.query_params.get(name, "")
    if not given.isprintable():
        raise HTTPException(400, f"The {name} must be printable.")
    return given or None


def number_of(name: str, given: str | None) -> int:
    """Zero if it is not given."""
    if given and not (given.isascii() and given.isdigit() and len(given) <= 12 and int(given) <= _MOST_PLACE):
        raise HTTPException(400, f"The {name} must be a whole number.")
    return int(given or 0)


def rendered(template: str, context: Mapping[str, Any]) -> str:
    return clean(_TEMPLATES.get_template(f"{template}.html").render(context))


def _options(home: Home) -> str:
    """What a suggested command needs, to act on this state."""
    elsewhere = home.root != Home.locate(None, {}, simulated=False).root
    return " --sandbox" * (home.simulated and not home.served) + f" --home {shlex.quote(str(home.root))}" * elsewhere


def respond(site: Site, request: Request, template: str, page: Callable[[Visit], Context]) -> HTMLResponse:
    runtime, code, now = site.runtime, 200, None
    frame: Context = {"request": request, "simulated": runtime.home.simulated, "options": _options(runtime.home)}
    frame |= {"folded": None, "problem": ""}
    with site.turn:
        try:
            now = status(runtime, every_era=True)
            site.follower.catch_up(now.entries)
            with runtime.ledger.read() as reading, site.follower.history.read() as past:
                folded, problem = past.cursor.entries, site.follower.problem
                frame |= {"folded": folded if now.entries - folded > BATCH else None, "problem": problem}
                context = page(Visit(site, runtime, request, now, reading, past))
        except HTTPException as error:
            template, code, context = "error", error.status_code, {"message": error.detail}
        except OddsmithError as error:
            template, code, context = "error", 503, {"message": str(error)}
        return HTMLResponse(rendered(template, frame | context | {"status": now, "status_code": code}), code)
