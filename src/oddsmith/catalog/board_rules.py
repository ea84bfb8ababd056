"""The board's settings, apart from it so that reading the settings loads no catalog code."""

from typing import Literal

from oddsmith.decide.rules import Rules

WEIGHTS = ("depth_weight", "volume_weight", "uncertainty_weight")
HALVES = ("half_depth", "half_volume")


class BoardRules(Rules, frozen=True, kw_only=True):
    """The generalist's score is the weighted mean of three terms, each from 0 to 1:

        depth / (depth + half_depth),    volume_24h / (volume_24h + half_volume),    4 mid (1 - mid)

    A term that the venue gives no figure for counts as a half. `quiet` is the scanner's score, window by window.
    """

    variant: Literal["generalist", "quiet"] = "generalist"
    markets: int = 24
    scout_share: float = 1 / 3
    least_family: int = 2  # open markets in an event that is worth scouting
    per_event: int = 2
    per_category: int = 6  # passed only to fill places that would stay empty
    depth_weight: float = 1.0
    volume_weight: float = 1.0
    uncertainty_weight: float = 1.0
    half_depth: float = 500.0
    half_volume: float = 1000.0

    def __post_init__(self) -> None:
        self._between(0, 200, "markets")
        self._between(1, 200, "per_event", "per_category")
        self._between(2, 1000, "least_family")
        self._between(0, 1, "scout_share")
        self._between(0, 1000, *WEIGHTS)
        self._between(0.001, 10**12, *HALVES)
        if not any(getattr(self, name) for name in WEIGHTS):
            raise ValueError(f"one of {', '.join(WEIGHTS)} must be above 0")
