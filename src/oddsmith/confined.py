"""Work that a stranger's bytes could make endless, done in a child process: a thread cannot be stopped or capped."""

import atexit
import faulthandler
import os
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TypeVar

import msgspec

T = TypeVar("T")

_MOST_MEMORY = 512 * 2**20


class Confined:
    """Runs a module that calls `serve`. May be used from several threads."""

    def __init__(self, module: str, variables: Callable[[], Mapping[str, str]]) -> None:
        self._module, self._variables = module, variables
        self.idle: list[subprocess.Popen[bytes]] = []  # kept, since starting one takes far longer than most work
        atexit.register(self._end_all)

    def ask(self, question: object, shape: type[T], seconds: float) -> T | None:
        """Blocks. None if it took too much time or memory."""
        child = self._child()
        assert child.stdin
        assert child.stdout
        with suppress(OSError, msgspec.DecodeError):
            child.stdin.write(msgspec.json.encode((seconds, question)) + b"\n")
            child.stdin.flush()
            answer = msgspec.json.decode(child.stdout.readline(), type=shape)
            self.idle.append(child)
            return answer
        _end(child)
        return None

    def _child(self) -> subprocess.Popen[bytes]:
        with suppress(IndexError):
            while (child := self.idle.pop()).poll() is not None:
                _end(child)
            return child
        return subprocess.Popen(
            [sys.executable, "-P", "-m", self._module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**self._variables(), "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            start_new_session=True,  # so that Ctrl-C spares it for the last alerts; it ends with its input
        )

    def _end_all(self) -> None:
        while self.idle:
            _end(self.idle.pop())


def _end(child: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), child:
        child.kill()


def serve(work: Callable[[T], object], shape: type[T]) -> None:
    if sys.platform == "linux":  # elsewhere only the time is capped
        import resource

        with suppress(ValueError):  # a lower cap is in force
            resource.setrlimit(resource.RLIMIT_AS, (_MOST_MEMORY, _MOST_MEMORY))
    answers, sys.stdout = sys.stdout.buffer, sys.stderr  # a library may print
    for line in sys.stdin.buffer:
        seconds, question = msgspec.json.decode(line, type=tuple[float, msgspec.Raw])
        faulthandler.dump_traceback_later(seconds, exit=True)  # which ends even a loop inside a C library
        answer = work(msgspec.json.decode(question, type=shape))
        faulthandler.cancel_dump_traceback_later()
        answers.write(msgspec.json.encode(answer) + b"\n")
        answers.flush()
