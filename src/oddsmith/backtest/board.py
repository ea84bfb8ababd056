"""A quote file as venues: each market's latest quote, with the assumptions filled in, and nothing after it."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, reduce
from itertools import count
from math import isnan
from operator import or_
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from oddsmith.backtest.assumptions import OPEN, Assumptions, Quote, book_of, exact, market_of
from oddsmith.backtest.past import Past, PastVenues
from oddsmith.backtest.quote_file import QuoteFile
from oddsmith.decide.favourites import Column
from oddsmith.domain.markets import State, Status, venue_of
from oddsmith.venues.hub import Sight, Snapshot
from oddsmith.venues.protocol import VENUES, EventListing, Listing, tag_list

Rows = NDArray[np.intp]

_BLOCK = 12_000  # quotes: few enough for their columns to stay in the processor's cache
_SWEEPS = map(str, count())
_FIELDS = ("yes_bid", "yes_ask", "bid_size", "ask_size", "observed_at", "volume", "fee_rate", "closes_at")


@dataclass(frozen=True)
class Block:
    """A run of whole passes. A pass holds the last quote of each market since the pass before, in market order."""

    market: Rows
    at: Column  # of the row's pass
    table: Column  # a row for each of the fields

    def column(self, field: str) -> Column:
        found: Column = self.table[_FIELDS.index(field)]
        return found

    @cached_property
    def days(self) -> Column:
        """To each row's settlement."""
        return (self.column("closes_at") - self.at) / 86400

    @cached_property
    def edges(self) -> list[int]:
        return edges_of(self.at)

    @cached_property
    def times(self) -> list[float]:
        """Of each pass."""
        found: list[float] = self.at[self.edges[:-1]].tolist()
        return found


class _Shown(Struct):
    """One quote, in each shape that the engine reads."""

    at: float
    quote: Quote
    listing: Listing
    event: EventListing
    snapshot: Snapshot | None = None


def edges_of(*keys: NDArray[np.generic]) -> list[int]:
    """Where each run of equal keys starts, and where the last one ends."""
    changes = reduce(or_, (key[1:] != key[:-1] for key in keys))
    return [0, *(np.flatnonzero(changes) + 1).tolist(), len(keys[0])] if len(keys[0]) else [0]


