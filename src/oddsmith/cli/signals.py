"""Ending a command that runs until it is told to stop."""

import asyncio
import signal
from collections.abc import Awaitable

from oddsmith.cli.output import Screen

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


async def until_signalled(work: Awaitable[None], stopping: asyncio.Event) -> None:
    """The first signal asks the work to end. A second kills the process, which the ledger is built to survive."""
    loop = asyncio.get_running_loop()

    def stop() -> None:
        stopping.set()
        Screen(stderr=True).line("Stopping once any order in flight has ended. A second signal does not wait.", "dim")

    def on_signal(*_: object) -> None:
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        loop.call_soon_threadsafe(stop)

    before = {number: signal.signal(number, on_signal) for number in _SIGNALS}
    try:
        await work
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
