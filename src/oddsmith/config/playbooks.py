"""Playbooks: a folder with `playbook.toml` and, for a model, `prompt.md`."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, get_args

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from oddsmith.catalog.board_rules import BoardRules
from oddsmith.config.files import checked_name, convert, read_text, read_toml
from oddsmith.config.schedule import FOUR_A_DAY, require_cron
from oddsmith.decide.rules import Count, Rules
from oddsmith.errors import InputError, redacted
from oddsmith.research.job import Analyst, Expert, Role, Solo

SHIPPED = Path(__file__).parent.parent / "playbooks"
ANALYST, EXPERT = "analyst", "expert"
_ROLE_HEADING = re.compile(rf"^#+ *({'|'.join(get_args(Role))}|specialist) *$", re.MULTILINE | re.IGNORECASE)
_NEED_A_MODEL = ("solo", "analyst", "expert")
_INCIDENTAL = ("description", "schedule", "timeout_minutes")


class Universe(Rules, frozen=True, kw_only=True):
    """Which of the scanner's candidates a playbook looks at."""

    events: Annotated[int, Meta(ge=0, le=500)] = 5  # in each cycle
    markets_per_event: Annotated[int, Meta(ge=1, le=40)] = 6
    open_events: Count = 300  # no new event while this many of its own are unsettled
    revisit_hours: float = 48.0
    related: bool = False  # only families and twins, those that disagree first
    categories: tuple[str, ...] = ()  # or tags; empty is all
    excluded_categories: tuple[str, ...] = ()
    max_volume_24h: float | None = None

    def __post_init__(self) -> None:
        self._between(0, 10**12, "max_volume_24h")
        self._between(0, 10**6, "revisit_hours")


class Exits(Rules, frozen=True, kw_only=True):
    stop_loss: Decimal | None = None  # like `take_gain`, a share of the price paid
    take_gain: Decimal | None = None
    to_settlement: bool = False  # no forecast sells what it bought

    def __post_init__(self) -> None:
        self._between(0, 1, "stop_loss")
        self._between(0, 1000, "take_gain")


class Spec(Rules, frozen=True, kw_only=True):
    method: Literal["solo", "analyst", "expert", "code", "baskets", "external"]
    description: str = ""
    model: str | None = None  # in place of LLM_MODEL
    catalog_model: str | None = None  # in place of LLM_CATALOG_MODEL
    function: str | None = None  # of a `code` playbook: `file.py:name` in its folder, or `module:name`
    full_trust: bool = False
    command: tuple[str, ...] = ()  # of an `external` playbook: a program and its arguments, which `start` runs
    schedule: str = FOUR_A_DAY
    timeout_minutes: float = 30.0
    universe: Universe = Universe()
    exits: Exits = Exits()
    solo: Solo = Solo()
    analyst: Analyst = Analyst()
    expert: Expert = Expert()
    board: BoardRules = BoardRules()

    def __post_init__(self) -> None:
        if self.method == "code" and ":" not in (self.function or ""):
            raise ValueError('a code playbook needs a function, such as function = "strategy.py:forecast"')
        if self.method != "code" and (self.function or self.full_trust):
            raise ValueError("function and full_trust are only for code playbooks")
        if self.command and (self.method != "external" or not self.command[0] or "\0" in "".join(self.command)):
            raise ValueError("command is only for external playbooks, and lists a program and then its arguments")
        if not "".join((self.function or "", *self.command[:1])).isprintable():
            raise ValueError("a path holds a control character; put one with backslashes between single quotes")
        if any(redacted(each) != each for each in self.command):
            raise ValueError("command holds a key, and would be stored; have it read the key from its environment")
        if self.schedule != FOUR_A_DAY and not self.command:
            raise ValueError("schedule is only for a command; [schedule] in the settings times everything else")
        require_cron("schedule", self.schedule)
        self._between(0.001, 1440, "timeout_minutes")


@dataclass(frozen=True)
class Playbook:
    name: str
    folder: Path
    spec: Spec
    text: str  # its prompt, or its own code

    @property
    def idle(self) -> bool:
        return self.spec.method in _NEED_A_MODEL and not self.spec.model

    @property
    def models(self) -> list[str]:
        return list(filter(None, (self.spec.model, self.spec.catalog_model))) if self.spec.model else []

    @cached_property
    def definition(self) -> str:
        """All that makes it the forecaster that it is. Values at their defaults are left out, so that a release
        that adds a setting does not start every record again.
        """
        spec = {name: value for name, value in _changed(self.spec).items() if name not in _INCIDENTAL}
        return msgspec.json.encode({"spec": spec, "text": self.text}).decode()

    @cached_property
    def version(self) -> str:
        return f"{self.name}@{hashlib.sha256(self.definition.encode()).hexdigest()[:12]}"

    def with_models(self, model: str | None, catalog_model: str | None) -> "Playbook":
        if self.spec.method not in _NEED_A_MODEL:
            return self
        cheaper = catalog_model if self.spec.method == "analyst" else None
        return Playbook(self.name, self.folder, replace(self.spec, model=model, catalog_model=cheaper), self.text)


def load_playbook(name: str, own: Sequence[Path], prompt: Path | None = None) -> Playbook:
    """A playbook in an `own` folder replaces a shipped one of its name, and `prompt` replaces its prompt.md."""
    folders = (root / checked_name("playbook", name) for root in (*own, SHIPPED))
    folder = next((each for each in folders if each.is_dir()), None)
    if folder is None:
        known = sorted({path.parent.name for root in (*own, SHIPPED) for path in root.glob("*/playbook.toml")})
        raise InputError(f"there is no playbook {name} in {own[0]} or built in; there are: {', '.join(known)}")
    path = folder / "playbook.toml"
    spec = convert(read_toml(path), Spec, path)
    if spec.method in _NEED_A_MODEL:
        source = prompt or folder / "prompt.md"
        require_prompt(spec, text := read_text(source).strip(), source)
    else:
        module = (spec.function or "").rpartition(":")[0]
        text = read_text(folder / module).strip() if module.endswith(".py") else ""
    return Playbook(name, folder, spec, text)


def require_prompt(spec: Spec, text: str, source: object) -> None:
    if not text.strip():
        raise InputError(f"{source} is empty")
    if missing := [role for role in get_args(Role) if spec.method == "expert" and not prompts_in(text).get(role)]:
        raise InputError(f"{source} needs a section headed `# {missing[0]}`")


def prompts_in(text: str) -> dict[str, str]:
    """An expert's prompt file has a `# role` heading for each role. What comes before the first is for them all."""
    shared, *rest = _ROLE_HEADING.split(text)
    return {"": shared.strip()} | {role.lower(): own.strip() for role, own in zip(rest[::2], rest[1::2], strict=True)}


def _changed(table: msgspec.Struct) -> dict[str, object]:
    values = ((field, getattr(table, field.name)) for field in msgspec.structs.fields(table))
    return {
        field.name: _changed(value) if isinstance(value, msgspec.Struct) else _canonical(value)
        for field, value in sorted(values, key=lambda pair: pair[0].name)
        if value != field.default and value != {}
    }


def _canonical(value: object) -> object:
    return value.normalize() if isinstance(value, Decimal) else value
