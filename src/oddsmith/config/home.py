"""The one folder that holds all state."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import platformdirs

from oddsmith.config.environment import SIMULATED
from oddsmith.config.files import own_path
from oddsmith.errors import InputError, OddsmithError


@dataclass(frozen=True)
class Home:
    root: Path
    simulated: bool = False
    served: bool = False  # the simulated world is one on loopback, with a history of its own

    @classmethod
    def locate(cls, given: Path | None, variables: Mapping[str, str], *, simulated: bool) -> Self:
        root = own_path(given or variables.get("ODDSMITH_HOME") or platformdirs.user_data_dir("oddsmith"), "the home")
        if root.exists() and not root.is_dir():
            raise InputError(f"the home {root} is a file, not a folder")
        # Going on with the default limits would be worse than stopping.
        if (root / "oddsmith.toml.txt").exists() and not (root / "oddsmith.toml").exists():
            raise InputError(f"{root / 'oddsmith.toml.txt'} would not be read; take .txt off its name")
        served = not simulated and SIMULATED in variables
        return cls(root, simulated or served, served)

    @property
    def settings(self) -> Path:
        return self.root / "oddsmith.toml"

    def settings_file(self, named: Path | None) -> Path | None:
        """The one that was named, or else the home's. None stands for the defaults."""
        return named or (self.settings if self.settings.exists() else None)

    @property
    def playbooks(self) -> Path:
        return self.root / "playbooks"

    @property
    def state(self) -> Path:
        """The sandbox rehearses with the same settings and playbooks, and shares nothing else."""
        return self.root / ("sandbox-served" if self.served else "sandbox") if self.simulated else self.root

    @property
    def experiments(self) -> Path:
        return self.state / "experiments"

    @property
    def ledger(self) -> Path:
        return self.state / "ledger.db"

    @property
    def pairing(self) -> Path:
        """Names the PostgreSQL database that holds this home's ledger, if one does."""
        return self.state / "ledger.postgres"

    @property
    def locks(self) -> Path:
        return self.state / "locks"

    @contextmanager
    def idle(self) -> Iterator[None]:
        """Hold every lock that a process here could be working under."""
        from filelock import FileLock, Timeout

        with ExitStack() as held:
            for path in sorted(self.locks.glob("*.lock")):
                try:
                    held.enter_context(FileLock(path, blocking=False))
                except Timeout:
                    raise OddsmithError(f"another process is at work in {self.state} ({path.stem}); stop it") from None
            yield
