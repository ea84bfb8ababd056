"""What the funds are waiting for, and how often the markets may wake them."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from oddsmith.config.streams import StreamSettings
from oddsmith.decide.cues import Cue, Exit, Fresh, Thought, Urgency, Working
from oddsmith.domain.books import Book
from oddsmith.engine.assignments import seats_of
from oddsmith.engine.execution import fresh_forecasts, portfolio_of
from oddsmith.engine.funds import Fund
from oddsmith.engine.runtime import Runtime
from oddsmith.ledger.views import MARKETS


def cues_of(runtime: Runtime, funds: Sequence[Fund]) -> dict[str, list[Cue]]:
    """Every market that is held, on order, quoted, watched or freshly forecast. One that is only held has no cue."""
    found: defaultdict[str, list[Cue]] = defaultdict(list)
    with runtime.ledger.read() as reading:
        records, now = reading.live(MARKETS), runtime.clock.now()
        for fund in funds:
            portfolio, limits = portfolio_of(reading, fund), fund.settings.limits
            for market, held in portfolio.positions.items():
                found[market] += [Exit(held, limits)] * held.is_watched
            for market in {*(each.intent.market for each in portfolio.orders.values()), *fund.settings.quoting.markets}:
                found[market].append(Working(limits.adverse_move))
            for market, record in records.items():
                if fresh_forecasts(record, fund, now):
                    found[market].append(Fresh())
        for seat in seats_of(runtime, reading, funds):
            view = seat.known(reading).view
            found[seat.market].append(Thought(view.mid if view else None, seat.playbook.spec.expert.price_move))
        settled = {market for market, record in reading.some(MARKETS, found).items() if record.settled}
    return {market: cues for market, cues in found.items() if market not in settled}


class Bell:
    """Gathers what moved. Nothing is lost by waiting: a market that may not ring yet rings when it may."""

    def __init__(self, settings: StreamSettings) -> None:
        self._settings = settings
        self.cues: Mapping[str, Sequence[Cue]] = {}
        self._before: dict[str, Book] = {}  # as it last rang, so that a slow drift adds up
        self._due: dict[str, float] = {}
        self._rang: dict[str, float] = {}
        self._quiet_until = -float("inf")
        self._news = asyncio.Event()

    def expect(self, cues: Mapping[str, Sequence[Cue]]) -> None:
        self.cues = cues
        self._before = {market: book for market, book in self._before.items() if market in cues}
        self._rang = {market: at for market, at in self._rang.items() if market in cues}

    def working(self, market: str) -> bool:
        return any(isinstance(cue, Working) for cue in self.cues.get(market, ()))

    def saw(self, books: Mapping[str, Book]) -> None:
        for market, book in books.items():
            before, cues = self._before.get(market), self.cues.get(market, ())
            urgency = max((cue.urgency(before, book, self._settings.move) for cue in cues), default=Urgency.NONE)
            if urgency or before is None:
                self._before[market] = book
            if urgency:
                self.ring([market], urgency)

    def ring(self, markets: Iterable[str], urgency: Urgency = Urgency.ROUTINE) -> None:
        for market in markets:
            due = _time()
            if urgency is Urgency.ROUTINE and market in self._rang:
                due = self._rang[market] + self._settings.market_seconds
            self._due[market] = min(due, self._due.get(market, due))
            self._news.set()

    async def wait(self) -> set[str]:
        while not self._due or max(min(self._due.values()), self._quiet_until) > _time():
            self._news.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout_at(max(min(self._due.values()), self._quiet_until) if self._due else None):
                    await self._news.wait()
        moved, self._due = set(self._due), {}
        self._rang |= dict.fromkeys(moved, _time())
        self._quiet_until = _time() + self._settings.wake_seconds
        return moved


def _time() -> float:
    return asyncio.get_running_loop().time()
