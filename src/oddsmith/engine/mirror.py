"""Keeping an account fund equal to its account. The venue is the truth; the ledger explains it where it can."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import chain, repeat

from oddsmith.brokers import recovery
from oddsmith.decide.checks import unresolved
from oddsmith.domain.accounts import Holding, Payout, Statement, VenueFill, VenueOrder
from oddsmith.domain.books import Side
from oddsmith.domain.money import CENT, dollars, plain, total
from oddsmith.domain.orders import Event, Fill, Intent
from oddsmith.domain.portfolio import OpenOrder, Portfolio
from oddsmith.domain.refusals import Reason, Refusal
from oddsmith.engine import statements
from oddsmith.engine.accounts import Account, connect
from oddsmith.engine.execution import report
from oddsmith.engine.funds import Fund, current_portfolio
from oddsmith.engine.rewinds import REWOUND
from oddsmith.engine.runtime import Runtime
from oddsmith.errors import InputError, SafetyError
from oddsmith.ledger.entries import Bound, Claimed, Halted, Reconciled, Traded, Transferred
from oddsmith.ledger.store import Writing
from oddsmith.ledger.views import FUNDS
from oddsmith.venues.account import SigningTrader
from oddsmith.venues.transport import ServiceError

_PAUSES = (0.15, 0.35, 0.25, 0.75, 1.5, 3, 5, 8, 13)  # the last repeats
_OVERLAP = timedelta(hours=1)  # of records read again, in case some were late
_GRACE = timedelta(seconds=30)  # beyond the lag, for a difference that changes while it is watched


@dataclass
class Mirror:
    """One fund's view of its account, for one cycle. Use it only under the fund's lock."""

    runtime: Runtime
    fund: Fund
    account: Account
    holdings: dict[str, Holding] = field(default_factory=dict)  # on which both agreed, at the last try
    problem: Refusal | None = None  # why they did not agree on everything
    foreign: list[VenueOrder] = field(default_factory=list)  # every open order seen that is not ours
    disturbed: bool = False  # by anything but our own orders
    fills: list[Fill] = field(default_factory=list)
    claimable: Sequence[tuple[str, Side]] = ()  # as last read, agreed or not
    claimed: set[tuple[str, Side]] = field(default_factory=set)  # or tried
    _missed: dict[str, datetime] = field(default_factory=dict)  # orders that the venue has no record of, and since when
    _awaited: set[str] = field(default_factory=set)  # orders in doubt that have had their wait
    _gap: tuple[recovery.Gap, datetime] | None = None  # and since when it has been just that

    async def reconcile(self) -> Refusal | None:
        """Read and book until the ledger equals the account and no order is in doubt, or say why that failed."""
        loop, hub, venue = asyncio.get_running_loop(), self.runtime.venues, self.account.binding.venue
        waited = self.problem is not None and self.problem.reason is not Reason.VENUE_UNAVAILABLE
        give_up_at = loop.time() + (0 if waited and not self._in_doubt() else (self._lag + _GRACE).total_seconds())
        for pause in chain(_PAUSES, repeat(_PAUSES[-1])):
            answered, self.holdings = False, {}
            if not hub.resting(venue):
                with hub.guard(venue):
                    self.problem, answered = await self._read_and_book(), True
            if not answered:
                self.problem = Refusal(None, Reason.VENUE_UNAVAILABLE, hub.failures[venue])
            if not (answered and self.problem) or loop.time() >= give_up_at or self._is_hopeless():
                break
            self.runtime.progress(f"Waiting for {venue}'s records to agree")
            await asyncio.sleep(pause)
            await self._push()
        if answered:
            orders = current_portfolio(self.runtime, self.fund.id).orders
            self._awaited = {key for key, each in orders.items() if not each.resting}
        return self.problem

    async def resolve(self, key: str, filled: Decimal, price: Decimal | None, fee: Decimal | None) -> bool:
        """Take the operator's word for an order, and the venue's for the rest. False if the order needed no word."""
        await self.reconcile()
        statement = None
        with suppress(ServiceError):  # an account that cannot be read must still be able to take an answer
            statement = await self._read()
        with self.runtime.ledger.write() as writing:
            portfolio = self._portfolio(writing)
            if key not in portfolio.orders:
                return False
            found = recovery.identify(portfolio, statement).get(key) if statement else None
            if found and found.open:
                raise SafetyError(
                    f"order {key} is still open at the venue, as {found.id}; it must first end or be cancelled there"
                )
            for event in recovery.attested(key, portfolio.orders[key], filled, price, fee):
                self._book(writing, event)
            if statement and not self._portfolio(writing).orders:
                gap = recovery.gap(self._portfolio(writing), statement)
                statements.adopt(writing, self.fund.id, gap, statements.unseen(writing, self.fund.id, statement))
        return True

    async def mismatch(self) -> str | None:
        """Why this may be some other account: it has neither a position of the fund's nor a record of its end."""
        statement = await self._read()
        known = {
            *statement.holdings,
            *(each.market for each in statement.fills),
            *(each.market for each in statement.payouts),
        }
        missing = current_portfolio(self.runtime, self.fund.id).positions.keys() - known
        return f"it knows nothing of the position in {min(missing)}" if missing else None

    def stop(self) -> str | None:
        """Why a live fund was kept from trading, if that is something for its operator to look at."""
        if self.fund.mode != "live":
            return None
        portfolio = current_portfolio(self.runtime, self.fund.id)
        if refusal := unresolved(portfolio) or self.obstacle():
            return refusal.detail
        return portfolio.halted if portfolio.halted.startswith(REWOUND) else None

    def obstacle(self, selling: str | None = None) -> Refusal | None:
        """To any order, or to a sale of the market given."""
        problem = self.problem
        if selling and problem and problem.reason is Reason.ORDER_UNRESOLVED:
            problem = unresolved(current_portfolio(self.runtime, self.fund.id), selling)
        if problem or not self.foreign:
            return problem
        order = self.foreign[0]
        detail = (
            f"order {order.id} is open in the account and is not this fund's; nothing is sent in a cycle that sees it"
        )
        return Refusal(order.market, Reason.FOREIGN_ORDER, detail)

    @property
    def _lag(self) -> timedelta:
        return timedelta(seconds=self.fund.settings.limits.lag_seconds)

    def _is_hopeless(self) -> bool:
        """An order that has been in doubt for several times the lag will not clear up in the next minute."""
        orders, long_ago = self._in_doubt().values(), self.runtime.clock.now() - 3 * self._lag
        if not orders:
            return self.problem is not None and self.problem.reason is Reason.ORDER_UNRESOLVED
        return any(
            each.breached or (each.unknown and (each.intent.rests_until or each.at) < long_ago) for each in orders
        )

    def _in_doubt(self) -> dict[str, OpenOrder]:
        """The orders that have yet to be waited for."""
        orders = current_portfolio(self.runtime, self.fund.id).orders
        return {key: each for key, each in orders.items() if not each.resting and key not in self._awaited}

    async def _push(self) -> None:
        """Send again the very bytes of an order that is in doubt, since a chain takes them only once."""
        if isinstance(trader := self.account.trader, SigningTrader):
            halted = current_portfolio(self.runtime, self.fund.id).halted
            for order in self._in_doubt().values():
                if order.signed:
                    await trader.follow(order.signed, resend=not (halted and order.intent.reserve))

    async def _read(self) -> Statement:
        with self.runtime.ledger.read() as reading:
            record = reading.get(FUNDS, self.fund.id)
        orders, now = record.portfolio.orders, self.runtime.clock.now()
        since = min([now, record.reconciled_at or now, *(order.at for order in orders.values())]) - _OVERLAP
        try:
            statement = await self.account.reader.statement(since, orders)
        except ServiceError as error:
            if error.status in (401, 403) and record.reconciled_at is None:
                raise InputError(f"the account's key was refused: {error}. `oddsmith doctor` says why") from error
            raise
        self.claimable = statement.claimable
        await statements.follow_markets(self.runtime, self.account.binding.venue, statement)
        return statement

    async def _read_and_book(self) -> Refusal | None:
        began = self.runtime.clock.now()
        statement = await self._read()
        await statements.halt_if_rewound(self.runtime, self.fund, self.account, statement)
        with self.runtime.ledger.write() as writing:
            statement = statements.unseen(writing, self.fund.id, statement)
            if writing.get(FUNDS, self.fund.id).reconciled_at is None:
                return self._first_reading(writing, statement)
            for found in recovery.new_records(self._portfolio(writing), statement, began, self._lag):
                self._book(writing, found)
            portfolio = self._portfolio(writing)
            missing = portfolio.orders.keys() - recovery.identify(portfolio, statement).keys()
            self._missed = {key: self._missed.get(key, began) for key in missing}
            for event in recovery.outcomes(portfolio, statement, self._missed, began, self._lag):
                self._book(writing, event)
            return self._conclude(writing, statement)

    def _first_reading(self, writing: Writing, statement: Statement) -> Refusal | None:
        """An account in use must stand still for the lag, or the reading may have caught a trade halfway."""
        gap = recovery.gap(self._portfolio(writing), statement)
        patience = self._lag if statement.holdings or statement.fills else timedelta(milliseconds=100)
        if not self._has_lasted(gap, writing.now, patience) or statement.midway:
            return Refusal(None, Reason.OUT_OF_STEP, "the account kept changing while it was first read")
        writing.append(Bound(self.fund.id, self.account.binding))
        statements.adopt(writing, self.fund.id, gap, statement)
        self._agree(writing, statement)
        return None

    def _book(self, writing: Writing, found: Event | VenueFill | Payout) -> None:
        fund, portfolio = self.fund.id, self._portfolio(writing)
        if isinstance(found, VenueFill):
            writing.append(Traded(fund, found.market, found))
            self.disturbed = True
        elif isinstance(found, Payout):
            if (held := portfolio.positions.get(found.market)) and found.side in (None, held.side):
                writing.append(Claimed(fund, found.market, held.contracts, found.proceeds))
        else:
            report(writing, fund, found)
            if isinstance(found, Fill):
                self.fills.append(found)
                if (order := portfolio.orders[found.order]).signed and order.is_beyond(found):
                    writing.append(Halted(fund, _breach(found, order.intent)))

    def _conclude(self, writing: Writing, statement: Statement) -> Refusal | None:
        portfolio = self._portfolio(writing)
        gap = recovery.gap(portfolio, statement)
        # Until it has outlasted the lag, a difference may be no more than one read trailing another.
        lasted = self._has_lasted(gap, writing.now, self._lag)
        if doubt := unresolved(portfolio):
            self.holdings = {key: each for key, each in statement.holdings.items() if key not in gap.holdings}
            # Where orders are named before they are sent, one in doubt cannot pass for someone else's.
            self.foreign += recovery.foreign_orders(portfolio, statement) if statement.absent is not None else []
            return doubt
        dust = abs(gap.cash) < CENT + statement.slack
        explained = not gap.holdings and (dust or gap.cash == total(each.amount for each in statement.transfers))
        if not (explained or lasted):
            markets = f" and in {', '.join(gap.holdings)}" if gap.holdings else ""
            return Refusal(
                None, Reason.OUT_OF_STEP, f"the venue differs from the ledger by {dollars(gap.cash)}{markets}"
            )
        if vanished := statements.vanished(writing, self.fund.id, gap, statement):
            detail = (
                f"the venue no longer lists {vanished}, with no sale or settlement to show for it. If that is right, "
                f"`oddsmith fund retire {self.fund.name}` and `oddsmith fund create {self.fund.name}` start afresh"
            )
            return Refusal(vanished, Reason.OUT_OF_STEP, detail)
        # Trades that could not be booked make a profit or a loss, not a transfer.
        if gap.holdings or (statement.fills and not explained):
            statements.adopt(writing, self.fund.id, gap, statement)
        elif gap.cash:
            writing.append(
                Transferred(self.fund.id, gap.cash, () if dust else tuple(each.id for each in statement.transfers))
            )
        self.disturbed |= bool(gap.holdings) or not dust
        self._agree(writing, statement)
        return None

    def _agree(self, writing: Writing, statement: Statement) -> None:
        self.holdings, self._gap = statement.holdings, None
        self.foreign += recovery.foreign_orders(self._portfolio(writing), statement)
        writing.append(Reconciled(self.fund.id, self.fund.mode, statement.shards, statement.value))

    def _has_lasted(self, gap: recovery.Gap, now: datetime, patience: timedelta) -> bool:
        if self._gap is None or self._gap[0] != gap:
            self._gap = (gap, now)
        return now - self._gap[1] >= patience

    def _portfolio(self, writing: Writing) -> Portfolio:
        return writing.get(FUNDS, self.fund.id).portfolio


def _breach(fill: Fill, intent: Intent) -> str:
    return (
        f"the venue filled {plain(fill.contracts)} {intent.side.upper()} in {intent.market} at {plain(fill.price)}, "
        f"beyond an order to {intent.action} {plain(intent.contracts)} at {plain(intent.limit)}; it enforces no limit"
    )


def mirror_of(runtime: Runtime, fund: Fund) -> Mirror:
    return runtime.mirrors.setdefault(fund.id, Mirror(runtime, fund, connect(runtime, fund)))
