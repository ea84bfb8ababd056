"""Catalogs and scans as text."""

from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING

from oddsmith.cli.output import Screen
from oddsmith.domain.money import plain
from oddsmith.domain.refusals import Reason

if TYPE_CHECKING:
    from oddsmith.reports.scan import Scan

_LEADS = 8


def show_catalogs(screen: Screen, catalogs: Mapping[str, Mapping[str, int]]) -> None:
    counts = sum(map(Counter, catalogs.values()), Counter[str]())
    venues = ", ".join(f"{venue} {sum(each.values()):,}" for venue, each in catalogs.items())
    dropped = [(f"-{counts[reason]:,}", reason.value) for reason in Reason if counts[reason]]
    screen.table(
        (">", "~"),
        [(f"{counts.total():,}", f"markets listed ({venues})"), *dropped, (f"{counts['passed']:,}", "worth a look")],
    )


def show_scan(screen: Screen, scan: "Scan") -> None:
    if not scan.catalogs:
        return
    screen.heading(f"Catalog of {min(scan.swept_at.values()):%Y-%m-%d %H:%M} UTC")
    show_catalogs(screen, scan.catalogs)
    screen.heading(f"{len(scan.candidates)} candidates, checked against their books")
    if failed := ", ".join(f"{count:,} {reason}" for reason, count in scan.refused_by_book.items()):
        screen.line(f"Left out by their books: {failed}.", "dim")
    rows = [
        (
            each.market,
            plain(each.yes_bid),
            plain(each.yes_ask),
            f"{each.days:.1f}",
            f"{each.volume_24h:,.0f}",
            each.question,
        )
        for each in scan.candidates
    ]
    if rows:
        screen.table(("market", ">bid", ">ask", ">days", ">volume", "~question"), rows)
    families = (
        f"{each.title}: {each.markets} markets"
        + (f", exclusive, bids add up to {each.bids:.2f}" if each.exclusive else "")
        for each in scan.families
    )
    ladders = (
        f"{each.harder} is bid {each.gap:g} above the ask of the easier {each.easier}" for each in scan.contradictions
    )
    leads = {
        "Event families": list(families),
        "Ladders that contradict themselves": list(ladders),
        "Likely twins (unverified: compare their rules)": [f"{each.market} ~ {each.twin}" for each in scan.twins],
    }
    for heading, lines in leads.items():
        if lines:
            screen.heading(heading)
            for line in lines[:_LEADS]:
                screen.line(f"  {line}")
            if len(lines) > _LEADS:
                screen.line(f"  and {len(lines) - _LEADS} more; --json lists them all", "dim")
