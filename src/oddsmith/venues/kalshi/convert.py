"""From Kalshi's shapes to the engine's. Each of the venue's quirks is removed here."""

import math
import re
from collections.abc import Container, Mapping
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from msgspec import Raw

from oddsmith.domain.books import Book, Level, Print, Side, Touch
from oddsmith.domain.fees import Fees
from oddsmith.domain.markets import Band, Grid, Market, PricePoint, State, Status, Terms
from oddsmith.domain.money import CENT, ONE, ZERO
from oddsmith.venues.kalshi import wire
from oddsmith.venues.ladders import NO_RUNG, Rung
from oddsmith.venues.prints import PrintsPage
from oddsmith.venues.protocol import CatalogPage, EventListing, Listing, tag_list
from oddsmith.venues.rows import decode_row

_TAKER_RATE = Decimal("0.07")
_MAKER_RATES = {
    "quadratic": ZERO,
    "quadratic_with_maker_fees": Decimal("0.0175"),
    "quadratic_with_combo_maker_fees": Decimal("0.035"),
}
_LEVELS: Any = list[Level] | None
_CASH_UNIT = Decimal("0.0001")  # of a direct member's account
_STATUSES = {
    "active": Status.OPEN,
    "initialized": Status.PAUSED,
    "inactive": Status.PAUSED,
    "disputed": Status.DISPUTED,
}
_PRICE_CATEGORIES = {"Crypto", "Financials", "Commodities"}
_CADENCES = {"15 min", "Hourly", "Daily", "Weekly", "Monthly"}
# Kalshi gives no start time. Games are listed as ending three hours after it, and the fourth is margin.
_GAME_SECONDS = 4 * 3600
_GAME = re.compile(r"\d\d[A-Z]{3}\d\d\d*[A-Z]{2,}")  # a date and the teams, shared by every series on one game
_DIRECTIONS = {"greater": 1, "greater_or_equal": 1, "less": -1, "less_or_equal": -1}
_NUMBER = re.compile(r"-?\$?\d[\d,]*(?:\.\d+)?")


def fees(event: wire.Event[Any], series: wire.Series | None) -> Fees | None:
    """An event's override beats its series, and an override of 0 is real. None for a fee that we do not know."""
    kind = event.fee_type_override or (series.fee_type if series else None)
    multiplier = event.fee_multiplier_override
    if multiplier is None and series:
        multiplier = series.fee_multiplier
    if kind not in _MAKER_RATES or multiplier is None or not (multiplier.is_finite() and 0 <= multiplier <= 10):
        return None
    return Fees(_TAKER_RATE * multiplier, _MAKER_RATES[kind] * multiplier, cash_unit=_CASH_UNIT)


def state(row: wire.Outcome, paused_shards: Container[int]) -> State:
    """Only `finalized` pays: a `determined` result can still change."""
    payout = {"yes": ONE, "no": ZERO, "scalar": row.settlement_value_dollars}.get(row.result or "")
    if row.status == "finalized" and payout is not None:
        return State(Status.SETTLED, payout, CENT)
    if row.status == "active" and (row.exchange_index or 0) in paused_shards:
        return State(Status.PAUSED)
    return State(_STATUSES.get(row.status, Status.CLOSED))


def book(row: wire.Orderbook, seen_at: datetime) -> Book:
    """Both of Kalshi's arrays are bids."""
    sides = row.orderbook_fp
    if sides and not sides.keys() & {"yes_dollars", "no_dollars"}:
        raise ValueError(f"its book has changed shape: it holds {', '.join(sides)}")
    yes, no = (decode_row(sides.get(f"{side}_dollars", Raw(b"null")), _LEVELS) or () for side in ("yes", "no"))
    return Book.from_bids(yes=yes, no=no, seen_at=seen_at)


def prints(page: wire.TradesPage) -> PrintsPage:
    return PrintsPage([found for row in page.trades if (found := print_of(row, row.created_time))], page.cursor)


def print_of(row: wire.TradeBase, at: datetime) -> Print | None:
    """None for a block trade, which was agreed off the book: no resting order had a part in it."""
    taker = {"yes": Side.YES, "no": Side.NO}.get(row.taker_outcome_side or "")
    return None if row.is_block_trade else Print(row.trade_id, at, row.yes_price_dollars, row.count_fp, taker)


def history(candles: list[wire.Candle]) -> list[PricePoint]:
    """The closing mid of each period that had a quote on both sides."""
    quoted = ((each.end_period_ts, each.yes_bid.close_dollars, each.yes_ask.close_dollars) for each in candles)
    return [
        PricePoint(datetime.fromtimestamp(at, UTC), Touch(bid, ask).mid)
        for at, bid, ask in quoted
        if bid and ask and bid.is_finite() and ask.is_finite() and 0 < bid < 1 and 0 < ask < 1
    ]


