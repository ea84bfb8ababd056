from functools import reduce

from hypothesis import given
from hypothesis import strategies as st

from oddsmith.domain.accounts import Holding
from oddsmith.domain.books import Side
from oddsmith.domain.fees import Action
from oddsmith.domain.money import added, split
from oddsmith.domain.orders import Backing, Ended, Fill, Intent, Purpose, Unknown
from oddsmith.domain.portfolio import HAND, Portfolio
from oddsmith.domain.positions import Mark, Totals
from tests.builders import NOW, D

THIRDS = Backing({"a@1": D("0.333333"), "b@1": D("0.666667")})
START = Portfolio(cash=D(1000), peak=D(1000), totals=Totals())


def intent(action, contracts, price, market="m"):
    reserve = contracts * price + 1 if action is Action.BUY else D(0)
    return Intent(market, Side.YES, action, contracts, price, Purpose.EDGE, reserve, THIRDS)


def test_cash_is_reserved_until_the_order_ends():
    waiting = START.intend("o", intent(Action.BUY, D(10), D("0.5")), NOW)
    assert (waiting.cash, waiting.free_cash) == (1000, 994)
    assert waiting.after(Unknown("o", "timed out"), NOW).free_cash == 994
    done = waiting.after(Fill("o", D(4), D("0.5"), D("0.07")), NOW).after(Ended("o"), NOW)
    assert (done.cash, done.free_cash, done.positions["m"].cost) == (D("997.93"), D("997.93"), D("2.07"))


TRADES = st.tuples(
    st.sampled_from("xyz"),
    st.sampled_from(Action),
    st.decimals("0.01", 90, places=2),
    st.decimals("0.01", "0.99", places=2),
)


@given(st.lists(TRADES, max_size=25))
def test_cash_plus_cost_is_always_bankroll_plus_realised_profit(trades):
    portfolio = START
    for market, action, contracts, price in trades:
        if action is Action.SELL:
            if market not in portfolio.positions:
                continue
            contracts = min(contracts, portfolio.positions[market].contracts)
        fill = Fill("o", contracts, price, D("0.000137"))
        portfolio = (
            portfolio.intend("o", intent(action, contracts, price, market), NOW).after(fill, NOW).after(Ended("o"), NOW)
        )
        cost = sum(held.cost for held in portfolio.positions.values())
        assert portfolio.cash + cost == 1000 + sum(portfolio.profits.values())


CHANGES = st.tuples(
    st.sampled_from(["trade", "by hand", "mark", "settle", "adopt", "overlay"]),
    st.sampled_from("xyz"),
    st.sampled_from(Side),
    st.decimals("0.01", 90, places=2),
    st.decimals("0.01", "0.99", places=2),
)


@given(st.lists(CHANGES, max_size=25))
def test_the_totals_are_always_the_sums_of_the_positions(changes):
    portfolio = START
    for change, market, side, contracts, price in changes:
        trade, held = (market, side, contracts, price, D("0.000137")), portfolio.positions.get(market)
        if change in ("trade", "by hand"):
            portfolio = portfolio.traded(*trade, THIRDS if change == "trade" else HAND, NOW)
        elif change == "adopt":
            portfolio = portfolio.adopted({market: Holding(side, contracts, contracts * price, contracts)}, NOW)
        elif change == "overlay":
            portfolio = portfolio.overlaid(START.traded(*trade, THIRDS, NOW))
        elif held and change == "mark":
            portfolio = portfolio.marked({market: Mark(price / 3, price)}, NOW)
        elif held:
            portfolio = portfolio.release(market, held.contracts, held.contracts * price)
        positions = portfolio.positions.values()
        costs = reduce(added, (each.costs for each in positions), {})
        assert portfolio.totals == Totals(
            sum(each.value for each in positions),
            sum(each.contracts for each in positions),
            {version: cost for version, cost in costs.items() if cost},
        )


@given(
    st.decimals(-1000, 1000, places=6), st.dictionaries(st.text(max_size=2), st.decimals(0, 100, places=3), min_size=1)
)
def test_a_split_adds_up_exactly(amount, weights):
    assert sum(split(amount, weights).values()) == amount
