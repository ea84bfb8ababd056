"""Buying where an order is a deposit: the fund chooses the dollars, and the venue the count."""

from collections.abc import Iterable, Sequence
from decimal import Decimal

from oddsmith.decide.prices import grid_for
from oddsmith.domain.books import Level, depth
from oddsmith.domain.fees import Action, Fees
from oddsmith.domain.markets import Terms
from oddsmith.domain.money import CENT, MICRO, dollars, plain, round_down
from oddsmith.domain.orders import Intent, Target
from oddsmith.domain.refusals import Reason, Refusal


def bought(asks: Iterable[Level], deposit: Decimal, fees: Fees) -> list[Level]:
    """What a deposit pays for, fees included, in hundredths of a contract."""
    taken = []
    for level in asks:
        contracts = round_down(min(level.contracts, deposit / (level.price + fees.per_contract(level.price))), CENT)
        if contracts > 0:
            taken.append(Level(level.price, contracts))
            deposit -= fees.cost(taken[-1:])
    return taken


def deposit_for(target: Target, budget: Decimal, asks: Sequence[Level], terms: Terms) -> Intent | Refusal:
    """No more than `asks` can take, since the venue would spend the rest at any price."""
    fees, least = terms.fees, terms.fees.least_deposit
    deposit = min(round_down(budget, MICRO), fees.cost([Level(a.price, round_down(a.contracts, CENT)) for a in asks]))
    if deposit < least:
        there = "is left to buy" if budget < least else f"is offered at or under {plain(asks[-1].price)}"
        detail = f"{dollars(round_down(deposit, CENT))} {there}; the smallest order is {dollars(least)}"
        return Refusal(target.market, Reason.BELOW_MINIMUM, detail)
    taken = bought(asks, deposit, fees)
    limit = grid_for(target.side, terms).at_or_above(taken[-1].price) or taken[-1].price
    return Intent(target.market, target.side, Action.BUY, depth(taken), limit, target.purpose, deposit, target.backing)
