"""Where the model and the search service are, their keys and their prices. Cheap to import."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import Literal

from msgspec import Struct

from oddsmith.domain.money import CENT, require_between

Provider = Literal["openai", "anthropic", "openai-compatible"]
SearchChoice = Literal["auto", "provider", "tavily", "none"]

_SHORTEST_SECRET = 8  # a local server's placeholder key, such as "x", is part of ordinary words


class Prices(Struct, frozen=True, forbid_unknown_fields=True):
    """Dollars per million tokens, and per search by the provider."""

    input: Decimal
    output: Decimal
    search: Decimal = CENT

    def __post_init__(self) -> None:
        require_between("the input price", self.input, 0, 10_000)
        require_between("the output price", self.output, 0, 10_000)
        require_between("the search price", self.search, 0, 10)


@dataclass(frozen=True)
class Access:
    provider: Provider
    api_key: str = field(repr=False)
    base_url: str | None = None
    tavily_key: str | None = field(default=None, repr=False)
    tavily_url: str = "https://api.tavily.com"
    search: SearchChoice = "auto"
    prices: Prices | None = None
    posts_key: str | None = field(default=None, repr=False)
    posts_url: str = "https://api.twitterapi.io"

    def redact(self, text: str) -> str:
        for key in (self.api_key, self.tavily_key or "", self.posts_key or ""):
            if len(key.strip()) >= _SHORTEST_SECRET:
                text = text.replace(key.strip(), "[secret]")
        return text
