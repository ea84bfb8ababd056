"""The served sandbox's sockets, through the real adapters, on loopback."""

import asyncio
import json
from contextlib import ExitStack
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from itertools import repeat

import jsonschema
import pytest
import yaml
from msgspec.structs import replace as changed
from starlette.responses import RedirectResponse

from oddsmith.cli.options import Common, variables_with
from oddsmith.clock import Clock
from oddsmith.config.environment import load_environment
from oddsmith.domain.books import Level
from oddsmith.domain.markets import venue_of
from oddsmith.engine.funds import open_funds
from oddsmith.engine.runtime import Runtime
from oddsmith.engine.sockets import socket_of
from oddsmith.engine.streaming import Streams
from oddsmith.engine.vigil import Vigil
from oddsmith.sandbox import keys
from oddsmith.sandbox.app import application, variables
from oddsmith.sandbox.prints import prints
from oddsmith.sandbox.world import START, World
from tests.captures import DATA, capture, needs_captures
from tests.served import served

VENUES = ("kalshi", "polymarket", "polymarket-us")
BOOK_PATHS = ("/orderbooks", "/books", "/book")


class Rig:
    """A served world whose time and books the test sets, and whose frames it can drop."""

    def __init__(self, monkeypatch, oddsmith, stack):
        self.world, self.now, self.books = World(1), START, {}
        self.monkeypatch, self.oddsmith, self._stack = monkeypatch, oddsmith, stack
        self.paths, self.frames, self.commands, self.witnessed, self.following = [], [], [], [], []
        self.dropping, self.closing, self.redirecting = 0, False, False
        book = World.book
        monkeypatch.setattr(World, "book", lambda w, c, v, at: self.books.get(c.market(v)) or book(w, c, v, at))
        monkeypatch.setattr(Clock, "now", lambda _: self.now)
        for name in ("venues.feed.PACE_SECONDS", "engine.lookout.GATHER_SECONDS", "sandbox.sockets.LOOK_SECONDS"):
            monkeypatch.setattr(f"oddsmith.{name}", 0.02)
        monkeypatch.setattr("oddsmith.engine.lookout._SECONDS_A_MARKET", {})
        monkeypatch.setattr("oddsmith.engine.lookout._SECONDS_A_TRADE_LIST", 0)
        monkeypatch.setattr("oddsmith.venues.feed.backoff", lambda: repeat(0.05))
        monkeypatch.setattr("oddsmith.venues.transport._BACKOFF", lambda _: 0)

    def serve(self, **faults):
        self._app = application(self.world, Clock(), faults)
        for name, value in variables(self._stack.enter_context(served(self.app))).items():
            self.monkeypatch.setenv(name, value)

    @property
    def app(self):
        async def app(scope, receive, send):
            async def sending(message):
                if message["type"] == "websocket.send":
                    self.frames.append(message["text"])
                    if self.closing:
                        self.closing, message = False, {"type": "websocket.close", "code": 1012}
                    elif self.dropping:
                        self.dropping -= 1
                        return
                await send(message)

            async def receiving():
                message = await receive()
                self.commands += filter(None, [message.get("text")])
                return message

            self.paths.append(scope.get("path", ""))
            redirected = self.redirecting and scope["type"] == "websocket"
            await (RedirectResponse("/elsewhere") if redirected else self._app)(scope, receiving, sending)

        return app

    def markets(self, venue, count=2):
        events = [each for each in self.world.events(START, venue) if 3 < (each.closes_at - START).days < 12]
        return [each.contracts[0].market(venue) for each in events[:count]]

    def quote(self, market, bid, ask, size=100):
        self.books[market] = ([Level(Decimal(bid), Decimal(size))], [Level(1 - Decimal(ask), Decimal(100))])

    def book_reads(self):
        return sum(path.endswith(BOOK_PATHS) for path in self.paths)

    def run(self, markets, script, more=""):
        """`following` holds the markets that the fund quotes, and may be changed meanwhile."""
        self.oddsmith.configure(
            '[funds.research]\nplaybooks = ["manual"]\n[streams]\n'
            f"poll_seconds = 0.1\nwake_seconds = 0.01\nmarket_seconds = 0.01\ntape_seconds = 0.1\n{more}"
        )
        variables_with.cache_clear()
        self.following = list(markets)
        with Common().runtime() as runtime:
            self.monkeypatch.setattr(runtime.tape, "saw", lambda *seen: self.witnessed.append(seen))
            [fund] = open_funds(runtime)
            self.streams = Streams(runtime, lambda: [quoting(fund, self.following)])

            async def both():
                self.venues = runtime.venues
                async with asyncio.TaskGroup() as group, asyncio.timeout(20):
                    running = group.create_task(self.streams.run())
                    await script()
                    running.cancel()

            runtime.run(both())
            assert not self.venues.feeds

    def status(self):
        return next(iter(self.streams.status()), None)

    def heard(self, market):
        feed = self.venues.feeds.get(venue_of(market))
        book = feed and feed.book(market)
        return book and book.touch and (str(book.touch.bid.normalize()), str(book.touch.ask.normalize()))


