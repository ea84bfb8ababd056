"""Polymarket US's public replies, under its own names. Only fields that we use are declared, and no enum is closed."""

from decimal import Decimal
from typing import Annotated

from msgspec import Meta, Raw, Struct

from oddsmith.domain.accounts import MOST
from oddsmith.domain.money import require_between
from oddsmith.venues.fields import Moment, Price

Slug = Annotated[str, Meta(min_length=1)]


class Amount(Struct):
    value: Decimal

    def __post_init__(self) -> None:
        require_between("an amount", self.value, -MOST, MOST)


class Quote(Struct):
    value: Price


class MarketSide(Struct):
    long: bool = False
    description: str | None = None
    price: str | float | None = None  # a payout once resolved; before that, its meaning has changed over time


class AssetPriceTerms(Struct, rename="camel"):
    window_end: Moment | None = None


class MarketBase(Struct, kw_only=True, rename="camel"):
    slug: Slug
    question: str
    status: str
    market_sides: list[MarketSide]
    title: str | None = None
    category: str | None = None
    active: bool | None = None
    closed: bool | None = None
    archived: bool | None = None
    ep3_status: str | None = None  # of the matching engine
    market_type: str | None = None
    sports_market_type_v2: str | None = None
    game_start_time: Moment | None = None
    end_date: Moment | None = None
    asset_price_terms: AssetPriceTerms | None = None
    fee_coefficient: Decimal | None = None
    order_price_min_tick_size: Decimal | None = None
    minimum_trade_qty: Decimal | None = None


class ListedMarket(MarketBase, kw_only=True, rename="camel"):
    best_bid_quote: Quote | None = None
    best_ask_quote: Quote | None = None


class Market(MarketBase, kw_only=True, rename="camel"):
    description: str | None = None
    rules_disclaimer: str | None = None


class Level(Struct):
    px: Amount
    qty: Decimal


class Book(Struct, rename="camel"):
    market_slug: str
    state: str
    bids: list[Level] | None = None
    offers: list[Level] | None = None


class Point(Struct, rename="camel"):
    timestamp: Annotated[int, Meta(ge=0, le=10**11)]
    long_price: Decimal
    short_price: Decimal


class MarketsPage(Struct):
    markets: list[Raw] | None


class MarketReply(Struct):
    market: Raw


class BookReply(Struct, rename="camel"):
    market_data: Book


class Settlement(Struct):
    settlement: Decimal


class History(Struct):
    history: list[Raw] | None
