"""How entries change markets, risk groups and scores."""

from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from typing import TypeVarTuple

from msgspec.structs import replace

from oddsmith.decide import standing
from oddsmith.decide.standing import EventRecord, Tally
from oddsmith.domain.forecasts import Forecast, playbook_of
from oddsmith.domain.markets import venue_of
from oddsmith.domain.money import ZERO
from oddsmith.ledger import entries as facts
from oddsmith.ledger.views import (
    CURVES,
    GROUPS,
    LINKS,
    MARKETS,
    SCORES,
    VERSIONS,
    CurveRecord,
    GroupRecord,
    MarketRecord,
    Views,
)

Rest = TypeVarTuple("Rest")


def sample(views: Views, fact: facts.Sampled) -> None:
    market = views.get(MARKETS, fact.market)
    views.put(MARKETS, fact.market, replace(market, sample=fact.mid))
    views.put(GROUPS, market.risk_group, replace(views.get(GROUPS, market.risk_group), sampled=True))


def lapse(views: Views, fact: facts.Lapsed) -> None:
    market = views.get(MARKETS, fact.market)
    left = _withdrawn(market.forecasts, playbook_of(fact.version), (fact.fund,))
    views.put(MARKETS, fact.market, replace(market, forecasts=left))


def quote(views: Views, fact: facts.Quoted, at: datetime) -> None:
    for name, mid in fact.mids.items():
        market = views.get(MARKETS, name)
        matured = [version for version, made in market.scored_at.items() if made <= fact.matured_at]
        _revalue(views, market, matured, mid, at, final=False)
        views.put(MARKETS, name, replace(market, quoted_on=at.date()))


def follow(views: Views, fact: facts.Followed) -> None:
    links = joined((fact.event,), fact.links)
    name, *others = sorted({found for link in links if (found := views.find(LINKS, link))}) or [fact.event]
    group = views.find(GROUPS, name) or GroupRecord()
    for other in others:
        group = _absorb(views, name, group, other)
    group = replace(group, links=joined(group.links, links), markets=joined(group.markets, (fact.market,)))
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


def forecast(views: Views, fact: facts.Forecasted) -> None:
    forecast, version = fact.forecast, fact.forecast.version
    market, record = views.get(MARKETS, fact.market), views.get(VERSIONS, version)
    views.put(VERSIONS, version, replace(record, forecasts=record.forecasts + 1))
    if fact.score:
        _rescore(views, version, market.risk_group, standing.add_score, fact.market, fact.score)
        market = replace(market, scored_at=market.scored_at | {version: forecast.at})
    forecasts = (*_withdrawn(market.forecasts, forecast.playbook, forecast.funds), forecast)
    views.put(
        MARKETS, fact.market, replace(market, forecasts=forecasts, forecast_by=joined(market.forecast_by, (version,)))
    )


def _withdrawn(forecasts: tuple[Forecast, ...], playbook: str, funds: tuple[str, ...]) -> tuple[Forecast, ...]:
    """The forecasts, with this playbook's no longer addressed to these funds."""
    narrowed = (
        replace(each, funds=tuple(fund for fund in each.funds if fund not in funds))
        if each.playbook == playbook
        else each
        for each in forecasts
    )
    return tuple(each for each in narrowed if each.funds)


def settle(views: Views, fact: facts.Settled, at: datetime) -> None:
    market = views.get(MARKETS, fact.market)
    if market.settled:
        raise ValueError(f"{fact.market} is already settled")
    _revalue(views, market, list(market.scored_at), fact.payout, at, final=True)
    if market.sample is not None:
        venue, mid = venue_of(fact.market), market.sample.quantize(Decimal("0.001"))
        curve = views.find(CURVES, venue) or CurveRecord()
        events, paid = curve.samples.get(mid, (0, ZERO))
        views.put(CURVES, venue, replace(curve, samples=curve.samples | {mid: (events + 1, paid + fact.payout)}))
    views.put(MARKETS, fact.market, replace(market, settled=fact, forecasts=(), taken={}, recent={}))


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


def joined(first: tuple[str, ...], second: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(first + second))
