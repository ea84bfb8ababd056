"""The same cases over both venues, and then each one's own traps."""

import asyncio
from datetime import timedelta

import pytest

from oddsmith.domain.books import Touch
from oddsmith.domain.markets import State, Status
from oddsmith.domain.refusals import Reason
from oddsmith.venues.transport import ServiceError
from tests.builders import D
from tests.venues.reading import read, read_catalog, read_one

KALSHI = "/trade-api/v2"


@pytest.fixture(params=["kalshi", "polymarket"])
def venue(request):
    return request.param


def listed(stage, venue, number, *quotes, **fields):
    return getattr(stage, venue)(f"M{number}" if venue == "kalshi" else number, *quotes, **fields)


def test_a_book_is_sorted_whatever_its_order(stage, venue):
    market = listed(stage, venue, 1, [("0.10", 1), ("0.37", 2), ("0.2", 3)], [("0.99", 4), ("0.38", 5), ("0.5", 6)])
    assert read_one("books", market).touch == Touch(D("0.37"), D("0.38"))


def test_one_bad_book_does_not_cost_the_rest(stage, venue):
    good, bad = listed(stage, venue, 1), listed(stage, venue, 2, [("0.4", "NaN")])
    books = read(venue, lambda reader: reader.books([good, bad, f"{venue}:404"]))
    assert books[good].touch
    assert (books[bad].reason, books[f"{venue}:404"].reason) == (Reason.MALFORMED, Reason.UNREADABLE)


def test_books_are_read_in_batches(stage, venue):
    markets = [listed(stage, venue, number) for number in range(1, 251)]
    assert all(each.touch for each in read(venue, lambda reader: reader.books(markets)).values())
    assert len(stage.requests) <= 4


def test_the_catalog_is_paged_and_bad_rows_are_counted(stage, venue):
    stage.page_size = 2
    for number in range(1, 6):
        listed(stage, venue, number)
    listed(stage, venue, 6, yes_bid_dollars="NaN", bestBid="NaN")
    listed(stage, venue, 7, close_time=None, outcomes='["A", "B", "C"]')
    listed(stage, venue, 8, event={"title": 12})
    listings, malformed = read_catalog(venue)
    assert (len(listings), malformed) == (5, 3)


def test_an_empty_side_is_no_quote(stage, venue):
    market = listed(stage, venue, 1, None, None)
    listing = read_catalog(venue)[0][market]
    assert (listing.yes_bid, listing.yes_ask) == (None, None)


def test_a_repeated_cursor_is_an_error(stage, venue):
    stage.replies["/gamma"] = stage.replies[f"{KALSHI}/events"] = (
        200,
        {"events": [], "cursor": "a", "next_cursor": "a"},
    )
    with pytest.raises(ServiceError, match="repeats"):
        read_catalog(venue)
    assert len(stage.requests) <= 3


@pytest.mark.parametrize("payout", ["1", "0", "0.5"])
def test_settlements(stage, venue, payout):
    market = listed(stage, venue, 1)
    stage.settle(market, payout)
    assert read_one("states", market).payout == D(payout)


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"status": "determined", "result": "yes"}, Status.CLOSED),
        ({"status": "amended", "result": "no"}, Status.CLOSED),
        ({"status": "disputed", "result": "yes"}, Status.DISPUTED),
        ({"status": "finalized", "result": ""}, Status.CLOSED),
        ({"status": "finalized", "result": "scalar"}, Status.CLOSED),
        ({"status": "inactive"}, Status.PAUSED),
        ({"status": "something_new"}, Status.CLOSED),
    ],
)
def test_kalshi_pays_only_when_finalized_with_a_value(stage, fields, status):
    assert read_one("states", stage.kalshi("A", **fields)) == State(status)


def test_kalshi_finds_an_old_settlement_in_the_historical_tier(stage):
    market = stage.kalshi("A")
    stage.settle(market, "0.37")
    stage.replies[f"{KALSHI}/historical/markets"] = (200, {"markets": [stage.markets.pop("A")]})
    assert read_one("states", market).payout == D("0.37")


def test_kalshi_pauses_follow_the_markets_shard(stage):
    shards = [{"exchange_index": 2, "trading_active": False}]
    stage.replies[f"{KALSHI}/exchange"] = (200, {"trading_active": True, "exchange_index_statuses": shards})
    assert read_one("markets", stage.kalshi("A", exchange_index=2)).state.status is Status.PAUSED
    assert read_one("markets", stage.kalshi("B", exchange_index=0)).state.status is Status.OPEN


