"""A quote file as venues: each market's latest quote, with the assumptions filled in, and nothing after it."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddsmith.backtest.assumptions import OPEN, Assumptions, Quote, book_of, exact, market_of
from oddsmith.backtest.past import Past, PastVenues
from oddsmith.backtest.quote_file import Codes, QuoteFile
from oddsmith.decide.favourites import Column
from oddsmith.domain.markets import State, Status, venue_of
from oddsmith.venues.hub import Sight, Snapshot
from oddsmith.venues.protocol import VENUES, EventListing, Listing, tag_list

Rows = NDArray[np.intp]

_BLOCK = 50_000  # quotes
_FIELDS = ("yes_bid", "yes_ask", "bid_size", "ask_size", "observed_at", "volume", "fee_rate", "settles_at")


@dataclass(frozen=True)
class Block:
    """A run of whole passes. A pass holds the last quote of each market since the pass before, in market order."""

    market: Codes
    at: Column  # of the row's pass
    table: Column  # a row for each of the fields

    def column(self, field: str) -> Column:
        found: Column = self.table[_FIELDS.index(field)]
        return found

    @cached_property
    def edges(self) -> list[int]:
        return edges_of(self.at)


def edges_of(*keys: NDArray[np.generic]) -> list[int]:
    """Where each run of equal keys starts, and where the last one ends."""
    changes = np.logical_or.reduce([key[1:] != key[:-1] for key in keys])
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
        self._latest = np.full((len(file.names), len(_FIELDS)), np.nan)
        self._lasts = np.zeros(len(file.names), dtype=np.intp)  # scratch
        self._pays_at = self._paying_times()

    def blocks(self) -> Iterator[Block]:
        times, every, start = self.file.columns["observed_at"], self._assumptions.pass_seconds, 0
        while start < len(times):
            end = int(np.searchsorted(times, np.ceil(times[start : start + _BLOCK][-1] / every) * every, "right"))
            passes = np.ceil(times[start:end] / every).astype(np.int64)
            keys = (passes - passes[0]) * len(self.places) + self.file.market[start:end]
            order = np.argsort(keys, kind="stable")
            lasts = order[np.diff(keys[order], append=-1) != 0]
            yield self._block(start + lasts, passes[lasts] * float(every))
            start = end

    def show(self, block: Block, start: int, end: int) -> None:
        """These rows are now in the past."""
        market, rows = block.market[start:end], np.arange(start, end)
        self._lasts[market] = 0
        np.maximum.at(self._lasts, market, rows)
        rows = rows[self._lasts[market] == rows]
        self._latest[block.market[rows]] = block.table[:, rows].T

    def bids(self, sides: Rows) -> Column:
        """The latest, or 0. A market's YES is at twice its place, and its NO is the next."""
        price = self._latest[sides >> 1, sides & 1]
        return np.asarray(np.fmax(np.where(sides & 1, 1 - price, price), 0))

    def pays_at(self, market: str) -> float:
        """When to look for its result; infinite if there is none."""
        return float(self._pays_at[self.places[market]])

    def list_only(self, places: list[int]) -> None:
        """The catalogs hold these markets and no others."""
        listed = [self._listed(place) for place in places]
        for venue in {*self.past.catalogs.shown, *(VENUES[self.venue[place]] for place in places)}:
            here = [pair for pair in listed if venue_of(pair[0].market) == venue]
            events, now = {event.event: event for _, event in here}, self.past.clock.now()
            self.past.catalogs.of(venue).show(f"{id(self)} {now}", now, events.values(), (each for each, _ in here))

    async def answer(self, sight: Sight, markets: list[str]) -> Mapping[str, Any]:
        now, places = self.past.clock.now(), [self.places[market] for market in markets]
        if sight == "states":
            paid = self._pays_at[places] <= now.timestamp()
            states = dict.fromkeys(markets, OPEN)
            for index in np.flatnonzero(paid).tolist():
                states[markets[index]] = State(Status.SETTLED, exact(float(self.file.outcome[places[index]])))
            return states
        if sight == "books":  # for marks, a quote is fresh if it came since the last ones
            rows = zip(markets, self._latest[places, :5].tolist(), strict=True)
            return {market: book_of(Quote(*row[:4]), now) for market, row in rows if row[4] > self.marked_at}
        if sight == "snapshots":
            return {market: each for market in markets if (each := self.fresh(market))}
        return {}

    def is_fresh(self, market: str) -> bool:
        place, now = self.places[market], self.past.clock.now().timestamp()
        return bool(now - self._latest[place, 4] < self._assumptions.pass_seconds and now < self._pays_at[place])

    def fresh(self, market: str, since: datetime | None = None) -> Snapshot | None:
        row = self._latest[place := self.places[market]].tolist()
        if not self.is_fresh(market) or (since and row[4] < since.timestamp()):
            return None
        book = book_of(Quote(*row[:4]), datetime.fromtimestamp(row[4], UTC))
        return Snapshot(market_of(*self._listed(place)), book)

    def _listed(self, place: int) -> tuple[Listing, EventListing]:
        file, row = self.file, [None if each != each else each for each in self._latest[place].tolist()]
        (bid, ask, bid_size, ask_size, _, volume, rate, settles_at), category = row, file.categories[place]
        name, event, question = file.names[place], file.events[place], file.questions[place]
        underlying = "crypto" if category.lower() == "crypto" else ""
        return (
            Listing(
                name,
                event,
                question,
                True,
                bid,
                ask,
                bid_size,
                ask_size,
                volume or 0.0,
                rate,
                settles_at,
                None,
                False,
                None,
                None,
            ),
            EventListing(event, question, category, tag_list(category), underlying, bool(self.exclusive[place])),
        )

    def _block(self, rows: Rows, at: Column) -> Block:
        file, assumptions, market = self.file, self._assumptions, self.file.market[rows]

        def filled(name: str, assumption: str, value: float | Column) -> Column:
            column = file.column(name, rows)
            if (blank := np.isnan(column)).any():
                self.assumed.add(assumption)
            return np.where(blank, value, column)

        bid, ask = file.column("yes_bid", rows), file.column("yes_ask", rows)
        if (bare := np.isnan(bid) & np.isnan(ask)).any() and "price" in file.columns:
            self.assumed.add("spread")
            price, half = file.column("price", rows), assumptions.spread / 2
            bid = np.where(bare, np.floor(1000 * (price - half) + 1e-6) / 1000, bid)
            ask = np.where(bare, np.ceil(1000 * (price + half) - 1e-6) / 1000, ask)
        columns = {
            "yes_bid": np.where((bid > 0) & (bid < 1), bid, np.nan),
            "yes_ask": np.where((ask > 0) & (ask < 1), ask, np.nan),
            "bid_size": filled("bid_size", "depth", assumptions.depth),
            "ask_size": filled("ask_size", "depth", assumptions.depth),
            "observed_at": file.column("observed_at", rows),
            "volume": np.nan_to_num(file.column("volume", rows)),
            "fee_rate": filled("fee_rate", "fee_rate", self._rates[market]),
            "settles_at": filled("closes_at", "horizon_days", at + 86400 * assumptions.horizon_days),
        }
        return Block(market, at, np.stack([columns[name] for name in _FIELDS]))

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
