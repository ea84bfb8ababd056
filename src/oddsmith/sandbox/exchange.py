"""One account on a simulated venue, whatever its wire protocol.

Nothing runs in the background. Each use first catches up with the clock, and dates every expiry, maker fill and
settlement at the moment it fell due, so a history does not depend on how often it was read.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Literal

from oddsmith.clock import Clock
from oddsmith.domain.books import Level
from oddsmith.domain.money import CENT, ONE, ZERO, total
from oddsmith.sandbox.account import (
    AccountState,
    BookSide,
    Depth,
    Order,
    OrderTerms,
    Received,
    Transfer,
    closing,
    side_price,
)
from oddsmith.sandbox.events import Contract
from oddsmith.sandbox.keys import KEY_ID, PUBLIC_KEY, PublicKey
from oddsmith.sandbox.matching import Matcher
from oddsmith.sandbox.world import World

Number = Decimal | int | str
Bids = Iterable[Level | tuple[Number, Number]]
Read = Literal["orders", "fills", "positions", "balance"]
Rejection = Literal[
    "unknown_market", "closed", "price", "size", "expired", "duplicate", "empty_shard", "cash", "post_only", "unfilled"
]

_MOST_CONTRACTS = 10**9


class RefusedError(Exception):
    def __init__(self, refusal: Rejection) -> None:
        super().__init__(refusal)
        self.refusal = refusal


class Exchange:
    def __init__(
        self,
        world: World,
        clock: Clock,
        venue: str,
        cash: Decimal = Decimal(1000),
        *,
        state: AccountState | None = None,
        on_change: Callable[[AccountState], object] | None = None,
    ) -> None:
        self.world, self.clock, self.venue, self.on_change = world, clock, venue, on_change
        self.keys: dict[str, PublicKey] = {KEY_ID: PUBLIC_KEY}
        self.lag: dict[str, float] = {}  # seconds, by kind of read
        self.locks_resting_cash = venue == "kalshi"
        self.names_orders = True  # whether Polymarket US's trades carry their executions
        self.fill_share: Decimal | float = ONE  # of what an order sent over the wire would otherwise take
        self.before_match: Callable[[OrderTerms], object] | None = None
        self._matcher = Matcher(world, venue, state or AccountState(cash, clock.now()))
        self.tariff = self._matcher.tariff
        self._due = self._matcher.next_moment()
        self._busy = False

    @property
    def state(self) -> AccountState:
        if not self._busy and self._due and self._due <= self.clock.now():
            with self._changing():
                pass
        return self._matcher.state

    def view(self, read: Read) -> AccountState:
        """The state as this kind of read sees it."""
        lag = self.lag.get(read)
        return self.state.as_of(self.clock.now() - timedelta(seconds=lag)) if lag else self.state

    def cash(self, shard: int | None = None, subaccount: int = 0) -> Decimal:
        return self.state.cash(shard, subaccount)

    def positions(self, subaccount: int = 0) -> dict[str, Decimal]:
        return self.state.positions(subaccount)

    def contract(self, market: str) -> Contract:
        return self._matcher.contract(market)

    def shard(self, market: str) -> int:
        return self._matcher.shard(market)

    def available(self, state: AccountState, shard: int = 0, subaccount: int = 0, market: str | None = None) -> Decimal:
        """Cash that an order may spend. Resting orders in its own market count even where they lock nothing."""
        return state.cash(shard, subaccount) - total(
            max(ZERO, -self._matcher.gross(order.terms, order.remaining, order.terms.price))
            for order in state.resting()
            if (self.locks_resting_cash or order.terms.market == market)
            and (self.shard(order.terms.market), order.terms.subaccount) == (shard, subaccount)
        )

    def value(self, market: str, contracts: Decimal) -> Decimal:
        """A position at the last best bid for its outcome."""
        contract = self.contract(market)
        depth = self._matcher.depth(contract, min(self.clock.now(), contract.event.closes_at - timedelta(seconds=1)))
        bids = depth.yes_bids if contracts > 0 else depth.no_bids
        return abs(contracts) * bids[0].price if bids else ZERO

    def book(self, contract: Contract) -> tuple[list[Level], list[Level]]:
        """YES bids and NO bids as the public sees them, best first."""
        market, resting = contract.market(self.venue), self.state.resting()
        depth = self._matcher.depth(contract, self.clock.now())
        own = [order for order in resting if order.terms.market == market]
        return _with_own(depth.yes_bids, own, "bid"), _with_own(depth.no_bids, own, "ask")

    @contextmanager
    def receiving(self, body: bytes) -> Iterator[Received]:
        """Log a request to create an order, in one change with whatever it does."""
        with self._changing() as now:
            self.state.requests.append(received := Received(now, body.decode(errors="replace")))
            yield received

    def check(self, terms: OrderTerms) -> tuple[Decimal, Decimal]:
        """The contracts that the order is good for, and their fee at its limit."""
        state, now, matcher = self.state, self.clock.now(), self._matcher
        contract = self.world.contract(terms.market, now)
        if contract is None:
            raise RefusedError("unknown_market")
        if now >= contract.event.closes_at:
            raise RefusedError("closed")
        if not (terms.price.is_finite() and 0 < terms.price < 1) or terms.price % CENT:
            raise RefusedError("price")
        if not (terms.contracts.is_finite() and 0 < terms.contracts < _MOST_CONTRACTS) or terms.contracts % CENT:
            raise RefusedError("size")
        if terms.expires_at and terms.expires_at <= now:
            raise RefusedError("expired")
        shard, contracts = self.shard(terms.market), terms.contracts
        taken = {
            (each.terms.client_id, each.terms.subaccount, self.shard(each.terms.market)) for each in state.resting()
        }
        if terms.client_id and (terms.client_id, terms.subaccount, shard) in taken:
            raise RefusedError("duplicate")
        if (shard, terms.subaccount) not in {(0, 0), *((each.shard, each.subaccount) for each in state.transfers)}:
            raise RefusedError("empty_shard")
        if terms.reduce_only:
            contracts = closing(state.positions(terms.subaccount).get(terms.market, ZERO), terms.side, contracts)
        fee = matcher.taker_fee(terms, contracts)
        needed = fee - matcher.gross(terms, contracts, terms.price)
        if needed > max(ZERO, self.available(state, shard, terms.subaccount, terms.market)):
            raise RefusedError("cash")
        return contracts, fee

    def place(self, terms: OrderTerms, *, by_hand: bool = False) -> Order:
        with self._changing() as now:
            if self.before_match and not by_hand:
                self.before_match(terms)
            matcher, order = self._matcher, self._new_order(terms, self.check(terms)[0], now)
            order.by_hand = by_hand
            if self.fill_share < 1 and not by_hand:
                matcher.thin(order, Decimal(str(self.fill_share)))
            own = matcher.own_offers(terms)
            offers = matcher.offers(terms, now, own[0].terms.price if own and not terms.cancels_maker else None)
            if terms.post_only and (offers or own):
                raise RefusedError("post_only")
            if terms.time_in_force == "fok" and total(level.contracts for level in offers) < order.contracts:
                raise RefusedError("unfilled")
            self.state.orders.append(order)
            matcher.take(order)
            return order

    def reject(self, terms: OrderTerms, refusal: Rejection) -> Order:
        """Record a refused order, for a venue that gives it an id all the same."""
        with self._changing() as now:
            order = self._new_order(terms, terms.contracts, now)
            order.refusal = refusal
            self._matcher.end(order, "rejected", now)
            self.state.orders.append(order)
            return order

    def cancel(self, order: Order | str) -> Decimal:
        """The contracts taken off the book: none if the order had already ended."""
        with self._changing() as now:
            found = self._order(order)
            if remaining := found.remaining:
                self._matcher.end(found, "cancelled", now)
            return remaining

    def deposit(self, amount: Number, shard: int = 0, subaccount: int = 0) -> Transfer:
        with self._changing() as now:
            name = self._matcher.new_id("transfer", len(self.state.transfers))
            self.state.transfers.append(transfer := Transfer(name, Decimal(amount), now, shard, subaccount))
            return transfer

    def withdraw(self, amount: Number, shard: int = 0, subaccount: int = 0) -> Transfer:
        if Decimal(amount) > self.available(self.state, shard, subaccount):
            raise RefusedError("cash")
        return self.deposit(-Decimal(amount), shard, subaccount)

    def by_hand(
        self,
        market: str,
        side: BookSide,
        contracts: Number,
        price: Number | None = None,
        *,
        rests: bool = False,
        expires_at: datetime | None = None,
        subaccount: int = 0,
    ) -> Order:
        """An order from the account's owner. Without a price it takes whatever is offered."""
        limit = side_price(side, ONE - CENT) if price is None else Decimal(price)
        sells = bool(closing(self.positions(subaccount).get(market, ZERO), side, Decimal(contracts)))
        lasts: Literal["gtc", "ioc"] = "gtc" if rests or expires_at else "ioc"
        terms = OrderTerms(
            market, side, limit, Decimal(contracts), lasts, expires_at, sells=sells, subaccount=subaccount
        )
        return self.place(terms, by_hand=True)

    def fill_resting(self, order: Order | str, contracts: Number) -> None:
        """Another trader takes some of a resting order."""
        with self._changing() as now:
            found = self._order(order)
            if not 0 < Decimal(contracts) <= found.remaining:
                raise ValueError(f"cannot fill {contracts} of the {found.remaining} contracts that rest")
            self._matcher.fill(found, Decimal(contracts), found.terms.price, now, taker=False)

    def set_book(self, market: str, yes_bids: Bids, no_bids: Bids) -> None:
        """Replace the world's book until the market closes. NO bids are in NO prices."""
        with self._changing() as now:
            self.state.books[self.contract(market).market(self.venue)] = Depth(
                best_first(yes_bids), best_first(no_bids), None
            )
            self._matcher.make(market, now)

    def _new_order(self, terms: OrderTerms, contracts: Decimal, now: datetime) -> Order:
        return Order(self._matcher.new_id("order", len(self.state.orders)), terms, contracts, now)

    def _order(self, order: Order | str) -> Order:
        found = self.state.order(order if isinstance(order, str) else order.id)
        if found is None:
            raise LookupError(f"no such order: {order}")
        return found

    @contextmanager
    def _changing(self) -> Iterator[datetime]:
        """Catch up first, and tell `on_change` once at the end, however deeply changes nest."""
        now = self.clock.now()
        if self._busy:
            yield now
            return
        self._busy = True
        try:
            while self._due and self._due <= now:
                self._matcher.reach(self._due)
                self._due = self._matcher.next_moment()
            yield now
        finally:
            self._busy, self._due = False, self._matcher.next_moment()
            if self.on_change:
                self.on_change(self._matcher.state)


def best_first(bids: Bids) -> list[Level]:
    levels = (each if isinstance(each, Level) else Level(Decimal(each[0]), Decimal(each[1])) for each in bids)
    return sorted((level for level in levels if level.contracts), key=lambda level: -level.price)


def _with_own(levels: list[Level], orders: list[Order], side: BookSide) -> list[Level]:
    if not orders:
        return levels
    sizes = defaultdict(Decimal, {level.price: level.contracts for level in levels})
    for order in orders:
        if order.terms.side == side:
            sizes[side_price(side, order.terms.price)] += order.remaining
    return best_first(sizes.items())
