"""Kalshi's socket: a snapshot of each book, then deltas, numbered across all of a subscription's markets."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import count
from typing import Literal

from msgspec import Raw, Struct
from msgspec.json import Decoder

from oddsmith.domain.books import Book, Level
from oddsmith.domain.money import ONE, ZERO
from oddsmith.errors import excerpt
from oddsmith.venues import rows
from oddsmith.venues.kalshi import convert, wire
from oddsmith.venues.replica import Replica, put

_EPOCH = datetime.fromtimestamp(0, UTC)
_UNKNOWN_SUBSCRIPTION = 7


class _Frame(Struct):
    type: str
    id: int | None = None  # of the command that it answers
    sid: int | None = None
    seq: int | None = None
    msg: Raw = Raw(b"{}")


class _About(Struct):
    market_ticker: str


class _Snapshot(Struct):
    yes_dollars_fp: list[Level] = []
    no_dollars_fp: list[Level] = []


class _Delta(Struct):
    side: Literal["yes", "no"]
    price_dollars: Decimal
    delta_fp: Decimal


class _Trade(wire.TradeBase):
    ts_ms: int


class _Subscribed(Struct):
    channel: str
    sid: int


class _Error(Struct):
    code: int = 0
    msg: str = ""


_FRAME, _ABOUT, _DELTA = Decoder(_Frame), Decoder(_About), Decoder(_Delta)


@dataclass
class _Channel:
    name: str
    sid: int | None = None
    seq: int = 0
    asked: dict[str, str] = field(default_factory=dict)  # tickers, by market


class KalshiReplica(Replica):
    def __init__(self) -> None:
        super().__init__()
        self._books, self._trades = _Channel("orderbook_delta"), _Channel("trade")
        self._ids = count(1)
        self._pending: dict[int, tuple[_Channel, list[str]]] = {}  # by command: the markets that it adds

    def _commands(self, wanting: list[str], now: datetime) -> Iterator[object]:
        if tickers := [self._books.asked[market] for market in wanting if market in self._books.asked]:
            yield from self._update(self._books, "get_snapshot", tickers)
        for channel in (self._books, self._trades):
            yield from self._add(channel, now)
            if channel.sid is not None and (gone := sorted(channel.asked.keys() - self._names.keys())):
                yield from self._update(channel, "delete_markets", list(map(channel.asked.pop, gone)))

    def _add(self, channel: _Channel, now: datetime) -> Iterator[object]:
        for markets in self._batches(self._names.keys() - channel.asked.keys(), now):
            if channel.sid is None and any(each is channel for each, _ in self._pending.values()):
                return  # the rest need the id that the first reply brings
            channel.asked |= {market: self._names[market] for market in markets}
            tickers, number = [self._names[market] for market in markets], next(self._ids)
            self._pending[number] = (channel, markets)
            if channel.sid is None:
                pricing = {"use_yes_price": True} if channel is self._books else {}
                params = {"channels": [channel.name], "market_tickers": tickers, **pricing}
                yield {"id": number, "cmd": "subscribe", "params": params}
            else:
                yield from self._update(channel, "add_markets", tickers, number)

    def _update(self, channel: _Channel, action: str, tickers: list[str], number: int = 0) -> Iterator[object]:
        if channel.sid is not None:
            params = {"sids": [channel.sid], "action": action, "market_tickers": tickers}
            yield {"id": number or next(self._ids), "cmd": "update_subscription", "params": params}

    def _take(self, frame: bytes, now: datetime) -> None:
        row = _FRAME.decode(frame)
        if row.seq is not None:
            self._count(row.sid, row.seq)
        match row.type:
            case "orderbook_delta":
                self._apply(_ticker(row.msg), lambda market: self._delta(market, row.msg, now))
            case "orderbook_snapshot":
                self._apply(_ticker(row.msg), lambda market: self._replace(market, _book(row.msg, now)))
            case "trade":
                self._apply(_ticker(row.msg), lambda market: self._trade(market, row.msg))
            case "subscribed" | "ok":
                self._accepted(row, now)
            case "error":
                self._failed(row, now)
            case "unsubscribed":
                self.ended = "the venue ended a subscription"

    def _count(self, sid: int | None, seq: int) -> None:
        """Replies to commands use up numbers too."""
        for channel in (self._books, self._trades):
            if channel.sid == sid:
                if seq != channel.seq + 1:
                    self.lose(self.kept, f"frame {seq} came after {channel.seq}")
                    self._wanting.update(self._books.asked)  # the lost frame may have been a snapshot
                channel.seq = seq

    def _delta(self, market: str, message: Raw, now: datetime) -> None:
        if kept := self.kept.get(market):
            row = _DELTA.decode(message)
            levels = kept.bids if row.side == "yes" else kept.asks
            put(levels, row.price_dollars, levels.get(row.price_dollars, ZERO) + row.delta_fp)
            self._heard(market, now)

    def _trade(self, market: str, message: Raw) -> None:
        row = rows.decode_row(message, _Trade)
        if found := convert.print_of(row, _EPOCH + timedelta(milliseconds=row.ts_ms)):
            self._traded(market, found)

    def _accepted(self, row: _Frame, now: datetime) -> None:
        if row.type == "subscribed":
            reply = rows.decode_row(row.msg, _Subscribed)
            for each in (self._books, self._trades):
                if each.name == reply.channel:
                    each.sid, each.seq = reply.sid, 0
        channel, markets = self._pending.pop(row.id or 0, (None, []))
        if channel is self._trades:
            self._listening |= dict.fromkeys(markets, now)

    def _failed(self, row: _Frame, now: datetime) -> None:
        error = rows.decode_row(row.msg, _Error)
        if not row.id or error.code == _UNKNOWN_SUBSCRIPTION:  # such as after an overflow of the venue's buffer
            self.ended = error.msg or "the venue reported an error"
        elif row.id in self._pending:
            channel, markets = self._pending.pop(row.id)
            channel.asked = {market: ticker for market, ticker in channel.asked.items() if market not in markets}
            self._refused(markets, error.msg, now)
        else:
            self.trouble = excerpt(error.msg)


def _ticker(message: Raw) -> str:
    return _ABOUT.decode(message).market_ticker


def _book(message: Raw, now: datetime) -> Book:
    """NO levels come in YES prices, as they were asked for. A side that is empty is left out."""
    sides = {key for key in rows.decode_row(message, dict[str, Raw]) if key.startswith(("yes", "no"))}
    if sides and sides.isdisjoint(_Snapshot.__struct_fields__):
        raise ValueError(f"its book has changed shape: it holds {', '.join(sorted(sides))}")
    row = rows.decode_row(message, _Snapshot)
    no = (Level(ONE - level.price, level.contracts) for level in row.no_dollars_fp)
    return Book.from_bids(yes=row.yes_dollars_fp, no=no, seen_at=now)