def quoting(fund, markets):
    return replace(fund, settings=changed(fund.settings, quoting=changed(fund.settings.quoting, markets=markets)))


async def until(condition):
    while not condition():  # noqa: ASYNC110
        await asyncio.sleep(0.01)


@pytest.fixture
def rig(monkeypatch, oddsmith):
    with ExitStack() as stack:
        yield Rig(monkeypatch, oddsmith, stack)


@pytest.mark.parametrize("venue", VENUES)
def test_a_socket_serves_books_wakes_and_mends_a_dropped_frame_and_a_lost_connection(rig, venue):
    rig.serve()
    market, other = rig.markets(venue)
    rig.quote(market, "0.48", "0.52")

    async def script():
        await until(lambda: rig.heard(market) and rig.status().age_seconds is not None)
        await asyncio.sleep(0.2)
        reads = rig.book_reads()
        rig.quote(market, "0.45", "0.52")
        assert await rig.streams.moved() == {market}
        await until(lambda: rig.heard(market) == ("0.45", "0.52"))
        assert (await rig.venues.books([market]))[market].touch.bid == Decimal("0.45")
        assert rig.book_reads() == reads
        await rig.venues.snapshots([market])
        assert rig.book_reads() == reads + 1

        rig.dropping = 1
        rig.quote(market, "0.45", "0.52", size=7)  # one frame, and then silence
        await until(lambda: not rig.dropping)
        rig.now += timedelta(seconds=30)
        await until(lambda: rig.status().gaps == 1 and rig.heard(market))
        assert (await rig.venues.books([market]))[market].yes_bids[0].contracts == 7

        rig.following[:] = [other]
        await until(lambda: rig.heard(other) and not rig.heard(market))
        rig.closing = True
        rig.quote(other, "0.2", "0.22")
        await until(lambda: rig.status().gaps == 2 and rig.heard(other) == ("0.2", "0.22"))
        assert (rig.status().source, rig.status().why) == ("socket", "")

    rig.run([market], script)


@pytest.mark.parametrize("venue", VENUES)
def test_trades_wake_and_reach_the_tape_and_the_hub_gives_the_world_s_own(rig, venue):
    rig.serve()
    [market] = rig.markets(venue, 1)
    contract, since = rig.world.contract(market, START), START + timedelta(seconds=1)
    first = prints(rig.world, contract, venue, since, START + timedelta(days=1))[0]
    rig.now = first.at - timedelta(seconds=5)
    expected = [(each.at, each.yes_price) for each in prints(rig.world, contract, venue, first.at, first.at)]

    async def script():
        await until(lambda: rig.heard(market))
        await asyncio.sleep(0.2)
        rig.now, reads = first.at, sum(path.endswith("/trades") for path in rig.paths)
        assert await rig.streams.moved() == {market}
        await until(
            lambda: any(
                sight == "prints" and isinstance(x := seen[market], list) and x for sight, seen in rig.witnessed
            )
        )
        found = (await rig.venues.prints({market: first.at - timedelta(seconds=1)}))[market]
        assert [(each.at, each.yes_price) for each in found] == expected
        assert (sum(path.endswith("/trades") for path in rig.paths) > reads) == (venue == "polymarket")
        earlier = (await rig.venues.prints({market: first.at - timedelta(hours=1)}))[market]
        assert isinstance(earlier, list) == (venue != "polymarket-us")

    rig.run([market], script)


