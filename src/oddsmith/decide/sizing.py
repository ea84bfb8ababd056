"""How much to buy. Sizing takes a whole portfolio and returns a target or a refusal for every forecast market.

    stake = Kelly fraction x equity x (belief - cost) / (1 - cost)

`cost` is the average cost of walking the book, fees included, and the stake caps the whole position. The markets
of an event share the largest of their stakes.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from oddsmith.decide import prices
from oddsmith.decide.beliefs import Belief, believe, moved_against, worth
from oddsmith.decide.caps import Caps
from oddsmith.decide.checks import other_side_held, terms_to_buy
from oddsmith.decide.situation import Opinion, Prospect, Situation
from oddsmith.domain.books import Level, Touch, depth, walk
from oddsmith.domain.forecasts import playbook_of
from oddsmith.domain.markets import Terms
from oddsmith.domain.money import ONE, ZERO, dollars, plain
from oddsmith.domain.orders import Purpose, Target
from oddsmith.domain.refusals import Reason, Refusal


@dataclass(frozen=True)
class Wish:
    """What one market would get if nothing else competed for the money."""

    market: str
    belief: Belief
    limit: Decimal
    held: Decimal
    stake: Decimal
    least: Decimal
    most: Decimal
    annual_return: Decimal


def size(situation: Situation) -> tuple[list[Target], list[Refusal]]:
    equity = situation.portfolio.equity
    caps = Caps(situation, equity)
    prospects = [prospect for prospect in situation.prospects.values() if prospect.opinions]
    for prospect in prospects:
        for opinion in prospect.opinions:
            caps.set((Reason.PLAYBOOK_BUDGET, opinion.forecast.playbook), opinion.allowance.budget * equity)
        if (ceiling := _lowest_ceiling(prospect.opinions)) is not None:
            caps.set((Reason.CEILING, prospect.market.id), ceiling * equity)
    outcomes = [_wish(prospect, situation, caps, equity) for prospect in prospects]
    wishes = [outcome for outcome in outcomes if isinstance(outcome, Wish)]
    for wish in sorted(wishes, key=lambda wish: wish.stake):
        caps.set((Reason.EVENT_STAKE, situation.families[wish.market].event), wish.stake)
    targets, refusals = allocate(wishes, caps)
    return targets, [outcome for outcome in outcomes if isinstance(outcome, Refusal)] + refusals


def allocate(wishes: Sequence[Wish], caps: Caps) -> tuple[list[Target], list[Refusal]]:
    """Fastest return first: fund each minimum that fits, then top up in the same order."""
    funded, refusals, targets = [], [], []
    for wish in sorted(wishes, key=lambda wish: (-wish.annual_return, wish.market)):
        draw = caps.draw(wish.market, wish.belief.backing.shares)
        if refusal := caps.spend(wish.market, draw, wish.least):
            refusals.append(refusal)
        else:
            funded.append((wish, draw))
    for wish, draw in funded:
        more = min(wish.most - wish.least, caps.room(draw)[0])
        caps.take(draw, more)
        cost = wish.held + wish.least + more
        targets.append(Target(wish.market, wish.belief.side, cost, wish.limit, Purpose.EDGE, wish.belief.backing))
    return targets, refusals


def _lowest_ceiling(opinions: Sequence[Opinion]) -> Decimal | None:
    ceilings = (opinion.forecast.estimate.ceiling for opinion in opinions)
    return min((ceiling for ceiling in ceilings if ceiling is not None), default=None)


def kelly_stake(belief: Decimal, unit_cost: Decimal, fraction: Decimal, equity: Decimal) -> Decimal:
    return fraction * equity * (belief - unit_cost) / (ONE - unit_cost) if belief > unit_cost else ZERO


def _wish(prospect: Prospect, situation: Situation, caps: Caps, equity: Decimal) -> Wish | Refusal:
    market, limits = prospect.market.id, situation.limits
    tradable = terms_to_buy(prospect, situation)
    if isinstance(tradable, Refusal):
        return tradable
    terms, touch = tradable
    belief = _belief(prospect, touch, situation, caps)
    if isinstance(belief, Refusal):
        return belief
    if refusal := _unwise(market, belief, terms, touch, situation):
        return refusal
    years = prices.years_to_settle(prospect.market, situation.now, limits)
    if years is None:
        return Refusal(market, Reason.SLOW_RETURN, "the venue gives no date for its settlement")
    asks = _asks_with_edge(prospect, belief, terms, years, situation)
    if isinstance(asks, Refusal):
        return asks

    if situation.rests_until(prospect.market):
        asks = prices.with_room_to_rest(asks)
    position = situation.portfolio.positions.get(market)
    held = position.cost if position else ZERO

    def unit_cost(contracts: Decimal) -> Decimal:
        return terms.fees.cost(walk(asks, contracts)) / contracts

    def stake(contracts: Decimal) -> Decimal:
        return kelly_stake(belief.probability, unit_cost(contracts), limits.kelly_fraction, equity)

    def too_many(contracts: int) -> bool:
        return held + prices.budget_for(asks, Decimal(contracts), terms) > stake(Decimal(contracts))

    fewest = prices.fewest_contracts(asks[0].price, terms)
    if depth(asks) < fewest:
        detail = f"{plain(depth(asks))} contracts have an edge; the smallest order is {plain(fewest)}"
        return Refusal(market, Reason.NO_DEPTH, detail)
    least = prices.budget_for(asks, fewest, terms)
    if too_many(int(fewest)):
        detail = f"Kelly stakes {dollars(stake(fewest))}; {dollars(held)} is held; the least order is {dollars(least)}"
        return Refusal(market, Reason.AT_TARGET if held else Reason.STAKE_TOO_SMALL, detail)
    contracts = Decimal(bisect_left(range(int(depth(asks)) + 1), True, lo=int(fewest) + 1, key=too_many) - 1)
    annual_return = (belief.probability / unit_cost(contracts) - 1) / years
    most = prices.budget_for(asks, contracts, terms)
    return Wish(market, belief, asks[-1].price, held, stake(contracts), least, most, annual_return)


def _belief(prospect: Prospect, touch: Touch, situation: Situation, caps: Caps) -> Belief | Refusal:
    """The belief of the forecasts that are allowed to buy."""
    market = prospect.market.id
    opinions = [opinion for opinion in prospect.opinions if not opinion.allowance.frozen]
    if not opinions:
        return Refusal(market, Reason.FROZEN, f"{prospect.opinions[0].forecast.playbook} gets no new capital")
    verified = [opinion for opinion in opinions if not opinion.forecast.estimate.unverified]
    if not verified:
        return Refusal(market, Reason.UNVERIFIED_SOURCES, opinions[0].forecast.estimate.unverified)
    belief = believe(verified, touch, situation.bound_weight)
    if belief is None:
        return Refusal(market, Reason.NO_EDGE, f"the belief does not beat the mid of {plain(touch.mid)} on either side")

    def overtaken(opinion: Opinion) -> bool:
        return moved_against(opinion.forecast, belief.side, touch, situation.limits)

    def broke(opinion: Opinion) -> bool:
        return (caps.left((Reason.PLAYBOOK_BUDGET, opinion.forecast.playbook)) or ZERO) < ONE

    # Backers that cannot buy step aside, so that they do not block those that can. Doubters still count.
    backers = [opinion for opinion in verified if opinion.forecast.version in belief.backing.shares]
    if all(map(overtaken, backers)):
        detail = f"the mid of {belief.side.upper()} has fallen to {plain(belief.side.of(touch.mid))} since the forecast"
        return Refusal(market, Reason.STALE_FORECAST, detail)
    aside = [opinion for opinion in backers if overtaken(opinion) or broke(opinion)]
    if len(aside) == len(backers):
        aside = list(filter(overtaken, backers))
    rest = believe([opinion for opinion in verified if opinion not in aside], touch, situation.bound_weight)
    if rest is None or rest.side is not belief.side:
        return Refusal(market, Reason.NO_EDGE, "the forecasts that may still buy disagree")
    return rest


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
    value = worth(situation.prospects[market].opinions, side, owners, situation.bound_weight)
    if value is not None and not backing.to_settlement and bid - terms.fees.per_contract(bid) > value:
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

    def cost(level: Level) -> Decimal:
        return level.price + terms.fees.per_contract(level.price)

    def annual_return(level: Level) -> Decimal:
        return (belief.probability / cost(level) - 1) / years

    numbers = f"a belief of {belief.probability:.4f} in {side.upper()} against a cost of {cost(asks[0]):.4f} with fees"
    if belief.probability <= cost(asks[0]):
        return Refusal(market, Reason.NO_EDGE, numbers)
    if annual_return(asks[0]) < hurdle:
        detail = f"{numbers} returns {annual_return(asks[0]):.0%} a year; the hurdle is {hurdle:.0%}"
        return Refusal(market, Reason.SLOW_RETURN, detail)
    return [level for level in asks if belief.probability > cost(level) and annual_return(level) >= hurdle]
