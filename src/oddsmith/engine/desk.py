"""Setting up the research desk, and the staff that does its jobs."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from oddsmith.engine.runtime import Runtime
from oddsmith.errors import InputError
from oddsmith.ledger.database import postgres_extra
from oddsmith.research.desk import Desk
from oddsmith.workers.desk import Quota, open_desk
from oddsmith.workers.fleet import team_of
from oddsmith.workers.staff import Staff

if TYPE_CHECKING:
    from oddsmith.ledger.postgres import Postgres


def desk_of(runtime: Runtime, models: Iterable[str] = ()) -> Desk:
    """Raises `InputError` if one of these models cannot be used, before anything is read or spent."""
    shared = workers_database(runtime)
    desk = open_desk(runtime.environment, _terms(runtime), runtime.ledger, shared, runtime.client, runtime.pages)
    for model in models:
        desk.check(model)
    return desk


def staff_of(runtime: Runtime, desk: Desk) -> Staff:
    if (postgres := workers_database(runtime)) is None:
        return Staff(desk, runtime.settings.research.concurrency)
    with postgres_extra():
        from oddsmith.workers.dispatch import Dispatcher

    return Dispatcher(desk, _terms(runtime), postgres, team_of(runtime.environment))


def workers_database(runtime: Runtime) -> "Postgres | None":
    """None if all research is done here, as it always is in a simulated world that no other process can reach."""
    if not runtime.settings.workers.enabled or (runtime.home.simulated and not runtime.home.served):
        return None
    if runtime.postgres is None:
        raise InputError("[workers] is enabled, which needs PostgreSQL; set ODDSMITH_DATABASE_URL")
    return runtime.postgres


def _terms(runtime: Runtime) -> Quota:
    return Quota(runtime.settings.research, runtime.settings.workers)
