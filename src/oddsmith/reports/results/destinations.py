"""Where results may be written. They replace earlier results, and anything else only when told to."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from oddsmith.config.home import Home
from oddsmith.errors import InputError

FOLDER = "results"


@dataclass(frozen=True)
class Destinations:
    home: Home
    inputs: tuple[Path, ...]  # the files that the command reads
    overwrite: bool = False

    @property
    def default(self) -> Path:
        return self.home.state / FOLDER

    def check(self, paths: Iterable[Path], *, ours: bool = False) -> None:
        """`ours` says that files of these names are known to be earlier results."""
        for path in paths:
            real = path.resolve()
            derived = real.is_relative_to(self.default.resolve())
            if blocked := next((each for each in real.parents if each.exists() and not each.is_dir()), None):
                raise InputError(f"cannot write {path}: {blocked} is a file, not a folder")
            if any(part.startswith((self.home.ledger.name, self.home.settings.name)) for part in real.parts):
                raise InputError(f"cannot write {path}: that name is kept for the ledger or the settings")
            if not real.exists():
                continue
            if real.is_dir():
                raise InputError(f"cannot write {path}: it is a folder")
            if any(each.exists() and real.samefile(each) for each in self.inputs):
                raise InputError(f"cannot write {path}: this command reads it")
            if not (derived or ours) and real.is_relative_to(self.home.root.resolve()):
                raise InputError(f"cannot write {path}: it may be part of the home's state; choose another name")
            if not (derived or ours or self.overwrite):
                raise InputError(f"{path} exists; choose another name, or pass --overwrite to replace it")
