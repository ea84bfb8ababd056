"""The world as the sockets of Kalshi, Polymarket and Polymarket US show it."""

import json
from collections import Counter
from collections.abc import Iterator
from uuid import UUID

from starlette.requests import Request

from oddsmith.clock import Clock
from oddsmith.config.settings import VenueFault
from oddsmith.domain.books import Side
from oddsmith.domain.money import ONE
from oddsmith.sandbox import kalshi_orders, polymarket, polymarket_us_orders
from oddsmith.sandbox.events import Contract
from oddsmith.sandbox.exchange import Exchange
from oddsmith.sandbox.polymarket_us import amount
from oddsmith.sandbox.replies import Json, stamp
from oddsmith.sandbox.sockets import Frame, Sides, SocketSession, differences, milliseconds, sides_of
from oddsmith.sandbox.world import World

_SIDS = {"orderbook_delta": 1, "trade": 2}
_BOOKS, _TRADES = _SIDS.values()


class KalshiSession(SocketSession):
    def __init__(self, exchange: Exchange, fault: VenueFault | None) -> None:
        super().__init__(exchange.world, exchange.clock, fault)
        self._exchange = exchange
        self._subscribed: dict[int, dict[str, Contract]] = {}  # by sid and ticker
        self._sent: dict[str, Sides] = {}
        self._seq = Counter[int]()
        self._no_side = Side.NO  # in whose prices NO levels are given

    def authenticate(self, request: Request) -> None:
        kalshi_orders.authenticate(self._exchange, request)

    def answer(self, text: str) -> Iterator[Frame]:
        command = json.loads(text)
        number, params = command["id"], command["params"]
        named = {each: self.world.contract(f"kalshi:{each}", self.clock.now()) for each in params["market_tickers"]}
        found = {ticker: contract for ticker, contract in named.items() if contract}
        if len(found) < len(named):
            yield {"type": "error", "id": number, "msg": {"code": 16, "msg": "Market not found"}}
        elif command["cmd"] == "subscribe":
            self._no_side = Side.YES if params.get("use_yes_price") else self._no_side
            for channel in params["channels"]:
                if (sid := _SIDS[channel]) not in self._subscribed:
                    self._subscribed[sid] = dict(found)
                    yield {"type": "subscribed", "id": number, "msg": {"channel": channel, "sid": sid}}
                    yield from self._snapshots(sid, found)
                else:
                    yield from self._update(number, sid, "add_markets", found)
        else:
            yield from self._update(number, params.get("sid") or params["sids"][0], params["action"], found)

    def changes(self) -> Iterator[Frame]:
        for ticker, contract in self._subscribed.get(_BOOKS, {}).items():
            before, self._sent[ticker] = self._sent[ticker], sides_of(*self._exchange.book(contract))
            for side, price, old, new in differences(before, self._sent[ticker]):
                change = {
                    "side": ("yes", "no")[side],
                    "price_dollars": f"{self._no_side.of(price) if side else price:.4f}",
                    "delta_fp": self.size(contract, new - old),
                    "ts_ms": milliseconds(self.clock.now()),
                }
                yield self._frame("orderbook_delta", _BOOKS, _about(ticker, contract) | change)
        for ticker, contract in self._subscribed.get(_TRADES, {}).items():
            for each in self.trades(contract, "kalshi"):
                trade = {
                    "trade_id": each.id,
                    "market_ticker": ticker,
                    "yes_price_dollars": f"{each.yes_price:.4f}",
                    "no_price_dollars": f"{ONE - each.yes_price:.4f}",
                    "count_fp": f"{each.contracts:.2f}",
                    **dict.fromkeys(("taker_side", "taker_outcome_side"), each.taker),
                    "taker_book_side": "bid" if each.taker is Side.YES else "ask",
                    "is_block_trade": False,
                    "ts": int(each.at.timestamp()),
                    "ts_ms": milliseconds(each.at),
                }
                yield self._frame("trade", _TRADES, trade)

    def _update(self, number: int, sid: int, action: str, found: dict[str, Contract]) -> Iterator[Frame]:
        before = self._subscribed[sid]
        if action == "get_snapshot":
            yield from self._snapshots(sid, found)
            return
        after = before | found if action == "add_markets" else {t: c for t, c in before.items() if t not in found}
        self._subscribed[sid] = after
        yield self._frame("ok", sid, {"market_tickers": list(after)}) | {"id": number}
        yield from self._snapshots(sid, {ticker: each for ticker, each in after.items() if ticker not in before})

    def _snapshots(self, sid: int, found: dict[str, Contract]) -> Iterator[Frame]:
        for ticker, contract in found.items() if sid == _BOOKS else ():
            bids, asks = self._sent[ticker] = sides_of(*self._exchange.book(contract))
            sides = {"yes_dollars_fp": bids, "no_dollars_fp": {self._no_side.of(p): n for p, n in asks.items()}}
            book = {
                name: [[f"{price:.4f}", self.size(contract, size)] for price, size in sorted(levels.items())]
                for name, levels in sides.items()
                if levels
            }
            yield self._frame("orderbook_snapshot", sid, _about(ticker, contract) | book)

    def _frame(self, kind: str, sid: int, message: Json) -> Json:
        self._seq[sid] += 1
        return {"type": kind, "sid": sid, "seq": self._seq[sid], "msg": message}


