"""The charts. Each is defined once, with no data: a page sends the rows, and the browser draws them."""

from collections.abc import Callable
from typing import Any

import altair as alt

from oddsmith.reports.results.drawing import DARK, GRID, MUTED, NEUTRAL, SERIES, Chart, level

_HUES = {**{f"s{slot}": colour for slot, colour in enumerate(SERIES)}, "plain": NEUTRAL, "grid": GRID, "label": MUTED}
_TEXT = {"labelColor": "var(--label)", "titleColor": "var(--label)", "labelFontSize": 11, "titleFontWeight": "normal"}
_CONFIG = {
    "font": "inherit",
    "background": None,
    "view": {"stroke": None},
    "axis": {**_TEXT, "gridColor": "var(--grid)", "domain": False, "ticks": False, "labelPadding": 8},
    "axisY": {"minExtent": 52},  # so that charts above one another share their time axis
    "line": {"strokeWidth": 1.75, "strokeJoin": "round"},
    "aria": False,
}
_COLOUR = alt.Color("colour:N", scale=None)
# The page labels a value only with a title that ends in a colon.
_NAME = alt.Tooltip("name:N")


def theme() -> str:
    """The charts' colours, as a style sheet."""
    return "".join(
        f":root {{ --{name}: light-dark({hue}, {DARK[hue]}) }} .{name}.key {{ color: var(--{name}) }}\n"
        for name, hue in _HUES.items()
    )


def specification(name: str) -> dict[str, Any]:
    size = {"width": "container", "height": "container", "autosize": {"type": "fit", "contains": "padding"}}
    padding = {"left": 0, "top": 8, "right": 8, "bottom": 3}
    return CHARTS[name]().to_dict(validate=False) | size | {"config": _CONFIG, "padding": padding}


def _rows(*kinds: str) -> alt.Chart:
    chart = alt.Chart(alt.NamedData("rows"))
    return chart.transform_filter(alt.FieldOneOfPredicate(field="kind", oneOf=list(kinds))) if kinds else chart


def _time() -> alt.X:
    label = "utcFormat(datum.value, utcFormat(datum.value, '%H%M') == '0000' ? '%-d %b' : '%H:%M')"
    year = "utcFormat(datum.value, '%j%H%M') == '0010000' ? utcFormat(datum.value, '%Y') : "
    axis = alt.Axis(
        labelExpr=year + label,
        tickCount={"expr": "max(5, ceil(width / 110))"},
        grid=False,
        labelOverlap=True,
        labelSeparation=12,
    )
    return alt.X("at:T", title=None, scale=alt.Scale(type="utc"), axis=axis)


def _when(pattern: str = "%-d %b %Y %H:%M UTC") -> alt.Tooltip:
    return alt.Tooltip("at:T", timeUnit="utcyearmonthdatehoursminutes", format=pattern)


def _pointed(chart: alt.Chart, *tips: alt.Tooltip) -> alt.Chart:
    """A dot, and its figures, on the row nearest to the pointer."""
    near = alt.selection_point(name="near", nearest=True, on="pointerover", clear="pointerout", empty=False)
    opacity = alt.when(near).then(alt.value(1)).otherwise(alt.value(0))
    found: alt.Chart = chart.mark_circle(size=60).encode(opacity=opacity, tooltip=list(tips)).add_params(near)
    return found


def _lines(y: alt.Y, *tips: alt.Tooltip, dots: bool = False, width: float = 1.75) -> Chart:
    base = _rows().encode(_time(), y, _COLOUR)
    dash = alt.when(alt.datum.kind == "dashed").then(alt.value([4, 3])).otherwise(alt.value([1, 0]))
    lines = base.mark_line(point={"size": 10} if dots else False, strokeWidth=width)
    return alt.layer(lines.encode(detail="name:N", strokeDash=dash), _pointed(base, *tips))


def _nav(*, logarithmic: bool) -> Chart:
    scale, axis = alt.Scale(zero=False), alt.Axis(format="$,.2f", tickCount=4)
    if logarithmic:
        scale, axis = alt.Scale(type="log", nice=False, padding=6), alt.Axis(format="$,~g", values=_steps(3))
    y = alt.Y("nav:Q", title=None, scale=scale, axis=axis)
    lines = _lines(y, _NAME, _when(), alt.Tooltip("nav:Q", title="NAV:", format="$,.3f"))
    return alt.layer(_room(y, "nav", 0.97, 1.03), level("y", 1, dashed=True), lines)


def _room(y: alt.Y, field: str, *values: float) -> alt.Chart:
    """Keeps a flat line from filling the chart with its noise."""
    found: alt.Chart = alt.Chart({"values": [{field: each} for each in values]}).mark_point(opacity=0).encode(y)
    return found


