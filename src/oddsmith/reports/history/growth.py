"""Each fund's growth beside the control's, from the cache."""

from datetime import datetime

from msgspec import Struct

from oddsmith.ledger.views import FUNDS, SHADOW
from oddsmith.reports.history.folding import is_control
from oddsmith.reports.history.shapes import NAVS, SPANS, TRACKS, Sample, Track, within
from oddsmith.reports.history.store import HistoryReading


class GrowthSoFar(Struct, frozen=True):
    """Time-weighted, and net of fees and model cost."""

    net_return: float
    drawdown: float
    max_drawdown: float
    control_return: float | None  # over the same period
    track: Track


def growths(past: HistoryReading) -> dict[str, GrowthSoFar]:
    """Of every era and shadow that has had a value."""
    tracks, funds, found = past.live(TRACKS), past.live(FUNDS), {}
    for fund, track in tracks.items():
        if track.navs:
            last, control = track.navs[-1], None
            if track.control and not is_control(fund) and track.control_start > 0:
                ended = funds[fund].retired_at or fund.endswith(SHADOW)
                control = (track.control_end if ended else tracks[track.control].navs[-1].net) / track.control_start - 1
            found[fund] = GrowthSoFar(last.net - 1, last.drawdown, last.max_drawdown, control, track)
    return found


def nav_series(past: HistoryReading, fund: str, span: str, now: datetime) -> list[Sample]:
    """NAV, from 1 at the start of the span, and drawdown. An open fund has stood still since its last change."""
    last, start = past.get(TRACKS, fund).navs[-1].sample, now.timestamp() - SPANS[span]
    samples = [*(past.find(NAVS, f"{span} {fund}") or ()), last]
    if not (past.get(FUNDS, fund).retired_at or fund.endswith(SHADOW)):
        samples.append((max(last[0], now.timestamp()), *last[1:]))
    samples = within(samples, start)
    if len(samples) < 2 or (base := samples[0][1]) <= 0:
        return []
    return samples if base == 1 else [(at, nav / base, drawdown) for at, nav, drawdown in samples]
