"""When to sell, and what a position is worth. Trust, budgets and caps never force a sale."""

from decimal import Decimal

from msgspec.structs import replace

from oddsmith.decide.beliefs import worth
from oddsmith.decide.checks import terms_to_sell
from oddsmith.decide.prices import lowest_sale_price
from oddsmith.decide.rules import Limits
from oddsmith.decide.situation import Prospect, Situation
from oddsmith.domain.books import Book
from oddsmith.domain.money import ZERO
from oddsmith.domain.orders import Purpose, Target
from oddsmith.domain.positions import Mark, Position
from oddsmith.domain.refusals import Refusal

_MARK_PLACES = Decimal("1e-12")


def fresh_mark(position: Position, book: Book, available: Book, limits: Limits) -> Mark:
    """What the bids would pay."""
    if book.is_crossed:
        return stale_mark(position, "its book is crossed")
    price = (available.value(position.side, position.contracts) / position.contracts).quantize(_MARK_PLACES)
    return Mark(price, price if book.tight(limits.max_spread) else position.mark.tight_price)


def stale_mark(position: Position, why: str) -> Mark:
    """The last tight mark, so that waiting for settlement is no drawdown."""
    return replace(position.mark, price=position.mark.tight_price, stale=why)


def stop_hit(position: Position, book: Book, limits: Limits) -> bool:
    """Only a tight book can trigger a stop: a vanished bid is not news."""
    if position.stop is None or not book.tight(limits.max_spread):
        return False
    return book.bids(position.side)[0].price <= position.stop


def exits(situation: Situation) -> tuple[list[Target], list[Refusal]]:
    targets, refusals = [], []
    for market, position in sorted(situation.near.items()):
        match situation.prospects.get(market) and _exit(position, situation.prospects[market], situation):
            case Target() as target:
                targets.append(target)
            case Refusal() as refusal:
                refusals.append(refusal)
    return targets, refusals


def _exit(position: Position, prospect: Prospect, situation: Situation) -> Target | Refusal | None:
    side, limits = position.side, situation.limits
    value = (
        None if position.to_settlement else worth(prospect.opinions, side, position.playbooks, situation.bound_weight)
    )
    if not situation.sellable(position) or (value is None and not position.is_watched):
        return None
    terms = terms_to_sell(prospect, situation)
    if isinstance(terms, Refusal):
        return terms
    bids = prospect.available.bids(side)
    floor = lowest_sale_price(bids[0].price, side, terms, limits) if bids else position.mark.tight_price

    def target(purpose: Purpose, limit: Decimal, cost: Decimal = ZERO) -> Target:
        return Target(prospect.market.id, side, cost, max(limit, floor), purpose)

    if stop_hit(position, prospect.book, limits):
        return target(Purpose.STOP, prospect.book.bids(side)[0].price - limits.max_spread)
    tight = prospect.book.tight(limits.max_spread)
    if tight and bids and position.take_profit is not None and bids[0].price >= position.take_profit:
        return target(Purpose.TAKE_PROFIT, position.take_profit)
    ceiling = min(position.ceilings.values(), default=None)
    better = [bid for bid in bids if value is not None and bid.price - terms.fees.per_contract(bid.price) > value]
    if better and ceiling != 0:
        return target(Purpose.PAST_FORECAST, better[-1].price)
    if ceiling is not None and position.is_over_ceiling:
        fair = position.mark.tight_price if value is None else min(value, position.mark.tight_price)
        return target(Purpose.CEILING, (bids[0].price if tight and bids else fair) - limits.max_spread, ceiling)
    return None
