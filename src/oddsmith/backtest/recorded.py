"""What models and the operator did, taken from the real ledger as a tape's replay reaches it."""

from collections.abc import Callable, Iterator
from datetime import datetime

from msgspec.structs import replace

from oddsmith.backtest.past import Past
from oddsmith.decide.standing import Score, score_of
from oddsmith.domain.fees import Fees
from oddsmith.domain.forecasts import Rationale, playbook_of
from oddsmith.domain.markets import venue_of
from oddsmith.engine.funds import Fund, name_of, open_funds
from oddsmith.errors import InputError
from oddsmith.ledger import entries as facts
from oddsmith.ledger.views import FUNDS, MARKETS, SHADOW

REPLAYED = ("code", "baskets")  # the methods that are run again


class Recorded:
    def __init__(
        self, past: Past, history: Iterator[facts.Entry], fees: Callable[[str], Fees | None], only: str | None
    ) -> None:
        self._past, self._history, self._fees, self._only = past, history, fees, only
        self._start, self._seq = past.clock.now(), 0
        self._followed: dict[str, facts.Followed] = {}  # as the real ledger last had each open market
        self._funds: list[Fund] | None = None
        self.real: set[str] = set()  # the funds that the real ledger had by now

    @property
    def funds(self) -> list[Fund]:
        """The real ones first, so that their readings come in the order in which they were recorded."""
        if self._funds is None:
            self._funds = sorted(open_funds(self._past), key=lambda fund: fund.id not in self.real)
        return self._funds

    def reach(self, entries: int) -> None:
        while self._seq < entries and (entry := next(self._history, None)):
            self._seq = entry.seq
            self._take(entry)

    def _take(self, entry: facts.Entry) -> None:
        fact, views = entry.fact, self._past.views
        match fact:
            case facts.FundOpened():
                self.real.add(fact.fund)
                self._open(fact, entry.at)
            case facts.FundRetired() | facts.Enlisted() | facts.Replaced() if self._has(fact.fund):
                self._append(fact, entry.at)
                self._funds = None
            case facts.Halted() | facts.Resumed() if entry.cycle is None and self._has(fact.fund):
                self._append(fact, entry.at)
            case facts.ExperimentStarted():
                self._append(fact, entry.at)
            case facts.VersionAdopted() if self._is_recorded(playbook_of(fact.version)):
                self._append(fact, entry.at)
            case facts.Followed():
                self._followed[fact.market] = fact
                if (known := views.find(MARKETS, fact.market)) and set(fact.links) - set(known.followed.links):
                    self._follow(fact.market, entry.at)
            case facts.Settled():
                self._followed.pop(fact.market, None)
            case facts.Assigned() if entry.at >= self._start and self._has(fact.fund):
                self._follow(fact.market, entry.at)
            case facts.Forecasted() if entry.at >= self._start:
                self._forecast(fact, entry.at)
            case facts.Spent() if entry.at >= self._start:
                self._append(replace(fact, funds=self._addressed(fact.version, fact.funds, None)), entry.at)

    def _open(self, fact: facts.FundOpened, at: datetime) -> None:
        """The settings open their own funds. Later eras, experiments and funds made by hand come from here."""
        listed, self._funds = self._past.settings.funds.get(fact.name), None
        if fact.fund.endswith(SHADOW) or self._only not in (None, fact.name):
            return
        if listed and fact.fund != fact.name:
            self._append(replace(fact, account=None, bankroll=fact.bankroll or listed.bankroll), at)
        elif not (listed or fact.configured):
            self._append(fact, at)

    def _forecast(self, fact: facts.Forecasted, at: datetime) -> None:
        forecast = fact.forecast
        if self._is_recorded(forecast.playbook) and any(fund.playbook(forecast.playbook) for fund in self.funds):
            self._follow(fact.market, at)
            if (record := self._past.views.find(MARKETS, fact.market)) and not record.settled:
                funds = (
                    self._addressed(forecast.version, forecast.funds, venue_of(fact.market)) if forecast.funds else ()
                )
                rescored = replace(fact, forecast=replace(forecast, funds=funds), score=self._score(fact))
                self._append(replace(rescored, rationale=Rationale()), at)

    def _score(self, fact: facts.Forecasted) -> Score | None:
        """Under this replay's rules."""
        forecast, fees, rules = fact.forecast, self._fees(fact.market), self._past.settings.standing
        if not (fact.score and forecast.touch and fees):
            return fact.score
        tight = forecast.touch.spread <= rules.max_spread
        return score_of(forecast.estimate, forecast.touch, fees, forecast.at, rules) if tight else None

    def _addressed(self, version: str, funds: tuple[str, ...], venue: str | None) -> tuple[str, ...]:
        new = (each.id for each in self.funds if each.id not in self.real and each.may_buy(playbook_of(version), venue))
        return (*filter(self._has, funds), *new)

    def _follow(self, market: str, at: datetime) -> None:
        known = self._past.views.find(MARKETS, market)
        if (followed := self._followed.get(market)) and not (known and known.followed == followed):
            links = {*followed.links, *(known.followed.links if known else ())}
            self._append(replace(followed, links=tuple(sorted(links))), at)

    def _has(self, fund: str) -> bool:
        if name_of(fund) in self._past.settings.funds:
            _ = self.funds  # which opens it
        return self._past.views.find(FUNDS, fund) is not None

    def _is_recorded(self, playbook: str) -> bool:
        try:
            return self._past.playbook(playbook).spec.method not in REPLAYED
        except InputError:
            return False

    def _append(self, fact: facts.AnyFact, at: datetime) -> None:
        """At its own time, which the clock may have passed on its way to the frame that shows it."""
        views = self._past.views
        views.now = max(at, views.written[-1].at if views.written else self._start)
        views.append(fact)
        self._past.clock.reach(at)
