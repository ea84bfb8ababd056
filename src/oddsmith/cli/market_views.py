"""Markets and their stories as text."""

from decimal import Decimal
from itertools import groupby, zip_longest
from typing import TYPE_CHECKING

from oddsmith.cli.output import Screen
from oddsmith.domain.books import Level
from oddsmith.domain.money import plain
from oddsmith.engine.markets import MarketDetails, Preview

if TYPE_CHECKING:
    from oddsmith.reports.rounds import RoundRow
    from oddsmith.reports.story import Story

_LEVELS = 5


def show_market(screen: Screen, market: MarketDetails) -> None:
    screen.heading(market.question)
    fees, history = market.fees, [point.price for point in market.history]
    facts = {
        "market": f"{market.market} in {market.event}",
        "status": market.status + (f": YES pays {plain(market.payout)}" if market.payout is not None else ""),
        "settles": f"{market.settles_at:%Y-%m-%d %H:%M %Z}, as the venue expects"
        if market.settles_at
        else "no date given",
        "taker fee": f"{plain(fees.taker_rate)} x p x (1 - p)" if fees else f"not tradable: {market.untradable}",
        "sources": " ".join(market.settlement_sources),
        "last week": _course(history) if history else market.history_error or "no history",
    }
    screen.table(("", "~"), [(name, text) for name, text in facts.items() if text])
    screen.heading("Rules")
    screen.line(market.rules or "The venue gives none.")
    screen.heading("Book, in YES prices")

    def cells(level: Level | None) -> tuple[str, str]:
        return (plain(level.price), plain(level.contracts)) if level else ("", "")

    pairs = list(zip_longest(market.yes_bids[:_LEVELS], market.yes_asks[:_LEVELS]))
    if pairs:
        screen.table(
            (">contracts", ">bid", ">ask", ">contracts"), [(*reversed(cells(bid)), *cells(ask)) for bid, ask in pairs]
        )
    else:
        screen.line("There is no quote.")


def show_preview(screen: Screen, preview: Preview) -> None:
    if preview.average_price is not None:
        screen.line(
            f"{plain(preview.contracts)} {preview.side.upper()} in {preview.market} cost ${plain(preview.cost)}: "
            f"{plain(preview.average_price)} each on average, and a fee of ${plain(preview.fee)}."
        )
        screen.table(
            (">contracts", ">price"), [(plain(level.contracts), plain(level.price)) for level in preview.levels]
        )
    if preview.note:
        screen.line(f"Note: {preview.note}.", "yellow")


def show_story(screen: Screen, story: "Story") -> None:
    screen.heading(story.question or story.market)
    if story.scanner:
        screen.line(f"Scanner, on its last stored listing: {story.scanner}")
    if story.risk_group:
        screen.line(f"Risk group: {story.risk_group}")
    if not story.steps:
        where = (
            "No playbook has looked at it yet" if story.scanner else "It is in neither the ledger nor a stored catalog"
        )
        screen.line(f"{where}.")
        return
    rows = []
    for _, same in groupby(story.steps, lambda step: (step.fund, step.text) if step.kind == "refusal" else id(step)):
        step, *repeats = same
        lines = [step.text + (f" ({len(repeats) + 1} times)" if repeats else "")]
        if why := step.rationale:
            lines += filter(
                None,
                (
                    why.thesis,
                    why.rule_quote and f'Rule: "{why.rule_quote}"',
                    why.invalidation and f"Wrong if: {why.invalidation}",
                ),
            )
            lines += [f'{each.url} "{each.quote}" ({each.problem or "verified"})' for each in why.sources]
        rows.append((f"{step.at:%Y-%m-%d %H:%M}", step.fund or "", step.kind, "\n".join(lines)))
    screen.line()
    screen.table(("UTC", "fund", "", "~"), rows)
    show_rounds(screen, story.rounds)


def show_rounds(screen: Screen, rounds: "list[RoundRow]") -> None:
    for _, steps in groupby(sorted(rounds, key=lambda each: each.run), lambda each: each.run):
        rows = list(steps)
        screen.heading(f"How {rows[0].playbook} decided")
        screen.table(
            ("UTC", "stage", "model", "~"),
            [(f"{each.at:%H:%M:%S}", each.stage, each.model, each.summary) for each in rows],
        )
    if rounds:
        screen.line("With --json, each round names the file that holds all of it.", "dim")


def _course(prices: list[Decimal]) -> str:
    return f"from {plain(prices[0])} to {plain(prices[-1])}; low {plain(min(prices))}, high {plain(max(prices))}"
