"""Ending a command that runs until it is told to stop."""

import asyncio
import signal
import sys
from collections.abc import Awaitable


async def until_signalled(work: Awaitable[None], stopping: asyncio.Event, awaited: str = "any order in flight") -> None:
    """The first signal asks the work to end. A second kills the process, which the ledger is built to survive."""
    loop, numbers = asyncio.get_running_loop(), [signal.SIGINT, signal.SIGTERM]
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        numbers.append(signal.SIGHUP)

    def stop() -> None:
        stopping.set()
        print(f"Stopping once {awaited} has ended. A second signal does not wait.", file=sys.stderr)

    def on_signal(*_: object) -> None:
        for number in numbers[:2]:  # a terminal that closes may hang up twice
            signal.signal(number, signal.SIG_DFL)
        loop.call_soon_threadsafe(stop)

    before = {number: signal.signal(number, on_signal) for number in numbers}
    try:
        await work
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
