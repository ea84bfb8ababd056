import csv
from datetime import UTC, datetime, timedelta

import httpx2
import pytest

from oddsmith.catalog.scanner import Scanner
from oddsmith.catalog.store import Catalogs
from oddsmith.decide.rules import ScanRules
from oddsmith.domain.books import Book, Level, Side, Touch
from oddsmith.domain.fees import Action
from oddsmith.domain.markets import State, Status
from oddsmith.domain.refusals import Reason
from oddsmith.sandbox.clock import SimulatedClock
from oddsmith.venues.hub import Venues
from oddsmith.venues.polymarket_us.reader import PolymarketUsReader
from oddsmith.venues.transport import ServiceError
from tests.builders import D
from tests.captures import DATA, capture, needs_captures

NOW = datetime(2030, 5, 1, tzinfo=UTC)
EXPIRY = datetime(2030, 8, 1, tzinfo=UTC)
SLUG = "pac-mayor-2030-05-04-ada"
RESOLVED = {"status": "MARKET_STATUS_RESOLVED", "closed": True}


def us(slug):
    return f"polymarket-us:{slug}"


def sides(yes="0.49", no="0.51", labels=("Yes", "No")):
    return [
        {"long": False, "description": labels[1], "price": no},
        {"long": True, "description": labels[0], "price": yes},
    ]


def row(slug=SLUG, **changes):
    return {
        "slug": slug,
        "question": "Next mayor",
        "title": "Ada",
        "description": "Pays if Ada wins.",
        "category": "politics",
        "marketType": "election",
        "status": "MARKET_STATUS_OPEN",
        "closed": False,
        "marketSides": sides(),
        "gameStartTime": "2030-04-01T00:00:00Z",
        "endDate": EXPIRY.isoformat(),
        "orderPriceMinTickSize": 0.001,
        "minimumTradeQty": 0.01,
        "feeCoefficient": 0.0695,
        "bestBidQuote": {"value": "0.40"},
        "bestAskQuote": {"value": "0.42"},
    } | changes


def book(slug, bid="0.40", ask="0.42", state="OPEN"):
    bids, offers = ([{"px": {"value": price}, "qty": "500.0000"}] for price in (bid, ask))
    stamp = "2030-04-30T01:02:03.123456789Z"
    data = {"marketSlug": slug, "bids": bids, "offers": offers, "state": f"MARKET_STATE_{state}", "transactTime": stamp}
    return {"marketData": data}


class Gateway:
    """`replies` overrides a path with a body or a status, or with a list of those to give in turn."""

    def __init__(self, *rows, fee_rate=None):
        self.rows, self.replies, self.asked, self.ignored = list(rows), {}, [], set()
        self.clock, self.cap, self.after_page = SimulatedClock(NOW), 500, lambda: None
        self.fee_rate = fee_rate

    @property
    def reader(self):
        """A new one each time, so that no read can lean on an earlier one."""
        client = httpx2.AsyncClient(transport=httpx2.MockTransport(self.answer))
        return PolymarketUsReader("http://localhost", client, self.clock, fee_rate=self.fee_rate)

    def answer(self, request):
        self.asked.append((request.url, self.clock.elapsed))
        path = request.url.path
        reply = self.replies[path] if path in self.replies else self.usual(path, request.url.params)
        reply = reply.pop(0) if isinstance(reply, list) else reply
        return httpx2.Response(reply, json={}) if isinstance(reply, int) else httpx2.Response(200, json=reply)

    def usual(self, path, query):
        for name in self.ignored:
            query = query.remove(name)
        if path == "/v1/markets":
            found = [each for each in self.rows if "slug" not in query or each["slug"] in query.get_list("slug")]
            page = found[int(query.get("offset", 0)) :][: min(self.cap, int(query["limit"]))]
            self.after_page()
            return {"markets": page}
        for each in self.rows:
            if path == f"/v1/market/slug/{each['slug']}":
                return {"market": each}
            if path == f"/v1/markets/{each['slug']}/book":
                return book(each["slug"])
        return 404

    def read(self, method, *slugs):
        slugs = slugs or [each["slug"] for each in self.rows]
        found = self.clock.run(getattr(self.reader, method)([us(slug) for slug in slugs]))
        return [found[us(slug)] for slug in slugs]

    def listings(self):
        async def listed():
            return [each async for page in self.reader.catalog() for each in page.markets]

        return self.clock.run(listed())

    def book_times(self):
        return [at for url, at in self.asked if url.path.endswith("/book")]