def test_kalshi_reads_the_next_fee_change(stage):
    times = [stage.now + timedelta(seconds=seconds) for seconds in (500, 20, -100)]
    changes = [{"series_ticker": "A", "scheduled_ts": time.isoformat()} for time in times]
    stage.replies[f"{KALSHI}/series/fee_changes"] = (200, {"series_fee_change_arr": changes})
    assert read_one("markets", stage.kalshi("A")).terms.fees_change_at == times[1]


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"series": {"fee_type": "flat"}}, "fee"),
        ({"series": {"fee_multiplier": None}}, "fee"),
        ({"mve_collection_ticker": "KXMVE"}, "multivariate"),
        ({"market_type": "scalar"}, "scalar"),
        ({"settlement_bounds_type": "floor"}, "early"),
        ({"price_ranges": None}, "grid"),
    ],
)
def test_kalshi_markets_that_cannot_be_traded_say_why(stage, fields, why):
    market = read_one("markets", stage.kalshi("A", **fields))
    assert market.terms is None
    assert why in market.untradable


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"outcomePrices": '["0.5", "0.5"]'}, Status.OPEN),
        ({"outcomePrices": '["1", "0"]'}, Status.OPEN),
        ({"closed": True, "outcomePrices": '["0.5", "0.5"]'}, Status.CLOSED),
        ({"closed": True, "outcomePrices": '["0", "0"]', "umaResolutionStatus": "resolved"}, Status.CLOSED),
        ({"closed": True, "outcomePrices": '["1", "0"]', "umaResolutionStatus": "disputed"}, Status.DISPUTED),
        ({"umaResolutionStatus": "proposed"}, Status.DISPUTED),
        ({"acceptingOrders": False}, Status.PAUSED),
    ],
)
def test_polymarket_rows_that_settle_nothing(stage, fields, status):
    assert read_one("states", stage.polymarket(1, **fields)) == State(status)


def test_polymarket_v2_books_go_by_position_id(stage):
    market = stage.polymarket(1, version="v2", clobTokenIds='["7", "8"]', positionIds=["11", "12"])
    assert read_one("books", market).touch


def test_a_polymarket_token_that_is_no_number_is_not_asked_for(stage):
    assert read_one("books", stage.polymarket(1, clobTokenIds='["", "2"]')).reason is Reason.MALFORMED


def test_polymarket_names_the_outcome_that_is_yes(stage):
    market = read_one("markets", stage.polymarket(1, question="Reds vs Blues", outcomes='["Reds", "Blues"]'))
    assert (market.question, market.label) == ("Reds vs Blues [Reds]", "Reds")


@pytest.mark.parametrize(
    "fields",
    [
        {"feeSchedule": None},
        {"negRiskOther": True},
        {"groupItemTitle": "Person X", "event": {"negRiskAugmented": True}},
    ],
)
def test_polymarket_unknown_fees_and_unnamed_outcomes_are_not_traded(stage, fields):
    assert read_one("markets", stage.polymarket(1, **fields)).terms is None


def test_half_an_emoji_does_not_cost_the_page(stage):
    stage.kalshi("A", yes_sub_title="cut \ud83d")
    assert read_one("markets", "kalshi:A").label == "cut ?"


def test_an_absurd_date_is_that_markets_fault(stage):
    good, bad = stage.kalshi("A"), stage.kalshi("B", close_time="9999-12-31T23:59:59Z")
    found = read("kalshi", lambda reader: reader.markets([good, bad]))
    assert (found[good].id, found[bad].reason) == (good, Reason.MALFORMED)


def test_a_fee_calendar_that_is_down_stops_buying_but_not_selling(stage):
    stage.replies["/trade-api/v2/series/fee_changes"] = (500, {})
    assert "could not be read" in read_one("markets", stage.kalshi("A")).terms.doubt


def test_a_fee_change_that_the_venues_cache_may_still_hide_is_noted(stage):
    changes = [{"series_ticker": "A", "scheduled_ts": (at := stage.now - timedelta(seconds=3)).isoformat()}]
    stage.replies[f"{KALSHI}/series/fee_changes"] = (200, {"series_fee_change_arr": changes})
    assert read_one("markets", stage.kalshi("A")).terms.fees_change_at == at


@pytest.mark.parametrize(("body", "status"), [({"trading_active": False}, Status.PAUSED), (b"<html>", Status.OPEN)])
def test_kalshi_may_tell_of_a_pause_with_a_503(stage, body, status):
    stage.replies[f"{KALSHI}/exchange"] = (503, body)
    assert read_one("states", stage.kalshi("A")).status is status


@pytest.mark.parametrize(("taker_only", "rate"), [(True, "0"), (False, "0.05")])
def test_polymarket_charges_makers_where_its_schedule_says_so(stage, taker_only, rate):
    market = stage.polymarket(1, feeSchedule={"rate": 0.05, "exponent": 1, "takerOnly": taker_only})
    assert read_one("markets", market).terms.fees.maker_rate == D(rate)


def test_a_polymarket_token_with_no_book_does_not_cost_its_batch(stage):
    markets, answer = [stage.polymarket(number) for number in range(1, 6)], stage.answer
    missing = (404, {"error": "No orderbook exists for the requested token id"})
    stage.answer = lambda path, query, body: missing if b'"31"' in body else answer(path, query, body)
    books = read("polymarket", lambda reader: reader.books(markets))
    assert books.pop("polymarket:3").reason is Reason.UNREADABLE
    assert [each.touch for each in books.values()] == [Touch(D("0.48"), D("0.50"))] * 4


def test_a_polymarket_sweep_that_begins_during_a_read_of_books_does_not_break_it(stage):
    async def both(reader):
        await reader.books([market])
        return await asyncio.gather(reader.books([market]), anext(reader.catalog()))

    market = stage.polymarket(1)
    assert read("polymarket", both)[0][market].touch
