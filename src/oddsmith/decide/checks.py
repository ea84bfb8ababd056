"""What must be true before an order goes to a broker. Sizing asks first; `check` asks again at the last moment."""

from collections.abc import Sequence
from datetime import timedelta
from decimal import Decimal

from oddsmith.decide.beliefs import moved_against
from oddsmith.decide.caps import Caps
from oddsmith.decide.prices import grid_for
from oddsmith.decide.rules import Limits
from oddsmith.decide.situation import Prospect, Situation
from oddsmith.domain.books import Side, Touch, depth
from oddsmith.domain.fees import Action
from oddsmith.domain.markets import Status, Terms
from oddsmith.domain.money import dollars, plain
from oddsmith.domain.orders import Intent, Posting, Purpose
from oddsmith.domain.portfolio import OpenOrder, Portfolio
from oddsmith.domain.positions import Position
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
    if prospect.book.is_crossed:
        return Refusal(market.id, Reason.NO_TWO_SIDED_BOOK, "the book is crossed")
    return market.terms


def terms_to_buy(prospect: Prospect, situation: Situation) -> tuple[Terms, Touch] | Refusal:
    market, limits, terms = prospect.market.id, situation.limits, _terms_to_spend(prospect, situation)
    if isinstance(terms, Refusal):
        return terms
    touch = prospect.book.touch
    if touch is None:
        return Refusal(market, Reason.NO_TWO_SIDED_BOOK, "the book is one-sided or empty")
    if touch.spread > limits.max_spread:
        detail = f"{plain(touch.bid)} / {plain(touch.ask)} is wider than {plain(limits.max_spread)}"
        return Refusal(market, Reason.WIDE_SPREAD, detail)
    return _barred(prospect, situation) or (terms, touch)


def terms_to_quote(prospect: Prospect, situation: Situation) -> Terms | Refusal:
    """A quote needs no book, and may sell what is held."""
    market, terms = prospect.market.id, _terms_to_spend(prospect, situation)
    if isinstance(terms, Refusal):
        return terms
    held, baskets = situation.portfolio.positions.get(market), situation.portfolio.baskets.values()
    if (held and held.to_settlement) or any(market in basket.held for basket in baskets):
        return Refusal(market, Reason.HELD_TO_SETTLEMENT, "a quote could sell what is held there to settlement")
    return _barred(prospect, situation) or terms


def jumped(market: str, mid: Decimal | None, touch: Touch | None, limits: Limits) -> Refusal | None:
    """Whether a book that was tight at this mid has since moved far, either way, or come apart."""
    if mid is None or (touch and abs(touch.mid - mid) < limits.adverse_move):
        return None
    now = f"is now {plain(touch.mid)}" if touch else "the book is no longer tight"
    return Refusal(market, Reason.PRICE_JUMP, f"the mid was {plain(mid)}, and {now}")


def _terms_to_spend(prospect: Prospect, situation: Situation) -> Terms | Refusal:
    market, limits, now = prospect.market.id, situation.limits, situation.now
    terms = buying_stopped(market, situation) or terms_to_sell(prospect, situation)
    if isinstance(terms, Refusal):
        return terms
    age = (now - (terms.read_at or now)).total_seconds()
    if age > limits.terms_seconds:
        return Refusal(
            market, Reason.STALE_BOOK, f"its fees were read {age:.0f} s ago; the limit is {limits.terms_seconds:g}"
        )
    if terms.doubt:
        return Refusal(market, Reason.FEES_CHANGING, terms.doubt)
    if terms.fees_change_at and abs(terms.fees_change_at - now).total_seconds() <= limits.terms_seconds:
        return Refusal(market, Reason.FEES_CHANGING, f"its fees change at {terms.fees_change_at:%H:%M:%S} UTC")
    return terms


