"""What a fund already has at stake: its positions, and its open buys as if they had filled."""

from collections.abc import Container, Sequence
from decimal import Decimal

from msgspec import Struct

from oddsmith.decide.situation import Situation
from oddsmith.domain.books import Side
from oddsmith.domain.money import ONE, ZERO


class Stake(Struct, frozen=True):
    market: str
    group: str
    side: Side
    contracts: Decimal
    at_risk: Decimal
    price: Decimal  # its mark, or an order's limit


def stakes_in(situation: Situation, groups: Container[str] | None, forecast: Container[str]) -> list[Stake]:
    """Each stake in these risk groups, or in all, as it bears on the bankroll, which is the Kelly fraction of equity.

    In the `forecast` risk groups a stake is part of the bet being sized. It counts in full, and at no less than its
    cost, so that paying the spread makes no room for more. Any other moves the bankroll only as it moves equity.
    """
    portfolio, stakes = situation.portfolio, []

    def stake(market: str, side: Side, contracts: Decimal, cost: Decimal, value: Decimal, price: Decimal) -> None:
        group = situation.groups[market]
        if groups is None or group in groups:
            fraction = situation.limits.kelly_fraction
            weight, at_risk = (ONE, max(cost, value)) if group in forecast else (fraction, value)
            stakes.append(Stake(market, group, side, weight * contracts, weight * at_risk, price))

    for market, each in (portfolio.positions if groups is None else situation.near).items():
        stake(market, each.side, each.contracts, each.cost, each.value, each.mark.price)
    for order in portfolio.orders.values():
        if reserved := order.reserved:
            intent = order.intent
            stake(
                intent.market, intent.side, max(ZERO, intent.contracts - order.filled), reserved, reserved, intent.limit
            )
    return stakes


def stakes_apart(situation: Situation, groups: Container[str]) -> tuple[Decimal, Decimal]:
    """What the stakes in every other risk group put at risk, and the most that they could pay."""
    portfolio, weight = situation.portfolio, situation.limits.kelly_fraction
    at_risk, paid = portfolio.totals.value, portfolio.totals.contracts
    for market, held in situation.near.items():
        if situation.groups[market] in groups:
            at_risk, paid = at_risk - held.value, paid - held.contracts
    for order in portfolio.orders.values():
        if situation.groups[order.intent.market] not in groups:
            at_risk, paid = at_risk + order.reserved, paid + order.intent.contracts
    return weight * at_risk, weight * paid


def neutral_chances(stakes: Sequence[Stake], situation: Situation) -> dict[str, Decimal]:
    """Of YES: the mid where a tight book has been read, and otherwise the mark."""
    chances = {}
    for stake in stakes:
        prospect = situation.prospects.get(stake.market)
        touch = prospect.book.tight(situation.limits.max_spread) if prospect else None
        chances[stake.market] = touch.mid if touch else stake.side.of(stake.price)
    return chances
