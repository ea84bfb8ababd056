"""Real frames rebuild their books, and what is lost or bad is noticed."""

import json
from collections import Counter, defaultdict
from copy import deepcopy
from datetime import timedelta
from decimal import Decimal

import pytest
from msgspec.structs import replace

from oddsmith.domain.books import Level, Side, Touch
from oddsmith.venues.kalshi.stream import KalshiReplica
from oddsmith.venues.polymarket.stream import PolymarketReplica
from oddsmith.venues.polymarket_us.stream import PolymarketUsReplica
from tests.captures import capture, needs_captures
from tests.streams.captured import NOW, feed, following, kalshi_frames, kalshi_names

pytestmark = needs_captures
LATER = NOW + timedelta(seconds=30)
POLY = "polymarket:1"


def kalshi(frames):
    return following(KalshiReplica(), kalshi_names(frames))


def sent(replica, names, now=NOW):
    return list(map(json.loads, replica.commands(names, now)))


def touch(replica, market):
    found = replica.kept[market].book().touch
    return str(found.bid.normalize()), str(found.ask.normalize())


def test_kalshi_s_minute_of_twelve_markets_adds_up():
    sizes = defaultdict(Counter)  # from the capture as it is, with NO levels in NO prices
    for message in (frame["msg"] for frame in capture("kalshi/ws/orderbook_prod_12_markets.jsonl")):
        for side in Side:
            changes = [(message["price_dollars"], message["delta_fp"])] if message.get("side") == side else []
            for price, size in message.get(f"{side}_dollars_fp", changes):
                sizes[f"kalshi:{message['market_ticker']}", side][Decimal(price)] += Decimal(size)
    frames = kalshi_frames()
    replica = feed(kalshi(frames), frames)
    assert (len(replica.kept), replica.gaps) == (12, 0)
    for (market, side), levels in sizes.items():
        book = replica.kept[market].book()
        assert book.bids(side) == tuple(Level(*each) for each in sorted((+levels).items(), reverse=True))
        assert book.touch


@pytest.mark.parametrize(("name", "contracts"), [("default_pricing", 1), ("use_yes_price", 2)])
def test_kalshi_s_demo_market_is_the_same_in_either_pricing(name, contracts):
    frames = kalshi_frames(f"orderbook_demo_{name}")
    [kept] = feed(kalshi(frames), frames).kept.values()
    assert kept.book().touch == Touch(Decimal("0.47"), Decimal("0.52"))
    assert kept.book().no_bids == (Level(Decimal("0.48"), Decimal(contracts)),)


def test_whichever_kalshi_frame_is_dropped_no_wrong_book_is_kept():
    frames = kalshi_frames()
    names, encoded = kalshi_names(frames), [json.dumps(frame).encode() for frame in frames]
    right = {market: kept.book() for market, kept in feed(kalshi(frames), encoded).kept.items()}
    for dropped in range(1, len(frames) - 1):  # the last shows only against a book read another way
        replica = feed(following(KalshiReplica(), names), encoded[:dropped] + encoded[dropped + 1 :])
        assert "came after" in replica.trouble
        assert all(kept.book() == right[market] for market, kept in replica.kept.items())
        [request] = sent(replica, names)
        assert request["params"]["action"] == "get_snapshot"
        assert {f"kalshi:{each}" for each in request["params"]["market_tickers"]} == names.keys() - replica.kept.keys()


def test_a_dropped_last_frame_is_found_by_the_audit_and_a_quiet_book_is_renewed():
    frames = kalshi_frames()
    right, replica = feed(kalshi(frames), frames).kept, feed(kalshi(frames), frames[:-1])
    for market, kept in right.items():
        replica.audit(market, replace(kept.book(), seen_at=LATER))
    assert replica.news.lost == {f"kalshi:{frames[-1]['msg']['market_ticker']}"}
    assert [kept.heard_at for kept in replica.kept.values()] == [LATER] * 11


@pytest.mark.parametrize(
    "bad",
    [{"delta_fp": each} for each in ("NaN", "Infinity", "-1e9", "1e999999999", None)]
    + [{"price_dollars": "1.5", "delta_fp": "1"}, {"price_dollars": "sNaN"}, {"side": "maybe"}],
)
def test_a_bad_kalshi_delta_costs_only_its_market(bad):
    frames = kalshi_frames()
    frames[100]["msg"] |= bad
    replica = feed(kalshi(frames), frames)
    assert replica.news.lost == {f"kalshi:{frames[100]['msg']['market_ticker']}"}
    assert len(replica.kept) == 11


def test_renamed_sides_are_not_an_empty_book():
    frames = kalshi_frames("orderbook_demo_use_yes_price")[:3]
    frames[2]["msg"] = {key.removesuffix("_fp"): value for key, value in frames[2]["msg"].items()}
    replica = feed(kalshi(frames), frames)
    assert not replica.kept
    assert "changed shape" in replica.trouble


@pytest.mark.parametrize("junk", [b"\xff\xfe", b"<html>", b"[1]", b"[" * 100_000, b'{"marketData": 3, "type": 3}'])
def test_a_frame_that_names_no_market_costs_every_book_and_raises_nothing(junk):
    frames, us = kalshi_frames("orderbook_demo_use_yes_price"), capture("polymarket-us/ws_market_data.json")
    for replica in (feed(kalshi(frames), frames), polymarket()[0], polymarket_us(us)[0]):
        assert replica.kept
        assert (feed(replica, [junk]).kept, replica.gaps) == ({}, 1)


