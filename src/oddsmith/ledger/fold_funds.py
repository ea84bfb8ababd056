"""How entries change a fund's portfolio, and what its orders leave behind in their markets."""

from datetime import datetime, timedelta

from msgspec.structs import replace

from oddsmith.domain.accounts import RecentOrder
from oddsmith.domain.books import Level, Side, merged
from oddsmith.domain.forecasts import Forecast
from oddsmith.domain.making import Making
from oddsmith.domain.markets import venue_of
from oddsmith.domain.money import ONE
from oddsmith.domain.orders import Ended, Fill, Purpose
from oddsmith.domain.portfolio import HAND, OpenOrder, Portfolio
from oddsmith.ledger import entries as facts
from oddsmith.ledger.fold_markets import joined
from oddsmith.ledger.views import FUNDS, MAKING, MARKETS, SEEN, SHADOW, FundRecord, Views, shadow_of

PortfolioFact = (
    facts.Halted
    | facts.Resumed
    | facts.Intended
    | facts.Reported
    | facts.Marked
    | facts.Claimed
    | facts.Traded
    | facts.Transferred
    | facts.Adopted
    | facts.Reconciled
    | facts.BasketOpened
    | facts.BasketClosed
)
_RECENT = timedelta(days=1)
_LEAVING = (Purpose.CLOSE, Purpose.TAKE_PROFIT, Purpose.UNWIND)


def change_portfolio(views: Views, fact: PortfolioFact, at: datetime) -> None:
    fund = views.get(FUNDS, fact.fund)
    # A venue is read only while the clock is right, so an account takes the date from nothing else.
    unvouched = fund.opened.account and isinstance(fact, facts.Marked | facts.Halted | facts.Resumed)
    portfolio = fund.portfolio if unvouched else fund.portfolio.on(at.date())
    views.put(FUNDS, fact.fund, replace(fund, portfolio=_portfolio(portfolio, fact, at)))
    match fact:
        case facts.Reported():
            _reported(views, fact, fund, at)
        case facts.Intended():
            _intended(views, fact, at)
        case facts.Marked() | facts.Claimed():
            pass
        case facts.Reconciled():
            views.put(FUNDS, fact.fund, replace(views.get(FUNDS, fact.fund), mode=fact.mode, reconciled_at=at))
        case facts.Traded(fill=trade):
            _see(views, fact.fund, trade.id)
            notional = trade.contracts * trade.yes_price
            _remember(views, fact, trade.order or "", RecentOrder(trade.at, None, trade.contracts, notional))
        case facts.Transferred() | facts.Adopted():
            _see(views, fact.fund, *fact.records)


def _instruct_late(views: Views, fact: facts.Reported, order: OpenOrder) -> None:
    """What was forecast while an order rested holds for its fills too, however late they are booked."""
    owner = fact.fund.removesuffix(SHADOW)
    for forecast in views.get(MARKETS, fact.market).forecasts if order.intent.rests_until else ():
        if owner in forecast.funds and forecast.at >= order.at:
            instruct(views, replace(forecast, funds=(owner,)))


def instruct(views: Views, forecast: Forecast) -> None:
    """A forecast's ceiling and exit prices stay with the position, so that they outlast the forecast's freshness."""
    market = forecast.estimate.market
    for name in forecast.funds:
        equity = views.get(FUNDS, name).portfolio.equity
        for key in (name, shadow_of(name)):
            if (fund := views.find(FUNDS, key)) and (held := fund.portfolio.positions.get(market)):
                portfolio = fund.portfolio.holding({market: held.instructed(forecast, equity)})
                views.put(FUNDS, key, replace(fund, portfolio=portfolio))


def leave(views: Views, fact: facts.Intended | facts.Left, at: datetime) -> None:
    market = views.get(MARKETS, fact.market)
    views.put(MARKETS, fact.market, replace(market, closed_at=market.closed_at | {fact.fund: at}))