@pytest.fixture
def catalogs(tmp_path):
    catalogs = Catalogs(tmp_path)
    yield catalogs
    catalogs.close()


async def swept(catalogs, gateway):
    await catalogs.sweep(gateway.reader, NOW, lambda _: None)
    return catalogs.stored(["polymarket-us"])[0]


def many(count, per_event=1):
    return [row(f"pac-town{number // per_event}-2030-05-04-n{number}") for number in range(count)]


def charged(rate, *fills):
    [market] = Gateway(row(), fee_rate=D(rate)).read("markets")
    return sum(market.terms.fees.charged(Action.BUY, [Level(D(price), D(contracts)) for contracts, price in fills]))


@pytest.mark.parametrize(
    ("rate", "fills", "fee"),
    [
        ("0.095", [(100, "0.50")], "2.38"),
        ("0.095", [(60, "0.50")], "1.42"),  # 1.425, to the even cent
        ("0.095", [(100, "0.30")], "2.00"),
        ("0.095", [(250, "0.17")], "3.35"),
        ("0.095", [(1, "0.05")], "0"),
        ("0.095", [(10, "0.50")] * 3, "0.71"),  # each alone would be 0.24
        ("0.0695", [(100, "0.65")], "1.58"),
        ("0.0695", [(1000, "0.10")], "6.26"),
        ("0.0695", [("115.9", "0.122")], "0.86"),
    ],
)
def test_fees_round_to_the_nearest_cent(rate, fills, fee):
    assert charged(rate, *fills) == D(fee)


@pytest.mark.parametrize(
    ("coefficient", "given", "rate"),
    [(0.0695, None, "0.095"), (None, None, "0.095"), (0.12, None, "0.12"), (0.12, D(0), "0")],
)
def test_the_rate_is_the_one_given_or_else_the_dearest_known(coefficient, given, rate):
    gateway = Gateway(row(feeCoefficient=coefficient), fee_rate=given)
    assert gateway.read("markets")[0].terms.fees.taker_rate == D(rate)
    assert gateway.listings()[0].fee_rate == float(rate)


def test_books_reach_further_than_orders_may_and_are_as_old_as_their_read():
    gateway = Gateway(row())
    gateway.replies[f"/v1/markets/{SLUG}/book"] = book(SLUG, "0.001", "0.999")
    [found], grid = gateway.read("books"), gateway.read("markets")[0].terms.grid
    assert (found.touch, found.seen_at) == (Touch(D("0.001"), D("0.999")), NOW)
    assert (grid.at_or_above(D("0.001")), grid.at_or_below(D("0.999"))) == (D("0.01"), D("0.99"))


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"slug": "caoc-1f"}, "combos"),
        ({"orderPriceMinTickSize": None}, "tick"),
        ({"minimumTradeQty": 10}, "lots of 10"),
    ],
)
def test_an_untradable_market_says_why_and_is_not_listed_as_open(changes, why):
    gateway = Gateway(row(**changes))
    [market] = gateway.read("markets")
    assert market.terms is None
    assert why in market.untradable
    assert not gateway.listings()[0].open


def test_a_game_is_about_its_long_side_and_settles_soon_after_it_starts():
    game = {"category": "sports", "marketType": "moneyline", "gameStartTime": "2030-05-03T01:00:00Z", "title": None}
    teams = {"question": "Owls vs. Elks", "marketSides": sides(labels=("Elks", "Owls"))}
    gateway = Gateway(
        row("aec-nhl-owl-elk-2030-05-02", **game, **teams), row("asc-nhl-owl-elk-2030-05-02-2pt5", **game)
    )
    (winner, spread), start = gateway.read("markets"), datetime(2030, 5, 3, 1, tzinfo=UTC)
    assert (winner.question, winner.label, winner.event) == ("Owls vs. Elks [Elks]", "Elks", spread.event)
    assert (gateway.listings()[0].starts_at, winner.settles_at) == (start.timestamp(), start + timedelta(hours=6))


def test_only_a_price_window_beats_the_expiry_of_what_is_not_a_game():
    price = row("cpc-btc-2030-05-02-up", assetPriceTerms={"windowEnd": "2030-05-02T00:00:00Z"})
    listings = Gateway(row(), row("tec-cup-2030-04-01-elk", category="sports", marketType="futures"), price).listings()
    late, soon = EXPIRY.timestamp(), NOW.timestamp() + 86400
    expected = [(None, late, False), (None, late, False), (None, soon, True)]
    assert [(each.starts_at, each.settles_at, each.price_bet) for each in listings] == expected


