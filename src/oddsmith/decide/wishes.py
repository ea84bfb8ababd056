"""What one market would get on its own, or why it gets nothing.

    stake = Kelly fraction x equity x (belief - cost) / (1 - cost)

`cost` is the average cost of walking the book, fees included, and the stake caps the whole position.
"""

from bisect import bisect_left
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

from oddsmith.decide import prices
from oddsmith.decide.beliefs import Belief, believe, moved_against, worth
from oddsmith.decide.caps import Caps
from oddsmith.decide.checks import other_side_held, terms_to_buy
from oddsmith.decide.deposits import under_minimum
from oddsmith.decide.situation import Opinion, Prospect, Situation
from oddsmith.domain.books import Level, Side, Touch, depth, walk
from oddsmith.domain.forecasts import playbook_of
from oddsmith.domain.markets import Terms
from oddsmith.domain.money import ONE, ZERO, dollars, plain
from oddsmith.domain.refusals import Reason, Refusal


@dataclass
class Wish:
    """A bet with an edge, before it meets the rest of the portfolio."""

    market: str
    belief: Belief
    asks: list[Level]  # those with an edge
    terms: Terms
    years: Decimal
    held: Decimal  # at cost
    bankroll: Decimal  # the Kelly fraction of equity

    def __post_init__(self) -> None:
        self._budgets, deposit = {0: ZERO}, self.terms.fees.least_deposit
        fewest = int(prices.fewest_contracts(self.asks[0].price, self.terms))
        self.fewest = max(fewest, self.contracts_for(deposit)) if deposit else fewest

    def budget(self, contracts: int) -> Decimal:
        if contracts not in self._budgets:
            self._budgets[contracts] = prices.budget_for(self.asks, Decimal(contracts), self.terms)
        return self._budgets[contracts]

    def contracts_for(self, budget: Decimal) -> int:
        return int(prices.most_contracts(self.asks, budget, self.terms))

    def annual_return(self, contracts: int) -> Decimal:
        return (self.belief.probability / self._unit_cost(contracts) - 1) / self.years

    def stake(self, contracts: int) -> Decimal:
        belief, cost = self.belief.probability, self._unit_cost(contracts)
        return self.bankroll * (belief - cost) / (ONE - cost) if belief > cost else ZERO

    @cached_property
    def alone(self) -> int:
        """The contracts to buy if the fund had no other bet."""

        def too_many(contracts: int) -> bool:
            return self.held + self.budget(contracts) > self.stake(contracts)

        if too_many(self.fewest):
            return 0
        most = int(min(depth(self.asks), self.bankroll / self.asks[0].price))
        if most > self.fewest and not too_many(most):  # as is usual on a thin book
            return most
        return bisect_left(range(most + 1), True, lo=self.fewest + 1, key=too_many) - 1

    def too_small(self) -> Refusal:
        stake, least = dollars(self.stake(self.fewest)), dollars(self.budget(self.fewest))
        detail = f"Kelly stakes {stake}; {dollars(self.held)} is held; the least order is {least}"
        return Refusal(self.market, Reason.AT_TARGET if self.held else Reason.STAKE_TOO_SMALL, detail)

    def _unit_cost(self, contracts: int) -> Decimal:
        return self.terms.fees.cost(walk(self.asks, Decimal(contracts))) / contracts


def wish_for(prospect: Prospect, belief: Belief | Refusal, situation: Situation, bankroll: Decimal) -> Wish | Refusal:
    market = prospect.market.id
    tradable = terms_to_buy(prospect, situation)
    if isinstance(tradable, Refusal):
        return tradable
    if isinstance(belief, Refusal):
        return belief
    terms, touch = tradable
    if refusal := _unwise(market, belief, terms, touch, situation):
        return refusal
    years = prices.years_to_settle(prospect.market, situation.now, situation.limits)
    if years is None:
        return Refusal(market, Reason.SLOW_RETURN, "the venue gives no date for its settlement")
    asks = _asks_with_edge(prospect, belief, terms, years, situation)
    if isinstance(asks, Refusal):
        return asks
    if refusal := under_minimum(prospect, belief, situation):
        return refusal
    if situation.rests_until(prospect.market):
        asks = prices.with_room_to_rest(asks)
    position = situation.portfolio.positions.get(market)
    wish = Wish(market, belief, asks, terms, years, position.cost if position else ZERO, bankroll)
    if depth(asks) < wish.fewest:
        detail = f"{plain(depth(asks))} contracts have an edge; the smallest order is {wish.fewest}"
        return Refusal(market, Reason.NO_DEPTH, detail)
    return wish


