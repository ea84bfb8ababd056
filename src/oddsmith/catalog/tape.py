"""The tape: what the engine saw, and when."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from oddsmith.clock import Clock
from oddsmith.venues.hub import Sight


class Tape:
    def __init__(self, folder: Path, clock: Clock, keep_days: int, most_megabytes: int) -> None:
        pass

    def saw(self, sight: Sight, found: Mapping[str, Any]) -> None:
        pass

    def close(self) -> None:
        pass
