"""Defaults that a note once had to excuse."""

from tests.builders import D


def test_an_accounts_quotes_leave_half_of_the_hour_to_its_other_orders(owner):
    owner.set_up(f"quoting = {{ markets = {owner.rig.markets} }}")
    for market in owner.rig.markets:
        owner.rig.quote(market, "0.45", "0.55")
        owner.forecast(0.5, market=market)
    owner("monitor")
    assert len(owner.rig.orders) == 3
    assert 24 < D(owner.buy(0.9, market=owner.rig.legs[0])["cost"]) < 26


def test_a_trade_by_hand_that_only_the_balance_shows_at_the_first_reading_is_no_deposit_and_no_drawdown(owner):
    owner.rig.wait(minutes=1)
    owner.exchange.by_hand(owner.market, "bid", 1800, "0.50")
    owner.exchange.lag = {"fills": 20, "positions": 20}
    owner("monitor")
    owner.rig.wait(minutes=5)
    fund = owner("monitor")["funds"][0]
    assert (fund["bankroll"], fund["peak"], fund["halted"]) == ("1000", "1000", False)
    assert owner.agrees()
