"""Paying for bets out of the caps, in Decimal: each minimum that fits, and then the fastest return first."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from decimal import Decimal

from msgspec import Struct

from oddsmith.decide.caps import Cap, Caps, Draw
from oddsmith.decide.wishes import Wish
from oddsmith.domain.money import total
from oddsmith.domain.refusals import Refusal

Sizes = Mapping[str, int]  # contracts, by market


class Bet(Struct, frozen=True):
    """A wish in the queue for money."""

    market: str
    wish: Wish
    draw: Draw
    most: int  # that it could have if nothing else drew on its caps


class Funding:
    """One attempt to pay for a queue of bets, fastest first."""

    def __init__(self, queue: Sequence[Bet], caps: Caps) -> None:
        self.queue = queue
        self.caps = caps.trial()
        self.sizes: dict[str, int] = {}
        self.refusals: dict[str, Refusal] = {}
        self.short: set[Cap] = set()  # those that cut a bet down

    def fund(self, wanted: Sizes) -> "Funding":
        for bet in self.queue:
            market, fewest = bet.market, bet.wish.fewest
            if market in self.sizes or wanted.get(market, 0) < fewest:
                continue
            if refusal := self.caps.spend(market, bet.draw, bet.wish.budget(fewest)):
                self.refusals[market] = refusal
                self.short.add(self.caps.room(bet.draw)[1])
            else:
                self.sizes[market] = fewest
        for bet in self.queue:
            if 0 < self.sizes.get(bet.market, 0) < wanted.get(bet.market, 0):
                self._top_up(bet, wanted[bet.market])
        return self

    def covers(self, wanted: Sizes) -> bool:
        """Pay for each bet whole, and say whether every cap allowed it."""
        for bet in self.queue:
            if contracts := wanted[bet.market]:
                if self.caps.spend(bet.market, bet.draw, bet.wish.budget(contracts)):
                    return False
                self.sizes[bet.market] = contracts
        return True

    def rations(self) -> list[tuple[Cap, list[Bet], Decimal]]:
        """How much of each short cap went to the bets that settle in each number of days."""
        pools = defaultdict(list)
        for bet in self.queue:
            for cap in filter(self.short.__contains__, bet.draw):
                pools[cap, int(bet.wish.years * 365 + Decimal("0.5"))].append(bet)
        return [
            (cap, bets, total(bet.draw[cap] * bet.wish.budget(self.sizes.get(bet.market, 0)) for bet in bets))
            for (cap, _), bets in pools.items()
        ]

    def _top_up(self, bet: Bet, contracts: int) -> None:
        paid, budget = bet.wish.budget(self.sizes[bet.market]), bet.wish.budget(contracts)
        room, cap = self.caps.room(bet.draw)
        if budget > paid + room:
            self.short.add(cap)
            contracts = bet.wish.contracts_for(paid + room)
            budget = bet.wish.budget(contracts)
        self.caps.take(bet.draw, budget - paid)
        self.sizes[bet.market] = contracts
