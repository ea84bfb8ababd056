"""Kalshi's replies, under Kalshi's names. Only fields that we use are declared, and no enum is closed."""

from decimal import Decimal
from typing import Annotated, Any, Generic, TypeVar

from msgspec import Meta, Raw, Struct

from oddsmith.venues.fields import Amount, Moment, Price, Size

Row = TypeVar("Row")
Ticker = Annotated[str, Meta(min_length=1)]


class Source(Struct):
    url: str | None = None


class Series(Struct):
    ticker: Ticker
    category: str | None = None
    categories: list[str] | None = None
    tags: list[str] | None = None
    fee_type: str | None = None
    fee_multiplier: Decimal | None = None
    settlement_sources: list[Source] | None = None


class Event(Struct, Generic[Row]):
    event_ticker: Ticker
    series_ticker: Ticker
    title: str
    sub_title: str | None = None
    category: str | None = None
    mutually_exclusive: bool | None = None
    fee_type_override: str | None = None
    fee_multiplier_override: Decimal | None = None
    settlement_sources: list[Source] | None = None
    markets: list[Row] | None = None


class MarketBase(Struct, kw_only=True, gc=False):
    ticker: Ticker
    status: str
    close_time: Moment
    yes_sub_title: str | None = None
    expected_expiration_time: Moment | None = None
    market_type: str = "binary"
    settlement_bounds_type: str | None = None
    mve_collection_ticker: str | None = None
    strike_type: str | None = None
    floor_strike: float | None = None
    cap_strike: float | None = None
    custom_strike: dict[str, Any] | None = None


class ListedMarket(MarketBase, kw_only=True, gc=False):
    """The few fields that a sweep of the whole venue can afford to decode."""

    yes_bid_dollars: Price
    yes_ask_dollars: Price
    yes_bid_size_fp: Size | None = None
    yes_ask_size_fp: Size | None = None
    volume_24h_fp: Amount | None = None
    open_interest_fp: Size | None = None
    previous_yes_bid_dollars: Size | None = None  # a day ago
    previous_yes_ask_dollars: Size | None = None
    occurrence_datetime: Moment | None = None


class Outcome(Struct):
    status: str
    result: str | None = None
    settlement_value_dollars: Decimal | None = None
    exchange_index: int | None = None


class PriceRange(Struct):
    start: Decimal
    end: Decimal
    step: Decimal


class Market(MarketBase, kw_only=True):
    event_ticker: Ticker
    rules_primary: str | None = None
    rules_secondary: str | None = None
    early_close_condition: str | None = None
    price_ranges: list[PriceRange] | None = None
    exchange_index: int | None = None


class Orderbook(Struct):
    orderbook_fp: dict[str, Raw]


class TradeBase(Struct, kw_only=True):
    """What REST and the socket say alike."""

    trade_id: Ticker
    yes_price_dollars: Decimal
    count_fp: Decimal
    taker_outcome_side: str | None = None
    is_block_trade: bool | None = None


class Trade(TradeBase):
    created_time: Moment


class TradesPage(Struct):
    trades: list[Trade]
    cursor: str | None = None


class FeeChange(Struct):
    scheduled_ts: Moment
    series_ticker: str
    event_ticker: str | None = None


class Shard(Struct):
    trading_active: bool
    exchange_active: bool = True
    exchange_index: int = 0


class ExchangeStatus(Shard):
    exchange_index_statuses: list[Shard] | None = None


class Close(Struct):
    close_dollars: Decimal | None = None


class Candle(Struct):
    end_period_ts: Annotated[int, Meta(ge=0, le=2**33)]
    yes_bid: Close
    yes_ask: Close


class Candles(Struct):
    candlesticks: list[Candle] | None = None


class EventsPage(Struct, Generic[Row]):
    events: list[Row]
    cursor: str | None = None


class EventReply(Struct):
    event: Raw


class MarketsPage(Struct):
    markets: list[Raw]


class SeriesList(Struct):
    series: list[Raw] | None


class SeriesReply(Struct):
    series: Raw


class Orderbooks(Struct):
    orderbooks: list[Raw]


class FeeChanges(Struct):
    series_fee_change_arr: list[Raw] | None = None
    event_fee_changes: list[Raw] | None = None
    cursor: str | None = None


class CandlesReply(Struct):
    markets: list[Candles]
