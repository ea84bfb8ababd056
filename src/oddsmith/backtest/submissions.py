"""Forecasts that were made apart from the record being replayed. Each waits for a quote that is not older than it."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from oddsmith.backtest.past import PastVenues
from oddsmith.domain.forecasts import Estimate, Rationale
from oddsmith.engine.forecasts import record_forecasts
from oddsmith.engine.funds import Fund, distinct_playbooks
from oddsmith.ledger.entries import VersionAdopted
from oddsmith.ledger.views import VERSIONS
from oddsmith.research.job import Finding


class Submission(NamedTuple):
    at: datetime
    playbook: str
    estimate: Estimate


class Submissions:
    def __init__(self, submissions: Iterable[Submission], venues: PastVenues, hours: float) -> None:
        self._venues, self._wait = venues, timedelta(hours=hours)
        self._coming = deque(sorted(submissions, key=lambda each: each.at))
        self._count, self._met = len(self._coming), 0
        self.waiting = defaultdict[str, list[Submission]](list)  # by market

    @property
    def next_at(self) -> float:
        return self._coming[0].at.timestamp() if self._coming else float("inf")

    @property
    def left_out(self) -> Counter[str]:
        return +Counter({"forecasts that met no quote": self._count - self._met})

    def admit(self, now: datetime) -> list[str]:
        """Take in those made by now, and return their markets."""
        markets = []
        while self._coming and self._coming[0].at <= now:
            each = self._coming.popleft()
            if now - each.at <= self._wait + timedelta(minutes=1):
                self.waiting[each.estimate.market].append(each)
                markets.append(each.estimate.market)
        return markets

    def submit(self, funds: Sequence[Fund], markets: Iterable[str]) -> None:
        past, playbooks = self._venues.past, {each.name: each for each in distinct_playbooks(funds)}
        now = past.clock.now()
        for market in sorted(self.waiting.keys() & markets):
            for each in self.waiting.pop(market):
                snapshot, playbook = self._venues.fresh(market, each.at), playbooks.get(each.playbook)
                if playbook is None or (snapshot.book.seen_at if snapshot else now) - each.at > self._wait:
                    continue
                if snapshot is None:
                    self.waiting[market].append(each)
                    continue
                if past.views.find(VERSIONS, playbook.version) is None:
                    past.ledger.append(VersionAdopted(playbook.version, ""))
                record_forecasts(past, playbook, funds, [Finding(each.estimate, Rationale())], {market: snapshot})
                self._met += 1
