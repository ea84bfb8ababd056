"""Polymarket's socket: whole books, then new totals for single levels, with no numbers on the frames.

Each change repeats the best bid and ask, which shows a lost frame that touched either. Its hash also covers fields that
the socket never sends, and is not checked.
"""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Literal

from msgspec import Raw, Struct
from msgspec.json import Decoder

from oddsmith.domain.books import Print, Side
from oddsmith.domain.money import ONE, ZERO
from oddsmith.venues import rows
from oddsmith.venues.polymarket import convert, wire
from oddsmith.venues.polymarket.reader import PolymarketReader
from oddsmith.venues.replica import Replica, put

_EPOCH = datetime.fromtimestamp(0, UTC)


class _Event(Struct):
    event_type: str
    asset_id: str = ""
    price_changes: list[Raw] = []


class _About(Struct):
    asset_id: str


class _Change(Struct):
    side: Literal["BUY", "SELL"]
    price: Decimal
    size: Decimal
    best_bid: str | None = None
    best_ask: str | None = None


class _Trade(Struct):
    side: str
    price: Decimal
    size: Decimal
    timestamp: int
    transaction_hash: str | None = None


_EVENTS, _EVENT, _ABOUT, _CHANGE = Decoder(list[Raw]), Decoder(_Event), Decoder(_About), Decoder(_Change)


class Tokens(PolymarketReader):
    async def of(self, markets: Sequence[str]) -> dict[str, str]:
        """The socket knows a market by its first outcome's token. One that has none is left out."""
        return {market: token for market, token in (await self.tokens(markets)).items() if isinstance(token, str)}


class PolymarketReplica(Replica):
    """Its trades are news, but never a whole list: nothing shows a lost one, and REST dates them otherwise."""

    heartbeat = "PING"

    def __init__(self) -> None:
        super().__init__()
        self._asked: set[str] | None = None  # tokens; the first request has a form of its own

    def _commands(self, wanting: list[str], now: datetime) -> Iterator[object]:
        tokens = set(self._markets)
        if self._asked is None:
            yield {"assets_ids": sorted(tokens), "type": "market"}
        else:  # only subscribing again brings a whole book
            again = {self._names[market] for market in wanting} & self._asked
            for operation, some in (("unsubscribe", self._asked - tokens), ("subscribe", tokens - self._asked)):
                if some | again:
                    yield {"operation": operation, "assets_ids": sorted(some | again)}
        self._asked = tokens

    def _take(self, frame: bytes, now: datetime) -> None:
        if frame.startswith(b"["):
            for event in _EVENTS.decode(frame):
                self._event(event, now)
        elif frame.strip() not in (b"PONG", b""):
            self._event(Raw(frame), now)

    def _event(self, raw: Raw, now: datetime) -> None:
        event = _EVENT.decode(raw)
        match event.event_type:
            case "price_change":
                changes: dict[str, list[Raw]] = {}
                for each in event.price_changes:
                    changes.setdefault(_ABOUT.decode(each).asset_id, []).append(each)
                if not changes:
                    raise ValueError("a price change lists no changes")
                for token, some in changes.items():
                    self._apply(token, partial(self._change, some, now))
            case "book":
                self._apply(event.asset_id, partial(self._book, raw, now))
            case "last_trade_price":
                self._apply(event.asset_id, partial(self._trade, raw))

    def _book(self, raw: Raw, now: datetime, market: str) -> None:
        self._replace(market, convert.book(rows.decode_row(raw, wire.Book), now))

    def _change(self, raws: list[Raw], now: datetime, market: str) -> None:
        if kept := self.kept.get(market):
            for row in (changes := list(map(_CHANGE.decode, raws))):
                put(kept.bids if row.side == "BUY" else kept.asks, row.price, row.size)
            _require_best(changes[-1].best_bid, max(kept.bids, default=None))
            _require_best(changes[-1].best_ask, min(kept.asks, default=None))
            self._heard(market, now)

    def _trade(self, raw: Raw, market: str) -> None:
        row = rows.decode_row(raw, _Trade)
        name = row.transaction_hash or f"{row.timestamp} {row.side} {row.size} {row.price}"
        at, taker = _EPOCH + timedelta(milliseconds=row.timestamp), {"BUY": Side.YES, "SELL": Side.NO}.get(row.side)
        self._traded(market, Print(name, at, row.price, row.size, taker))


def _require_best(said: str | None, ours: Decimal | None) -> None:
    """An empty side is given as 0 or 1."""
    if said and Decimal(said) not in ((ZERO, ONE) if ours is None else (ours,)):
        raise ValueError(f"the venue's best price is {said}, and ours is {ours}")
