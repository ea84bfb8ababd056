"""A fund's hold on its broker: check each intent, record it, send it once, and record what comes back."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from decimal import Decimal

from msgspec.structs import replace

from oddsmith.brokers.paper import PaperBroker, on_paper
from oddsmith.brokers.protocol import Broker
from oddsmith.decide.beliefs import is_recent
from oddsmith.decide.checks import check, drawdown_breach
from oddsmith.decide.exits import fresh_mark
from oddsmith.decide.reconcile import reconcile
from oddsmith.decide.situation import Allowance, Opinion, Prospect, Situation
from oddsmith.domain.books import Book
from oddsmith.domain.fees import Action
from oddsmith.domain.forecasts import Forecast
from oddsmith.domain.markets import venue_of
from oddsmith.domain.money import total
from oddsmith.domain.orders import Ended, Event, Fill, Intent, Target, new_order_key
from oddsmith.domain.portfolio import OpenOrder, Portfolio
from oddsmith.domain.positions import Mark
from oddsmith.domain.refusals import Reason, Refusal
from oddsmith.engine.allowances import allowance
from oddsmith.engine.forecasts import refused
from oddsmith.engine.funds import Fund, current_portfolio
from oddsmith.engine.paper_quotes import tend
from oddsmith.engine.resting import OwnBids, bids_resting
from oddsmith.engine.runtime import Runtime
from oddsmith.ledger.entries import Halted, Intended, Marked, Refused, Reported, Targeted
from oddsmith.ledger.store import Reading, Writing
from oddsmith.ledger.views import FUNDS, GROUPS, MARKETS, SHADOW, MarketRecord
from oddsmith.venues.hub import Snapshot


def booking(fund: Fund) -> Fund:
    """The fund in which this one's orders are recorded."""
    return fund.shadow if fund.mode == "observe" else fund


def portfolio_of(reading: Reading, fund: Fund) -> Portfolio:
    """What the fund decides on."""
    portfolio = reading.get(FUNDS, fund.id).portfolio
    return portfolio.overlaid(reading.get(FUNDS, fund.shadow.id).portfolio) if fund.mode == "observe" else portfolio


def fresh_forecasts(record: MarketRecord, fund: Fund, now: datetime) -> list[Forecast]:
    closed_at, limits = record.closed_at.get(booking(fund).id), fund.settings.limits
    return [
        forecast
        for forecast in record.forecasts
        if fund.id in forecast.funds
        and is_recent(forecast, now, limits)
        and fund.may_buy(forecast.playbook, venue_of(record.followed.market))
        and (closed_at is None or forecast.at > closed_at)
    ]


def report(writing: Writing, fund: str, event: Event) -> None:
    order = writing.get(FUNDS, fund).portfolio.orders[event.order]
    market, posted = order.intent.market, order.intent.posting and order.rested
    writing.append(Reported(fund, market, event))
    if isinstance(event, Ended) and event.detail and not posted:  # most quotes end unfilled, as they should
        writing.append(Refused(fund.removesuffix(SHADOW), market, Reason.NOT_FILLED, event.detail))


def record_marks(writing: Writing, fund: Fund, marks: Mapping[str, Mark], venues: Sequence[str] = ()) -> None:
    """Record the marks that changed, and halt the fund if they put it past its drawdown limit."""
    positions = writing.get(FUNDS, fund.id).portfolio.positions
    changed = {market: mark for market, mark in marks.items() if mark != positions[market].mark}
    writing.append(Marked(fund.id, changed, tuple(venues)))
    portfolio = writing.get(FUNDS, fund.id).portfolio
    real = not fund.id.endswith(SHADOW) and portfolio.capital is not None
    if real and not portfolio.halted and (breach := drawdown_breach(portfolio, fund.settings.limits)):
        writing.append(Halted(fund.id, breach))


