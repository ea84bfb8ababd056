"""Jupiter's replies, under its own names. Amounts are millionths, sent as numbers or strings, with "" for null."""

from decimal import Decimal
from typing import Annotated, Generic, Literal, TypeVar

from msgspec import Meta, Raw, Struct, field

from oddsmith.domain.books import Side
from oddsmith.domain.money import MICRO

T = TypeVar("T")
Name = Annotated[str, Meta(pattern=r"\A[\w.-]{1,200}\Z")]
Whole = Annotated[int, Meta(ge=0, le=10**18)]
Seconds = Annotated[int, Meta(ge=0, le=10**11)]
Loose = Whole | str | None


def units(millionths: Loose) -> Decimal:
    """Dollars or contracts. Nothing is zero."""
    whole = int(millionths or 0)
    if not 0 <= whole <= 10**18:
        raise ValueError(f"{whole} is not an amount")
    return whole * MICRO


def millionths(amount: Decimal) -> int:
    return int(amount / MICRO)


class Pagination(Struct, rename="camel"):
    end: Whole
    has_next: bool


class Listed(Struct, Generic[T]):
    data: list[T]
    pagination: Pagination


class Pricing(Struct, rename="camel"):
    buy_yes_price_usd: Loose = None
    sell_yes_price_usd: Loose = None


class Option(Struct, rename="camel"):
    buy_yes: bool


class Market(Struct, rename="camel"):
    market_id: Name
    status: str
    event_id: Name | None = None  # not inside its event
    title: str | None = None
    result: str | None = None
    close_time: Seconds | Literal[""] | None = None
    rules_primary: str | None = None
    rules_secondary: str | None = None
    pricing: Pricing | None = None
    market_options: list[Option] | None = None
    sports_market_type: str | None = None


class EventMetadata(Struct):
    title: str


class Event(Struct, rename="camel"):
    event_id: Name
    metadata: EventMetadata
    category: str | None = None
    subcategory: str | None = None
    tags: list[str] | None = None
    is_live: bool | None = None
    begin_at: Loose = None
    volume_24hr: Loose = field(default=None, name="volume24hr")
    markets: list[Raw] | None = None


class Book(Struct):
    yes_dollars: list[tuple[Decimal, Decimal]] | None
    no_dollars: list[tuple[Decimal, Decimal]] | None


class TradingStatus(Struct):
    trading_active: bool


class Sided(Struct, kw_only=True, rename="camel"):
    market_id: Name
    is_yes: bool

    @property
    def market(self) -> str:
        return f"jupiter:{self.market_id}"

    @property
    def side(self) -> Side:
        return Side.YES if self.is_yes else Side.NO


class Directed(Sided, kw_only=True, rename="camel"):
    is_buy: bool

    @property
    def exposure(self) -> Side:
        return self.side if self.is_buy else self.side.other


class Outcome(Struct):
    result: str | None = None


class Position(Sided, kw_only=True, rename="camel"):
    pubkey: Name
    contracts_micro: Whole
    total_cost_usd: Whole
    value_usd: Loose = None
    open_orders: Whole
    claimable: bool
    claimed: bool
    market_metadata: Outcome | None = None


class Order(Directed, kw_only=True, rename="camel"):
    pubkey: Name
    contracts: Whole  # floored
    max_fill_price_usd: Whole


class Heading(Struct, rename="camel"):
    """Enough of a row of the history to tell whether it matters."""

    event_type: str
    timestamp: Seconds


class Happening(Directed, kw_only=True, rename="camel"):
    """A row of the history."""

    id: Whole
    event_type: str
    timestamp: Seconds
    order_pubkey: str | None = None
    contracts_micro: Loose = None
    filled_contracts_micro: Loose = None
    contracts_settled_micro: Loose = None
    avg_fill_price_usd: Loose = None
    deposit_amount_usd: Loose = None
    fee_usd: Loose = None
    net_proceeds_usd: Loose = None
    transfer_amount_token: Loose = None
    payout_amount_usd: Loose = None


class Lifetime(Struct, rename="camel"):
    blockhash: str
    last_valid_block_height: Whole


class Quote(Directed, kw_only=True, rename="camel"):
    order_pubkey: str | None
    market_id_hash: str
    contracts_micro: Whole
    estimated_total_fee_usd: Whole


class Built(Struct, kw_only=True, rename="camel"):
    transaction: str | None  # None when it was priced but not built
    tx_meta: Lifetime | None


class BuiltOrder(Built, kw_only=True, rename="camel"):
    order: Quote
