"""Reading the one market that a user named."""

from oddsmith.domain.refusals import Reason, Refusal
from oddsmith.engine.runtime import Runtime
from oddsmith.errors import InputError, OddsmithError
from oddsmith.venues.hub import Snapshot


async def snapshot_of(runtime: Runtime, market: str) -> Snapshot:
    found = (await runtime.venues.snapshots([market]))[market]
    if isinstance(found, Refusal):
        if found.reason is Reason.UNREADABLE:
            raise InputError(f"cannot read {market}: {found.detail}; `oddsmith scan --search WORDS` finds markets")
        raise OddsmithError(f"cannot read {market}: {found.detail}")
    return found
