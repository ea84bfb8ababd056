"""The options that every command takes, and the runtime that they make."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter, Token

from oddsmith.errors import InputError

if TYPE_CHECKING:
    from oddsmith.config.home import Home
    from oddsmith.config.settings import Settings
    from oddsmith.engine.runtime import Runtime

Flag = Annotated[bool, Parameter(negative="", show_default=False)]
FundName = Annotated[str | None, Parameter(help="Only this fund.")]
VenueName = Annotated[str | None, Parameter(help="Only this venue: kalshi, polymarket, polymarket-us or jupiter.")]
MarketName = Annotated[str, Parameter(help="kalshi:TICKER, polymarket:ID, polymarket-us:SLUG or jupiter:POLY-ID.")]


def _named_path(_: type, tokens: Sequence[Token]) -> Path:
    """An unset shell variable would otherwise pass for the current folder."""
    if not tokens[0].value.strip():
        raise InputError(f"{tokens[0].keyword} is empty")
    return Path(tokens[0].value)


NamedPath = Annotated[Path | None, Parameter(converter=_named_path)]


@Parameter(name="*", group="Common options")
@dataclass(frozen=True, kw_only=True)
class Common:
    home: Annotated[NamedPath, Parameter(help="The folder that holds all state.")] = None
    config: Annotated[NamedPath, Parameter(help="The settings file, in place of oddsmith.toml in the home.")] = None
    env_file: Annotated[NamedPath, Parameter(help="A file of NAME=value lines to add to the environment.")] = None
    sandbox: Annotated[Flag, Parameter(help="Use the simulated world, and its own state.")] = False
    json: Annotated[Flag, Parameter(help="Print one JSON document.")] = False

    def locate(self) -> "tuple[Home, Path | None, dict[str, str]]":
        """The home, the settings file if one was named, and the environment."""
        from oddsmith.config.files import own_path
        from oddsmith.config.home import Home

        variables = variables_with(self.env_file)
        named = self.config or variables.get("ODDSMITH_CONFIG")
        return (
            Home.locate(self.home, variables, simulated=self.sandbox),
            own_path(named, "the settings file") if named else None,
            variables,
        )

    def settings(self) -> "Settings":
        from oddsmith.config.environment import exchange_id
        from oddsmith.config.settings import load_settings

        home, named, variables = self.locate()
        settings = load_settings(home.settings_file(named))
        return settings.with_account(exchange_id(variables))

    @contextmanager
    def runtime(self, *, seed: int | None = None) -> "Iterator[Runtime]":
        from oddsmith.config.environment import load_environment
        from oddsmith.engine.runtime import Runtime

        (home, _, variables), settings = self.locate(), self.settings()
        if self.sandbox:
            from oddsmith.sandbox.rehearsal import begin_anew, simulated_runtime

            if seed is not None:
                begin_anew(home, seed)
            runtime = simulated_runtime(home, settings, variables)
        else:
            runtime = Runtime(home, settings, load_environment(variables))
        with closing(runtime):
            yield runtime

    def suggest(self, command: str) -> str:
        """A command line that acts on the same state as this one."""
        import shlex

        paths = {"--home": self.home, "--config": self.config, "--env-file": self.env_file}
        options = [f"{option} {shlex.quote(str(path))}" for option, path in paths.items() if path]
        return " ".join(["oddsmith", command, *(["--sandbox"] if self.sandbox else []), *options])


DEFAULTS = Common()


@cache
def variables_with(env_file: Path | None) -> dict[str, str]:
    """Read once in a command, since the file may be a pipe from a secret store."""
    from oddsmith.config.environment import read_variables
    from oddsmith.config.files import own_path

    return read_variables(env_file and own_path(env_file, "--env-file"))


def venue_or_all(text: str | None) -> str | None:
    from oddsmith.venues.protocol import venue_name

    return None if text is None else venue_name(text)


def number(option: str, text: str, low: Decimal | int = 0, high: Decimal | int = 1) -> Decimal:
    """A share may also be written as a percentage."""
    percent = high == 1 and text.strip().endswith("%")
    try:
        value = Decimal(text.strip().removesuffix("%")) / 100 if percent else Decimal(text.strip())
        if low <= value <= high and (not value or value.adjusted() > -30):
            return abs(value)
    except ArithmeticError:
        pass
    raise InputError(f"{option} must be a number from {low} to {high:,}, not {text!r}")


def optional_number(option: str, text: str | None) -> Decimal | None:
    return None if text is None else number(option, text)


def expanded(path: Path) -> Path:
    from oddsmith.config.files import own_path

    return own_path(path, repr(str(path)))
