"""The command that sells out."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from oddsmith.cli.options import DEFAULTS, Common, Flag, FundName, VenueName, optional_number, venue_or_all
from oddsmith.errors import InputError, OddsmithError, SafetyError

if TYPE_CHECKING:
    from oddsmith.cli.output import Screen
    from oddsmith.engine.closing import Sale
    from oddsmith.engine.runtime import Runtime


def close(
    market: Annotated[str | None, Parameter(help="Only this market; otherwise every position.")] = None,
    /,
    *,
    fund: FundName = None,
    venue: VenueName = None,
    min_price: Annotated[str | None, Parameter(help="Take bids down to this price of the side held.")] = None,
    yes: Annotated[Flag, Parameter(help="Sell without asking.")] = False,
    common: Common = DEFAULTS,
) -> None:
    """Sell out, after a preview, and pull any quotes there."""
    from oddsmith.cli.output import Screen, ask, emit
    from oddsmith.engine.closing import preview_sales, sell, stop_quoting
    from oddsmith.engine.executing import accounts_of
    from oddsmith.engine.funds import open_funds
    from oddsmith.venues.protocol import market_id

    name, floor, venue = market and market_id(market), optional_number("--min-price", min_price), venue_or_all(venue)

    async def preview_and_sell(runtime: "Runtime") -> "tuple[bool, list[Sale]]":
        funds = open_funds(runtime, fund, to_buy=False)
        funds = [each for each in funds if each.mode == "paper" or (only or each.venues[0]) in each.venues]
        async with accounts_of(runtime, funds):
            sales = await preview_sales(runtime, funds, name, venue, floor)
            if not any(sale.contracts for sale in sales):
                pulled.update(await stop_quoting(runtime, funds, name, venue))
                return False, sales
            _show_sales(Screen(stderr=True), "Would sell", sales)
            agreed = yes or ask("Sell?")
            if agreed is None:
                raise InputError("nothing was sold: there is nobody to ask; add --yes to sell")
            pulled.update(await stop_quoting(runtime, funds, name, venue) if agreed else {})
            return agreed, await sell(runtime, funds, sales) if agreed else sales

    only, pulled = venue or (name and name.partition(":")[0]), dict[str, bool]()
    with common.runtime() as runtime:
        selling, sales = runtime.run(preview_and_sell(runtime))

    def show(screen: Screen) -> None:
        if not selling:
            screen.line("Nothing was sold." if sales else "Nothing is held.")
        if sales and (selling or not any(sale.contracts for sale in sales)):
            _show_sales(screen, "Sold", sales)
        if gone := [key for key in pulled if pulled[key]]:
            screen.line(f"Quotes were pulled in {', '.join(gone)}.")
        for observing in sorted({sale.fund for sale in sales if sale.mode == "observe"}):
            live = common.suggest(" ".join(filter(None, ("close", name, "--fund", observing))))
            screen.line(
                f"{observing} only observes, so nothing real was sold. To sell: TRADING_MODE=live {live}", "red"
            )
        if selling or pulled:
            screen.line(f"New forecasts may buy again. To stop that: {common.suggest('halt')}", "dim")

    emit(common, {"sold": selling, "sales": sales, "quotes_pulled": pulled}, show)
    if left := [key for key in pulled if not pulled[key]]:
        raise SafetyError(
            f"the venue has not confirmed the cancels in {', '.join(left)}; close again, or let them expire"
        )
    if failed := [sale for sale in sales if sale.failed]:
        raise OddsmithError(f"{failed[0].market} could not be sold: {failed[0].problem}")


def _show_sales(screen: "Screen", heading: str, sales: "Sequence[Sale]") -> None:
    from oddsmith.domain.money import dollars, plain

    screen.heading(heading)
    rows = [
        (
            each.fund,
            {"live": "LIVE", "observe": "shadow only"}.get(each.mode, each.mode),
            each.market,
            f"{plain(each.contracts)} of {plain(each.held)} {each.side.upper()}",
            dollars(each.proceeds),
            dollars(each.cost),
        )
        for each in sales
    ]
    screen.table(("fund", "mode", "market", ">contracts", ">pays", ">cost"), rows)
    for each in sales:
        if each.problem:
            screen.line(f"{each.market}: {each.problem}", "yellow")
