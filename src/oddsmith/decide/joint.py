"""Joint Kelly: a queue of bets and the fund's holdings, put to the optimiser. Importing this imports scipy."""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from decimal import Decimal

from oddsmith.decide.caps import KELLY, Cap, Caps
from oddsmith.decide.funding import Bet, Funding, Sizes
from oddsmith.decide.growth import Growth, Limit, Offer
from oddsmith.decide.outcomes import Payoff
from oddsmith.domain.books import walk

Amounts = Mapping[str, float]  # contracts before rounding, by market

_NEARLY = 1e-6  # of a contract, so that a float's last digit does not round a full level down
_MOST_SCATTERED = 0.1  # of the whole stake; gathering less is not worth another solve
_GATHERINGS = 3


class Joint:
    def __init__(
        self, queue: Sequence[Bet], payoffs: Sequence[Payoff], holdings: Sequence[tuple[Payoff, float]], caps: Caps
    ) -> None:
        self._queue, self._caps = queue, caps
        self._index = {bet.market: index for index, bet in enumerate(queue)}
        self._most = {bet.market: bet.most for bet in queue}
        self._held = {payoff.group for payoff, _ in holdings}
        self._groups = defaultdict[str, list[Bet]](list)
        for bet, payoff in zip(queue, payoffs, strict=True):
            self._groups[payoff.group].append(bet)
        offers = [Offer(payoff, _levels(bet)) for bet, payoff in zip(queue, payoffs, strict=True)]
        self._growth = Growth(offers, holdings, float(caps.left(KELLY) or 0), float(queue[0].wish.bankroll))

    def wanted(self) -> Sizes:
        """The best sizes if no bet had to share a cap with another."""
        limits = [self._limit(KELLY, self._queue, self._caps.left(KELLY))]
        # Of bets that are equally good, the search favours the one that it starts on: the fastest of its group.
        start = {bets[0].market: bets[0].wish.alone / len(self._groups) for bets in self._groups.values()}
        found = self._best(limits, {}, start)
        if crumbs := [bet.market for group in self._groups for bet in self._crumbs(group, found)]:
            self._most |= dict.fromkeys(crumbs, 0)
            found = self._best(limits, {}, found)
        for _ in range(_GATHERINGS):
            if not (crumbs := self._scattered(found)):
                break
            self._most |= dict.fromkeys(crumbs, 0)
            found = self._best(limits, {}, found)
        return _whole(found)

    def within(self, rationed: Funding) -> Sizes:
        """The best sizes under every cap, keeping each funded minimum and each settlement day's ration."""
        limits = [self._limit(*ration) for ration in rationed.rations()] + self._shared(but=rationed.short)
        least = {bet.market: bet.wish.fewest for bet in self._queue if bet.market in rationed.sizes}
        return _whole(self._best(limits, least, rationed.sizes))

    def beyond(self, funding: Funding) -> Sizes:
        """The best sizes under every cap, keeping all that is funded."""
        return _whole(self._best(self._shared(but=()), funding.sizes, funding.sizes))

    def _shared(self, but: Container[Cap]) -> list[Limit]:
        """The caps that several bets draw on. The others are already in each bet's `most`."""
        drawing = defaultdict(list)
        for bet in self._queue:
            for cap in bet.draw:
                drawing[cap].append(bet)
        lefts = {cap: self._caps.left(cap) for cap, bets in drawing.items() if len(bets) > 1 and cap not in but}
        return [self._limit(cap, drawing[cap], left) for cap, left in lefts.items() if left is not None]

    def _limit(self, cap: Cap, bets: Sequence[Bet], dollars: Decimal | None) -> Limit:
        return Limit({self._index[bet.market]: float(bet.draw[cap]) for bet in bets}, float(dollars or 0))

    def _crumbs(self, group: str, found: Amounts) -> list[Bet]:
        """Where a new stake is split into pieces that are each too small to order, all but the largest."""
        bets = self._groups[group]
        orders = {bet.market: found[bet.market] / bet.wish.fewest for bet in bets}
        if group in self._held or not max(orders.values()) + _NEARLY < 1 <= sum(orders.values()):
            return []
        return sorted(bets, key=lambda bet: -orders[bet.market])[1:]

    def _scattered(self, found: Amounts) -> list[str]:
        """Where the bankroll is spread too thin to order, the smallest new stakes, whose money the others need."""
        fresh = (bet for group, bets in self._groups.items() if group not in self._held for bet in bets)
        orders = {bet.market: found[bet.market] / bet.wish.fewest for bet in fresh if bet.wish.alone}
        small = {market: share for market, share in orders.items() if _NEARLY < share < 1 - _NEARLY}
        stakes = {bet.market: found[bet.market] * float(bet.wish.asks[0].price) for bet in self._queue}
        whole = int(sum(small.values()))
        if not whole or sum(map(stakes.__getitem__, small)) < _MOST_SCATTERED * sum(stakes.values()):
            return []
        return sorted(small, key=lambda market: -round(small[market], 3))[whole:]

    def _best(self, limits: Sequence[Limit], least: Sizes, start: Amounts) -> Amounts:
        low, high, first = ([sizes.get(market, 0) for market in self._index] for sizes in (least, self._most, start))
        return dict(zip(self._index, self._growth.best(limits, low, high, first), strict=True))


def _whole(found: Amounts) -> Sizes:
    return {market: int(contracts + _NEARLY) for market, contracts in found.items()}


def _levels(bet: Bet) -> list[tuple[float, float]]:
    fees = bet.wish.terms.fees
    return [
        (float(level.price + fees.per_contract(level.price)), float(level.contracts))
        for level in walk(bet.wish.asks, Decimal(bet.most))
    ]
