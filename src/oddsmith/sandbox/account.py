"""A simulated venue's own records of one account. Cash and positions are folds over them.

Markets are named `venue:name`, and every price is a YES price.
"""

from datetime import datetime
from decimal import Decimal
from typing import Literal, Self

from msgspec import Struct
from msgspec.structs import replace

from oddsmith.domain.books import Level
from oddsmith.domain.money import MICRO, ONE, ZERO, total

BookSide = Literal["bid", "ask"]  # a bid buys YES or sells NO
TimeInForce = Literal["ioc", "fok", "gtc"]
Status = Literal["resting", "filled", "cancelled", "expired", "rejected"]


def signed(side: BookSide, contracts: Decimal) -> Decimal:
    return contracts if side == "bid" else -contracts


def side_price(side: BookSide, price: Decimal) -> Decimal:
    """A YES price in terms of the outcome that this side of the book bids for. It is its own inverse."""
    return price if side == "bid" else ONE - price


def closing(position: Decimal, side: BookSide, contracts: Decimal) -> Decimal:
    """How many of these contracts net against the position."""
    return min(contracts, max(ZERO, -signed(side, position)))


class OrderTerms(Struct, frozen=True):
    market: str
    side: BookSide
    price: Decimal
    contracts: Decimal
    time_in_force: TimeInForce = "ioc"
    expires_at: datetime | None = None
    client_id: str = ""  # Kalshi's client order id, or Polymarket US's idempotency key
    sells: bool = False  # Polymarket US's intent: only a label, since positions net either way
    reduce_only: bool = False
    post_only: bool = False
    cancels_maker: bool = False  # on meeting the account's own order, cancel that one instead of this
    subaccount: int = 0


class Order(Struct):
    id: str
    terms: OrderTerms
    contracts: Decimal  # fewer than the terms ask for when reduce-only cut it
    placed_at: datetime
    by_hand: bool = False
    filled: Decimal = ZERO
    status: Status = "resting"
    ended_at: datetime | None = None
    refusal: str = ""

    @property
    def remaining(self) -> Decimal:
        return self.contracts - self.filled if self.status == "resting" else ZERO


class Fill(Struct, frozen=True):
    id: str
    order: str
    market: str
    side: BookSide
    price: Decimal
    contracts: Decimal
    taker: bool
    fee: Decimal
    exact_fee: Decimal  # before rounding to cash
    cash: Decimal  # the change, fee included
    at: datetime
    shard: int
    subaccount: int


class Settlement(Struct, frozen=True):
    market: str
    contracts: Decimal  # YES is positive
    payout: Decimal
    cash: Decimal
    at: datetime
    shard: int
    subaccount: int


class Transfer(Struct, frozen=True):
    id: str
    cash: Decimal  # a withdrawal is negative
    at: datetime
    shard: int
    subaccount: int


class Received(Struct):
    """A request to create an order, whatever came of it."""

    at: datetime
    body: str
    client_id: str = ""
    order: str | None = None  # set only when this request created it
    status: int = 0
    reply: str = ""


class Depth(Struct):
    """What other traders bid, best first, once it differs from the world's book."""

    yes_bids: list[Level]
    no_bids: list[Level]
    step: int | None  # the step of the world's walk for which it stands; a scripted book stands until the close

    def against(self, side: BookSide) -> list[Level]:
        return self.no_bids if side == "bid" else self.yes_bids


class Holding(Struct):
    """All trading in one market. A settled holding keeps the contracts and cost that it settled with."""

    shard: int
    updated_at: datetime
    contracts: Decimal = ZERO
    cost: Decimal = ZERO  # at average prices, fees apart
    realized: Decimal = ZERO
    fees: Decimal = ZERO
    traded: Decimal = ZERO
    bought: Decimal = ZERO
    sold: Decimal = ZERO
    settlement: Settlement | None = None

    def add(self, fill: Fill) -> None:
        price, closed = side_price(fill.side, fill.price), closing(self.contracts, fill.side, fill.contracts)
        released = (self.cost * closed / abs(self.contracts)).quantize(MICRO) if closed else ZERO
        self.realized += closed * (ONE - price) - released
        self.cost += (fill.contracts - closed) * price - released
        self.contracts += signed(fill.side, fill.contracts)
        self.fees += fill.fee
        self.traded += fill.contracts * price
        self.bought += fill.contracts if fill.side == "bid" else ZERO
        self.sold += fill.contracts if fill.side == "ask" else ZERO
        self.updated_at = fill.at

    def emptied(self) -> Self:
        """As the venue shows it once it has paid out."""
        if self.settlement is None:
            return self
        realized = self.realized + self.settlement.cash - self.cost
        return replace(self, contracts=ZERO, cost=ZERO, realized=realized, updated_at=self.settlement.at)


class AccountState(Struct):
    opening_cash: Decimal  # on shard 0 of subaccount 0
    checked_at: datetime  # the last moment at which resting orders met the world's book
    orders: list[Order] = []
    fills: list[Fill] = []
    settlements: list[Settlement] = []
    transfers: list[Transfer] = []
    requests: list[Received] = []
    books: dict[str, Depth] = {}

    def cash(self, shard: int | None = None, subaccount: int = 0) -> Decimal:
        """With NO contracts paid for in full, and nothing set aside for resting orders."""
        changes: list[Fill | Settlement | Transfer] = [*self.fills, *self.settlements, *self.transfers]
        opening = ZERO if shard or subaccount else self.opening_cash
        return opening + total(
            each.cash for each in changes if each.subaccount == subaccount and shard in (None, each.shard)
        )

    def holdings(self, subaccount: int = 0) -> dict[str, Holding]:
        holdings: dict[str, Holding] = {}
        for fill in self.fills:
            if fill.subaccount == subaccount:
                holdings.setdefault(fill.market, Holding(fill.shard, fill.at)).add(fill)
        for settlement in self.settlements:
            if settlement.subaccount == subaccount:
                holdings[settlement.market].settlement = settlement
        return holdings

    def positions(self, subaccount: int = 0) -> dict[str, Decimal]:
        holdings = self.holdings(subaccount).items()
        return {market: each.contracts for market, each in holdings if each.contracts and not each.settlement}

    def resting(self) -> list[Order]:
        return [order for order in self.orders if order.status == "resting"]

    def order(self, order_id: str) -> Order | None:
        return next((order for order in self.orders if order.id == order_id), None)

    def fills_of(self, order: Order) -> list[Fill]:
        return [fill for fill in self.fills if fill.order == order.id]

    def as_of(self, moment: datetime) -> Self:
        past = replace(
            self,
            orders=[replace(order) for order in self.orders if order.placed_at <= moment],
            fills=[each for each in self.fills if each.at <= moment],
            settlements=[each for each in self.settlements if each.at <= moment],
            transfers=[each for each in self.transfers if each.at <= moment],
        )
        for order in past.orders:
            order.filled = total(fill.contracts for fill in past.fills_of(order))
            if order.ended_at and order.ended_at > moment:
                order.status, order.ended_at = "resting", None
        return past
