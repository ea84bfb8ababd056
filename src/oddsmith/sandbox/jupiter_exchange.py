"""One wallet on the simulated Jupiter, and the keeper that fills its orders from Polymarket's book.

As on the other venues, nothing runs in the background: each use first catches up with the clock.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Literal

from oddsmith.clock import Clock
from oddsmith.domain.books import Level
from oddsmith.domain.money import CENT, MICRO, ONE, ZERO, round_down, round_up, total
from oddsmith.sandbox.account import BookSide, Depth
from oddsmith.sandbox.events import Contract
from oddsmith.sandbox.exchange import Bids, Number, RefusedError, best_first
from oddsmith.sandbox.jupiter_state import Coin, JupiterState, Kind, Order, Position, Row, positions_after
from oddsmith.sandbox.matching import depth_at
from oddsmith.sandbox.world import World

Fate = Literal["lands", "dropped", "fails"]

_KEEPER_CLAIMS_AFTER = timedelta(hours=24)


class JupiterExchange:
    def __init__(
        self,
        world: World,
        clock: Clock,
        cash: Decimal = Decimal(1000),
        coin: Coin = "usdc",
        *,
        state: JupiterState | None = None,
        on_change: Callable[[JupiterState], object] | None = None,
    ) -> None:
        self.world, self.clock, self.on_change = world, clock, on_change
        self.lag: dict[str, float] = {}  # seconds, by kind of read
        self.fee_rate = Decimal("0.10")
        self.keeper_seconds = 2.0
        self.fill_share: Decimal | float = ONE  # of an order that came over the wire; 0 fails it
        self.slip = ZERO  # how much worse than the book the keeper fills such an order
        self.before_match: Callable[[Order], object] | None = None
        self.fate: Callable[[], Fate] = lambda: "lands"  # of a transaction that passed the node's own check
        self._state = state or JupiterState({"usdc": ZERO, "jupusd": ZERO, coin: cash}, cash)
        self._due = self._next()

    @property
    def state(self) -> JupiterState:
        while self._due and self._due[0] <= self.clock.now():
            (at, happen), self._due = self._due, None
            happen(at)
            self._changed()
        return self._state

    @contextmanager
    def changing(self) -> Iterator[JupiterState]:
        yield self.state
        self._changed()

    def history(self, read: str) -> list[Row]:
        """As this kind of read sees it."""
        until = self.clock.now() - timedelta(seconds=self.lag.get(read, 0))
        return [row for row in self.state.history if row.at <= until]

    def cash(self) -> Decimal:
        return total(self.state.coins.values())

    def held(self) -> dict[tuple[str, bool], Position]:
        found = positions_after(self.state.history).items()
        return {key: each for key, each in found if each.contracts and not each.ended}

    def positions(self) -> dict[str, Decimal]:
        """YES less NO."""
        net = defaultdict[str, Decimal](Decimal)
        for (market, is_yes), each in self.held().items():
            net[market] += each.contracts if is_yes else -each.contracts
        return {market: contracts for market, contracts in net.items() if contracts}

    def contract(self, market: str) -> Contract:
        if (contract := self.world.contract(market, self.clock.now())) is None:
            raise RefusedError("unknown_market")
        return contract

    def bids(self, market: str, is_yes: bool, at: datetime | None = None) -> list[Level]:
        depth = self._depth(market, at or self.clock.now())
        return depth.yes_bids if is_yes else depth.no_bids

    def set_book(self, market: str, yes_bids: Bids, no_bids: Bids) -> None:
        with self.changing() as state:
            state.books[market] = Depth(best_first(yes_bids), best_first(no_bids), None)

    def fee(self, contracts: Decimal, price: Decimal) -> Decimal:
        return round_up(self.fee_rate * contracts * price * (1 - price), MICRO)

    def buys(self, market: str, is_yes: bool, deposit: Decimal, at: datetime, slip: Decimal = ZERO) -> list[Level]:
        """What a deposit pays for, fees included, at whatever price."""
        taken = []
        for bid in self.bids(market, not is_yes, at):
            price = min(ONE - CENT, ONE - bid.price + slip)
            contracts = min(bid.contracts, round_down(deposit / (price + self.fee_rate * price * (1 - price)), CENT))
            taken += [Level(price, contracts)] * bool(contracts)
            deposit -= contracts * price + self.fee(contracts, price)
        return taken

    def payout(self, market: str, is_yes: bool, at: datetime) -> Decimal | None:
        """What claiming this position would pay. A market that is called off gives back what was paid."""
        held, payout = self.held().get((market, is_yes)), self.contract(market).payout(at)
        if held is None or payout is None:
            return None
        return held.contracts * (payout if is_yes else 1 - payout) if payout in (0, 1) else held.cost

    def open(self, order: Order) -> None:
        with self.changing() as state:
            state.coins["jupusd"] -= order.deposit
            state.orders.append(order)
            self._note("order_created", order.placed_at, order, order.contracts, order.price, amount=order.deposit)

    def claim(self, market: str, is_yes: bool, at: datetime) -> None:
        paid, contracts = self.payout(market, is_yes, at) or ZERO, self.held()[market, is_yes].contracts
        self._state.coins["jupusd"] += paid
        kind: Kind = "payout_claimed" if paid else "position_lost"
        self._state.history.append(Row(kind, at, market, is_yes, contracts=contracts, amount=paid))

    def deposit(self, amount: Number, coin: Coin | None = None) -> None:
        """Into the coin that the wallet has most of, unless told; a withdrawal is negative."""
        with self.changing() as state:
            coin = coin or max(state.coins, key=state.coins.__getitem__)
            if state.coins[coin] + Decimal(amount) < 0:
                raise RefusedError("cash")
            state.coins[coin] += Decimal(amount)
            state.paid_in += Decimal(amount)

    def by_hand(self, market: str, side: BookSide, contracts: Number) -> None:
        """The owner buys YES with a bid and NO with an ask, whatever else is held."""
        count, is_yes, now = Decimal(contracts), side == "bid", self.clock.now()
        if not self.bids(market, not is_yes) or count > max(self.state.coins.values()):
            raise RefusedError("cash")
        swapped = count if self.state.coins["jupusd"] < count else ZERO
        self._state.coins["usdc"] -= swapped
        self._state.coins["jupusd"] += swapped
        name = f"ByHand{len(self._state.orders)}"
        terms = Order(
            id=name, market=market, is_yes=is_yes, is_buy=True, contracts=count, price=ONE, deposit=count, placed_at=now
        )
        terms.by_hand = True
        self.open(terms)

    def _changed(self) -> None:
        self._due = self._next()
        if self.on_change:
            self.on_change(self._state)

    def _next(self) -> tuple[datetime, Callable[[datetime], None]] | None:
        """When time alone next changes the wallet, and how."""
        self._due = None  # so that looking at the state does not catch up again
        wait = timedelta(seconds=self.keeper_seconds)
        due = [(each.placed_at + wait, partial(self._fill, each)) for each in self._state.orders if each.open]
        for market, is_yes in self.held():
            final_at = self.contract(market).event.final_at
            wait = _KEEPER_CLAIMS_AFTER if self.payout(market, is_yes, final_at) else timedelta()
            due.append((final_at + wait, partial(self.claim, market, is_yes)))
        return min(due, key=lambda pair: pair[0], default=None)

    def _fill(self, order: Order, at: datetime) -> None:
        """Like the real keeper, it takes no notice of a buy's cap."""
        if self.before_match and not order.by_hand:
            self.before_match(order)
        share, slip = (ONE, ZERO) if order.by_hand else (Decimal(str(self.fill_share)), self.slip)
        bids = self.bids(order.market, order.is_yes != order.is_buy, at)
        if order.is_buy:
            levels = self.buys(order.market, order.is_yes, order.deposit, at, slip)
        else:
            levels = [Level(bid.price - slip, bid.contracts) for bid in bids if bid.price - slip >= order.price]
        wanted, escrow = round_down(order.contracts * share, CENT), order.deposit
        for level in levels:
            if contracts := min(level.contracts, wanted - order.filled):
                fee, value = self.fee(contracts, level.price), contracts * level.price
                order.filled, escrow = order.filled + contracts, escrow - fee + (-value if order.is_buy else value)
                left = bids[0].contracts - contracts
                bids[:1] = [Level(bids[0].price, left)] if left else []
                self._note("order_filled", at, order, contracts, level.price, fee)
        refund = escrow if order.is_buy else ZERO
        if not order.filled:
            self._note("order_failed", at, order, amount=refund)
        self._note("order_closed", at, order, order.contracts, amount=refund)
        self._state.coins["jupusd"] += escrow
        order.open = False

    def _note(
        self,
        kind: Kind,
        at: datetime,
        order: Order,
        contracts: Decimal = ZERO,
        price: Decimal = ZERO,
        fee: Decimal = ZERO,
        amount: Decimal = ZERO,
    ) -> None:
        row = Row(kind, at, order.market, order.is_yes, order.id, order.is_buy, contracts, price, fee, amount)
        self._state.history.append(row)

    def _depth(self, market: str, at: datetime) -> Depth:
        """Kept once it has been traded in, so that what the keeper took stays taken."""
        depth = depth_at(self.world, self.contract(market), "polymarket", self.state.books.get(market), at)
        if any(each.open and each.market == market for each in self._state.orders):
            self._state.books[market] = depth
        return depth
