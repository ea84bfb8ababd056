"""The rows that a page hands to a chart."""

from collections.abc import Iterable, Mapping, Sequence

import msgspec
from msgspec import Struct

from oddsmith.reports.history.shapes import Sample

COLOURS = 8  # that can be told apart
PLAIN = "plain"


class Series(Struct, frozen=True):
    name: str
    colour: str
    rows: Sequence[Sample]
    kind: str = "line"


class Plot(Struct, frozen=True):
    columns: Sequence[str]
    series: Sequence[Series]
    levels: Sequence[Mapping[str, object]] = ()

    @property
    def json(self) -> str:
        return msgspec.json.encode(self).decode()


def plot(columns: str, series: Iterable[Series], levels: Sequence[Mapping[str, object]] = ()) -> Plot | None:
    """None if there is nothing to draw."""
    drawn = [each for each in series if each.rows]
    return Plot(columns.split(), drawn, levels) if drawn else None


def colours(names: Iterable[str]) -> dict[str, str]:
    return {name: f"s{slot}" for slot, name in zip(range(COLOURS), names, strict=False)}
