"""Public trades, through the real readers."""

from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from oddsmith.config.home import Home
from oddsmith.config.settings import Settings
from oddsmith.domain.books import Side
from oddsmith.domain.refusals import Reason
from oddsmith.sandbox.prints import prints
from oddsmith.sandbox.rehearsal import begin_anew, simulated_runtime
from oddsmith.sandbox.world import START, World
from tests.builders import D
from tests.captures import capture, needs_captures
from tests.venues.reading import read


def prints_of(market, since):
    return read(market.partition(":")[0], lambda reader: reader.prints({market: since}))[market]


@needs_captures
def test_kalshis_captured_trades(stage):
    stage.trades = capture("kalshi/rest/trades.json")["trades"][::-1]
    found = prints_of("kalshi:KXPGATOUR-USO26-JDAY", datetime(2026, 6, 15, tzinfo=UTC))
    assert [each.id for each in found] == [row["trade_id"] for row in stage.trades]
    assert (found[-1].yes_price, found[-1].contracts, found[-1].taker) == (D("0.03"), D("7.77"), Side.YES)


def test_paging_stops_at_the_moment_asked_for_and_leaves_out_block_trades(stage):
    market, start, stage.page_size = stage.kalshi("A-1"), stage.now, 2
    for contracts in range(1, 11):
        stage.wait(minutes=1)
        stage.trade(market, "0.48", contracts, "no")
    stage.trades[-2]["is_block_trade"] = True
    assert [each.contracts for each in prints_of(market, start + timedelta(minutes=7))] == [7, 8, 10]
    assert len(stage.requests) == 3


@pytest.mark.parametrize(("price", "contracts"), [("NaN", 1), ("1.2", 1), ("0.5", -1), ("soon", 1)])
def test_one_impossible_trade_refuses_its_market(stage, price, contracts):
    stage.trade(market := stage.kalshi("A-1"), price, contracts, "no")
    assert prints_of(market, stage.now).reason is Reason.MALFORMED


def test_polymarket_trades_in_either_outcome_are_read_in_yes_terms(stage):
    market, at = stage.polymarket(7, conditionId="0x07"), int(stage.now.timestamp())
    rows = [
        {"transaction_hash": token + side, "token_id": token, "side": side, "size": 5, "price": 0.3, "timestamp": at}
        for token in ("72", "71")
        for side in ("SELL", "BUY")
    ]
    stage.replies["/data/trades"] = (200, {"data": rows, "pagination": {"next_cursor": None}})
    found = [(str(each.yes_price), each.taker) for each in prints_of(market, stage.now)]
    assert found == [("0.3", "yes"), ("0.3", "no"), ("0.7", "no"), ("0.7", "yes")]


def test_the_sandbox_serves_its_worlds_trades_where_the_real_venue_lists_any(home):
    world, since = World(3), START - timedelta(hours=6)
    contract = next(e for e in world.events(since) if len(e.venues) == 3 and e.closes_at > START).contracts[0]
    begin_anew(Home(home, simulated=True), 3)
    with closing(simulated_runtime(Home(home, simulated=True), Settings())) as runtime:
        found = runtime.run(runtime.venues.prints({contract.market(venue): since for venue in contract.event.venues}))
    for venue in ("kalshi", "polymarket"):
        made = [
            (each.yes_price, each.contracts, each.taker) for each in prints(World(3), contract, venue, since, START)
        ]
        assert [(each.yes_price, each.contracts, each.taker) for each in found[contract.market(venue)]] == made != []
    assert found[contract.market("polymarket-us")].detail == "polymarket-us lists no trades"
