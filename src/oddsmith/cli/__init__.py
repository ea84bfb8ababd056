"""The command line: a thin surface over `engine` and `reports`.

Commands import what they need when they run, so that `--help` and `status` stay quick.
"""

import gc
import os
import sys
from collections.abc import Callable, Sequence

from cyclopts import App, CycloptsError, Group

from oddsmith import __version__
from oddsmith.cli import (
    accounts,
    advice,
    backtesting,
    closing,
    completion,
    cycles,
    dashboard,
    experiments,
    experts,
    forecasts,
    funds,
    machines,
    markets,
    record,
    results,
    sandbox,
    scanning,
    skills,
    start,
)
from oddsmith.cli.options import variables_with
from oddsmith.errors import InputError, OddsmithError, redacted

_INTERRUPTED = 130

app = App(
    name="oddsmith",
    help="A prediction-market fund engine: a forecaster gets capital only as fast as it proves an edge.",
    help_format="plaintext",
    version=__version__,
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
app.command(completion.completion, name="--completion")
funds.fund.command(accounts.rebind)
_GROUPS: dict[str, Sequence[Callable[..., object]]] = {
    "Run": (start.start, start.alert, cycles.run, cycles.monitor, forecasts.forecast, forecasts.mcp, sandbox.sandbox),
    "Look": (
        dashboard.dashboard,
        record.status,
        scanning.scan,
        markets.market,
        markets.preview,
        record.why,
        record.verify,
        record.backup,
    ),
    "Results": (*backtesting.COMMANDS, *results.COMMANDS),
    "Research": (experts.watch, skills.skills, advice.advise, experiments.review, experiments.experiment),
    "Manage": (funds.halt, funds.resume, closing.close, accounts.resolve, funds.fund, funds.init, accounts.doctor),
    "Several machines": (machines.move, machines.worker),
}
for _order, (_name, _commands) in enumerate(_GROUPS.items()):
    _group = Group(_name, sort_key=_order)
    for _place, _command in enumerate(_commands):
        if isinstance(_command, App):
            _command.group, _command.sort_key = _group, _place
            app.command(_command)
        else:
            app.command(_command, group=_group, sort_key=_place)


def execute(arguments: Sequence[str]) -> int:
    """Run one command and return its exit code."""
    variables_with.cache_clear()
    try:
        app(list(arguments), exit_on_error=False, print_error=False)
    except CycloptsError as error:
        return _fail(
            f"{error}\nSee `oddsmith {' '.join((*(error.command_chain or ()), '--help'))}`.", InputError.exit_code
        )
    except OddsmithError as error:
        return _fail(str(error), error.exit_code)
    except BrokenPipeError:
        # Python flushes standard output again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        return _fail(str(error), OddsmithError.exit_code)
    except KeyboardInterrupt:
        return _fail("interrupted; the ledger holds all that was finished", _INTERRUPTED)
    return 0


def main() -> None:
    # OpenBLAS's threads otherwise spin for a tenth of a second as numpy loads, and again as scipy does.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    # Imports and catalog pages make objects by the hundred thousand and almost no cycles. So a cycle that runs once
    # need never look for them, and a process that stays looks seldom.
    gc.set_threshold(1_000_000)
    gc.callbacks.append(lambda *_: gc.set_threshold(100_000))
    sys.excepthook = _show_traceback
    code = execute(sys.argv[1:])
    gc.freeze()  # or Python searches them all for cycles as it exits
    sys.exit(code)


# CPython maps and unmaps a piece of its frame stack whenever a call crosses a 16 KiB edge, which a run did 15,000
# times. A first frame this large gets a piece with as much again to spare.
main.__code__ = main.__code__.replace(co_stacksize=2**15)


def _show_traceback(_: object, error: BaseException, __: object) -> None:
    import traceback

    print(redacted("".join(traceback.format_exception(error))), end="", file=sys.stderr)


def _fail(message: str, code: int) -> int:
    from oddsmith.text import clean

    print(f"oddsmith: {clean(message)}", file=sys.stderr)
    return code
