"""Funds, standings and funnels as text."""

from collections.abc import Callable
from datetime import datetime
from decimal import Decimal

from rich.text import Text

from oddsmith.cli.output import Cell, Screen, gain
from oddsmith.cli.scan_views import show_catalogs
from oddsmith.domain.making import Takings
from oddsmith.domain.money import ZERO, dollars, plain
from oddsmith.reports.funnel import Funnel
from oddsmith.reports.score import Scores
from oddsmith.reports.status import OrderStatus, PositionStatus, Status

_RANK_STYLES = {"promoted": "green", "frozen": "red"}
_EXAMPLES = 3


def show_funds(screen: Screen, status: Status) -> None:
    screen.heading(f"Funds at {status.at:%Y-%m-%d %H:%M} UTC")
    rows = [
        (
            fund.id,
            Text("HALTED", "bold red") if fund.halted and not fund.retired_at else "retired" if fund.retired_at else "",
            Text("LIVE", "bold red") if fund.mode == "live" else fund.mode,
            *map(dollars, (fund.cash, fund.equity, fund.research_cost)),
            gain(fund.net_profit, dollars(fund.net_profit)),
            gain(fund.net_profit, f"{fund.net_profit / fund.bankroll:z.1%}") if fund.bankroll > 0 else "-",
        )
        for fund in status.funds
    ]
    cash = ("(cash)", "", "", "", "", "", dollars(ZERO), "0.0%")
    screen.table(("fund", "", "mode", ">cash", ">equity", ">model cost", ">net", ">return"), [*rows, cash])
    for fund in status.funds:
        if fund.halt_reason and not fund.retired_at:
            screen.line(f"{fund.id}: halted: {fund.halt_reason}. `oddsmith resume` lets it buy again.", "red")
        for note in fund.notes:
            screen.line(f"{fund.id}: {note}", "yellow")
        if (shadow := fund.shadow) and (shadow.fills or fund.mode == "observe"):
            fills = "1 fill" if shadow.fills == 1 else f"{shadow.fills} fills"
            screen.line(f"{fund.id}: while observing, it would have made {dollars(shadow.profit)} on {fills}", "dim")
        if fund.break_even_bankroll:
            screen.line(
                f"{fund.id}: at this rate, a bankroll of {dollars(fund.break_even_bankroll)} pays for its models", "dim"
            )


def show_status(screen: Screen, status: Status) -> None:
    show_funds(screen, status)
    for fund in status.funds:
        _show_positions(screen, f"{fund.id}: {len(fund.positions)} open", fund.positions, status.at)
        if fund.shadow:
            held = fund.shadow.positions
            _show_positions(screen, f"{fund.id}: {len(held)} in its shadow, never sent", held, status.at)
        _show_orders(screen, fund.id, fund.orders, fund.quoting)
        if fund.shadow:
            _show_orders(screen, f"{fund.id}, in its shadow", fund.shadow.orders, fund.shadow.quoting)
        if fund.reconciled_at:
            shards = ", ".join(f"shard {number} {dollars(cash)}" for number, cash in fund.shards.items())
            screen.line(f"{fund.id}: agreed with its venue {_ago(fund.reconciled_at, status.at)}; {shards}", "dim")
    screen.line()
    screen.line(f"Research today: {dollars(status.spent_today)} of {dollars(status.daily_budget)}", "dim")
    show_head(screen, status)


def _show_orders(screen: Screen, name: str, orders: list[OrderStatus], quoting: Takings | None) -> None:
    for order in orders:
        rests = order.rests_until and not order.unknown
        fate = f"rests until {order.rests_until:%H:%M} UTC" if rests else "outcome unknown"
        action = "quote for" if order.quote else order.action
        terms = f"{action} {plain(order.contracts)} {order.side.upper()} at {plain(order.limit)}"
        style = "dim" if rests and order.quote else "yellow"
        screen.line(f"{name}: {order.market}: {terms}; {plain(order.filled)} filled; {fate}", style)
    if quoting:
        text = f"{name}: quotes earned {dollars(quoting.earned)} of spread on {plain(quoting.contracts)} contracts"
        if (soon := quoting.soon).contracts:
            some = "" if soon.contracts == quoting.contracts else f" of the {dollars(soon.earned)} judged so far"
            verb = "added" if soon.taken_back < 0 else "took back"
            text += f"; later prices {verb} {dollars(abs(soon.taken_back))}{some}"
        screen.line(f"{text}; fees {dollars(quoting.fees)}")


def show_head(screen: Screen, status: Status) -> None:
    screen.line(f"Ledger: {status.entries:,} entries, head {status.head}", "dim")


