"""How each entry changes the views. Appending and verifying both run this, and it reads nothing but the chain."""

from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from typing import TypeVarTuple

from msgspec.structs import replace

from oddsmith.decide import standing
from oddsmith.decide.standing import EventRecord, Tally
from oddsmith.domain.books import Level, merged
from oddsmith.domain.fees import Action
from oddsmith.domain.forecasts import Forecast, playbook_of
from oddsmith.domain.markets import venue_of
from oddsmith.domain.money import ONE, ZERO
from oddsmith.domain.orders import Fill, Purpose
from oddsmith.domain.portfolio import Portfolio
from oddsmith.ledger import entries as facts
from oddsmith.ledger.views import (
    CURVES,
    CYCLES,
    FUNDS,
    GROUPS,
    LAST_CYCLE,
    LINKS,
    MARKETS,
    PLAYBOOKS,
    SCORES,
    SPENDING,
    VERSIONS,
    CurveRecord,
    CycleRecord,
    FundRecord,
    GroupRecord,
    MarketRecord,
    VersionRecord,
    Views,
)

Rest = TypeVarTuple("Rest")


def fold(views: Views, fact: facts.AnyFact, at: datetime) -> None:
    match fact:
        case facts.CycleStarted():
            last = views.find(LAST_CYCLE, fact.cycle)
            views.put(CYCLES, fact.key, CycleRecord(fact, at, views.get(CYCLES, last).number + 1 if last else 1))
            views.put(LAST_CYCLE, fact.cycle, fact.key)
        case facts.CycleEnded():
            views.put(CYCLES, fact.key, replace(views.get(CYCLES, fact.key), ended=fact))
        case facts.FundOpened():
            views.put(FUNDS, fact.fund, FundRecord(fact, at, Portfolio(cash=fact.bankroll, peak=fact.bankroll)))
        case facts.FundRetired():
            views.put(FUNDS, fact.fund, replace(views.get(FUNDS, fact.fund), retired_at=at))
        case facts.Halted() | facts.Resumed() | facts.Intended() | facts.Reported() | facts.Marked() | facts.Claimed():
            fund = views.get(FUNDS, fact.fund)
            _note_in_market(views, fact, fund.portfolio, at)
            views.put(FUNDS, fact.fund, replace(fund, portfolio=_portfolio(fund.portfolio.on(at.date()), fact, at)))
        case facts.VersionAdopted():
            name = playbook_of(fact.version)
            if views.find(VERSIONS, fact.version) is None:
                views.put(VERSIONS, fact.version, VersionRecord(parent=views.find(PLAYBOOKS, name)))
            views.put(PLAYBOOKS, name, fact.version)
        case facts.Followed():
            _follow(views, fact)
        case facts.Sampled():
            market = views.get(MARKETS, fact.market)
            views.put(MARKETS, fact.market, replace(market, sample=fact.mid))
            views.put(GROUPS, market.risk_group, replace(views.get(GROUPS, market.risk_group), sampled=True))
        case facts.CurveFitted():
            curve = views.find(CURVES, fact.venue) or CurveRecord()
            views.put(CURVES, fact.venue, replace(curve, gamma=fact.gamma, fitted_events=fact.events))
        case facts.Forecasted():
            _forecast(views, fact)
        case facts.Lapsed():
            market = views.get(MARKETS, fact.market)
            left = _withdrawn(market.forecasts, playbook_of(fact.version), (fact.fund,))
            views.put(MARKETS, fact.market, replace(market, forecasts=left))
        case facts.Quoted():
            for name, mid in fact.mids.items():
                market = views.get(MARKETS, name)
                matured = [version for version, made in market.scored_at.items() if made <= fact.matured_at]
                _revalue(views, market, matured, mid, at, final=False)
                views.put(MARKETS, name, replace(market, quoted_on=at.date()))
        case facts.Settled():
            _settle(views, fact, at)
        case facts.Spent():
            _spend(views, fact)
        case facts.Refused():
            pass


def _portfolio(portfolio: Portfolio, fact: facts.AnyFact, at: datetime) -> Portfolio:
    match fact:
        case facts.Halted():
            return replace(portfolio, halted=fact.reason)
        case facts.Resumed():
            return replace(
                portfolio, halted="", peak=portfolio.equity if portfolio.halted else portfolio.peak, losing_runs={}
            )
        case facts.Intended():
            return portfolio.intend(fact.order, fact.intent)
        case facts.Reported():
            return portfolio.after(fact.event, at)
        case facts.Marked():
            confirmed = dict.fromkeys(market for market in portfolio.positions if venue_of(market) in fact.venues)
            return portfolio.marked(confirmed | fact.marks, at)
        case facts.Claimed():
            return portfolio.release(fact.market, fact.contracts, fact.proceeds)
    return portfolio


def _note_in_market(views: Views, fact: facts.AnyFact, portfolio: Portfolio, at: datetime) -> None:
    """What outlives a position: that a stop or the operator closed it, and the depth that it used."""
    match fact:
        case facts.Intended() if fact.intent.purpose is Purpose.STOP:
            market = views.get(MARKETS, fact.market)
            views.put(MARKETS, fact.market, replace(market, stopped_out=_joined(market.stopped_out, (fact.fund,))))
        case facts.Intended() if fact.intent.purpose is Purpose.CLOSE:
            market = views.get(MARKETS, fact.market)
            views.put(MARKETS, fact.market, replace(market, closed_at=market.closed_at | {fact.fund: at}))
        case facts.Reported(event=Fill() as fill):
            intent, market = portfolio.orders[fill.order].intent, views.get(MARKETS, fact.market)
            # Buying one side takes the other side's bids.
            side, price = (
                (intent.side.other, ONE - fill.price) if intent.action is Action.BUY else (intent.side, fill.price)
            )
            taken = market.taken.get(fact.fund, {})
            taken = taken | {side: merged([*taken.get(side, ()), Level(price, fill.contracts)])}
            views.put(MARKETS, fact.market, replace(market, taken=market.taken | {fact.fund: taken}))