def _steps(decades: int) -> dict[str, str]:
    """Ticks at 1, 2 and 5 while the axis spans no more than that, and then at powers of ten."""
    fine, coarse = ([step * 10.0**power for power in range(-12, 16) for step in steps] for steps in ((1, 2, 5), (1,)))
    return {"expr": f"domain('y')[1] / domain('y')[0] > {10**decades} ? {coarse} : {fine}"}


def _share(field: str, *, dots: bool = False, **scale: Any) -> Chart:
    y = alt.Y(f"{field}:Q", title=None, scale=alt.Scale(**scale), axis=alt.Axis(format="~%", tickCount=3))
    when = _when("%-d %b %Y") if dots else _when()
    tip = alt.Tooltip(f"{field}:Q", title=f"{field.capitalize()}:", format=".1%")
    return alt.layer(_room(y, field, 0, 0.01), _lines(y, _NAME, when, tip, dots=dots, width=1.75 if dots else 1.1))


def _evidence() -> Chart:
    axis = alt.Axis(format=",~g", values=_steps(3), labelOverlap=True)
    y = alt.Y("evidence:Q", title=None, scale=alt.Scale(type="log", nice=False, padding=10), axis=axis)
    bar = alt.Chart(alt.NamedData("levels")).encode(y)
    tips = (_NAME, _when("%-d %b %Y"), alt.Tooltip("evidence:Q", title="Evidence:", format=",.3~g"))
    label = bar.mark_text(x=4, dy=-7, align="left", fontSize=11, color="var(--label)").encode(text="name:N")
    return alt.layer(level("y", 1), bar.mark_rule(color=NEUTRAL, strokeDash=[4, 4]), label, _lines(y, *tips, dots=True))


def _calibration() -> Chart:
    scale, axis = alt.Scale(domain=[0, 1]), alt.Axis(format="%", values=[0, 0.25, 0.5, 0.75, 1])
    x = alt.X("stated:Q", title="chance given", scale=scale, axis=axis)
    y = alt.Y("paid:Q", title="share that paid YES", scale=scale, axis=axis)
    ideal = alt.Chart({"values": [{"stated": 0, "paid": 0}, {"stated": 1, "paid": 1}]})
    tips = [alt.Tooltip(f"{name}:Q", title=f"{name.capitalize()}:", format=".0%") for name in ("stated", "paid")]
    size = alt.Size("forecasts:Q", legend=None, scale=alt.Scale(range=[20, 260]))
    dots = _rows().mark_circle(opacity=0.8).encode(x, y, _COLOUR, size)
    return alt.layer(
        ideal.mark_line(color=NEUTRAL, strokeDash=[4, 4], strokeWidth=1).encode(x, y),
        dots.encode(tooltip=[_NAME, *tips, alt.Tooltip("forecasts:Q", title="Forecasts:")]),
    )


def _market() -> Chart:
    scale = alt.Scale(zero=False, padding=12, nice=False)
    y = alt.Y("price:Q", title=None, scale=scale, axis=alt.Axis(format=".2f", tickCount=5))
    at = (_time().scale(type="utc", padding=12), y, _COLOUR)
    shapes = alt.Scale(domain=["dot", "up", "down", "end"], range=["circle", "triangle-up", "triangle-down", "diamond"])
    marks = _rows(*shapes.domain).mark_point(filled=True, size=130, opacity=1, stroke="var(--card)", strokeWidth=1.5)
    return alt.layer(
        _rows("line").mark_line(point={"size": 12}).encode(*at),
        _rows("faint").mark_circle(size=20, opacity=0.8).encode(*at),
        marks.encode(*at, alt.Shape("kind:N", scale=shapes, legend=None)),
        _pointed(_rows().encode(*at), _NAME, _when(), alt.Tooltip("price:Q", title="YES:", format=".3~f")),
    )


def _spending() -> Chart:
    y = alt.Y("dollars:Q", title=None, axis=alt.Axis(format="$,.2f", tickCount=4))
    axis = alt.Axis(format="%-d %b", labelAngle=0, labelOverlap=True, labelSeparation=16)
    x = alt.X("at:O", timeUnit="utcyearmonthdate", title=None, axis=axis, scale=alt.Scale(paddingInner=0.25))
    tips = [_NAME, _when("%-d %b %Y"), alt.Tooltip("dollars:Q", title="Spent:", format="$,.3f")]
    return alt.layer(_rows().mark_bar().encode(x, y, _COLOUR, tooltip=tips))


CHARTS: dict[str, Callable[[], Chart]] = {
    "nav": lambda: _nav(logarithmic=False),
    "nav-log": lambda: _nav(logarithmic=True),
    "drawdown": lambda: _share("drawdown", reverse=True),
    "trust": lambda: _share("share", dots=True, domain=[0, 1]),
    "evidence": _evidence,
    "calibration": _calibration,
    "market": _market,
    "spending": _spending,
}
