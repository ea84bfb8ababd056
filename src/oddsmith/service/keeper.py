"""Everything on its schedule, in one process."""

from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from datetime import datetime, timedelta
from functools import partial

from oddsmith.config.playbooks import Playbook
from oddsmith.config.schedule import OFF, AlertSettings
from oddsmith.engine.accounts import connect
from oddsmith.engine.assignments import take_environment
from oddsmith.engine.cycle import BusyError, Cycled, cycle
from oddsmith.engine.funds import distinct_playbooks, open_funds
from oddsmith.engine.jobs import ScheduledJob
from oddsmith.engine.lanes import lane
from oddsmith.engine.lookout import FeedStatus
from oddsmith.engine.runtime import Runtime
from oddsmith.engine.study import Study
from oddsmith.engine.vigil import HinderedError, Vigil, hindrance
from oddsmith.errors import InputError, OddsmithError
from oddsmith.ledger.views import CYCLES, LAST_CYCLE
from oddsmith.reports.cycle import leave_report
from oddsmith.reports.health import JobState
from oddsmith.service.alerts import Alerts
from oddsmith.service.commands import end_orphan, run_command
from oddsmith.service.cursors import load, store
from oddsmith.service.notices import News, cursor_now, news_since
from oddsmith.service.tenure import Tenure
from oddsmith.tasks import together

_RUN, _TURNS = "run", "schedule"
_OVERDUE = timedelta(minutes=15)
_ALERT_TURN = timedelta(minutes=1)  # for what other processes write; its own cycles are told of at once


