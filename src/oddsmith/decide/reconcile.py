"""From targets to intents: the orders that close the gap between what is held and what is wanted.

A holding with no target is left alone, and a refused target does not touch the others. Nothing is queued: the next
round works the gap out again.
"""

from collections.abc import Sequence
from decimal import Decimal

from oddsmith.decide import prices
from oddsmith.decide.checks import held_by_hand, other_side_held, terms_to_sell
from oddsmith.decide.deposits import deposit_for
from oddsmith.decide.situation import Prospect, Situation
from oddsmith.domain.books import depth, walk
from oddsmith.domain.fees import Action
from oddsmith.domain.markets import Terms
from oddsmith.domain.money import CENT, ONE, ZERO, dollars, plain, round_down
from oddsmith.domain.orders import Intent, Purpose, Target
from oddsmith.domain.positions import Position
from oddsmith.domain.refusals import Reason, Refusal

_HOLD_DOLLARS = Decimal("0.05")
_HOLD_SHARE = Decimal("0.0005")
_BUYING = (Purpose.EDGE, Purpose.BASKET)


def reconcile(targets: Sequence[Target], situation: Situation) -> tuple[list[Intent], list[Refusal]]:
    """Sales come first."""
    hold, by_market = min(_HOLD_DOLLARS, _HOLD_SHARE * situation.portfolio.equity), dict[str, list[Target]]()
    for target in targets:
        by_market.setdefault(target.market, []).append(target)
    sales, purchases, refusals = [], [], []
    for market, some in by_market.items():
        if len(some) > 1:
            refusals.append(Refusal(market, Reason.DUPLICATE_TARGET, f"{len(some)} targets"))
        elif isinstance(outcome := _intent(some[0], hold, situation), Refusal):
            refusals.append(outcome)
        elif outcome.action is Action.BUY:
            purchases.append(outcome)
        else:
            sales.append(outcome)
    return sales + purchases, refusals


def _intent(target: Target, hold: Decimal, situation: Situation) -> Intent | Refusal:
    market, prospect = target.market, situation.prospects[target.market]
    held = situation.portfolio.positions.get(market)
    if not target.cost and (held is None or held.side is not target.side):
        return Refusal(market, Reason.NOTHING_HELD, f"no {target.side.upper()} is held")
    terms = other_side_held(market, target.side, situation.portfolio) or terms_to_sell(prospect, situation)
    if isinstance(terms, Refusal):
        return terms
    gap = target.cost - (held.cost if held else ZERO)
    # A target's limit price is only good for the direction that it was made for.
    if target.purpose in _BUYING:
        if gap > hold or (gap > 0 and held is None):
            return _buy(target, gap, prospect, terms, situation)
    elif held and (not target.cost or gap < -hold):
        return _sell(target, held, situation.sellable(held), prospect, terms)
    return Refusal(
        market, Reason.AT_TARGET, f"the target is {dollars(target.cost)}, and {dollars(target.cost - gap)} is held"
    )


def _buy(target: Target, budget: Decimal, prospect: Prospect, terms: Terms, situation: Situation) -> Intent | Refusal:
    grid = prices.grid_for(target.side, terms)
    highest = grid.at_or_below(target.limit) or ZERO
    reachable = prices.reachable_asks(prospect.available, target.side, terms, situation.limits)
    asks = [level for level in reachable if level.price <= highest]
    if not asks:
        return Refusal(target.market, Reason.NO_DEPTH, f"nothing is offered at or under {plain(highest)}")
    if terms.fees.least_deposit:
        return deposit_for(target, budget, asks, terms)
    if rests_until := situation.rests_until(prospect.market):
        asks = prices.with_room_to_rest(asks)
    contracts, fewest = prices.most_contracts(asks, budget, terms), prices.fewest_contracts(asks[0].price, terms)
    if contracts < fewest:
        detail = f"{dollars(budget)} buys {plain(contracts)} contracts; the smallest order is {plain(fewest)}"
        return Refusal(target.market, Reason.BELOW_MINIMUM, detail)
    limit = grid.at_or_below(walk(asks, contracts)[-1].price) or highest
    reserve = terms.fees.most_cost(contracts, limit)
    return Intent(
        target.market, target.side, Action.BUY, contracts, limit, target.purpose, reserve, target.backing, rests_until
    )


def _sell(target: Target, held: Position, sellable: Decimal, prospect: Prospect, terms: Terms) -> Intent | Refusal:
    if not sellable:
        return held_by_hand(target.market, held)
    limit = prices.grid_for(target.side, terms).at_or_above(target.limit) or ONE
    bids = prospect.available.bids(target.side)
    if not bids or bids[0].price < limit:
        best = f"the best is {plain(bids[0].price)}" if bids else "there is none"
        return Refusal(target.market, Reason.NO_BID, f"the sale needs a bid of {plain(limit)}; {best}")
    contracts = held.contracts
    if target.cost:
        # By share of cost, not at the market price.
        contracts = round_down(held.contracts * (held.cost - target.cost) / held.cost, ONE)
        if contracts < terms.min_contracts:
            detail = f"the trim is {plain(contracts)} contracts; the smallest order is {plain(terms.min_contracts)}"
            return Refusal(target.market, Reason.BELOW_MINIMUM, detail)
    if terms.fees.least_deposit:  # the venue would sell the rest under the limit
        wanted = depth(level for level in bids if level.price >= limit)
        contracts = contracts if wanted >= contracts else max(CENT, round_down(wanted, CENT))
    return Intent(target.market, target.side, Action.SELL, min(contracts, sellable), limit, target.purpose)
