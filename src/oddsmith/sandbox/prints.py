"""Other people's trades in the simulated world: like the rest of it, a pure function of the seed and the time.

Most takers know nothing, and trade at the touch or a little through it. When the walk takes a step, one who knows of
it first sweeps every bid that the new book leaves too high. A maker earns from the many and loses to the one.
"""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from random import Random
from uuid import UUID

from oddsmith.domain.books import Level, Print, Side
from oddsmith.domain.money import CENT, ONE
from oddsmith.sandbox.events import Contract, seeded
from oddsmith.sandbox.world import World

_HOUR = 3600
_MOST_AN_HOUR = 24


def prints(world: World, contract: Contract, venue: str, start: datetime, end: datetime) -> list[Print]:
    """Those from `start` to `end`, both included, oldest first."""
    event = contract.event
    start, end = max(start, event.opens_at), min(end, event.closes_at - timedelta(microseconds=1))
    hours = range(int(start.timestamp()) // _HOUR, int(end.timestamp()) // _HOUR + 1)
    return [each for hour in hours for each in _of_hour(world, contract, venue, hour) if start <= each.at <= end]


@lru_cache(maxsize=4096)
def _of_hour(world: World, contract: Contract, venue: str, hour: int) -> list[Print]:
    random, start = seeded(world.seed, "prints", contract.number, venue, hour), _moment(hour * _HOUR)
    moments = (_moment(hour * _HOUR + random.randrange(_HOUR)) for _ in range(random.randint(0, _MOST_AN_HOUR)))
    hits = [hit for at in moments for hit in _uninformed(world, contract, venue, at, random)]
    event, end = contract.event, start + timedelta(hours=1)
    for at in map(event.step_at, range(max(1, event.step(start)), event.step(end) + 1)):
        hits += _informed(world, contract, venue, at, random) if start <= at < end else ()
    return [
        Print(str(UUID(int=random.getrandbits(128), version=4)), at, side.of(bid.price), bid.contracts, side.other)
        for at, side, bid in sorted(hits, key=lambda hit: hit[0])
    ]


def _uninformed(
    world: World, contract: Contract, venue: str, at: datetime, random: Random
) -> Iterator[tuple[datetime, Side, Level]]:
    side, left = random.choice(list(Side)), round(random.lognormvariate(8, 1.3)) * CENT
    for bid in _bids(world, contract, venue, at)[side]:
        if left > 0:
            yield at, side, Level(bid.price, min(left, bid.contracts))
        left -= bid.contracts


def _informed(
    world: World, contract: Contract, venue: str, at: datetime, random: Random
) -> Iterator[tuple[datetime, Side, Level]]:
    before, after = (_bids(world, contract, venue, at + timedelta(seconds=seconds)) for seconds in (-1, 1))
    for side in Side:
        if before[side] and after[side.other]:
            price = before[side][0].price
            while price >= ONE - after[side.other][0].price:
                yield at, side, Level(price, round(random.lognormvariate(9.6, 0.6)) * CENT)
                price -= CENT


def _bids(world: World, contract: Contract, venue: str, at: datetime) -> dict[Side, list[Level]]:
    return dict(zip(Side, world.book(contract, venue, at), strict=True))


def _moment(seconds: int) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
