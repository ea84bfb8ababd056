"""One replay of a plan, from its first moment to its last."""

import gc
import pickle
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import closing, redirect_stdout
from dataclasses import dataclass
from datetime import UTC, datetime

from oddsmith.backtest.board import Board
from oddsmith.backtest.file_replay import FileReplay
from oddsmith.backtest.past import Past, PastClock
from oddsmith.backtest.plan import Plan
from oddsmith.backtest.quote_file import QuoteFile
from oddsmith.backtest.recorded import Recorded
from oddsmith.backtest.submissions import Submissions
from oddsmith.backtest.tape_replay import TapeReplay
from oddsmith.backtest.tape_venues import TapeVenues
from oddsmith.domain.markets import venue_of
from oddsmith.engine.runtime import Runtime
from oddsmith.engine.steps import Steps
from oddsmith.errors import InputError

Tell = Callable[[str], None]


@dataclass(frozen=True)
class Replayed:
    past: Past
    start: datetime  # of its record, as is `end`; markets may settle later
    end: datetime
    quotes: int
    assumed: dict[str, str]
    left_out: Counter[str]


def replay(plan: Plan, tell: Tell = lambda _: None) -> Replayed:
    # A replay keeps most of what it makes, so looking for garbage as often as Python does by default finds none.
    thresholds = gc.get_threshold()
    gc.set_threshold(thresholds[0] and max(thresholds[0], 100_000))
    try:
        return _from_file(plan, plan.file, tell) if plan.file else _from_tape(plan, tell)
    finally:
        gc.set_threshold(*thresholds)


def _from_file(plan: Plan, file: QuoteFile, tell: Tell) -> Replayed:
    start, end = (datetime.fromtimestamp(at, UTC) for at in file.columns["observed_at"][[0, -1]].tolist())
    past, steps = _begun(plan, start)
    board = Board(past, file, plan.assumptions)
    submissions = Submissions(plan.submissions, board, plan.assumptions.forecast_hours)
    # Nothing in a file waits, so no event loop is needed, and a notebook's own is not in the way.
    with closing(past.catalogs), redirect_stdout(sys.stderr):
        for _ in FileReplay(board, steps, submissions, plan.assumptions).replay(_teller(past, end, tell)).__await__():
            raise AssertionError("a replay tried to wait")
    needed = board.assumed | ({"forecast_hours"} if plan.submissions else set())
    assumed = plan.assumptions.told(needed, set(map(venue_of, file.names)))
    return Replayed(past, start, end, len(file.market), assumed, plan.left_out + board.left_out + submissions.left_out)


def _from_tape(plan: Plan, tell: Tell) -> Replayed:
    with closing(Runtime(plan.home, plan.settings, plan.environment)) as real:
        if (span := real.tape.span()) is None:
            state = "damaged: move it away" if real.tape.days() else "empty: cycles record it"
            raise InputError(f"the tape in {real.tape.folder} is {state}. Or name a file of quotes")
        past, steps = _begun(plan, span[0])
        gaps = Counter(
            {"days with nothing on the tape": (span[1].date() - span[0].date()).days + 1 - len(real.tape.days())}
        )
        venues = TapeVenues(past, plan.assumptions)
        submissions = Submissions(plan.submissions, venues, plan.assumptions.forecast_hours)
        with real.ledger.read() as reading, closing(past.catalogs):
            recorded = Recorded(past, reading.history(), venues.fees, plan.only)
            TapeReplay(venues, recorded, submissions, steps.functions).replay(
                real.tape.frames(until=span[1]), _teller(past, span[1], tell)
            )
            recorded.reach(reading.head().entries)  # what research cost after the last step
    if not recorded.funds:
        raise InputError(f"there is no fund {plan.only}, in the settings or on the tape")
    assumed = plan.assumptions.told(venues.assumed | ({"forecast_hours"} if plan.submissions else set()), ())
    return Replayed(past, *span, venues.quotes, assumed, plan.left_out + gaps + submissions.left_out)


def _begun(plan: Plan, start: datetime) -> tuple[Past, Steps]:
    playbooks = {name: each.with_models(None, None) for name, each in plan.playbooks.items()}
    past = Past(plan.home, plan.settings, plan.environment, PastClock(start), _playbooks=playbooks)
    past.begin()
    steps = Steps(past)
    steps.functions |= {name: pickle.loads(each) for name, each in plan.functions.items()}
    return past, steps


def _teller(past: Past, end: datetime, tell: Tell) -> Callable[[], None]:
    return lambda: tell(f"Replaying {past.clock.now():%Y-%m-%d %H:%M} of {end:%Y-%m-%d %H:%M}")
