"""Figures as the page and the terminal both write them."""

from decimal import Decimal
from typing import Protocol

from oddsmith.domain.money import dollars
from oddsmith.reports.results.accuracy import LEAST_EVENTS, Outlook

SIMULATED = "Simulated: this says nothing about real profit."


class Scored(Protocol):
    @property
    def brier(self) -> float | None: ...
    @property
    def market_brier(self) -> float | None: ...


def percent(change: float | None) -> str:
    return "-" if change is None else f"{change:+z,.2%}"


def signed(amount: Decimal | None) -> str:
    return "-" if amount is None else f"{'+' * (round(amount, 2) > 0)}{dollars(amount)}"


def factor(value: float) -> str:
    return f"{value:,.0f}" if 100 <= value < 1e6 else f"{value:.3g}"


def briers(scored: Scored | None) -> str:
    return f"{scored.brier:.4f}/{scored.market_brier:.4f}" if scored and scored.brier is not None else "-"


def interval(ends: tuple[float, float] | None) -> str:
    return f"{ends[0]:+.4f} to {ends[1]:+.4f}" if ends else "-"


def short(commit: str | None) -> str:
    return commit[:10] + "-dirty" * commit.endswith("-dirty") if commit else "unknown"


def spaced(name: str) -> str:
    return name.replace("_", " ")


def tell_outlook(found: Outlook | None, settled_events: int) -> str:
    if found is None:
        return "too early to say" if settled_events < LEAST_EVENTS else "none in sight"
    return f"{found.verdict} in about {float(f'{found.more_events:.2g}'):,.0f}" if found.more_events else "reached"
