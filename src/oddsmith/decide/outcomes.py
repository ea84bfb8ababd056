"""How markets can come out together.

Risk groups are independent. Within one, a single draw from 0 to 1 settles every market: a contract wins when the draw
falls in its span. Exclusive outcomes have spans side by side, and the rungs of a ladder have nested ones. Where the
venue does not declare how all of a group's markets are tied, the bets' own spans are nested, so that they lose
together as often as their chances allow. No other dependence has a lower expected log wealth.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import accumulate

from oddsmith.decide.situation import Situation
from oddsmith.domain.books import Side
from oddsmith.domain.money import ONE, ZERO, total

Chances = Mapping[str, Decimal]  # of YES, by market
Tie = tuple[str, str | None]  # an event, and its ladder or None for exclusive outcomes


@dataclass(frozen=True)
class Payoff:
    """One contract pays `amount` when its risk group's draw is in [start, end), or, if `outside`, when it is not."""

    group: str
    start: float
    end: float
    outside: bool = False
    amount: float = 1.0


class Outcomes:
    """Coherent chances for the markets that are forecast or held. Neutral chances make room for beliefs."""

    def __init__(self, situation: Situation, beliefs: Chances, neutral: Chances) -> None:
        self._situation = situation
        self._own = {**neutral, **beliefs}
        self._coherent = dict(self._own)
        self._starts: dict[str, Decimal] = {}
        for markets in _shared(self._tie, sorted(self._own)):
            if (tie := self._tie(markets[0])) is None:
                continue
            if tie[1] is None:
                chances = _exclusive(markets, self._own, beliefs)
                self._starts.update(zip(chances, accumulate(chances.values(), initial=ZERO), strict=False))
            else:
                chances = _ladder(sorted(markets, key=self._rung), self._own, beliefs)
            self._coherent |= chances

    def chance(self, market: str, side: Side) -> Decimal:
        """Reconciling may lower the belief in a side, and never raises it."""
        return min(side.of(self._own[market]), side.of(self._coherent[market]))

    def declared(self, markets: Iterable[str]) -> set[str]:
        """Those of the markets at stake that share a risk group only with others that the venue ties them to."""
        groups = _shared(self._situation.groups.__getitem__, list(set(markets)))
        return {
            market for group in groups if len(set(map(self._tie, group))) == 1 for market in group if self._tie(market)
        }

    def payoff(self, market: str, side: Side, declared: bool) -> Payoff:
        group, chance = self._situation.groups[market], self.chance(market, side)
        if not declared:
            return Payoff(group, 0.0, float(chance))
        start, coherent = self._starts.get(market, ZERO), self._coherent[market]
        # Where reconciling made a side likelier than its own belief, it pays that much less.
        amount = chance / side.of(coherent) if chance else ZERO
        return Payoff(group, float(start), float(start + coherent), side is Side.NO, float(amount))

    def _tie(self, market: str) -> Tie | None:
        if (prospect := self._situation.prospects.get(market)) is None:
            return None
        read = prospect.market
        ladder = None if read.rung is None else read.ladder
        # A market cannot be both, so a venue that says so has declared nothing.
        return (read.event, ladder) if read.exclusive == (ladder is None) else None

    def _rung(self, market: str) -> tuple[float, Decimal]:
        return self._situation.prospects[market].market.rung or 0.0, -self._own[market]


def _exclusive(markets: Sequence[str], own: Chances, beliefs: Chances) -> dict[str, Decimal]:
    """Scale the beliefs down until they add to at most 1, and then the neutral chances into what is left."""
    chances, left = dict[str, Decimal](), ONE
    for some in ([each for each in markets if each in beliefs], [each for each in markets if each not in beliefs]):
        whole = total(own[market] for market in some)
        chances |= {market: own[market] * left / whole if whole > left else own[market] for market in some}
        left = max(ZERO, left - whole)
    return chances


def _ladder(rungs: Sequence[str], own: Chances, beliefs: Chances) -> dict[str, Decimal]:
    """Beliefs that are out of order meet halfway. Neutral chances then fit between them. The lowest rung is first."""
    believed = [market for market in rungs if market in beliefs]
    lows = accumulate((own[market] for market in believed), min)
    highs = reversed(list(accumulate((own[market] for market in reversed(believed)), max)))
    met = {market: (low + high) / 2 for market, low, high in zip(believed, lows, highs, strict=True)}
    floors = reversed(list(accumulate((met.get(market, ZERO) for market in reversed(rungs)), max)))
    raised = (met.get(market, max(own[market], floor)) for market, floor in zip(rungs, floors, strict=True))
    return dict(zip(rungs, accumulate(raised, min), strict=True))


def _shared(key: Callable[[str], Hashable], markets: Sequence[str]) -> list[list[str]]:
    """The markets that have the same key as another, by key."""
    if len(markets) < 2:
        return []
    found = defaultdict(list)
    for market in markets:
        found[key(market)].append(market)
    return [some for some in found.values() if len(some) > 1]
