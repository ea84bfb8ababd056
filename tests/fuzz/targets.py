"""Each target takes one seeded case through real adapters, in process, and raises unless its outcome is sound."""

import asyncio
import base64
import io
import json
import re
import tempfile
from contextlib import redirect_stderr, redirect_stdout, suppress
from copy import deepcopy
from datetime import timedelta
from decimal import Decimal
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import httpx2
import msgspec
from solders.message import MessageV0
from solders.transaction import VersionedTransaction

from oddsmith.cli import execute
from oddsmith.config.environment import load_environment
from oddsmith.config.home import Home
from oddsmith.config.settings import Settings
from oddsmith.domain.books import Side
from oddsmith.domain.fees import Action
from oddsmith.domain.orders import Intent, Purpose
from oddsmith.engine.accounts import _account
from oddsmith.engine.runtime import Runtime
from oddsmith.sandbox.app import variables
from oddsmith.sandbox.world import START
from oddsmith.venues.account import SigningTrader
from oddsmith.venues.kalshi.stream import KalshiReplica
from oddsmith.venues.polymarket.stream import PolymarketReplica
from oddsmith.venues.polymarket_us.stream import PolymarketUsReplica
from oddsmith.venues.protocol import VENUES
from oddsmith.venues.transport import ServiceError
from tests.captures import DATA, capture
from tests.fuzz.mutations import Wire, always, mutated, once
from tests.research.bench import Bench, DayBudget, job
from tests.research.test_protocols import SETUPS
from tests.simulation.rig import ALL_VENUES, Rig
from tests.streams.captured import NOW, feed, following, kalshi_frames, kalshi_names
from tests.venues.test_jupiter_transactions import CAPTURES, Copy

# What the adapters put, on purpose, in place of a field that is missing.
DEFAULTS = set("volume_24h starts_at settles_at rung shard min_contracts cost available payout_unit".split())
# What is added up over rows, and so changes when one is gone.
TOTALS = {"malformed", "value", "slack", "average_yes_price", "fees"}
# Where absence has a meaning: protobuf leaves out a false, and a node gives null for an account never made.
MEANT = ("isAggressor = dropped", ".result.value[] = null")


def runtime_on(transport, rig, home=None, settings=None):
    settings = settings or Settings()
    mode = "live" if any(each.account for each in settings.funds.values()) else "observe"
    environment = load_environment(variables("http://localhost") | {"TRADING_MODE": mode})
    return Runtime(home or Home(Path("unused")), settings, environment, rig.clock, transport)


def numbers(value, name=""):
    """Every number in an outcome, with the name of its field."""
    if isinstance(value, Decimal | float | int) and not isinstance(value, bool):
        assert Decimal(value).is_finite(), f"{name} is {value}"
        yield name, value
    elif fields := getattr(value, "__struct_fields__", getattr(value, "_fields", getattr(value, "__dict__", None))):
        for field in () if isinstance(value, str) else fields:
            yield from numbers(getattr(value, field), field)
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from numbers(each, name)


class Scene:
    """Calls on one simulated venue. Its replies are kept, so that a case costs only the adapter's own work."""

    def __init__(self, venue, calls, captured):
        self.venue, self.rig, self.kept = venue, Rig(venue if venue in ALL_VENUES else "kalshi"), {}
        self.captured = captured
        for market, side in zip(self.rig.markets, ("bid", "ask"), strict=False):
            self.rig.exchange.by_hand(market, side, 12)
        self.rig.wait(minutes=10)
        self.began, self.calls = self.rig.clock.elapsed, calls(self)
        self.clean = {name: self.run(name, Wire(self.answer, [])) for name in self.calls}
        assert not any(isinstance(outcome, ServiceError) for outcome, _ in self.clean.values()), self.clean

    async def answer(self, request):
        for part, body in self.captured.items():
            if part in str(request.url):
                return httpx2.Response(200, json=body)
        if (key := (request.method, str(request.url), request.content)) not in self.kept:
            self.kept[key] = await self.rig.handle_async_request(request)
        return self.kept[key]

    def run(self, name, wire):
        async def call():
            try:
                async with asyncio.timeout(600):
                    return await self.calls[name](runtime)
            except ServiceError as error:
                return error

        self.rig.clock.elapsed, runtime = self.began, runtime_on(wire, self.rig)
        return runtime.run(call()), len(wire.bodies)

    def case(self, random, log):
        clean, requests = self.clean[name := random.choice([name for name, (_, any) in self.clean.items() if any])]
        wire = Wire(self.answer, log, once(random, requests))
        log.append(name)
        outcome, _ = self.run(name, wire)
        if isinstance(outcome, ServiceError):
            return
        invented = {pair for pair in set(numbers(outcome)) - set(numbers(clean)) if pair[0] not in DEFAULTS | TOTALS}
        assert not (wire.blank and invented) or log[-1].endswith(MEANT), f"invented {invented}"
        if name in ("states", "markets", "books", "prints"):
            assert outcome.keys() == clean.keys()
        if name == "sign":
            assert message_of(outcome.transaction) == message_of(clean.transaction), "it signed something else"


