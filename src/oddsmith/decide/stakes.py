"""What a fund already has at stake: its positions, and its open buys as if they had filled."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from decimal import Decimal

from oddsmith.decide.situation import Situation
from oddsmith.domain.books import Side
from oddsmith.domain.money import ONE, ZERO, total


@dataclass(frozen=True)
class Stake:
    market: str
    group: str
    side: Side
    contracts: Decimal
    at_risk: Decimal
    price: Decimal  # its mark, or an order's limit


def stakes_in(situation: Situation, groups: Container[str], forecast: Container[str]) -> list[Stake]:
    """Each stake in these risk groups as it bears on the bankroll, which is the Kelly fraction of equity.

    In the `forecast` risk groups a stake is part of the bet being sized. It counts in full, and at no less than its
    cost, so that paying the spread makes no room for more. Any other moves the bankroll only as it moves equity.
    """
    portfolio, families = situation.portfolio, situation.families

    def stake(market: str, side: Side, contracts: Decimal, cost: Decimal, value: Decimal, price: Decimal) -> Stake:
        group = families[market].risk_group
        weight, at_risk = (ONE, max(cost, value)) if group in forecast else (situation.limits.kelly_fraction, value)
        return Stake(market, group, side, weight * contracts, weight * at_risk, price)

    held = [
        stake(market, each.side, each.contracts, each.cost, each.value, each.mark.price)
        for market, each in portfolio.positions.items()
        if families[market].risk_group in groups
    ]
    for order in portfolio.orders.values():
        intent, reserved = order.intent, order.reserved
        if reserved and families[intent.market].risk_group in groups:
            unfilled = max(ZERO, intent.contracts - order.filled)
            held.append(stake(intent.market, intent.side, unfilled, reserved, reserved, intent.limit))
    return held


def stakes_apart(situation: Situation, groups: Container[str]) -> tuple[Decimal, Decimal]:
    """What the stakes in every other risk group put at risk, and the most that they could pay."""
    portfolio, families, weight = situation.portfolio, situation.families, situation.limits.kelly_fraction
    held = [each for market, each in portfolio.positions.items() if families[market].risk_group not in groups]
    orders = [each for each in portfolio.orders.values() if families[each.intent.market].risk_group not in groups]
    at_risk = total([each.value for each in held] + [each.reserved for each in orders])
    return weight * at_risk, weight * total(
        [each.contracts for each in held] + [each.intent.contracts for each in orders]
    )


def neutral_chances(stakes: Sequence[Stake], situation: Situation) -> dict[str, Decimal]:
    """Of YES: the mid where a tight book has been read, and otherwise the mark."""
    chances = {}
    for stake in stakes:
        prospect = situation.prospects.get(stake.market)
        touch = prospect.book.tight(situation.limits.max_spread) if prospect else None
        chances[stake.market] = touch.mid if touch else stake.side.of(stake.price)
    return chances
