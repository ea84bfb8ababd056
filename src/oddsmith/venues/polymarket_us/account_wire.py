"""Polymarket US's replies about an account. Every price in them is a YES price, whichever side was traded."""

from decimal import Decimal
from typing import Annotated

from msgspec import Meta, Struct, convert

from oddsmith.domain.accounts import MOST, Holding, VenueFill, VenueOrder
from oddsmith.domain.books import Side
from oddsmith.domain.money import require_between
from oddsmith.venues.fields import Moment
from oddsmith.venues.polymarket_us.wire import Amount

Id = Annotated[str, Meta(min_length=1)]
_EXPOSURES = {
    **dict.fromkeys(("ORDER_INTENT_BUY_LONG", "ORDER_INTENT_SELL_SHORT", "ORDER_SIDE_BUY"), Side.YES),
    **dict.fromkeys(("ORDER_INTENT_SELL_LONG", "ORDER_INTENT_BUY_SHORT", "ORDER_SIDE_SELL"), Side.NO),
}
_ENDED = (
    "ORDER_STATE_FILLED",
    "ORDER_STATE_CANCELED",
    "ORDER_STATE_REJECTED",
    "ORDER_STATE_EXPIRED",
    "ORDER_STATE_REPLACED",
)


class Camel(Struct, rename="camel"):
    pass


class Directed(Camel, kw_only=True):
    intent: str = ""  # often undefined on a counterparty's order
    side: str = ""

    @property
    def exposure(self) -> Side:
        if found := _EXPOSURES.get(self.intent) or _EXPOSURES.get(self.side):
            return found
        raise ValueError("an order has no direction")


def value_of(amount: Amount | None) -> Decimal | None:
    return amount.value if amount else None


class Balance(Camel):
    buying_power: Decimal  # `currentBalance` also holds the proceeds of NO positions, which are locked as margin
    currency: str = "USD"


class Balances(Camel):
    balances: list[Balance]

    def buying_power(self) -> Decimal:
        """A missing balance is not an empty one, which would be booked as a withdrawal."""
        dollars = [each.buying_power for each in self.balances if each.currency == "USD"]
        if len(dollars) != 1:
            raise ValueError(f"it lists {len(dollars)} balances in dollars; if the account is new, fund it first")
        return dollars[0]


class Position(Camel):
    net_position_decimal: Decimal  # `netPosition` is rounded
    qty_available_decimal: Decimal | None = None
    cost: Amount | None = None
    cash_value: Amount | None = None
    expired: bool | None = None

    def to_holding(self) -> Holding:
        net, available = self.net_position_decimal, self.qty_available_decimal
        # A position of unknown cost counts against the limits at the most that it could have cost.
        cost = abs(self.cost.value if self.cost else net)
        return Holding(Side.YES if net > 0 else Side.NO, abs(net), cost, abs(net if available is None else available))


class Terms(Directed, kw_only=True):
    market_slug: Id
    price: Amount
    quantity: Decimal
    state: str = ""
    commission_notional_total_collected: Amount | None = None

    def __post_init__(self) -> None:
        require_between("an order's size", self.quantity, 0, MOST)


class Order(Terms, kw_only=True):
    id: Id
    cum_quantity: Decimal = Decimal(0)
    leaves_quantity: Decimal = Decimal(0)
    avg_px: Amount | None = None
    create_time: Moment | None = None
    good_till_time: str | None = None

    def to_order(self) -> VenueOrder:
        return VenueOrder(
            id=self.id,
            client_id=None,
            market=f"polymarket-us:{self.market_slug}",
            exposure=self.exposure,
            yes_limit=self.price.value,
            contracts=self.quantity,
            filled=self.cum_quantity,
            remaining=self.leaves_quantity,
            open=self.state not in _ENDED,
            created_at=self.create_time,
            expires_at=convert(self.good_till_time, Moment) if self.good_till_time else None,
            average_yes_price=value_of(self.avg_px) or None,
            fees=value_of(self.commission_notional_total_collected),
        )


class ExecutedOrder(Directed):
    id: str = ""


class Execution(Camel):
    order: ExecutedOrder | None = None
    commission_notional_collected: Amount | None = None


class Trade(Camel):
    id: Id
    market_slug: Id
    price: Amount
    qty_decimal: Decimal  # `qty` is rounded
    create_time: Moment
    is_aggressor: bool = False
    state: str = ""
    cost: Amount | None = None
    cost_basis: Amount | None = None
    aggressor_execution: Execution | None = None
    passive_execution: Execution | None = None

    def to_fill(self) -> VenueFill:
        """The executions are undocumented, so a fill may name no order. The other one is the counterparty's."""
        ours = (self.aggressor_execution if self.is_aggressor else self.passive_execution) or Execution()
        fee = value_of(ours.commission_notional_collected)
        order = ours.order if fee is not None and ours.order and ours.order.id else None
        return VenueFill(
            id=self.id,
            market=f"polymarket-us:{self.market_slug}",
            order=order.id if order else None,
            exposure=order.exposure if order else None,
            contracts=abs(self.qty_decimal),
            yes_price=self.price.value,
            fee=fee,
            cash=value_of(self.cost or self.cost_basis),
            taker=self.is_aggressor,
            at=self.create_time,
        )


class Resolution(Camel):
    market_slug: Id
    update_time: Moment
    before_position: Position | None = None


class Transaction(Camel):
    transaction_id: str = ""
    status: str = ""
    amount: Amount | None = None
    update_time: Moment | None = None
    create_time: Moment | None = None


class BalanceChange(Transaction):
    transactions: list[Transaction] | None = None


class Activity(Camel):
    type: str
    trade: Trade | None = None
    position_resolution: Resolution | None = None
    account_balance_change: BalanceChange | None = None


class Page(Camel, kw_only=True):
    next_cursor: str | None = None
    eof: bool = False

    @property
    def cursor(self) -> str | None:
        return None if self.eof else self.next_cursor


class Positions(Page):
    positions: dict[str, Position] | None


class Activities(Page):
    activities: list[Activity] | None


class Orders(Camel):
    orders: list[Order] | None


class OneOrder(Camel):
    order: Order


class Preview(Camel):
    order: Terms


class Created(Camel):
    id: Id


class Settlement(Camel):
    settlement: Decimal
