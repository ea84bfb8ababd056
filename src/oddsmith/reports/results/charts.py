"""The charts of a report. One with nothing to show is left out."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, time, timedelta

import altair as alt

from oddsmith.domain.refusals import Reason
from oddsmith.reports.results.accuracy import Accuracy, Bin
from oddsmith.reports.results.drawing import (
    MUTED,
    NEUTRAL,
    SERIES,
    Figure,
    Rows,
    chart_of,
    coloured,
    level,
    milliseconds,
    palette,
    time_axis,
)
from oddsmith.reports.results.summary import FundResults, Results, Sample
from oddsmith.reports.results.trading import UNKNOWN
from oddsmith.reports.results.words import spaced

NAMES = """nav drawdown exposure profit-by-playbook profit-by-venue profit-by-category win-rate refusals brier
calibration evidence""".split()
_MOST_BARS = 10
_BLUE = next(iter(SERIES))
_EVIDENCE_SHOWN = 1e12  # and its inverse
_OTHERS = "(the rest)"
_WHOLE, _REST = "all contracts", "without the best"

Colours = Mapping[str, str]


def figures(results: Results) -> dict[str, Figure]:
    """By the name of each one's file."""
    funds = [each for each in sorted(results.funds, key=lambda each: each.retired) if each.returns]
    fund_colours, colours = palette(each.id for each in funds), palette(each.name for each in results.playbooks)
    funds = [each for each in funds if each.id in fund_colours]
    playbooks = [each for each in results.playbooks if each.name in colours]
    own = {each.id: each.returns.series for each in funds if each.returns}
    series, lines = dict(own), dict(fund_colours)
    if index := results.benchmark:
        name = index.name + " (benchmark)" * (index.name in own)
        series[name], lines[name] = index.series, NEUTRAL
    found = {
        "nav": _nav(series, lines),
        "drawdown": _share("Drawdown", series, lines, "drawdown"),
        "exposure": _share("Exposure, at cost, as a share of equity", own, lines, "exposure"),
        **{f"profit-by-{by}": _profits(by, funds, fund_colours) for by in ("playbook", "venue", "category")},
        "win-rate": _diagonal(
            "Stated against realised win rate",
            {each.id: each.win_rate.bins for each in funds if each.win_rate},
            fund_colours,
            ("stated chance of the side bought", "share that won"),
        ),
        "refusals": _refusals(funds, fund_colours),
        "brier": advantages({each.name: (each.accuracy, each.without_best) for each in playbooks}),
        "calibration": _diagonal(
            "Calibration",
            {each.name: each.calibration for each in playbooks},
            colours,
            ("forecast", "share that paid YES"),
        ),
        "evidence": _evidence(results, colours),
    }
    return {name: figure for name in NAMES if (figure := found[name])}


def advantages(scores: Mapping[str, tuple[Accuracy | None, Accuracy | None]]) -> Figure | None:
    """Each forecaster's accuracy, and the same without its best contract."""
    rows = [
        {"who": who, "name": name, "mean": each.advantage}
        | dict(zip(("low", "high"), each.interval or (), strict=False))
        for who, pair in scores.items()
        for name, each in zip((_WHOLE, _REST), pair, strict=True)
        if each
    ]
    if not rows:
        return None
    base = chart_of(rows).encode(
        y=alt.Y("who:N", title=None, sort=None, scale=alt.Scale(paddingInner=0.45, paddingOuter=0.2)),
        yOffset=alt.YOffset("name:N", sort=None),
        color=coloured(rows, {_WHOLE: _BLUE, _REST: NEUTRAL}),
    )
    axis, title = alt.Axis(tickCount=5, format="~f"), "← market better  ·  forecast better →"
    chart = (
        level("x", 0)
        + base.mark_rule(strokeWidth=2).encode(x=alt.X("low:Q", title=title, axis=axis), x2="high:Q")
        + base.mark_circle(size=70, opacity=1).encode(x=alt.X("mean:Q", title=title, axis=axis))
    )
    return Figure("Brier advantage over the market, with 95% intervals", chart, 90 + 22 * len(rows))


