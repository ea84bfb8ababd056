"""Why something did not happen. A refusal is a value that reaches the ledger, not an exception."""

from enum import StrEnum, auto

from msgspec import Struct


class Reason(StrEnum):
    """In the order of the pipeline."""

    # Reading
    VENUE_UNAVAILABLE = auto()
    MALFORMED = auto()
    UNREADABLE = auto()
    # Scanning
    NOT_OPEN = auto()
    NO_TWO_SIDED_BOOK = auto()
    WIDE_SPREAD = auto()
    THIN_TOUCH = auto()
    OUTSIDE_HORIZON = auto()
    PRICE_BET = auto()
    IN_PLAY = auto()
    # Research
    NO_MODEL = auto()
    RESEARCH_BUDGET = auto()
    FORECAST_FAILED = auto()
    BAD_TARGET = auto()
    PASSED_OVER = auto()
    UNVERIFIED_SOURCES = auto()
    # Sizing
    STALE_FORECAST = auto()
    STALE_BOOK = auto()
    UNTRADABLE = auto()
    FEES_CHANGING = auto()
    FROZEN = auto()
    NO_EDGE = auto()
    SLOW_RETURN = auto()
    OTHER_SIDE_HELD = auto()
    UNDER_WATER = auto()
    STOPPED_OUT = auto()
    PAST_EXIT_PRICE = auto()
    HELD_BY_HAND = auto()
    ORDER_RESTING = auto()
    PRICE_JUMP = auto()
    NEAR_CLOSE = auto()
    HELD_TO_SETTLEMENT = auto()
    NO_DEPTH = auto()
    AT_TARGET = auto()
    STAKE_TOO_SMALL = auto()
    CEILING = auto()
    JOINT_STAKE = auto()
    PLAYBOOK_BUDGET = auto()
    # Limits
    MARKET_LIMIT = auto()
    RISK_GROUP_LIMIT = auto()
    HOURLY_LIMIT = auto()
    ORDER_LIMIT = auto()
    EXPOSURE_LIMIT = auto()
    NO_CASH = auto()
    SHARD_CASH = auto()
    SHARD_NOT_ALLOWED = auto()
    DAILY_LOSS = auto()
    HALTED = auto()
    # Orders
    DUPLICATE_TARGET = auto()
    NOTHING_HELD = auto()
    NO_BID = auto()
    BELOW_MINIMUM = auto()
    ORDER_UNRESOLVED = auto()
    OUT_OF_STEP = auto()
    FOREIGN_ORDER = auto()
    ACCOUNT_CHANGED = auto()
    LIKELY_DUPLICATE = auto()
    PRICE_MOVED = auto()
    PREVIEW = auto()
    DECLINED = auto()
    NOT_FILLED = auto()
    BROKEN_BASKET = auto()


class Refusal(Struct, frozen=True):
    market: str | None  # None when it concerns a whole venue, playbook or fund
    reason: Reason
    detail: str
