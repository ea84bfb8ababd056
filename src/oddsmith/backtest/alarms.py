"""Where the engine could act, worked out in columns. This decides nothing: it only spares the engine idle passes.

A playbook's function is given one pass at a time, as copies, so no later quote is within its reach.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oddsmith.backtest.board import Block, Board, edges_of
from oddsmith.config.playbooks import Playbook
from oddsmith.decide.favourites import Column, Quotes
from oddsmith.decide.rules import Limits
from oddsmith.domain.books import Side
from oddsmith.domain.forecasts import Forecast
from oddsmith.domain.money import ONE
from oddsmith.domain.positions import Position
from oddsmith.engine.code import Function, PlaybookError, costs, forecast_by, refit
from oddsmith.engine.execution import fresh_forecasts
from oddsmith.engine.funds import Fund, distinct_playbooks
from oddsmith.engine.shortlist import revisits
from oddsmith.errors import InputError
from oddsmith.ledger.views import FUNDS, MARKETS
from oddsmith.venues.protocol import VENUES

MONITOR_SECONDS = 300

_NEARLY = 1e-9


class Pass(NamedTuple):
    at: float
    start: int  # its rows in the block
    end: int
    leads: list[int]  # markets for the catalogs
    live: list[int]  # markets whose forecasts or exits may act


@dataclass
class _Alarm:
    """The YES prices of one market past which something may act."""

    cost_under: float = 0.0  # an ask, with its fee
    net_over: float = 1.0  # a bid, less its fee
    low: float = 0.0  # a bid
    high: float = 1.0  # an ask
    until: float = 0.0

    def for_forecast(self, forecast: Forecast, held: Position | None, limits: Limits) -> None:
        chance = float(forecast.estimate.probability)
        kept = held.side if held and held.to_settlement else None  # then nothing sells it or buys against it
        self.until = max(self.until, forecast.at.timestamp() + 60 * limits.fresh_minutes)
        self.cost_under = self.cost_under if kept is Side.NO else max(self.cost_under, chance)
        self.net_over = self.net_over if kept is Side.YES else min(self.net_over, chance)
        if forecast.touch and (lean := forecast.lean):
            self._at(lean, lean.of(forecast.touch.mid) - limits.adverse_move, falling=True)

    def for_exits(self, held: Position) -> None:
        self.until = np.inf
        self._at(held.side, ONE if held.is_over_ceiling else held.stop, falling=True)
        self._at(held.side, held.take_profit, falling=False)

    def _at(self, side: Side, price: Decimal | None, *, falling: bool) -> None:
        if price is not None and falling == (side is Side.YES):
            self.low = max(self.low, float(side.of(price)))
        elif price is not None:
            self.high = min(self.high, float(side.of(price)))


class Alarms:
    def __init__(self, board: Board, funds: Sequence[Fund], functions: dict[str, Function]) -> None:
        self._board, self._past, self._funds, self._functions = board, board.past, funds, functions
        playbooks, count = distinct_playbooks(funds), len(board.places)
        self.code = [each for each in playbooks if each.spec.method == "code"]
        self._baskets = board.exclusive.any() and any(each.spec.method == "baskets" for each in playbooks)
        self._names = np.array(board.file.names)
        self._events = dict(zip(board.file.events, board.event.tolist(), strict=True))
        self._quiet = {each.name: np.zeros(len(self._events)) for each in self.code}  # by event: until when
        self._gammas = [self._past.settings.curve.prior_gamma] * len(VENUES)
        # Each market's alarm, and when it may next ring.
        self._cost_under, self._net_over, self._low, self._high = (np.full(count, np.nan) for _ in range(4))
        self._from, self._until = np.zeros(count), np.zeros(count)
        self._alert_until = 0.0

    def passes(self, block: Block) -> Iterator[Pass]:
        """Each is worked out only when it is asked for, after what the one before it did."""
        bid, ask = block.column("yes_bid"), block.column("yes_ask")
        yes, no = costs(bid, ask, block.column("fee_rate"))
        net, days = 1 - no, (block.column("settles_at") - block.at) / 86400
        rows = self._scanned(bid, ask, 24 * days)
        listed, shown = block.market[rows], [each[rows] for each in (bid, ask, days, block.column("volume"), yes, net)]
        edges = block.edges
        venue = self._board.venue[listed]
        runs, cuts = edges_of(block.at[rows], venue) if self.code else [], np.searchsorted(rows, edges).tolist()
        firsts = np.searchsorted(runs, cuts).tolist()
        for (start, end), (first, last) in zip(pairwise(edges), pairwise(firsts), strict=True):
            at, market, here = float(block.at[start]), block.market[start:end], slice(start, end)
            leads = self._basket_legs(market, net[here]) if self._baskets else []
            for run in range(first, last):
                there = slice(runs[run], runs[run + 1])
                leads += self._leads(at, int(venue[runs[run]]), listed[there], *(each[there] for each in shown))
            live = self._live(at, market, bid[here], ask[here], yes[here], net[here]) if at <= self._alert_until else []
            yield Pass(at, start, end, leads, live)

    def refit(self) -> None:
        if self.code:
            self._gammas = [refit(self._past, venue) for venue in VENUES]

    def requiet(self, markets: Iterable[str]) -> None:
        """`markets` are all that the engine follows of some events."""
        records = self._past.views.some(MARKETS, markets).values()
        for playbook in self.code:
            quiet = self._quiet[playbook.name]
            quiet[[self._events[each.followed.event] for each in records]] = 0
            for event, until in revisits(playbook, self._funds, records).items():
                quiet[self._events[event]] = until.timestamp()

    def rearm(self, markets: Iterable[str]) -> None:
        """After the engine has looked at these markets."""
        views, now = self._past.views, self._past.clock.now()
        for market, record in views.some(MARKETS, markets).items():
            alarm, place = _Alarm(), self._board.places[market]
            for fund in self._funds:
                held = views.get(FUNDS, fund.id).portfolio.positions.get(market)
                for forecast in fresh_forecasts(record, fund, now):
                    alarm.for_forecast(forecast, held, fund.settings.limits)
                if held and held.is_watched:
                    alarm.for_exits(held)
            self._cost_under[place], self._net_over[place] = alarm.cost_under, alarm.net_over
            self._low[place], self._high[place] = alarm.low, alarm.high
            self._from[place], self._until[place] = now.timestamp() + MONITOR_SECONDS, alarm.until
            self._alert_until = max(self._alert_until, alarm.until)

    def _scanned(self, bid: Column, ask: Column, hours: Column) -> NDArray[np.intp]:
        """The rows that the scanner may pass."""
        scan, passing = self._past.settings.scan, np.full(len(bid), bool(self.code))
        tests = {
            "have no two-sided book" + " at assume.spread" * ("spread" in self._board.assumed): bid < ask,
            "are wider than scan.max_spread": ask - bid <= scan.max_spread + _NEARLY,
            "settle sooner than scan.window_hours": hours >= scan.window_hours[0] - _NEARLY,
            "settle later than scan.window_hours": hours <= scan.window_hours[-1] + _NEARLY,
        }
        for why, passed in tests.items():
            self._board.left_out[f"quotes that {why} (for code playbooks)"] += int((passing & ~passed).sum())
            passing &= passed
        return np.flatnonzero(passing)

    def _live(
        self, at: float, market: NDArray[np.int32], bid: Column, ask: Column, yes: Column, net: Column
    ) -> list[int]:
        armed = np.flatnonzero((self._until[market] >= at) & (self._from[market] <= at))
        if not len(armed):
            return []
        market = market[armed]
        edge = (yes[armed] < self._cost_under[market] + _NEARLY) | (net[armed] > self._net_over[market] - _NEARLY)
        moved = (bid[armed] <= self._low[market] + _NEARLY) | (ask[armed] >= self._high[market] - _NEARLY)
        found: list[int] = market[edge | moved].tolist()
        return found

    def _leads(self, at: float, venue: int, market: NDArray[np.int32], *columns: Column) -> list[int]:
        bid, ask, days, volume, yes, net = columns
        found: list[int] = []
        for playbook in self.code:
            copies = (bid.copy(), ask.copy(), days.copy(), volume.copy())
            quotes = Quotes(self._names[market], *copies, self._gammas[venue], self._past.settings.curve)
            chance = self._forecast(playbook, quotes, at)
            if len(cheap := market[(chance > yes) | (chance < net)]):
                found += cheap[self._quiet[playbook.name][self._board.event[cheap]] <= at].tolist()
        return found

    def _forecast(self, playbook: Playbook, quotes: Quotes, at: float) -> Column:
        try:
            return forecast_by(playbook, self._functions, quotes)
        except PlaybookError as error:
            when = f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M} UTC"
            raise InputError(f"the playbook {playbook.name} failed at {when}: {error}") from error

    def _basket_legs(self, market: NDArray[np.int32], net: Column) -> list[int]:
        legs = self._board.exclusive[market] & (net > 0)
        events, which = np.unique(self._board.event[market[legs]], return_inverse=True)
        paying = events[np.bincount(which, net[legs], len(events)) > 1 - _NEARLY]
        found: list[int] = market[np.isin(self._board.event[market], paying)].tolist() if len(paying) else []
        return found