def _samples(series: Mapping[str, Sequence[Sample]], field: str) -> Rows:
    return [
        {"name": name, "at": milliseconds(each.at), "value": getattr(each, field)}
        for name, samples in series.items()
        if samples and samples[-1].at - samples[0].at >= timedelta(hours=1)
        for each in samples
    ]


def _nav(series: Mapping[str, Sequence[Sample]], colours: Colours) -> Figure | None:
    if not (rows := _samples(series, "nav")):
        return None
    low, high = min(row["value"] for row in rows), max(row["value"] for row in rows)
    logarithmic = low > 0.001 and high > 4 * low
    scale, axis = (
        alt.Scale(zero=False, domain=[0.99, 1.01] if high - low < 1e-4 else alt.Undefined),
        alt.Axis(format="$,.2f" if high - low > 0.05 else "$.4~f", tickCount=5),
    )
    if logarithmic:
        steps = (1, 2, 5) if high < 1000 * low else (1,)
        ticks = [step * 10.0**power for power in range(-3, 16) for step in steps]
        scale, axis = alt.Scale(type="log", nice=False), alt.Axis(format="$,~g", values=ticks)
    y = alt.Y("value:Q", title=None, scale=scale, axis=axis)
    lines = (
        chart_of(rows).mark_line(strokeWidth=2, strokeJoin="round").encode(time_axis(rows), y, coloured(rows, colours))
    )
    title = "NAV: what $1 became, net of fees and model cost" + " (log scale)" * logarithmic
    return Figure(title, level("y", 1) + lines, 300)


def _share(title: str, series: Mapping[str, Sequence[Sample]], colours: Colours, field: str) -> Figure | None:
    if not (rows := _samples(series, field)):
        return None
    scale = alt.Scale(domain=[0, max(0.01, *(row["value"] for row in rows))], nice=True, reverse=field == "drawdown")
    y = alt.Y("value:Q", title=None, scale=scale, axis=alt.Axis(format="~%", tickCount=4))
    lines = chart_of(rows).mark_line(strokeWidth=1.5, strokeJoin="round")
    return Figure(title, lines.encode(time_axis(rows), y, coloured(rows, colours)))


def _bars(title: str, amounts: Mapping[str, Mapping[str, float]], colours: Colours, pattern: str) -> Figure | None:
    """Each fund's amounts by label, in the order given. A fund takes up room only where it has a bar."""
    rows, labels, top = list[dict[str, object]](), [], 0.0
    for label in sorted(dict.fromkeys(label for some in amounts.values() for label in some), key=_OTHERS.__eq__):
        if bars := [(name, some[label]) for name, some in amounts.items() if some.get(label)]:
            rows += [
                {"name": name, "value": value, "end": max(0, value), "row": top + place}
                for place, (name, value) in enumerate(bars)
            ]
            labels.append({"label": label, "row": top + (len(bars) - 1) / 2})
            top += len(bars) + 0.7
    if not rows:
        return None
    y = alt.Y("row:Q", axis=None, scale=alt.Scale(domain=[-0.8, top - 0.9], reverse=True, nice=False, padding=0))
    base = chart_of(rows).encode(y)
    chart = (
        base.mark_bar(orient="horizontal", size=14).encode(
            alt.X("value:Q", axis=None, stack=None), coloured(rows, colours)
        )
        + base.mark_text(align="left", dx=5).encode(alt.X("end:Q", axis=None), alt.Text("value:Q", format=pattern))
        + chart_of(labels).mark_text(align="right", x=-10, limit=140, color=MUTED).encode(y, alt.Text("label:N"))
        + level("x", 0)
    )
    return Figure(title, chart, round(30 + 8 * len(amounts) + 16 * top))


