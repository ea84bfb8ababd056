"""Simulated events and their contracts. Each event is a reading that follows a random walk until its close."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from enum import StrEnum, auto
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise
from random import Random
from statistics import NormalDist

FIRST_DAY = datetime(2020, 1, 1, tzinfo=UTC)  # long enough ago to serve in real time too
LIVES_IN_DAYS = (1, 1, 2, 2, 2, 3, 3, 3, 4, 5, 6, 9, 14, 28)
STEPS = 24
_POLYMARKETS = ("polymarket", "polymarket-us")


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

    def __hash__(self) -> int:
        return self.number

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

    @cached_property
    def final_at(self) -> datetime:
        days = {Ending.DISPUTED: 3, Ending.NEVER: 36_500}.get(self.ending, 0)
        return self.settles_at + timedelta(days=days)

    @cached_property
    def contracts(self) -> tuple["Contract", ...]:
        return tuple(Contract(self, index) for index in range(len(self.ranges)))

    def step(self, now: datetime) -> int:
        return max(0, min(STEPS - 1, int(STEPS * ((now - self.opens_at) / (self.closes_at - self.opens_at)))))

    def step_at(self, step: int) -> datetime:
        return self.opens_at + (self.closes_at - self.opens_at) * step / STEPS

    def reading(self, now: datetime) -> int:
        """The provisional reading, which anyone can look up."""
        return round(_to_reading(self.walk[self.step(now)]))


@dataclass(frozen=True)
class Contract:
    """One market of an event, on whichever venues list the event."""

    event: Event
    index: int

    @cached_property
    def ticker(self) -> str:
        return f"{self.event.ticker}-{self.index}"

    @property
    def number(self) -> int:
        return self.event.number * 10 + self.index

    @cached_property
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

    @property
    def garbled(self) -> bool:
        """Whether a venue that is told to be malformed spoils it."""
        return self.number % 7 == 0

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


@lru_cache(8192)
def new_event(seed: int, day: int, index: int) -> Event:
    random = seeded(seed, "event", day, index)
    opens_at = FIRST_DAY + timedelta(days=day, hours=random.randrange(24))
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
        closes_at=opens_at + timedelta(days=random.choice(LIVES_IN_DAYS), hours=random.randrange(12)),
        ranges=ranges[shape],
        exclusive=shape == "brackets",
        ending=random.choices(list(Ending), (95, 2, 2, 1))[0],
        walk=tuple(accumulate((random.gauss(0, STEPS**-0.5) for _ in range(STEPS)), initial=0.0)),
        volume=round(random.lognormvariate(6.5, 1.5)),
    )


def seeded(seed: int, *key: object) -> Random:
    return Random(repr((seed, *key)))


def _to_reading(deviations: float) -> float:
    return 1000 + 100 * deviations


def topic_of_series(ticker: str) -> Topic | None:
    return next((topic for topic in _TOPICS if ticker.startswith(f"SIM{topic.code}")), None)
