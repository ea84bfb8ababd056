"""Seeded boards, replayed twice."""

import random

import msgspec
import numpy as np
import pytest

from oddsmith.backtest import alarms
from oddsmith.backtest.plan import plan_for
from oddsmith.backtest.replay import replay
from oddsmith.config.environment import load_environment
from oddsmith.config.home import Home
from oddsmith.config.settings import Settings
from oddsmith.engine.runtime import Runtime
from oddsmith.ledger.entries import CurveFitted, Forecasted, Intended
from tests.backtest.conftest import at, quote, save

HOURS = 40


def board(seed, minutes):
    """Quotes, and forecasts of them. Markets settle all the way through, so standings and the curve move."""
    rng, quotes, forecasts = random.Random(seed), [], []
    for number in range(12):
        ends, cents = 60 * rng.randint(4, HOURS), rng.choice([8, 30, 50, 88, 92])
        about = {"event": f"E{number // 3}", "exclusive": number < 6, "outcome": int(rng.random() < cents / 100)}
        about |= {"closes_at": at(hours=HOURS + 2), "resolved_at": at(minutes=ends)}
        for minute in sorted(rng.sample(range(0, ends, minutes), 12)):
            cents = min(96, max(3, cents + rng.randint(-6, 6)))
            quotes.append(quote(f"M{number}", cents / 100, (cents + rng.randint(1, 2)) / 100, minutes=minute, **about))
            if rng.random() < 0.15:
                made = {"made_at": at(minutes=minute - 1), "probability": round(rng.random(), 2)}
                forecasts.append({"venue": "kalshi", "market": f"M{number}", **made})
    return quotes, forecasts


def decisions(folder, quotes, forecasts, function):
    runtime = Runtime(Home(folder / "home"), Settings(), load_environment({}))
    files = save(folder / "quotes.csv", quotes), save(folder / "forecasts.csv", forecasts)
    plan = plan_for(runtime, files[0], [function], files[1], None, None)
    changes = {"exits.stop_loss": 0.15, "exits.take_gain": 0.2, "universe.revisit_hours": 3}
    plan = plan.changed({f"playbooks.{function.__name__}.{key}": value for key, value in changes.items()})
    return [
        (entry.at.isoformat(), msgspec.structs.replace(fact, order="") if isinstance(fact, Intended) else fact)
        for entry in replay(plan.changed({"curve.prior_events": 1})).past.views.written
        if isinstance(fact := entry.fact, Intended | Forecasted | CurveFitted)
    ]


@pytest.mark.parametrize("seed", range(6))
def test_changing_anything_after_a_moment_changes_no_decision_before_it(tmp_path, seed):
    def made_anew():
        seen = []

        def prying(quotes):
            """It leans on all that it can reach: other rows, whatever its columns are views of, and its memory."""
            seen.append(np.mean(quotes.yes_ask if quotes.yes_ask.base is None else quotes.yes_ask.base))
            return np.clip(quotes.mid + (np.mean(seen) - 0.5) * quotes.gamma, 0.01, 0.99)

        return prying

    (quotes, forecasts), (others, later) = board(seed, 7), board(seed + 100, 7)
    moment = at(hours=random.Random(seed).randint(8, 24))
    unsettled = {"outcome": 0, "resolved_at": at(hours=HOURS + 1)}
    changed = [
        row | (unsettled if row["resolved_at"] > moment else {}) for row in quotes if row["observed_at"] <= moment
    ]
    open_then = {row["market"] for row in quotes if row["resolved_at"] > moment} | {"NEW"}
    changed += [row | unsettled for row in others if row["observed_at"] > moment and row["market"] in open_then]
    changed.append(quote("A-NEW", observed_at=at(hours=25)))
    told = [row for row in forecasts if row["made_at"] <= moment] + [row for row in later if row["made_at"] > moment]
    first, second = decisions(tmp_path, quotes, forecasts, made_anew()), decisions(tmp_path, changed, told, made_anew())
    before = [each for each in first if each[0] <= moment]
    assert before == [each for each in second if each[0] <= moment]
    assert any(isinstance(fact, Intended) for _, fact in before)
    assert first != second


@pytest.mark.parametrize("seed", range(4))
def test_waking_the_engine_at_every_pass_gives_the_same_orders(tmp_path, monkeypatch, seed):
    def drifting(quotes):
        return np.where(quotes.mid > 0.25, quotes.mid**0.4, np.nan)

    quotes, forecasts = board(seed, 5)
    screened, passes = decisions(tmp_path, quotes, forecasts, drifting), alarms.Alarms.passes

    def always(self, block):
        for each in passes(self, block):
            everything = block.market[each.start : each.end].tolist()
            yield msgspec.structs.replace(each, leads=everything, live=everything)

    monkeypatch.setattr(alarms.Alarms, "passes", always)
    assert decisions(tmp_path, quotes, forecasts, drifting) == screened
    assert len({fact.intent.purpose for _, fact in screened if isinstance(fact, Intended)}) > 2
