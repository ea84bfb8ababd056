"""Polymarket's replies, under Polymarket's names. Only fields that we use are declared."""

from decimal import Decimal
from typing import Generic, TypeVar

import msgspec
from msgspec import Raw, Struct, field

from oddsmith.venues.fields import Amount, Moment, Price, Size

Row = TypeVar("Row")
# Gamma sends arrays as JSON inside a string, except where it sends real ones.
Packed = str | list[str] | None


class Tag(Struct):
    slug: str | None = None
    label: str | None = None


class Event(Struct, Generic[Row], rename="camel"):
    id: str | int
    title: str
    description: str | None = None
    resolution_source: str | None = None
    series_slug: str | None = None
    game_id: str | int | None = None
    live: bool | None = None
    neg_risk: bool | None = None
    neg_risk_augmented: bool | None = None
    end_date: str | None = None
    tags: list[Tag] | None = None
    markets: list[Row] | None = None


class FeeSchedule(Struct, rename="camel"):
    rate: Decimal
    exponent: Decimal
    taker_only: bool | None = None


class MarketBase(Struct, kw_only=True, rename="camel"):
    id: str | int
    question: str
    outcomes: Packed = None
    clob_token_ids: Packed = None
    position_ids: Packed = None
    version: str | None = None
    group_item_title: str | None = None
    active: bool | None = None
    closed: bool | None = None
    archived: bool | None = None
    accepting_orders: bool | None = None
    enable_order_book: bool | None = None
    uma_resolution_status: str | None = None
    neg_risk: bool | None = None
    neg_risk_other: bool | None = None
    fees_enabled: bool | None = None
    fee_schedule: FeeSchedule | None = None
    fee_type: str | None = None
    end_date: str | None = None


class ListedMarket(MarketBase, kw_only=True, rename="camel"):
    best_bid: Price | None = None
    best_ask: Price | None = None
    volume_24h: Amount | None = field(default=None, name="volume24hr")
    one_day_price_change: Size | None = None
    game_start_time: str | None = None


class Market(MarketBase, kw_only=True, rename="camel"):
    condition_id: str | None = None
    description: str | None = None
    resolution_source: str | None = None
    outcome_prices: Packed = None
    order_price_min_tick_size: Decimal | None = None
    order_min_size: Decimal | None = None
    events: list[Event[Raw]] | None = None
    tags: list[Tag] | None = None


class Level(Struct):
    price: Decimal
    size: Decimal


class Book(Struct):
    bids: list[Level] | None
    asks: list[Level] | None


class EventsPage(Struct, Generic[Row]):
    events: list[Row]
    cursor: str | None = field(default=None, name="next_cursor")


class MarketsPage(Struct):
    markets: list[Raw]


class Point(Struct):
    timestamp: Moment
    price: Decimal


class History(Struct):
    data: list[Point]


class Trade(Struct):
    transaction_hash: str
    token_id: str
    side: str
    size: Decimal
    price: Decimal
    timestamp: Moment


class Pagination(Struct):
    next_cursor: str | None = None


class TradesPage(Struct):
    data: list[Trade] | None
    pagination: Pagination | None = None


def unpack(packed: Packed) -> list[str]:
    if isinstance(packed, str):
        return msgspec.json.decode(packed or "[]", type=list[str])
    return packed or []
