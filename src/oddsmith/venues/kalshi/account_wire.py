"""Kalshi's replies about an account. Direction comes from `book_side` alone: `action` and `side` mislead."""

from datetime import datetime
from decimal import Decimal
from typing import Annotated, Literal

from msgspec import Meta, Struct

from oddsmith.domain.accounts import Holding, Payout, VenueFill, VenueOrder
from oddsmith.domain.books import Side
from oddsmith.domain.money import CENT, MICRO, ZERO
from oddsmith.venues.fields import Moment

Id = Annotated[str, Meta(min_length=1)]
BookSide = Literal["bid", "ask"]
EXPOSURES = {"bid": Side.YES, "ask": Side.NO}


class ShardBalance(Struct):
    exchange_index: int
    balance: Decimal


class Balance(Struct):
    balance_dollars: Decimal
    portfolio_value: int | None = None  # cents
    balance_breakdown: list[ShardBalance] | None = None

    def shards(self) -> dict[int, Decimal]:
        return {each.exchange_index: each.balance for each in self.balance_breakdown or ()} or {0: self.balance_dollars}


class Position(Struct):
    ticker: Id
    position_fp: Decimal
    market_exposure_dollars: Decimal

    def to_holding(self) -> Holding:
        contracts = abs(self.position_fp)
        return Holding(
            Side.YES if self.position_fp > 0 else Side.NO, contracts, self.market_exposure_dollars, contracts
        )


class Order(Struct):
    order_id: Id
    ticker: Id
    book_side: BookSide
    status: str
    yes_price_dollars: Decimal  # the limit
    initial_count_fp: Decimal
    fill_count_fp: Decimal
    remaining_count_fp: Decimal
    client_order_id: str | None = None
    taker_fill_cost_dollars: Decimal | None = None
    maker_fill_cost_dollars: Decimal | None = None
    taker_fees_dollars: Decimal | None = None
    maker_fees_dollars: Decimal | None = None
    created_time: Moment | None = None
    expiration_time: Moment | None = None
    subaccount_number: int | None = None

    def to_order(self) -> VenueOrder:
        exposure, filled = EXPOSURES[self.book_side], self.fill_count_fp
        cost = (self.taker_fill_cost_dollars or ZERO) + (self.maker_fill_cost_dollars or ZERO)
        return VenueOrder(
            id=self.order_id,
            client_id=self.client_order_id or "",
            market=f"kalshi:{self.ticker}",
            exposure=exposure,
            yes_limit=self.yes_price_dollars,
            contracts=self.initial_count_fp,
            filled=filled,
            remaining=self.remaining_count_fp,
            open=self.status not in ("canceled", "executed"),
            created_at=self.created_time,
            expires_at=self.expiration_time,
            average_yes_price=exposure.of((cost / filled).quantize(MICRO)) if filled and cost else None,
            fees=None
            if self.taker_fees_dollars is None
            else self.taker_fees_dollars + (self.maker_fees_dollars or ZERO),
        )


class Fill(Struct):
    fill_id: Id
    order_id: Id
    ticker: Id
    book_side: BookSide
    count_fp: Decimal
    yes_price_dollars: Decimal
    fee_cost: Decimal
    is_taker: bool
    created_time: Moment | None = None
    ts: Moment | None = None  # in whole seconds; neither is promised
    subaccount_number: int | None = None

    @property
    def at(self) -> datetime:
        if found := self.created_time or self.ts:
            return found
        raise ValueError("a fill has no time")

    def to_fill(self) -> VenueFill:
        return VenueFill(
            id=self.fill_id,
            market=f"kalshi:{self.ticker}",
            order=self.order_id,
            exposure=EXPOSURES[self.book_side],
            contracts=self.count_fp,
            yes_price=self.yes_price_dollars,
            fee=self.fee_cost,
            taker=self.is_taker,
            at=self.at,
        )


class Settlement(Struct):
    ticker: Id
    revenue: int  # cents. Its `fee_cost` only repeats what the fills already paid
    settled_time: Moment

    def to_payout(self) -> Payout:
        return Payout(f"kalshi:{self.ticker}", self.revenue * CENT, self.settled_time)


class Movement(Struct):
    id: Id
    status: str
    amount_cents: int
    created_ts: int
    finalized_ts: int | None = None


class Page(Struct, kw_only=True):
    cursor: str | None = None


class Positions(Page):
    market_positions: list[Position] | None


class Orders(Page):
    orders: list[Order] | None


class Fills(Page):
    fills: list[Fill] | None


class Settlements(Page):
    settlements: list[Settlement] | None


class Movements(Page):
    deposits: list[Movement] | None = None
    withdrawals: list[Movement] | None = None


class Cutoff(Struct):
    trades_created_ts: Moment
    orders_updated_ts: Moment


class DataTime(Struct):
    as_of_time: Moment


class ApiKey(Struct):
    api_key_id: str
    scopes: list[str]
    subaccount: int | None = None


class ApiKeys(Struct):
    api_keys: list[ApiKey]
    api_key_region_expiration_ts: int | None = None


class Created(Struct):
    order_id: Id
    client_order_id: str | None = None
