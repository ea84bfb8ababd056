"""Decimal helpers. Money, prices and quantities are never floats."""

from collections.abc import Iterable
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Decimal

ZERO = Decimal(0)
ONE = Decimal(1)
CENT = Decimal("0.01")
MICRO = Decimal("0.000001")


def round_down(value: Decimal, step: Decimal) -> Decimal:
    return (value / step).to_integral_value(ROUND_FLOOR) * step


def round_up(value: Decimal, step: Decimal) -> Decimal:
    return (value / step).to_integral_value(ROUND_CEILING) * step


def round_to_even(value: Decimal, step: Decimal) -> Decimal:
    return (value / step).to_integral_value(ROUND_HALF_EVEN) * step


def total(values: Iterable[Decimal]) -> Decimal:
    return sum(values, ZERO)


def added(base: dict[str, Decimal], more: dict[str, Decimal]) -> dict[str, Decimal]:
    return base | {key: base.get(key, ZERO) + amount for key, amount in more.items()}


def split(amount: Decimal, weights: dict[str, Decimal]) -> dict[str, Decimal]:
    """Share out `amount` by weight so that the parts add up exactly; the heaviest takes the remainder."""
    if len(weights) == 1:
        return dict.fromkeys(weights, amount)
    whole = total(weights.values())
    parts = {key: round_down(amount * weight / whole, MICRO) if whole else ZERO for key, weight in weights.items()}
    parts[max(weights, key=weights.__getitem__)] += amount - total(parts.values())
    return parts


def dollars(amount: Decimal) -> str:
    rounded = amount.quantize(CENT)
    return f"{'-' if rounded < 0 else ''}${abs(rounded):,}"


def plain(value: Decimal) -> str:
    """A number as people write it: no exponent, no trailing zeros, at most six places."""
    return f"{value.quantize(MICRO).normalize():f}"


def require_between(name: str, value: Decimal | float | None, low: Decimal | float, high: Decimal | float) -> None:
    if value is not None and not (Decimal(value).is_finite() and low <= value <= high):
        raise ValueError(f"{name} must be between {low} and {high}, not {value}")
