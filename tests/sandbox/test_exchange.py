"""The simulated exchange's matching and arithmetic, against examples worked by hand."""

from datetime import timedelta

import msgspec
import pytest

from oddsmith.sandbox.account import AccountState, OrderTerms
from oddsmith.sandbox.clock import SimulatedClock
from oddsmith.sandbox.events import Ending
from oddsmith.sandbox.exchange import Exchange, RefusedError
from oddsmith.sandbox.world import START, World
from tests.builders import D

WORLD = World(1)


def market_in(exchange, category="Economics", ending=Ending.ORDINARY):
    """A market with a day or more to run, whose book is 100 contracts bid at 0.48 and 100 offered at 0.50."""
    now = exchange.clock.now()
    event = next(
        each
        for each in exchange.world.events(now, exchange.venue)
        if category in (None, each.topic.category) and each.ending is ending and (each.closes_at - now).days
    )
    market = event.contracts[0].market(exchange.venue)
    exchange.set_book(market, [("0.48", 100)], [("0.50", 100)])
    return market


def opened(venue="kalshi", cash=1000, **choice):
    exchange = Exchange(WORLD, SimulatedClock(START), venue, D(cash))
    return exchange, market_in(exchange, **choice)


def wait_until(exchange, moment):
    exchange.clock.elapsed = (moment - START).total_seconds()


@pytest.mark.parametrize(
    ("venue", "category", "contracts", "price", "fee", "spent"),
    [
        ("kalshi", "Economics", "100", "0.50", "1.75", "51.75"),
        ("kalshi", "Economics", "1", "0.28", "0.0142", "0.2942"),
        ("kalshi", "Economics", "20", "0.15", "0.1785", "3.1785"),
        ("kalshi", "Economics", "28.32", "0.033", "0.06334", "0.9979"),
        ("kalshi", "Sports", "20", "0.13", "0.0792", "2.6792"),
        ("kalshi", "Sports", "0.27", "0.27", "0.0019", "0.0748"),
        ("polymarket-us", "Economics", "100", "0.50", "2.38", "52.38"),
        ("polymarket-us", "Economics", "60", "0.50", "1.42", "31.42"),
        ("polymarket-us", "Economics", "1", "0.05", "0", "0.05"),
    ],
)
def test_a_taker_pays_the_venues_fee(venue, category, contracts, price, fee, spent):
    exchange, market = opened(venue, category=category)
    exchange.set_book(market, [], [(1 - D(price), contracts)])
    exchange.by_hand(market, "bid", contracts)
    assert (exchange.state.fills[0].fee, 1000 - exchange.cash()) == (D(fee), D(spent))


@pytest.mark.parametrize(
    ("venue", "contracts", "price", "fees"),
    [("kalshi", 1, "0.48", "0.0175 0.0175 0.0175 0.0174"), ("polymarket-us", 10, "0.50", "0.24 0.24 0.23")],
)
def test_an_order_gets_back_the_rounding_of_its_fills(venue, contracts, price, fees):
    exchange, market = opened(venue)
    exchange.set_book(market, [], [(1 - D(price), contracts)] * len(fees.split()))
    exchange.by_hand(market, "bid", 100)
    assert [fill.fee for fill in exchange.state.fills] == list(map(D, fees.split()))


def test_a_sale_nets_and_then_opens_the_other_side_unless_it_is_reduce_only():
    exchange, market = opened()
    exchange.by_hand(market, "bid", 20)
    exchange.set_book(market, [("0.62", 100)], [])
    before = exchange.cash()
    exchange.by_hand(market, "ask", 10)
    assert exchange.cash() - before == D("6.035")
    exchange.by_hand(market, "ask", 15)
    assert exchange.positions() == {market: -5}
    assert exchange.state.holdings()[market].cost == D("1.90")
    exchange.set_book(market, [], [("0.40", 100)])
    assert exchange.place(OrderTerms(market, "bid", D("0.60"), D(50), reduce_only=True)).filled == 5
    assert exchange.positions() == {}


def test_depth_stays_taken_and_the_rest_of_an_order_shows_in_the_book():
    exchange, market = opened()
    order = exchange.by_hand(market, "bid", 130, "0.51", rests=True)
    yes, no = exchange.book(exchange.contract(market))
    assert (order.filled, no) == (100, [])
    assert [(each.price, each.contracts) for each in yes] == [(D("0.51"), 30), (D("0.48"), 100)]
    assert exchange.by_hand(market, "ask", 5).filled == 0  # it would meet the account's own bid


