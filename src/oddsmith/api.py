"""Oddsmith from Python. These names are the ones that stay: see docs/python.md."""

import csv
from collections.abc import Iterable, Mapping
from contextlib import closing
from decimal import Decimal
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, get_args

import numpy as np

from oddsmith.backtest import results
from oddsmith.backtest.plan import plan_for
from oddsmith.backtest.results import HELD_OUT, Backtest, Outcome
from oddsmith.config.environment import exchange_id, load_environment, read_variables
from oddsmith.config.files import own_path
from oddsmith.config.home import Home
from oddsmith.config.settings import load_settings
from oddsmith.decide.favourites import Column, Quotes
from oddsmith.engine.functions import Function
from oddsmith.engine.runtime import Runtime
from oddsmith.errors import InputError, OddsmithError
from oddsmith.reports.results.cells import DateOrder
from oddsmith.reports.results.file_scores import FEE_RATE, FileScores, score_forecasts
from oddsmith.reports.results.forecast_file import read_forecasts

__all__ = ["Backtest", "Column", "FileScores", "InputError", "OddsmithError", "Outcome", "Quotes", "backtest", "score"]

File = str | PathLike[str]


def score(
    forecasts: File | Iterable[Mapping[str, Any]],
    *,
    fee_rate: float | Decimal = FEE_RATE,
    dates: DateOrder | None = None,
) -> FileScores:
    """Judge a CSV file of forecasts, or rows with the same columns, by the rules that judge a playbook."""
    _check(dates)
    if not 0 <= fee_rate <= 1:
        raise InputError(f"fee_rate must be from 0 to 1, not {fee_rate}")
    with TemporaryDirectory() as folder:
        path = _path(forecasts) if isinstance(forecasts, str | PathLike) else _saved(forecasts, Path(folder, "rows"))
        rows = read_forecasts(path, dates)
    return score_forecasts(rows, fee_rate=Decimal(str(fee_rate)))


def backtest(
    quotes: File | None = None,
    *,
    playbooks: File | Function | Iterable[File | Function] = (),
    forecasts: File | None = None,
    settings: Mapping[str, Any] | None = None,
    sweep: Mapping[str, Iterable[Any]] | None = None,
    fund: str | None = None,
    held_out: float = HELD_OUT,
    jobs: int | None = None,
    dates: DateOrder | None = None,
    home: File | None = None,
    config: File | None = None,
    sandbox: bool = False,
) -> Outcome:
    """Replay a CSV file of quotes or, with none, the tape, as `oddsmith backtest` does.

    `settings` and `sweep` take the keys of its `--set`. A file is replayed on the default settings unless `home` or
    `config` is given, so that a script gives the same result on any machine.
    """
    variables = read_variables(None) if home or not quotes else {}
    changes = {key: [_plain(value)] for key, value in (settings or {}).items()}
    changes |= {key: [_plain(each) for each in _several(values)] for key, values in (sweep or {}).items()}
    _check(dates)
    with TemporaryDirectory() as empty:
        place = Home.locate(_path(home) if home else Path(empty) if quotes else None, variables, simulated=sandbox)
        named = config or variables.get("ODDSMITH_CONFIG")
        chosen = load_settings(place.settings_file(_path(named) if named else None)).with_account(
            exchange_id(variables)
        )
        with closing(Runtime(place, chosen, load_environment({} if sandbox else variables))) as runtime:
            given = [each if callable(each) else _path(each) for each in _several(playbooks)]
            plan = plan_for(
                runtime, _path(quotes) if quotes else None, given, _path(forecasts) if forecasts else None, dates, fund
            )
        return results.backtest(plan, changes, held_out=held_out, jobs=jobs)


def _several(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def _check(dates: str | None) -> None:
    if dates not in (None, *get_args(DateOrder)):
        raise InputError(f"dates must be {' or '.join(get_args(DateOrder))}, not {dates!r}")


def _path(file: File) -> Path:
    return own_path(Path(file), repr(str(file)))


def _saved(rows: Iterable[Mapping[str, Any]], path: Path) -> Path:
    """As a file, so that rows are read and checked just as a file's are."""
    rows = list(rows)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
        writer.writeheader()
        writer.writerows(rows)
    return path
