"""Which prices an order may reach, and how many contracts a sum buys there."""

from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal

from oddsmith.decide.rules import Limits
from oddsmith.domain.books import Book, Level, Side, walk
from oddsmith.domain.markets import Grid, Market, Terms, days_until
from oddsmith.domain.money import ONE, ZERO, round_down, round_up

_LEAST_DAYS = 1 / 24
_ENDLESS = Decimal(10) ** 12


def grid_for(side: Side, terms: Terms) -> Grid:
    return terms.grid if side is Side.YES else terms.grid.mirrored()


def reachable_asks(book: Book, side: Side, terms: Terms, limits: Limits) -> list[Level]:
    asks = book.asks(side)
    worst = grid_for(side, terms).moved(asks[0].price, limits.slippage_ticks) if asks else ZERO
    return [level for level in asks if level.price <= worst]


def with_room_to_rest(asks: Sequence[Level]) -> list[Level]:
    """What an order cannot take now rests at its limit, so depth does not bound it."""
    return [*asks[:-1], Level(asks[-1].price, _ENDLESS)]


def lowest_sale_price(best_bid: Decimal, side: Side, terms: Terms, limits: Limits) -> Decimal:
    return grid_for(side, terms).moved(best_bid, -limits.slippage_ticks)


def fewest_contracts(price: Decimal, terms: Terms) -> Decimal:
    return round_up(max(terms.min_contracts, terms.min_value / price, ONE), ONE)


def budget_for(asks: Sequence[Level], contracts: Decimal, terms: Terms) -> Decimal:
    """What an order for this many must reserve: every contract at the worst price that it reaches."""
    return terms.fees.most_cost(contracts, walk(asks, contracts)[-1].price)


def most_contracts(asks: Sequence[Level], budget: Decimal, terms: Terms) -> Decimal:
    """The most whole contracts on offer whose `budget_for` fits."""
    most = offered = ZERO
    for level in asks:
        offered += level.contracts
        most = max(most, min(round_down(offered, ONE), terms.fees.affordable(budget, level.price)))
    return most


def years_to_settle(market: Market, now: datetime, limits: Limits) -> Decimal | None:
    if market.settles_at is None:
        return None
    days = days_until(market.settles_at, now)
    return Decimal(limits.overdue_days if days < 0 else max(days, _LEAST_DAYS)) / 365