class Execution:
    """A paper fund's. It exists only under the fund's lock: get one from `executing`."""

    def __init__(self, runtime: Runtime, fund: Fund, broker: Broker | None = None) -> None:
        self._runtime = runtime
        self._fund = fund
        self._booking = booking(fund)
        self._broker = broker or PaperBroker()
        self._beside_an_account = any(each.account for each in runtime.settings.funds.values())
        self.refusals: list[Refusal] = []  # of this round

    async def begin(self, *, mending: bool = True) -> bool:
        """Clear up after a killed process. False if the fund cannot trade now."""
        with self._runtime.ledger.write() as writing:
            orders = writing.get(FUNDS, self._booking.id).portfolio.orders
            # A paper order's fills and its end are recorded together, so one that is still open never filled.
            for key, order in orders.items():
                if not order.resting:
                    report(writing, self._booking.id, Ended(key, "interrupted before it was matched"))
        if orders:
            await tend(self._runtime, self._fund, self._unwanted())
        return True

    def may_sell(self, market: str) -> bool:
        """Whether this position can be sold even though the fund cannot trade."""
        return False

    def quotes(self) -> dict[str, OpenOrder]:
        return {key: order for key, order in self._orders().items() if order.intent.posting}

    async def withdraw(self, keys: Collection[str]) -> None:
        """Cancel these resting orders, and book what they filled first."""
        if keys:
            await tend(self._runtime, self._fund, keys)

    def situation(self, reading: Reading, snapshots: Mapping[str, Snapshot]) -> Situation:
        fund, now, settings = self._fund, self._runtime.clock.now(), self._fund.settings
        portfolio, records = portfolio_of(reading, fund), reading.some(MARKETS, snapshots)
        booked, resting = self._booking.id, self._resting(reading)
        allowances: dict[str, Allowance | None] = {}
        prospects, groups = {}, {}
        for market, snapshot in snapshots.items():
            record, opinions = records[market], []
            for forecast in fresh_forecasts(record, fund, now):
                if forecast.version not in allowances:
                    allowances[forecast.version] = allowance(self._runtime, reading, fund, forecast.version)
                if allowed := allowances[forecast.version]:
                    opinions.append(Opinion(forecast, allowed))
            book, available = self._books(snapshot, record, resting)
            recent = [each for key, some in record.recent.items() if key in (fund.id, booked) for each in some.values()]
            stopped_out, groups[market] = booked in record.stopped_out, record.risk_group
            prospects[market] = Prospect(snapshot.market, book, available, tuple(opinions), stopped_out, tuple(recent))
        return Situation(
            portfolio,
            prospects,
            _with_stakes(reading, groups, portfolio),
            settings.limits,
            self._runtime.settings.standing.bound_weight,
            now,
            manages_positions=settings.manage_positions,
            shards=settings.shards,
            rest_minutes=settings.rest_minutes if fund.mode == "live" else 0,
        )

    def look(self, snapshots: Mapping[str, Snapshot]) -> Situation:
        with self._runtime.ledger.read() as reading:
            return self.situation(reading, snapshots)

    def groups_of(self, markets: Iterable[str]) -> dict[str, str]:
        with self._runtime.ledger.read() as reading:
            return {market: record.risk_group for market, record in reading.some(MARKETS, markets).items()}

    async def pursue(
        self, targets: Sequence[Target], situation: Situation, snapshots: Mapping[str, Snapshot]
    ) -> list[Fill]:
        if not targets:
            return []
        self._runtime.ledger.append(*[Targeted(self._fund.id, target.market, target) for target in targets])
        intents, refusals = reconcile(targets, situation)
        self.refuse(refusals)
        equity, fills = situation.portfolio.equity, []
        for intent in intents:
            fills += await self.send([intent], snapshots, equity)
        return fills

    def refuse(self, refusals: Sequence[Refusal]) -> None:
        if refusals:
            self.refusals += refusals
            self._runtime.ledger.append(*refused(refusals, [self._fund.id]))

    async def send(self, intents: Sequence[Intent], snapshots: Mapping[str, Snapshot], equity: Decimal) -> list[Fill]:
        """Send one order, or the legs of one basket."""
        if self._orders():
            intents = [await self._make_way(intent) for intent in intents]
        return await self._place(intents, snapshots, equity)

    async def _place(self, intents: Sequence[Intent], snapshots: Mapping[str, Snapshot], equity: Decimal) -> list[Fill]:
        fund, orders = self._booking.id, {new_order_key(): intent for intent in intents}
        snapshots = {intent.market: snapshots[intent.market] for intent in intents}
        with self._runtime.ledger.write() as writing:
            situation = self.situation(writing, snapshots)
            if not (refusal := check(intents, situation, equity)):
                writing.append(*[self._intended(key, intent, situation) for key, intent in orders.items()])
        if refusal:
            self.refuse([refusal])
            return []
        fills = []
        async for events in self._broker.submit(orders, situation):
            with self._runtime.ledger.write() as writing:
                for event in events:
                    report(writing, fund, event)
                fills += [event for event in events if isinstance(event, Fill)]
                if fills:
                    self._mark(writing, snapshots)
        return fills

    async def _make_way(self, intent: Intent) -> Intent:
        """A sale withdraws all that rests in its market, and a purchase any quote that it could trade with."""
        selling = intent.action is Action.SELL
        orders = {} if intent.posting else self._orders()
        in_the_way = [
            key
            for key, each in orders.items()
            if (each.intent.market == intent.market if selling else each.intent.posting and intent.crosses(each.intent))
        ]
        if not in_the_way:
            return intent
        await self.withdraw(in_the_way)
        # A quote may have sold some of the position on its way out.
        left = self.look({}).portfolio.netting(intent.market, intent.exposure)
        return replace(intent, contracts=left) if selling and 0 < left < intent.contracts else intent

    def _orders(self) -> dict[str, OpenOrder]:
        """Those that rest, or may."""
        orders = current_portfolio(self._runtime, self._booking.id).orders
        return {key: order for key, order in orders.items() if order.intent.rests_until}

    def _unwanted(self) -> list[str]:
        """Resting orders in a halted fund, on a forecast that is no longer fresh, or with no sound expiry."""
        fund, orders, now = self._fund, self._orders(), self._runtime.clock.now()
        with self._runtime.ledger.read() as reading:
            halted = reading.get(FUNDS, fund.id).portfolio.halted

            def backed(order: OpenOrder) -> bool:
                intent, fresh = order.intent, fresh_forecasts(reading.get(MARKETS, order.intent.market), fund, now)
                backers = [each for each in fresh if each.version in intent.backing.shares]
                if intent.posting:  # which a newer forecast may well leave right
                    return bool(backers) and intent.market in fund.settings.quoting.markets
                return any(each.at <= order.at for each in backers)

            return [key for key, order in orders.items() if halted or order.unknown or not backed(order)]

    def _intended(self, order: str, intent: Intent, situation: Situation) -> Intended:
        taken, fees = on_paper(intent, situation.prospects[intent.market]) if self._fund.mode == "live" else ([], [])
        if intent.action is Action.BUY:
            limits = situation.limits
            caps = {"market": limits.market, "risk_group": limits.risk_group, "hourly": limits.hourly}
            intent = replace(intent, caps=caps)
        return Intended(self._booking.id, intent.market, order, intent, tuple(taken), total(fees))

    def _mark(self, writing: Writing, snapshots: Mapping[str, Snapshot]) -> None:
        positions, resting = writing.get(FUNDS, self._booking.id).portfolio.positions, self._resting(writing)
        marks = {}
        for market, snapshot in snapshots.items():
            if market in positions:
                books = self._books(snapshot, writing.get(MARKETS, market), resting)
                marks[market] = fresh_mark(positions[market], *books, self._fund.settings.limits)
        record_marks(writing, self._booking, marks)

    def _resting(self, reading: Reading) -> OwnBids:
        return bids_resting(reading, self._runtime.clock.now()) if self._beside_an_account else {}

    def _books(self, snapshot: Snapshot, record: MarketRecord, resting: OwnBids) -> tuple[Book, Book]:
        """The book without the engine's own orders, and that less what this fund's paper orders took."""
        book = snapshot.book.without(resting.get(snapshot.market.id, {}))
        return book, book.without(record.taken.get(self._booking.id, {}))


def _with_stakes(reading: Reading, groups: dict[str, str], portfolio: Portfolio) -> dict[str, str]:
    """These markets' risk groups, with those of the positions in them and of every open order."""
    found = dict(groups)
    for name, group in reading.some(GROUPS, groups.values() if portfolio.positions else ()).items():
        for market in group.markets:
            if market in portfolio.positions:
                found[market] = name
    for order in portfolio.orders.values():
        found[order.intent.market] = reading.get(MARKETS, order.intent.market).risk_group
    return found
