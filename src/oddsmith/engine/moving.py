"""Moving a ledger from SQLite to PostgreSQL, and seeing that a home never has two histories."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import sqlalchemy as sa

from oddsmith.atomic import replace_file
from oddsmith.config.home import Home
from oddsmith.errors import InputError, LedgerError
from oddsmith.ledger import schema
from oddsmith.ledger.database import Database, postgres_extra
from oddsmith.ledger.documents import FOLDERS
from oddsmith.ledger.store import Head, Reading
from oddsmith.ledger.verify import copy_rows, verify_within

if TYPE_CHECKING:
    from oddsmith.ledger.postgres import Postgres

# It also stops a process that opened the file before the move.
_SEAL = (
    "CREATE TRIGGER entries_moved BEFORE INSERT ON entries "
    "BEGIN SELECT RAISE(ABORT, 'this ledger was moved to PostgreSQL; set ODDSMITH_DATABASE_URL'); END"
)
_SEALED = sa.text("SELECT count(*) FROM sqlite_master WHERE name = 'entries_moved'")


class Moved(NamedTuple):
    head: Head
    files: int
    database: str


def paired_database(home: Home, url: str | None) -> "Postgres":
    """The first database that a home uses is noted in it. No other is then accepted, and neither is SQLite."""
    if url is None:
        raise InputError(
            f"this home's ledger is in {_noted(home)[1]}; set ODDSMITH_DATABASE_URL, or use another home. "
            f"To part the two for good, delete {home.pairing}"
        )
    if _is_unmoved(home):
        raise InputError(
            f"ODDSMITH_DATABASE_URL is set, but this home's ledger is still {home.ledger}. "
            "Run `oddsmith move` to take it there, or unset the variable, or use another home"
        )
    postgres = _open(home, url)
    if not home.pairing.exists():
        _pair(home, postgres)
    return postgres


def move(home: Home, url: str, progress: Callable[[str], None]) -> Moved:
    """One transaction, in which the copy is verified. If it is cut short, running it again finishes it."""
    if not _is_unmoved(home):
        raise InputError(f"there is nothing to move: {home.ledger} is empty, missing or moved already")

    def tell(what: str, done: int, total: int) -> None:
        progress(f"Verifying {what}: {done:,} of {total:,} entries")

    with (
        closing(_open(home, url)) as postgres,
        home.idle(),
        closing(Database(home.ledger)) as sqlite,
        sqlite.transaction(writing=True) as source,
    ):
        with postgres.transaction(writing=False) as target:
            _require_room(postgres, target, Reading(source).head())
        head = verify_within(source, sqlite.scratch, progress=partial(tell, "the file"))
        with postgres.transaction(writing=True) as target:
            progress(f"Copying {head.entries:,} entries")
            if _require_room(postgres, target, head):
                _copy_ledger(source, target)
            files = _copy_files(home, postgres, target)
            if verify_within(target, sqlite.scratch, progress=partial(tell, "the copy")) != head:
                raise LedgerError("the copy differs from the file, so nothing was moved")
            _pair(home, postgres)  # first, so that no kill leaves both in use
        source.exec_driver_sql(_SEAL)
    return Moved(head, files, postgres.name)


def _open(home: Home, url: str) -> "Postgres":
    with postgres_extra():
        from oddsmith.ledger.postgres import Postgres

    postgres = Postgres(url, simulated=home.simulated)
    if home.pairing.exists() and (noted := _noted(home))[0] != postgres.identity:
        postgres.close()
        raise InputError(
            f"{postgres.name} does not hold this home's ledger, which was last seen in {noted[1]}. "
            f"Mend ODDSMITH_DATABASE_URL, or use another home. To part the two for good, delete {home.pairing}"
        )
    return postgres


def _pair(home: Home, postgres: "Postgres") -> None:
    replace_file(home.pairing, f"{postgres.identity} {postgres.name}\n".encode())


def _noted(home: Home) -> tuple[str, str]:
    identity, _, name = home.pairing.read_text(errors="replace").strip().partition(" ")
    return identity, name or "PostgreSQL"


def _is_unmoved(home: Home) -> bool:
    if not home.ledger.exists():
        return False
    with closing(Database(home.ledger)) as sqlite, sqlite.transaction(writing=False) as connection:
        return Reading(connection).head().entries > 0 and not connection.scalar(_SEALED)


def _require_room(postgres: "Postgres", target: sa.Connection, head: Head) -> bool:
    """False if a move that was cut short has already put this very ledger there."""
    there = Reading(target).head()
    if there.entries and there != head:
        raise InputError(f"{postgres.name} already holds a ledger of {there.entries:,} entries; move to an empty one")
    return not there.entries


def _copy_ledger(source: sa.Connection, target: sa.Connection) -> None:
    copy_rows(schema.entries, source, target)
    copy_rows(schema.views, source, target)
    for row in source.execute(schema.reservations.select()):
        target.execute(schema.reservations.insert().values(day=row.day, body=row.body))


def _copy_files(home: Home, postgres: "Postgres", target: sa.Connection) -> int:
    paths = [path for folder in FOLDERS for path in (home.state / folder).rglob("*") if path.is_file()]
    for start in range(0, len(paths), 200):
        batch = paths[start : start + 200]
        postgres.store(target, {path.relative_to(home.state).as_posix(): path.read_bytes() for path in batch})
    return len(paths)
