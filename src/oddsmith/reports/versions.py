"""A playbook's versions, and what changed from one to the next."""

import difflib
from decimal import Decimal

import msgspec
from msgspec import Struct

from oddsmith.decide.standing import Standing, Tally
from oddsmith.domain.forecasts import playbook_of
from oddsmith.domain.money import ZERO
from oddsmith.engine.runtime import Runtime
from oddsmith.ledger.standings import version_standing
from oddsmith.ledger.views import FUNDS, PLAYBOOKS, VERSIONS
from oddsmith.reports.history.shapes import ADOPTIONS, Adoption
from oddsmith.reports.history.store import HistoryReading, Page


class VersionRow(Struct, frozen=True):
    version: str
    current: bool
    adoption: Adoption
    standing: Standing
    tally: Tally
    model_cost: Decimal
    realised: dict[str, Decimal]  # by fund


class Definition(Struct, frozen=True):
    spec: msgspec.Raw
    text: str


class Revision(Struct, frozen=True):
    version: str
    earlier: str | None  # its parent's, for the first of an experiment
    lines: list[str] | None  # None if its document is not in this home
    difference: list[str] | None


def versions(runtime: Runtime, past: HistoryReading, playbook: str, most: int, skip: int = 0) -> Page[VersionRow]:
    """Newest first."""
    line = [each for each in reversed(past.find(PLAYBOOKS, playbook) or ()) if playbook_of(each) == playbook]
    records, funds = past.some(VERSIONS, line), past.live(FUNDS)
    rows = [
        VersionRow(
            version,
            version == line[0],
            past.get(ADOPTIONS, version),
            version_standing(past, version, runtime.settings.standing),
            records[version].tally,
            records[version].cost,
            {key: each.portfolio.profits.get(version, ZERO) for key, each in funds.items()},
        )
        for version in line[skip : skip + most]
    ]
    return Page(rows, str(skip + most) if len(line) > skip + most else None)


def change(runtime: Runtime, past: HistoryReading, version: str) -> Revision:
    line = past.get(PLAYBOOKS, playbook_of(version))
    earlier = dict(zip(line[1:], line, strict=False)).get(version)
    before, after = (_lines(runtime, past, each) if each else None for each in (earlier, version))
    difference = list(difflib.unified_diff(before, after, lineterm="", n=2))[2:] if before and after else None
    return Revision(version, earlier, after, difference)


def document(runtime: Runtime, digest: str) -> str | None:
    """`digest` must be a hash. None if the document is not in this home."""
    path = runtime.documents.path(digest)
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else None


def _lines(runtime: Runtime, past: HistoryReading, version: str) -> list[str] | None:
    try:
        found = msgspec.json.decode(document(runtime, past.get(ADOPTIONS, version).document) or "", type=Definition)
    except msgspec.DecodeError:
        return None
    return [*msgspec.json.format(bytes(found.spec).decode()).splitlines(), "", *found.text.splitlines()]
