"""The simulated world: a pure function of a seed and the time, so it needs no stored state.

Prices know each event's walk so far. A skilled forecaster also gets a noisy glimpse of the rest; one with no skill is
just as confident about pure noise.
"""

import math
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Literal

from oddsmith.domain.books import Level
from oddsmith.domain.money import CENT
from oddsmith.sandbox.events import FIRST_DAY, LIVES_IN_DAYS, STEPS, Contract, Event, new_event, seeded

Skill = Literal["none", "modest", "strong"]

START = datetime(2030, 1, 1, 12, tzinfo=UTC)
EVENTS_A_DAY = 22
END_OF_TIME = datetime.max.replace(tzinfo=UTC)
# How well its glimpse really correlates with the rest of the walk, and how well it believes that it does.
_SKILLS: dict[Skill, tuple[float, float]] = {"none": (0.0, 0.65), "modest": (0.3, 0.3), "strong": (0.5, 0.5)}
_LONGSHOT_BIAS = 1.1  # prices lean toward the middle, as real ones do


class World:
    def __init__(self, seed: int) -> None:
        self.seed = seed
        self._day = lru_cache(128)(self._events_of_day)
        self._unclosed = lru_cache(4)(self._unclosed_on)
        self._named = lru_cache(4096)(self._contract_named)
        self._book = lru_cache(4096)(self._book_at_step)

    def events(self, now: datetime, venue: str | None = None) -> list[Event]:
        """The events open now."""
        events = (event for event in self._unclosed((now - FIRST_DAY).days) if event.opens_at <= now < event.closes_at)
        return [event for event in events if venue is None or venue in event.venues]

    def recent(self, now: datetime, venue: str | None = None) -> list[Event]:
        """The events that opened in the last month or so, closed or not."""
        opened = (event for event in self._month_to((now - FIRST_DAY).days) if event.opens_at <= now)
        return [event for event in opened if venue is None or venue in event.venues]

    def event(self, number: str, now: datetime) -> Event | None:
        if not (number.isdecimal() and len(number) < 8):
            return None
        day, index = divmod(int(number), 100)
        events = self._day(day)
        return events[index] if index < len(events) and events[index].opens_at <= now else None

    def contract(self, market: str, now: datetime) -> Contract | None:
        """The contract behind `kalshi:TICKER`, `polymarket:NUMBER`, `polymarket-us:SLUG` or `jupiter:POLY-NUMBER`."""
        found = self._named(market)
        return found if found and found.event.opens_at <= now else None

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
        left = math.sqrt(1 - step / STEPS)
        noise = seeded(self.seed, "opinion", event.number, skill, step).gauss()
        glimpse = real * (event.walk[-1] - event.walk[step]) / left + math.sqrt(1 - real**2) * noise
        chance = contract.chance(event.walk[step] + left * believed * glimpse, left * math.sqrt(1 - believed**2))
        return min(0.99, max(0.01, chance))

    def _contract_named(self, market: str) -> Contract | None:
        market = market.replace("jupiter:POLY-", "polymarket:")
        venue, _, name = market.partition(":")
        number = name[:-1] if venue == "polymarket" else "".join(name.split("-")[1 if venue == "kalshi" else 3 :][:1])
        event = self.event(number, END_OF_TIME)
        listed = event.contracts if event and venue in event.venues else ()
        return next((contract for contract in listed if contract.market(venue) == market), None)

    def _month_to(self, today: int) -> list[Event]:
        days = range(max(0, today - max(LIVES_IN_DAYS) - 1), today + 1)
        return [event for day in days for event in self._day(day)]

    def _unclosed_on(self, today: int) -> list[Event]:
        dawn = FIRST_DAY + timedelta(days=today)
        return [event for event in self._month_to(today) if dawn < event.closes_at]

    def _events_of_day(self, day: int) -> list[Event]:
        return [new_event(self.seed, day, index) for index in range(EVENTS_A_DAY)]

    def _book_at_step(self, number: int, index: int, venue: str, step: int) -> tuple[list[Level], list[Level]]:
        event = self._day(number // 100)[number % 100]
        random = seeded(self.seed, "book", number, index, venue, step)
        chances = [each.chance(event.walk[step], math.sqrt(1 - step / STEPS)) for each in event.contracts]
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
