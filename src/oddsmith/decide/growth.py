"""The purchases that maximise expected log wealth. This module imports scipy, so import it only when it is needed.

    W        = cash + what the contracts pay - what the new ones cost
    E log W  = integral over t > 0 of (exp(-t) - E exp(-t W)) / t

Risk groups are independent, so `E exp(-t W)` is a product with one short sum for each. A few dozen values of t then
give the expectation over every combination of outcomes, however many there are, with no sampling.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import Bounds, minimize
from scipy.sparse import csr_array
from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

from oddsmith.decide.outcomes import Payoff

Floats = NDArray[np.float64]

_STEP = 0.7  # in log t; the trapezoid rule's error is about exp(-pi^2 / step)
_T = np.exp(np.arange(-7.7, 6.6, _STEP))  # exact to 0.1% for wealth from 1% of the bankroll to 100 times it
_WEIGHTS = np.append(_STEP / -np.expm1(-_STEP), np.full(len(_T) - 1, _STEP))  # the first stands for all below it
_ROUNDS = 30
_FIRST_PENALTY = 300.0
_CLOSE = 1e-6  # to a limit, in bankrolls; and the slope at which a search stops
_FLAT = 1e-5  # the steepest slope that may be left at a solution
_THREADS = ThreadpoolController()


class UnsolvedError(Exception):
    """The optimiser did not reach a solution."""


@dataclass(frozen=True)
class Offer:
    payoff: Payoff
    levels: Sequence[tuple[float, float]]  # the cost of a contract with fees, and how many; cheapest first


@dataclass(frozen=True)
class Limit:
    shares: Mapping[int, float]  # of each dollar spent on an offer, by its index
    dollars: float


class Growth:
    """`cash` is the wealth left if every holding loses. `bankroll` only sets the scale."""

    def __init__(
        self, offers: Sequence[Offer], holdings: Sequence[tuple[Payoff, float]], cash: float, bankroll: float
    ) -> None:
        payoffs = [offer.payoff for offer in offers] + [payoff for payoff, _ in holdings]
        self._chances, self._group, pays = _states(payoffs)
        self._firsts = np.flatnonzero(np.diff(self._group, prepend=-1))
        self._mean = csr_array((self._chances, (self._group, np.arange(len(self._group)))))
        self._base = pays[:, len(offers) :] @ np.array([contracts for _, contracts in holdings]) / bankroll
        self._cash, self._bankroll = cash / bankroll, bankroll
        self._pays = pays[:, : len(offers)]
        self._paid_by = self._pays.T.tocsr()
        self._offer = np.array([index for index, offer in enumerate(offers) for _ in offer.levels])
        self._cost, self._depth = np.array([level for offer in offers for level in offer.levels]).T
        self._before = np.concatenate([np.cumsum([0.0] + [n for _, n in offer.levels[:-1]]) for offer in offers])
        # Each variable is a level's contracts in units that give them all about the same curvature.
        self._unit = 1 / np.sqrt(self._cost * (1 - self._cost))

    def best(
        self, limits: Sequence[Limit], least: Sequence[float], most: Sequence[float], start: Sequence[float]
    ) -> list[float]:
        """The contracts of each offer. L-BFGS-B keeps to the depth, and an augmented Lagrangian to the limits."""
        rows, room = self._rows(limits)
        columns, low, high = rows.T.tocsr(), self._spread(least), self._spread(most)
        x, prices = np.clip(self._spread(start), low, high), np.zeros(len(room))
        penalty, last = _FIRST_PENALTY, np.inf

        def penalised(x: Floats) -> tuple[float, Floats]:
            loss, slope = self._loss(x)
            charged = np.maximum(0, prices + penalty * (rows @ x - room))
            return loss + np.sum(charged**2 - prices**2) / (2 * penalty), slope + columns @ charged

        for _ in range(_ROUNDS):
            # Precision is wasted while the limits' prices are still far off.
            x = _descend(penalised, x, Bounds(low, high), min(max(last / 10, _CLOSE), 1e-3))
            slope = np.abs(np.clip(x - penalised(x)[1], low, high) - x).max()
            step = np.maximum(rows @ x - room, -prices / penalty)
            prices, miss = prices + penalty * step, np.abs(step).max(initial=0)
            if miss <= _CLOSE and slope <= _FLAT and last < np.inf:
                return [float(each) for each in np.bincount(self._offer, x * self._unit) * self._bankroll]
            penalty, last = penalty * 5 if miss > max(last / 5, _CLOSE) else penalty, miss
        raise UnsolvedError(f"the optimiser found no solution in {_ROUNDS} rounds")

    def _loss(self, x: Floats) -> tuple[float, Floats]:
        """Minus the expected log wealth, less a constant, and its gradient."""
        contracts = x * self._unit
        paid = self._base + self._pays @ np.bincount(self._offer, contracts)
        worst = np.minimum.reduceat(paid, self._firsts)
        terms = np.exp(np.maximum(np.outer(worst[self._group] - paid, _T), -200))
        sums = self._mean @ terms
        logs = np.log(sums).sum(axis=0) - _T * (self._cash + worst.sum() - np.sum(self._cost * contracts))
        # `logs` passes 0 only where wealth could be negative. There a parabola continues the exponential.
        below, above = np.minimum(logs, 0), np.maximum(logs, 0)
        weights = _WEIGHTS * _T * (np.exp(below) + above)
        marginal = self._chances * np.einsum("st,st->s", terms, (weights / sums).take(self._group, axis=0))
        slope = (self._cost * weights.sum() - (self._paid_by @ marginal)[self._offer]) * self._unit
        return float(np.sum(_WEIGHTS * (np.expm1(below) + above + above**2 / 2 - np.expm1(-_T)))), slope

    def _spread(self, contracts: Sequence[float]) -> Floats:
        """The variables for that many contracts of each offer."""
        taken = np.clip(np.array(contracts)[self._offer] - self._before, 0, self._depth)
        return np.asarray(taken / self._unit / self._bankroll)

    def _rows(self, limits: Sequence[Limit]) -> tuple["csr_array[np.float64]", Floats]:
        shares = np.zeros((len(limits), self._pays.shape[1]))
        for row, limit in zip(shares, limits, strict=True):
            row[list(limit.shares)] = list(limit.shares.values())
        rows = shares[:, self._offer] * self._cost * self._unit
        lengths = np.sqrt((rows**2).sum(axis=1))
        room = np.array([limit.dollars for limit in limits]) / self._bankroll
        return csr_array(rows / lengths[:, None]), room / lengths


def _descend(loss: Callable[[Floats], tuple[float, Floats]], x: Floats, bounds: Bounds, slope: float) -> Floats:
    # On vectors this short, BLAS threads only spin: they took four times the CPU.
    with _THREADS.limit(limits=1):
        found = minimize(
            loss,
            x,
            jac=True,
            method="L-BFGS-B",
            bounds=bounds,
            options={"ftol": 0, "gtol": slope, "maxiter": 500, "maxls": 100},
        )
    return found.x


def _states(payoffs: Sequence[Payoff]) -> tuple[Floats, NDArray[np.intp], "csr_array[np.float64]"]:
    """Each way that a risk group can come out: its chance, the group's number, and what each contract pays."""
    groups = defaultdict(list)
    for index, payoff in enumerate(payoffs):
        groups[payoff.group].append((index, payoff))
    chances, numbers, rows, columns, amounts = list[float](), [], [], [], []
    for number, members in enumerate(groups.values()):
        edges = sorted({0.0, 1.0, *(min(1.0, edge) for _, each in members for edge in (each.start, each.end))})
        for start, end in pairwise(edges):
            for index, payoff in members:
                if (payoff.start <= start < payoff.end) != payoff.outside:
                    rows.append(len(chances))
                    columns.append(index)
                    amounts.append(payoff.amount)
            chances.append(end - start)
            numbers.append(number)
    pays = csr_array((amounts, (rows, columns)), shape=(len(chances), len(payoffs)), dtype=np.float64)
    return np.array(chances), np.array(numbers), pays
