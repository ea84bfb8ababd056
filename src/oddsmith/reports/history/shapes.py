"""The records of the cache. Each is of bounded size, and lists are read a page at a time."""

import math
from datetime import datetime
from decimal import Decimal
from itertools import groupby
from operator import itemgetter

from msgspec import Struct

from oddsmith.domain.money import ZERO
from oddsmith.ledger.views import View
from oddsmith.reports.results.accuracy import Bin
from oddsmith.reports.results.extract import Point, Trade, Trip
from oddsmith.reports.results.lineage import CodeLineage, Stint

FORMAT = 1  # raise it when a shape, or what is folded into one, changes
SPANS = {"week": 7 * 86400.0, "month": 30 * 86400.0, "all": math.inf}
ALL = "*"  # the heading under which every row of a list is filed
MID, MARK = "(mid)", "(mark)"  # a market's series, beside one for each playbook
_MOST_SAMPLES, _STRETCHES = 700, 160

Sample = tuple[float, ...]  # epoch seconds, then the values


class Cursor(Struct, frozen=True):
    entries: int = 0
    hash: str = ""
    at: datetime | None = None
    code: str = ""  # the key of the deployment that runs


class Nav(Struct, frozen=True):
    """What $1 had become by a point."""

    point: Point
    gross: float = 1.0
    net: float = 1.0
    peak: float = 1.0
    max_drawdown: float = 0.0
    paid: Decimal = ZERO  # of the model cost

    @property
    def drawdown(self) -> float:
        return 1 - self.net / self.peak

    @property
    def sample(self) -> Sample:
        return self.point.at.timestamp(), round(self.net, 6), round(self.drawdown, 5)


class Track(Struct, frozen=True):
    """Where a fund's replay left off."""

    navs: list[Nav] = []  # the last two, since a change within the minute replaces the last
    began: datetime | None = None  # at its first point
    replaceable: bool = False
    model_cost: Decimal = ZERO
    open_trips: dict[str, Trip] = {}
    control: str | None = None  # the era of the control fund that ran when this one began
    control_start: float = 1.0
    control_end: float = 1.0  # at this fund's last point
    closed: int = 0
    won: int = 0
    realised: Decimal = ZERO


class FillRow(Struct, frozen=True):
    fund: str
    fill: Trade


class TripRow(Struct, frozen=True):
    fund: str
    trip: Trip


class CycleTally(Struct):
    key: str
    kind: str
    started_at: datetime
    last_at: datetime
    outcome: str = "unfinished"
    forecasts: int = 0
    refusals: int = 0
    orders: int = 0
    fills: int = 0
    cost: Decimal = ZERO


class Adoption(Struct, frozen=True):
    since: datetime
    document: str
    funds: dict[str, Stint] = {}


class Calibration(Struct, frozen=True):
    """By tenths of the probability."""

    own: dict[int, Bin] = {}
    market: dict[int, Bin] = {}


CURSOR = View("history cursor", Cursor)
TRACKS = View("history tracks", Track)  # by fund
NAVS = View("history navs", list[Sample])  # by span and fund: NAV and drawdown, up to the last point but one
STANDINGS = View("history standings", list[Sample])  # by playbook: evidence, trust and budget, daily
CALIBRATIONS = View("history calibrations", Calibration)  # by playbook
PRICES = View("history prices", dict[str, list[Sample]])  # by market, then series
ADOPTIONS = View("history adoptions", Adoption)  # by version
TALLIES = View("history tallies", CycleTally)  # by cycle
# Lists, keyed by a heading and then a place in order
FILLS = View("history fills", FillRow)  # under the fund, and the market
TRIPS = View("history trips", TripRow)  # under the fund
CYCLE_KEYS = View("history cycles", str)  # under the kind
DEPLOYMENTS = View("history deployments", CodeLineage)
BILLS = View("history bills", dict[str, dict[str, Decimal]])  # a day's, by playbook and service


def filed(heading: str, place: int | str) -> str:
    return f"{heading} {place:012}" if isinstance(place, int) else f"{heading} {place}"


def thinned(samples: list[Sample]) -> list[Sample]:
    """Few enough to draw. Stretches of time double as history grows, and each keeps its extremes and its end."""
    if len(samples) <= _MOST_SAMPLES:
        return samples
    samples = sorted(samples, key=itemgetter(0))  # a clock may have been set back
    width = 2 ** math.ceil(math.log2(max(1.0, samples[-1][0] - samples[0][0]) / _STRETCHES))
    kept = {0}
    for _, group in groupby(range(len(samples)), lambda place: samples[place][0] // width):
        places = list(group)
        by_value = sorted(places, key=lambda place: samples[place][1])
        kept |= {places[-1], by_value[0], by_value[-1], max(places, key=lambda place: samples[place][-1])}
    return [samples[place] for place in sorted(kept)]


def within(samples: list[Sample], start: float) -> list[Sample]:
    """From the last value known at `start`."""
    earlier = [each for each in samples if each[0] <= start]
    return [*((start, *each[1:]) for each in earlier[-1:]), *(each for each in samples if each[0] > start)]