def test_a_book_with_no_word_for_too_long_is_not_used_and_the_tape_gets_only_changes(rig):
    rig.serve()
    [market] = rig.markets("kalshi", 1)

    def taped():
        return [seen[market].yes_bids[0].contracts for sight, seen in rig.witnessed if sight == "books"]

    async def script():
        await until(lambda: rig.heard(market))
        await asyncio.sleep(0.3)
        rig.witnessed.clear()
        rig.quote(market, "0.48", "0.52", size=7)
        await until(taped)
        await asyncio.sleep(0.3)
        assert taped() == [7]
        rig.now += timedelta(minutes=17)
        assert rig.heard(market) is None
        assert (await rig.venues.books([market]))[market].seen_at == rig.now

    rig.run([market], script)


@pytest.mark.parametrize("venue", VENUES)
def test_one_unknown_market_does_not_cost_the_others_their_socket(rig, venue):
    rig.serve()
    markets = rig.markets(venue)

    async def script():
        await until(lambda: all(map(rig.heard, markets)))
        assert (rig.status().source, rig.status().why[:8]) == ("socket", "1 polled")

    rig.run([f"{venue}:0", *markets], script)


def test_a_frame_through_a_stop_sells_long_before_any_poll_or_turn_of_the_monitor(rig, oddsmith):
    rig.serve()
    [market] = rig.markets("kalshi", 1)
    rig.quote(market, "0.48", "0.50")
    oddsmith.trust_manual('venues = ["kalshi"]\n[streams]\npoll_seconds = 3600')
    assert oddsmith.bet(market, "0.70", "--stop", "0.40")
    rig.now += timedelta(hours=2)
    with Common().runtime() as runtime:
        passes = []
        vigil = Vigil(runtime, None, on_cycle=passes.append)

        async def script():
            rig.venues = runtime.venues
            async with asyncio.timeout(20):
                await until(lambda: passes and rig.heard(market))
                rig.quote(market, "0.39", "0.41", size=5000)
                await until(lambda: len(passes) > 1)
            vigil.stopping.set()

        runtime.run(vigil.keep_all([script], sweeping=False))
    assert not oddsmith.held()


@pytest.mark.parametrize("fault", ["down", "reshaped", "malformed"])
@pytest.mark.parametrize("venue", VENUES)
def test_a_broken_venue_gives_no_book_and_ends_nothing(rig, venue, fault):
    rig.serve(**{venue: fault})
    contracts = (each for event in rig.world.events(START, venue) for each in event.contracts)
    market = next(each.market(venue) for each in contracts if each.number % 7 == 0 and each.event.closes_at > START)

    async def script():
        await until(lambda: rig.status() and not rig.status().why.endswith(("connecting", "yet")))
        assert (rig.status().source, rig.heard(market)) == ("polling", None)

    rig.run([market], script)


def test_a_flaky_venue_drops_frames_and_the_book_still_comes_right(rig):
    rig.serve(kalshi="flaky")
    [market] = rig.markets("kalshi", 1)

    async def script():
        for cents in range(31, 39):
            rig.quote(market, f"0.{cents}", "0.52")
            await asyncio.sleep(0.05)
        await until(lambda: rig.status().gaps)
        rig.now += timedelta(seconds=30)
        await until(lambda: rig.heard(market) == ("0.38", "0.52"))

    rig.run([market], script)


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (lambda rig: rig.monkeypatch.delenv("KALSHI_PRIVATE_KEY"), "needs KALSHI_PRIVATE_KEY"),
        (lambda rig: rig.monkeypatch.setenv("KALSHI_PRIVATE_KEY", "-----nonsense"), "must be an RSA"),
        (lambda rig: rig.monkeypatch.setenv("KALSHI_API_KEY_ID", "another"), "401"),
        (lambda rig: setattr(rig, "redirecting", True), "307"),
    ],
)
def test_without_a_socket_polling_serves_and_says_why(rig, change, why):
    rig.serve()
    change(rig)
    [market] = rig.markets("kalshi", 1)
    rig.quote(market, "0.48", "0.52")

    async def script():
        await until(lambda: rig.book_reads() > 1 and why in rig.status().why)
        rig.quote(market, "0.45", "0.52")
        assert await rig.streams.moved() == {market}
        assert rig.status().source == "polling"

    rig.run([market], script)
    assert "/elsewhere" not in rig.paths