class Board(PastVenues):
    def __init__(self, past: Past, file: QuoteFile, assumptions: Assumptions) -> None:
        super().__init__(past)
        self.file, self.assumed = file, {"pass_seconds", "mark_move"}
        self.places = {name: place for place, name in enumerate(file.names)}
        self.venue = np.array([VENUES.index(venue_of(name)) for name in file.names])
        self.event = np.unique(file.events, return_inverse=True)[1]
        self.exclusive = np.where(np.isnan(file.exclusive), assumptions.exclusive, file.exclusive) > 0
        if np.isnan(file.exclusive).any() and self.event.max() + 1 < len(self.event):
            self.assumed.add("exclusive")
        self.marked_at, self.left_out = -np.inf, Counter[str]()
        self._assumptions = assumptions
        self._rates = np.array([assumptions.rate_at(venue) for venue in VENUES])[self.venue]
        # Each market's last quote before the block, and then the block. Only `_latest` leads into it.
        self._table, self._latest = np.full((len(_FIELDS), len(file.names)), np.nan), np.arange(len(file.names))
        self._shown: dict[int, _Shown] = {}  # of the latest quotes, by place
        self._pays_at = self._paying_times()

    def blocks(self) -> Iterator[Block]:
        times, every, start = self.file.columns["observed_at"], self._assumptions.pass_seconds, 0
        size = max(_BLOCK, len(self.places))  # each block carries every market's last quote over
        while start < len(times):
            end = int(np.searchsorted(times, np.ceil(times[start : start + size][-1] / every) * every, "right"))
            passes = np.ceil(times[start:end] / every)
            keys = (passes - passes[0]).astype(np.int64) * len(self.places) + self.file.market[start:end]
            order = np.argsort(keys, kind="stable")
            keys = keys.take(order)
            lasts = order[np.append(keys[1:] != keys[:-1], True)]
            yield self._block(start + lasts, passes.take(lasts) * every)
            start = end

    def show(self, block: Block, start: int, end: int) -> None:
        """These rows are now in the past."""
        before = len(self._latest)
        self._latest[block.market[start:end]] = np.arange(before + start, before + end)  # the last of a repeat stays
        self._shown.clear()

    def bids(self, places: Rows, sides: Rows) -> Column:
        """The latest, or 0. Side 0 is YES and 1 is NO."""
        prices = self._table.take(sides * self._table.shape[1] + self._latest.take(places))
        found: Column = np.fmax(abs(sides - prices), 0)
        return found

    def bid(self, place: int, side: int) -> float:
        """One of `bids`, without the cost of making columns."""
        price: float = self._table.item(side, self._latest.item(place))
        return 0.0 if isnan(price) else abs(side - price)

    def pays_at(self, market: str) -> float:
        """When to look for its result; infinite if there is none."""
        return float(self._pays_at[self.places[market]])

    def list_only(self, places: list[int]) -> None:
        """The catalogs hold these markets and no others."""
        by_venue: dict[str, list[_Shown]] = {venue: [] for venue in self.past.catalogs.shown}
        for shown in map(self._shown_at, places):
            by_venue.setdefault(venue_of(shown.listing.market), []).append(shown)
        for venue, here in by_venue.items():
            events, listings = [each.event for each in here], [each.listing for each in here]
            self.past.catalogs.of(venue).show(next(_SWEEPS), self.past.clock.now(), events, listings)

    async def answer(self, sight: Sight, markets: list[str]) -> Mapping[str, Any]:
        if sight == "snapshots":
            return {market: each for market in markets if (each := self.fresh(market))}
        now, places = self.past.clock.now(), [self.places[market] for market in markets]
        if sight == "states":
            paid = self._pays_at[places] <= now.timestamp()
            states = dict.fromkeys(markets, OPEN)
            for index in np.flatnonzero(paid).tolist():
                states[markets[index]] = State(Status.SETTLED, exact(float(self.file.outcome[places[index]])))
            return states
        if sight == "books":  # for marks, a quote is fresh if it came since the last ones
            rows = zip(markets, self._table[:5, self._latest[places]].T.tolist(), strict=True)
            return {market: book_of(Quote(*row[:4]), now) for market, row in rows if row[4] > self.marked_at}
        return {}

    def is_fresh(self, market: str) -> bool:
        place, now = self.places[market], self.past.clock.now().timestamp()
        age = now - self._table.item(4, self._latest.item(place))
        return bool(age < self._assumptions.pass_seconds and now < self._pays_at.item(place))

    def fresh(self, market: str, since: datetime | None = None) -> Snapshot | None:
        if not self.is_fresh(market):
            return None
        shown = self._shown_at(self.places[market])
        if since and shown.at < since.timestamp():
            return None
        if shown.snapshot is None:
            book = book_of(shown.quote, datetime.fromtimestamp(shown.at, UTC))
            shown.snapshot = Snapshot(market_of(shown.listing, shown.event), book)
        return shown.snapshot

    def _shown_at(self, place: int) -> _Shown:
        if place not in self._shown:
            file, row = self.file, self._table[:, self._latest.item(place)].tolist()
            bid, ask, bid_size, ask_size, at, volume, rate, settles_at = row
            bid, ask = None if isnan(bid) else bid, None if isnan(ask) else ask
            name, event, question = file.names[place], file.events[place], file.questions[place]
            quote, category = Quote(bid, ask, bid_size, ask_size), file.categories[place]
            listing = Listing(name, event, question, True, *quote, volume, rate, settles_at, None, False, None, None)
            underlying = "crypto" if category.lower() == "crypto" else ""
            about = EventListing(event, question, category, tag_list(category), underlying, self.exclusive.item(place))
            self._shown[place] = _Shown(at, quote, listing, about)
        return self._shown[place]

    def _block(self, rows: Rows, at: Column) -> Block:
        file, assumptions, before = self.file, self._assumptions, len(self._latest)
        market, table = file.market.take(rows).astype(np.intp), np.empty((len(_FIELDS), before + len(rows)))
        table[:, :before] = self._table[:, self._latest]
        self._table, self._latest = table, np.arange(before)
        block = Block(market, at, table[:, before:])
        for field, column in zip(_FIELDS, block.table, strict=True):
            if field in file.columns:
                file.columns[field].take(rows, out=column, mode="clip")  # the default mode makes a copy
            else:
                column.fill(0 if field == "volume" else np.nan)

        def fill(field: str, assumption: str, value: float | Column) -> None:
            if (blank := np.isnan(column := block.column(field))).any():
                self.assumed.add(assumption)
                np.copyto(column, value, where=blank)

        bid, ask = block.column("yes_bid"), block.column("yes_ask")
        if "price" in file.columns and (bare := np.isnan(bid) & np.isnan(ask)).any():
            self.assumed.add("spread")
            price, half = file.column("price", rows)[bare], assumptions.spread / 2
            bid[bare] = np.floor(1000 * (price - half) + 1e-6) / 1000
            ask[bare] = np.ceil(1000 * (price + half) - 1e-6) / 1000
        for price in (bid, ask):
            price[(price <= 0) | (price >= 1)] = np.nan
        np.fmax(block.column("volume"), 0, out=block.column("volume"))
        fill("bid_size", "depth", assumptions.depth)
        fill("ask_size", "depth", assumptions.depth)
        fill("fee_rate", "fee_rate", self._rates.take(market))
        fill("closes_at", "horizon_days", at + 86400 * assumptions.horizon_days)
        return block

    def _paying_times(self) -> Column:
        file, known = self.file, ~np.isnan(self.file.outcome)
        times = np.where(known, file.resolved_at, np.inf)
        if np.isnan(times).any():
            self.assumed.add("settle_hours")
            last, closes = np.zeros(len(times)), np.full(len(times), np.nan)
            np.fmax.at(last, file.market, file.columns["observed_at"])
            np.fmax.at(closes, file.market, file.column("closes_at", np.arange(len(file.market))))
            # With no close, any moment within the file could be before the result was known.
            ends = np.where(np.isnan(closes), last.max(), np.fmax(closes, last))
            times = np.where(np.isnan(times), ends + 3600 * self._assumptions.settle_hours, times)
        return times
