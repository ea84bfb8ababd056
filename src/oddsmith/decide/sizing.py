"""How much to buy. Sizing takes a whole portfolio and returns a target or a refusal for every forecast market.

The purchases maximise the expected log of a bankroll, the Kelly fraction of equity, with what is held left as it is.
Beliefs are made coherent (`outcomes`), each market is tried on its own (`wishes`), those with an edge are sized
together (`joint`), and the result is rounded down and paid for out of the caps in Decimal (`funding`).
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING

from msgspec.structs import replace

from oddsmith.decide.beliefs import Belief
from oddsmith.decide.caps import KELLY, Caps
from oddsmith.decide.funding import Bet, Funding, Sizes
from oddsmith.decide.outcomes import Outcomes
from oddsmith.decide.situation import Prospect, Situation
from oddsmith.decide.stakes import neutral_chances, stakes_apart, stakes_in
from oddsmith.decide.wishes import Wish, belief_to_buy, wish_for
from oddsmith.domain.books import walk
from oddsmith.domain.money import ONE, ZERO, dollars, total
from oddsmith.domain.orders import Purpose, Target
from oddsmith.domain.refusals import Reason, Refusal

if TYPE_CHECKING:
    from oddsmith.decide.joint import Joint

GroupsOf = Callable[[Iterable[str]], Mapping[str, str]]

# Adding less than this share to a risk group, or out of a cap's last such share, would only chase rounding.
_NEAR_ENOUGH = Decimal("0.05")


def size(situation: Situation, groups_of: GroupsOf = lambda _: {}) -> tuple[list[Target], list[Refusal]]:
    """`groups_of` gives the risk groups of positions that the situation leaves out. Only the optimiser asks."""
    prospects = [prospect for _, prospect in sorted(situation.prospects.items()) if prospect.opinions]
    results = _Sizing(situation, prospects, groups_of).results() if prospects else []
    targets = [each for each in results if isinstance(each, Target)]
    return targets, [each for each in results if isinstance(each, Refusal)]


class _Sizing:
    def __init__(self, situation: Situation, prospects: Sequence[Prospect], groups_of: GroupsOf) -> None:
        equity, self._groups_of = situation.portfolio.equity, groups_of
        self._situation, self._bankroll = situation, situation.limits.kelly_fraction * equity
        self._caps = Caps(situation, equity).with_budgets()
        self._beliefs = {each.market.id: belief_to_buy(each, situation, self._caps) for each in prospects}
        self._forecast: set[str] = set()
        self._chances: dict[str, Decimal] = {}
        for market, belief in self._beliefs.items():
            if isinstance(belief, Belief):
                self._chances[market] = belief.side.of(belief.probability)
                if self._is_ours(market):
                    self._forecast.add(self._group(market))
        # Stakes in other risk groups matter only as sums, unless the optimiser is needed.
        near = set(map(self._group, situation.prospects))
        self._stakes = stakes_in(situation, near, self._forecast)
        self._risked_apart, self._paid_apart = stakes_apart(situation, near)
        self._outcomes = Outcomes(situation, self._chances, neutral_chances(self._stakes, situation))
        self._at_risk: defaultdict[str, Decimal] = defaultdict(Decimal)
        for stake in self._stakes:
            self._at_risk[stake.group] += stake.at_risk
        self._caps.set(KELLY, self._bankroll)
        self._caps.take({KELLY: ONE}, total(self._at_risk.values()) + self._risked_apart)

    def results(self) -> list[Target | Refusal]:
        tried = [self._wish(market, belief) for market, belief in self._beliefs.items()]
        wishes = [each for each in tried if isinstance(each, Wish)]
        declared = self._outcomes.declared([each.market for each in wishes] + [each.market for each in self._stakes])
        bets = [self._bet(wish, wish.market in declared) for wish in wishes]
        queue = [each for each in bets if isinstance(each, Bet)]
        if len(queue) > 1:
            queue.sort(key=_fastest_first)
        return self._sized(queue, declared) + [each for each in (*tried, *bets) if isinstance(each, Refusal)]

    def _wish(self, market: str, own: Belief | Refusal) -> Wish | Refusal:
        belief = own if isinstance(own, Refusal) else replace(own, probability=self._outcomes.chance(market, own.side))
        wish = wish_for(self._situation.prospects[market], belief, self._situation, self._bankroll)
        if isinstance(wish, Refusal) and isinstance(own, Belief) and belief != own:
            detail = f"{wish.detail} (its belief was {own.probability:.4f} before the event's were made coherent)"
            return Refusal(market, wish.reason, detail)
        return wish

    def _bet(self, wish: Wish, declared: bool) -> Bet | Refusal:
        """Only a tie that the venue declares can earn a market more than it would get alone."""
        market, caps = wish.market, self._caps
        if not (declared or wish.alone):
            return wish.too_small()
        draw = caps.draw(market, wish.belief.backing.shares)
        room, cap = caps.room(draw)
        if room < (least := wish.budget(wish.fewest)):
            return caps.refusal(market, cap, f"this needs {dollars(least)}") if wish.alone else wish.too_small()
        if self._group(market) in self._at_risk and (full := caps.nearly_full(draw, _NEAR_ENOUGH)):
            return caps.refusal(market, full, f"its last {_NEAR_ENOUGH:.0%} does not add to a bet already made")
        most = wish.contracts_for(room)
        return Bet(market, wish, draw, most if declared else min(most, wish.alone))

    def _sized(self, queue: Sequence[Bet], declared: set[str]) -> list[Target | Refusal]:
        alone = (
            not self._paid_apart and len({bet.market for bet in queue} | {each.market for each in self._stakes}) == 1
        )
        if alone or not queue:
            wanted = self._worthwhile(queue, {bet.market: min(bet.most, bet.wish.alone) for bet in queue})
            return [self._result(bet, Funding(queue, self._caps).fund(wanted)) for bet in queue]
        if funding := self._in_full(queue):
            return [self._result(bet, funding) for bet in queue]
        from oddsmith.decide.growth import UnsolvedError  # scipy takes half a second to import
        from oddsmith.decide.joint import Joint

        groups = {**self._groups_of(self._situation.portfolio.positions), **self._situation.groups}
        situation = replace(self._situation, groups=groups)
        stakes = stakes_in(situation, None, self._forecast)
        payoff = Outcomes(situation, self._chances, neutral_chances(stakes, situation)).payoff
        payoffs = [payoff(bet.market, bet.wish.belief.side, bet.market in declared) for bet in queue]
        held = [(payoff(each.market, each.side, each.market in declared), float(each.contracts)) for each in stakes]
        joint = Joint(queue, payoffs, held, self._caps)
        try:
            funding = self._funded(queue, joint)
        except UnsolvedError as error:
            return [Refusal(bet.market, Reason.JOINT_STAKE, f"{error}, so nothing is bought") for bet in queue]
        return [self._result(bet, funding) for bet in queue]

    def _in_full(self, queue: Sequence[Bet]) -> Funding | None:
        """All that every bet may have, where that is surely the optimum and every cap can pay for it.

        Wealth lies between `least` and `most` however the markets come out. So a bet's last contract adds growth if
        p (1 - cost) / most > (1 - p) cost / least.
        """
        least = self._caps.left(KELLY) or ZERO
        paid = self._paid_apart + total([each.contracts for each in self._stakes])
        for bet in queue:
            least, paid = least - bet.wish.budget(bet.most), paid + bet.most
        for bet in queue:
            if bet.most < bet.wish.fewest:
                return None
            price, chance = walk(bet.wish.asks, Decimal(bet.most))[-1].price, bet.wish.belief.probability
            cost = price + bet.wish.terms.fees.per_contract(price)
            if least <= 0 or chance * (ONE - cost) * least <= (ONE - chance) * cost * (least + paid):
                return None
        funding = Funding(queue, self._caps)
        return funding if funding.covers(self._worthwhile(queue, {bet.market: bet.most for bet in queue})) else None

    def _funded(self, queue: Sequence[Bet], joint: "Joint") -> Funding:
        """Of a short cap, the fastest return decides each settlement day's ration, and the optimiser spends it."""
        wanted = self._worthwhile(queue, joint.wanted())
        rationed = Funding(queue, self._caps).fund(wanted)
        if not (short := rationed.short - {KELLY}):
            return rationed
        funding = Funding(queue, self._caps).fund(self._worthwhile(queue, joint.within(rationed), rationed.sizes))
        funding.refusals |= rationed.refusals
        # What rounding down leaves goes back to the bets that were cut down, a contract each.
        funding.fund({market: min(contracts + 1, wanted[market]) for market, contracts in funding.sizes.items()})
        # A bet that was wanted beside another, which was cut, may leave its ration unspent.
        if not all(funding.caps.nearly_full([cap], _NEAR_ENOUGH / 2) for cap in short):
            funding.fund(self._worthwhile(queue, joint.beyond(funding), funding.sizes))
        return funding

    def _worthwhile(self, queue: Sequence[Bet], sizes: Sizes, funded: Sizes | None = None) -> Sizes:
        """The sizes, less additions to a risk group that are too small to matter."""
        order_limit, kept = self._situation.limits.order_dollars, dict(sizes)
        for bet in queue:
            held = self._at_risk.get(self._group(bet.market))
            if held is None or bet.market in (funded or ()):
                continue
            least = _NEAR_ENOUGH * min(held, order_limit or held)
            if bet.wish.budget(sizes[bet.market]) < least:
                kept[bet.market] = 0
        return kept

    def _result(self, bet: Bet, funding: Funding) -> Target | Refusal:
        wish, market, belief = bet.wish, bet.market, bet.wish.belief
        if contracts := funding.sizes.get(market):
            cost = wish.held + wish.budget(contracts)
            return Target(market, belief.side, cost, wish.asks[-1].price, Purpose.EDGE, belief.backing)
        if not wish.alone:
            return wish.too_small()
        if refusal := funding.refusals.get(market):
            return refusal
        room, cap = funding.caps.room(bet.draw)
        if room < (least := wish.budget(wish.fewest)):
            return funding.caps.refusal(market, cap, f"this needs {dollars(least)}")
        detail = (
            f"alone, Kelly stakes {dollars(wish.stake(wish.alone))}; {dollars(wish.held)} is held, and beside the "
            f"fund's other bets it is worth no further order (the least is {dollars(least)})"
        )
        return Refusal(market, Reason.AT_TARGET if wish.held else Reason.JOINT_STAKE, detail)

    def _group(self, market: str) -> str:
        return self._situation.groups[market]

    def _is_ours(self, market: str) -> bool:
        held = self._situation.portfolio.positions.get(market)
        return held is None or self._situation.sellable(held) == held.contracts


def _fastest_first(bet: Bet) -> tuple[Decimal, str]:
    return -bet.wish.annual_return(max(bet.wish.alone, bet.wish.fewest)), bet.market