class Keeper:
    def __init__(
        self,
        runtime: Runtime,
        variables: Mapping[str, str] | None,
        on_news: Callable[[News], None],
        on_trouble: Callable[[str], None],
    ) -> None:
        """Playbooks' commands run with these `variables`, or with None not at all. Raises for what could never work."""
        self._runtime, self._variables, self._on_news, self._on_trouble = runtime, variables, on_news, on_trouble
        self._alerts, self._tenure = Alerts(runtime), Tenure(runtime)
        commands = [each for each in self._checked() if each.spec.command and each.spec.schedule.lower() != OFF]
        self.skipped = [each.name for each in commands if variables is None]
        self._vigil = Vigil(runtime, None, self._on_cycle, on_trouble=on_trouble)
        self.stopping, self._turns = self._vigil.stopping, load(runtime, _TURNS, dict[str, datetime])
        run = runtime.settings.schedule.run
        self._run = None if run.lower() == OFF else self._paid_job(_RUN, run, self._last_run())
        self._commands = [
            (self._paid_job(f"playbook {each.name}", each.spec.schedule, self._turns.get(each.name)), each)
            for each in commands
            if variables is not None
        ]
        self._telling = ScheduledJob("alerts", runtime.clock, lambda last: last + _ALERT_TURN, on_trouble)
        self._shown, self._everything = cursor_now(runtime), AlertSettings(summary=runtime.settings.alerts.summary)

    @property
    def jobs(self) -> list[ScheduledJob]:
        paid = [*filter(None, [self._run]), *(job for job, _ in self._commands)]
        return [self._vigil.monitor, self._vigil.experts, *paid, self._telling]

    def feeds(self) -> list[FeedStatus]:
        return self._vigil.streams.status()

    def probe(self) -> list[JobState]:
        """May be called from any thread."""
        late = self._runtime.clock.now() - _OVERDUE
        return [
            JobState(
                job.name,
                job.last_started,
                job.last_ok,
                job.next_at,
                job.failed_in_a_row,
                job.problem,
                job.next_at < late,
            )
            for job in self.jobs
        ] + self._tenure.probe()

    async def keep(self) -> None:
        """Until `stopping` is set, or a lock is lost for good."""
        self._alerts.begin()
        works = [partial(self._keep_command, *each) for each in self._commands]
        works += [partial(self._keep_running, job) for job in filter(None, [self._run])]
        try:
            await self._vigil.keep_all([*works, self._keep_telling, self._tenure.keep], sweeping=self._run is None)
        finally:
            await self._tell(last_chance=True)

    def _checked(self) -> list[Playbook]:
        runtime = self._runtime
        if problems := self._alerts.addresses[1]:
            raise InputError(problems[0])
        take_environment(runtime)
        funds = open_funds(runtime)
        if strangers := set(runtime.settings.alerts.funds) - {*runtime.settings.funds, *(each.name for each in funds)}:
            raise InputError(f"alerts.funds names {min(strangers)}, which is not a fund")
        for fund in (each for each in funds if each.mode != "paper"):
            connect(runtime, fund)
        Study(runtime, funds)
        return distinct_playbooks(funds)

    async def _keep_running(self, job: ScheduledJob) -> None:
        while await job.due():
            await self._vigil.monitor.at_rest()  # stops come first
            async with job.attempt():
                began = self._runtime.clock.now()
                try:
                    await self._run_once()
                except OddsmithError:
                    # One that could not begin, or reached no venue, has paid for nothing.
                    if (last := self._last_run()) is None or last < began:
                        job.retry()
                    raise

    async def _run_once(self) -> None:
        beside = lane(self._runtime)
        with closing(beside.catalogs), suppress(BusyError):  # the operator's own run takes this turn
            self._on_cycle(done := await cycle(beside, "run", holding=self._vigil.accounts.holding))
            if error := hindrance(done):
                raise error

    async def _keep_command(self, job: ScheduledJob, playbook: Playbook) -> None:
        log = self._runtime.home.state / "logs" / f"{playbook.name}.log"
        end_orphan(log)
        while await job.due():
            funds = [fund for fund in self._vigil.funds if fund.playbook(playbook.name)]
            async with job.attempt():
                # Noted first: a process that keeps dying must not keep paying.
                self._turns[playbook.name] = self._runtime.clock.now()
                store(self._runtime, _TURNS, self._turns)
                await run_command(playbook, self._variables or {}, log, live=any(fund.mode == "live" for fund in funds))
            self._vigil.hasten(fund.id for fund in funds)

    async def _keep_telling(self) -> None:
        while True:
            await self._telling.due()
            await self._tell()

    async def _tell(self, *, last_chance: bool = False) -> None:
        async with self._telling.attempt():
            try:
                news = news_since(self._runtime, self._shown, self._everything, {})
            except OddsmithError as error:
                await together(map(self._vigil.abandon_quotes, self._vigil.funds))
                await self._alerts.tell_outage(str(error))
                raise
            self._shown = news.cursor
            self._on_news(news)
            jobs = {
                job.name: "" if isinstance(job.error, HinderedError) else job.problem
                for job in self.jobs
                if job is not self._telling and (job.error or job.last_ok)
            }
            if problems := await self._alerts.deliver(jobs, last_chance=last_chance):
                raise OddsmithError("; ".join(problems))

    def _on_cycle(self, done: Cycled) -> None:
        self._telling.wake()
        leave_report(self._runtime, done)

    def _paid_job(self, name: str, expression: str, last_turn: datetime | None) -> ScheduledJob:
        slot = partial(self._runtime.settings.schedule.slot, expression)

        def after(last: datetime) -> datetime:
            """A turn taken late stands for the nearer slot, so catching up at 11:55 does not pay again at noon."""
            following = slot(last)
            nearer = following - last < last - slot(following, before=True)
            return slot(following) if nearer else following

        return ScheduledJob(name, self._runtime.clock, after, self._on_trouble, last_turn)

    def _last_run(self) -> datetime | None:
        """The ledger knows of the last run, whoever began it. One that was cut short has been paid for."""
        with self._runtime.ledger.read() as reading:
            last = reading.find(CYCLES, reading.find(LAST_CYCLE, _RUN) or "")
        return last.started_at if last and not (last.ended and last.ended.failed) else None