def _barred(prospect: Prospect, situation: Situation) -> Refusal | None:
    market = prospect.market.id
    if prospect.stopped_out:
        return Refusal(market, Reason.STOPPED_OUT, "this fund was stopped out of it and does not re-enter")
    if situation.shards is not None and prospect.market.shard not in situation.shards:
        return Refusal(
            market, Reason.SHARD_NOT_ALLOWED, f"it is on shard {prospect.market.shard}, which this fund does not use"
        )
    held = situation.portfolio.positions.get(market)
    if held and situation.sellable(held) < held.contracts:
        return held_by_hand(market, held)
    for order in situation.portfolio.orders.values():
        if order.intent.market == market and not order.intent.posting:
            return Refusal(market, Reason.ORDER_RESTING, "an order of this fund is already open in it")
    return None


def held_by_hand(market: str, held: Position) -> Refusal:
    detail = f"{plain(held.by_hand)} contracts were bought by hand, and the fund is not set to manage_positions"
    return Refusal(market, Reason.HELD_BY_HAND, detail)


def unresolved(portfolio: Portfolio, selling: str | None = None) -> Refusal | None:
    """While any order's fate is open, nothing else is sent.

    A signed one cannot be cancelled or mistaken for another, so it holds up no `selling` of another market.
    """
    for order, each in portfolio.orders.items():
        if not (each.resting or (each.signed and selling not in (None, each.intent.market))):
            detail = (
                f"the outcome of order {order} is unknown ({each.unknown or 'it was cut off'}). Each cycle asks the "
                f"venue again; if you know, say so with `oddsmith resolve {order} --filled N`"
            )
            return Refusal(each.intent.market, Reason.ORDER_UNRESOLVED, detail)
    return None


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
    caps = Caps(situation, equity)
    for intent in intents:
        refusal = unresolved(situation.portfolio, intent.market if intent.action is Action.SELL else None)
        if intent.posting:
            refusal = refusal or _check_quote(intent, intent.posting, situation) or _fit_quote(intent, situation, caps)
        elif intent.action is Action.BUY:
            refusal = refusal or _check_buy(intent, situation) or _crossing(intent, situation)
            refusal = refusal or caps.spend(
                intent.market, caps.draw(intent.market, intent.backing.shares), intent.reserve
            )
        if refusal := refusal or (_check_sale(intent, situation) if intent.action is Action.SELL else None):
            return refusal
    return None


def _check_buy(intent: Intent, situation: Situation) -> Refusal | None:
    market, side, prospect = intent.market, intent.side, situation.prospects[intent.market]
    tradable = other_side_held(market, side, situation.portfolio) or terms_to_buy(prospect, situation)
    if isinstance(tradable, Refusal):
        return tradable
    terms, touch = tradable
    if intent.purpose is Purpose.EDGE:
        backers = (each.forecast for each in prospect.opinions if each.forecast.version in intent.backing.shares)
        if all(moved_against(forecast, side, touch, situation.limits) for forecast in backers):
            return Refusal(market, Reason.STALE_FORECAST, "its forecast went stale before the order could be sent")
    if terms.yes_only and side is Side.NO:
        return Refusal(market, Reason.UNTRADABLE, "the venue sells only its YES; its NO is the other outcome's market")
    if not terms.fees.least_deposit and terms.fees.most_cost(intent.contracts, intent.limit) > intent.reserve:
        return Refusal(market, Reason.FEES_CHANGING, "its fees rose after the order was sized")
    grid, asks = grid_for(side, terms), prospect.available.asks(side)
    offered = depth(level for level in asks if level.price <= intent.limit)
    if not offered or (offered < intent.contracts and not intent.rests_until):
        return Refusal(market, Reason.PRICE_MOVED, f"only {plain(offered)} are still offered at {plain(intent.limit)}")
    if intent.limit > grid.moved(asks[0].price, situation.limits.slippage_ticks):
        return Refusal(market, Reason.PRICE_MOVED, f"the ask fell to {plain(asks[0].price)}; the market may know more")
    return _off_grid(intent, terms) or _repeat(intent, terms, situation)


