"""A real account, as its venue reports it. Direction is the side that a trade added to, and prices are YES prices."""

from datetime import datetime
from decimal import Decimal
from typing import Literal

from msgspec import Struct

from oddsmith.domain.books import Side
from oddsmith.domain.money import MICRO, ZERO, require_between, total

AccountVenue = Literal["kalshi", "polymarket-us", "jupiter"]
MOST = 10**12
SWAP_TOLERANCE = Decimal("0.003")  # the most that swapping one dollar coin for another may lose or gain


class Binding(Struct, frozen=True):
    """Which account a fund mirrors."""

    venue: str
    host: str
    key: str  # a fingerprint of the key's id


class Holding(Struct, frozen=True):
    side: Side
    contracts: Decimal
    cost: Decimal
    available: Decimal  # to sell

    def __post_init__(self) -> None:
        for name in ("contracts", "cost", "available"):
            require_between(f"a position's {name}", getattr(self, name), 0, MOST)


class VenueOrder(Struct, frozen=True, kw_only=True):
    id: str
    client_id: str | None  # None at a venue that has no such thing
    market: str
    exposure: Side
    yes_limit: Decimal
    contracts: Decimal
    filled: Decimal
    remaining: Decimal
    open: bool
    created_at: datetime | None = None
    expires_at: datetime | None = None
    average_yes_price: Decimal | None = None
    fees: Decimal | None = None

    def __post_init__(self) -> None:
        for name in ("yes_limit", "average_yes_price"):
            require_between("an order's price", getattr(self, name), 0, 1)
        for name in ("contracts", "filled", "remaining", "fees"):
            require_between(f"an order's {name}", getattr(self, name), -MOST, MOST)


class VenueFill(Struct, frozen=True, kw_only=True):
    """Where the venue gives only a size, a price and the cash that moved, order, exposure and fee are None."""

    id: str
    market: str
    order: str | None
    exposure: Side | None
    contracts: Decimal
    yes_price: Decimal
    fee: Decimal | None
    cash: Decimal | None = None
    taker: bool
    at: datetime

    def __post_init__(self) -> None:
        require_between("a fill's size", self.contracts, MICRO, MOST)
        require_between("a fill's price", self.yes_price, 0, 1)
        for name in ("fee", "cash"):
            require_between(f"a fill's {name}", getattr(self, name), -MOST, MOST)


class Payout(Struct, frozen=True):
    market: str
    proceeds: Decimal
    at: datetime
    side: Side | None = None  # where it concerns only this side of the market
    held: Holding | None = None  # until then, where the venue says

    def __post_init__(self) -> None:
        require_between("a payout", self.proceeds, 0, MOST)


class Transfer(Struct, frozen=True):
    id: str
    amount: Decimal  # negative for a withdrawal

    def __post_init__(self) -> None:
        require_between("a transfer", self.amount, -MOST, MOST)


class Statement(Struct, frozen=True, kw_only=True):
    """One reading of an account. Its parts come from separate calls, and any of them may trail the others."""

    shards: dict[int, Decimal]  # buying power
    value: Decimal | None  # of the positions, by the venue's own marks
    holdings: dict[str, Holding]
    orders: list[VenueOrder]  # all that are open, and any that could be one of ours
    fills: list[VenueFill]
    payouts: list[Payout]
    transfers: list[Transfer]
    current_to: datetime | None = None  # where the venue says how far its records reach
    # On a chain
    absent: dict[str, str] | None = None  # our orders that provably never were, with the proof; waiting proves nothing
    midway: bool = False  # the history has an order with no end, so a position may be ahead of its fills
    claimable: list[tuple[str, Side]] = []
    paired: Decimal = ZERO  # YES and NO held in one market: worth $1 a pair, but not to be spent
    slack: Decimal = ZERO  # what swapping one dollar coin for another may lately have made or lost

    def __post_init__(self) -> None:
        for amount in (*self.shards.values(), self.value, self.paired):
            require_between("a balance", amount, -MOST, MOST)

    @property
    def cash(self) -> Decimal:
        return total(self.shards.values()) + self.paired


class RecentOrder(Struct, frozen=True):
    """An order that did, or may have, traded lately. The engine's own have the terms that it asked for."""

    at: datetime
    asked: tuple[Decimal, Decimal] | None = None
    filled: Decimal = ZERO
    yes_notional: Decimal = ZERO

    @property
    def shapes(self) -> list[tuple[Decimal, Decimal]]:
        """Its size and YES price, as asked and as filled."""
        return [*filter(None, [self.asked]), *([(self.filled, self.yes_notional / self.filled)] if self.filled else [])]