def test_addresses_follow_the_base_urls_and_nothing_is_contacted(home):
    signed = {name: value for name, value in variables("").items() if "_KEY" in name and "LLM" not in name}

    def address(venue, transport=None, **urls):
        runtime = Runtime(home, Common().settings(), load_environment(signed | urls), transport=transport)
        found = socket_of(runtime, venue)
        return getattr(found, "url", None)

    assert address("kalshi") == "wss://external-api-ws.kalshi.com/trade-api/ws/v2"
    for host in ("demo-api.kalshi.co", "external-api.demo.kalshi.co"):
        demo = address("kalshi", KALSHI_API_BASE_URL=f"https://{host}/trade-api/v2")
        assert demo == "wss://external-api-ws.demo.kalshi.co/trade-api/ws/v2"
    assert address("kalshi", KALSHI_API_BASE_URL="http://[::1]:9/trade-api/v2") == "ws://[::1]:9/trade-api/ws/v2"
    assert address("polymarket") == "wss://ws-subscriptions-clob.polymarket.com/ws/market"
    assert address("polymarket-us") == "wss://api.polymarket.us/v1/ws/markets"
    assert address("polymarket-us", POLYMARKET_US_GATEWAY_BASE_URL="http://127.0.0.1:9") is None
    assert [address(venue, transport=object()) for venue in VENUES] == [None] * 3


def test_polymarket_us_s_own_client_reads_the_sandbox_s_socket(rig):
    from polymarket_us.websocket.markets import MarketsWebSocket

    rig.serve()
    [market] = rig.markets("polymarket-us", 1)
    rig.quote(market, "0.48", "0.52")
    rig.monkeypatch.setattr("polymarket_us.auth.time.time", START.timestamp)
    variables_with.cache_clear()
    url = variables_with(None)["POLYMARKET_US_API_BASE_URL"].replace("http", "ws")

    async def first_book():
        client, books = MarketsWebSocket(key_id=keys.KEY_ID, secret_key=keys.SECRET, base_url=url), asyncio.Queue()
        await client.on("market_data", books.put_nowait).connect()
        await client.subscribe_market_data("1", [market.partition(":")[2]])
        found = await asyncio.wait_for(books.get(), 10)
        await client.close()
        return found

    assert asyncio.run(first_book())["marketData"]["offers"][0]["px"]["value"] == "0.5200"


@needs_captures
@pytest.mark.parametrize("venue", ["kalshi", "polymarket"])
def test_both_ends_speak_the_venue_s_specification(rig, venue):
    rig.serve()
    market, other = rig.markets(venue)

    async def script():
        await until(lambda: rig.heard(market))
        rig.following[:] = [other]
        await until(lambda: rig.heard(other))
        rig.quote(other, "0.2", "0.22")
        await until(lambda: rig.heard(other) == ("0.2", "0.22"))
        rig.now += timedelta(hours=12)
        await until(lambda: any("trade" in frame and "subscribed" not in frame for frame in rig.frames))

    rig.run([market], script)
    if venue == "kalshi":
        spec = yaml.load((DATA / "kalshi/spec/asyncapi-2026-08-22.yaml").read_text(), yaml.CSafeLoader)
        names = "subscribeCommand updateSubscriptionCommand subscribedResponse okResponse orderbookSnapshot"
        names = [f"{name}Payload" for name in f"{names} orderbookDelta trade".split()]
    else:
        spec = capture("polymarket/specs/asyncapi.json")
        names = "SubscriptionRequest SubscriptionRequestUpdate BookEvent PriceChangeEvent LastTradePriceEvent".split()
    shapes = {
        name: jsonschema.Draft7Validator({"$ref": f"#/components/schemas/{name}", "components": spec["components"]})
        for name in names
    }
    frames = [json.loads(text) for text in rig.commands + rig.frames if text not in ("PING", "PONG")]
    frames = [each for frame in frames for each in (frame if isinstance(frame, list) else [frame])]
    assert {next((name for name in names if shapes[name].is_valid(frame)), str(frame)) for frame in frames} == set(
        names
    )