def message_of(transaction):
    return VersionedTransaction.from_bytes(base64.b64decode(transaction)).message


def reading(scene):
    venue = scene.venue
    markets = [each.market(venue) for each in scene.rig.exchange.world.events(START)[-1].contracts[:2]]

    async def catalog(runtime):
        return [page async for page in runtime.venues.readers[venue].catalog()]

    def read(name, *arguments):
        return lambda runtime: getattr(runtime.venues.readers[venue], name)(*arguments)

    calls = {name: read(name, markets) for name in ("states", "markets", "books")}
    prints = {"prints": read("prints", dict.fromkeys(markets[:1], START))} if venue in ("kalshi", "polymarket") else {}
    return calls | prints | {"catalog": catalog, "history": read("history", markets[0], 1)}


def trading(scene):
    fund = SimpleNamespace(name="account", mode="live", settings=SimpleNamespace(account=scene.venue))
    limit = Decimal("0.5" if scene.venue == "jupiter" else "0.1")  # a fill would change the statements
    intent = Intent(scene.rig.markets[2], Side.YES, Action.BUY, Decimal(9), limit, Purpose.EDGE, Decimal(5))

    async def order(runtime):
        trader = _account(runtime, fund).trader
        await trader.preview(intent)
        return await (trader.sign if isinstance(trader, SigningTrader) else trader.place)("order-1", intent)

    return {
        "statement": lambda runtime: _account(runtime, fund).reader.statement(START, {}),
        "statement again": lambda runtime: _account(runtime, fund).reader.statement(START - timedelta(days=9), {}),
        "problems": lambda runtime: _account(runtime, fund).reader.trading_problems(),
        "sign" if scene.venue == "jupiter" else "place": order,
    }


def captured():
    """Real replies, by the part of an address that they answer."""
    last = {"cursor": "", "pagination": {"end": 9, "hasNext": False}}
    return {
        "with_nested_markets": capture("kalshi/rest/events_weather_econ_nested.json") | last,
        "/markets/trades": capture("kalshi/rest/trades.json") | last,
        "/exchange/status": capture("kalshi/rest/exchange_status.json"),
        "/events/keyset": {"events": capture("polymarket/gamma_events_negrisk_augmented.json")},
        "offset=0": capture("polymarket-us/markets_open.json"),
        "includeMarkets": {"data": [capture("jupiter/event.json")]} | last,
        "/jupiter/orderbook": capture("jupiter/orderbook_first_levels.json"),
        "/jupiter/positions": capture("jupiter/positions.json"),
        "/jupiter/history": capture("jupiter/history_failed_order.json") | last,
    }


@cache
def scene(venue, calls, real):
    return Scene(venue, calls, captured() if real else {})


def replies(calls, venue, random, log):
    scene(venue, calls, random.random() < 0.25 and DATA.is_dir()).case(random, log)


@cache
def streams():
    kalshi = kalshi_frames("orderbook_demo_use_yes_price"), kalshi_frames()[:20]
    burst, trade = capture("polymarket/ws_book_then_changes.json"), capture("polymarket/ws_last_trade_price.json")
    token, book = burst["snapshot"]["asset_id"], capture("polymarket-us/ws_market_data.json")
    slug, us_trade = book["marketData"]["marketSlug"], capture("polymarket-us/ws_trade.json")["trade"]
    return [
        *((KalshiReplica, kalshi_names(each), each) for each in kalshi),
        (
            PolymarketReplica,
            {"polymarket:1": token},
            [[burst["snapshot"]], *burst["updates"], trade | {"asset_id": token}],
        ),
        (PolymarketUsReplica, {f"polymarket-us:{slug}": slug}, [book, {"trade": us_trade | {"marketSlug": slug}}]),
    ]


