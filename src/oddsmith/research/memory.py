"""What an agent carries from one cycle to the next. It is advice only: nothing in it can support an order."""

from collections.abc import Callable
from datetime import date, datetime, timedelta
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from oddsmith.research.toolbox import Json, Tool, ToolError

MOST_NOTES = MOST_BELIEFS = 12
Line = Annotated[str, Meta(min_length=1, max_length=400)]


class Scope(Struct, frozen=True, forbid_unknown_fields=True):
    account: str
    profile: str
    label: str


class Jotting(Struct, frozen=True, array_like=True):
    day: date
    text: Line


class Conviction(Struct, frozen=True, omit_defaults=True):
    subject: Annotated[str, Meta(min_length=1, max_length=120)]
    kind: Literal["fact", "hypothesis", "base_rate", "rule_reading"]
    text: Annotated[str, Meta(max_length=400)]
    cites: Annotated[tuple[Line, ...], Meta(max_length=3)] = ()
    probability: Annotated[float, Meta(ge=0, le=1)] | None = None
    days: Annotated[int, Meta(ge=1, le=365)] = 14


class StoredBelief(Struct, frozen=True):
    day: date
    belief: Conviction


class Memory(Struct, frozen=True, forbid_unknown_fields=True):
    scope: Scope
    notes: Annotated[tuple[Jotting, ...], Meta(max_length=MOST_NOTES)] = ()
    beliefs: Annotated[tuple[StoredBelief, ...], Meta(max_length=MOST_BELIEFS)] = ()
    next_cycle: Jotting | None = None


class _Text(Struct):
    text: Line


class Notebook:
    """Stages changes. `was_seen` says whether a market or an address came up in this cycle."""

    def __init__(self, memory: Memory, now: datetime, was_seen: Callable[[str], bool]) -> None:
        self._today, self._was_seen = now.date(), was_seen
        current = tuple(each for each in memory.beliefs if self._today - each.day <= timedelta(each.belief.days))
        self.shown: Json = {"notes": memory.notes, "beliefs": current, "your_plan": memory.next_cycle}
        self.staged = replace(memory, beliefs=current, next_cycle=None)
        believing = (
            "Store a belief for `days`, in place of any on its subject; empty text forgets it. "
            "`cites`: URLs or market ids seen in this cycle."
        )
        self.tools = [
            Tool("note", "Keep a note of up to 400 characters for later cycles.", _Text, self._note, writes=True),
            Tool("believe", believing, Conviction, self._believe, writes=True),
            Tool("plan_next", "Say what the next cycle should look at.", _Text, self._plan, writes=True),
        ]

    async def _note(self, given: _Text) -> Json:
        return self._stage(notes=(*self.staged.notes, Jotting(self._today, given.text))[-MOST_NOTES:])

    async def _believe(self, given: Conviction) -> Json:
        others = tuple(each for each in self.staged.beliefs if each.belief.subject != given.subject)
        if not given.text:
            return self._stage(beliefs=others)
        if not (cites := tuple(filter(self._was_seen, given.cites))):
            raise ToolError("it was dropped, since it cites no address or market that was seen in this cycle")
        return self._stage(beliefs=(*others, StoredBelief(self._today, replace(given, cites=cites)))[-MOST_BELIEFS:])

    async def _plan(self, given: _Text) -> Json:
        return self._stage(next_cycle=Jotting(self._today, given.text))

    def _stage(self, **changes: object) -> Json:
        self.staged = replace(self.staged, **changes)
        return {"kept": "once this cycle completes"}
