"""An account fund's execution. Observing takes every step but the last; only a live fund has a trader to take it."""

from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from uuid import uuid4

from msgspec.structs import replace

from oddsmith.brokers.live import LiveBroker
from oddsmith.decide.checks import check
from oddsmith.decide.mending import is_level, plans, worst_result
from oddsmith.domain.fees import Action
from oddsmith.domain.money import MICRO, ZERO, dollars, plain, round_down, total
from oddsmith.domain.orders import Accepted, Fill, Intent
from oddsmith.domain.portfolio import Basket, OpenOrder, Portfolio
from oddsmith.domain.refusals import Reason, Refusal
from oddsmith.engine.accounts import Account, connect
from oddsmith.engine.execution import Execution
from oddsmith.engine.funds import Fund, current_portfolio
from oddsmith.engine.mirror import mirror_of
from oddsmith.engine.paper_quotes import tend
from oddsmith.engine.runtime import Runtime
from oddsmith.ledger.entries import BasketClosed, BasketOpened, Reported
from oddsmith.ledger.views import FUNDS
from oddsmith.venues.account import SigningTrader
from oddsmith.venues.hub import Snapshot, readable
from oddsmith.venues.transport import ServiceError


async def cancel_orders(account: Account, orders: Sequence[OpenOrder]) -> bool:
    """Whether each has an id at the venue, and its cancel was taken."""
    named = {order.venue_id: order.intent.market for order in orders if order.venue_id}
    return await account.cancel(named) and len(named) == len(orders)


def _sold(intent: Intent) -> str | None:
    return intent.market if intent.action is Action.SELL else None


