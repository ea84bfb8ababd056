import pytest
from hypothesis import given
from hypothesis import strategies as st

from oddsmith.domain.books import Level, notional
from oddsmith.domain.fees import Action, Fees
from oddsmith.venues.kalshi import convert as kalshi
from oddsmith.venues.kalshi.wire import Event, Series
from oddsmith.venues.polymarket import convert as polymarket
from oddsmith.venues.polymarket.wire import FeeSchedule, MarketBase
from tests.builders import KALSHI_FEES, D
from tests.captures import capture, needs_captures


def kalshi_fees(multiplier="1", kind="quadratic", **overrides):
    return kalshi.fees(Event("E", "S", "", **overrides), Series("S", fee_type=kind, fee_multiplier=D(multiplier)))


def polymarket_fees(rate):
    return polymarket.fees(MarketBase(id="1", question="", fees_enabled=True, fee_schedule=FeeSchedule(D(rate), D(1))))


@pytest.mark.parametrize(
    ("contracts", "price", "multiplier", "fee", "cost"),
    [
        ("100", "0.50", "1", "1.75", "51.75"),
        ("200", "0.50", "1", "3.50", "103.50"),
        ("1", "0.28", "1", "0.0142", "0.2942"),
        ("15", "0.74", "1", "0.2021", "11.3021"),
        ("20", "0.15", "1", "0.1785", "3.1785"),
        ("20", "0.13", "0.5", "0.0792", "2.6792"),
        ("0.27", "0.27", "0.5", "0.0019", "0.0748"),
        ("28.32", "0.033", "1", "0.06334", "0.9979"),
        ("71.94", "0.013", "1", "0.06468", "0.9999"),
    ],
)
def test_kalshi_takes(contracts, price, multiplier, fee, cost):
    fills, fees = [Level(D(price), D(contracts))], kalshi_fees(multiplier)
    assert fees.charged(Action.BUY, fills) == [D(fee)]
    assert fees.cost(fills) == D(cost)


def test_kalshi_charges_sales_too():
    assert kalshi_fees().charged(Action.SELL, [Level(D("0.62"), D(10))]) == [D("0.1650")]


def test_kalshi_maker_fee():
    fills = [Level(D("0.45"), D(100))]
    assert kalshi_fees(kind="quadratic_with_maker_fees").charged(Action.BUY, fills, maker=True) == [D("0.4332")]
    assert kalshi_fees().charged(Action.BUY, fills, maker=True) == [0]


def test_kalshi_gives_rounding_back_within_an_order():
    fills = [Level(D("0.48"), D(1))] * 4
    assert kalshi_fees().charged(Action.BUY, fills) == [D("0.0175")] * 3 + [D("0.0174")]
    assert kalshi_fees().cost(fills) == D("1.9899")


def test_kalshi_through_a_broker_rounds_to_the_cent():
    assert Fees(D("0.07"), cash_unit=D("0.01")).charged(Action.BUY, [Level(D("0.055"), D(1))]) == [D("0.005")]


def test_an_event_override_beats_the_series_and_zero_is_real():
    assert kalshi_fees(fee_multiplier_override=D(0)).taker_rate == 0
    assert kalshi_fees(kind="flat", fee_type_override="quadratic").taker_rate == D("0.07")
    assert kalshi_fees(fee_type_override="flat") is None


@pytest.mark.parametrize(
    ("contracts", "price", "rate", "fee"),
    [
        ("100", "0.50", "0.07", "1.75"),
        ("100", "0.30", "0.04", "0.84"),
        ("100", "0.80", "0.05", "0.80"),
        ("5", "0.31", "0.05", "0.05347"),
        ("7.59", "0.66", "0.05", "0.08515"),
        ("5.14", "0.965", "0.07", "0.01215"),
        ("7.042251", "0.71", "0.05", "0.07249"),
        ("5.952381", "0.84", "0", "0"),
    ],
)
@pytest.mark.parametrize("action", Action)
def test_polymarket_truncates(action, contracts, price, rate, fee):
    assert polymarket_fees(rate).charged(action, [Level(D(price), D(contracts))]) == [D(fee)]


def test_a_fractional_size_is_exact():
    assert notional([Level(D("0.30"), D("16.90"))]) == D("5.07")


@needs_captures
def test_real_kalshi_fills():
    fills, differing = capture("kalshi/portfolio/fills_prod.json")["fills"], []
    for fill in fills:
        fees = kalshi_fees("0.5" if fill["ticker"].startswith("KXMLB") else "1")
        level = Level(D(fill[f"{fill['outcome_side']}_price_dollars"]), D(fill["count_fp"]))
        if fees.charged(Action.BUY, [level], maker=not fill["is_taker"]) != [D(fill["fee_cost"])]:
            differing.append((fill["count_fp"], fill["fee_cost"]))
    # That one fill dates from when Kalshi still rounded the model fee to four places.
    assert (len(fills), differing) == (33, [("71.94", "0.064780")])


@needs_captures
def test_real_polymarket_fills():
    fills = capture("polymarket/taker_fee_fills.json")
    assert len(fills) == 21
    for fill in fills:
        shares = D(fill["taker_amount_filled" if fill["side"] == "BUY" else "maker_amount_filled"]) / 10**6
        charged = polymarket_fees(fill["fee_rate"]).charged(
            Action(fill["side"].lower()), [Level(D(fill["price"]), shares)]
        )
        assert charged == [D(fill["fee"]) / 10**6]


FILLS = st.lists(
    st.builds(Level, st.decimals("0.001", "0.999", places=3), st.decimals("0.01", 5000, places=2)),
    min_size=1,
    max_size=12,
)


@given(FILLS, st.sampled_from([KALSHI_FEES, polymarket_fees("0.07")]))
def test_no_way_of_filling_costs_more_than_was_reserved(fills, fees):
    contracts, limit = sum(fill.contracts for fill in fills), max(fill.price for fill in fills)
    assert notional(fills) <= fees.cost(fills) <= fees.most_cost(contracts, limit)


@given(FILLS, st.sampled_from(Action))
def test_kalshi_cash_moves_in_whole_units_and_no_fee_is_negative(fills, action):
    for fill, fee in zip(fills, KALSHI_FEES.charged(action, fills), strict=True):
        assert fee >= 0
        assert (fill.price * fill.contracts + (fee if action is Action.BUY else -fee)) % D("0.0001") == 0


@given(st.decimals(1, 10_000, places=4), st.decimals("0.001", "0.999", places=3))
def test_affordable_is_the_most_that_fits(budget, limit):
    contracts = KALSHI_FEES.affordable(budget, limit)
    assert contracts == 0 or KALSHI_FEES.most_cost(contracts, limit) <= budget
    assert KALSHI_FEES.most_cost(contracts + 1, limit) > budget
