"""A fund's replay, taken up where it left off, and what each stretch of it adds to the cache."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from decimal import Decimal

from msgspec.structs import replace

from oddsmith.domain.money import total
from oddsmith.ledger.records import Records
from oddsmith.reports.history.shapes import (
    ALL,
    FILLS,
    NAVS,
    SPANS,
    TRACKS,
    TRIPS,
    FillRow,
    Nav,
    Track,
    TripRow,
    filed,
    thinned,
    within,
)
from oddsmith.reports.results.extract import Point, Trade, Trip
from oddsmith.reports.results.fund_replay import FundReplay, Progress
from oddsmith.reports.results.growth import nav_curves
from oddsmith.reports.results.lineage import Stint
from oddsmith.reports.results.trading import profit_of

_SAME_START = timedelta(days=1)


class Stretch:
    """One fund, over some consecutive entries. Make it before the first of them is folded."""

    def __init__(self, records: Records, fund: str, track: Track) -> None:
        self.fund, self._records, self._track = fund, records, track
        self.replay, points = FundReplay(records, fund, None), [each.point for each in track.navs]
        self.replay.resume(Progress(points, track.replaceable, track.model_cost, track.open_trips))

    @property
    def fills(self) -> list[Trade]:
        return self.replay.progress().fills

    def navs(self) -> list[Nav]:
        """From the first of the two that it began with."""
        points = self.replay.progress().points
        navs = self._track.navs[:1] or [Nav(each) for each in points[:1]]
        for point in points[1:]:
            navs.append(_stepped(navs[-1], point))
        return navs

    def save(self, entry: int) -> Stint | None:
        """What the stretch came to, once the fund has a value."""
        navs, reached, track = self.navs(), self.replay.progress(), self._track
        self._file(reached.closed_trips, entry)
        gains = list(map(profit_of, reached.closed_trips))
        track = replace(
            track,
            navs=navs[-2:],
            began=track.began or next((each.point.at for each in navs), None),
            replaceable=reached.replaceable,
            model_cost=reached.model_cost,
            open_trips=reached.open_trips,
            closed=track.closed + len(gains),
            won=track.won + sum(gain > 0 for gain in gains),
            realised=track.realised + total(gains),
        )
        self._records.put(TRACKS, self.fund, track)
        self._extend(navs[max(0, len(self._track.navs) - 1) : -1])
        if not navs:
            return None
        first, last = (self._track.navs or navs[:1])[-1], navs[-1]
        growth, fees = last.net / first.net - 1 if first.net > 0 else None, total(each.fee for each in self.fills)
        return Stint(self.fund, first.net, last.net, growth, len(self.fills), fees, _profit(last) - _profit(first))

    def _file(self, closed: Sequence[Trip], entry: int) -> None:
        for fill in self.fills:
            for heading in (ALL, self.fund, fill.market):
                self._records.put(FILLS, filed(heading, fill.entry), FillRow(self.fund, fill))
        for number, trip in enumerate(closed):
            place = f"{trip.closed_at:%Y%m%d%H%M%S%f}-{entry}-{number}-{self.fund}"
            for heading in (ALL, self.fund):
                self._records.put(TRIPS, filed(heading, place), TripRow(self.fund, trip))

    def _extend(self, navs: Sequence[Nav]) -> None:
        new = [each.sample for each in navs]
        for span, seconds in SPANS.items() if new else ():
            samples = (self._records.find(NAVS, f"{span} {self.fund}") or []) + new
            self._records.put(NAVS, f"{span} {self.fund}", thinned(within(samples, new[-1][0] - seconds)))


def compare(records: Records, control: str, navs: Sequence[Nav]) -> None:
    """Note the control's NAV at each fund's first and last points. `navs` may revise the last stretch's end."""
    since = navs[0].point.at
    for fund, track in records.live(TRACKS).items():
        if not track.began or track.control not in (None, control):
            continue
        known, end = track, track.navs[-1].point.at
        if track.began >= since or (track.control is None and since - track.began < _SAME_START):
            track = replace(track, control=control, control_start=_value_at(navs, track.began))
        if end >= since:
            track = replace(track, control_end=_value_at(navs, end))
        if track is not known:
            records.put(TRACKS, fund, track)


def joined(earlier: Stint | None, later: Stint) -> Stint:
    if earlier is None:
        return later
    first, second = earlier.net_return, later.net_return
    return replace(
        earlier,
        nav_end=later.nav_end,
        net_return=None if first is None or second is None else (1 + first) * (1 + second) - 1,
        fills=earlier.fills + later.fills,
        fees=earlier.fees + later.fees,
        profit=earlier.profit + later.profit,
    )


def _stepped(nav: Nav, point: Point) -> Nav:
    """`nav_curves` starts from 1, and both of its curves scale with the NAV that they start from."""
    unpaid = replace(point, model_cost=point.model_cost - nav.paid)
    gross, net = (curve.values[-1] for curve in nav_curves([nav.point, unpaid]))
    value = nav.net + nav.gross * (net - 1)
    peak, paid = max(nav.peak, value), point.model_cost if nav.point.equity > 0 else nav.paid
    return Nav(point, nav.gross * gross, value, peak, max(nav.max_drawdown, 1 - value / peak), paid)


def _value_at(navs: Sequence[Nav], at: datetime) -> float:
    return next((each for each in reversed(navs) if each.point.at <= at), navs[0]).net


def _profit(nav: Nav) -> Decimal:
    return nav.point.equity - nav.point.capital
