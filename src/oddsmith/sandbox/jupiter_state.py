"""The simulated Jupiter's and Solana's own records of one wallet. Prices are those of the side that is traded."""

from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal
from typing import Literal

from msgspec import Struct

from oddsmith.domain.money import MICRO, ZERO
from oddsmith.sandbox.account import Depth

Coin = Literal["usdc", "jupusd"]
Kind = Literal["order_created", "order_filled", "order_failed", "order_closed", "payout_claimed", "position_lost"]


class Order(Struct, kw_only=True):
    id: str
    market: str
    is_yes: bool
    is_buy: bool
    contracts: Decimal
    price: Decimal  # a buy's cap, or a sale's floor
    deposit: Decimal
    placed_at: datetime
    by_hand: bool = False
    filled: Decimal = ZERO
    open: bool = True


class Row(Struct, frozen=True):
    """One row of the history."""

    kind: Kind
    at: datetime
    market: str
    is_yes: bool
    order: str = ""
    is_buy: bool = True
    contracts: Decimal = ZERO
    price: Decimal = ZERO
    fee: Decimal = ZERO
    amount: Decimal = ZERO  # deposited, refunded or paid out


class Position(Struct):
    contracts: Decimal = ZERO
    cost: Decimal = ZERO  # fees apart
    ended: Kind | None = None


class Landed(Struct, frozen=True):
    at: datetime
    failed: bool


class JupiterState(Struct):
    coins: dict[Coin, Decimal]
    paid_in: Decimal
    lamports: int = 100_000_000
    orders: list[Order] = []
    history: list[Row] = []
    landed: dict[str, Landed] = {}  # by signature
    books: dict[str, Depth] = {}


def positions_after(history: Iterable[Row]) -> dict[tuple[str, bool], Position]:
    """By market and side: YES and NO do not net."""
    positions: dict[tuple[str, bool], Position] = {}
    for row in history:
        held = positions.setdefault((row.market, row.is_yes), Position())
        if row.kind == "order_filled" and row.is_buy:
            held.contracts, held.cost = held.contracts + row.contracts, held.cost + row.contracts * row.price
        elif row.kind == "order_filled":
            held.cost = (held.cost * (1 - row.contracts / held.contracts)).quantize(MICRO)
            held.contracts -= row.contracts
        elif row.kind in ("payout_claimed", "position_lost"):
            held.ended = row.kind
    return positions
