"""Sending the news. Each address has a stored cursor, which moves only once that address has taken the message."""

import asyncio
import threading
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING

import filelock

from oddsmith.config.schedule import Topic
from oddsmith.engine.runtime import Runtime
from oddsmith.service.cursors import load, store
from oddsmith.service.notices import TRADES, Cursor, News, cursor_now, news_since
from oddsmith.venues.protocol import JUPITER_CREDIT

if TYPE_CHECKING:
    from oddsmith.service.addresses import Address

_NAME = "alerts"
_ORIGIN = ""  # the cursor from before any address was told anything
_MOST_TRADES = 10  # lines in a message
_LONGEST_REST = timedelta(hours=1)
_LATE = timedelta(minutes=15)


class Alerts:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._turn = runtime, threading.Lock()
        self._failing: dict[str, tuple[int, datetime]] = {}  # by address: failures in a row, and when the last was
        self._told_of_outage: set[str] = set()

    @cached_property
    def addresses(self) -> "tuple[list[Address], list[str]]":
        """Those that can be used, and what is wrong with the others."""
        if not self._runtime.environment.alert_urls:
            return [], []
        from oddsmith.service.addresses import addresses_in  # Apprise is slow to import

        return addresses_in(self._runtime.environment.alert_urls)

    def begin(self) -> None:
        """Before a cycle, so that the first alerts ever are of that cycle, and not of all history."""
        if self._runtime.environment.alert_urls and not self._stored():
            store(self._runtime, _NAME, {_ORIGIN: cursor_now(self._runtime)})

    async def deliver(self, jobs: Mapping[str, str] | None = None, *, last_chance: bool = False) -> list[str]:
        """Returns what went wrong. Sending is done in a thread, so it holds up nothing."""
        addresses, problems = self.addresses
        self._told_of_outage.clear()
        if due := [each for each in addresses if last_chance or not self._is_resting(each)]:
            with suppress(filelock.Timeout):  # another process is sending the same news
                async with self._runtime.lock(_NAME, wait=False):
                    await asyncio.to_thread(self._tell, due, jobs or {})
        failing = (each.name for each in addresses if each.key in self._failing)
        return problems + [f"{name} did not take its alert, which will be sent again" for name in failing]

    async def tell_outage(self, problem: str) -> None:
        """From memory, since all other news is read from the ledger. Once for each address, until it is back."""
        lines = [f"The ledger cannot be read, so nothing is traded and no stop is watched: {problem}"]
        for address in (each for each in self.addresses[0] if each.key not in self._told_of_outage):
            if await asyncio.to_thread(address.send, title(self._runtime, "ledger"), lines, trouble=True):
                self._told_of_outage.add(address.key)

    def _tell(self, addresses: "list[Address]", jobs: Mapping[str, str]) -> None:
        runtime = self._runtime
        with self._turn:  # a thread outlives the cancelled task that began it
            stored = self._stored()
            # A new address carries on from the others, so that replacing a token loses nothing.
            latest = max(stored.values(), key=lambda each: each.seq) if stored else cursor_now(runtime)
            cursors = dict.fromkeys((each.key for each in addresses), latest) | stored
            for address in addresses:
                news = news_since(runtime, cursors[address.key], runtime.settings.alerts, jobs)
                if not news.notices or self._send(address, news):
                    cursors[address.key] = news.cursor
                if cursors != stored:
                    store(runtime, _NAME, stored := dict(cursors))

    def _send(self, address: "Address", news: News) -> bool:
        now, trouble = self._runtime.clock.now(), any(each.trouble for each in news.notices)
        if sent := address.send(title(self._runtime, _tally(news.counts)), _lines(news, now), trouble=trouble):
            self._failing.pop(address.key, None)
        else:
            self._failing[address.key] = (self._failing.get(address.key, (0, now))[0] + 1, now)
        return sent

    def _is_resting(self, address: "Address") -> bool:
        if address.key not in self._failing:
            return False
        failures, last = self._failing[address.key]
        return abs(self._runtime.clock.now() - last) < min(timedelta(minutes=2 ** min(failures - 1, 10)), _LONGEST_REST)

    def _stored(self) -> dict[str, Cursor]:
        """Those that are not ahead of the ledger, as they would be of one that was restored from a backup."""
        cursors = load(self._runtime, _NAME, dict[str, Cursor])
        with self._runtime.ledger.read() as reading:
            head = reading.head().entries
        return {key: each for key, each in cursors.items() if each.seq <= head}


def title(runtime: Runtime, subject: str) -> str:
    return f"Oddsmith{' SANDBOX (simulated)' * runtime.home.simulated}: {subject}"


def _lines(news: News, now: datetime) -> list[str]:
    """Trades give way to anything that may need the operator."""
    trades = [each for each in news.notices if each.topic in TRADES]
    shown = [each for each in news.notices if each.topic not in TRADES] + trades[:_MOST_TRADES]
    lines = [f"{each.at:%m-%d %H:%M} UTC: " * (now - each.at > _LATE) + each.text for each in shown]
    if left := news.counts - Counter(each.topic for each in shown):
        lines.append(f"Not shown: {_tally(left)}. The ledger has them all.")
    return lines + [JUPITER_CREDIT] * any("jupiter:" in line for line in lines)


def _tally(counts: Counter[Topic]) -> str:
    return ", ".join(
        f"{count:,} {topic}{'s' * (count > 1)}" if topic in TRADES else topic for topic, count in counts.items()
    )