@pytest.mark.parametrize(
    ("changes", "settlement", "state"),
    [
        ({}, 404, State(Status.OPEN)),
        ({"status": "MARKET_STATUS_NOVEL"}, 404, State(Status.PAUSED)),
        ({"ep3Status": "HALTED"}, 404, State(Status.PAUSED)),
        ({"closed": True, "marketSides": sides("1", "0")}, 404, State(Status.CLOSED)),
        (RESOLVED | {"marketSides": sides("0", "1")}, 404, State(Status.SETTLED, D(0))),
        (RESOLVED, 404, State(Status.CLOSED)),  # 0.49 and 0.51 may be its last quotes
        (RESOLVED, {"settlement": 0.333}, State(Status.SETTLED, D("0.333"))),
        (RESOLVED, {"settlement": 0}, State(Status.SETTLED, D(0))),
    ],
)
def test_only_a_resolved_market_pays(changes, settlement, state):
    gateway = Gateway(row(**changes))
    gateway.replies[f"/v1/markets/{SLUG}/settlement"] = settlement
    assert gateway.read("states") == [state]


def test_an_ignored_filter_or_a_bad_row_costs_no_other_market():
    gateway = Gateway(*many(5), row("bad", marketSides=[]), row("rich", **RESOLVED), row())
    gateway.ignored, gateway.replies["/v1/markets/rich/settlement"] = {"slug"}, {"settlement": 7}
    good, *refused = gateway.read("markets", SLUG, "bad", "rich", "absent")
    assert good.id == us(SLUG)
    assert [each.reason for each in refused] == [Reason.MALFORMED, Reason.MALFORMED, Reason.UNREADABLE]


@pytest.mark.parametrize("shift", [lambda rows: rows.pop(0), lambda rows: rows.insert(0, rows[0])])
def test_the_catalog_is_whole_while_the_list_shifts_and_events_span_pages(catalogs, shift):
    rows = many(250, per_event=7)
    gateway = Gateway(*rows[:98], row("bad", question=None), *rows[98:])
    gateway.cap, gateway.after_page = 100, lambda: shift(gateway.rows)
    catalog = gateway.clock.run(swept(catalogs, gateway))
    assert [each.market for each in catalog.listings("1")] == [us(each["slug"]) for each in rows]
    assert (len(catalog.events), catalog.malformed) == (36, 1)


def test_an_ignored_offset_fails_the_sweep():
    gateway = Gateway(*many(3))
    gateway.ignored = {"offset"}
    with pytest.raises(ServiceError, match="repeats its pages"):
        gateway.listings()


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (500, Reason.VENUE_UNAVAILABLE),
        (404, Reason.UNREADABLE),
        ({"marketData": 1}, Reason.MALFORMED),
        (book(SLUG, bid="NaN"), Reason.MALFORMED),
        (book("another"), Reason.MALFORMED),
        *((book(SLUG, state=state), Reason.NOT_OPEN) for state in ("PREOPEN", "HALTED", "NOVEL")),
    ],
)
def test_a_book_that_cannot_be_used_is_refused_alone(reply, reason):
    gateway = Gateway(row(), *many(2))
    gateway.replies[f"/v1/markets/{SLUG}/book"] = reply
    refusal, *others = gateway.read("books")
    assert refusal.reason == reason
    assert [each.touch.mid for each in others] == [D("0.41")] * 2


def test_an_outage_is_the_venues_and_is_not_tried_for_every_book():
    gateway = Gateway(*many(30))
    gateway.usual = lambda *_: 503
    with pytest.raises(ServiceError, match="503"):
        gateway.read("books")
    assert len({url for url, _ in gateway.asked}) == 3


def test_books_are_paced_and_wait_out_a_throttle():
    gateway = Gateway(row(), *many(150))
    gateway.replies[f"/v1/markets/{SLUG}/book"] = [429, book(SLUG)]
    assert all(isinstance(each, Book) for each in gateway.read("books"))
    times = gateway.book_times()
    assert times[1] - times[0] >= 10
    assert times[-1] - times[1] > 70


