"""The skills that exist, and which of them a fund's forecasts may use."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from oddsmith.config.files import read_text
from oddsmith.config.playbooks import SHIPPED
from oddsmith.config.settings import SkillSettings
from oddsmith.domain.markets import Market
from oddsmith.engine.funds import Fund
from oddsmith.engine.runtime import Runtime
from oddsmith.errors import InputError
from oddsmith.ledger.entries import SkillChanged, SkillStatus
from oddsmith.ledger.views import SKILLS
from oddsmith.research.skills import Kind, Skill, parse

Origin = Literal["shipped", "own", "learned"]
_FILE = "file:"  # keeps what is said of a file from applying to a learned text of the same name
_parsed = lru_cache(256)(parse)


@dataclass(frozen=True)
class Shelved:
    skill: Skill
    origin: Origin
    status: SkillStatus
    detail: str = ""


@dataclass(frozen=True)
class Library:
    entries: dict[str, Shelved]
    settings: SkillSettings

    def usable(self, fund: Fund) -> list[Skill]:
        """Web pages shaped what it wrote itself, so real money waits for the operator."""
        waits = fund.mode != "paper" and self.settings.needs_approval
        allowed = ("approved",) if waits else ("approved", "active")
        return [each.skill for each in self.entries.values() if each.status in allowed]

    def relevant(self, fund: Fund, markets: Sequence[Market], kind: Kind = "skill") -> list[Skill]:
        text = " ".join(
            part
            for each in markets
            for part in (
                each.event_title,
                each.question,
                each.category,
                "brackets" * each.exclusive,
                "ladder" * bool(each.ladder),
            )
        )
        matching = [(count, each) for each in self.usable(fund) if each.kind == kind and (count := each.matches(text))]
        return [each for _, each in sorted(matching, key=lambda pair: -pair[0])][: self.settings.most_loaded]

    @property
    def versions(self) -> tuple[str, ...]:
        live = (each.skill for each in self.entries.values() if each.status in ("active", "approved"))
        return tuple(f"{each.name}@{hashlib.sha256(each.body.encode()).hexdigest()[:12]}" for each in live)


def library(runtime: Runtime) -> Library:
    """A file of the operator's replaces a shipped or learned skill of its name, and needs no approval."""
    with runtime.ledger.read() as reading:
        records = reading.live(SKILLS)
    entries = {
        name: Shelved(_parsed(each.text), "learned", each.status, each.detail)
        for name, each in records.items()
        if each.text
    }
    for skill, origin in _files(runtime):
        retired = (record := records.get(_FILE + skill.name)) and record.status == "retired"
        entries[skill.name] = Shelved(skill, origin, "retired" if retired else "approved")
    return Library(entries, runtime.settings.skills)


def change_status(runtime: Runtime, name: str, status: Literal["approved", "retired"]) -> None:
    entries = library(runtime).entries
    if name not in entries:
        raise InputError(f"there is no skill {name}; there are: {', '.join(entries)}")
    if entries[name].status == "rejected":
        raise InputError(
            f"{name} was rejected: {entries[name].detail}. To use it all the same, save it under skills/ in the home"
        )
    runtime.ledger.append(
        SkillChanged(name if entries[name].origin == "learned" else _FILE + name, status, "by the operator")
    )


def _files(runtime: Runtime) -> Iterator[tuple[Skill, Origin]]:
    origin: Origin
    for folder, origin in ((SHIPPED / "skills", "shipped"), (runtime.home.root / "skills", "own")):
        for path in sorted(folder.glob("*/[Ss][Kk][Ii][Ll][Ll].[Mm][Dd]")):
            try:
                skill = _parsed(read_text(path))
            except ValueError as error:
                raise InputError(f"{path}: {error}") from None
            if skill.name != path.parent.name:
                raise InputError(f"{path}: its name, {skill.name}, must be its folder's too")
            yield skill, origin
