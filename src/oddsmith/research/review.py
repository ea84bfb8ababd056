"""What the reviewer is told, and all that it may propose. No field can name a limit, fee, bankroll or code."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from msgspec.structs import asdict

from oddsmith.research.prompts import UNTRUSTED

REVIEWING = f"""\
You review a forecasting fund. The message is JSON: each playbook's standing, cost, prompt and settings; Brier scores \
beside the market's by category and horizon; the worst misses; refusals; and past experiments. Call `submit` with a \
`post_mortem` that says what worked, what did not, and how much of each could be luck, and with `proposals`.

Propose the smallest change that the evidence supports, or nothing. Fewer than about 30 forecasts show little, and \
among many categories one will look bad by chance. Do not repeat an experiment. A proposal is tested on paper against \
its parent, which takes a hundred events or more and costs as much again as the parent does.
- `prompt`: replace the passage `old` of a playbook's prompt by `new`. An empty `old` adds `new` at the end.
- `settings`: change only the given `settings` of a playbook.
- `new`: a new solo playbook named `playbook`, with `new` as its whole prompt, and optional `settings`.
- `retire`: drop a playbook that is frozen.

{UNTRUSTED}"""

Text = Annotated[str, Meta(max_length=6000)]
Few = Annotated[int, Meta(ge=0, le=8)]
Labels = Annotated[tuple[Annotated[str, Meta(max_length=60)], ...], Meta(max_length=12)]


class Tweaks(Struct, frozen=True, forbid_unknown_fields=True):
    show_price: bool | None = None
    runs: Annotated[int, Meta(ge=1, le=3)] | None = None
    searches: Few | None = None
    page_reads: Few | None = None
    categories: Labels | None = None
    excluded_categories: Labels | None = None
    max_volume_24h: Annotated[float, Meta(ge=0, le=10**9)] | None = None
    related: bool | None = None

    def keyed(self, method: str) -> dict[str, Any]:
        """By their keys in playbook.toml."""
        own = ("show_price", "runs", "searches", "page_reads")
        return {
            f"{method if name in own else 'universe'}.{name}": value
            for name, value in asdict(self).items()
            if value is not None
        }


class Proposal(Struct, frozen=True, forbid_unknown_fields=True):
    kind: Literal["prompt", "settings", "new", "retire"]
    playbook: Annotated[str, Meta(pattern=r"^[A-Za-z0-9][\w-]{0,63}\Z")]
    reason: Annotated[str, Meta(max_length=1000)]
    old: Text = ""
    new: Text = ""
    settings: Tweaks = Tweaks()


class Review(Struct, frozen=True):
    post_mortem: Annotated[str, Meta(max_length=10_000)]
    proposals: Annotated[tuple[Proposal, ...], Meta(max_length=3)] = ()
