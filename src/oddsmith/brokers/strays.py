"""Whose a fill is, when the venue does not say which order made it. Pure."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from decimal import Decimal

from msgspec.structs import replace

from oddsmith.domain.accounts import Holding, Statement, VenueFill, VenueOrder
from oddsmith.domain.books import Level, Side
from oddsmith.domain.fees import Action
from oddsmith.domain.money import CENT, MICRO, ZERO, total
from oddsmith.domain.portfolio import OpenOrder, Portfolio
from oddsmith.domain.positions import Position

CLOCK_SKEW = timedelta(seconds=30)  # the most that either venue accepts in a signature
MOST_FEE = Decimal("0.03")  # on one contract, at any known rate

Owned = tuple[str | None, VenueFill]  # by this order of ours, or by none


def attribute(
    fills: Sequence[VenueFill],
    portfolio: Portfolio,
    statement: Statement,
    found: Mapping[str, VenueOrder],
    now: datetime,
    lag: timedelta,
) -> list[Owned]:
    """Those of one market's fills that can now be booked. The others wait for a later reading."""
    market = fills[0].market
    quotes = portfolio.quotes(market)
    made = [pair for key, order in quotes.items() for pair in _of_quote(key, order, found.get(key), fills)]
    # What is left is proven against the position, and so must wait until the quotes' fills are in it.
    if made or any(_at_its_price(fill, order) for fill in fills for order in quotes.values()):
        return made
    proven = _proven(fills, portfolio, statement)
    orders = [pair for pair in portfolio.orders.items() if pair[1].intent.market == market and pair[0] not in quotes]
    if not orders:
        return [(None, fill) for fill in proven]
    [(key, order), *others] = orders
    return [(key, fill) for fill in proven] if not others and _could_have_made(order, proven, now, lag) else []


def net(held: Holding | Position | None) -> Decimal:
    return ZERO if held is None else held.contracts if held.side is Side.YES else -held.contracts


def _of_quote(key: str, order: OpenOrder, found: VenueOrder | None, fills: Sequence[VenueFill]) -> list[Owned]:
    """Two quotes' fills can cancel out, so the position cannot prove them. Their prices tell them apart.

    The venue's record of the order, where there is one, bounds them and gives their fee.
    """
    intent, made = order.intent, list[Owned]()
    left = (found.filled if found else intent.contracts) - order.filled
    for fill in sorted(fills, key=lambda each: each.at):
        if intent.posting and _at_its_price(fill, order) and fill.contracts <= left:
            [fee] = intent.posting.fees.charged(Action.BUY, [Level(intent.limit, fill.contracts)], maker=True)
            if found and found.fees is not None:
                fee = (found.fees * fill.contracts / found.filled).quantize(MICRO)
            made.append((key, replace(fill, exposure=intent.side, fee=fee if fill.fee is None else fill.fee)))
            left -= fill.contracts
    return made


def _at_its_price(fill: VenueFill, order: OpenOrder) -> bool:
    intent = order.intent
    passive = not fill.taker and fill.yes_price == intent.yes_limit and fill.exposure in (None, intent.side)
    return passive and fill.at >= order.at - CLOCK_SKEW


def _proven(fills: Sequence[VenueFill], portfolio: Portfolio, statement: Statement) -> list[VenueFill]:
    """Fills of one market that name no known order, if they add up to the change in its position; else none."""
    market = fills[0].market
    held = net(portfolio.positions.get(market))
    # Once a market has settled, only its payout shows the position.
    last = next((each.held for each in statement.payouts if each.market == market), None)
    change = net(statement.holdings.get(market, last)) - held
    exposure, proven = Side.YES if change > 0 else Side.NO, []
    if total(fill.contracts for fill in fills) != abs(change):
        return []
    for fill in fills:
        fee = fill.fee
        if fee is None and fill.cash is not None:
            selling = held * change < 0
            value = fill.contracts * (exposure.other if selling else exposure).of(fill.yes_price)
            fee = value - fill.cash if selling else fill.cash - value
        if fill.exposure is exposure.other or fee is None or abs(fee) > fill.contracts * MOST_FEE + CENT:
            return []
        proven.append(replace(fill, exposure=exposure, fee=fee))
    return proven


def _could_have_made(order: OpenOrder, fills: Sequence[VenueFill], now: datetime, lag: timedelta) -> bool:
    intent, side = order.intent, order.intent.exposure
    # A fill that names an order is worth waiting on: that order's own record would settle the matter.
    ripe = now - order.at >= lag or all(fill.order is None for fill in fills)
    possible = all(
        fill.exposure is side
        and side.of(fill.yes_price) <= side.of(intent.yes_limit)
        and fill.at >= order.at - CLOCK_SKEW
        and (fill.taker or intent.rests_until is not None)
        for fill in fills
    )
    return ripe and possible and total(fill.contracts for fill in fills) <= intent.contracts - order.filled
