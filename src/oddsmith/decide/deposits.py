"""Buying where an order is a deposit: the fund chooses the dollars, and the venue the count."""

from collections.abc import Iterable, Sequence
from decimal import Decimal

from oddsmith.decide.beliefs import Belief
from oddsmith.decide.prices import grid_for
from oddsmith.decide.situation import Prospect, Situation
from oddsmith.domain.books import Level, depth
from oddsmith.domain.fees import Action, Fees
from oddsmith.domain.markets import Terms
from oddsmith.domain.money import CENT, MICRO, ONE, dollars, plain, round_down, round_up, total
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


def under_minimum(prospect: Prospect, belief: Belief, situation: Situation) -> Refusal | None:
    """Why a first stake here cannot reach the least deposit, and what bankroll, trust or limits would let it."""
    market, terms, touch = prospect.market.id, prospect.market.terms, prospect.book.touch
    if not (terms and terms.fees.least_deposit and touch) or market in situation.portfolio.positions:
        return None
    least, limits, equity = terms.fees.least_deposit, situation.limits, situation.portfolio.equity
    taken = bought(prospect.available.asks(belief.side), least, terms.fees)
    cost = terms.fees.cost(taken) / depth(taken) if taken else ONE
    backers = [each.allowance for each in prospect.opinions if each.forecast.version in belief.backing.shares]
    if belief.probability <= cost or equity <= 0 or not backers:
        return None
    kelly = limits.kelly_fraction * (belief.probability - cost) / (ONE - cost)
    shares = {f"limits.{name}": getattr(limits, name) for name in ("market", "risk_group", "hourly")}
    shares["the playbook's budget"] = total(each.budget for each in backers)
    tightest = min(kelly, *shares.values())
    if not 0 < tightest * equity < least:
        return None
    needs = [
        f"{name} of {round_up(least / equity, CENT):.2f}" for name, share in shares.items() if share * equity < least
    ]
    if kelly * equity < least:
        # A belief lies `trust` of the way from the mid to the forecast.
        mid, trust = belief.side.of(touch.mid), max(each.trust for each in backers)
        wanted = cost + least * (ONE - cost) / (limits.kelly_fraction * equity)
        enough = round_up(trust * (wanted - mid) / (belief.probability - mid), CENT)
        needs.insert(0, f"a trust of {enough:.2f} (now {trust:.2f})" if enough <= 1 else "")
    otherwise = (
        f"or on this one with {', '.join(needs)}"
        if all(needs) and least <= equity
        else "and no trust would on this one"
    )
    detail = (
        f"the stake is {dollars(round_down(tightest * equity, CENT))}, and the smallest order {dollars(least)}. It "
        f"would clear on a bankroll of {dollars(round_up(least / tightest, ONE))}, {otherwise}"
    )
    return Refusal(market, Reason.STAKE_TOO_SMALL, detail)