def _check_quote(intent: Intent, posting: Posting, situation: Situation) -> Refusal | None:
    market, prospect, limits = intent.market, situation.prospects[intent.market], situation.limits
    terms = terms_to_quote(prospect, situation)
    if isinstance(terms, Refusal):
        return terms
    backed = any(each.forecast.version in intent.backing.shares for each in prospect.opinions)
    if not backed or (intent.rests_until or situation.now) <= situation.now:
        return Refusal(market, Reason.STALE_FORECAST, "it went stale before the quote could be sent")
    if terms.fees != posting.fees:
        return Refusal(market, Reason.FEES_CHANGING, "its fees changed after the quote was priced")
    if any(each.intent.side is intent.side for each in situation.portfolio.quotes(market).values()):
        return Refusal(market, Reason.ORDER_RESTING, f"a quote for {intent.side.upper()} is still open in it")
    if (asks := prospect.book.asks(intent.side)) and asks[0].price <= intent.limit:
        return Refusal(market, Reason.PRICE_MOVED, f"the ask fell to {plain(asks[0].price)}, and a quote never takes")
    jump = jumped(market, posting.mid, prospect.book.tight(limits.max_spread), limits)
    return jump or _crossing(intent, situation) or _off_grid(intent, terms)


def _fit_quote(intent: Intent, situation: Situation, caps: Caps) -> Refusal | None:
    market, at_risk = intent.market, situation.portfolio.at_risk(OpenOrder(intent, intent.reserve, situation.now))
    refusal = caps.with_budgets().spend(market, caps.quote_draw(market, intent.backing.shares), at_risk)
    return refusal or caps.spend(market, caps.cash(market), intent.reserve - at_risk)


def _crossing(intent: Intent, situation: Situation) -> Refusal | None:
    for order in situation.portfolio.orders.values():
        if intent.crosses(order.intent):
            return Refusal(intent.market, Reason.ORDER_RESTING, "it could trade with an order of this fund's own")
    return None


def _check_sale(intent: Intent, situation: Situation) -> Refusal | None:
    market, prospect = intent.market, situation.prospects[intent.market]
    terms = terms_to_sell(prospect, situation)
    if isinstance(terms, Refusal):
        return terms
    held, bids = situation.portfolio.positions.get(market), prospect.available.bids(intent.side)
    if held is None or held.side is not intent.side or situation.sellable(held) < intent.contracts:
        return Refusal(
            market, Reason.NOTHING_HELD, f"fewer than {plain(intent.contracts)} {intent.side.upper()} are held"
        )
    wanted = depth(level for level in bids if level.price >= intent.limit)
    if not wanted or (terms.fees.least_deposit and wanted < intent.contracts):
        return Refusal(market, Reason.NO_BID, f"the bid of {plain(intent.limit)} is gone")
    return _off_grid(intent, terms)


def _off_grid(intent: Intent, terms: Terms) -> Refusal | None:
    if terms.grid.at_or_below(intent.yes_limit) == intent.yes_limit:
        return None
    return Refusal(intent.market, Reason.PRICE_MOVED, f"{plain(intent.limit)} is no longer on the price grid")


def _repeat(intent: Intent, terms: Terms, situation: Situation) -> Refusal | None:
    """An order of about the same size and price as a recent one, in either direction, is likely a slip."""
    # A basket counts its own fills, and must be free to finish a leg.
    if intent.basket or not (recent := situation.prospects[intent.market].recent):
        return None
    since = situation.now - timedelta(minutes=situation.limits.duplicate_minutes)
    low, high = (terms.grid.moved(intent.yes_limit, ticks) for ticks in (-1, 1))
    for earlier in recent:
        for contracts, price in earlier.shapes if earlier.at > since else ():
            if abs(contracts - intent.contracts) <= terms.min_contracts and low <= price <= high:
                detail = f"{plain(contracts)} were ordered at a YES price of {plain(price)} at {earlier.at:%H:%M} UTC"
                return Refusal(intent.market, Reason.LIKELY_DUPLICATE, detail)
    return None
