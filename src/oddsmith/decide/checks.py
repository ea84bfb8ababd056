"""What must be true before an order goes to a broker. Sizing asks first; `check` asks again at the last moment."""

from collections.abc import Sequence
from decimal import Decimal

from oddsmith.decide.caps import Caps
from oddsmith.decide.rules import Limits
from oddsmith.decide.situation import Prospect, Situation
from oddsmith.domain.books import Side, Touch
from oddsmith.domain.fees import Action
from oddsmith.domain.markets import Status, Terms
from oddsmith.domain.money import dollars, plain
from oddsmith.domain.orders import Intent
from oddsmith.domain.portfolio import Portfolio
from oddsmith.domain.refusals import Reason, Refusal


def terms_to_sell(prospect: Prospect, situation: Situation) -> Terms | Refusal:
    """A sale needs only an open market, known fees and a fresh book."""
    market, limits = prospect.market, situation.limits
    if market.state.status is not Status.OPEN:
        return Refusal(market.id, Reason.NOT_OPEN, f"the market is {market.state.status}")
    if market.terms is None:
        return Refusal(market.id, Reason.UNTRADABLE, market.untradable)
    age = prospect.book.age(situation.now)
    if age > limits.book_seconds:
        return Refusal(
            market.id, Reason.STALE_BOOK, f"the book is {age:.0f} s old; the limit is {limits.book_seconds:g}"
        )
    return market.terms


def terms_to_buy(prospect: Prospect, situation: Situation) -> tuple[Terms, Touch] | Refusal:
    market, limits, now = prospect.market.id, situation.limits, situation.now
    terms = buying_stopped(market, situation) or terms_to_sell(prospect, situation)
    if isinstance(terms, Refusal):
        return terms
    age = (now - terms.read_at).total_seconds()
    if age > limits.terms_seconds:
        return Refusal(
            market, Reason.STALE_BOOK, f"its fees were read {age:.0f} s ago; the limit is {limits.terms_seconds:g}"
        )
    if terms.fees_change_at and abs(terms.fees_change_at - now).total_seconds() <= limits.terms_seconds:
        return Refusal(market, Reason.FEES_CHANGING, f"its fees change at {terms.fees_change_at:%H:%M:%S} UTC")
    touch = prospect.book.touch
    if touch is None:
        return Refusal(market, Reason.NO_TWO_SIDED_BOOK, "the book is one-sided, empty or crossed")
    if touch.spread > limits.max_spread:
        detail = f"{plain(touch.bid)} / {plain(touch.ask)} is wider than {plain(limits.max_spread)}"
        return Refusal(market, Reason.WIDE_SPREAD, detail)
    if prospect.stopped_out:
        return Refusal(market, Reason.STOPPED_OUT, "this fund was stopped out of it and does not re-enter")
    return terms, touch


def buying_stopped(market: str, situation: Situation) -> Refusal | None:
    portfolio, limit = situation.portfolio.on(situation.now.date()), situation.limits.daily_loss
    if portfolio.halted:
        return Refusal(market, Reason.HALTED, portfolio.halted)
    lost = portfolio.day_start - portfolio.day_low
    if limit is not None and lost > 0 and lost >= limit * portfolio.day_start:
        detail = f"{dollars(lost)} of {dollars(portfolio.day_start)} was lost today; the limit is {limit:.0%}"
        return Refusal(market, Reason.DAILY_LOSS, detail)
    return None


def other_side_held(market: str, side: Side, portfolio: Portfolio) -> Refusal | None:
    held = portfolio.positions.get(market)
    if held and held.side is not side:
        return Refusal(market, Reason.OTHER_SIDE_HELD, f"{plain(held.contracts)} {held.side.upper()} are held")
    return None


def drawdown_breach(portfolio: Portfolio, limits: Limits) -> str | None:
    equity = portfolio.equity
    if equity >= portfolio.peak or portfolio.peak - equity < limits.drawdown * portfolio.peak:
        return None
    return (
        f"equity {dollars(equity)} is {1 - equity / portfolio.peak:.1%} under its peak of {dollars(portfolio.peak)}; "
        f"the limit is {limits.drawdown:.0%}"
    )


def check(intents: Sequence[Intent], situation: Situation, equity: Decimal) -> Refusal | None:
    """Pass or refuse intents as one, against the portfolio as it is this instant.

    `equity` is what they were sized on; otherwise each order's own spread and fee would shrink the next one's caps.
    """
    portfolio, caps = situation.portfolio, Caps(situation, equity)
    for intent in intents:
        market, prospect = intent.market, situation.prospects[intent.market]
        if unknown := [order for order, each in portfolio.orders.items() if each.unknown]:
            return Refusal(market, Reason.ORDER_UNRESOLVED, f"the outcome of order {unknown[0]} is unknown")
        buying = intent.action is Action.BUY
        terms = terms_to_buy(prospect, situation) if buying else terms_to_sell(prospect, situation)
        if isinstance(terms, Refusal):
            return terms
        if buying:
            draw = caps.draw(market, intent.backing.shares)
            refusal = other_side_held(market, intent.side, portfolio) or caps.spend(market, draw, intent.reserve)
            if refusal:
                return refusal
        elif (
            (held := portfolio.positions.get(market)) is None
            or held.side is not intent.side
            or held.contracts < intent.contracts
        ):
            return Refusal(
                market, Reason.NOTHING_HELD, f"fewer than {plain(intent.contracts)} {intent.side.upper()} are held"
            )
    return None
