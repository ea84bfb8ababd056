"""What a model request cost, and the most that it can cost."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import partial

import httpx2
from genai_prices import Usage, calc_price
from genai_prices.types import ModelPrice
from pydantic_ai.usage import RequestUsage

from oddsmith.domain.money import CENT, MICRO, ZERO, round_up
from oddsmith.errors import InputError
from oddsmith.research.access import Access, Prices
from oddsmith.research.urls import is_loopback


@dataclass(frozen=True)
class Tariff:
    tokens: ModelPrice
    search: Decimal

    def cost(self, usage: RequestUsage) -> Decimal:
        counted = Usage(
            input_tokens=usage.input_tokens,
            cache_read_tokens=usage.cache_read_tokens,
            cache_write_tokens=usage.cache_write_tokens,
            output_tokens=usage.output_tokens,
        )
        searches = usage.details.get("web_search_requests", 0)
        return round_up(self.tokens.calc_price(counted)["total_price"] + searches * self.search, MICRO)

    def most(self, input_tokens: int, output_tokens: int, searches: int) -> Decimal:
        """Input is dearest when all of it is written to the provider's cache."""
        worst = RequestUsage(
            input_tokens=input_tokens,
            cache_write_tokens=input_tokens if self.tokens.cache_write_mtok else 0,
            output_tokens=output_tokens,
            details={"web_search_requests": searches},
        )
        return self.cost(worst)


def find_tariff(access: Access, model: str, now: datetime) -> Tariff:
    compatible_url = access.base_url if access.provider == "openai-compatible" else None
    local = compatible_url is not None and is_loopback(httpx2.URL(compatible_url).host)
    if prices := access.prices or (Prices(ZERO, ZERO) if local else None):
        return Tariff(ModelPrice(input_mtok=prices.input, output_mtok=prices.output), prices.search)
    look_up = partial(calc_price, Usage(web_searches=1), model, genai_request_timestamp=now)
    try:
        listed = look_up(provider_api_url=compatible_url) if compatible_url else look_up(provider_id=access.provider)
    except LookupError:
        raise InputError(
            f"The model {model!r} has no known price, so the daily budget could not hold. Check its name, or set "
            "`prices = { input = ..., output = ... }` under [research], in dollars per million tokens."
        ) from None
    return Tariff(listed.model_price, listed.total_price or CENT)
