"""What `start` shows: its plan, a line for each thing that happens, and a recap."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime

from oddsmith.cli.fund_views import show_funds, show_head
from oddsmith.cli.options import Common
from oddsmith.cli.output import SIMULATED, Screen, emit
from oddsmith.cli.signals import until_signalled
from oddsmith.config.schedule import Topic
from oddsmith.engine.jobs import ScheduledJob
from oddsmith.engine.runtime import Runtime
from oddsmith.reports.status import status
from oddsmith.sandbox.clock import SimulatedClock
from oddsmith.service.keeper import Keeper
from oddsmith.service.notices import TRADES, News
from oddsmith.service.tenure import alone

_STYLES: dict[Topic, str] = {"promotion": "green", "summary": "bold"}


class _Trail:
    """On standard error, where a service manager keeps it."""

    def __init__(self, runtime: Runtime) -> None:
        self._clock, self.screen = runtime.clock, Screen(stderr=True)
        self.counts = Counter[Topic]()

    def news(self, news: News) -> None:
        self.counts += news.counts
        for each in sorted(news.notices, key=lambda each: each.at):
            self._line(each.at, each.text, "red" if each.trouble else _STYLES.get(each.topic, ""))

    def trouble(self, text: str) -> None:
        self._line(self._clock.now(), text, "red")

    def _line(self, at: datetime, text: str, style: str) -> None:
        self.screen.line(f"{at:%Y-%m-%d %H:%M} {text}", style)


def keep(common: Common, runtime: Runtime, address: tuple[str, int] | None, days: float | None, speed: float) -> None:
    began, trail = runtime.clock.now(), _Trail(runtime)
    if common.sandbox and isinstance(runtime.clock, SimulatedClock):
        runtime.clock.speed = speed

    async def work() -> Keeper:
        async with alone(runtime):
            keeper = Keeper(runtime, None if common.sandbox else _variables(common), trail.news, trail.trouble)
            with ExitStack() as stack:
                url = address and stack.enter_context(_dashboard(runtime, keeper, *address))
                _show_plan(runtime, keeper, url)
                stack.enter_context(trail.screen.footer(lambda: _footer(runtime, keeper, url)))
                if days:
                    asyncio.get_running_loop().call_later(days * 86_400, keeper.stopping.set)
                await until_signalled(keeper.keep(), keeper.stopping)
        return keeper

    _recap(common, runtime, began, runtime.run(work()).jobs, trail.counts)


def _recap(
    common: Common, runtime: Runtime, began: datetime, jobs: Sequence[ScheduledJob], counts: Counter[Topic]
) -> None:
    """If the ledger cannot be read, all else is shown before that is raised."""
    trades = {topic: counts[topic] for topic in reversed(TRADES)}
    listed = [{"name": job.name, "times": job.attempts, "failed": job.failed, "problem": job.problem} for job in jobs]
    after = None

    def show(screen: Screen) -> None:
        screen.heading(f"Ran from {began:%Y-%m-%d %H:%M} to {runtime.clock.now():%Y-%m-%d %H:%M} UTC")
        rows = ((job.name, f"{job.attempts:,}", f"{job.failed:,}", job.problem) for job in jobs)
        screen.table(("job", ">times", ">failed", "~"), rows)
        screen.line(", ".join(f"{topic}s {count:,}" for topic, count in trades.items()).capitalize() + ".")
        if after:
            show_funds(screen, after)
            screen.line()
            show_head(screen, after)

    try:
        after = status(runtime)
    finally:
        emit(common, after or {}, show, began=began, jobs=listed, trades=trades)


def _variables(common: Common) -> dict[str, str]:
    """So that `oddsmith mcp`, run by a playbook's command, finds this home and these settings."""
    home, settings, variables = common.locate()
    paths = {"ODDSMITH_HOME": home.root, "ODDSMITH_CONFIG": settings}
    return variables | {name: str(path.resolve()) for name, path in paths.items() if path}


@contextmanager
def _dashboard(runtime: Runtime, keeper: Keeper, host: str, port: int) -> Iterator[str]:
    from oddsmith.web.server import serving

    own = Runtime(runtime.home, runtime.settings, runtime.environment, runtime.clock, model_for=runtime.model_for)
    with closing(own), serving(own, host, port, keeper.probe) as url:
        yield url


def _show_plan(runtime: Runtime, keeper: Keeper, url: str | None) -> None:
    screen, now = Screen(stderr=True), status(runtime)
    if runtime.home.simulated:
        screen.line(SIMULATED, "bold yellow")
    for fund in now.funds:
        live = fund.mode == "live"
        screen.line(f"{fund.id}: {'LIVE' if live else fund.mode}{', halted' * fund.halted}", "bold red" * live)
        for note in fund.notes:
            screen.line(f"{fund.id}: {note}", "yellow")
    for job in keeper.jobs:
        if job.next_at > now.at:
            screen.line(f"{job.name}: next at {job.next_at:%Y-%m-%d %H:%M} UTC")
    for name in keeper.skipped:
        screen.line(f"{name}: its command is not run in the sandbox", "yellow")
    if url:
        screen.line(f"Dashboard: {url}", "bold")
    alerts = "Alerts are on" if runtime.environment.alert_urls else "No alerts are sent"
    screen.line(f"{alerts}. Times are UTC. Ctrl-C stops.", "dim")


def _footer(runtime: Runtime, keeper: Keeper, url: str | None) -> str:
    jobs = (f"{job.name} {'now' if job.busy else f'{job.next_at:%H:%M}'}" for job in keeper.jobs)
    feeds = (f"{each.venue} by {each.source}" for each in keeper.feeds())
    return "  ".join(filter(None, (f"{runtime.clock.now():%Y-%m-%d %H:%M} UTC", url, *jobs, *feeds)))
