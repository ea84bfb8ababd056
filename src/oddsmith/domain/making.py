"""What a fund's quotes earned, and what later prices took back.

A fill earns its distance from the mid at which it was quoted. Whatever that mid then moves against it is taken back:
the cost of having traded with someone who knew more. A fill in a book with no mid earns nothing until prices say so.
"""

from datetime import datetime
from decimal import Decimal

from msgspec import Struct
from msgspec.structs import replace

from oddsmith.domain.books import Side
from oddsmith.domain.money import ZERO
from oddsmith.domain.orders import Fill


class Lot(Struct, frozen=True, array_like=True):
    """Fills of quotes in one market, added up."""

    contracts: Decimal = ZERO
    earned: Decimal = ZERO
    net_yes: Decimal = ZERO
    value: Decimal = ZERO  # of `net_yes`, at the mids that were quoted around

    def plus(self, more: "Lot") -> "Lot":
        return Lot(
            self.contracts + more.contracts,
            self.earned + more.earned,
            self.net_yes + more.net_yes,
            self.value + more.value,
        )


class Markout(Struct, frozen=True):
    """Of the fills whose later price is known."""

    contracts: Decimal = ZERO
    earned: Decimal = ZERO
    taken_back: Decimal = ZERO

    def after(self, lot: Lot, yes_price: Decimal) -> "Markout":
        taken_back = lot.value - lot.net_yes * yes_price
        return Markout(self.contracts + lot.contracts, self.earned + lot.earned, self.taken_back + taken_back)


class Takings(Struct, frozen=True):
    fills: int = 0
    contracts: Decimal = ZERO
    earned: Decimal = ZERO
    fees: Decimal = ZERO
    soon: Markout = Markout()  # at the first tight mid seen some minutes after each fill, or else at the payout
    settled: Markout = Markout()


class Making(Struct, frozen=True):
    takings: Takings = Takings()
    recent: dict[str, tuple[tuple[datetime, Lot], ...]] = {}  # by market: fills that have no later price yet
    unsettled: dict[str, Lot] = {}  # by market

    def filled(self, market: str, side: Side, fill: Fill, yes_mid: Decimal | None, at: datetime) -> "Making":
        mid, so_far = side.of(fill.price) if yes_mid is None else yes_mid, self.takings
        net_yes = fill.contracts if side is Side.YES else -fill.contracts
        lot = Lot(fill.contracts, fill.contracts * (side.of(mid) - fill.price), net_yes, net_yes * mid)
        takings = replace(so_far, fills=so_far.fills + 1, contracts=so_far.contracts + lot.contracts)
        return Making(
            replace(takings, earned=so_far.earned + lot.earned, fees=so_far.fees + fill.fee),
            self.recent | {market: (*self.recent.get(market, ()), (at, lot))},
            self.unsettled | {market: self.unsettled.get(market, Lot()).plus(lot)},
        )

    def marked_out(self, market: str, yes_price: Decimal, filled_by: datetime | None) -> "Making":
        """Take a later price for the fills made by then. With None it is the payout, and is for all of them."""
        recent, unsettled, takings, left = dict(self.recent), dict(self.unsettled), self.takings, []
        for at, lot in recent.pop(market, ()):
            if filled_by is None or at <= filled_by:
                takings = replace(takings, soon=takings.soon.after(lot, yes_price))
            else:
                left.append((at, lot))
        if filled_by is None:
            takings = replace(takings, settled=takings.settled.after(unsettled.pop(market), yes_price))
        return Making(takings, recent | ({market: tuple(left)} if left else {}), unsettled)

    def due(self, filled_by: datetime) -> list[str]:
        return [market for market, fills in self.recent.items() if fills[0][0] <= filled_by]
