"""From what a fund wants (a target), through what it asks of a broker (an intent), to what happened (events)."""

import re
from datetime import datetime
from decimal import Decimal
from enum import StrEnum, auto
from secrets import token_hex
from typing import Self

from msgspec import Struct

from oddsmith.domain.books import Side
from oddsmith.domain.fees import Action, Fees
from oddsmith.domain.money import ZERO, plain

_KEY_PREFIX = "odds"  # by which the engine knows its own orders in a venue's records


def new_order_key() -> str:
    return _KEY_PREFIX + token_hex(14)


def is_order_key(text: str) -> bool:
    return re.fullmatch(_KEY_PREFIX + "[0-9a-f]{28}", text) is not None


class Purpose(StrEnum):
    EDGE = auto()
    BASKET = auto()
    PAST_FORECAST = auto()
    STOP = auto()
    TAKE_PROFIT = auto()
    CEILING = auto()
    CLOSE = auto()
    UNWIND = auto()
    QUOTE = auto()


class Backing(Struct, frozen=True, omit_defaults=True):
    """Who stands behind a purchase, and how they want it to end."""

    shares: dict[str, Decimal] = {}  # by playbook version
    stop: Decimal | None = None
    take_profit: Decimal | None = None
    to_settlement: bool = False


class Target(Struct, frozen=True):
    """The total cost basis wanted on one side of one market. Zero means exit."""

    market: str
    side: Side
    cost: Decimal
    limit: Decimal  # the worst price at which the reason for it still holds
    purpose: Purpose
    backing: Backing = Backing()


class Posting(Struct, frozen=True):
    """What a quote met when it was made."""

    mid: Decimal | None  # of YES, in a tight book without our own orders
    ahead: Decimal  # contracts already bid at its price
    fees: Fees


class Intent(Struct, frozen=True, omit_defaults=True):
    """One order. Its prices are those of its own side."""

    market: str
    side: Side
    action: Action
    contracts: Decimal
    limit: Decimal
    purpose: Purpose
    reserve: Decimal = ZERO  # the most cash that it can take: the deposit, where a venue takes one
    backing: Backing = Backing()
    rests_until: datetime | None = None  # None is immediate-or-cancel
    basket: str | None = None
    posting: Posting | None = None  # of a quote, which may only rest and never take
    caps: dict[str, Decimal] = {}  # of a buy, once it is recorded: the shares of equity that it was held to

    @property
    def exposure(self) -> Side:
        """The side that it adds to. Venues net: to them, selling YES at p is buying NO at 1 - p."""
        return self.side if self.action is Action.BUY else self.side.other

    @property
    def yes_limit(self) -> Decimal:
        return self.side.of(self.limit)

    def crosses(self, other: "Intent") -> bool:
        """Whether the two could trade with each other."""
        bid, ask = (self, other) if self.exposure is Side.YES else (other, self)
        return self.market == other.market and self.exposure is not other.exposure and bid.yes_limit >= ask.yes_limit


class OrderEvent(Struct, frozen=True, omit_defaults=True, tag_field="event", tag=str.lower):
    order: str


class Signed(OrderEvent, frozen=True):
    """A transaction, recorded before it is sent. These bytes may be sent again, and no others for this order."""

    venue_id: str
    signature: str
    transaction: str  # base64
    last_valid_height: int  # once the chain is past this block, it cannot land


class Accepted(OrderEvent, frozen=True):
    venue_id: str | None = None
    resting: bool = False  # it has been read back from the book, as it was ordered


class Fill(OrderEvent, frozen=True):
    contracts: Decimal
    price: Decimal
    fee: Decimal
    record: str | None = None  # the venue's id for it


class Ended(OrderEvent, frozen=True):
    """Nothing more will fill."""

    detail: str = ""
    presumed: bool = False  # no trace of it was found, at a venue that cannot prove that there is none

    @classmethod
    def leaving(cls, order: str, left: Decimal, asked: Decimal) -> Self:
        return cls(order, f"{plain(left)} of {plain(asked)} did not fill" if left else "")


class Unknown(OrderEvent, frozen=True):
    """The order may or may not exist. Its cash stays reserved, and the fund sends nothing until it has ended."""

    detail: str


Event = Signed | Accepted | Fill | Ended | Unknown