class AccountExecution(Execution):
    def __init__(self, runtime: Runtime, fund: Fund) -> None:
        self._account = connect(runtime, fund)
        trader, quotes = self._account.trader, self._account.quotes
        super().__init__(runtime, fund, LiveBroker(trader, runtime.clock, quotes) if trader else None)
        self._mirror = mirror_of(runtime, fund)
        self._stopped: Refusal | None = None  # nothing more is sent in this round

    async def reconcile(self, selling: str | None = None) -> bool:
        """Bring the ledger level with the account, and withdraw resting orders that nothing backs any more.

        Returns whether an order may follow: any order, or a sale of the market given.
        """
        if self._stopped and not (selling and self.may_sell(selling)):
            return False
        return await self._level(selling)

    async def _level(self, selling: str | None) -> bool:
        await self._mirror.reconcile()
        if self._account.trader:
            resting = {each.venue_id: each.intent.market for each in self.quotes().values() if each.venue_id}
            self._account.quotes.clear()
            self._account.quotes.update(resting)
            await self.withdraw(self._unwanted())
        self._stopped = self._mirror.obstacle() or self._stopped
        return not self._refused(self._mirror.obstacle(selling))

    def may_sell(self, market: str) -> bool:
        return market in self._mirror.holdings and not self._mirror.obstacle(market)

    async def begin(self, *, mending: bool = True) -> bool:
        if self._fund.mode == "observe":
            await super().begin()
        else:
            await tend(self._runtime, self._fund, None)  # what its shadow quoted before it went live
        await self.reconcile()
        if mending and self._account.trader:
            await self._claim()
            for key in () if self._stopped else self._portfolio().baskets:
                await self._mend(key)
        self._mirror.disturbed = False  # sizing starts from here
        return self._stopped is None

    async def withdraw(self, keys: Collection[str]) -> None:
        """Once it no longer counts as resting, an order holds up every other until the venue shows how it ended."""
        if not self._account.trader:
            await super().withdraw(keys)
        elif keys and (orders := self._cancellable(keys)):
            with self._runtime.ledger.write():
                pass  # which fails if this process has lost its lock: the orders may be another's to keep by now
            await cancel_orders(self._account, orders)
            with self._runtime.ledger.write() as writing:
                for key, order in writing.get(FUNDS, self._fund.id).portfolio.orders.items():
                    if order.resting and key in keys:
                        writing.append(Reported(self._fund.id, order.intent.market, Accepted(key, order.venue_id)))
            await self._mirror.reconcile()

    async def send(self, intents: Sequence[Intent], snapshots: Mapping[str, Snapshot], equity: Decimal) -> list[Fill]:
        if self._stopped and not (_sold(intents[0]) and self.may_sell(intents[0].market)):
            self.refuse([replace(self._stopped, market=intents[0].market)])
            return []
        if self._declined(intents):
            return []
        if len(intents) == 1 or not self._account.trader:
            return await self._send(intents, equity) or []
        intents = [await self._make_way(intent) for intent in intents]
        fresh = await self._refreshed(intents)
        if fresh is None or self._refused(check(intents, self.look(fresh), equity)):
            return []
        # Once the first leg has filled, the others are just the best way to level the basket.
        key, cost = uuid4().hex, total(intent.reserve for intent in intents)
        most_loss = round_down(cost * self._fund.settings.limits.basket_loss, MICRO)
        legs = dict.fromkeys((intent.market for intent in intents), ZERO)
        self._runtime.ledger.append(
            BasketOpened(self._fund.id, key, Basket(legs, intents[0].backing, most_loss, equity))
        )
        await self._send([replace(intents[0], basket=key)], equity)
        await self._mend(key)
        return []

    async def _send(self, intents: Sequence[Intent], equity: Decimal) -> list[Fill] | None:
        """None if nothing was sent."""
        intents = [await self._make_way(intent) for intent in intents]
        first, snapshots = intents[0], await self._refreshed(intents)
        if snapshots is None or self._refused(
            check(intents, self.look(snapshots), equity) or await self._preview(first)
        ):
            return None
        if not self._account.trader:
            return await self._place(intents, snapshots, equity)
        before, others = len(self._mirror.fills), self._portfolio().orders  # which may fill meanwhile
        await self._place(intents, snapshots, equity)
        await self._level(_sold(first))
        fills = [each for each in self._mirror.fills[before:] if each.order not in others]
        if fills and isinstance(
            after := (await self._runtime.venues.snapshots([first.market]))[first.market], Snapshot
        ):
            with self._runtime.ledger.write() as writing:
                self._mark(writing, {first.market: after})
        return fills

    async def _refreshed(self, intents: Sequence[Intent]) -> dict[str, Snapshot] | None:
        """The account first and the books last, since prices age fastest."""
        if not await self.reconcile(_sold(intents[0])) or self._refused(self._objection(intents[0])):
            return None
        read = await self._runtime.venues.snapshots(intent.market for intent in intents)
        self.refuse(failed := [each for each in read.values() if isinstance(each, Refusal)])
        return None if failed else readable(read)

    def _objection(self, intent: Intent) -> Refusal | None:
        market = intent.market
        if intent.action is Action.SELL:
            holding = self._mirror.holdings.get(market)
            if self._account.trader and (holding.available if holding else ZERO) < intent.contracts:
                return Refusal(
                    market, Reason.NOTHING_HELD, f"the venue has fewer than {plain(intent.contracts)} to sell"
                )
        elif self._portfolio().capital is None:
            return Refusal(market, Reason.OUT_OF_STEP, "the account was only just read, and has yet to be valued")
        elif self._mirror.disturbed and not intent.basket:
            return Refusal(market, Reason.ACCOUNT_CHANGED, "someone else changed the account after this was sized")
        return None

    async def _preview(self, intent: Intent) -> Refusal | None:
        buying, worth = intent.action is Action.BUY, intent.contracts * intent.limit
        try:
            fee = await self._account.trader.preview(intent) if self._account.trader else None
        except ServiceError as error:
            # A preview that is merely down must not trap a position.
            return Refusal(intent.market, Reason.PREVIEW, str(error)) if buying or error.status in (400, 422) else None
        if fee is not None and (worth + fee > intent.reserve if buying else fee >= worth):
            return Refusal(
                intent.market, Reason.PREVIEW, f"the venue expects a fee of {dollars(fee)} on {dollars(worth)}"
            )
        return None

    async def _claim(self) -> None:
        """Each is tried once a cycle, whatever stops orders. Like a fill, it is booked from the venue's records."""
        trader, mirror = self._account.trader, self._mirror
        due = [each for each in mirror.claimable if each not in mirror.claimed]
        if due and isinstance(trader, SigningTrader):
            mirror.claimed.update(due)
            for market, side in due:
                try:
                    await trader.claim(market, side)
                except ServiceError as error:
                    self.refuse([Refusal(market, Reason.NOT_FILLED, f"its payout was not claimed: {error}")])
            await self.reconcile()

    async def _mend(self, key: str) -> None:
        for _ in range(2 * len(self._portfolio().baskets[key].held) + 2):
            basket = self._portfolio().baskets[key]
            if self._stopped or is_level(basket) or not self._is_intact(basket):
                break
            read = await self._runtime.venues.snapshots(basket.held)
            situation = self.look(readable(read))
            allowed = (
                plan for plan in plans(key, basket, situation) if not check(plan.intents, situation, basket.equity)
            )
            if (plan := next(allowed, None)) is None or self._declined(plan.intents[:1]):
                break
            await self._send(plan.intents[:1], basket.equity)
        portfolio = self._portfolio()
        basket = portfolio.baskets[key]
        legs = ", ".join(f"{plain(contracts)} NO in {market}" for market, contracts in basket.held.items())
        detail = f"the basket holds {legs}; at worst it makes {dollars(worst_result(basket))}"
        pending = any(order.intent.basket == key for order in portfolio.orders.values())
        over = not pending and (is_level(basket) or not self._is_intact(basket))
        if over:
            self._runtime.ledger.append(BasketClosed(self._fund.id, key, detail))
        if not over or not is_level(basket) or worst_result(basket) < 0:
            detail += (
                ""
                if over
                else f". It cannot yet be levelled within a loss of {dollars(basket.most_loss)}; each cycle tries again"
            )
            self.refuse([Refusal(next(iter(basket.held)), Reason.BROKEN_BASKET, detail)])

    def _is_intact(self, basket: Basket) -> bool:
        """False once a leg has settled or been sold by other means."""
        positions = self._portfolio().positions
        return all(
            not held or (market in positions and positions[market].contracts >= held)
            for market, held in basket.held.items()
        )

    def _cancellable(self, keys: Collection[str]) -> list[OpenOrder]:
        return [order for key, order in self._orders().items() if key in keys and order.venue_id]

    def _portfolio(self) -> Portfolio:
        return current_portfolio(self._runtime, self._fund.id)

    def _declined(self, intents: Sequence[Intent]) -> bool:
        confirm = self._runtime.confirm
        declined = self._account.trader and confirm and not confirm(self._fund.name, intents)
        return self._refused(Refusal(intents[0].market, Reason.DECLINED, "the operator said no") if declined else None)

    def _refused(self, refusal: Refusal | None) -> bool:
        self.refuse([refusal] if refusal else [])
        return refusal is not None