def _portfolio(portfolio: Portfolio, fact: PortfolioFact, at: datetime) -> Portfolio:
    match fact:
        case facts.Reported():
            return portfolio.after(fact.event, at)
        case facts.Intended():
            return portfolio.intend(fact.order, fact.intent, at)
        case facts.Marked():
            held = portfolio.positions if fact.venues else ()
            confirmed = dict.fromkeys([market for market in held if venue_of(market) in fact.venues])
            return portfolio.marked(confirmed | fact.marks, at)
        case facts.Claimed():
            return portfolio.release(fact.market, fact.contracts, fact.proceeds)
        case facts.Halted():
            return replace(portfolio, halted=fact.reason)
        case facts.Resumed():
            peak = portfolio.equity if portfolio.halted else portfolio.peak
            return replace(portfolio, halted="", peak=peak, losing_runs={})
        case facts.Traded(fill=fill):
            if fill.exposure is None or fill.fee is None:
                raise ValueError("a trade needs a direction and a fee")
            price = fill.exposure.of(fill.yes_price)
            return portfolio.traded(fact.market, fill.exposure, fill.contracts, price, fill.fee, HAND, at)
        case facts.Transferred():
            return portfolio.transferred(fact.amount)
        case facts.Adopted():
            return replace(portfolio.adopted(fact.holdings, at), cash=fact.cash)
        case facts.Reconciled():
            return replace(portfolio.no_later_than(at), shards=fact.shards, venue_value=fact.value)
        case facts.BasketOpened():
            return replace(portfolio, baskets=portfolio.baskets | {fact.key: fact.basket})
        case facts.BasketClosed():
            return replace(portfolio, baskets={key: each for key, each in portfolio.baskets.items() if key != fact.key})


def _intended(views: Views, fact: facts.Intended, at: datetime) -> None:
    if fact.intent.purpose is Purpose.STOP:
        market = views.get(MARKETS, fact.market)
        views.put(MARKETS, fact.market, replace(market, stopped_out=joined(market.stopped_out, (fact.fund,))))
    elif fact.intent.purpose in _LEAVING:
        leave(views, fact, at)


def _reported(views: Views, fact: facts.Reported, fund: FundRecord, at: datetime) -> None:
    """`fund` is as it was before."""
    event, order = fact.event, fund.portfolio.orders[fact.event.order]
    intent = order.intent
    if isinstance(event, Ended):
        _see(views, fact.fund, order.venue_id and f"order {order.venue_id}")
        if event.presumed and not intent.posting:
            _remember(views, fact, event.order, RecentOrder(at, (intent.contracts, intent.yes_limit)))
    elif isinstance(event, Fill):
        _see(views, fact.fund, event.record)
        _instruct_late(views, fact, order)
        if intent.posting:  # it took nobody's bid, and is meant to be repeated
            making = views.find(MAKING, fact.fund) or Making()
            views.put(MAKING, fact.fund, making.filled(fact.market, intent.side, event, intent.posting.mid, at))
            return
        yes_price, shape = intent.side.of(event.price), (intent.contracts, intent.yes_limit)
        _remember(views, fact, event.order, RecentOrder(at, shape, event.contracts, event.contracts * yes_price))
        if not fund.opened.account:  # a real fill is already gone from the real book
            _take(views, fact, intent.exposure.other, Level(ONE - intent.exposure.of(yes_price), event.contracts))


def _see(views: Views, fund: str, *records: str | None) -> None:
    for record in filter(None, records):
        views.put(SEEN, f"{fund} {record}", True)


def _remember(views: Views, fact: facts.Reported | facts.Traded, order: str, new: RecentOrder) -> None:
    """The fills of one order add up to one."""
    market = views.get(MARKETS, fact.market)
    recent = {key: each for key, each in market.recent.get(fact.fund, {}).items() if new.at - each.at < _RECENT}
    if old := recent.get(order):
        new = replace(new, filled=old.filled + new.filled, yes_notional=old.yes_notional + new.yes_notional)
    views.put(MARKETS, fact.market, replace(market, recent=market.recent | {fact.fund: recent | {order: new}}))


def _take(views: Views, fact: facts.Reported, side: Side, bid: Level) -> None:
    market = views.get(MARKETS, fact.market)
    taken = market.taken.get(fact.fund, {})
    taken = taken | {side: merged([*taken[side], bid]) if side in taken else (bid,)}
    views.put(MARKETS, fact.market, replace(market, taken=market.taken | {fact.fund: taken}))
