"""Replaying a quote file: the steps of a monitor pass, taken whenever something could come of them."""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime
from itertools import pairwise

import numpy as np

from oddsmith.backtest.alarms import MONITOR_SECONDS, Alarms, Pass
from oddsmith.backtest.assumptions import Assumptions
from oddsmith.backtest.board import Block, Board
from oddsmith.backtest.drift import Drift
from oddsmith.backtest.submissions import Submissions
from oddsmith.engine.funds import open_funds
from oddsmith.engine.steps import Steps
from oddsmith.ledger.views import MARKETS

_RUN_SECONDS = 6 * 3600  # between the runs that sample markets for the favourites curve


class FileReplay:
    def __init__(self, board: Board, steps: Steps, submissions: Submissions, assumptions: Assumptions) -> None:
        self._board, self._past, self._steps, self._submissions = board, board.past, steps, submissions
        self._funds = open_funds(board.past)
        self._drift = Drift(board, self._funds, assumptions.mark_move)
        self._alarms = Alarms(board, self._funds, steps.functions)
        self._paying = [(math.inf, -1)]  # a heap: when a followed market settles, and its event
        self._followed = defaultdict[int, set[str]](set)  # by event
        self._awaited = np.zeros(len(board.places), dtype=np.bool_)  # a forecast waits for its quote
        self._submitting = submissions.next_at < math.inf
        self._shown, self._run_at, self._weighed_at = 0, -math.inf, -math.inf

    async def replay(self, tell: Callable[[], None]) -> None:
        for block in self._board.blocks():
            self._shown, passes = 0, self._alarms.passes(block)
            for (start, end), at in zip(pairwise(block.edges), block.times, strict=True):
                # Settlements come before the playbooks look, since the curve that they are given learns from them.
                while (due := self._paying[0][0]) <= at:
                    self._show(block, end if due == at else start)
                    await self._watch(due)
                await self._pass(block, next(passes))
            self._show(block, len(block.at))
            tell()
        await self._watch(float(block.at[-1]))
        while (due := self._paying[0][0]) < math.inf:
            await self._watch(due)

    async def _pass(self, block: Block, now: Pass) -> None:
        at, met = now.at, self._met(block, now) if self._submitting else []
        running, weighing = at - self._run_at >= _RUN_SECONDS, at - self._weighed_at >= MONITOR_SECONDS
        sampled = self._alarms.favourites(block, now) if running and self._alarms.code else []
        acting = now.leads or now.live or met or sampled
        if not (acting or running or (weighing and self._drift.is_holding)):
            return
        self._show(block, now.end)
        self._run_at, self._weighed_at = at if running else self._run_at, at if weighing else self._weighed_at
        if running or (weighing and self._drift.is_large()):
            await self._watch(at)
        if acting:
            self._past.clock.reach(datetime.fromtimestamp(at, UTC))
            await self._act(sorted({*now.leads, *sampled}), now.live, met, sampling=bool(sampled))

    def _met(self, block: Block, now: Pass) -> list[int]:
        """The markets of this pass whose quote a forecast has been waiting for."""
        places, quoted = self._board.places, block.market[now.start : now.end]
        if self._submissions.next_at <= now.at:
            admitted = self._submissions.admit(datetime.fromtimestamp(now.at, UTC))
            self._awaited[[places[market] for market in admitted if market in places]] = True
        found: list[int] = quoted[self._awaited[quoted]].tolist() if self._submissions.waiting else []
        return found

    async def _act(self, listed: list[int], live: list[int], met: list[int], *, sampling: bool) -> None:
        board, funds, names = self._board, self._funds, self._board.file.names
        board.list_only(listed)
        catalogs = self._past.catalogs.stored()
        if met:
            self._submissions.submit(funds, (names[place] for place in met))
            self._awaited[met] = [names[place] in self._submissions.waiting for place in met]
            self._follow(met)
        if listed:
            await self._steps.code(funds, catalogs, self._beside(listed), sampling=sampling)
            self._follow(listed)
        markets = self._beside(touched := [*listed, *live, *met])  # an event's markets are sized together
        await self._steps.trade(funds, catalogs, set(filter(board.is_fresh, markets)))
        if self._alarms.baskets:  # whose legs are followed only now
            self._follow(listed)
            markets = self._beside(touched)
        self._alarms.requiet(markets)
        self._alarms.rearm(markets)
        self._drift.hold(markets)

    def _beside(self, places: list[int]) -> list[str]:
        """The markets that the engine follows in these ones' events."""
        events = {self._board.event.item(place) for place in places}
        return sorted([market for event in events for market in self._followed[event]])

    def _follow(self, places: list[int]) -> None:
        for place in places:
            market, event = self._board.file.names[place], self._board.event.item(place)
            if market not in self._followed[event] and market in self._past.views.unsorted(MARKETS):
                self._followed[event].add(market)
                if (pays_at := self._board.pays_at(market)) < math.inf:
                    heapq.heappush(self._paying, (math.ceil(pays_at / MONITOR_SECONDS) * MONITOR_SECONDS, event))

    async def _watch(self, at: float) -> None:
        self._past.clock.reach(datetime.fromtimestamp(at, UTC))
        if at > self._board.marked_at and self._past.views.unsorted(MARKETS):
            await self._steps.watch(self._funds)
            self._drift.restart()
            self._alarms.refit()
        self._board.marked_at = at
        while self._paying[0][0] <= at:
            self._alarms.requiet(self._followed[heapq.heappop(self._paying)[1]])

    def _show(self, block: Block, end: int) -> None:
        if end > self._shown:
            self._board.show(block, self._shown, end)
            self._shown = end
