"""From Polymarket US's shapes to the engine's. A market's long side is the engine's YES, whatever its label."""

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

from oddsmith.domain.books import Book, Level, Touch
from oddsmith.domain.fees import Fees
from oddsmith.domain.markets import Band, Grid, Market, PricePoint, State, Status, Terms
from oddsmith.domain.money import CENT, ONE, ZERO, round_down, round_up
from oddsmith.domain.refusals import Reason, Refusal
from oddsmith.venues.ladders import NO_RUNG, Rung, is_plain
from oddsmith.venues.polymarket_us import wire
from oddsmith.venues.protocol import EventListing, Listing, tag_list

_SMALL_ACCOUNT_RATE = Decimal("0.095")  # the rate falls with an account's volume, which no public read shows
_COMBO = "caoc-"
_EVENT = re.compile(r"[^-]+-(?P<event>(?P<subject>.+?)-(?P<day>20\d\d-[01]\d-[0-3]\d))(?:-.*)?")
_PRICE_CATEGORIES = {"crypto", "finance", "financials", "commodities"}
_GAME_TYPES = {"moneyline", "spreads", "totals"}
_GAME_LENGTH = timedelta(hours=6)  # play, and a margin for the result
_THRESHOLD = re.compile(r"(?P<number>\d+(?:\.\d+)?)\+(?P<unit> [^\d:]+)?")  # "2.5+ Goals"


def fees(row: wire.MarketBase, fee_rate: Decimal | None) -> Fees:
    rate = max(row.fee_coefficient or ZERO, _SMALL_ACCOUNT_RATE) if fee_rate is None else fee_rate
    return Fees(rate, precision=CENT, rounding="nearest")


def awaits_settlement(row: wire.MarketBase) -> bool:
    """Whether the market has resolved to a payout that its row cannot vouch for."""
    return _resolved(row) and _whole_payout(row) is None


def state(row: wire.MarketBase, settlement: wire.Settlement | None = None) -> State:
    if not _resolved(row):
        return State(_status(row))
    payout = settlement.settlement if settlement else _whole_payout(row)
    return State(Status.CLOSED) if payout is None else State(Status.SETTLED, payout)


def book(market: str, row: wire.Book, seen_at: datetime) -> Book | Refusal:
    """A book is as old as its read: its own stamp is only its last change. One that is not open keeps its levels."""
    if _id(row.market_slug) != market:
        raise ValueError(f"the venue sent the book of {row.market_slug}")
    if row.state != "MARKET_STATE_OPEN":
        return Refusal(market, Reason.NOT_OPEN, f"its book is {row.state.removeprefix('MARKET_STATE_').lower()}")
    return Book.from_bids(
        yes=(Level(level.px.value, level.qty) for level in row.bids or ()),
        no=(Level(ONE - level.px.value, level.qty) for level in row.offers or ()),
        seen_at=seen_at,
    )


def history(points: Iterable[wire.Point]) -> list[PricePoint]:
    """The mid of each point that had a quote on both sides. Both of its prices are asks."""
    return [
        PricePoint(datetime.fromtimestamp(each.timestamp, UTC), Touch(ONE - each.short_price, each.long_price).mid)
        for each in sorted(points, key=lambda each: each.timestamp)
        if all(ask.is_finite() and 0 < ask < 1 for ask in (each.long_price, each.short_price))
    ]


def market(
    row: wire.Market, settlement: wire.Settlement | None, *, fee_rate: Decimal | None, read_at: datetime
) -> Market:
    listed, ends_at, untradable, terms = event_listing(row), _ends_at(row), _unsupported(row), None
    if not untradable and (tick := row.order_price_min_tick_size):
        # Books reach further out than orders may.
        grid = Grid((Band(round_up(CENT, tick), round_down(ONE - CENT, tick), tick),))
        terms = Terms(grid, fees(row, fee_rate), read_at, row.minimum_trade_qty or ONE)
    ladder, rung = _rung(row, ends_at)
    return Market(
        id=_id(row.slug),
        event=listed.event,
        event_title=listed.title,
        question=_question(row),
        label=_label(row) or "Yes",
        rules="\n\n".join(filter(None, (row.description, row.rules_disclaimer))),
        category=listed.category,
        underlying=listed.underlying,
        ladder=ladder,
        rung=rung,
        state=state(row, settlement),
        closes_at=ends_at,
        settles_at=ends_at,
        terms=terms,
        untradable=untradable,
    )


def event_listing(row: wire.MarketBase) -> EventListing:
    """Rows name no event, but a slug reads KIND-SUBJECT-DATE-OUTCOME, and SUBJECT-DATE is its event's slug."""
    named, category = _EVENT.fullmatch(row.slug), _category(row)
    underlying = ""
    if category == "crypto":
        underlying = "crypto"
    elif named and not _is_game(row):
        # One question with several deadlines is several events.
        underlying = _id(named["subject"])
    league = named["subject"].partition("-")[0] if named and category == "sports" else None
    return EventListing(
        event=_id(f"event-{named['event'] if named else row.slug}"),
        title=row.question,
        category=category.title(),
        tags=tag_list(category, league),
        underlying=underlying,
        exclusive=False,
    )


