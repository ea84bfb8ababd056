"""Replaying the tape. Each step is taken again, and waits for each of its readings just as long as it did then."""

from collections.abc import Callable, Coroutine, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from oddsmith.backtest.recorded import Recorded
from oddsmith.backtest.submissions import Submissions
from oddsmith.backtest.tape_venues import Question, TapeVenues
from oddsmith.catalog.frames import Frame, Seen, Step
from oddsmith.engine.functions import Function
from oddsmith.engine.steps import Steps

_CUT_OFF = timedelta(minutes=10)  # of silence from a step, whose process must have been killed


@dataclass
class _Taking:
    work: Coroutine[Question, Seen[Any] | None, None]
    heard_at: datetime
    question: Question | None = None  # None once it is done

    def go_on(self, seen: Seen[Any] | None) -> None:
        try:
            self.question = self.work.send(seen)
        except StopIteration:
            self.question = None

    def hear(self, frame: Frame) -> None:
        """Other settings ask other questions. One that this reading answers in part is answered from what is known."""
        self.heard_at, read = frame.at, frame.value.found.keys() | frame.value.refused.keys()
        if self.question and self.question[0] == frame.kind and self.question[1] & read:
            self.go_on(frame.value if self.question[1] == read else None)

    def finish(self) -> None:
        while self.question:
            self.go_on(None)


class TapeReplay:
    def __init__(
        self, venues: TapeVenues, recorded: Recorded, submissions: Submissions, functions: dict[str, Function]
    ) -> None:
        self._venues, self._recorded, self._submissions, self._functions = venues, recorded, submissions, functions
        self._taking: dict[int, _Taking] = {}

    def replay(self, frames: Iterable[Frame], tell: Callable[[], None]) -> None:
        for frame in frames:
            for key in [key for key, each in self._taking.items() if frame.at - each.heard_at > _CUT_OFF]:
                self._taking.pop(key).work.close()
            self._recorded.reach(getattr(frame.value, "entries", 0))
            self._venues.past.clock.reach(frame.at)
            self._play(frame)
            if frame.kind == "end":
                tell()
        for each in self._taking.values():
            each.work.close()

    def _play(self, frame: Frame) -> None:
        match frame.value:
            case Step() as step:
                self._taking[step.id] = taking = _Taking(self._take(step), frame.at)
                taking.go_on(None)
            case int(ended):
                if ended in self._taking:
                    self._taking.pop(ended).finish()
            case value:
                self._venues.learn(frame)
                if isinstance(value, Seen) and value.step in self._taking:
                    self._taking[value.step].hear(frame)

    async def _take(self, step: Step) -> None:
        venues, recorded, steps = self._venues, self._recorded, Steps(self._venues.past, step.venue)
        new = step.name != "pull"  # whether funds that the real run lacked take it too
        taking = (fund for fund in recorded.funds if fund.id in step.funds or (new and fund.id not in recorded.real))
        funds, catalogs = [fund.on(step.venue) for fund in taking], venues.catalogs(step.sweeps)
        steps.functions = self._functions
        for reader in venues.stand_ins:
            reader.play_money = reader.name in step.play_money
        match step.name:
            case "watch":
                venues.marking()
                await steps.watch(funds)
            case "mark":
                await steps.mark(funds)
            case "sample" | "code":
                await steps.code(funds, catalogs, sampling=step.name == "sample")
            case "trade":
                self._submissions.admit(venues.past.clock.now())
                self._submissions.submit(funds, list(self._submissions.waiting))
                await steps.trade(funds, catalogs)
                venues.traded_on(step.sweeps)
            case "pull":
                await steps.pull(funds)
