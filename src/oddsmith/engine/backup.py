"""Copying all of a home that cannot be made again, while it may be at work."""

import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from oddsmith.config.home import Home
from oddsmith.errors import InputError, OddsmithError
from oddsmith.ledger.database import Database
from oddsmith.ledger.store import Head
from oddsmith.ledger.verify import Progress, verify

_WRITTEN = ("oddsmith.toml", "playbooks", "skills")
_KEPT = ("documents", "experiments", "memory")
_WORLD = ("seed", "*-account.json")  # of the sandbox


class Backup(NamedTuple):
    head: Head
    left_out: list[str]  # files of the tape that could not be read


def back_up(home: Home, folder: Path, progress: Progress) -> Backup:
    """`folder` becomes a home, and only once its ledger has verified. Watermarks stay behind, to tell of a restore."""
    _check(home, folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{folder.name}.", dir=folder.parent) as scratch:
        copy, left_out = Home(Path(scratch, "home"), home.simulated, home.served), []
        _copy_database(home.ledger, copy.ledger)  # first, so that the folders hold every document that it names
        with closing(Database(copy.ledger)) as database:
            if not (head := verify(database, progress=progress)).entries:
                raise _no_ledger(home)
        kept = (path for name in (*_KEPT, *_WORLD * home.simulated) for path in home.state.glob(name))
        for path in (*(home.root / name for name in _WRITTEN), *kept):
            _copy(path, copy.root / path.relative_to(home.root))
        for path in sorted(home.state.glob("tape/*.db")):
            try:
                _copy_database(path, copy.root / path.relative_to(home.root))
            except OddsmithError as error:
                left_out.append(str(error))
        copy.root.rename(folder)
    return Backup(head, left_out)


def _check(home: Home, folder: Path) -> None:
    if not (home.ledger.is_file() and home.ledger.stat().st_size):
        raise _no_ledger(home)
    if folder.exists():
        raise InputError(f"{folder} exists; name a new folder")
    if folder.resolve().is_relative_to(home.root.resolve()):
        raise InputError(f"{folder} is inside the home, and would be lost with it")


def _no_ledger(home: Home) -> InputError:
    return InputError(f"{home.ledger} is missing or empty; name the home with --home, and pass any --env-file")


def _copy_database(path: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=rw", uri=True, timeout=60)) as connection:
            connection.execute("VACUUM INTO ?", [str(target)])
    except sqlite3.Error as error:
        target.unlink(missing_ok=True)
        raise OddsmithError(f"cannot copy {path}: {error}") from error


def _copy(path: Path, target: Path) -> None:
    if path.is_dir():
        shutil.copytree(path, target, ignore=shutil.ignore_patterns("*.partial", "__pycache__"))
    elif path.exists():
        shutil.copy2(path, target)