def show_scores(
    screen: Screen, scores: Scores, skill: Callable[[str], str] | None = None, *, versions: bool = False
) -> None:
    screen.heading("Standing")
    rows: list[tuple[Cell, ...]] = [
        (
            each.version if versions else each.name,
            *([skill(each.name)] if skill else []),
            f"{each.settled_events}/{each.events}",
            f"{each.brier:.3f}/{each.market_brier:.3f}" if each.brier is not None else "-",
            f"{each.evidence:.3g}",
            f"{each.trust:.2f}",
            f"{each.budget:.0%}",
            Text(each.status, _RANK_STYLES.get(each.status, "")),
        )
        for each in scores.forecasters
    ]
    headers = (
        "playbook",
        *(["skill"] if skill else []),
        ">events",
        ">Brier/mid",
        ">evidence",
        ">trust",
        ">budget",
        "status",
    )
    screen.table(headers, rows)
    screen.line("Events are settled/all. A Brier score under the mid's beats the market.", "dim")
    screen.line("Evidence is what a bettor following it would have multiplied its money by.", "dim")
    for each in scores.forecasters:
        if each.fixed_in:
            screen.line(
                f"{each.name}: the operator has fixed its trust or budget in {', '.join(each.fixed_in)}", "yellow"
            )


def show_earnings(screen: Screen, scores: Scores, *, versions: bool = False) -> None:
    screen.heading("Earnings and cost")
    rows = [
        (
            each.version if versions else each.name,
            f"{each.forecasts:,}",
            f"{each.unscored:,}",
            gain(each.realised_profit, dollars(each.realised_profit)),
            dollars(each.research_cost),
            f"${each.cost_per_event:.3f}" if each.cost_per_event else "-",
        )
        for each in scores.forecasters
    ]
    rows += [
        (name, "-", "-", gain(profit, dollars(profit)), dollars(ZERO), "-") for name, profit in scores.baskets.items()
    ]
    screen.table(("playbook", ">scored", ">unscored", ">realised", ">model cost", ">per event"), rows)


def show_funnel(screen: Screen, funnel: Funnel, *, examples: bool) -> None:
    if funnel.catalogs:
        screen.heading("Catalog, at the last run")
        show_catalogs(screen, funnel.catalogs)
    screen.heading("From forecasts to fills")
    refusals = [(f"{count:,}", f"refused: {reason}") for reason, count in funnel.reasons.items()]
    done = [(f"{funnel.orders:,}", "orders"), (f"{funnel.filled_orders:,}", "filled")]
    screen.table((">", "~"), [(f"{funnel.forecasts:,}", "forecasts"), *refusals, *done])
    for reason, count in funnel.reasons.items() if examples else ():
        screen.heading(reason)
        for row in [row for row in funnel.refusals if row.reason is reason][-_EXAMPLES:]:
            screen.line("  " + ": ".join(filter(None, (row.fund, row.market, row.detail))))
        if count > _EXAMPLES:
            screen.line(f"  and {count - _EXAMPLES} more; --json lists them all", "dim")


def _show_positions(screen: Screen, heading: str, positions: list[PositionStatus], now: datetime) -> None:
    if not positions:
        return
    screen.heading(heading)
    rows: list[tuple[Cell, ...]] = []
    for each in positions:
        note = Text("stale", "yellow") if each.stale else f"{plain(each.by_hand)} by hand" if each.by_hand else ""
        numbers = (plain(each.contracts), dollars(each.cost), dollars(each.value))
        rows.append((each.market, each.side.upper(), *numbers, note, each.question if screen.wide else ""))
    screen.table(("market", "side", ">contracts", ">cost", ">value", "", "~"), rows)
    for each in () if screen.wide else positions:
        screen.line(f"{each.market}: {each.question}", "dim")
    for each in positions:
        if each.stale:
            screen.line(
                f"{each.market}: stale mark of {_price(each)} from {_ago(each.marked_at, now)}: {each.stale}", "yellow"
            )
    if fresh := [each.marked_at for each in positions if not each.stale]:
        screen.line(f"Marked {_ago(min(fresh), now)}.", "dim")


def _price(position: PositionStatus) -> str:
    return plain(position.mark.quantize(Decimal("0.0001")))


def _ago(moment: datetime, now: datetime) -> str:
    minutes = (now - moment).total_seconds() / 60
    if minutes < 1:
        return "just now"
    return f"{minutes:.0f} min ago" if minutes < 120 else f"{minutes / 60:.0f} h ago"
