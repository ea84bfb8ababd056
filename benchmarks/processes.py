"""Running a whole process and reading what it used."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from http.client import HTTPConnection
from subprocess import DEVNULL, PIPE
from typing import NamedTuple

ODDSMITH = [sys.executable, "-m", "oddsmith"]


class Usage(NamedTuple):
    cpu: float
    wall: float
    mib: float
    output: str


def measure(command, port=None, **variables):
    """None of the caller's own Oddsmith settings or keys is passed on. A server is stopped once its `port` answers."""
    own = ("ODDSMITH_", "LLM_", "KALSHI_", "POLYMARKET_", "TAVILY_", "TRADING_MODE", "EXCHANGE_ID")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(own)} | variables
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # or every run would time the compiler
    began = time.perf_counter()
    with tempfile.TemporaryFile("w+") as errors:
        with subprocess.Popen(
            command, stdin=DEVNULL, stdout=PIPE, stderr=errors, env=environment, text=True
        ) as process:
            if port:
                _stop_once_up(process, port)
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode and not port:
            errors.seek(0)
            raise SystemExit(f"{command} failed:\n{errors.read()}")
    mib = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Usage(usage.ru_utime + usage.ru_stime, time.perf_counter() - began, mib, output)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def _stop_once_up(process, port):
    for _ in range(600):
        with suppress(OSError), closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
            connection.request("GET", "/")
            connection.getresponse()
            return process.terminate()
        time.sleep(0.1)
    process.kill()
    raise SystemExit(f"{process.args} never answered")
