"""A fund's hold on its broker: record each intent, send it once, and record what comes back."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from datetime import datetime
from decimal import Decimal
from uuid import uuid4

from oddsmith.brokers.paper import PaperBroker
from oddsmith.brokers.protocol import Broker
from oddsmith.decide.beliefs import is_recent
from oddsmith.decide.checks import check, drawdown_breach
from oddsmith.decide.exits import fresh_mark
from oddsmith.decide.situation import Family, Opinion, Prospect, Situation
from oddsmith.domain.forecasts import Forecast
from oddsmith.domain.markets import venue_of
from oddsmith.domain.orders import Ended, Event, Fill, Intent
from oddsmith.domain.portfolio import Mark
from oddsmith.domain.refusals import Reason, Refusal
from oddsmith.engine.forecasts import refused
from oddsmith.engine.funds import Fund, allowance
from oddsmith.engine.runtime import Runtime
from oddsmith.ledger.entries import Halted, Intended, Marked, Reported
from oddsmith.ledger.store import Reading, Writing
from oddsmith.ledger.views import FUNDS, MARKETS, MarketRecord
from oddsmith.venues.hub import Snapshot


def fresh_forecasts(record: MarketRecord, fund: Fund, now: datetime) -> list[Forecast]:
    closed_at = record.closed_at.get(fund.id)
    return [
        forecast
        for forecast in record.forecasts
        if fund.id in forecast.funds
        and venue_of(record.followed.market) in fund.venues
        and fund.playbook(forecast.playbook)
        and is_recent(forecast, now, fund.settings.limits)
        and (closed_at is None or forecast.at > closed_at)
    ]


def record_marks(writing: Writing, fund: Fund, marks: Mapping[str, Mark], venues: Sequence[str] = ()) -> None:
    """Record the marks that changed, and halt the fund if they put it past its drawdown limit."""
    positions = writing.get(FUNDS, fund.id).portfolio.positions
    changed = {market: mark for market, mark in marks.items() if mark != positions[market].mark}
    writing.append(Marked(fund.id, changed, tuple(venues)))
    portfolio = writing.get(FUNDS, fund.id).portfolio
    if not portfolio.halted and (breach := drawdown_breach(portfolio, fund.settings.limits)):
        writing.append(Halted(fund.id, breach))


class Execution:
    """Exists only under the fund's lock: get one from `executing`."""

    def __init__(self, runtime: Runtime, fund: Fund, broker: Broker) -> None:
        self._runtime = runtime
        self._fund = fund
        self._broker = broker

    def situation(self, reading: Reading, snapshots: Mapping[str, Snapshot]) -> Situation:
        fund, now = self._fund, self._runtime.clock.now()
        portfolio = reading.get(FUNDS, fund.id).portfolio
        ordered = (order.intent.market for order in portfolio.orders.values())
        records = reading.some(MARKETS, (*snapshots, *portfolio.positions, *ordered))
        forecasts = {market: fresh_forecasts(records[market], fund, now) for market in snapshots}
        versions = {forecast.version for some in forecasts.values() for forecast in some}
        allowances = {version: allowance(self._runtime, reading, fund, version) for version in versions}
        prospects = {
            market: Prospect(
                snapshot.market,
                snapshot.book,
                snapshot.book.without(records[market].taken.get(fund.id, {})),
                tuple(Opinion(each, allowed) for each in forecasts[market] if (allowed := allowances[each.version])),
                stopped_out=fund.id in records[market].stopped_out,
            )
            for market, snapshot in snapshots.items()
        }
        families = {market: Family(record.followed.event, record.risk_group) for market, record in records.items()}
        bound_weight = self._runtime.settings.standing.bound_weight
        return Situation(portfolio, prospects, families, fund.settings.limits, bound_weight, now)

    def refuse(self, refusals: Sequence[Refusal]) -> None:
        self._runtime.ledger.append(*refused(refusals, [self._fund.id]))

    async def send(self, intents: Sequence[Intent], snapshots: Mapping[str, Snapshot], equity: Decimal) -> list[Fill]:
        """Send one order, or the legs of one basket."""
        fund, orders = self._fund.id, {uuid4().hex: intent for intent in intents}
        snapshots = {intent.market: snapshots[intent.market] for intent in intents}
        with self._runtime.ledger.write() as writing:
            situation = self.situation(writing, snapshots)
            if refusal := check(intents, situation, equity):
                writing.append(*refused([refusal], [fund]))
                return []
            writing.append(*(Intended(fund, intent.market, order, intent) for order, intent in orders.items()))
        return await self._record(self._broker.submit(orders, situation.prospects), orders, snapshots)

    async def recover(self) -> None:
        with self._runtime.ledger.read() as reading:
            orders = {key: order.intent for key, order in reading.get(FUNDS, self._fund.id).portfolio.orders.items()}
        if orders:
            await self._record(self._broker.recover(orders), orders, {})

    async def _record(
        self, batches: AsyncIterator[Sequence[Event]], orders: Mapping[str, Intent], snapshots: Mapping[str, Snapshot]
    ) -> list[Fill]:
        fund, fills = self._fund.id, []
        async for events in batches:
            with self._runtime.ledger.write() as writing:
                for event in events:
                    market = orders[event.order].market
                    writing.append(Reported(fund, market, event))
                    if isinstance(event, Ended) and event.detail:
                        writing.append(*refused([Refusal(market, Reason.NOT_FILLED, event.detail)], [fund]))
                    elif isinstance(event, Fill):
                        fills.append(event)
                self._mark(writing, snapshots)
        return fills

    def _mark(self, writing: Writing, snapshots: Mapping[str, Snapshot]) -> None:
        after = self.situation(writing, snapshots)
        marks = {
            market: fresh_mark(held, prospect.book, prospect.available, after.limits)
            for market, prospect in after.prospects.items()
            if (held := after.portfolio.positions.get(market))
        }
        record_marks(writing, self._fund, marks)


@asynccontextmanager
async def executing(runtime: Runtime, fund: Fund) -> AsyncIterator[Execution]:
    """Take the fund's lock, and first settle whatever a killed process left open."""
    async with runtime.lock(f"fund-{fund.id}"):
        execution = Execution(runtime, fund, PaperBroker())
        await execution.recover()
        yield execution
