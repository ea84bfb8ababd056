"""Joint Kelly stated afresh for cvxpy, over listed or sampled outcomes. It shares no code with the engine's sizing."""

from dataclasses import dataclass
from decimal import Decimal
from itertools import product

import numpy as np
from msgspec.structs import replace

from oddsmith.decide.exits import fresh_mark
from oddsmith.domain.books import Level, walk
from oddsmith.domain.orders import Ended, Fill
from tests.builders import opinion, prospect, situation

KINDS = ("single", "exclusive", "ladder", "undeclared")


@dataclass(frozen=True)
class Contract:
    market: str
    yes: bool
    chance: float  # of YES
    asks: list  # of its side: (price, contracts)
    playbook: str

    @property
    def costs(self):
        return [price + 0.07 * price * (1 - price) for price, _ in self.asks]

    @property
    def worth_buying(self):
        """The contracts at each level that return 30% a year over five days."""
        belief = self.chance if self.yes else 1 - self.chance
        return [
            size * (belief / cost >= 1 + 0.3 * 5 / 365) for (_, size), cost in zip(self.asks, self.costs, strict=True)
        ]

    def cost(self, contracts):
        before = np.cumsum([0] + [size for _, size in self.asks[:-1]])
        return float(np.clip(contracts - before, 0, [size for _, size in self.asks]) @ self.costs)


def random_events(seed, contracts, kinds=KINDS, width=5, levels=3, depth=(50, 600)):
    """Events as (kind, contracts), with coherent beliefs that lie 3 to 8 cents past the mid."""
    rng, events, made = np.random.default_rng(seed), [], 0
    while made < contracts:
        kind = kinds[len(events) % len(kinds)]
        count = min(1 if kind == "single" else width, contracts - made)
        chances = np.sort(rng.uniform(0.15, 0.85, count))[::-1]
        if kind == "exclusive":
            chances = 0.13 + rng.dirichlet(np.ones(count + 1))[1:] * (0.85 - 0.13 * count)
        members = []
        for rung, chance in enumerate(np.round(chances, 3)):
            yes = bool(rng.random() < 0.5)
            ask = round(float((chance if yes else 1 - chance) - rng.uniform(0.02, 0.07)), 2)
            asks = [(round(ask + step / 100, 2), int(rng.integers(*depth))) for step in range(levels)]
            members.append(Contract(f"E{len(events)}-{rung}", yes, float(chance), asks, "ab"[rng.integers(2)]))
        events.append((kind, members))
        made += count
    return events


def as_situation(events, budget=1, days=lambda: 5, **setup):
    prospects = []
    for kind, members in events:
        for rung, each in enumerate(members):
            asks = [(Decimal(str(price)), size) for price, size in each.asks]
            bids = [(asks[0][0] - Decimal("0.02"), 10**6)]
            if not each.yes:
                bids, asks = ([(1 - price, size) for price, size in side] for side in (asks, bids))
            tie = {"exclusive": {"exclusive": True}, "ladder": {"ladder": "L", "rung": rung}}.get(kind, {})
            view = opinion(str(each.chance), playbook=each.playbook, budget=budget)
            prospects.append(prospect(each.market, view, bid=bids, ask=asks, days=days(), **tie))
    return situation(*prospects, **setup)


def ways(kind, members):
    """Each way that an event can come out: the chances, and which contracts win."""
    chances, yes = np.array([each.chance for each in members]), np.array([each.yes for each in members])
    if kind == "exclusive":
        return np.append(chances, 1 - chances.sum()), np.eye(len(members) + 1, len(members), dtype=bool) == yes
    likely = chances if kind == "ladder" else np.where(yes, chances, 1 - chances)
    edges = np.unique([0, *likely, 1])
    happens = edges[:-1, None] < likely
    return np.diff(edges), happens == yes if kind == "ladder" else happens


def listed(events):
    """Every combination of outcomes."""
    each = [ways(*event) for event in events]
    picks = np.array(list(product(*(range(len(chances)) for chances, _ in each)))).T
    chances = np.prod([chances[pick] for (chances, _), pick in zip(each, picks, strict=True)], axis=0)
    return chances, np.hstack([wins[pick] for (_, wins), pick in zip(each, picks, strict=True)])


def sampled(events, count, seed):
    rng, columns = np.random.default_rng(seed), []
    for chances, wins in (ways(*event) for event in events):
        draws = (rng.permutation(count) + 0.5) / count
        columns.append(wins[np.searchsorted(np.cumsum(chances), draws)])
    return np.full(count, 1 / count), np.hstack(columns)


def growth(events, outcomes, bought, bankroll):
    members, (chances, wins) = [each for _, some in events for each in some], outcomes
    contracts = np.array([float(bought.get(each.market, 0)) for each in members])
    cost = sum(each.cost(count) for each, count in zip(members, contracts, strict=True))
    return float(chances @ np.log1p((np.einsum("sc,c->s", wins, contracts) - cost) / bankroll))


def solve(events, outcomes, now, budget=1):
    """The best contracts to add in each market. Holdings are taken at cost."""
    import cvxpy as cp

    members, (chances, wins), limits = [each for _, some in events for each in some], outcomes, now.limits
    fraction, positions = float(limits.kelly_fraction), now.portfolio.positions
    bankroll = fraction * float(now.portfolio.equity)
    held, paid = (
        np.array([float(getattr(positions.get(each.market), name, 0)) for each in members]) / bankroll
        for name in ("contracts", "cost")
    )
    depth = np.array([each.worth_buying for each in members]) / bankroll
    taken, bought, cost = cp.Variable(depth.shape, nonneg=True), cp.Variable(len(members)), cp.Variable()
    spent = cp.sum(cp.multiply(taken, np.array([each.costs for each in members])), axis=1)
    basis, names = paid + spent, np.array([(each.market.partition("-")[0], each.playbook) for each in members])
    rules = [taken <= depth, bought == cp.sum(taken, axis=1), cost == cp.sum(basis), cost <= 1]
    rules += [basis <= float(limits.market) / fraction, cp.sum(spent) <= float(limits.hourly) / fraction]
    for column, cap in enumerate((limits.risk_group, budget)):
        rules.append((np.unique(names[:, column])[:, None] == names[:, column]) @ basis <= float(cap) / fraction)
    problem = cp.Problem(cp.Maximize(chances @ cp.log(1 + wins @ (held + bought) - cost)), rules)
    problem.solve(solver=cp.CLARABEL, canon_backend=cp.SCIPY_CANON_BACKEND)
    return dict(zip((each.market for each in members), bought.value * bankroll, strict=True))


def filled(now, intents):
    """The situation once these orders have filled and been marked."""
    portfolio, prospects = now.portfolio, dict(now.prospects)
    for market, intent in intents.items():
        seen = prospects[market]
        fills = walk(seen.available.asks(intent.side), intent.contracts)
        portfolio = portfolio.intend("o", intent, now.now)
        for fill, fee in zip(fills, seen.market.terms.fees.charged(intent.action, fills), strict=True):
            portfolio = portfolio.after(Fill("o", fill.contracts, fill.price, fee), now.now)
        portfolio = portfolio.after(Ended("o"), now.now)
        mark = fresh_mark(portfolio.positions[market], seen.book, seen.available, now.limits)
        portfolio = portfolio.marked({market: mark}, now.now)
        taken = {intent.side.other: [Level(1 - fill.price, fill.contracts) for fill in fills]}
        prospects[market] = replace(seen, available=seen.available.without(taken))
    return replace(now, portfolio=portfolio, prospects=prospects)
