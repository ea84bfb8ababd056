"""How entries change a fund's portfolio, and what its orders leave behind in their markets."""

from collections.abc import Iterable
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


def change_portfolio(views: Views, fact: PortfolioFact, at: datetime) -> None:
    fund = views.get(FUNDS, fact.fund)
    _leave_traces(views, fact, fund, at)
    if isinstance(fact, facts.Reconciled):
        fund = replace(fund, mode=fact.mode, reconciled_at=at)
    views.put(FUNDS, fact.fund, replace(fund, portfolio=_portfolio(fund.portfolio.on(at.date()), fact, at)))
    if isinstance(fact, facts.Reported) and isinstance(fact.event, Fill):
        _instruct_late(views, fact, fund.portfolio.orders[fact.event.order])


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
                positions = fund.portfolio.positions | {market: held.instructed(forecast, equity)}
                views.put(FUNDS, key, replace(fund, portfolio=replace(fund.portfolio, positions=positions)))


def leave(views: Views, fact: facts.Intended | facts.Left, at: datetime) -> None:
    market = views.get(MARKETS, fact.market)
    views.put(MARKETS, fact.market, replace(market, closed_at=market.closed_at | {fact.fund: at}))


def _portfolio(portfolio: Portfolio, fact: PortfolioFact, at: datetime) -> Portfolio:
    match fact:
        case facts.Halted():
            return replace(portfolio, halted=fact.reason)
        case facts.Resumed():
            peak = portfolio.equity if portfolio.halted else portfolio.peak
            return replace(portfolio, halted="", peak=peak, losing_runs={})
        case facts.Intended():
            return portfolio.intend(fact.order, fact.intent, at)
        case facts.Reported():
            return portfolio.after(fact.event, at)
        case facts.Marked():
            held = portfolio.positions if fact.venues else ()
            confirmed = dict.fromkeys(market for market in held if venue_of(market) in fact.venues)
            return portfolio.marked(confirmed | fact.marks, at)
        case facts.Claimed():
            return portfolio.release(fact.market, fact.contracts, fact.proceeds)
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
            return replace(portfolio, shards=fact.shards, venue_value=fact.value)
        case facts.BasketOpened():
            return replace(portfolio, baskets=portfolio.baskets | {fact.key: fact.basket})
        case facts.BasketClosed():
            return replace(portfolio, baskets={key: each for key, each in portfolio.baskets.items() if key != fact.key})


def _leave_traces(views: Views, fact: PortfolioFact, fund: FundRecord, at: datetime) -> None:
    match fact:
        case facts.Intended() if fact.intent.purpose is Purpose.STOP:
            market = views.get(MARKETS, fact.market)
            views.put(MARKETS, fact.market, replace(market, stopped_out=joined(market.stopped_out, (fact.fund,))))
        case facts.Intended() if fact.intent.purpose in (Purpose.CLOSE, Purpose.TAKE_PROFIT, Purpose.UNWIND):
            leave(views, fact, at)
        case facts.Reported(event=Fill() as fill):
            intent = fund.portfolio.orders[fill.order].intent
            yes_price = intent.side.of(fill.price)
            _see(views, fact.fund, filter(None, [fill.record]))
            if intent.posting:  # it took nobody's bid, and is meant to be repeated
                making = views.find(MAKING, fact.fund) or Making()
                views.put(MAKING, fact.fund, making.filled(fact.market, intent.side, fill, intent.posting.mid, at))
                return
            _remember(
                views,
                fact,
                fill.order,
                RecentOrder(at, (intent.contracts, intent.yes_limit), fill.contracts, fill.contracts * yes_price),
            )
            if not fund.opened.account:  # a real fill is already gone from the real book
                _take(views, fact, intent.exposure.other, Level(ONE - intent.exposure.of(yes_price), fill.contracts))
        case facts.Reported(event=Ended() as ended):
            order = fund.portfolio.orders[ended.order]
            _see(views, fact.fund, filter(None, [order.venue_id and f"order {order.venue_id}"]))
            if ended.presumed and not order.intent.posting:
                _remember(views, fact, ended.order, RecentOrder(at, (order.intent.contracts, order.intent.yes_limit)))
        case facts.Traded(fill=trade):
            _see(views, fact.fund, [trade.id])
            _remember(
                views,
                fact,
                trade.order or "",
                RecentOrder(trade.at, None, trade.contracts, trade.contracts * trade.yes_price),
            )
        case facts.Transferred() | facts.Adopted():
            _see(views, fact.fund, fact.records)


def _see(views: Views, fund: str, records: Iterable[str]) -> None:
    for record in records:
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
    taken = taken | {side: merged([*taken.get(side, ()), bid])}
    views.put(MARKETS, fact.market, replace(market, taken=market.taken | {fact.fund: taken}))
