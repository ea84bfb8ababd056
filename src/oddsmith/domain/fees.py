"""Trading fees. Sizing, previews, scoring and paper fills all call these functions."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from enum import StrEnum
from typing import Literal

from msgspec import Struct

from oddsmith.domain.books import Level, notional
from oddsmith.domain.money import MICRO, ONE, ZERO, require_between, round_down, round_to_even, round_up, total

_ROUNDINGS = {"up": round_up, "down": round_down, "nearest": round_to_even}


class Action(StrEnum):
    BUY = "buy"
    SELL = "sell"


class Fees(Struct, frozen=True):
    """fee = contracts x rate x (price x (1 - price)) ^ exponent, then the venue's rounding."""

    taker_rate: Decimal
    maker_rate: Decimal = ZERO
    exponent: Decimal = ONE
    precision: Decimal = MICRO
    # To the nearest, an order's total is also held to its own rounded exact fee.
    rounding: Literal["up", "down", "nearest"] = "up"
    # Where set, each fill's cash flow is rounded down to this unit, and the order gets whole units of that back.
    cash_unit: Decimal = ZERO
    # Where set, a buy is a deposit of at least this, fees included, and the venue does not enforce a limit price.
    least_deposit: Decimal = ZERO

    def __post_init__(self) -> None:
        require_between("the fee rate", self.taker_rate, 0, 1)
        require_between("the fee exponent", self.exponent, 1, 10)

    def per_contract(self, price: Decimal, *, maker: bool = False) -> Decimal:
        """The unrounded fee. It is the same for YES and NO."""
        rate, variance = self.maker_rate if maker else self.taker_rate, price * (ONE - price)
        return rate * (variance if self.exponent == ONE else variance**self.exponent)

    def charged(self, action: Action, fills: Iterable[Level], *, maker: bool = False) -> list[Decimal]:
        """The fee on each fill of one order."""
        fees: list[Decimal] = []
        rounded, overpaid, exact = _ROUNDINGS[self.rounding], ZERO, ZERO
        for fill in fills:
            owed = fill.contracts * self.per_contract(fill.price, maker=maker)
            fee, exact = rounded(owed, self.precision), exact + owed
            if self.rounding == "nearest":
                fee = min(fee, rounded(exact, self.precision) - total(fees))
            if self.cash_unit:
                flow = fill.price * fill.contracts * (1 if action is Action.SELL else -1) - fee
                rounding = flow - round_down(flow, self.cash_unit)
                fee, overpaid = fee + rounding, overpaid + rounding
                rebate = round_down(min(overpaid, fee), self.cash_unit)
                fee, overpaid = fee - rebate, overpaid - rebate
            fees.append(fee)
        return fees

    def cost(self, fills: Sequence[Level]) -> Decimal:
        """What buying these fills in one order costs, fees included."""
        return notional(fills) + total(self.charged(Action.BUY, fills))

    def most_cost(self, contracts: Decimal, limit: Decimal) -> Decimal:
        """A bound on the cost of a buy, however it fills at or under `limit`.

        Price plus fee rises with price, so the limit is the worst case. Rounding is allowed for once an order,
        not once a contract.
        """
        most = round_up(contracts * (limit + self.per_contract(limit)), MICRO) + self.rounding_allowance
        return max(most, self.least_deposit)

    def affordable(self, budget: Decimal, limit: Decimal) -> Decimal:
        """The most whole contracts whose `most_cost` fits the budget."""
        spendable = round_down(budget - self.rounding_allowance, MICRO) if budget >= self.least_deposit else ZERO
        return max(ZERO, round_down(spendable / (limit + self.per_contract(limit)), ONE))

    @property
    def rounding_allowance(self) -> Decimal:
        if self.rounding == "up":
            return 10 * max(self.cash_unit, self.precision)
        return ZERO if self.rounding == "down" else self.precision
