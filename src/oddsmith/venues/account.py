"""What the engine may ask of a real account. Reading and trading are separate, so that observing cannot write."""

from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from typing import Protocol, runtime_checkable

from oddsmith.domain.accounts import Statement, VenueOrder
from oddsmith.domain.books import Side
from oddsmith.domain.orders import Intent, Signed
from oddsmith.domain.portfolio import OpenOrder
from oddsmith.venues.transport import ServiceError

CLEAR_REFUSALS = (400, 401, 403, 404, 410, 422, 429)


class AccountReader(Protocol):
    async def statement(self, since: datetime, ours: Mapping[str, OpenOrder]) -> Statement:
        """One bad row raises `ServiceError`: an account that is partly understood is not traded."""

    async def orders_since(self, moment: datetime) -> list[VenueOrder] | None:
        """Finished ones too. None where the venue keeps no client's key with an order."""

    async def trading_problems(self) -> list[str]:
        """What the venue says would stop this key from trading, each with how to mend it."""


class Trader(Protocol):
    async def preview(self, intent: Intent) -> Decimal | None:
        """The fee that the venue expects, if it says. Raises `ServiceError` if it would not take the order."""

    async def place(self, order: str, intent: Intent) -> str:
        """Send once, and return the venue's id for the order."""

    async def cancel(self, venue_id: str, market: str) -> None: ...

    def is_refusal(self, error: ServiceError) -> bool:
        """Whether a failed `place` surely made no order."""


@runtime_checkable
class SigningTrader(Trader, Protocol):
    """On a chain, an order is a transaction. `place` sends the one that `sign` made for it."""

    async def sign(self, order: str, intent: Intent) -> Signed:
        """Sends nothing. Raises `ServiceError`, with nothing signed, unless the transaction does just what is asked."""

    async def follow(self, signed: Signed, *, resend: bool) -> None:
        """Wait a little for it to land and be filled, sending the same bytes again meanwhile if `resend`."""

    async def claim(self, market: str, side: Side) -> None:
        """Collect a payout that the last statement gave as claimable. The chain pays it only once."""
