"""The favourites curve, and the columns that every `code` playbook is given.

    p = logistic(gamma x logit(mid))

A gamma above 1 says that favourites win more often than their price suggests.
"""

from collections.abc import Mapping
from typing import Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from oddsmith.decide.rules import CurveRules

Column = NDArray[np.float64]


class Quotes(Struct, frozen=True):
    """One venue's markets, one row each. A `code` playbook returns a YES probability for each, or NaN to pass."""

    market: NDArray[np.str_]
    yes_bid: Column
    yes_ask: Column
    days: Column  # to the expected settlement
    volume_24h: Column
    gamma: float  # as fitted for this venue so far
    curve: CurveRules

    @classmethod
    def of(cls, market: NDArray[np.str_], table: Column, gamma: float, curve: CurveRules) -> Self:
        """`table` has a row for each of the columns of numbers."""
        return cls(market, table[0], table[1], table[2], table[3], gamma, curve)

    @property
    def mid(self) -> Column:
        return (self.yes_bid + self.yes_ask) / 2


def is_favourite(yes_bid: Column, yes_ask: Column, days: Column, curve: CurveRules) -> NDArray[np.bool_]:
    ask = np.round(np.maximum(yes_ask, 1 - yes_bid), 6)
    return (ask >= curve.lowest_ask) & (ask <= curve.highest_ask) & (days <= curve.max_days)


def favourites(quotes: Quotes) -> Column:
    chosen = is_favourite(quotes.yes_bid, quotes.yes_ask, quotes.days, quotes.curve)
    return np.where(chosen, _curve(quotes.mid, quotes.gamma), np.nan)


def fit_gamma(samples: Mapping[float, tuple[int, float]], rules: CurveRules) -> float:
    """The likeliest gamma, given (events, total YES payout) at each mid.

    The prior enters as `prior_events` more events, at the same mids, that came out as `prior_gamma` expects. Unlike
    an average of two gammas, this stays finite when every favourite has won.
    """
    if not samples:
        return rules.prior_gamma
    mids = np.array(list(samples))
    events, paid = np.array(list(samples.values()), dtype=np.float64).T
    imagined = events * rules.prior_events / events.sum()
    events, paid = events + imagined, paid + imagined * _curve(mids, rules.prior_gamma)
    gammas = np.arange(1, 5000)[:, None] / 1000
    slopes = (_logit(mids) * (paid - events * _curve(mids, gammas))).sum(axis=1)
    return float(gammas[np.abs(slopes).argmin(), 0])


def _logit(price: Column) -> Column:
    return np.log(price / (1 - price))


def _curve(mid: Column, gamma: float | Column) -> Column:
    odds: Column = np.exp(gamma * _logit(mid))
    return odds / (1 + odds)
