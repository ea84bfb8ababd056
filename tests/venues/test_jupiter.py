"""Jupiter's reader on its real replies, and its records on real and constructed ones."""

import json
import subprocess
import sys
from datetime import UTC, datetime

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oddsmith.decide.deposits import bought
from oddsmith.domain.books import Level, Side, depth
from oddsmith.domain.fees import Fees
from oddsmith.domain.markets import Status
from oddsmith.domain.money import CENT
from oddsmith.domain.refusals import Reason
from oddsmith.venues.jupiter import records, wire
from tests.builders import D
from tests.captures import capture, needs_captures
from tests.venues.reading import read_catalog, read_one

MARKET, FEES = "jupiter:POLY-6353937", Fees(D("0.10"), least_deposit=D(5))
NOW = datetime(2027, 1, 1, tzinfo=UTC)


@pytest.fixture
def venue(stage, monkeypatch):
    monkeypatch.setenv("JUPITER_API_KEY", "jup_test")
    event = capture("jupiter/event.json")
    stage.replies |= {
        "/jupiter/events/POLY-1273034": (200, event),
        "/jupiter/events": (200, {"data": [event, {"eventId": 1}], "pagination": {"end": 2, "hasNext": False}}),
        "/jupiter/markets/POLY-6353937": (200, capture("jupiter/market.json")),
        "/jupiter/orderbook/POLY-6353937": (200, capture("jupiter/orderbook_first_levels.json")),
    }
    return stage


@needs_captures
def test_a_real_market_takes_its_question_from_its_event(venue):
    market = read_one("markets", MARKET)
    assert (market.question, market.label) == ("Fed Decision in April? [No change]", "No change")
    assert (market.state.status, market.closes_at) == (Status.OPEN, datetime(2027, 4, 28, 23, 59, tzinfo=UTC))
    assert market.terms.fees.cost([Level(D("0.60"), D("11.2"))]) == D("6.72") + D("0.2688")  # as really quoted
    assert {headers["x-api-key"] for _, _, headers in venue.requests} == {"jup_test"}


@needs_captures
@pytest.mark.parametrize(("status", "event"), [(500, "POLY-1273034"), (200, "POLY-7")])
def test_an_event_that_fails_or_is_another_costs_only_its_markets(venue, status, event):
    venue.replies["/jupiter/events/POLY-1273034"] = (status, capture("jupiter/event.json") | {"eventId": event})
    assert "its event" in read_one("markets", MARKET).detail


@needs_captures
def test_a_real_listing_and_book(venue):
    listings, malformed = read_catalog("jupiter")
    assert (listings[MARKET].yes_bid, listings[MARKET].yes_ask, listings[MARKET].volume_24h) == (0.58, 0.6, 2418)
    book = read_one("books", MARKET)
    assert (book.yes_bids[0], book.asks(Side.YES)[0].price) == (Level(D("0.03"), D("42180.96")), D("0.97"))
    assert malformed == 1


@needs_captures
@pytest.mark.parametrize(
    ("fields", "status", "payout"),
    [
        ({"status": "closed", "result": "no"}, Status.SETTLED, 0),
        ({"status": "closed", "result": ""}, Status.CLOSED, None),
        ({"status": "cancelled", "result": "yes"}, Status.CANCELLED, None),
    ],
)
def test_only_a_result_pays(venue, fields, status, payout):
    venue.replies["/jupiter/markets/POLY-6353937"][1].update(fields)
    state = read_one("states", MARKET)
    assert (state.status, state.payout) == (status, payout)


@needs_captures
def test_what_is_missing_malformed_or_a_token_swap_is_refused(venue):
    row = capture("jupiter/market.json")
    venue.replies["/jupiter/orderbook/POLY-6353937"] = (200, b"null")
    venue.replies["/jupiter/markets/BISON-1"] = (200, row | {"marketId": "BISON-1"})
    venue.replies["/jupiter/markets/POLY-2"] = (200, row | {"marketId": "POLY-2", "pricing": {"buyYesPriceUsd": "x"}})
    assert read_one("books", MARKET).reason is read_one("markets", "jupiter:POLY-1").reason is Reason.UNREADABLE
    assert read_one("markets", "jupiter:POLY-2").reason is Reason.MALFORMED
    assert read_one("markets", "jupiter:BISON-1").terms is None


@needs_captures
def test_real_records_of_a_failed_order_and_a_position():
    history, positions = (
        msgspec.convert(capture(f"jupiter/{name}.json")["data"], list[row], strict=False)
        for name, row in (("history_failed_order", wire.Happening), ("positions", wire.Position))
    )
    [trail] = records.trails(history).values()
    assert (trail.is_over(NOW, listed=False), trail.contracts, trail.fills()) == (True, 132, [])
    held = records.estate(positions, history, NOW).holdings["jupiter:POLY-6964609-0"]
    assert (held.side, held.contracts, held.cost) == (Side.YES, D("5.44"), D("4.841599"))


@pytest.mark.parametrize(("sizes", "refund", "filled"), [((4, 5), 0.27, 9), ((4, 9), 0.27, 9), ((2, 4), 2.9, 4)])
def test_several_fill_rows_are_parts_or_running_totals_as_the_deposit_allows(sizes, refund, filled):
    def row(kind, **amounts):
        amounts = {name: int(amount * 10**6) for name, amount in amounts.items()}
        fields = {"market_id": "POLY-1", "is_yes": True, "is_buy": True, "id": 1, "timestamp": 1, "order_pubkey": "A"}
        return wire.Happening(event_type=f"order_{kind}", **fields, **amounts)

    fills = [row("filled", filled_contracts_micro=size, avg_fill_price_usd=0.5) for size in sizes]
    trail = records.Trail([row("created", deposit_amount_usd=5), *fills, row("closed", transfer_amount_token=refund)])
    assert sum(each.contracts for each in trail.fills()) == filled


def test_a_deposit_buys_what_a_real_one_did():
    assert bought([Level(D("0.34"), D(1000))], D(5), FEES) == [Level(D("0.34"), D("13.79"))]


@given(st.dictionaries(st.integers(1, 99), st.integers(1, 9000), min_size=1, max_size=5), st.integers(500, 20_000))
def test_a_deposit_is_never_overspent_and_leaves_less_than_the_least_purchase(book, cents):
    asks = [Level(price * CENT, size * CENT) for price, size in sorted(book.items())]
    taken = bought(asks, cents * CENT, FEES)
    assert 0 <= cents * CENT - FEES.cost(taken) < (CENT if depth(taken) < depth(asks) else 1000)


def test_paper_needs_no_extra_and_an_account_says_which(home):
    (home / "oddsmith.toml").write_text('[funds.paper]\nvenues = ["jupiter"]\nplaybooks = ["favourites"]\n')
    script = f"""
import os, sys
sys.modules["solders"] = sys.modules["mnemonic"] = None
from oddsmith.cli import execute
assert execute(["run", "--sandbox", "--days", "1", "--json"]) == 0
os.environ["EXCHANGE_ID"] = "jupiter"
sys.exit(execute(["monitor", "--sandbox", "--home", {str(home)!r}]))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert (done.returncode, "'solders>=" in done.stderr) == (2, True), done.stderr
    assert json.loads(done.stdout)["funds"][0]["positions"]
