"""Where the engine could act, worked out in columns. This decides nothing: it only spares the engine idle passes.

A playbook's function is given one pass at a time, as copies, so no later quote is within its reach.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from itertools import pairwise
from typing import Any

import numpy as np
from msgspec import Struct

from oddsmith.backtest.board import Block, Board, Rows, edges_of
from oddsmith.decide.favourites import Column, Quotes, is_favourite
from oddsmith.decide.rules import Limits
from oddsmith.domain.books import Side
from oddsmith.domain.forecasts import Forecast
from oddsmith.domain.money import ONE
from oddsmith.domain.positions import Position
from oddsmith.engine.code import costs, refit
from oddsmith.engine.execution import fresh_forecasts
from oddsmith.engine.functions import Function, PlaybookError, answer_of, probabilities
from oddsmith.engine.funds import Fund, distinct_playbooks
from oddsmith.engine.shortlist import revisits
from oddsmith.errors import InputError
from oddsmith.ledger.views import FUNDS, MARKETS
from oddsmith.venues.protocol import VENUES

MONITOR_SECONDS = 300

_NEARLY = 1e-9
_GAUGES = 4  # the cost of YES, minus its proceeds, its bid, and minus its ask


class Pass(Struct):
    at: float
    start: int  # its rows in the block
    end: int
    leads: list[int]  # markets for the catalogs
    live: list[int]  # markets whose forecasts or exits may act


class _Alarm(Struct):
    """The YES prices of one market past which something may act."""

    cost_under: float = 0.0  # an ask, with its fee
    net_over: float = 1.0  # a bid, less its fee
    low: float = 0.0  # a bid
    high: float = 1.0  # an ask
    until: float = 0.0

    @property
    def bounds(self) -> tuple[float, ...]:
        return self.cost_under + _NEARLY, _NEARLY - self.net_over, self.low + _NEARLY, _NEARLY - self.high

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
        self.baskets = board.exclusive.any() and any(each.spec.method == "baskets" for each in playbooks)
        self._names = np.array(board.file.names)
        self._events = dict(zip(board.file.events, board.event.tolist(), strict=True))
        self._quiet = {each.name: np.zeros(len(self._events)) for each in self.code}  # by event: until when
        self._gammas = [self._past.settings.curve.prior_gamma] * len(VENUES)
        # Each market's alarm, as a bound for each gauge to fall under, and when it may ring.
        self._bounds, self._spans = np.full((count, _GAUGES), -np.inf), dict[int, tuple[float, float]]()
        self._alert_until = 0.0

    def passes(self, block: Block) -> Iterator[Pass]:
        """Each is worked out only when it is asked for, after what the one before it did."""
        bid, ask = block.column("yes_bid"), block.column("yes_ask")
        yes, no = costs(bid, ask, block.column("fee_rate"))
        net, days = 1 - no, block.days
        gauges = np.stack((yes, -net, bid, -ask), axis=1)
        rows = self._scanned(bid, ask, 24 * days)
        columns: tuple[Any, ...] = (block.market, block.at, yes, net, bid, ask, days, block.column("volume"))
        listed, times, over, under, *told = columns if len(rows) == len(bid) else (each.take(rows) for each in columns)
        shown, edges, venues = np.stack(told), block.edges, self._board.venue.take(listed)
        runs = edges_of(times, venues) if self.code else []
        firsts = np.searchsorted(runs, np.searchsorted(rows, edges)).tolist()
        for at, (start, end), some in zip(block.times, pairwise(edges), pairwise(firsts), strict=True):
            leads = self._basket_legs(block.market[start:end], net[start:end]) if self.baskets else []
            for run in range(*some):
                here, gamma = slice(runs[run], runs[run + 1]), self._gammas[venues.item(runs[run])]
                leads += self._leads(at, gamma, listed[here], shown[:, here], over[here], under[here])
            live = self._live(at, block.market[start:end], gauges[start:end]) if at <= self._alert_until else []
            yield Pass(at, start, end, leads, live)

    def favourites(self, block: Block, now: Pass) -> list[int]:
        """The markets of this pass that the curve may take a sample from."""
        here, curve = slice(now.start, now.end), self._past.settings.curve
        bid, ask, days = block.column("yes_bid")[here], block.column("yes_ask")[here], block.days[here]
        found: list[int] = block.market[here][is_favourite(bid, ask, days, curve)].tolist()
        return found

    def refit(self) -> None:
        if self.code:
            self._gammas = [refit(self._past, venue) for venue in VENUES]

    def requiet(self, markets: Iterable[str]) -> None:
        """`markets` are all that the engine follows of some events."""
        records = self._past.views.some(MARKETS, markets).values()
        for playbook in self.code:
            quiet = self._quiet[playbook.name]
            for each in records:
                quiet[self._events[each.followed.event]] = 0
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
            self._bounds[place], self._spans[place] = alarm.bounds, (now.timestamp() + MONITOR_SECONDS, alarm.until)
            self._alert_until = max(self._alert_until, alarm.until)

    def _scanned(self, bid: Column, ask: Column, hours: Column) -> Rows:
        """The rows that the scanner may pass."""
        scan, passing = self._past.settings.scan, np.full(len(bid), bool(self.code))
        tests = {
            "have no two-sided book" + " at assume.spread" * ("spread" in self._board.assumed): bid < ask,
            "are wider than scan.max_spread": ask - bid <= scan.max_spread + _NEARLY,
            "settle sooner than scan.window_hours": hours >= scan.window_hours[0] - _NEARLY,
            "settle later than scan.window_hours": hours <= scan.window_hours[-1] + _NEARLY,
        }
        for why, passed in tests.items():
            self._board.left_out[f"quotes that {why} (for code playbooks)"] += int(np.count_nonzero(passing & ~passed))
            passing &= passed
        return np.flatnonzero(passing)

    def _live(self, at: float, market: Rows, gauges: Column) -> list[int]:
        passed, found = (gauges < self._bounds.take(market, axis=0)).ravel().nonzero()[0], []
        for place in dict.fromkeys(market[passed // _GAUGES].tolist()) if len(passed) else ():
            since, until = self._spans[place]
            if until < at:
                self._bounds[place] = -np.inf
            elif since <= at:
                found.append(place)
        return found

    def _leads(self, at: float, gamma: float, market: Rows, shown: Column, yes: Column, net: Column) -> list[int]:
        found: list[int] = []
        for playbook in self.code:
            quotes = Quotes.of(self._names.take(market), shown.copy(), gamma, self._past.settings.curve)
            try:
                chance = answer_of(playbook, self._functions, quotes)
                if len(rows := ((chance > yes) | (chance < net)).nonzero()[0]):
                    probabilities(chance.take(rows))  # whatever is not one looks like an edge
                    cheap = market.take(rows)
                    found += cheap[self._quiet[playbook.name].take(self._board.event.take(cheap)) <= at].tolist()
            except PlaybookError as error:
                when = f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M} UTC"
                raise InputError(f"the playbook {playbook.name} failed at {when}: {error}") from error
        return found

    def _basket_legs(self, market: Rows, net: Column) -> list[int]:
        legs = self._board.exclusive[market] & (net > 0)
        events, which = np.unique(self._board.event[market[legs]], return_inverse=True)
        paying = events[np.bincount(which, net[legs], len(events)) > 1 - _NEARLY]
        found: list[int] = market[np.isin(self._board.event[market], paying)].tolist() if len(paying) else []
        return found
