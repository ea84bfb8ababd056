"""The ledger's entries in words, a page at a time."""

from collections.abc import Iterable
from datetime import datetime

import msgspec
from msgspec import Struct

from oddsmith.domain.orders import Accepted, Ended
from oddsmith.ledger import entries as facts
from oddsmith.ledger.browsing import Choice, Row, latest
from oddsmith.ledger.store import KNOWN_KINDS, Reading, decode_entry
from oddsmith.ledger.views import MARKETS
from oddsmith.reports.history.store import Page
from oddsmith.reports.phrases import tell, tell_more

TOPICS = {
    "money": ("Intended", "Reported", "Claimed", "Traded", "Transferred", "Adopted"),
    "forecasts": ("Forecasted",),
    "refusals": ("Refused",),
    "research": ("Deliberated", "Learned", "Spent", "Reviewed", "SkillChanged"),
    "changes": (
        *("FundOpened", "FundRetired", "Halted", "Resumed", "Enlisted", "Replaced", "Assigned"),
        *("VersionAdopted", "ExperimentStarted", "ExperimentEnded"),
    ),
}
_MOST_CHARACTERS = 400


class Line(Struct, frozen=True):
    seq: int
    at: datetime
    kind: str
    text: str
    cycle: str | None
    fund: str | None
    market: str | None
    question: str | None
    fact: facts.AnyFact | None  # None if a newer release wrote it

    @property
    def routine(self) -> bool:
        """Whether it only says that an order went as usual."""
        event = self.fact.event if isinstance(self.fact, facts.Reported) else None
        return (isinstance(event, Accepted) and not event.resting) or (isinstance(event, Ended) and not event.detail)


def trail(reading: Reading, choice: Choice, most: int, *, before: int | None = None, after: int = 0) -> Page[Line]:
    """Newest first."""
    rows = latest(reading, choice, most + 1, before=before, after=after)
    asked = questions(reading, (row.market for row in rows))
    lines = [_line(row, asked.get(row.market)) for row in rows[:most]]
    return Page(lines, str(lines[-1].seq) if len(rows) > most else None)


def questions(reading: Reading, markets: Iterable[str | None]) -> dict[str, str]:
    return {key: each.followed.question for key, each in reading.some(MARKETS, filter(None, markets)).items()}


def _line(row: Row, question: str | None) -> Line:
    fact = decode_entry(row).fact if row.kind in KNOWN_KINDS else None
    kind, text = (fact and (tell(fact) or tell_more(fact))) or _tell_fields(row)
    text = text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}…"
    return Line(row.seq, datetime.fromisoformat(row.at), kind, text, row.cycle, row.fund, row.market, question, fact)


def _tell_fields(row: Row) -> tuple[str, str]:
    fields = msgspec.json.decode(row.body, type=dict)
    shown = (
        f"{name} {value if isinstance(value, str) else msgspec.json.encode(value).decode()}"
        for name, value in fields.items()
        if name not in ("kind", "fund", "market")
    )
    return "".join(f" {each.lower()}" if each.isupper() else each for each in row.kind).strip(), ", ".join(shown)