def listing(row: wire.ListedMarket, listed: EventListing, fee_rate: Decimal | None) -> Listing:
    bid, ask = (quote.value if quote else 0 for quote in (row.best_bid_quote, row.best_ask_quote))
    ends_at, tradable = _ends_at(row), not _unsupported(row)
    ladder, rung = _rung(row, ends_at)
    starts_at = None
    if _is_game(row):
        # A game with no start time may be under way.
        starts_at = row.game_start_time.timestamp() if row.game_start_time else 0.0
    return Listing(
        market=_id(row.slug),
        event=listed.event,
        question=_question(row),
        open=tradable and _status(row) is Status.OPEN,
        yes_bid=bid or None,
        yes_ask=ask if 0 < ask < 1 else None,
        bid_size=None,
        ask_size=None,
        volume_24h=0.0,
        fee_rate=float(fees(row, fee_rate).taker_rate) if tradable else None,
        settles_at=ends_at.timestamp() if ends_at else None,
        starts_at=starts_at,
        price_bet=row.asset_price_terms is not None or _category(row) in _PRICE_CATEGORIES,
        ladder=ladder,
        rung=rung,
        volume_listed=False,
    )


def _id(name: str) -> str:
    return f"polymarket-us:{name}"


def _category(row: wire.MarketBase) -> str:
    return (row.category or "").lower()


def _resolved(row: wire.MarketBase) -> bool:
    return row.status == "MARKET_STATUS_RESOLVED"


def _status(row: wire.MarketBase) -> Status:
    if row.closed or _resolved(row):
        return Status.CLOSED
    trading = row.status == "MARKET_STATUS_OPEN" and row.ep3_status in (None, "OPEN")
    return Status.OPEN if trading and row.active is not False and not row.archived else Status.PAUSED


def _sides(row: wire.MarketBase) -> tuple[wire.MarketSide, wire.MarketSide]:
    """YES, then NO. The row's `outcomes` are in no reliable order."""
    sides = sorted(row.market_sides, key=lambda side: not side.long)
    if [side.long for side in sides] != [True, False]:
        raise ValueError("it does not have exactly one long side and one short side")
    return sides[0], sides[1]


def _whole_payout(row: wire.MarketBase) -> Decimal | None:
    """The same fields hold quotes while a market trades, so only an exact 1 and 0 is taken from them."""
    prices = [Decimal(side.price) for side in _sides(row) if side.price not in (None, "")]
    return prices[0] if prices in ([ONE, ZERO], [ZERO, ONE]) else None


def _label(row: wire.MarketBase) -> str:
    """What tells the market from the others that share its question."""
    parts = dict.fromkeys((row.title, _sides(row)[0].description))
    return ": ".join(part for part in parts if part and part not in ("Yes", row.question))


def _question(row: wire.MarketBase) -> str:
    return f"{row.question} [{label}]" if (label := _label(row)) else row.question


def _rung(row: wire.MarketBase, ends_at: datetime | None) -> Rung:
    """A long side that is called anything but Yes ends the label, and so makes it no threshold."""
    found = _THRESHOLD.fullmatch(_label(row))
    if found is None or not is_plain(_question(row)):
        return NO_RUNG
    return f"{row.slug.partition('-')[0]}|{row.question}|{found['unit'] or ''}|{ends_at}", float(found["number"])


def _is_game(row: wire.MarketBase) -> bool:
    """Seasons, elections and deadlines have a `gameStartTime` too."""
    if row.market_type == "futures" or row.sports_market_type_v2 == "SPORTS_MARKET_TYPE_FUTURE":
        return False
    return _category(row) == "sports" or row.market_type in _GAME_TYPES


def _ends_at(row: wire.MarketBase) -> datetime | None:
    """`endDate` can be months late, but it stands unless the row proves better: too early a guess flatters a return."""
    if row.asset_price_terms and row.asset_price_terms.window_end:
        return row.asset_price_terms.window_end
    named, starts_at = _EVENT.fullmatch(row.slug), row.game_start_time
    # The slug's date is local, so it may be a day off.
    if _is_game(row) and named and starts_at and abs(starts_at.date() - date.fromisoformat(named["day"])).days <= 1:
        return min(filter(None, (starts_at + _GAME_LENGTH, row.end_date)))
    return row.end_date


def _unsupported(row: wire.MarketBase) -> str:
    if row.slug.startswith(_COMBO):
        return "combos are not supported"
    if not row.order_price_min_tick_size:
        return "it has no tick size"
    # The smallest order is also the step, and the engine orders any whole number.
    if row.minimum_trade_qty and not (row.minimum_trade_qty > 0 and ONE % row.minimum_trade_qty == 0):
        return f"it trades only in lots of {row.minimum_trade_qty}"
    return ""
