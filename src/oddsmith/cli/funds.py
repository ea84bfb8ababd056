"""Commands that manage funds and settings."""

from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter

from oddsmith.cli.options import DEFAULTS, Common, FundName, number
from oddsmith.errors import InputError, SafetyError
from oddsmith.text import clean

if TYPE_CHECKING:
    from oddsmith.engine.runtime import Runtime

Names = Annotated[list[str] | None, Parameter(negative="", consume_multiple=True)]

fund = App(name="fund", help="List, create, retire or rebind funds.")


def halt(
    *,
    fund: FundName = None,
    reason: Annotated[str, Parameter(help="Kept in the ledger.")] = "by the operator",
    common: Common = DEFAULTS,
) -> None:
    """Stop buying, even in a cycle that is under way, and cancel resting orders. Exits and settlement go on."""
    from oddsmith.engine.managing import halt
    from oddsmith.engine.resting import resting_orders

    with common.runtime() as runtime:
        halt(runtime, fund, clean(reason).strip() or "by the operator")
        left = []
        if resting_orders(runtime, fund):
            from oddsmith.engine.operating import cancel_resting

            left = runtime.run(cancel_resting(runtime, fund))
        _show_funds(common, runtime, fund)
    if left:
        raise SafetyError("the halt stands, but " + "; ".join(left))


def resume(*, fund: FundName = None, common: Common = DEFAULTS) -> None:
    """Go on buying after a halt. Drawdown is counted from a new peak."""
    from oddsmith.engine.managing import resume

    with common.runtime() as runtime:
        resume(runtime, fund)
        _show_funds(common, runtime, fund)


@fund.default
@fund.command(name="list")
def list_funds(*, common: Common = DEFAULTS) -> None:
    """Every fund, retired eras included."""
    with common.runtime() as runtime:
        _show_funds(common, runtime, None, every_era=True)


@fund.command
def create(
    name: Annotated[str, Parameter(help="A new name, or a retired fund's.")],
    /,
    *,
    bankroll: Annotated[str | None, Parameter(help="Dollars (1000).")] = None,
    venues: Annotated[Names, Parameter(help="Where it may buy (kalshi and polymarket).")] = None,
    playbooks: Annotated[Names, Parameter(help="What it runs (the three solo playbooks and manual).")] = None,
    common: Common = DEFAULTS,
) -> None:
    """Start a paper fund, or a new era of a retired one. It inherits nothing."""
    from msgspec.structs import replace

    from oddsmith.config.settings import FundSettings
    from oddsmith.engine.managing import create_fund

    lists = {"venues": venues, "playbooks": playbooks}
    changes: dict[str, object] = {
        key: tuple(",".join(each).replace(",", " ").split()) for key, each in lists.items() if each
    }
    with common.runtime() as runtime:
        listed = runtime.settings.funds.get(name)
        if listed and listed.account and bankroll:
            raise InputError("an account's money is whatever its venue reports; leave out --bankroll")
        if listed and changes:
            raise InputError(f"the settings give the venues and playbooks of {name}; change them there")
        if bankroll is not None:
            changes["bankroll"] = number("--bankroll", bankroll, 1, 10**9)
        try:
            settings = replace(listed or FundSettings(), **changes)
        except ValueError as error:
            raise InputError(f"--{error}") from error
        _show_funds(common, runtime, create_fund(runtime, name, settings))


@fund.command
def retire(name: Annotated[str, Parameter(help="As `fund` lists it.")], /, *, common: Common = DEFAULTS) -> None:
    """End a fund's era. It buys no more, what it holds will settle, and it stays readable."""
    from oddsmith.engine.funds import open_funds
    from oddsmith.engine.managing import retire_fund
    from oddsmith.engine.resting import resting_orders

    with common.runtime() as runtime:
        for each in open_funds(runtime, name, to_buy=False) if resting_orders(runtime, name) else ():
            from oddsmith.engine.paper_quotes import tend

            runtime.run(tend(runtime, each, None))
        retire_fund(runtime, name)
        _show_funds(common, runtime, name)


def init(*, common: Common = DEFAULTS) -> None:
    """Write a commented settings file. An existing one is never replaced."""
    from importlib.resources import files

    from oddsmith.cli.output import emit

    home, named, _ = common.locate()
    path = named or home.settings
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(files("oddsmith.config").joinpath("oddsmith.toml").read_text(encoding="utf-8"))
    except FileExistsError:
        raise InputError(f"{path} already exists; edit it, or move it away first") from None
    text = f"Wrote {path}. Edit it before the first run or forecast, which fixes each fund's bankroll."
    emit(common, {"config": str(path)}, lambda screen: screen.line(text))


def _show_funds(common: Common, runtime: "Runtime", name: str | None, *, every_era: bool = False) -> None:
    from oddsmith.cli.fund_views import show_funds
    from oddsmith.cli.output import emit
    from oddsmith.reports.status import status

    found = status(runtime, name, every_era=every_era)
    emit(common, found, lambda screen: show_funds(screen, found))
