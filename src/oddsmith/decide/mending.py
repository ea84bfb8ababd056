"""Finishing a basket whose legs are bought one by one: complete it or unwind it, whichever loses less."""

from dataclasses import dataclass
from decimal import Decimal

from oddsmith.decide import prices
from oddsmith.decide.checks import terms_to_sell
from oddsmith.decide.situation import Situation
from oddsmith.domain.books import Side, depth, walk
from oddsmith.domain.fees import Action
from oddsmith.domain.money import total
from oddsmith.domain.orders import Intent, Purpose
from oddsmith.domain.portfolio import Basket
from oddsmith.domain.refusals import Refusal


@dataclass(frozen=True)
class Plan:
    intents: list[Intent]
    result: Decimal  # of the whole basket, at worst


def worst_result(basket: Basket) -> Decimal:
    """At most one market pays YES, and at worst it is the one in which most NO is held."""
    return total(basket.held.values()) - max(basket.held.values()) - basket.spent


def is_level(basket: Basket) -> bool:
    return len(set(basket.held.values())) == 1


def plans(key: str, basket: Basket, situation: Situation) -> list[Plan]:
    """The ways to level the legs that stay within the basket's stated loss, best first."""
    found = (_levelled(key, basket, pick(basket.held.values()), situation) for pick in (max, min))
    return sorted((plan for plan in found if plan and plan.result >= -basket.most_loss), key=lambda plan: -plan.result)


def _levelled(key: str, basket: Basket, contracts: Decimal, situation: Situation) -> Plan | None:
    intents, result = [], contracts * (len(basket.held) - 1) - basket.spent
    for market, held in basket.held.items():
        if held == contracts:
            continue
        prospect, gap = situation.prospects.get(market), abs(contracts - held)
        if prospect is None or isinstance(terms := terms_to_sell(prospect, situation), Refusal):
            return None
        buying = held < contracts
        book = prospect.available
        taken = walk(
            prices.reachable_asks(book, Side.NO, terms, situation.limits) if buying else book.bids(Side.NO), gap
        )
        if depth(taken) < gap:
            return None
        # Every contract is counted at the limit, so that no way of filling can pass the stated loss.
        limit = taken[-1].price
        if buying:
            reserve = terms.fees.most_cost(gap, limit)
            intents.append(
                Intent(market, Side.NO, Action.BUY, gap, limit, Purpose.BASKET, reserve, basket.backing, basket=key)
            )
            result -= reserve
        else:
            intents.append(Intent(market, Side.NO, Action.SELL, gap, limit, Purpose.UNWIND, basket=key))
            result += gap * (limit - terms.fees.per_contract(limit)) - terms.fees.rounding_allowance
    return Plan(intents, result)