def test_depth_can_vanish_before_an_order_arrives():
    exchange, market = opened()
    exchange.fill_share = 0.4
    order = exchange.place(OrderTerms(market, "bid", D("0.50"), D(10)))
    assert (order.filled, order.status) == (4, "cancelled")
    exchange.fill_share = 1
    exchange.set_book(market, [], [("0.50", 100)])
    exchange.before_match = lambda terms: exchange.set_book(terms.market, [], [])
    assert exchange.place(OrderTerms(market, "bid", D("0.50"), D(10))).filled == 0


def test_a_resting_order_fills_for_free_at_its_own_price_and_then_expires():
    exchange, market = opened()
    expires_at = START + timedelta(minutes=10)
    order = exchange.by_hand(market, "bid", 10, "0.40", expires_at=expires_at)
    assert exchange.available(exchange.state) == 996
    exchange.fill_resting(order, 2)
    exchange.set_book(market, [], [("0.65", 3)])
    wait_until(exchange, START + timedelta(hours=1))
    assert (exchange.cash(), order.filled, order.status, order.ended_at) == (998, 5, "expired", expires_at)


def test_a_history_is_the_same_whether_read_often_or_saved_and_read_once():
    often, saved = Exchange(WORLD, SimulatedClock(START), "kalshi"), []
    often.on_change = lambda state: saved.append(msgspec.json.encode(state))
    for event in WORLD.events(START, "kalshi")[-12:]:
        contract = event.contracts[0]
        if (bids := often.book(contract)[0]) and event.topic.category != "Crypto":
            often.by_hand(contract.market("kalshi"), "bid", 5, bids[0].price, rests=True)
    once = Exchange(WORLD, often.clock, "kalshi", state=msgspec.json.decode(saved[-1], type=AccountState))
    for _ in range(150):
        often.clock.elapsed += 5 * 3600
        often.cash()
    assert once.state == often.state
    assert once.state.settlements
    assert all(fill.at > START and not fill.taker for fill in once.state.fills)
    assert not once.state.resting()


def test_a_called_off_market_pays_a_share_rounded_down_to_the_cent():
    exchange, market = opened(category=None, ending=Ending.SPLIT)
    exchange.deposit(10, exchange.shard(market))
    exchange.by_hand(market, "ask", "1.01")
    event, before = exchange.contract(market).event, exchange.cash()
    wait_until(exchange, event.closes_at)
    with pytest.raises(RefusedError, match="closed"):
        exchange.by_hand(market, "bid", 1)
    wait_until(exchange, event.final_at)
    assert (exchange.cash() - before, exchange.positions()) == (D("0.75" if event.exclusive else "0.50"), {})


def test_cash_is_held_by_shard_and_must_cover_the_fee():
    exchange, market = opened(category="Crypto")
    with pytest.raises(RefusedError, match="empty_shard"):
        exchange.by_hand(market, "bid", 10, "0.50")
    exchange.deposit(5, shard=2)
    with pytest.raises(RefusedError, match="cash"):
        exchange.by_hand(market, "bid", 10, "0.50")
    exchange.deposit("0.175", shard=2)
    exchange.by_hand(market, "bid", 10, "0.50")
    assert (exchange.cash(0), exchange.cash(2)) == (1000, 0)


def test_a_resting_order_whose_unlocked_cash_has_gone_is_cancelled():
    exchange, market = opened("polymarket-us", cash=5)
    order = exchange.by_hand(market, "bid", 10, "0.40", rests=True)
    exchange.withdraw(4)
    exchange.fill_resting(order, 10)
    assert (order.status, exchange.cash()) == ("cancelled", 1)


def test_each_kind_of_read_lags_by_itself():
    exchange, market = opened()
    exchange.lag = {"orders": 2, "fills": 5}
    order = exchange.by_hand(market, "bid", 10, "0.40", rests=True)
    assert exchange.view("orders").orders == []
    exchange.clock.elapsed = 3
    exchange.fill_resting(order, 10)
    assert exchange.view("orders").orders[0].remaining == 10
    exchange.clock.elapsed = 5
    assert (exchange.view("orders").orders[0].status, exchange.view("fills").fills) == ("filled", [])
    assert exchange.view("positions").positions() == {market: 10}
