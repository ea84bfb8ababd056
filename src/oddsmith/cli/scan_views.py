"""Catalogs and scans as text."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from oddsmith.cli.output import Screen
from oddsmith.domain.money import plain
from oddsmith.domain.refusals import Reason

if TYPE_CHECKING:
    from oddsmith.catalog.search import Facets
    from oddsmith.reports.scan import CandidateRow, Scan

_LEADS = 8
_FIGURES = {  # by heading, which is also the name of a sort
    "days": ("days", ".1f"),
    "volume": ("volume_24h", ",.0f"),
    "movement": ("movement", "+.3f"),
    "depth": ("depth", ",.0f"),
    "interest": ("open_interest", ",.0f"),
}


def show_catalogs(screen: Screen, catalogs: Mapping[str, Mapping[str, int]]) -> None:
    counts = sum(map(Counter, catalogs.values()), Counter[str]())
    venues = ", ".join(f"{venue} {sum(each.values()):,}" for venue, each in catalogs.items())
    dropped = [(f"-{counts[reason]:,}", reason.value) for reason in Reason if counts[reason]]
    screen.table(
        (">", "~"),
        [(f"{counts.total():,}", f"markets listed ({venues})"), *dropped, (f"{counts['passed']:,}", "worth a look")],
    )


def show_scan(screen: Screen, scan: "Scan", sort: str | None) -> None:
    if not scan.catalogs:
        return
    screen.heading(f"Catalog of {min(scan.swept_at.values()):%Y-%m-%d %H:%M} UTC")
    show_catalogs(screen, scan.catalogs)
    for venue, what in scan.left_out.items():
        screen.line(f"Left out on {venue}: {what}.", "dim")
    screen.heading(f"{len(scan.candidates)} candidates, checked against their books")
    if failed := ", ".join(f"{count:,} {reason}" for reason, count in scan.refused_by_book.items()):
        screen.line(f"Left out by their books: {failed}.", "dim")
    if scan.candidates:
        _show_candidates(screen, scan.candidates, sort)
    if scan.next_offset is not None:
        screen.line(f"{scan.matches:,} match on their listings. For more: --stored --offset {scan.next_offset}", "dim")
    if scan.facets:
        _show_facets(screen, scan.facets)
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


def _show_candidates(screen: Screen, candidates: Sequence["CandidateRow"], sort: str | None) -> None:
    shown = [name for name in _FIGURES if screen.wide or name in ("days", sort if sort in _FIGURES else "volume")]

    def figure(row: "CandidateRow", field: str, style: str) -> str:
        return "-" if (value := getattr(row, field)) is None else format(value, style)

    rows = (
        (row.market, plain(row.yes_bid), plain(row.yes_ask), *(figure(row, *_FIGURES[n]) for n in shown), row.question)
        for row in candidates
    )
    screen.table(("market", ">bid", ">ask", *(f">{name}" for name in shown), "~question"), rows)


def _show_facets(screen: Screen, facets: "Facets") -> None:
    screen.heading(f"{facets.total:,} markets match")
    counted = ((name, getattr(facets, name)) for name in ("venues", "categories", "tags", "series", "windows"))
    rows = [(name, ", ".join(f"{label} ({n:,})" for label, n in counts.items())) for name, counts in counted if counts]
    screen.table(("", "~"), rows)