def belief_to_buy(prospect: Prospect, situation: Situation, caps: Caps) -> Belief | Refusal:
    """The belief of the forecasts that are allowed to buy."""
    market, touch = prospect.market.id, prospect.book.tight(situation.limits.max_spread)
    if touch is None:
        return Refusal(market, Reason.NO_TWO_SIDED_BOOK, "the book has no mid to start from")
    verified = [each for each in prospect.opinions if not _silenced(each, touch)]
    if not verified:
        return _unheard(prospect, touch)
    belief = believe(verified, touch, situation.bound_weight)
    if belief is None:
        return Refusal(market, Reason.NO_EDGE, f"the belief does not beat the mid of {plain(touch.mid)} on either side")
    # Backers that cannot buy step aside, so that they do not block those that can. Doubters still count.
    backers, overtaken, broke = 0, [], []
    for opinion in verified:
        if opinion.forecast.version in belief.backing.shares:
            backers += 1
            if moved_against(opinion.forecast, belief.side, touch, situation.limits):
                overtaken.append(opinion)
            elif (caps.left((Reason.PLAYBOOK_BUDGET, opinion.forecast.playbook)) or ZERO) < ONE:
                broke.append(opinion)
    if len(overtaken) == backers:
        detail = f"the mid of {belief.side.upper()} has fallen to {plain(belief.side.of(touch.mid))} since the forecast"
        return Refusal(market, Reason.STALE_FORECAST, detail)
    aside = overtaken + broke if len(overtaken) + len(broke) < backers else overtaken
    if not aside:
        return belief
    rest = believe([opinion for opinion in verified if opinion not in aside], touch, situation.bound_weight)
    if rest is None or rest.side is not belief.side:
        return Refusal(market, Reason.NO_EDGE, "the forecasts that may still buy disagree")
    return rest


def _silenced(opinion: Opinion, touch: Touch) -> bool:
    """A forecast that wants no more, or wants only the other side of today's price, has no say in buying either."""
    estimate = opinion.forecast.estimate
    side = Side.YES if estimate.probability >= touch.mid else Side.NO
    return bool(opinion.allowance.frozen or estimate.unverified or side not in estimate.may_buy)


def _unheard(prospect: Prospect, touch: Touch) -> Refusal:
    market, forecasts = prospect.market.id, [each.forecast for each in prospect.opinions if not each.allowance.frozen]
    if not forecasts:
        return Refusal(market, Reason.FROZEN, f"{prospect.opinions[0].forecast.playbook} gets no new capital")
    if all(each.estimate.unverified for each in forecasts):
        return Refusal(market, Reason.UNVERIFIED_SOURCES, forecasts[0].estimate.unverified)
    return Refusal(market, Reason.AT_TARGET, f"its forecasts ask to buy nothing at a mid of {plain(touch.mid)}")


def _unwise(market: str, belief: Belief, terms: Terms, touch: Touch, situation: Situation) -> Refusal | None:
    side, backing = belief.side, belief.backing
    if refusal := other_side_held(market, side, situation.portfolio):
        return refusal
    held, mid = situation.portfolio.positions.get(market), side.of(touch.mid)
    if held and held.entry_price - mid >= situation.limits.under_water:
        detail = f"the mid is {plain(mid)} against an entry at {plain(held.entry_price)}"
        return Refusal(market, Reason.UNDER_WATER, detail)
    bid, ask = sorted((side.of(touch.bid), side.of(touch.ask)))
    owners = set(map(playbook_of, backing.shares)) | (held.playbooks if held else set())
    opinions = situation.prospects[market].opinions
    value = None if backing.to_settlement else worth(opinions, side, owners, situation.bound_weight)
    if value is not None and bid - terms.fees.per_contract(bid) > value:
        detail = f"the fresh forecasts together put {side.upper()} at {value:.4f}, so it would be sold again at once"
        return Refusal(market, Reason.NO_EDGE, detail)
    exits = held.exiting_at(backing.stop, backing.take_profit) if held else backing
    if exits.stop is not None and bid <= exits.stop:
        detail = f"{side.upper()} is bid {plain(bid)}, already at its stop of {plain(exits.stop)}"
        return Refusal(market, Reason.PAST_EXIT_PRICE, detail)
    if exits.take_profit is not None and ask >= exits.take_profit:
        detail = f"{side.upper()} asks {plain(ask)}, already at its take-profit of {plain(exits.take_profit)}"
        return Refusal(market, Reason.PAST_EXIT_PRICE, detail)
    return None


def _asks_with_edge(
    prospect: Prospect, belief: Belief, terms: Terms, years: Decimal, situation: Situation
) -> list[Level] | Refusal:
    """The levels where each contract, on its own, returns enough."""
    market, side, hurdle = prospect.market.id, belief.side, situation.limits.annual_return
    asks = prices.reachable_asks(prospect.available, side, terms, situation.limits)
    if not asks:
        return Refusal(market, Reason.NO_DEPTH, f"this fund has already taken every {side.upper()} on offer")
    edged, chance = [], belief.probability
    for level in asks:  # each costs more than the one before
        cost = level.price + terms.fees.per_contract(level.price)
        annual_return = (chance / cost - 1) / years
        if chance <= cost or annual_return < hurdle:
            break
        edged.append(level)
    if edged:
        return edged
    numbers = f"a belief of {chance:.4f} in {side.upper()} against a cost of {cost:.4f} with fees"
    if chance <= cost:
        return Refusal(market, Reason.NO_EDGE, numbers)
    detail = f"{numbers} returns {annual_return:.0%} a year; the hurdle is {hurdle:.0%}"
    return Refusal(market, Reason.SLOW_RETURN, detail)
