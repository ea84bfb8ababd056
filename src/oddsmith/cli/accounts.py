"""Commands for real accounts."""

from typing import Annotated

from cyclopts import Parameter

from oddsmith.cli.options import DEFAULTS, Common, FundName, VenueName, number, optional_number, venue_or_all
from oddsmith.errors import OddsmithError

_VERDICT_STYLES = {"ok": "green", "warning": "yellow", "failure": "bold red"}


def resolve(
    order: Annotated[str, Parameter(help="As `status` names it.")],
    /,
    *,
    filled: Annotated[str, Parameter(help="How many contracts filled in all; 0 if none did.")],
    price: Annotated[str | None, Parameter(help="Their average price, of the side that was ordered.")] = None,
    fee: Annotated[str | None, Parameter(help="Their fee, in dollars.")] = None,
    common: Common = DEFAULTS,
) -> None:
    """Record what became of an order that the venue's records could not settle."""
    from oddsmith.cli.output import emit, working
    from oddsmith.engine.operating import resolve

    answer = number("--filled", filled, high=10**9), optional_number("--price", price)
    paid = None if fee is None else number("--fee", fee, high=10**9)
    with common.runtime() as runtime, working(runtime):
        fund, needed = runtime.run(resolve(runtime, order.strip(), *answer, paid))
    text = "Recorded." if needed else "The venue's own records have now settled it, so they were used instead."
    emit(
        common,
        {"fund": fund, "order": order, "recorded": needed},
        lambda screen: screen.line(f"{text} {fund} can trade again."),
    )


def rebind(name: Annotated[str, Parameter(help="The account fund.")], /, *, common: Common = DEFAULTS) -> None:
    """Tell an account fund that a new key is for the same account."""
    from oddsmith.cli.output import emit
    from oddsmith.engine.operating import rebind

    with common.runtime() as runtime:
        runtime.run(rebind(runtime, name))
    emit(common, {"fund": name}, lambda screen: screen.line(f"{name} is now bound to this key."))


def doctor(*, fund: FundName = None, venue: VenueName = None, common: Common = DEFAULTS) -> None:
    """Check keys, clock, permissions, balances, limits, the model and the ledger, without trading."""
    from rich.text import Text

    from oddsmith.cli.output import Screen, emit, working
    from oddsmith.reports.doctor import Check, examine

    with common.runtime() as runtime, working(runtime):
        home, named, _ = common.locate()
        settings = home.settings_file(named) or "the defaults; `oddsmith init` writes a file"
        checks = [Check("home", "ok", str(home.state)), Check("settings", "ok", str(settings))]
        checks += runtime.run(examine(runtime, fund, venue_or_all(venue)))
    failures = sum(each.verdict == "failure" for each in checks)

    def show(screen: Screen) -> None:
        rows = [
            (
                Text(each.verdict, _VERDICT_STYLES[each.verdict]),
                each.subject,
                ". ".join(filter(None, (each.finding, each.remedy))),
            )
            for each in checks
        ]
        screen.table(("", "", "~"), rows)

    emit(common, {"ok": not failures, "checks": checks}, show)
    if failures:
        raise OddsmithError(f"{failures} of {len(checks)} checks failed")
