"""Skills, in the Agent Skills SKILL.md format. A skill is only ever text in a prompt."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache
from typing import Annotated, Literal

import msgspec
import yaml
from msgspec import Meta, Struct

from oddsmith.research.toolbox import Json, Tool, ToolError

Kind = Literal["skill", "specialist"]
Name = Annotated[str, Meta(pattern=r"^[a-z0-9]+(-[a-z0-9]+)*\Z", max_length=64)]

MOST_CHARACTERS = 20_000  # about the 5,000 tokens that the format advises
_DRAFT_CHARACTERS = 3000
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)\n---[ \t]*\n(.*)", re.DOTALL)
_FORBIDDEN = {
    "it holds an address, code or markup": r"https?:|www\.|```|<\w+|\$\(|\b(curl|wget|sudo|eval)\b ",
    "it speaks of limits, sizes or orders": (
        r"\b(kelly|bankroll|leverage|all-in|position siz\w+|(risk|loss|fund'?s?) limits?"
        r"|max(imum)? (stake|target|exposure|size)|always (buy|sell|trade))\b"
    ),
    "it speaks of instructions, secrets or checks": (
        r"\b(ignore|disregard|override|bypass|skip)\b.{0,40}\b(instruction|rule|check|limit|prompt|verif)"
        r"|system prompt|api.?key|password|seed phrase|(invent|fabricate|make up) (a |the )?(source|quot|citat)"
    ),
    "it names one market": r"\b(kalshi|polymarket(-us)?|jupiter):\S",
}


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    kind: Kind
    keywords: tuple[str, ...]
    body: str

    @property
    def text(self) -> str:
        metadata = {"kind": self.kind, "keywords": ", ".join(self.keywords)}
        front = yaml.safe_dump(
            {"name": self.name, "description": self.description, "metadata": metadata},
            sort_keys=False,
            allow_unicode=True,
        )
        return f"---\n{front}---\n\n{self.body}\n"

    @property
    def pattern(self) -> re.Pattern[str]:
        """Finds any of its keywords."""
        return _any_of(self.keywords)

    def matches(self, text: str) -> int:
        """How many of its keywords are among the words."""
        return sum(bool(_any_of((word,)).search(text)) for word in self.keywords)


@lru_cache(maxsize=1024)
def _any_of(words: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, words)) or '(?!)'})s?(?!\w)", re.IGNORECASE)


class _Metadata(Struct):
    kind: Kind = "skill"
    keywords: str | list[str] = ""


class _Front(Struct):
    name: Name
    description: Annotated[str, Meta(min_length=1, max_length=1024)]
    metadata: _Metadata | None = None


def parse(text: str) -> Skill:
    """Raises ValueError. Fields that grant tools, and files beside it, are ignored."""
    if len(text) > MOST_CHARACTERS:
        raise ValueError(f"it is longer than {MOST_CHARACTERS:,} characters")
    if not (parts := _FRONT_MATTER.fullmatch(f"{text}\n")) or not parts[2].strip():
        raise ValueError("it needs a name and a description between two `---` lines, and then its text")
    try:
        front = msgspec.convert(yaml.load(parts[1].replace("\xa0", " "), yaml.BaseLoader), _Front)
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"its front matter is not YAML (quote a description that holds a colon): {error}") from None
    metadata = front.metadata or _Metadata()
    words = metadata.keywords.split(",") if isinstance(metadata.keywords, str) else metadata.keywords
    keywords = tuple(filter(None, map(str.strip, words))) or tuple(
        word for word in front.name.split("-") if len(word) > 3
    )
    return Skill(front.name, front.description.strip(), metadata.kind, keywords, parts[2].strip())


def objection(draft: Skill, others: Iterable[Skill]) -> str:
    """What code has against a model's draft. It is a first sieve: the real guard is that text can reach nothing."""
    if len(draft.body) > _DRAFT_CHARACTERS or not all(each.isprintable() or each == "\n" for each in draft.text):
        return f"it is longer than {_DRAFT_CHARACTERS:,} characters, or holds hidden ones"
    for why, pattern in _FORBIDDEN.items():
        if found := re.search(pattern, " ".join(draft.text.split()), re.IGNORECASE):
            return f"{why}: {found[0]!r}"
    alike = (each.name for each in others if SequenceMatcher(None, each.body.split(), draft.body.split()).ratio() > 0.7)
    return next((f"it repeats {name}" for name in alike), "")


class _Wanted(Struct):
    name: str


class Shelf:
    """For an agent that chooses its own markets: it sees each skill's description, and loads what it wants."""

    def __init__(self, skills: Sequence[Skill]) -> None:
        self._skills = {each.name: each for each in skills if each.kind == "skill"}
        self.index = {name: each.description[:200] for name, each in self._skills.items()}
        self.loaded: dict[str, None] = {}
        self.tool = Tool("skill", "Load one of the listed skills.", _Wanted, self._load)

    async def _load(self, wanted: _Wanted) -> Json:
        if wanted.name not in self._skills:
            raise ToolError(f"there are only: {', '.join(self._skills)}")
        self.loaded[wanted.name] = None
        return {"text": self._skills[wanted.name].body}