def _profits(by: str, funds: Sequence[FundResults], colours: Colours) -> Figure | None:
    """The smallest labels are gathered into one."""
    amounts = {fund.id: dict(getattr(fund.profits, by)) for fund in funds if fund.profits.venue}
    sizes = Counter[str]()
    for some in amounts.values():
        sizes.update({label: abs(amount) for label, amount in some.items()})
    if sizes.keys() == {UNKNOWN}:
        return None
    small = [label for label, _ in sizes.most_common()[_MOST_BARS - 1 :]] if len(sizes) > _MOST_BARS else []
    for some in amounts.values() if small else ():
        some[_OTHERS] = sum(some.pop(label, 0) for label in small)
    floats = {name: {label: float(amount) for label, amount in some.items()} for name, some in amounts.items()}
    return _bars(f"Profit by {by}, after fees", floats, colours, "+$,.2f")


def _refusals(funds: Sequence[FundResults], colours: Colours) -> Figure | None:
    reasons = [reason for reason in Reason if any(reason in fund.refusals for fund in funds)]
    amounts = {
        fund.id: {spaced(reason): fund.refusals.get(reason, 0) for reason in reasons} for fund in funds if fund.refusals
    }
    return _bars("Refusals, in the order of the pipeline", amounts, colours, ",d")


def _diagonal(title: str, bins: Mapping[str, Sequence[Bin]], colours: Colours, axes: tuple[str, str]) -> Figure | None:
    rows = [
        {"name": name, "x": each.stated, "y": each.realised, "count": each.forecasts}
        for name, some in bins.items()
        for each in some
    ]
    if not rows:
        return None
    scale, axis = alt.Scale(domain=[0, 1]), alt.Axis(format="%", values=[0, 0.25, 0.5, 0.75, 1])
    x, y = alt.X("x:Q", title=axes[0], scale=scale, axis=axis), alt.Y("y:Q", title=axes[1], scale=scale, axis=axis)
    ideal = chart_of([{"x": 0, "y": 0}, {"x": 1, "y": 1}]).mark_line(color=NEUTRAL, strokeDash=[4, 4], strokeWidth=1)
    size = alt.Size("count:Q", legend=None, scale=alt.Scale(range=[15, 260]))
    dots = chart_of(rows).mark_circle(opacity=0.8).encode(x, y, coloured(rows, colours), size)
    return Figure(title, ideal.encode(x, y) + dots, 320)


def _evidence(results: Results, colours: Colours) -> Figure | None:
    rows: Rows = [
        {"name": each.name, "at": milliseconds(datetime.combine(day, time(), UTC)), "value": _within_view(evidence)}
        for each in results.playbooks
        if each.name in colours and len(each.daily_evidence) > 1
        for day, evidence in each.daily_evidence
    ]
    if not rows:
        return None
    bar = _within_view(results.promote_evidence)
    values = [0.5, 2 * bar, *(row["value"] for row in rows)]
    low, high = math.floor(math.log10(min(values))), math.ceil(math.log10(max(values)))
    step = 1 + (high - low) // 7
    axis = alt.Axis(values=[10.0**power for power in range(low, high + 1) if not power % step], format=",~g")
    y = alt.Y(
        "value:Q", title=None, scale=alt.Scale(type="log", domain=[min(values), max(values)], nice=False), axis=axis
    )
    lines = (
        chart_of(rows).mark_line(strokeWidth=2, strokeJoin="round").encode(time_axis(rows), y, coloured(rows, colours))
    )
    label = chart_of([{"value": bar}]).mark_text(text=f"promotion at {bar:g}", x=4, dy=-8, align="left", color=MUTED)
    chart = level("y", 1) + level("y", bar, dashed=True) + label.encode(y) + lines
    return Figure("Evidence over time (log scale)", chart, 320)


def _within_view(evidence: float) -> float:
    return min(_EVIDENCE_SHOWN, max(1 / _EVIDENCE_SHOWN, evidence))
