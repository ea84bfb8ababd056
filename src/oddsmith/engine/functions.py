"""Calling the function of a `code` playbook. It is the user's own code, and can fail in any way."""

import pkgutil
import runpy
import traceback
from collections.abc import Callable
from pathlib import Path

import numpy as np

from oddsmith.config.playbooks import Playbook
from oddsmith.decide.favourites import Column, Quotes

Function = Callable[[Quotes], Column]

_CONTRACT = "it must return one probability from 0 to 1, or NaN, for each row"


class PlaybookError(Exception):
    pass


def answer_of(playbook: Playbook, loaded: dict[str, Function], quotes: Quotes) -> Column:
    """Call a playbook's function, which is loaded once into `loaded`. The caller keeps what it prints off stdout."""
    shape = quotes.days.shape
    try:
        if playbook.name not in loaded:
            loaded[playbook.name] = _load(playbook)
        chance = np.asarray(loaded[playbook.name](quotes), dtype=np.float64)
    except (Exception, SystemExit) as error:
        raise PlaybookError(f"{type(error).__name__}: {error}{_where(error, playbook)}") from error
    if chance.shape != shape:
        raise PlaybookError(_CONTRACT)
    return chance


def probabilities(answer: Column) -> list[float]:
    chances: list[float] = answer.tolist()
    if any(each < 0 or each > 1 for each in chances):
        raise PlaybookError(_CONTRACT)
    return chances


def _where(error: BaseException, playbook: Playbook) -> str:
    """The deepest line of the playbook's own files, or else of the file that its function is in."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    own = [each for each in frames if Path(each.filename).parent == playbook.folder]
    own = own or [each for each in frames if each.filename == frames[0].filename != __file__]
    return f" (in {own[-1].name}, at line {own[-1].lineno})" if own else ""


def _load(playbook: Playbook) -> Function:
    reference = playbook.spec.function or ""
    source, _, name = reference.rpartition(":")
    own = source.endswith(".py")
    function: Function = runpy.run_path(str(playbook.folder / source))[name] if own else pkgutil.resolve_name(reference)
    return function