def frames(random, log):
    kind, names, sent = random.choice(streams())
    sent, at = [json.dumps(frame).encode() for frame in sent], random.randrange(len(sent))
    said = {Decimal(each.decode()) for each in re.findall(rb'"(0\.\d+)"', b"".join(sent))}
    sent[at], how, blank = mutated(sent[at], random)
    log.append(f"{kind.__name__} frame {at}: {how}")
    replica = feed(following(kind(), names), sent)
    replica.commands(names, NOW)
    for name, value in numbers([kept.book() for kept in replica.kept.values()]):
        assert value > 0
        assert name != "price" or (value < 1 and (not blank or not said.isdisjoint({value, 1 - value}))), (
            f"invented {value}"
        )
    list(numbers(replica.news.prints))


@cache
def copy_of(name):
    return Copy(name)


def transactions(random, log):
    """A server that holds the co-signer's key changes any byte. What passes must still do the very same thing."""
    original = copy_of(random.choice(CAPTURES))
    copy, message = deepcopy(original), bytearray(bytes(original.message))
    for at in random.sample(range(len(message)), random.choice([1, 1, 2, 5])):
        message[at] = random.choice([0, 1, 255, message[at] ^ 1 << random.randrange(8)])
        log.append(f"{original.name} byte {at} = {message[at]}")
    try:
        copy.message = MessageV0.from_bytes(bytes(message))
    except ValueError:
        whole = base64.b64decode(copy.reply["transaction"])
        copy.reply["transaction"] = base64.b64encode(whole[: -len(message)] + message).decode()
    else:
        copy.take_apart()
        copy.rebuilt()
    with suppress(ServiceError):
        assert deed(copy.verify().message) == deed(original.message), "it would sign something else"


def deed(message):
    """Its payer, and the program, the wallet's accounts and the data of its last call, less the price and deposit."""
    keys, call = message.account_keys, message.instructions[-1]
    own = [keys[call.accounts[at]] for at in ((0, 1, 4, 5, 7, 9) if len(call.data) > 8 else (0, 2, 4))]
    return keys[0], keys[call.program_id_index], own, call.data[:90], len(message.instructions)


def research(random, log):
    provider, search = random.choice(SETUPS)
    bench = Bench(DayBudget("20"), provider=provider, search=search)
    wire = bench.client._transport = Wire(bench._answer, log, once(random, 4))
    log.append(f"{provider} with {search}")
    outcome = bench.research(job(repairs=1))
    msgspec.json.encode(outcome)
    assert len(outcome.findings) + len(outcome.refusals) == 1
    for finding in outcome.findings:
        said = b" ".join(wire.bodies).decode(errors="replace")
        assert not wire.blank or f"{finding.estimate.probability.normalize():f}" in said, "invented a probability"
    assert not bench.budget.held
    assert all(0 <= paid <= 100 * reserved for reserved, paid, _ in bench.budget.settled), bench.budget.settled


def commands(random, log, share=0.25):
    """What an adapter lets through must not break sizing, the ledger or the screen either."""
    venue = random.choice(VENUES)
    rig = Rig(venue if venue in ALL_VENUES else "kalshi")
    market = rig.exchange.world.events(START)[0].contracts[0].market(venue)
    wire = Wire(rig.handle_async_request, log, always(random, share))
    fund = f'account = "{venue}"' if venue in ALL_VENUES and random.random() < 0.6 else f'venues = ["{venue}"]'
    lines = [f"scan --venue {venue}", f"market {market}", f"preview {market} --side no --contracts 9"]
    lines += [f"forecast {market} --probability 0.97 --fund f", "monitor", "monitor", "status", "close --fund f --yes"]
    with (
        tempfile.TemporaryDirectory() as folder,
        patch("oddsmith.sandbox.rehearsal.simulated_runtime", lambda *given: runtime_on(wire, rig, *given[:2])),
        redirect_stdout(io.StringIO()) as shown,
        redirect_stderr(io.StringIO()),
    ):
        Path(folder, "oddsmith.toml").write_text(
            f'[funds.f]\n{fund}\nplaybooks = ["manual"]\nfixed = {{ manual = {{ trust = 1, budget = 1 }} }}'
        )
        for line in lines:
            log.append(line)
            execute([*line.split(), "--sandbox", "--home", folder])
        assert execute(["verify", "--sandbox", "--home", folder]) == 0
    return shown.getvalue()


# Each with its number of cases in the test suite.
TARGETS = {
    **{f"{venue}-reads": (partial(replies, reading, venue), 40) for venue in VENUES},
    **{f"{venue}-account": (partial(replies, trading, venue), 25) for venue in ALL_VENUES},
    **({"frames": (frames, 100), "transactions": (transactions, 200)} if DATA.is_dir() else {}),
    "research": (research, 10),
    "commands": (commands, 1),
}
