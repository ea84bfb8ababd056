"""Joint Kelly: a queue of bets and the fund's holdings, put to the optimiser. Importing this imports scipy."""

from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal

from oddsmith.decide.caps import KELLY, Cap, Caps
from oddsmith.decide.funding import Bet, Funding, Sizes
from oddsmith.decide.growth import Growth, Limit, Offer
from oddsmith.decide.outcomes import Payoff
from oddsmith.domain.books import walk

_NEARLY = 1e-6  # of a contract, so that a float's last digit does not round a full level down


class Joint:
    def __init__(
        self, queue: Sequence[Bet], payoffs: Sequence[Payoff], holdings: Sequence[tuple[Payoff, float]], caps: Caps
    ) -> None:
        self._queue, self._payoffs, self._caps = queue, payoffs, caps
        self._index = {bet.market: index for index, bet in enumerate(queue)}
        offers = [Offer(payoff, _levels(bet)) for bet, payoff in zip(queue, payoffs, strict=True)]
        self._growth = Growth(offers, holdings, float(caps.left(KELLY) or 0), float(queue[0].wish.bankroll))

    def wanted(self) -> Sizes:
        """The best sizes if no bet had to share a cap with another."""
        # Of bets that are equally good, the search stays with the one that it starts on: the fastest of its group.
        first = {payoff.group: bet for bet, payoff in reversed(list(zip(self._queue, self._payoffs, strict=True)))}
        start = [
            bet.wish.alone / len(first) if first[payoff.group] is bet else 0
            for bet, payoff in zip(self._queue, self._payoffs, strict=True)
        ]
        return self._best([self._limit(KELLY, self._queue, self._caps.left(KELLY))], [0] * len(start), start)

    def within(self, rationed: Funding) -> Sizes:
        """The best sizes under every cap, keeping each funded minimum and each settlement day's ration."""
        drawing = defaultdict(list)
        for bet in self._queue:
            for cap in bet.draw:
                drawing[cap].append(bet)
        limits = [self._limit(*ration) for ration in rationed.rations()]
        for cap, bets in drawing.items():
            if len(bets) > 1 and cap not in rationed.short and (left := self._caps.left(cap)) is not None:
                limits.append(self._limit(cap, bets, left))
        least = [bet.wish.fewest if bet.market in rationed.sizes else 0 for bet in self._queue]
        return self._best(limits, least, [rationed.sizes.get(bet.market, 0) for bet in self._queue])

    def _limit(self, cap: Cap, bets: Sequence[Bet], dollars: Decimal | None) -> Limit:
        return Limit({self._index[bet.market]: float(bet.draw[cap]) for bet in bets}, float(dollars or 0))

    def _best(self, limits: Sequence[Limit], least: Sequence[int], start: Sequence[float]) -> Sizes:
        found = self._growth.best(limits, least, start)
        return {bet.market: int(contracts + _NEARLY) for bet, contracts in zip(self._queue, found, strict=True)}


def _levels(bet: Bet) -> list[tuple[float, float]]:
    fees = bet.wish.terms.fees
    return [
        (float(level.price + fees.per_contract(level.price)), float(level.contracts))
        for level in walk(bet.wish.asks, Decimal(bet.most))
    ]