def test_kalshi_s_trades_answer_only_for_a_time_that_was_heard_whole():
    frames = kalshi_frames("orderbook_demo_use_yes_price")
    frames[1]["id"] = 2
    [(market, ticker)] = kalshi_names(frames).items()

    def trade(seq, **more):
        message = {"trade_id": f"t{seq}", "market_ticker": ticker, "yes_price_dollars": "0.470", "count_fp": "2.00"}
        message |= {"taker_outcome_side": "no", "ts_ms": int(LATER.timestamp()) * 1000, **more}
        return {"type": "trade", "sid": 2, "seq": seq, "msg": message}

    replica = feed(kalshi(frames), [*frames, trade(1), trade(2, is_block_trade=True), trade(3, trade_id="t1")])
    [heard] = replica.prints(market, LATER)
    assert (heard.at, heard.yes_price, heard.contracts, heard.taker) == (LATER, Decimal("0.47"), 2, Side.NO)
    assert replica.prints(market, NOW - timedelta(seconds=1)) is None
    assert feed(replica, [trade(5)]).prints(market, LATER) is None


def test_a_long_run_of_trades_forgets_its_oldest_and_says_so():
    replica, market = polymarket_us(capture("polymarket-us/ws_market_data.json"))
    trade = capture("polymarket-us/ws_trade.json")["trade"] | {"marketSlug": market.partition(":")[2]}
    times = [LATER + timedelta(seconds=number) for number in range(4001)]
    feed(replica, [{"trade": trade | {"id": str(at), "tradeTime": at.isoformat()}} for at in times])
    assert replica.prints(market, times[999]) is None
    assert len(replica.prints(market, times[1000])) == 3001


def polymarket():
    burst = capture("polymarket/ws_book_then_changes.json")
    token = burst["snapshot"]["asset_id"]
    return feed(following(PolymarketReplica(), {POLY: token}), [[burst["snapshot"]], b"PONG"]), token, burst["updates"]


def test_polymarket_s_changes_are_new_totals_of_our_own_token():
    replica, _, updates = polymarket()
    asks = feed(replica, updates).kept[POLY].book().asks(Side.YES)
    assert touch(replica, POLY) == ("0.176", "0.209")
    assert Level(Decimal("0.897"), Decimal(100)) in asks
    assert Decimal("0.982") not in {level.price for level in asks}
    assert (len(asks), len(replica.kept[POLY].bids), replica.gaps) == (23, 14, 0)


def test_a_dropped_polymarket_frame_shows_in_the_next_one_s_best_prices():
    replica, token, updates = polymarket()
    updates[1]["price_changes"][1]["best_ask"] = "0.21"
    dropped = deepcopy(updates[1])
    dropped["price_changes"][1] |= {"price": "0.209", "size": "0"}
    assert touch(feed(polymarket()[0], [updates[0], dropped, updates[1]]), POLY) == ("0.176", "0.21")
    assert (feed(replica, updates).kept, replica.gaps) == ({}, 1)
    assert sent(replica, {POLY: token}) == [
        {"operation": each, "assets_ids": [token]} for each in ("unsubscribe", "subscribe")
    ]


def test_polymarket_s_older_book_its_trade_and_its_other_events():
    book, trade = (capture(f"polymarket/ws_{name}.json") for name in ("book_2024", "last_trade_price"))
    others = [capture(f"polymarket/ws_{name}.json") for name in ("best_bid_ask", "new_market", "market_resolved")]
    replica = following(PolymarketReplica(), {POLY: book["asset_id"]})
    feed(replica, [book, trade | {"asset_id": book["asset_id"]}, *others])
    assert replica.kept[POLY].book().touch.bid == max(Decimal(level["price"]) for level in book["bids"])
    [heard] = replica.news.prints[POLY]
    assert (heard.at.isoformat(), heard.taker) == ("2024-08-25T05:35:36.087000+00:00", Side.NO)
    assert (heard.yes_price, heard.contracts) == (Decimal("0.491"), Decimal("85.36"))
    assert replica.prints(POLY, LATER) is None


def polymarket_us(frame):
    market = f"polymarket-us:{frame['marketData']['marketSlug']}"
    return feed(following(PolymarketUsReplica(), {market: frame["marketData"]["marketSlug"]}), [frame]), market


def test_a_polymarket_us_frame_is_a_whole_book_as_old_as_its_arrival():
    frame, trade = capture("polymarket-us/ws_market_data.json"), capture("polymarket-us/ws_trade.json")
    replica, market = polymarket_us(frame)
    assert (touch(replica, market), replica.kept[market].heard_at) == (("0.42", "0.98"), NOW)
    trade["trade"]["marketSlug"] = frame["marketData"]["marketSlug"]
    [heard] = feed(replica, [trade, {"heartbeat": {}}]).prints(market, LATER)
    # Its taker sold NO, and so added to YES.
    assert (heard.yes_price, heard.contracts, heard.taker) == (Decimal("0.15"), Decimal("0.01"), Side.YES)
    frame["marketData"]["state"] = "MARKET_STATE_HALTED"
    assert (feed(replica, [frame]).kept, replica.news.lost, replica.gaps) == ({}, {market}, 0)


def test_a_dropped_polymarket_us_frame_is_found_by_the_audit_and_its_trades_are_doubted():
    replica, market = polymarket_us(capture("polymarket-us/ws_market_data.json"))
    book = replica.kept[market].book()
    replica.audit(market, replace(book, yes_bids=book.yes_bids[1:], seen_at=LATER))
    assert (touch(replica, market), replica.gaps) == (("0.41", "0.98"), 1)
    assert replica.prints(market, LATER - timedelta(seconds=1)) is None
