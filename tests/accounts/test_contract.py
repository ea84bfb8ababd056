"""What every broker must do: the paper one, and each live adapter, on the same books.

On Jupiter a buy is a deposit and its count is fractional; tests/accounts/test_jupiter.py has what follows from that.
"""

from decimal import Decimal

import pytest

from tests.simulation.rig import ALL_VENUES

pytestmark = pytest.mark.parametrize("venue", ALL_VENUES)
RATES = {"kalshi": Decimal("0.07"), "polymarket-us": Decimal("0.095"), "jupiter": Decimal("0.10")}


@pytest.fixture(autouse=True, params=["paper", "live"])
def broker(request, owner):
    limits = "limits = { order_dollars = 50, exposure_dollars = 500, hourly = 0.5, kelly_fraction = 0.25, "
    limits += "duplicate_minutes = 0 }"
    if request.param == "live":
        owner.set_up(limits)
    else:
        owner.mode = "observe"
        owner.configure(
            f'[funds.account]\nvenues = ["{owner.rig.venue}"]\nplaybooks = ["manual"]\n'
            f"fixed = {{ manual = {{ trust = 1, budget = 1 }} }}\n{limits}"
        )
    yield
    fund = owner.fund()
    assert (fund["mode"], fund["orders"]) == (request.param, [])
    assert owner.agrees() if request.param == "live" else {each.method for each in owner.rig.requests} == {"GET"}
    owner("verify")


def fee(venue, contracts, price):
    return RATES[venue] * contracts * Decimal(price) * (1 - Decimal(price))


@pytest.mark.parametrize(("probability", "side", "price"), [(0.9, "yes", "0.32"), (0.05, "no", "0.70")])
def test_a_buy_pays_the_ask_of_its_side_and_the_venues_fee(owner, venue, probability, side, price):
    owner.rig.quote(owner.market, [("0.30", 40), ("0.25", 900)], [("0.32", 40), ("0.37", 900)])
    held = owner.buy(probability)
    assert (held["side"], held["contracts"]) == (side, "40")
    assert Decimal(held["cost"]) == pytest.approx(40 * Decimal(price) + fee(venue, 40, price), abs=Decimal("0.005"))
    assert Decimal(owner.fund()["cash"]) == 1000 - Decimal(held["cost"])


def test_an_order_walks_the_book_and_pays_each_levels_own_price(owner, venue):
    owner.rig.quote(owner.market, "0.48", [("0.50", 10), ("0.52", 20), ("0.60", 900)])
    held, fees = owner.buy(), fee(venue, 10, "0.50") + fee(venue, 20, "0.52")
    assert held["contracts"] == "30"
    assert Decimal(held["cost"]) == pytest.approx(Decimal("15.40") + fees, abs=Decimal("0.01"))


def test_what_was_taken_is_not_taken_again(owner):
    # Ten cost $5.25, which is just over Jupiter's smallest order.
    owner.rig.quote(owner.market, "0.48", [("0.50", 10)])
    assert owner.buy()["contracts"] == owner.buy()["contracts"] == "10"


@pytest.mark.parametrize("probability", [0.8, 0.2])
def test_a_sale_takes_what_is_bid_and_never_more_than_is_held(owner, probability):
    contracts = Decimal(owner.buy(probability)["contracts"])
    owner.rig.quote(owner.market, [("0.49", 7)], [("0.51", 7)])
    assert Decimal(owner.buy(0.5, "--ceiling", 0)["contracts"]) == contracts - 7
    owner.rig.quote(owner.market, "0.47", "0.52")
    assert owner("monitor")["funds"][0]["positions"] == []


def test_a_halt_stops_buying_but_not_closing(owner):
    owner.buy()
    owner("halt")
    assert owner.buy(market=owner.rig.markets[1]) is None
    assert "halted" in owner.refused()
    assert owner("close", "--yes")["sold"]
    assert owner.held() == {}


@pytest.mark.parametrize("probability", [0.8, 0.2])
def test_a_settlement_pays_once(owner, probability):
    held = owner.buy(probability)
    owner.rig.wait(days=3)  # Jupiter differs: it has not paid by then, and a live fund must claim
    payout = owner.exchange.contract(owner.market).payout(owner.rig.clock.now())
    paid = Decimal(held["contracts"]) * (payout if held["side"] == "yes" else 1 - payout)
    for _ in range(2):
        fund = owner("monitor")["funds"][0]
        assert (Decimal(fund["cash"]), fund["positions"]) == (1000 - Decimal(held["cost"]) + paid, [])
