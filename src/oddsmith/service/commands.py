"""Running an external playbook's command, such as a coding agent that works through the MCP server."""

import asyncio
import os
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT
from typing import TextIO

from oddsmith.atomic import replace_file
from oddsmith.config.environment import KEY_VARIABLES
from oddsmith.config.playbooks import Playbook
from oddsmith.errors import OddsmithError, redacted

_WITHHELD = {
    *(name for names in KEY_VARIABLES.values() for name in names),
    *("JUPITER_API_KEY", "TRADING_MODE", "ODDSMITH_ALERT_URLS", "ODDSMITH_DASHBOARD_TOKEN"),
}
_MOST_BYTES = 2**16  # of its output, counted from the end
_GRACE_SECONDS = 5


class _Child(asyncio.SubprocessProtocol):
    """Unlike `Process.wait`, it does not wait for whatever the command left holding its output open."""

    def __init__(self) -> None:
        self.output = b""
        self.exited, self.drained = asyncio.Event(), asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self.output = (self.output + data)[-_MOST_BYTES:]

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()


async def run_command(playbook: Playbook, variables: Mapping[str, str], log: Path, *, live: bool = False) -> None:
    """Raises `OddsmithError` unless it exits with 0 in time. What it printed goes to the log and nowhere else."""
    spec, environment = playbook.spec, {name: value for name, value in variables.items() if name not in _WITHHELD}
    if live:  # or the MCP server would show it the account's shadow. With no key, it can send nothing
        environment["TRADING_MODE"] = "live"
    with ExitStack() as stack:
        tether = stack.enter_context(_tether(log))
        try:
            transport, child = await asyncio.get_running_loop().subprocess_exec(
                _Child,
                *spec.command,
                stdin=DEVNULL,
                stdout=PIPE,
                stderr=STDOUT,
                cwd=playbook.folder,
                env=environment,
                start_new_session=True,
                pass_fds=[tether.fileno()] if sys.platform != "win32" else (),
            )
        except OSError as error:
            raise OddsmithError(f"cannot run {spec.command[0]}: {error.strerror}") from error
        stack.enter_context(closing(transport))
        print(transport.get_pid(), file=tether, flush=True)
        try:
            in_time = await _within(spec.timeout_minutes * 60, child.exited)
        finally:
            await _end(transport, child)
            replace_file(log, redacted(child.output.decode(errors="replace")).encode())
    if not in_time:
        raise OddsmithError(f"its command was stopped after {spec.timeout_minutes:g} minutes; see {log}")
    if code := transport.get_returncode():
        raise OddsmithError(f"its command exited with {code}; see {log}")


def end_orphan(log: Path) -> None:
    """End a command that outlived a killed `start`, and so has nobody to time it."""
    with suppress(OSError, ValueError), log.with_suffix(".pid").open() as tether:
        if not _locked_now(tether):  # it still holds the lock, so the number is still its own
            os.killpg(int(tether.read()), signal.SIGKILL)


@contextmanager
def _tether(log: Path) -> Iterator[TextIO]:
    """A locked file that the command inherits."""
    path = log.with_suffix(".pid")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    try:
        with path.open("w") as tether:
            _locked_now(tether)
            yield tether
    finally:
        path.unlink(missing_ok=True)


def _locked_now(file: TextIO) -> bool:
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


async def _end(transport: asyncio.SubprocessTransport, child: _Child) -> None:
    """End it, and everything that it started. Windows has no such groups; there, closing the transport ends it."""
    for number in (signal.SIGTERM, signal.SIGKILL) if os.name == "posix" else ():
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(transport.get_pid(), number)
        await _within(_GRACE_SECONDS, child.drained)


async def _within(seconds: float, event: asyncio.Event) -> bool:
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)
    return event.is_set()
