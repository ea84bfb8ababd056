"""The constants of market making."""

from decimal import Decimal
from typing import Annotated

from msgspec import Meta

from oddsmith.decide.rules import Rules

MOST_MINUTES = 15  # that any order may rest


class QuotingRules(Rules, frozen=True, kw_only=True):
    markets: Annotated[tuple[str, ...], Meta(max_length=200)] = ()
    margin: Decimal = Decimal("0.02")  # the edge that a quote asks for, after fees, with no inventory
    size: Decimal = Decimal("0.01")  # the most in one quote, as a share of equity
    drift: Decimal = Decimal("0.02")  # how far under the right price a quote may fall before it is moved up
    minutes: float = MOST_MINUTES  # until a quote expires
    close_minutes: float = 30.0  # before the close, from when nothing is quoted
    markout_minutes: float = 10.0  # after a fill, from when the mid counts as its later price

    def __post_init__(self) -> None:
        self._between(Decimal("0.001"), Decimal("0.5"), "margin", "drift")
        self._between(0, 1, "size")
        self._between(2, MOST_MINUTES, "minutes")
        self._between(1, 10**6, "close_minutes", "markout_minutes")
