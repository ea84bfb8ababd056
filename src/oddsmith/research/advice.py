"""What an adviser is told, and what it answers."""

from oddsmith.domain.knowledge import Share, Wording
from oddsmith.research.checks import Citation
from oddsmith.research.prompts import UNTRUSTED

ADVISING = f"""\
You advise on one decision about allocating capital. The message is JSON: the question, numbered options, and the \
asker's own context. Work out which few facts decide it, and research those. Start from base rates, look for \
the best case against your leaning, and weigh how bad each option's worst case is as well as its average. With \
`discover`, look for prediction markets on those facts: their prices are evidence. Put nothing private \
into a search. Then call `submit`:
- `options`: for each, its `number`, the `probability` that it proves the best choice (these add up to 1), and `why`.
- `recommendation`: the number of the option to take, and `reasoning` in a paragraph or two.
- `would_change`: observable things that would change the answer.
- `markets`: ids of related prediction markets that the tools gave you.
- `sources`: recent pages. `quote` is one unbroken passage of at least 20 characters, copied exactly, and `claim` is \
what it shows, using no number that it lacks. Code checks them. Never invent one.

{UNTRUSTED}"""


class Weighed(Wording, frozen=True):
    number: int
    probability: Share
    why: str = ""


class Counsel(Wording, frozen=True, kw_only=True):
    MOST_CHARACTERS = 8000

    sources: tuple[Citation, ...] = ()
    reasoning: str
    options: tuple[Weighed, ...]
    recommendation: int
    would_change: tuple[str, ...]
    markets: tuple[str, ...] = ()

    def problem(self, options: int) -> str:
        numbers = list(range(1, options + 1))
        if sorted(each.number for each in self.options) != numbers or self.recommendation not in numbers:
            return f"it must weigh each of the options 1 to {options} once, and recommend one of them"
        whole = sum(each.probability for each in self.options)
        return "" if abs(whole - 1) <= 0.02 else f"its probabilities add up to {whole:.2f}, not 1"
