"""The roles of an expert's panel: what each is told about the protocol, and what it answers."""

from decimal import Decimal
from typing import Literal

from oddsmith.domain.books import Side
from oddsmith.domain.forecasts import Estimate
from oddsmith.domain.knowledge import Advice, Share, Wording
from oddsmith.domain.money import ZERO
from oddsmith.research.checks import Citation
from oddsmith.research.prompts import EVIDENCE, UNTRUSTED

PROTOCOLS = {
    "resolution": (
        "Read the rules. `news_query` is the web search that would best find news that bears on them, and "
        "`history_query` the one for comparable past cases."
    ),
    "evidence": (
        "`found` holds the results of a search that was made for you. Give `signals`: each has a `claim`, the "
        "side that it `favours`, a `weight` from 0 to 1, and a `url` and `quote`. The quote is one unbroken "
        "passage of at least 20 characters, copied exactly, and the claim uses no number that it lacks. Code "
        "drops signals that fail."
    ),
    "history": (
        "`found` holds the results of a search that was made for you. Give the `rate` at which comparable `cases`"
        " came out YES, or leave it out if there is no fair comparison."
    ),
    "specialist": "Give your `view` for the aggregator, and a `probability` of YES if your method yields one.",
    "aggregator": f"""Weigh the panel's reports. Search only to settle a disagreement between them.
- `probability`, `low`, `high`: the chance of YES, and how far more research could plausibly move it.
- `advice`: `trade` lets code buy if it finds an edge, `hold` buys nothing more, and `exit` sells what is `held`.
- `thesis` is your reasoning, and `invalidation` what would show it to be wrong.
- `brief`: where the question stands, for a reader who is new to it. `notes`: what is new and worth remembering.
{EVIDENCE}""",
}


class Signal(Wording, frozen=True):
    claim: str
    favours: Literal["yes", "no", "neither"]
    weight: Share
    url: str
    quote: str
    date: str | None = None

    @property
    def citation(self) -> Citation:
        return Citation(self.url, self.quote, self.claim, self.date)


class Evidence(Wording, frozen=True):
    signals: tuple[Signal, ...]
    gaps: str = ""  # what it looked for and did not find


class SpecialistView(Wording, frozen=True):
    MOST_CHARACTERS = 2000

    view: str
    probability: Share | None = None


class Conclusion(Wording, frozen=True, kw_only=True):
    MOST_CHARACTERS = 4000

    rule_quote: str = ""
    sources: tuple[Citation, ...] = ()
    thesis: str
    invalidation: str = ""
    probability: Decimal
    low: Decimal
    high: Decimal
    advice: Advice
    brief: str
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        self.estimate("")  # rejects a number out of range

    def estimate(self, market: str, unverified: str = "") -> Estimate:
        ceiling, sides = ZERO if self.advice == "exit" else None, tuple(Side) if self.advice == "trade" else ()
        return Estimate(market, self.probability, self.low, self.high, ceiling, unverified=unverified, may_buy=sides)


def instructions(role: str, prompts: dict[str, str]) -> str:
    opening = f"You are the {role} role of a panel on one prediction market. Read the JSON, and call `submit`."
    return "\n\n".join(filter(None, (opening, UNTRUSTED, PROTOCOLS[role], prompts[""], prompts.get(role))))
