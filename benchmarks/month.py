"""A simulated month under `start`, with venue and model outages: its memory day by day, and whether it verifies."""

import argparse
import asyncio
import gc
import io
import json
import math
import os
import tempfile
import time
from contextlib import closing, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import httpx2

from oddsmith.cli import execute
from oddsmith.cli.options import Common
from oddsmith.cli.start_views import keep
from oddsmith.sandbox.rehearsal import simulated_runtime

DAY = 86_400
# The hours of each round of outages in which requests under a path fail. Runs are at hours 0, 6, 12 and 18.
OUTAGES = {"/trade-api": (3, 8), "/v1/": (11, 14), "/polymarket/": (15, 16), "/": (20, 21)}
SMALL = '[funds.research]\nvenues = ["kalshi"]\nplaybooks = ["small"]\n[tape]\nkeep_days = 0\n'


class Sample(NamedTuple):
    day: int
    mib: float  # resident
    objects: int
    tasks: int
    files: int
    cpu: float


class Month(NamedTuple):
    samples: list[Sample]
    trail: list[str]
    jobs: dict
    entries: int
    verified: int


class Weather(httpx2.AsyncBaseTransport):
    """Stands before the simulated world, fails on schedule, and measures the process once a day."""

    def __init__(self, inner, clock, outage_days):
        self._inner, self._clock, self._round = inner, clock, outage_days * DAY
        self.samples = []

    async def handle_async_request(self, request):
        if self._clock.elapsed >= (len(self.samples) + 0.4) * DAY:  # between runs, and between outages
            self.samples.append(sample(len(self.samples) + 1))
        hour = self._clock.elapsed % self._round / 3600
        for path, (begins, ends) in OUTAGES.items():
            if request.url.path.startswith(path) and begins <= hour < ends:
                if path == "/":
                    raise httpx2.ConnectError("no route")
                return httpx2.Response(503)
        return await self._inner.handle_async_request(request)


def sample(day):
    gc.collect()
    pages = Path("/proc/self/statm")
    mib = int(pages.read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20 if pages.exists() else math.nan
    files = len(list(Path("/dev/fd").iterdir()))
    return Sample(day, mib, len(gc.get_objects()), len(asyncio.all_tasks()), files, time.process_time())


def live(home, *, days, monitor_minutes, poll_seconds, outage_days, small=False):
    """The default funds, two experts and the dashboard or, if `small`, one fund that researches one event a run."""
    monitor = f"*/{monitor_minutes} * * * *" if monitor_minutes < 60 else f"0 */{monitor_minutes // 60} * * *"
    settings = f'[streams]\npoll_seconds = {poll_seconds}\n[schedule]\nmonitor = "{monitor}"\n'
    (home / "oddsmith.toml").write_text(settings + f"expert_seconds = 3600\n{SMALL}" * small)
    if small:
        (folder := home / "playbooks/small").mkdir(parents=True)
        (folder / "playbook.toml").write_text('method = "solo"\n[universe]\nevents = 1')
        (folder / "prompt.md").write_text("Forecast it.")
    common = Common(home=home, sandbox=True, json=True)

    def ask(*command):
        with redirect_stdout(io.StringIO()) as out:
            assert execute([*command, "--sandbox", "--json", "--home", str(home)]) == 0
        return json.loads(out.getvalue())

    if not small:
        ask("watch", "add", *(each["market"] for each in ask("scan", "--min-days", "20", "--limit", "2")["candidates"]))
    with (
        closing(simulated_runtime(common.locate()[0], common.settings())) as runtime,
        (home / "trail.txt").open("w") as trail,
        redirect_stderr(trail),
        redirect_stdout(io.StringIO()) as out,
    ):
        runtime.transport = weather = Weather(runtime.transport, runtime.clock, outage_days)
        keep(common, runtime, None if small else ("127.0.0.1", 0), days, math.inf)
    recap, lines = json.loads(out.getvalue()), (home / "trail.txt").read_text().splitlines()
    jobs = {job["name"]: job for job in recap["jobs"]}
    return Month(weather.samples, lines, jobs, recap["entries"], ask("verify")["entries"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument("--monitor-minutes", type=int, default=30)
    parser.add_argument("--poll-seconds", type=int, default=900)
    gc.set_threshold(100_000)  # as the command line does
    with tempfile.TemporaryDirectory() as home:
        month = live(Path(home), **vars(parser.parse_args()), outage_days=3)
        stored = sum(path.stat().st_size for path in Path(home).glob("sandbox/ledger.db*"))
    print("day  resident MiB  objects  tasks  open files  CPU-s")
    for each in month.samples:
        print(f"{each.day:3}{each.mib:14.0f}{each.objects:9,}{each.tasks:7}{each.files:12}{each.cpu:7.0f}")
    for name, job in month.jobs.items():
        print(f"{name}: {job['times']:,} times, {job['failed']:,} failed")
    for words in ("is failing", "answers again", "research failed", "forecasts again", "unexpected"):
        print(f'"{words}": told {sum(words in line for line in month.trail)} times')
    print(f"{month.verified:,} of {month.entries:,} entries verify, in {stored / 1e6:.0f} MB")
    print(f"{time.process_time():.0f} CPU-s in all, the simulated world's included")


if __name__ == "__main__":
    main()
