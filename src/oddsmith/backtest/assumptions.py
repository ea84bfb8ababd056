"""What a backtest takes for granted where its record is silent, and the markets and books that follow from that."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import Annotated, NamedTuple

from msgspec import Meta

from oddsmith.decide.rules import Rules
from oddsmith.domain.books import Book, Level, Side, depth, notional, walk
from oddsmith.domain.fees import Fees
from oddsmith.domain.markets import Band, Grid, Market, State, Status, Terms, venue_of
from oddsmith.domain.money import CENT, MICRO, ONE, ZERO
from oddsmith.venues.jupiter.convert import LEAST_DEPOSIT
from oddsmith.venues.protocol import EventListing, Listing

# The dearest usual rate at each venue.
FEE_RATES = {"kalshi": 0.07, "polymarket": 0.07, "polymarket-us": 0.095, "jupiter": 0.10}
OPEN = State(Status.OPEN)

_BEYOND = Decimal("0.05")
_TICKS = (CENT, Decimal("0.001"), Decimal("0.0001"), MICRO)
_TOLD = {
    "listed": "a market whose book was not recorded trades at its listed quote, in the cycle that swept it",
    "depth": "{depth:g} contracts are on offer at the best price, and an offer that was taken is not renewed",
    "spread": "with only a price, the bid and the ask lie {spread:g} apart around it",
    "fee_rate": "the fee is {fees} x price x (1 - price)",
    "horizon_days": "with no close time, settlement always looks {horizon_days:g} days away",
    "settle_hours": "with no resolved_at, a market pays {settle_hours:g} h after its close, or else the file's end",
    "exclusive": "the markets of an event {exclusive_text}",
    "forecast_hours": "a forecast meets the first quote at or after it, if one comes within {forecast_hours:g} h",
    "pass_seconds": "funds look at the latest quotes every {pass_seconds} s",
    "mark_move": "positions are marked when quotes move a fund by {mark_move:.2%}, at settlements, and every six hours",
}


class Assumptions(Rules, frozen=True, kw_only=True):
    depth: float = 100.0
    spread: float = 0.04
    fee_rate: float | None = None
    horizon_days: float = 60.0
    settle_hours: float = 24.0
    exclusive: bool = False
    forecast_hours: float = 1.0
    pass_seconds: Annotated[int, Meta(ge=1, le=60)] = 60  # no older than a book may be
    mark_move: float = 0.001  # a share of equity

    def __post_init__(self) -> None:
        self._between(1, 10**9, "depth")
        self._between(0.001, 1, "spread")
        self._between(0, 1, "fee_rate", "mark_move")
        self._between(0, 10**4, "horizon_days", "settle_hours", "forecast_hours")

    def rate_at(self, venue: str) -> float:
        return FEE_RATES[venue] if self.fee_rate is None else self.fee_rate

    def told(self, names: Iterable[str], venues: Iterable[str]) -> dict[str, str]:
        """Those that were needed, in words."""
        words = {name: getattr(self, name) for name in self.__struct_fields__}
        words["fees"] = " or ".join(f"{rate:g}" for rate in sorted(set(map(self.rate_at, venues))))
        words["exclusive_text"] = "exclude each other" if self.exclusive else "may all pay, so no basket is bought"
        needed = set(names)
        return {name: text.format_map(words) for name, text in _TOLD.items() if name in needed}


class Quote(NamedTuple):
    """The top of a book. A price of None or NaN is an empty side."""

    yes_bid: float | None
    yes_ask: float | None
    bid_size: float
    ask_size: float


class QuotedBook(Book, frozen=True):
    """A quote says nothing of deeper bids. None can be traded with, but a holding is not worthless for want of them."""

    quoted: Book | None = None  # before anything was taken

    def value(self, side: Side, contracts: Decimal) -> Decimal:
        taken, best = walk(self.bids(side), contracts), (self.quoted or self).bids(side)
        rest = contracts - depth(taken)
        return notional(taken) + (rest * max(best[0].price - _BEYOND, best[0].price / 2) if best and rest else ZERO)

    def without(self, taken: Mapping[Side, Iterable[Level]]) -> Book:
        left = super().without(taken) if taken else self
        return self if left is self else QuotedBook(left.yes_bids, left.no_bids, self.seen_at, self.quoted or self)


def book_of(quote: Quote, seen_at: datetime) -> Book:
    yes, no = _bids(quote.yes_bid, quote.bid_size, Side.YES), _bids(quote.yes_ask, quote.ask_size, Side.NO)
    return QuotedBook(yes, no, seen_at)


def market_of(listing: Listing, event: EventListing) -> Market:
    tradable = listing.fee_rate is not None
    return Market(
        id=listing.market,
        event=event.event,
        event_title=event.title,
        question=listing.question,
        label="",
        rules="",
        category=event.category,
        underlying=event.underlying,
        exclusive=bool(event.exclusive),
        ladder=listing.ladder,
        rung=listing.rung,
        state=OPEN,
        settles_at=datetime.fromtimestamp(listing.settles_at, UTC) if listing.settles_at else None,
        terms=_terms(venue_of(listing.market), listing.fee_rate, _tick(listing.yes_bid, listing.yes_ask))
        if tradable
        else None,
        untradable="" if tradable else "its fee is unknown",
    )


@lru_cache(maxsize=2**14)
def exact(value: float) -> Decimal:
    return Decimal(f"{value:.6f}".rstrip("0").rstrip("."))


def _price(value: float | None) -> Decimal | None:
    return exact(value) if value and 1e-6 <= value <= 1 - 1e-6 else None


@lru_cache(maxsize=2**14)
def _bids(yes_price: float | None, size: float, side: Side) -> tuple[Level, ...]:
    price, contracts = _price(yes_price), exact(size)
    return (Level(side.of(price), contracts),) if price and contracts else ()


@lru_cache(maxsize=2**14)
def _tick(*quoted: float | None) -> Decimal:
    prices = [price for price in map(_price, quoted) if price]
    return next(tick for tick in _TICKS if not any(price % tick for price in prices))


@lru_cache(maxsize=256)
def _terms(venue: str, fee_rate: float, tick: Decimal) -> Terms:
    fees = Fees(exact(fee_rate), least_deposit=LEAST_DEPOSIT if venue == "jupiter" else ZERO)
    return Terms(Grid((Band(ZERO, ONE, tick),)), fees, None, Decimal(5) if venue == "polymarket" else ONE)