def _follow(views: Views, fact: facts.Followed) -> None:
    links = _joined((fact.event,), fact.links)
    name, *others = sorted({found for link in links if (found := views.find(LINKS, link))}) or [fact.event]
    group = views.find(GROUPS, name) or GroupRecord()
    for other in others:
        group = _absorb(views, name, group, other)
    group = replace(group, links=_joined(group.links, links), markets=_joined(group.markets, (fact.market,)))
    views.put(GROUPS, name, group)
    for link in group.links if others else links:
        views.put(LINKS, link, name)
    known = views.find(MARKETS, fact.market)
    views.put(MARKETS, fact.market, replace(known, followed=fact) if known else MarketRecord(fact, name))


def _absorb(views: Views, name: str, group: GroupRecord, other_name: str) -> GroupRecord:
    other = views.get(GROUPS, other_name)
    versions: set[str] = set()
    for each in other.markets:
        market = views.get(MARKETS, each)
        versions |= market.scored_at.keys()
        views.put(MARKETS, each, replace(market, risk_group=name))
    for version in sorted(versions):
        scores = views.get(SCORES, f"{version} {other_name}")
        views.put(SCORES, f"{version} {other_name}", EventRecord())
        _rescore(views, version, name, standing.merge, scores)
    views.put(GROUPS, other_name, GroupRecord())
    return GroupRecord(group.links + other.links, group.markets + other.markets, group.sampled or other.sampled)


def _forecast(views: Views, fact: facts.Forecasted) -> None:
    forecast, version = fact.forecast, fact.forecast.version
    market, record = views.get(MARKETS, fact.market), views.get(VERSIONS, version)
    views.put(VERSIONS, version, replace(record, forecasts=record.forecasts + 1))
    if fact.score:
        _rescore(views, version, market.risk_group, standing.add_score, fact.market, fact.score)
        market = replace(market, scored_at=market.scored_at | {version: forecast.at})
    forecasts = (*_withdrawn(market.forecasts, forecast.playbook, forecast.funds), forecast)
    views.put(
        MARKETS, fact.market, replace(market, forecasts=forecasts, forecast_by=_joined(market.forecast_by, (version,)))
    )
    estimate = forecast.estimate
    for name in forecast.funds if estimate.stop is not None or estimate.take_profit is not None else ():
        fund = views.get(FUNDS, name)
        held = fund.portfolio.positions.get(fact.market)
        if held and forecast.playbook in held.playbooks:
            positions = fund.portfolio.positions | {fact.market: held.exiting_at(estimate.stop, estimate.take_profit)}
            views.put(FUNDS, name, replace(fund, portfolio=replace(fund.portfolio, positions=positions)))


def _withdrawn(forecasts: tuple[Forecast, ...], playbook: str, funds: tuple[str, ...]) -> tuple[Forecast, ...]:
    """The forecasts, with this playbook's no longer addressed to these funds."""
    narrowed = (
        replace(each, funds=tuple(fund for fund in each.funds if fund not in funds))
        if each.playbook == playbook
        else each
        for each in forecasts
    )
    return tuple(each for each in narrowed if each.funds)


def _settle(views: Views, fact: facts.Settled, at: datetime) -> None:
    market = views.get(MARKETS, fact.market)
    if market.settled:
        raise ValueError(f"{fact.market} is already settled")
    _revalue(views, market, list(market.scored_at), fact.payout, at, final=True)
    if market.sample is not None:
        venue, mid = venue_of(fact.market), market.sample.quantize(Decimal("0.001"))
        curve = views.find(CURVES, venue) or CurveRecord()
        events, paid = curve.samples.get(mid, (0, ZERO))
        views.put(CURVES, venue, replace(curve, samples=curve.samples | {mid: (events + 1, paid + fact.payout)}))
    views.put(MARKETS, fact.market, replace(market, settled=fact, forecasts=(), taken={}))


def _revalue(
    views: Views, market: MarketRecord, versions: list[str], payout: Decimal, at: datetime, *, final: bool
) -> None:
    for version in versions:
        _rescore(views, version, market.risk_group, standing.revalue, market.followed.market, payout, at.date(), final)


def _rescore(
    views: Views,
    version: str,
    group: str,
    change: Callable[[Tally, EventRecord, *Rest], tuple[Tally, EventRecord]],
    *rest: *Rest,
) -> None:
    record, key = views.get(VERSIONS, version), f"{version} {group}"
    tally, scores = change(record.tally, views.find(SCORES, key) or EventRecord(), *rest)
    views.put(VERSIONS, version, replace(record, tally=tally))
    views.put(SCORES, key, scores)


def _spend(views: Views, fact: facts.Spent) -> None:
    day, record = fact.day.isoformat(), views.get(VERSIONS, fact.version)
    views.put(SPENDING, day, (views.find(SPENDING, day) or ZERO) + fact.dollars)
    views.put(VERSIONS, fact.version, replace(record, cost=record.cost + fact.dollars))
    for name in fact.funds:
        fund = views.get(FUNDS, name)
        views.put(FUNDS, name, replace(fund, research_cost=fund.research_cost + fact.dollars))


def _joined(first: tuple[str, ...], second: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(first + second))
