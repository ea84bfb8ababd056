"""An account makes a market."""

from datetime import timedelta

import pytest

from oddsmith.config.home import Home
from oddsmith.config.settings import load_settings
from oddsmith.engine.funds import open_funds
from oddsmith.engine.quoting import pull_quotes
from tests.builders import D

us_only = pytest.mark.parametrize("venue", ["polymarket-us"])


@pytest.fixture
def maker(owner):
    owner.set_up(f'quoting = {{ markets = ["{owner.market}"] }}')
    owner.rig.quote(owner.market, "0.47", "0.53")
    owner.forecast(0.5)
    return owner


def book(owner):
    return sorted(str(each.terms.price.normalize()) for each in owner.exchange.state.resting())


def test_it_posts_both_sides_leaves_them_alone_and_nets_their_fills(maker):
    maker.exchange.names_orders = False
    maker("monitor")
    maker("monitor")
    bid, ask = maker.rig.orders
    assert (book(maker), bid.terms.post_only, ask.terms.post_only) == (["0.48", "0.52"], True, True)
    assert ask.terms.expires_at - ask.placed_at <= timedelta(minutes=15)
    for order in (bid, ask):
        maker.exchange.fill_resting(order, 19)
    fund = maker("monitor")["funds"][0]
    assert (fund["positions"], D(fund["cash"]), D(fund["quoting"]["earned"])) == ([], D("1000.76"), D("0.76"))


def test_neither_side_is_in_a_forecasts_price_nor_in_a_mark(maker):
    maker("monitor")
    maker.exchange.fill_resting(maker.rig.orders[0], 1)
    assert maker("monitor")["funds"][0]["positions"][0]["mark"] == "0.47"
    maker.forecast(0.5)
    assert maker.text("why", maker.market).out.count("against 0.47 / 0.53") == 2


def test_it_gives_an_empty_book_its_first_prices(maker):
    maker.rig.quote(maker.market, None, None)
    maker.forecast(0.3, "--low", 0.2, "--high", 0.45)
    maker("monitor")
    maker("monitor")
    assert (book(maker), len(maker.rig.orders)) == (["0.18", "0.47"], 2)


def test_an_exit_is_sent_though_the_quotes_cannot_be_cancelled(maker):
    maker("monitor")
    maker.exchange.fill_resting(maker.rig.orders[0], 10)
    maker.forecast(0.5, "--ceiling", 0)
    maker.rig.fault = lambda request: "429" if request.method == "DELETE" or "cancel" in request.url.path else None
    maker("monitor")
    assert maker.rig.orders[-1].terms.time_in_force == "ioc"
    if maker.rig.venue == "polymarket-us":  # which stops an order that meets its owner's bid, and has no other choice
        maker.rig.fault = lambda _: None
        maker("monitor")
    assert maker.exchange.positions() == {}


def test_shutting_down_pulls_them(maker, home):
    maker("monitor")
    runtime = maker.rig.runtime(Home(home, simulated=True), load_settings(home / "oddsmith.toml"))
    runtime.run(pull_quotes(runtime, open_funds(runtime)[0]))
    runtime.close()
    assert (len(maker.rig.orders), book(maker), maker.fund()["orders"]) == (2, [], [])


def test_observing_quotes_into_the_shadow_until_the_account_goes_live(maker):
    maker.mode = "observe"
    for _ in range(2):
        assert (len(maker("monitor")["funds"][0]["shadow"]["orders"]), maker.rig.sent) == (2, [])
    maker.mode = "live"
    assert (maker("monitor")["funds"][0]["shadow"]["orders"], book(maker)) == ([], ["0.48", "0.52"])


@us_only
def test_a_quote_whose_reply_was_lost_and_whose_fills_trail_the_look_for_it_is_still_ours(maker):
    maker("halt")
    maker("monitor")
    maker("resume")

    def kill(step):
        if step == "after send":
            raise KeyboardInterrupt

    maker.rig.step = kill
    maker.text("monitor")
    maker.rig.step = lambda _: None
    maker.rig.wait(minutes=5)
    maker.exchange.lag = dict.fromkeys(("fills", "positions", "balance"), 20)
    maker.exchange.fill_resting(maker.rig.orders[0], 19)
    maker("monitor")
    maker.rig.wait(minutes=1)
    maker("monitor")
    held = maker.held()[maker.market]
    assert (D(held["contracts"]), held["by_hand"]) == (19, "0")
