"""One replay of a plan, from its first moment to its last."""

from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime

from oddsmith.backtest.board import Board
from oddsmith.backtest.file_replay import FileReplay
from oddsmith.backtest.past import Past, PastClock
from oddsmith.backtest.plan import Plan
from oddsmith.backtest.quote_file import QuoteFile
from oddsmith.backtest.submissions import Submissions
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
    return _from_file(plan, plan.file, tell) if plan.file else _from_tape(plan, tell)


def _from_file(plan: Plan, file: QuoteFile, tell: Tell) -> Replayed:
    start, end = (datetime.fromtimestamp(at, UTC) for at in file.columns["observed_at"][[0, -1]].tolist())
    past, steps = _begun(plan, start)
    board = Board(past, file, plan.assumptions)
    submissions = Submissions(plan.submissions, board, plan.assumptions.forecast_hours)
    past.play(FileReplay(board, steps, submissions, plan.assumptions).replay(_teller(past, end, tell)))
    needed = board.assumed | ({"forecast_hours"} if plan.submissions else set())
    assumed = plan.assumptions.told(needed, set(map(venue_of, file.names)))
    return Replayed(past, start, end, len(file.market), assumed, plan.left_out + board.left_out + submissions.left_out)


def _from_tape(plan: Plan, tell: Tell) -> Replayed:
    from oddsmith.backtest.recorded import Recorded
    from oddsmith.backtest.tape_replay import TapeVenues

    with closing(Runtime(plan.home, plan.settings, plan.environment)) as real:
        if (span := real.tape.span()) is None:
            raise InputError(f"the tape in {real.tape.folder} is empty: cycles record it. Or name a file of quotes")
        past, steps = _begun(plan, span[0])
        venues = TapeVenues(past, real.tape.frames(until=span[1]), plan.assumptions)
        submissions = Submissions(plan.submissions, venues, plan.assumptions.forecast_hours)
        with real.ledger.read() as reading:
            recorded = Recorded(past, reading.history(), venues.fees, plan.only)
            past.play(venues.replay(steps, recorded, submissions, _teller(past, span[1], tell)))
            recorded.reach(reading.head().entries)  # what research cost after the last step
    if not recorded.funds:
        raise InputError(f"there is no fund {plan.only}, in the settings or on the tape")
    assumed = plan.assumptions.told(venues.assumed | ({"forecast_hours"} if plan.submissions else set()), ())
    return Replayed(past, *span, venues.quotes, assumed, plan.left_out + submissions.left_out)


def _begun(plan: Plan, start: datetime) -> tuple[Past, Steps]:
    playbooks = {name: each.with_models(None, None) for name, each in plan.playbooks.items()}
    past = Past(plan.home, plan.settings, plan.environment, PastClock(start), _playbooks=playbooks)
    past.begin()
    steps = Steps(past)
    steps.functions |= plan.functions
    return past, steps


def _teller(past: Past, end: datetime, tell: Tell) -> Callable[[], None]:
    return lambda: tell(f"Replaying {past.clock.now():%Y-%m-%d %H:%M} of {end:%Y-%m-%d %H:%M}")
