"""The simulated world: a pure function of a seed and the time, so it needs no stored state.

Each event is a reading that follows a random walk until its close. Prices know the walk so far. A skilled forecaster
also gets a noisy glimpse of the rest; one with no skill is just as confident about pure noise.
"""

import math
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from enum import StrEnum, auto
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise
from random import Random
from statistics import NormalDist
from typing import Literal

from oddsmith.domain.books import Level
from oddsmith.domain.money import CENT

Skill = Literal["none", "modest", "strong"]

START = datetime(2030, 1, 1, 12, tzinfo=UTC)
EVENTS_A_DAY = 22
_FIRST_DAY = datetime(2020, 1, 1, tzinfo=UTC)  # long enough ago to serve in real time too
_LIVES_IN_DAYS = (1, 1, 2, 2, 2, 3, 3, 3, 4, 5, 6, 9, 14, 28)
_STEPS = 24
_POLYMARKETS = ("polymarket", "polymarket-us")
# How well its glimpse really correlates with the rest of the walk, and how well it believes that it does.
_SKILLS: dict[Skill, tuple[float, float]] = {"none": (0.0, 0.65), "modest": (0.3, 0.3), "strong": (0.5, 0.5)}
_LONGSHOT_BIAS = 1.1  # prices lean toward the middle, as real ones do


@dataclass(frozen=True)
class Topic:
    code: str
    category: str
    reading: str


_TOPICS = (
    Topic("RAIN", "Climate and Weather", "rainfall index"),
    Topic("HEAT", "Climate and Weather", "heat index"),
    Topic("JOBS", "Economics", "hiring index"),
    Topic("RENT", "Economics", "rent index"),
    Topic("PORT", "Economics", "port traffic index"),
    Topic("POLL", "Politics", "council approval index"),
    Topic("FILM", "Entertainment", "cinema attendance index"),
    Topic("GRID", "Science and Technology", "solar output index"),
    Topic("COIN", "Crypto", "token price"),
    Topic("GAME", "Sports", "derby points total"),
)
_PLACES = tuple(
    start + end
    for start in ("Alder", "Birch", "Cedar", "Dun", "Elm", "Fern", "Glen", "Hazel", "Ivy", "Lark", "Moss", "Oak")
    for end in ("bury", "ford", "holm", "mouth", "stead", "wick")
)


class Ending(StrEnum):
    ORDINARY = auto()
    SPLIT = auto()  # called off: every contract gets an equal share
    DISPUTED = auto()  # final only three days later
    NEVER = auto()  # closes without a result


@dataclass(frozen=True)
class Event:
    number: int
    topic: Topic
    place: str
    venues: tuple[str, ...]
    opens_at: datetime
    closes_at: datetime
    ranges: tuple[tuple[int | None, int | None], ...]  # each contract pays on a reading above one and up to the other
    exclusive: bool
    ending: Ending
    walk: tuple[float, ...]  # in standard deviations, from 0 at the open
    volume: float

    @cached_property
    def series(self) -> str:
        return f"SIM{self.topic.code}{self.place.upper()}"

    @cached_property
    def ticker(self) -> str:
        return f"{self.series}-{self.number}"

    @cached_property
    def slug(self) -> str:
        return f"sim{self.topic.code}-{self.place}-{self.number}-{self.closes_at.date()}".lower()

    @cached_property
    def subject(self) -> str:
        return f"{self.place} {self.topic.reading}"

    @cached_property
    def title(self) -> str:
        return f"{self.subject} on {self.closes_at:%b} {self.closes_at.day}, {self.closes_at.year}"

    @property
    def settles_at(self) -> datetime:
        return self.closes_at + timedelta(hours=1)

    @property
    def final_at(self) -> datetime:
        days = {Ending.DISPUTED: 3, Ending.NEVER: 36_500}.get(self.ending, 0)
        return self.settles_at + timedelta(days=days)

    @property
    def contracts(self) -> list["Contract"]:
        return [Contract(self, index) for index in range(len(self.ranges))]

    def step(self, now: datetime) -> int:
        return max(0, min(_STEPS - 1, int(_STEPS * ((now - self.opens_at) / (self.closes_at - self.opens_at)))))

    def step_at(self, step: int) -> datetime:
        return self.opens_at + (self.closes_at - self.opens_at) * step / _STEPS

    def reading(self, now: datetime) -> int:
        """The provisional reading, which anyone can look up."""
        return round(_to_reading(self.walk[self.step(now)]))