def market(
    row: wire.Market,
    current: State,
    event: wire.Event[Any],
    series: wire.Series | None,
    *,
    read_at: datetime,
    fee_changes: Mapping[str, datetime] | None,
) -> Market:
    listed, charged, label = _event_listing(event, series), fees(event, series), row.yes_sub_title or ""
    terms, untradable = None, _unsupported(row)
    if not untradable and charged and row.price_ranges:
        grid = Grid(tuple(Band(band.start, band.end, band.step) for band in row.price_ranges))
        changes = filter(None, map((fee_changes or {}).get, (event.event_ticker, event.series_ticker)))
        doubt = "the schedule of fee changes could not be read" if fee_changes is None else ""
        terms = Terms(grid, charged, read_at, fees_change_at=min(changes, default=None), doubt=doubt)
    elif not untradable:
        untradable = "it has no price grid" if charged else "its fee is of an unknown type, or could not be read"
    sources = event.settlement_sources or (series.settlement_sources if series else None) or ()
    ladder, rung = _rung(row, listed)
    return Market(
        id=f"kalshi:{row.ticker}",
        event=listed.event,
        event_title=listed.title,
        question=_question(listed.title, label),
        label=label,
        rules="\n\n".join(filter(None, (row.rules_primary, row.rules_secondary, row.early_close_condition))),
        settlement_sources=tuple(source.url for source in sources if source.url),
        category=listed.category,
        underlying=listed.underlying,
        exclusive=listed.exclusive,
        ladder=ladder,
        rung=rung,
        shard=row.exchange_index or 0,
        state=current,
        closes_at=row.close_time,
        settles_at=row.expected_expiration_time or row.close_time,
        terms=terms,
        untradable=untradable,
    )


def add_event(page: CatalogPage, event: wire.Event[wire.ListedMarket], series: wire.Series | None) -> None:
    """This loop runs for every market of the venue, so whatever an event's markets share is worked out once."""
    listed, charged = _event_listing(event, series), fees(event, series)
    page.events.append(listed)
    name, title, add = listed.event, listed.title, page.markets.append
    fee_rate = float(charged.taker_rate) if charged else None
    price_bet, is_game = listed.category in _PRICE_CATEGORIES, listed.category == "Sports"
    for row in event.markets or ():
        settles_at = (row.expected_expiration_time or row.close_time).timestamp()
        starts_at = None
        if is_game:
            ends_at = row.occurrence_datetime.timestamp() if row.occurrence_datetime else settles_at
            starts_at = min(ends_at, settles_at) - _GAME_SECONDS
        ladder, rung = _rung(row, listed)
        add(
            Listing(
                f"kalshi:{row.ticker}",
                name,
                _question(title, row.yes_sub_title),
                row.status == "active" and not _unsupported(row),
                # An empty side shows as a bid of 0 or an ask of 1.
                row.yes_bid_dollars or None,
                row.yes_ask_dollars if 0 < row.yes_ask_dollars < 1 else None,
                row.yes_bid_size_fp,
                row.yes_ask_size_fp,
                row.volume_24h_fp or 0.0,
                fee_rate,
                settles_at,
                starts_at,
                price_bet,
                ladder,
                rung,
                row.volume_24h_fp is not None,
                _movement(row),
                row.open_interest_fp,
            )
        )


def _event_listing(event: wire.Event[Any], series: wire.Series | None) -> EventListing:
    category = (series.category if series else None) or event.category or ""
    tags = (series.tags if series else None) or []
    title, sub_title = event.title, event.sub_title or ""
    underlying = f"kalshi:{event.series_ticker}"
    if category == "Crypto":
        underlying = "crypto"
    elif category in _PRICE_CATEGORIES:
        underlying = next((tag.lower() for tag in tags if tag not in _CADENCES), underlying)
    elif category == "Sports":
        # A league's series holds many unrelated games a day.
        game = event.event_ticker.partition("-")[2]
        underlying = f"kalshi:game:{game}" if _GAME.fullmatch(game) else ""
    return EventListing(
        event=f"kalshi:{event.event_ticker}",
        title=title if sub_title.lower() in title.lower() else f"{title} ({sub_title})",
        category=category,
        tags=tag_list(category, *((series.categories if series else None) or ()), *tags),
        underlying=underlying,
        exclusive=bool(event.mutually_exclusive),
        series=event.series_ticker,
    )


def _movement(row: wire.ListedMarket) -> float | None:
    """Of the mid, which takes two quotes now and two a day ago. A younger market shows zeros."""
    bid, ask = row.previous_yes_bid_dollars, row.previous_yes_ask_dollars
    if bid and ask and 0 < bid <= ask < 1 and 0 < row.yes_bid_dollars <= row.yes_ask_dollars < 1:
        return (row.yes_bid_dollars + row.yes_ask_dollars - bid - ask) / 2
    return None


def _rung(row: wire.MarketBase, event: EventListing) -> Rung:
    """Rungs share a direction, a subject, a deadline and all of their label but the threshold."""
    direction = _DIRECTIONS.get(row.strike_type or "")
    if direction is None or event.exclusive:
        return NO_RUNG
    strike, bound = (row.floor_strike, row.cap_strike) if direction > 0 else (row.cap_strike, row.floor_strike)
    if strike is None or bound is not None or not math.isfinite(strike):
        return NO_RUNG
    label = row.yes_sub_title or ""
    wording, numbers = _NUMBER.subn("#", label)
    if numbers > 1:  # the others may be a year, or part of a name
        wording = _NUMBER.sub(lambda found: "#" if float(re.sub("[$,]", "", found[0])) == strike else found[0], label)
    subject = sorted(row.custom_strike.items()) if row.custom_strike else ""
    return f"{direction}|{subject}|{wording}|{row.close_time.timestamp():.0f}", direction * strike


def _question(title: str, label: str | None) -> str:
    return f"{title} [{label}]" if label else title


def _unsupported(row: wire.MarketBase) -> str:
    if row.mve_collection_ticker:
        return "multivariate markets are not supported"
    if row.market_type != "binary":
        return f"{row.market_type} markets are not supported"
    if row.settlement_bounds_type and row.settlement_bounds_type != "default":
        return "markets that pay part of their value early are not supported"
    return ""
