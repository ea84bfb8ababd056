"""Keeping each call's result, so that a job that is run again pays only for what it had not finished.

A result is found by what was asked, not by its place in a sequence, because a job's roles run side by side in no fixed
order. A job that takes another path the second time therefore pays again, and is never given another call's answer.
"""

import hashlib
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Generic, TypeVar

import msgspec

T = TypeVar("T")


@dataclass(frozen=True)
class Checkpoints:
    done: Mapping[str, str]  # by key, from earlier attempts at the job
    save: Callable[[str, str], Awaitable[None]] | None
    redact: Callable[[str], str]
    asked: Counter[str] = field(default_factory=Counter)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        current, trail = _current.set(self), _trail.set("")
        try:
            yield
        finally:
            _current.reset(current)
            _trail.reset(trail)


_current: ContextVar[Checkpoints | None] = ContextVar("checkpoints", default=None)
_trail = ContextVar("trail", default="")  # a hash of this task's steps so far, which tells an ensemble's runs apart


class _Saved(msgspec.Struct):
    text: str  # the result, or the message of a failure
    failure: int | None = None  # which of the step's


@dataclass(frozen=True)
class Checkpointed(Generic[T]):
    name: str
    encode: Callable[[T], bytes]
    decode: Callable[[str], T]
    failures: tuple[type[Exception], ...]  # kept like results, since what follows depends on them; the narrowest first
    in_turn: bool = True  # whether it always comes at the same point of the same task

    @staticmethod
    def of(
        name: str, shape: type[T], failures: tuple[type[Exception], ...], *, in_turn: bool = True
    ) -> "Checkpointed[T]":
        return Checkpointed(name, msgspec.json.encode, partial(msgspec.json.decode, type=shape), failures, in_turn)

    async def take(self, request: object, call: Callable[[], Awaitable[T]]) -> T:
        if (job := _current.get()) is None:
            return await call()
        asked = _digest((_trail.get() if self.in_turn else "") + job.redact(msgspec.json.encode(request).decode()))
        job.asked[asked] += 1
        key = f"{self.name} {asked} {job.asked[asked]}"
        if (kept := job.done.get(key)) is None:
            kept = job.redact(msgspec.json.encode(await self._call(call)).decode())
            if job.save:
                await job.save(key, kept)
        if self.in_turn:
            _trail.set(_digest(key + kept))
        saved = msgspec.json.decode(kept, type=_Saved)
        if saved.failure is not None:
            raise self.failures[saved.failure](saved.text)
        return self.decode(saved.text)

    async def _call(self, call: Callable[[], Awaitable[T]]) -> _Saved:
        try:
            return _Saved(self.encode(await call()).decode())
        except self.failures as error:
            return _Saved(str(error), [isinstance(error, each) for each in self.failures].index(True))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