@dataclass(frozen=True)
class Contract:
    """One market of an event, on whichever venues list the event."""

    event: Event
    index: int

    @property
    def ticker(self) -> str:
        return f"{self.event.ticker}-{self.index}"

    @property
    def number(self) -> int:
        return self.event.number * 10 + self.index

    @property
    def slug(self) -> str:
        return f"simc-{self.event.slug}-{self.label.replace(' ', '')}"

    @property
    def range(self) -> tuple[int | None, int | None]:
        return self.event.ranges[self.index]

    @property
    def label(self) -> str:
        above, up_to = self.range
        if above is None:
            return f"at most {up_to}"
        return f"above {above}" if up_to is None else f"{above + 1} to {up_to}"

    @property
    def rules(self) -> str:
        return (
            f"If the final {self.event.title} published by the Simulated Statistics Office is {self.label}, "
            "then the market resolves to Yes. Provisional readings do not count. This market is simulated."
        )

    def market(self, venue: str) -> str:
        if venue == "jupiter":
            return f"jupiter:POLY-{self.number}"
        name = self.ticker if venue == "kalshi" else self.number if venue == "polymarket" else self.slug
        return f"{venue}:{name}"

    def payout(self, now: datetime) -> Decimal | None:
        if now < self.event.final_at:
            return None
        if self.event.ending is Ending.SPLIT:
            return Decimal("0.25") if self.event.exclusive else Decimal("0.5")
        return Decimal(round(self.chance(self.event.walk[-1], 1e-9)))

    def chance(self, mean: float, deviation: float) -> float:
        above, up_to = self.range
        final = NormalDist(_to_reading(mean), 100 * deviation)
        return (1 if up_to is None else final.cdf(up_to + 0.5)) - (0 if above is None else final.cdf(above + 0.5))


