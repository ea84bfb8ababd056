"""Short ways to set up a decision."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

from oddsmith.decide.reconcile import reconcile
from oddsmith.decide.rules import Limits
from oddsmith.decide.situation import Allowance, Opinion, Prospect, Situation
from oddsmith.decide.sizing import size
from oddsmith.domain.books import Book, Level, Side
from oddsmith.domain.fees import Fees
from oddsmith.domain.forecasts import Estimate, Forecast
from oddsmith.domain.markets import Band, Grid, Market, State, Status, Terms
from oddsmith.domain.portfolio import Portfolio
from oddsmith.domain.positions import Mark, Position, Totals

D = Decimal
NOW = datetime(2031, 3, 10, 12, tzinfo=UTC)
KALSHI_FEES = Fees(D("0.07"), cash_unit=D("0.0001"))
FREE = Fees(D(0), rounding="down")
CENTS = Grid((Band(D(0), D(1), D("0.01")),))


def levels(side):
    side = [(side, 10**6)] if isinstance(side, str) else side or ()
    return [Level(D(price), D(contracts)) for price, contracts in side]


def book(bid="0.48", ask="0.50", seen_at=NOW):
    no_bids = [Level(1 - level.price, level.contracts) for level in levels(ask)]
    return Book.from_bids(yes=levels(bid), no=no_bids, seen_at=seen_at)


def opinion(
    probability, *, playbook="p", trust=1, evidence=1, budget=1, at=NOW, touch=None, allowance=None, **estimate
):
    fields = {name: value if name == "unverified" else D(value) for name, value in estimate.items()}
    forecast = Forecast(Estimate("m", D(probability), **fields), f"{playbook}@1", at, touch, ("fund",))
    return Opinion(forecast, Allowance(D(trust), D(evidence), D(budget), **(allowance or {})))


def prospect(
    name="A-1", *opinions, bid="0.48", ask="0.50", fees=KALSHI_FEES, days=5, seen_at=NOW, terms=None, **fields
):
    market = Market(
        id=name,
        event=name.partition("-")[0],
        event_title="",
        question="",
        label="",
        rules="",
        settles_at=NOW + timedelta(days=days),
        terms=Terms(**{"grid": CENTS, "fees": fees, "read_at": NOW} | (terms or {})),
        **{"state": State(Status.OPEN)} | fields,
    )
    return Prospect(market, book(bid, ask, seen_at), book(bid, ask, seen_at), opinions)


def position(contracts, cost, side=Side.YES, *, playbook="p", mark=None, **fields):
    price = D(cost) / D(contracts)
    worth = price if mark is None else D(mark)
    return Position(
        side=side,
        contracts=D(contracts),
        costs={f"{playbook}@1": D(cost)},
        entry_price=price,
        bought_at=NOW - timedelta(hours=2),
        mark=Mark(worth, worth),
        marked_at=NOW,
        **fields,
    )


def situation(*prospects, equity=1000, held=None, groups=None, portfolio=None, **limits):
    held = held or {}
    cash = D(equity) - sum(each.value for each in held.values())
    markets = [*(each.market.id for each in prospects), *held]
    events = {market: market.partition("-")[0] for market in markets}
    return Situation(
        Portfolio(**{"cash": cash, "peak": D(equity), "totals": Totals()} | (portfolio or {})).holding(held),
        {each.market.id: each for each in prospects},
        {market: (groups or {}).get(event, event) for market, event in events.items()},
        Limits(**{name: D(value) if isinstance(value, str) else value for name, value in limits.items()}),
        D("0.5"),
        NOW,
    )


def orders(now, decide=size):
    """The intents that come of a situation, and the reasons for those that do not, both by market."""
    targets, refusals = decide(now)
    intents, more = reconcile(targets, now)
    return {each.market: each for each in intents}, {each.market: each.reason for each in refusals + more}