def test_history_is_the_mid_of_two_asks_within_the_days_asked():
    def point(days_ago, yes, no):
        return {"timestamp": int(NOW.timestamp()) - days_ago * 86400, "longPrice": yes, "shortPrice": no}

    gateway = Gateway()
    gateway.replies["/v1/price-history"] = {"history": [point(5, 0.3, 0.8), point(2, 0.44, 0.6), point(1, 0.4, 0), {}]}
    [found] = gateway.clock.run(gateway.reader.history(us(SLUG), 3))
    assert (found.at, found.price) == (NOW - timedelta(days=2), D("0.42"))
    assert dict(gateway.asked[0][0].params) == {"symbol": SLUG, "fixedInterval": "INTERVAL_1W", "fidelity": "180"}


def confirmed(catalogs, gateway, wanted, wide=(), **options):
    for slug in (gateway.rows[number]["slug"] for number in wide):
        gateway.replies[f"/v1/markets/{slug}/book"] = book(slug, ask="0.90")

    async def confirming():
        scanner = Scanner([await swept(catalogs, gateway)], ScanRules(), NOW)
        return await scanner.confirm(scanner.ranked(), Venues([gateway.reader], gateway.clock), wanted, **options)

    return [int(each.ranked.listing.market.rpartition("-n")[2]) for each in gateway.clock.run(confirming())[0]]


def test_a_scan_reads_only_the_books_that_it_needs(catalogs):
    gateway = Gateway(*many(300))
    assert confirmed(catalogs, gateway, 3, wide=range(1, 30)) == [0, 30, 31]
    assert len(gateway.book_times()) == 32


def test_a_scan_of_bad_books_gives_up(catalogs):
    gateway = Gateway(*many(300))
    assert confirmed(catalogs, gateway, 50, wide=range(1, 300)) == [0]
    assert len(gateway.book_times()) == 120


def test_a_shortlist_reads_spare_markets_and_events_only_when_books_fail(catalogs):
    gateway = Gateway(*many(200, per_event=4))
    assert confirmed(catalogs, gateway, 2, wide=[0, 4, 5, 6, 7], per_event=2) == [1, 2, 8, 9]
    assert len(gateway.book_times()) == 9


@needs_captures
def test_captured_fills_are_charged_to_the_cent():
    lines = (DATA / "polymarket-us/taker_fills.csv").read_text().splitlines()
    fills = [each for each in csv.DictReader(lines) if each["hour_utc"].startswith("2026-09")]
    assert len(fills) == 12
    for each in fills:
        rate = "0.06" if each["hour_utc"] < "2026-09-17T04" else "0.0695"
        assert charged(rate, (each["qty"], each["px_yes"])) == D(each["fee"])


@needs_captures
def test_captured_open_markets_agree_with_their_listings_and_their_event():
    [event] = capture("polymarket-us/events_open.json")["events"]
    gateway = Gateway(*capture("polymarket-us/markets_open.json")["markets"], *event["markets"])
    markets, listings = gateway.read("markets"), gateway.listings()
    assert [(each.event, each.question) for each in markets] == [(each.event, each.question) for each in listings]
    assert [each.event for each in markets[3:]] == [us(f"event-{event['slug']}")] * 2
    assert all(each.open and each.yes_bid < each.yes_ask and each.starts_at is None for each in listings)
    assert all(each.terms and each.rules and not each.exclusive for each in markets)
    assert [each.label for each in markets] == [each["title"] for each in gateway.rows]


@needs_captures
def test_captured_results_follow_the_long_side():
    gateway = Gateway(*capture("polymarket-us/markets_resolved.json")["markets"])
    assert [each.state.payout for each in gateway.read("markets")] == [0, 1, 1, 1]
    assert [(each.open, each.rung) for each in gateway.listings()] == [
        (False, rung) for rung in (None, None, 6.5, None)
    ]


@needs_captures
def test_captured_books():
    gateway, slugs = Gateway(), []
    for name in ("book_open", "ws_market_data", "book_open_empty", "book_expired"):
        reply = capture(f"polymarket-us/{name}.json")
        slugs.append(reply["marketData"]["marketSlug"])
        gateway.replies[f"/v1/markets/{slugs[-1]}/book"] = reply
    longshot, game, empty, expired = gateway.read("books", *slugs)
    assert longshot.asks(Side.NO)[0].price == D("0.999")
    assert game.touch.bid == D("0.42")
    assert (empty.yes_bids, empty.no_bids, expired.reason) == ((), (), Reason.NOT_OPEN)