class PolymarketSession(SocketSession):
    def __init__(self, world: World, clock: Clock, fault: VenueFault | None) -> None:
        super().__init__(world, clock, fault)
        self._contract = polymarket.Polymarket(world, clock).of_token
        self._sent: dict[str, tuple[Contract, Sides]] = {}  # by token

    def answer(self, text: str) -> Iterator[Frame]:
        if text == "PING":
            yield "PONG"
            return
        request = json.loads(text)
        if request.get("operation") == "unsubscribe":
            self._sent = {token: each for token, each in self._sent.items() if token not in request["assets_ids"]}
        else:
            new = {token: self._contract(token) for token in request["assets_ids"] if token not in self._sent}
            yield [self._book(token, contract) for token, contract in new.items() if contract]

    def changes(self) -> Iterator[Frame]:
        for token, (contract, before) in self._sent.items():
            bids, asks = after = self._sides(contract)
            self._sent[token] = (contract, after)
            best = {"best_bid": str(max(bids, default=0)), "best_ask": str(min(asks, default=1))}
            same = {"asset_id": token, "hash": "0" * 40, **best}
            if changes := [
                same | {"side": ("BUY", "SELL")[side], "price": str(price), "size": self.size(contract, size)}
                for side, price, _, size in differences(before, after)
            ]:
                yield self._event("price_change", contract) | {"price_changes": changes}
            for each in self.trades(contract, "polymarket"):
                yield self._event("last_trade_price", contract) | {
                    "asset_id": token,
                    "price": str(each.yes_price),
                    "size": str(each.contracts),
                    "side": "BUY" if each.taker is Side.YES else "SELL",
                    "timestamp": str(milliseconds(each.at)),
                    "transaction_hash": polymarket.transaction_hash(each),
                }

    def _book(self, token: str, contract: Contract) -> Json:
        self._sent[token] = (contract, sides := self._sides(contract))
        bids, asks = (
            [{"price": str(price), "size": self.size(contract, size)} for price, size in reversed(side.items())]
            for side in sides
        )
        return self._event("book", contract) | {"asset_id": token, "hash": "0" * 40, "bids": bids, "asks": asks}

    def _sides(self, contract: Contract) -> Sides:
        return sides_of(*self.world.book(contract, "polymarket", self.clock.now()))

    def _event(self, kind: str, contract: Contract) -> Json:
        at = str(milliseconds(self.clock.now()))
        return {"event_type": kind, "market": polymarket.condition_id(contract), "timestamp": at}


class PolymarketUSSession(SocketSession):
    def __init__(self, exchange: Exchange, fault: VenueFault | None) -> None:
        super().__init__(exchange.world, exchange.clock, fault)
        self._exchange = exchange
        self._requests: dict[str, tuple[str, list[Contract]]] = {}
        self._sent: dict[tuple[str, str], Json] = {}  # by request and slug

    def authenticate(self, request: Request) -> None:
        polymarket_us_orders.authenticate(self._exchange, Request({**request.scope, "root_path": "/polymarket-us"}))

    def answer(self, text: str) -> Iterator[Frame]:
        command, now = json.loads(text), self.clock.now()
        if "unsubscribe" in command:
            self._requests.pop(command["unsubscribe"]["requestId"], None)
            return
        request, kind, slugs = (command["subscribe"][key] for key in ("requestId", "subscriptionType", "marketSlugs"))
        found = list(filter(None, (self.world.contract(f"polymarket-us:{slug}", now) for slug in slugs)))
        if len(found) < len(slugs):
            yield {"requestId": request, "subscriptionType": kind, "error": "market not found"}
        else:
            self._requests[request] = (kind, found)

    def changes(self) -> Iterator[Frame]:
        for request, (kind, contracts) in self._requests.items():
            for contract in contracts:
                news = self._trades(contract) if kind.endswith("_TRADE") else self._book(request, contract)
                yield from ({"requestId": request, "subscriptionType": kind} | each for each in news)

    def _book(self, request: str, contract: Contract) -> Iterator[Json]:
        bids, offers = (
            [{"px": amount(price), "qty": self.size(contract, size)} for price, size in side.items()]
            for side in sides_of(*self._exchange.book(contract))
        )
        state = "OPEN" if self.clock.now() < contract.event.closes_at else "CLOSED"
        book = {"marketSlug": contract.slug, "bids": bids, "offers": offers, "state": f"MARKET_STATE_{state}"}
        if self._sent.get((request, contract.slug)) != book:
            self._sent[request, contract.slug] = book
            yield {"marketData": book | {"transactTime": stamp(self.clock.now())}}

    def _trades(self, contract: Contract) -> Iterator[Json]:
        for each in self.trades(contract, "polymarket-us"):
            taker, maker = ("BUY", "SELL") if each.taker is Side.YES else ("SELL", "BUY")
            trade = {
                "marketSlug": contract.slug,
                "price": amount(each.yes_price),
                "quantity": amount(each.contracts),
                "tradeTime": stamp(each.at),
                "maker": {"side": f"ORDER_SIDE_{maker}"},
                "taker": {"side": f"ORDER_SIDE_{taker}"},
                "id": each.id,
                "state": "TRADE_STATE_NEW",
            }
            yield {"trade": trade}


def _about(ticker: str, contract: Contract) -> Json:
    return {"market_ticker": ticker, "market_id": str(UUID(int=contract.number))}
