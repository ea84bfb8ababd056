"""What a model submits, and how it is read one market at a time."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import msgspec
from msgspec import Struct

from oddsmith.domain.forecasts import Estimate
from oddsmith.research.checks import Citation

SOURCES = 4  # for one market


def _object(required: dict[str, Any], optional: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": required | optional, "required": list(required)}


# Written out flat, with no references or unions, so that small models and simple servers can follow it.
_TEXT = {"type": "string"}
_SHARE = {"type": "number", "minimum": 0, "maximum": 1}
_SOURCE = _object({"url": _TEXT, "quote": _TEXT}, {"claim": _TEXT, "date": _TEXT})
_SOURCES = {"type": "array", "items": _SOURCE, "maxItems": SOURCES}
_FORECAST = _object(
    {"market": _TEXT, "rule_quote": _TEXT, "sources": _SOURCES, "thesis": _TEXT, "probability": _SHARE},
    {"low": _SHARE, "high": _SHARE, "ceiling": _SHARE},
)


def answer_schema(most_forecasts: int | None) -> dict[str, Any]:
    limit = {"maxItems": most_forecasts} if most_forecasts else {}
    return _object({"forecasts": {"type": "array", "items": _FORECAST, "minItems": 1} | limit}, {})


class Answer(Struct, frozen=True):
    market: str
    probability: Decimal
    low: Decimal | None = None
    high: Decimal | None = None
    ceiling: Decimal | None = None
    thesis: str = ""
    rule_quote: str = ""
    sources: tuple[Citation, ...] = ()

    def __post_init__(self) -> None:
        self.estimate()  # rejects a number out of range

    def estimate(self, unverified: str = "") -> Estimate:
        return Estimate(self.market, self.probability, self.low, self.high, self.ceiling, unverified=unverified)


class _Submission(Struct):
    forecasts: list[msgspec.Raw]


class _Named(Struct):
    market: str


def read_answers(submissions: Sequence[str], markets: Collection[str]) -> dict[str, Answer | str]:
    """Each market's answer, or what is wrong with it."""
    given: dict[str, list[msgspec.Raw]] = {market: [] for market in markets}
    missing = "the reply holds no forecast for it"
    for submission in submissions:
        try:
            forecasts = msgspec.json.decode(submission, type=_Submission).forecasts
        except (msgspec.MsgspecError, RecursionError) as error:
            forecasts, missing = [], f"the reply cannot be read: {error}"
        for forecast in forecasts:
            with suppress(msgspec.MsgspecError):
                given.get(msgspec.json.decode(forecast, type=_Named).market, []).append(forecast)
    return {market: _answer(forecasts) if forecasts else missing for market, forecasts in given.items()}


def _answer(forecasts: list[msgspec.Raw]) -> Answer | str:
    try:
        answers = [msgspec.json.decode(forecast, type=Answer) for forecast in forecasts]
    except msgspec.MsgspecError as error:
        return f"its forecast is invalid: {error}"[:300]
    if len({answer.probability for answer in answers}) > 1:
        return "the reply gives it more than one probability"
    return answers[0]
