"""What is worth telling the operator, worked out from the ledger's entries after a cursor."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping
from copy import deepcopy
from datetime import datetime, timedelta
from decimal import Decimal

from msgspec import Struct

from oddsmith.config.schedule import TOPICS, AlertSettings, Topic
from oddsmith.decide.standing import Rank
from oddsmith.domain.fees import Action
from oddsmith.domain.forecasts import Rationale, playbook_of, search_failures
from oddsmith.domain.money import ZERO, dollars, plain
from oddsmith.domain.orders import Fill, Unknown
from oddsmith.domain.refusals import Reason
from oddsmith.engine.funds import name_of
from oddsmith.engine.runtime import Runtime
from oddsmith.ledger import entries as facts
from oddsmith.ledger.browsing import entries_between, intent_of
from oddsmith.ledger.standings import version_standing
from oddsmith.ledger.store import Reading
from oddsmith.ledger.views import CYCLES, FUNDS, MARKETS, PLAYBOOKS, SHADOW
from oddsmith.reports.results.words import signed
from oddsmith.reports.status import status
from oddsmith.venues.protocol import VENUES

TRADES: tuple[Topic, ...] = ("exit", "claim", "fill")
_KINDS = (
    facts.Reported,
    facts.Claimed,
    facts.Halted,
    facts.Refused,
    facts.Reconciled,
    facts.ExperimentEnded,
    facts.CycleEnded,
    facts.Settled,
    facts.Quoted,
)
_ACCOUNT_TROUBLE = (Reason.OUT_OF_STEP, Reason.FOREIGN_ORDER, Reason.BROKEN_BASKET)
_MOST_KEPT = 20  # of each topic; the rest of a backlog is only counted
_CALM = timedelta(hours=1)  # without a failure before a recovery is believed, so that what flaps is told once
_FORGOTTEN = timedelta(days=1)  # after which a condition that comes back is news


class Notice(Struct, frozen=True):
    at: datetime
    topic: Topic
    text: str
    trouble: bool = False


class Cursor(Struct):
    """How far someone has been told."""

    seq: int
    summary_at: datetime
    standing: dict[str, datetime] = {}  # the conditions that were told of, and when each was last seen
    unswept: set[str] = set()  # venues that last failed in a run, where only the catalog may be at fault
    ranks: set[str] = set()  # versions, each with a status that it has reached
    equities: dict[str, Decimal] = {}  # by fund, at the last summary


class News(Struct, frozen=True):
    notices: list[Notice]  # the most pressing topic first, and then oldest first
    counts: Counter[Topic]  # those left out included
    cursor: Cursor  # for when these have been told


def cursor_now(runtime: Runtime) -> Cursor:
    with runtime.ledger.read() as reading:
        ranks = {key for key, _ in _ranks(runtime, reading)}
        return Cursor(reading.head().entries, runtime.clock.now(), ranks=ranks)


def news_since(runtime: Runtime, cursor: Cursor, rules: AlertSettings, jobs: Mapping[str, str]) -> News:
    """`jobs` holds the problem, or "", of each job whose failures the ledger would not show."""
    with runtime.ledger.read() as reading:
        teller = _Teller(runtime, reading, deepcopy(cursor), rules)
        teller.read()
    teller.note_jobs(jobs)
    teller.summarise()
    return teller.news()


class _Teller:
    def __init__(self, runtime: Runtime, reading: Reading, cursor: Cursor, rules: AlertSettings) -> None:
        self._runtime, self._reading, self._cursor = runtime, reading, cursor
        self._rules, self._at = rules, runtime.clock.now()
        # A clock that ran fast must not silence the summary, or a trouble, until the date that it showed.
        cursor.summary_at = min(cursor.summary_at, self._at)
        cursor.standing = {key: min(at, self._at) for key, at in cursor.standing.items()}
        self._kept = defaultdict[Topic, deque[Notice]](lambda: deque(maxlen=_MOST_KEPT))
        self._counts = Counter[Topic]()
        self._fills: list[tuple[facts.Reported, Fill]] = []  # of one order, to be told as one

    def read(self) -> None:
        head, scored = self._reading.head().entries, False
        for entry in entries_between(self._reading, self._cursor.seq, head, _KINDS):
            self._take(entry)
            scored |= isinstance(entry.fact, facts.Settled | facts.Quoted)
        self._tell_fills()
        self._cursor.seq, self._at = head, self._runtime.clock.now()
        for key, text in _ranks(self._runtime, self._reading) if scored else ():
            if key not in self._cursor.ranks:
                self._cursor.ranks.add(key)
                self._say("promotion", text)

    def note_jobs(self, jobs: Mapping[str, str]) -> None:
        for name, problem in jobs.items():
            if problem:
                self._stands(f"job {name}", "job", f"{name} failed: {problem}")
            else:
                self._ends(f"job {name}", "job", f"{name} works again", _CALM)

    def summarise(self) -> None:
        if self._runtime.settings.schedule.slot(self._rules.summary, self._cursor.summary_at) > self._at:
            return
        now, before = status(self._runtime), self._cursor.equities
        for fund in now.funds:
            change = f" ({signed(fund.equity - before[fund.id])})" if fund.id in before else ""
            state = f"{fund.mode}, HALTED" if fund.halted else fund.mode
            figures = f"net {signed(fund.net_profit)}, {len(fund.positions)} open"
            self._say("summary", f"{fund.id} ({state}): equity {dollars(fund.equity)}{change}, {figures}")
        spent = f"Research today: {dollars(now.spent_today)} of {dollars(now.daily_budget)}"
        self._say("summary", f"{spent}. Ledger: {now.entries:,} entries, head {now.head}")
        self._cursor.summary_at, self._cursor.equities = self._at, {fund.id: fund.equity for fund in now.funds}

    def news(self) -> News:
        self._cursor.standing = {key: at for key, at in self._cursor.standing.items() if self._at - at < _FORGOTTEN}
        counts = Counter({topic: self._counts[topic] for topic in TOPICS})
        return News([each for topic in TOPICS for each in self._kept[topic]], +counts, self._cursor)

    def _take(self, entry: facts.Entry) -> None:
        fact = entry.fact
        if not (isinstance(fact, facts.Reported) and self._fills and self._fills[0][1].order == fact.event.order):
            self._tell_fills()
        self._at = entry.at
        match fact:
            case facts.Reported(event=Fill() as fill) if self._follows(fact.fund):
                self._fills.append((fact, fill))
            case facts.Reported(event=Unknown() as event):
                doubt = f"the outcome of order {event.order} in {fact.market} is unknown ({event.detail})"
                self._stands(
                    f"order {fact.fund}", "order", f"{self._named(fact.fund)}: {doubt}; it buys nothing meanwhile"
                )
            case facts.Reconciled():
                self._ends(f"order {fact.fund}", "order", f"{self._named(fact.fund)}: no order is in doubt any more")
            case facts.Claimed() if self._follows(fact.fund):
                paid = f"{plain(fact.contracts)} contracts paid {dollars(fact.proceeds)}"
                self._say("claim", f"{self._named(fact.fund)}: {paid}: {self._about(fact.market)}")
            case facts.Halted():
                self._say("halt", f"{self._named(fact.fund)} is halted until resumed: {fact.reason}", trouble=True)
            case facts.ExperimentEnded():
                self._say("promotion", f"the experiment {fact.name} has ended, {fact.outcome}: {fact.detail}")
            case facts.Refused():
                self._take_refusal(fact, entry.cycle)
            case facts.CycleEnded():
                self._take_cycle(fact)

    def _take_refusal(self, fact: facts.Refused, cycle: str | None) -> None:
        fund, day = fact.fund or "", self._at.date()
        if fact.reason is Reason.RESEARCH_BUDGET:
            budget = dollars(self._runtime.settings.research.daily_budget)
            self._stands(f"budget {day}", "budget", f"the research budget of {budget} for {day} (UTC) is spent")
        elif fact.reason is Reason.VENUE_UNAVAILABLE and not fund:
            venue = _venue_in(fact.detail)
            self._stands(f"venue {venue}", "venue", f"{venue} is failing: {fact.detail}")
            self._cursor.unswept = (
                self._cursor.unswept | {venue} if self._is_run(cycle) else self._cursor.unswept - {venue}
            )
        elif fact.reason is Reason.DAILY_LOSS:
            self._stands(f"loss {fund} {day}", "halt", f"{self._named(fund)} buys no more today: {fact.detail}")
        elif fact.reason is Reason.ORDER_UNRESOLVED:
            self._stands(f"order {fund}", "order", f"{self._named(fund)}: {fact.detail}")
        elif fact.reason in _ACCOUNT_TROUBLE:
            self._stands(f"{fact.reason} {fund}", "order", f"{self._named(fund)}: {fact.detail}")

    def _take_cycle(self, ended: facts.CycleEnded) -> None:
        calm = [each for each in VENUES if self._has_been_calm(f"venue {each}", _CALM)]
        is_run = self._is_run(ended.key)
        done = [each.fact for each in self._reading.entries(cycle=ended.key)] if calm or is_run else []
        marked = {venue for each in done if isinstance(each, facts.Marked) for venue in each.venues}
        answered = (marked if is_run else marked - self._cursor.unswept).union(ended.catalogs)
        for venue in (each for each in calm if each in answered):
            self._ends(f"venue {venue}", "venue", f"{venue} answers again")
        failed = [each for each in done if isinstance(each, facts.Refused) and each.reason is Reason.FORECAST_FAILED]
        researched = [each for each in done if isinstance(each, facts.Forecasted) and each.rationale != Rationale()]
        if researched:
            self._ends("model", "model", "research gives forecasts again")
            said = search_failures(each.forecast.estimate.unverified for each in researched)
            if not said:
                self._ends("search", "model", "research finds sources again")
            elif 2 * len(said) >= len(researched):
                self._stands("search", "model", f"search failed, so forecasts had no sources to buy on: {said[-1]}")
        elif failed:
            self._stands("model", "model", f"all of a run's research failed. The last: {failed[-1].detail}")

    def _tell_fills(self) -> None:
        if not self._fills:
            return
        (first, _), fills, self._fills = self._fills[0], [fill for _, fill in self._fills], []
        intent = intent_of(self._reading, first.market, first.event.order)
        contracts = sum((each.contracts for each in fills), ZERO)
        price = round(sum((each.contracts * each.price for each in fills), ZERO) / contracts, 4)
        terms = f"{plain(contracts)} {intent.side.upper()} at {plain(price)}"
        terms += f", fee {dollars(sum((each.fee for each in fills), ZERO))}"
        who, about = self._named(first.fund), self._about(first.market)
        if intent.action is Action.BUY:
            self._say("fill", f"{who} bought {terms}: {about}")
        else:
            self._say("exit", f"{who} sold {terms} ({intent.purpose.replace('_', ' ')}): {about}")

    def _stands(self, key: str, topic: Topic, text: str) -> None:
        if key not in self._cursor.standing or self._has_been_calm(key, _FORGOTTEN):
            self._say(topic, text, trouble=True)
        self._cursor.standing[key] = self._at

    def _ends(self, key: str, topic: Topic, text: str, calm: timedelta = timedelta.min) -> None:
        if self._has_been_calm(key, calm):
            del self._cursor.standing[key]
            self._say(topic, text)

    def _has_been_calm(self, key: str, calm: timedelta) -> bool:
        return key in self._cursor.standing and self._at - self._cursor.standing[key] >= calm

    def _say(self, topic: Topic, text: str, *, trouble: bool = False) -> None:
        if topic in self._rules.topics:
            self._kept[topic].append(Notice(self._at, topic, text, trouble))
            self._counts[topic] += 1

    def _is_run(self, cycle: str | None) -> bool:
        found = self._reading.find(CYCLES, cycle or "")
        return found is not None and found.started.cycle == "run"

    def _follows(self, fund: str) -> bool:
        return not self._rules.funds or name_of(fund) in self._rules.funds

    def _named(self, fund: str) -> str:
        if fund.endswith(SHADOW):
            return f"{fund.removesuffix(SHADOW)} (observing, not sent)"
        record = self._reading.get(FUNDS, fund)
        mode = "paper" if not record.opened.account else "LIVE" if record.mode == "live" else "account"
        return f"{fund} ({mode})"

    def _about(self, market: str) -> str:
        return f"{self._reading.get(MARKETS, market).followed.question[:120]} ({market})"


def _ranks(runtime: Runtime, reading: Reading) -> Iterator[tuple[str, str]]:
    """Each playbook that is past its trial: a key for its status, and the same in words."""
    for *_, version in reading.live(PLAYBOOKS).values():
        standing = version_standing(reading, version, runtime.settings.standing)
        if standing.status is not Rank.TRIAL:
            figures = f"evidence {standing.evidence:.3g}, trust {standing.trust:.2f}"
            yield f"{version} {standing.status}", f"{playbook_of(version)} is {standing.status}: {figures}"


def _venue_in(failure: str) -> str:
    """A venue's failure begins with its name, unless it is that of the node behind Jupiter."""
    name = failure.partition(" ")[0].lower()
    return name if name in VENUES else "jupiter" if "Solana" in failure else "a venue"
