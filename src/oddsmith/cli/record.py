"""Commands that read the ledger."""

import re
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from oddsmith.cli.options import DEFAULTS, Common, Flag, FundName, VenueName, venue_or_all
from oddsmith.errors import InputError

if TYPE_CHECKING:
    from oddsmith.engine.runtime import Runtime
    from oddsmith.ledger.store import Head


def status(*, fund: FundName = None, venue: VenueName = None, common: Common = DEFAULTS) -> None:
    """Funds and positions, from stored state."""
    from oddsmith.cli.fund_views import show_status
    from oddsmith.cli.output import emit
    from oddsmith.reports.status import status

    with common.runtime() as runtime:
        found = status(runtime, fund, venue_or_all(venue))
    emit(common, found, lambda screen: show_status(screen, found))


def why(
    market: Annotated[str | None, Parameter(help="Tell this market's story instead.")] = None,
    /,
    *,
    fund: FundName = None,
    venue: VenueName = None,
    common: Common = DEFAULTS,
) -> None:
    """The last cycle's funnel from catalog to fill, or one market's story."""
    from oddsmith.cli.fund_views import show_funnel
    from oddsmith.cli.market_views import show_rounds, show_story
    from oddsmith.cli.output import Screen, emit
    from oddsmith.reports.funnel import funnel

    if market:
        from oddsmith.reports.story import story
        from oddsmith.venues.protocol import market_id

        with common.runtime() as runtime:
            told = story(runtime, market_id(market), fund)
        return emit(common, told, lambda screen: show_story(screen, told))
    with common.runtime() as runtime:
        found = funnel(runtime, fund, venue_or_all(venue))

    def show(screen: Screen) -> None:
        if not found.cycles:
            return screen.line(f"No cycle has run yet. Start one: {common.suggest('run')}")
        screen.line(f"Cycles: {', '.join(found.cycles)}")
        show_funnel(screen, found, examples=True)
        return show_rounds(screen, found.rounds)

    return emit(common, found, show)


def verify(
    *,
    head: Annotated[
        str | None, Parameter(help="A head hash from an earlier report, which must be in the chain.")
    ] = None,
    repair: Annotated[Flag, Parameter(help="Replace the views with those rebuilt from the entries.")] = False,
    common: Common = DEFAULTS,
) -> None:
    """Walk the ledger's hash chain and rebuild every view."""
    from oddsmith.cli.output import working
    from oddsmith.ledger.verify import verify

    if head is not None and not re.fullmatch(r"[0-9a-f]{12,64}", head := head.strip().lower()):
        raise InputError("--head must be a hash, or at least its first 12 digits")
    with common.runtime() as runtime, working(runtime):
        found = verify(runtime.ledger.database, head=head, repair=repair, progress=partial(_tell_progress, runtime))
        empty = f"There is nothing to verify: the ledger {runtime.ledger.database.name} has no entries."
    _show_head(common, found, f"The ledger verifies: {_told(found)}" if found.entries else empty)


def backup(
    folder: Annotated[Path, Parameter(help="A new folder, which becomes a copy of the home.")],
    /,
    *,
    common: Common = DEFAULTS,
) -> None:
    """Copy the ledger and all else that cannot be made again, and verify the copy. It is safe while `start` runs."""
    from oddsmith.cli.output import Screen, working
    from oddsmith.config.files import own_path
    from oddsmith.engine.backup import back_up

    folder = own_path(folder, "the folder")
    with common.runtime() as runtime, working(runtime):
        if runtime.environment.database_url or runtime.home.pairing.exists():
            raise InputError("this home's ledger is in PostgreSQL; back that up with pg_dump")
        found = back_up(runtime.home, folder, partial(_tell_progress, runtime))
    for problem in found.left_out:
        Screen(stderr=True).line(f"Left out: {problem}", "yellow")
    _show_head(common, found.head, f"Backed up to {folder}: {_told(found.head)}. Keep that hash elsewhere.")


def _tell_progress(runtime: "Runtime", done: int, total: int) -> None:
    runtime.progress(f"Verifying: {done:,} of {total:,} entries")


def _told(head: "Head") -> str:
    return f"{head.entries:,} entries, head {head.hash}"


def _show_head(common: Common, head: "Head", text: str) -> None:
    from oddsmith.cli.output import emit

    emit(common, {"entries": head.entries, "head": head.hash}, lambda screen: screen.line(text))
