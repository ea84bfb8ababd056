"""The one step that acts on forecasts, whatever woke it: exit, then size, reconcile, check and send."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from decimal import Decimal

from oddsmith.catalog.twins import Outline
from oddsmith.decide.baskets import basket
from oddsmith.decide.beliefs import is_recent, moved_against
from oddsmith.decide.exits import exits
from oddsmith.decide.situation import Situation
from oddsmith.decide.sizing import size
from oddsmith.domain.forecasts import Forecast
from oddsmith.domain.markets import on_venue, venue_of
from oddsmith.domain.money import plain
from oddsmith.domain.refusals import Reason, Refusal
from oddsmith.engine.executing import executing
from oddsmith.engine.execution import Execution, booking, fresh_forecasts, portfolio_of
from oddsmith.engine.following import follow
from oddsmith.engine.funds import Fund
from oddsmith.engine.runtime import Runtime
from oddsmith.ledger.entries import Lapsed, Refused
from oddsmith.ledger.store import Writing
from oddsmith.ledger.views import GROUPS, MARKETS
from oddsmith.venues.hub import Snapshot, readable

_MOST_RELATED = 100  # any more are taken to lose together with the rest of their risk group


def markets_to_trade(runtime: Runtime, fund: Fund, venue: str | None, only: Collection[str] | None = None) -> list[str]:
    """Those with a fresh forecast, and holdings with a stop, a take-profit or a ceiling to meet."""
    with runtime.ledger.read() as reading:
        positions = portfolio_of(reading, fund).positions
        records = reading.live(MARKETS) if only is None else reading.some(MARKETS, sorted(only))
    now = runtime.clock.now()
    held = positions if only is None else [market for market in records if market in positions]
    watched = [market for market in held if positions[market].is_watched]
    forecast = [market for market, record in records.items() if fresh_forecasts(record, fund, now)]
    return on_venue(venue, dict.fromkeys(forecast + watched))


def lapse_expired(runtime: Runtime, fund: Fund) -> None:
    """Say, once, that a submitted forecast got too old. Nobody will renew it unasked, as a playbook would its own."""
    limits, external = fund.settings.limits, {each.name for each in fund.playbooks if each.spec.method == "external"}
    if not external:
        return
    with runtime.ledger.write() as writing:
        held = portfolio_of(writing, fund).positions
        for market, record in writing.live(MARKETS).items():
            for forecast in record.forecasts:
                ours = forecast.playbook in external and fund.id in forecast.funds
                if ours and market not in held and not is_recent(forecast, writing.now, limits):
                    detail = (
                        f"the forecast of {forecast.at:%Y-%m-%d %H:%M} UTC is over {limits.fresh_minutes:g} minutes old"
                    )
                    _lapse(writing, fund, forecast, detail)


async def trade(
    runtime: Runtime, fund: Fund, markets: Iterable[str], baskets: Mapping[str, Sequence[Sequence[str]]] | None = None
) -> None:
    """`baskets` holds, for each version of a baskets playbook, the legs of the events that it wants to try."""
    markets, baskets = list(markets), baskets or {}
    legs = [market for events in baskets.values() for event in events for market in event]
    if not (markets or legs):
        return
    async with executing(runtime, fund) as execution:
        if not await execution.begin():
            markets, legs, baskets = list(filter(execution.may_sell, markets)), [], {}
            if not markets:
                return
        related = _related_holdings(runtime, fund, markets, legs)
        read = await runtime.venues.snapshots(markets + legs + related)
        beside = {market: each for market in related if isinstance(each := read.pop(market), Snapshot)}
        snapshots = readable(read)
        execution.refuse([each for each in read.values() if isinstance(each, Refusal)])
        if not snapshots:
            return
        with runtime.ledger.write() as writing:
            held = portfolio_of(writing, fund).positions
            follow(runtime, writing, [Outline.of_market(each.market) for each in snapshots.values()], held)
            situation = execution.situation(writing, snapshots)
            if _lapse_overtaken(writing, fund, situation):
                situation = execution.situation(writing, snapshots)

        sales, refusals = exits(situation)
        execution.refuse(refusals)
        await execution.pursue(sales, situation, snapshots)

        staying = snapshots
        if sales or refusals or beside:
            # A market is never left and entered in one round.
            leaving = {sale.market for sale in sales} | {refusal.market for refusal in refusals}
            staying = {market: each for market, each in snapshots.items() if market not in leaving}
            situation = execution.look(staying | beside)
        purchases, refusals = size(situation, execution.groups_of)
        execution.refuse(refusals)
        await execution.pursue(purchases, situation, staying | beside)
        # Baskets come last: they return least, and would otherwise take the hour's spending first.
        for version, events in baskets.items():
            for event in events:
                await _buy_basket(runtime, execution, fund, version, {m: staying[m] for m in event if m in staying})


def _related_holdings(runtime: Runtime, fund: Fund, markets: Sequence[str], legs: Sequence[str]) -> list[str]:
    """What else is held or on order in the risk groups to be sized, on the venues that are being read anyway."""
    costs: dict[str, Decimal] = {}
    with runtime.ledger.read() as reading:
        portfolio, asked = portfolio_of(reading, fund), {*markets, *legs}
        ordered = {order.intent.market: order.reserved for order in portfolio.orders.values()}
        sized = reading.some(MARKETS, markets if ordered or portfolio.positions else ()).values()
        groups = reading.some(GROUPS, [each.risk_group for each in sized])
    if all(asked.issuperset(group.markets) for group in groups.values()):
        return []
    now, venues = runtime.clock.now(), set(map(venue_of, markets))
    for name in {each.risk_group for each in sized if fresh_forecasts(each, fund, now)}:
        for market in groups[name].markets:
            held = portfolio.positions.get(market)
            if market not in asked and venue_of(market) in venues and (held or market in ordered):
                costs[market] = held.cost if held else ordered[market]
    return sorted(costs, key=lambda market: (-costs[market], market))[:_MOST_RELATED]


async def _buy_basket(
    runtime: Runtime, execution: Execution, fund: Fund, version: str, legs: Mapping[str, Snapshot]
) -> None:
    with runtime.ledger.read() as reading:
        legs = {key: each for key, each in legs.items() if booking(fund).id not in reading.get(MARKETS, key).closed_at}
        situation = execution.situation(reading, legs)
    if not legs:
        return
    outcome = basket(list(situation.prospects.values()), version, situation)
    if isinstance(outcome, Refusal):
        execution.refuse([outcome])
    else:
        await execution.send(outcome, legs, situation.portfolio.equity)


def _lapse_overtaken(writing: Writing, fund: Fund, situation: Situation) -> bool:
    lapsed = False
    for prospect in situation.prospects.values():
        now = prospect.book.touch
        for opinion in prospect.opinions:
            forecast = opinion.forecast
            if now and forecast.touch and moved_against(forecast, forecast.lean, now, situation.limits):
                detail = (
                    f"the mid moved from {plain(forecast.touch.mid)} to {plain(now.mid)}, against {forecast.playbook}"
                )
                _lapse(writing, fund, forecast, detail)
                lapsed = True
    return lapsed


def _lapse(writing: Writing, fund: Fund, forecast: Forecast, why: str) -> None:
    market = forecast.estimate.market
    writing.append(Lapsed(fund.id, market, forecast.version), Refused(fund.id, market, Reason.STALE_FORECAST, why))