class World:
    def __init__(self, seed: int) -> None:
        self.seed = seed
        self._day = lru_cache(128)(self._events_of_day)
        self._book = lru_cache(4096)(self._book_at_step)

    def events(self, now: datetime, venue: str | None = None) -> list[Event]:
        """The events open now."""
        return [event for event in self.recent(now, venue) if now < event.closes_at]

    def recent(self, now: datetime, venue: str | None = None) -> list[Event]:
        """The events that opened in the last month or so, closed or not."""
        today = (now - _FIRST_DAY).days
        days = range(max(0, today - max(_LIVES_IN_DAYS) - 1), today + 1)
        opened = (event for day in days for event in self._day(day) if event.opens_at <= now)
        return [event for event in opened if venue is None or venue in event.venues]

    def event(self, number: str, now: datetime) -> Event | None:
        if not (number.isdecimal() and len(number) < 8):
            return None
        day, index = divmod(int(number), 100)
        events = self._day(day)
        return events[index] if index < len(events) and events[index].opens_at <= now else None

    def contract(self, market: str, now: datetime) -> Contract | None:
        """The contract behind `kalshi:TICKER`, `polymarket:NUMBER`, `polymarket-us:SLUG` or `jupiter:POLY-NUMBER`."""
        market = market.replace("jupiter:POLY-", "polymarket:")
        venue, _, name = market.partition(":")
        number = name[:-1] if venue == "polymarket" else "".join(name.split("-")[1 if venue == "kalshi" else 3 :][:1])
        event = self.event(number, now)
        listed = event.contracts if event and venue in event.venues else []
        return next((contract for contract in listed if contract.market(venue) == market), None)

    def book(self, contract: Contract, venue: str, now: datetime) -> tuple[list[Level], list[Level]]:
        """YES bids and NO bids, best first."""
        if now >= contract.event.closes_at:
            return [], []
        return self._book(contract.event.number, contract.index, venue, contract.event.step(now))

    def times(self, contract: Contract, start: int, end: int, period: int, now: datetime) -> range:
        """The ends of the periods, in epoch seconds, for which it has a history."""
        first = max(start, int(contract.event.opens_at.timestamp()))
        last = min(end, int(now.timestamp()), int(contract.event.closes_at.timestamp()) - 1)
        return range(first + -first % period, last + 1, period)

    def opinion(self, contract: Contract, skill: Skill, now: datetime) -> float:
        """What a forecaster of this skill believes."""
        event, step = contract.event, contract.event.step(now)
        real, believed = _SKILLS[skill]
        left = math.sqrt(1 - step / _STEPS)
        noise = self._random("opinion", event.number, skill, step).gauss()
        glimpse = real * (event.walk[-1] - event.walk[step]) / left + math.sqrt(1 - real**2) * noise
        chance = contract.chance(event.walk[step] + left * believed * glimpse, left * math.sqrt(1 - believed**2))
        return min(0.99, max(0.01, chance))

    def _random(self, *key: object) -> Random:
        return Random(repr((self.seed, *key)))

    def _events_of_day(self, day: int) -> list[Event]:
        return [self._new_event(day, index) for index in range(EVENTS_A_DAY)]

    def _new_event(self, day: int, index: int) -> Event:
        random = self._random("event", day, index)
        opens_at = _FIRST_DAY + timedelta(days=day, hours=random.randrange(24))
        centre = 1000 + 10 * random.randint(-6, 6)
        cuts = (centre - 70, centre, centre + 70)
        shape = random.choices(("single", "ladder", "brackets"), (6, 2, 2))[0]
        ranges: dict[str, tuple[tuple[int | None, int | None], ...]] = {
            "single": ((centre, None),),
            "ladder": tuple((cut, None) for cut in cuts),
            "brackets": tuple(pairwise((None, *cuts, None))),
        }
        return Event(
            number=day * 100 + index,
            topic=random.choice(_TOPICS),
            place=random.choice(_PLACES),
            venues=random.choices((("kalshi",), _POLYMARKETS, ("kalshi", *_POLYMARKETS)), (5, 3, 2))[0],
            opens_at=opens_at,
            closes_at=opens_at + timedelta(days=random.choice(_LIVES_IN_DAYS), hours=random.randrange(12)),
            ranges=ranges[shape],
            exclusive=shape == "brackets",
            ending=random.choices(list(Ending), (95, 2, 2, 1))[0],
            walk=tuple(accumulate((random.gauss(0, _STEPS**-0.5) for _ in range(_STEPS)), initial=0.0)),
            volume=round(random.lognormvariate(6.5, 1.5)),
        )

    def _book_at_step(self, number: int, index: int, venue: str, step: int) -> tuple[list[Level], list[Level]]:
        event = self._day(number // 100)[number % 100]
        random = self._random("book", number, index, venue, step)
        chances = [each.chance(event.walk[step], math.sqrt(1 - step / _STEPS)) for each in event.contracts]
        weights = [chance ** (1 / _LONGSHOT_BIAS) for chance in chances]
        against = sum(weights) - weights[index] if event.exclusive else (1 - chances[index]) ** (1 / _LONGSHOT_BIAS)
        # Now and then a quote is far off, which makes baskets and contradictory ladders.
        weight = weights[index] * math.exp(random.gauss(0, 0.6 if random.random() < 0.02 else 0.04))
        fair = 100 * weight / (weight + against)
        spread = random.choices((1, 2, 3, 5, 14), (30, 35, 20, 8, 7))[0]
        bid = round(fair - spread / 2)

        def levels(best: int) -> list[Level]:
            cents = (cent for cent in range(best, best - 4, -1) if 0 < cent < 100)
            return [Level(cent * CENT, round(random.lognormvariate(9.6, 0.6)) * CENT) for cent in cents]

        return levels(bid), levels(100 - bid - spread)


def _to_reading(deviations: float) -> float:
    return 1000 + 100 * deviations


def topic_of_series(ticker: str) -> Topic | None:
    return next((topic for topic in _TOPICS if ticker.startswith(f"SIM{topic.code}")), None)
