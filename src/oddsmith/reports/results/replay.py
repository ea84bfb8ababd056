"""From a ledger to its extract, by running the ledger's own fold and noting what each entry changed."""

import os
import platform
from collections import defaultdict
from datetime import date, datetime

from msgspec.structs import replace

from oddsmith import __version__
from oddsmith.config.settings import Settings
from oddsmith.decide.standing import standing_of
from oddsmith.domain.forecasts import playbook_of
from oddsmith.engine.funds import choose, fund_records, name_of
from oddsmith.engine.provenance import git_commit
from oddsmith.engine.runtime import Runtime
from oddsmith.errors import LedgerError
from oddsmith.ledger import entries as facts
from oddsmith.ledger.scratch import ScratchViews, scratch_views
from oddsmith.ledger.standings import version_standing
from oddsmith.ledger.store import Head
from oddsmith.ledger.views import MARKETS, SHADOW, VERSIONS, shadow_of
from oddsmith.reports.results import extract as shapes
from oddsmith.reports.results.accuracy import outlook
from oddsmith.reports.results.extract import Build, Call, Deployment, Extract, VersionHistory, as_name
from oddsmith.reports.results.fund_replay import FundReplay


def extract_of(runtime: Runtime, fund: str | None = None) -> Extract:
    """One transaction reads it all, so a running fund is seen as it was at one entry and is never kept waiting."""
    state = runtime.home.state
    with runtime.ledger.read() as reading, scratch_views(state if os.access(state, os.W_OK) else None) as views:
        replay = _Replay(runtime.settings, views)
        head, chosen = reading.head(), fund and next(iter(choose(fund_records(runtime, reading), fund)))
        for entry in reading.history():
            try:
                replay.take(entry)
            except (LookupError, ValueError) as error:
                raise LedgerError(f"entry {entry.seq} does not follow from those before it") from error
            if not entry.seq % 10_000:
                runtime.progress(f"Reading entry {entry.seq:,} of {head.entries:,}")
        return replay.extract(head, chosen, runtime.home.simulated)


class _Replay:
    def __init__(self, settings: Settings, views: ScratchViews) -> None:
        self._settings, self._views = settings, views
        self._funds: dict[str, FundReplay] = {}
        self._deployments: list[Deployment] = []
        self._adoptions: list[tuple[facts.Entry, str]] = []
        self._running: dict[str, str] = {}  # each playbook's version
        self._catalogs: dict[str, dict[str, int]] = {}
        self._calls = defaultdict[str, list[Call]](list)  # by version, and completed at the end
        self._settled_at: dict[str, datetime] = {}
        self._evidence = defaultdict[str, list[tuple[date, float]]](list)  # by version
        self._day: date | None = None

    def take(self, entry: facts.Entry) -> None:
        fact, day = entry.fact, entry.at.date()
        if self._day is None or day > self._day:
            self._end_day()
            self._day = day
        self._views.take(entry)
        concerned: tuple[str | None, ...] = (getattr(fact, "fund", None),)
        match fact:
            case facts.FundOpened():
                listed = self._settings.funds.get(name_of(fact.fund))
                self._funds[fact.fund] = FundReplay(self._views, fact.fund, listed)
            case facts.CycleStarted():
                code = Build(as_name(fact.engine), fact.commit and as_name(fact.commit))
                if not self._deployments or self._deployments[-1].code != code:
                    self._deployments.append(Deployment(entry.seq, entry.at, code))
                    self._cut()
            case facts.CycleEnded():
                self._catalogs |= fact.catalogs
            case facts.VersionAdopted():
                self._adoptions.append((entry, fact.version))
                self._running[playbook_of(fact.version)] = fact.version
                self._cut()
            case facts.Forecasted():
                self._calls[fact.forecast.version].append(_call(fact))
                concerned = fact.forecast.funds
            case facts.Settled():
                self._settled_at[fact.market] = entry.at
            case facts.Spent():
                concerned = fact.funds
        for key in concerned:
            if key in self._funds:
                self._funds[key].take(entry)
                if shadow := self._funds.get(shadow_of(key)):
                    shadow.follow_account(entry)

    def extract(self, head: Head, fund: str | None, simulated: bool) -> Extract:
        self._end_day()
        replays = [each for key, each in self._funds.items() if fund in (None, key.removesuffix(SHADOW))]
        playbooks = {name for each in replays for name in each.playbooks}
        ends, spans = dict[str, int](), defaultdict[str, list[tuple[int, int]]](list)
        for entry, version in reversed(self._adoptions):
            spans[version].insert(0, (entry.seq, ends.get(playbook_of(version), head.entries + 1)))
            ends[playbook_of(version)] = entry.seq
        adopted_at, events = {version: entry.at for entry, version in reversed(self._adoptions)}, dict[str, int]()
        machine = (platform.system(), platform.machine(), platform.python_version(), os.cpu_count() or 1)
        return Extract(
            oddsmith_extract=shapes.FORMAT,
            simulated=simulated,
            provenance=shapes.Provenance(*head, Build(__version__, git_commit()), shapes.Machine(*machine)),
            promote_evidence=self._settings.standing.promote_evidence,
            funds=[each.history() for each in replays],
            versions=[
                self._version(version, spans[version], adopted_at[version], events)
                for version in sorted(spans, key=lambda version: spans[version][-1])
                if fund is None or playbook_of(version) in playbooks
            ],
            deployments=self._deployments,
            catalogs=self._catalogs,
        )

    def _cut(self) -> None:
        for fund in self._funds.values():
            fund.keep_last_point()

    def _end_day(self) -> None:
        for version in self._running.values():
            if self._day and self._calls[version]:
                standing = version_standing(self._views, version, self._settings.standing)
                self._evidence[version].append((self._day, standing.evidence))

    def _version(
        self, version: str, spans: list[tuple[int, int]], adopted_at: datetime, events: dict[str, int]
    ) -> VersionHistory:
        rules, record = self._settings.standing, self._views.get(VERSIONS, version)
        standing, own = version_standing(self._views, version, rules), standing_of(record.tally, rules).evidence
        return VersionHistory(
            version=version,
            spans=spans,
            adopted_at=adopted_at,
            calls=[self._completed(each, events) for each in self._calls[version]],
            daily_evidence=self._evidence[version],
            events=record.tally.events,
            settled_events=record.tally.settled_events,
            evidence=standing.evidence,
            trust=standing.trust,
            budget=standing.budget,
            status=standing.status,
            outlook=outlook(record.tally, rules, standing.evidence / own if own else 0.0),
            model_cost=record.cost,
        )

    def _completed(self, call: Call, events: dict[str, int]) -> Call:
        market = self._views.get(MARKETS, call.market)
        return replace(
            call,
            market=as_name(call.market),
            event=events.setdefault(market.risk_group, len(events) + 1),
            payout=float(market.settled.payout) if market.settled else None,
            settled_at=self._settled_at.get(call.market),
        )


def _call(fact: facts.Forecasted) -> Call:
    forecast, touch = fact.forecast, fact.forecast.touch
    bid, ask = (float(touch.bid), float(touch.ask)) if touch else (None, None)
    probability = float(forecast.estimate.probability)
    return Call(forecast.at, fact.market, 0, probability, bid, ask, fact.score is not None, None, None)
