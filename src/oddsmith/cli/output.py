"""Printing: one JSON document, or text in which nothing from a venue or a model can act as markup."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import msgspec
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from oddsmith.cli.options import Common
from oddsmith.domain.money import dollars, plain
from oddsmith.domain.orders import Intent
from oddsmith.engine.runtime import Runtime
from oddsmith.text import clean
from oddsmith.venues.protocol import credit_for

if TYPE_CHECKING:
    from rich.status import Status

SIMULATED = "SANDBOX: a simulated world. Nothing here says anything about real profit."
_PIPE_WIDTH = 150

Cell = str | Text


class Screen:
    def __init__(self, *, stderr: bool = False) -> None:
        self._terminal = (sys.stderr if stderr else sys.stdout).isatty()
        self._console = Console(stderr=stderr, highlight=False, width=None if self._terminal else _PIPE_WIDTH)
        self.wide = self._console.width >= 110

    def line(self, text: str = "", style: str = "") -> None:
        self._console.print(Text(clean(text), style), soft_wrap=True)

    def footer(self, text: Callable[[], str]) -> AbstractContextManager[object]:
        """In a terminal, a line that is kept current below whatever this screen prints."""
        from rich.live import Live

        def line() -> Text:
            return Text(clean(text()), "reverse", no_wrap=True, overflow="ellipsis")

        return Live(console=self._console, get_renderable=line, transient=True) if self._terminal else nullcontext()

    def heading(self, text: str) -> None:
        self.line()
        self.line(text, "bold")

    def table(self, headers: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
        """A header that starts with `>` is a column of numbers, and one with `~` is prose that may wrap."""
        columns = [
            Column(
                header.lstrip(">~"),
                justify="right" if header[:1] == ">" else "left",
                no_wrap=header[:1] != "~",
                overflow="fold",
            )
            for header in headers
        ]
        named = any(header.lstrip(">~") for header in headers)
        table = Table(*columns, box=None, header_style="dim", show_header=named, pad_edge=False)
        for row in rows:
            table.add_row(*(Text(clean(cell)) if isinstance(cell, str) else cell for cell in row))
        self._console.print(table)


def emit(common: Common, document: Any, show: Callable[[Screen], None], **more: Any) -> None:
    simulated = common.locate()[0].simulated
    credit = credit_for((document, more))
    if common.json:
        fields, extra = (
            msgspec.to_builtins(each, builtin_types=(Decimal,), str_keys=True) for each in (document, more)
        )
        extra |= {"credit": credit} if credit else {}
        print(json.dumps({**fields, **extra, "simulated": simulated}, indent=2, default=plain), flush=True)
        return
    screen = Screen()
    if simulated:
        screen.line(SIMULATED, "bold yellow")
    show(screen)
    if credit:
        screen.line(credit, "dim")


@contextmanager
def working(runtime: Runtime) -> "Iterator[Status]":
    """Show what the engine is doing, on standard error."""
    console = Console(stderr=True)
    with console.status("Starting", refresh_per_second=5 if console.is_terminal else 0.1) as status:
        runtime.progress = lambda text: status.update(Text(clean(text)))
        yield status


@contextmanager
def asking(runtime: Runtime) -> Iterator[None]:
    """Ask before each live order. No answer is a no."""
    from oddsmith.reports.phrases import tell_order

    def confirm(fund: str, intents: Sequence[Intent]) -> bool:
        status.stop()
        for intent in intents:
            most = f", at most {dollars(intent.reserve)}" if intent.reserve else ""
            Screen(stderr=True).line(f"LIVE {fund}: {intent.market}: {tell_order(intent)}{most}")
        agreed = ask("Send?" if len(intents) == 1 else "Start this basket, with its first leg?")
        status.start()
        return bool(agreed)

    runtime.confirm = confirm
    with working(runtime) as status:
        yield


def ask(question: str) -> bool | None:
    """None when there is nobody to ask."""
    print(f"{clean(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline() if sys.stdin else ""
    return answer.strip().lower() in ("y", "yes") if answer else None


def gain(amount: Decimal, text: str) -> Text:
    return Text(f"+{text}" if amount > 0 else text, "green" if amount > 0 else "red" if amount < 0 else "")


def warn_of_venues(failures: Mapping[str, str]) -> None:
    for venue, why in failures.items():
        Screen(stderr=True).line(f"{venue} is unavailable: {why}", "red")
