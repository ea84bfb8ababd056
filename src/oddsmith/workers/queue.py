"""What passes through the DBOS queues. It is all JSON text: nothing is pickled."""

from dbos import DBOSClient, DBOSPortableJSONSerializer
from msgspec import Struct

from oddsmith.ledger.postgres import Postgres
from oddsmith.research.desk import Desk
from oddsmith.research.job import Job, Researched, Round
from oddsmith.research.panel import Deliberation, PanelJob, think
from oddsmith.research.solo import research
from oddsmith.workers.desk import Quota

APPLICATION = "oddsmith"
WORKFLOW = "research"
ROUTINE, URGENT = "routine", "urgent"  # two queues, so that a price move does not wait behind routine work
UNFINISHED = ["ENQUEUED", "PENDING"]


class Request(Struct, frozen=True):
    job: Job | PanelJob
    terms: Quota
    cycle: str | None


class JobReply(Struct, frozen=True):
    result: Researched | Deliberation | str  # or why there is none
    rounds: list[tuple[str, Round]] = []  # by stage. The sender records them, so that a second attempt adds none


async def perform(job: Job | PanelJob, desk: Desk) -> JobReply:
    if isinstance(job, Job):
        return JobReply(await research(job, desk))
    rounds: list[tuple[str, Round]] = []
    return JobReply(await think(job, desk, lambda *made: rounds.append(made)), rounds)


def client_of(postgres: Postgres) -> DBOSClient:
    return DBOSClient(
        system_database_engine=postgres.engine,
        serializer=DBOSPortableJSONSerializer(),
        application_name=APPLICATION,
        retry_connection_errors=False,
        lazy=True,
    )


def finished_steps(client: DBOSClient, job: str) -> tuple[dict[str, str], int]:
    """Their results by key, and the highest number that one of them has."""
    steps = client.list_workflow_steps(job)
    results = {each["function_name"]: each["output"] for each in steps if isinstance(each["output"], str)}
    return results, max((each["function_id"] for each in steps), default=0)
