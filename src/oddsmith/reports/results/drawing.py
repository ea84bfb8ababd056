"""What every chart shares: colours, type, axes and rendering. Nothing is fetched."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import altair as alt
import vl_convert

from oddsmith.reports.results.words import SIMULATED

# Charts are drawn in the first colour of each pair. On a dark page, the style sheet swaps in the second.
INK, MUTED, GRID, NEUTRAL = "#1b2230", "#5f6b7d", "#e6e9ef", "#8b95a5"
SERIES = {
    "#2563d9": "#6ea3ff",
    "#d9730d": "#f5a251",
    "#0f9488": "#45cfc0",
    "#9348d1": "#c493f5",
    "#cf3d82": "#f582b8",
    "#7d8a12": "#bfce4e",
    "#8a5a3c": "#c99c7e",
    "#1490c2": "#62cdf5",
}
DARK = {INK: "#e8ebf1", MUTED: "#9aa5b6", GRID: "#2a3140", NEUTRAL: "#76808f"} | SERIES
NARROW, WIDE = 410, 880
# The first comes with the renderer, and the others have its widths.
_FONT = "Liberation Sans, Arial, Helvetica, sans-serif"
_TEXT = {
    "labelColor": MUTED,
    "titleColor": MUTED,
    "labelFontSize": 12,
    "titleFontSize": 12,
    "titleFontWeight": "normal",
}
_LEGEND = {**_TEXT, "orient": "top", "title": None, "labelColor": INK, "labelLimit": 130, "symbolOpacity": 1}
_CONFIG = {
    "font": _FONT,
    "view": {"stroke": None},
    "axis": {**_TEXT, "gridColor": GRID, "domain": False, "ticks": False, "labelPadding": 6},
    "title": {"anchor": "start", "color": INK, "fontSize": 15, "subtitleColor": MUTED, "offset": 12},
    "text": {"color": INK, "fontSize": 12},
    "aria": False,
}

Chart = alt.Chart | alt.LayerChart | alt.FacetChart
Rows = Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Figure:
    title: str
    chart: Chart
    height: int = 250

    def svg(self, width: int = NARROW) -> str:
        """For a page, which gives it a title and a background."""
        return vl_convert.vegalite_to_svg(self._spec(width) | {"background": "transparent"}, allowed_base_urls=[])

    def png(self, *, simulated: bool) -> bytes:
        return vl_convert.vegalite_to_png(self.standalone(simulated=simulated), scale=2, allowed_base_urls=[])

    def standalone(self, *, simulated: bool) -> dict[str, Any]:
        """The Vega-Lite specification of an image that may be seen without its page."""
        title = {"text": self.title, **({"subtitle": SIMULATED} if simulated else {})}
        return self._spec(720) | {"title": title, "background": "white", "padding": 16, "height": self.height + 80}

    def _spec(self, width: int) -> dict[str, Any]:
        spec: dict[str, Any] = self.chart.to_dict(validate=False)
        config = _CONFIG | {"legend": _LEGEND | {"columns": width // 130}, "axisY": {"labelLimit": width // 3}}
        size = {"width": width, "height": self.height, "autosize": {"type": "fit", "contains": "padding"}}
        return spec | size | {"config": config, "padding": {"left": 2, "top": 2, "right": 10, "bottom": 2}}


def chart_of(rows: Rows) -> alt.Chart:
    return alt.Chart({"values": list(rows)})


def milliseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1000)


def time_axis(rows: Rows) -> alt.X:
    days = (max(row["at"] for row in rows) - min(row["at"] for row in rows)) / 86_400_000
    pattern = "%b %Y" if days > 300 else "%-d %b" if days > 4 else "%-d %b %H:%M"
    axis = alt.Axis(
        format=pattern,
        tickCount={"expr": "min(9, ceil(width / 70))"},
        grid=False,
        labelOverlap=True,
        labelSeparation=12,
    )
    return alt.X("at:T", title=None, scale=alt.Scale(type="utc"), axis=axis)


def palette(names: Iterable[str]) -> dict[str, str]:
    """Only as many as there are colours to tell them apart."""
    return dict(zip(names, SERIES, strict=False))


def coloured(rows: Rows, colours: Mapping[str, str]) -> alt.Color:
    present = {row["name"] for row in rows}
    shown = {name: colour for name, colour in colours.items() if name in present}
    return alt.Color("name:N", scale=alt.Scale(domain=list(shown), range=list(shown.values())))


def level(channel: str, value: float, *, dashed: bool = False) -> alt.Chart:
    rule = chart_of([{"level": value}]).mark_rule(color=NEUTRAL, strokeDash=[4, 4] if dashed else [])
    found: alt.Chart = rule.encode(**{channel: "level:Q"})
    return found
