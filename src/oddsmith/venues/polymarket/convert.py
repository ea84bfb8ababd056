"""From Polymarket's shapes to the engine's. A market's first outcome is the engine's YES, whatever its label."""

import re
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from oddsmith.domain.books import Book, Level, Print, Side
from oddsmith.domain.fees import Fees
from oddsmith.domain.markets import Band, Grid, Market, State, Status, Terms
from oddsmith.domain.money import ONE, ZERO, require_between
from oddsmith.venues.ladders import NO_RUNG, Rung, is_plain
from oddsmith.venues.polymarket import wire
from oddsmith.venues.prints import PrintsPage
from oddsmith.venues.protocol import EventListing, Listing, tag_list

_FEE_PRECISION = Decimal("0.00001")  # real fills truncate, whatever the documentation says
_MIN_CONTRACTS = Decimal(5)
_HALF = Decimal("0.5")
_CRYPTO_TAGS = {"crypto", "crypto-prices"}
_PRICE_TAGS = _CRYPTO_TAGS | {"stocks", "stock-prices", "equities", "indices", "commodities", "forex", "up-or-down"}
_CATEGORIES = ("sports", "crypto", "finance", "economy", "geopolitics", "politics", "tech", "weather", "pop-culture")
_TOKEN = re.compile(r"[0-9]{1,78}")
_PLACEHOLDER = re.compile(r"Other|[A-Z][a-z]+ [A-Z]{1,2}")  # "Person X"
_THRESHOLD = re.compile(
    r"\b(?:(?P<up>above|over|at least|more than|greater than|higher than)|below|under|at most|less than|fewer than)"
    r" \$?(?P<number>\d+(?:,\d{3})*+(?:\.\d+)?+)(?P<scale>[kmbKMB])?(?![\w/:-]|,\d)"
)
_PERIOD = re.compile(r"\bover (?:20\d\d\b|\d+ (?:hour|day|week|month|year|game))")  # "over" may mean "during"


def token(row: wire.MarketBase) -> str:
    """The id of the first outcome's book."""
    tokens = wire.unpack(row.position_ids if row.version == "v2" else row.clob_token_ids)
    if len(tokens) != 2 or len(wire.unpack(row.outcomes)) != 2:
        raise ValueError("it does not have exactly two outcomes and two token ids")
    if not _TOKEN.fullmatch(tokens[0]):  # the venue would refuse a whole batch of books for it
        raise ValueError("its token id is not a number")
    return tokens[0]


def fees(row: wire.MarketBase) -> Fees | None:
    """A market that charges fees but gives no schedule is unknown, not free."""
    if row.fees_enabled is False:
        return Fees(ZERO, precision=_FEE_PRECISION, rounding="down")
    if (schedule := row.fee_schedule) is None:
        return None
    maker_rate = schedule.rate if schedule.taker_only is False else ZERO
    return Fees(schedule.rate, maker_rate, schedule.exponent, _FEE_PRECISION, rounding="down")


def state(row: wire.Market) -> State:
    """`closed` alone is no result: it takes an exact 1 and 0, or halves that the oracle has confirmed."""
    prices = [Decimal(price) for price in wire.unpack(row.outcome_prices)]
    halves = prices == [_HALF, _HALF] and row.uma_resolution_status in ("resolved", "settled")
    status = _status(row)
    if status is Status.CLOSED and (prices in ([ONE, ZERO], [ZERO, ONE]) or halves):
        return State(Status.SETTLED, prices[0])
    return State(status)


def book(row: wire.Book, seen_at: datetime) -> Book:
    """The second outcome's book is this one's mirror image, so one read serves both."""
    return Book.from_bids(
        yes=(Level(level.price, level.size) for level in row.bids or ()),
        no=(Level(ONE - level.price, level.size) for level in row.asks or ()),
        seen_at=seen_at,
    )


def prints(page: wire.TradesPage, yes_token: str) -> PrintsPage:
    """Each match is listed once, as its taker saw it: in either outcome's prices, with no id but its transaction."""
    found = []
    for row in page.data or ():
        side = Side.YES if row.token_id == yes_token else Side.NO
        taker = {"BUY": side, "SELL": side.other}.get(row.side)
        found.append(Print(row.transaction_hash, row.timestamp, side.of(row.price), row.size, taker))
    return PrintsPage(found, page.pagination.next_cursor if page.pagination else None)


def market(row: wire.Market, read_at: datetime) -> Market:
    token(row)
    event = row.events[0] if row.events else wire.Event(f"market-{row.id}", row.question)
    listed, charged = event_listing(event, row.tags), fees(row)
    terms, untradable = None, "it is an unnamed outcome, whose meaning can change" if _unnamed(row, event) else ""
    if not untradable and charged and row.order_price_min_tick_size:
        require_between("the smallest order", row.order_min_size, 0, 10**6)
        grid = Grid((Band(ZERO, ONE, row.order_price_min_tick_size),))
        terms = Terms(grid, charged, read_at, row.order_min_size or _MIN_CONTRACTS, min_value=ONE)
    elif not untradable:
        untradable = "it has no tick size" if charged else "it charges a fee but gives no schedule"
    first, ends_at = wire.unpack(row.outcomes)[0], _moment(row.end_date or event.end_date)
    sources = (row.resolution_source or event.resolution_source or "").split()
    ladder, rung = _rung(row, ends_at, exclusive=listed.exclusive or bool(row.neg_risk))
    return Market(
        id=f"polymarket:{row.id}",
        event=listed.event,
        event_title=listed.title,
        question=_question(row),
        label=(row.group_item_title or first) if first == "Yes" else first,
        rules=row.description or event.description or "",
        settlement_sources=tuple(source for source in sources if source.startswith("http")),
        category=listed.category,
        underlying=listed.underlying,
        exclusive=bool(row.neg_risk),
        ladder=ladder,
        rung=rung,
        state=state(row),
        closes_at=ends_at,
        settles_at=ends_at,
        terms=terms,
        untradable=untradable,
    )


def event_listing(event: wire.Event[Any], tags: list[wire.Tag] | None = None) -> EventListing:
    tags = tags or event.tags or []
    slugs = [tag.slug for tag in tags if tag.slug]
    underlying = ""
    if _CRYPTO_TAGS.intersection(slugs):
        underlying = "crypto"
    elif event.game_id:
        underlying = f"polymarket:game:{event.game_id}"
    elif event.series_slug and "sports" not in slugs:
        underlying = f"polymarket:{event.series_slug}"
    return EventListing(
        event=f"polymarket:event-{event.id}",
        title=event.title,
        category=next((slug for slug in _CATEGORIES if slug in slugs), slugs[0] if slugs else "").title(),
        tags=tag_list(*slugs, *(tag.label for tag in tags)),
        underlying=underlying,
        exclusive=bool(event.neg_risk),
        series=event.series_slug or None,
    )


def listing(row: wire.ListedMarket, event: wire.Event[Any], listed: EventListing) -> Listing:
    charged, ends_at, starts_at = fees(row), _moment(row.end_date or event.end_date), _moment(row.game_start_time)
    ladder, rung = _rung(row, ends_at, exclusive=listed.exclusive or bool(row.neg_risk))
    return Listing(
        market=f"polymarket:{row.id}",
        event=listed.event,
        question=_question(row),
        open=_status(row) is Status.OPEN and not _unnamed(row, event),
        yes_bid=row.best_bid or None,
        yes_ask=row.best_ask if row.best_ask and row.best_ask < 1 else None,
        bid_size=None,
        ask_size=None,
        volume_24h=row.volume_24h or 0.0,
        fee_rate=float(charged.taker_rate) if charged else None,
        settles_at=ends_at.timestamp() if ends_at else None,
        starts_at=0.0 if event.live else starts_at.timestamp() if starts_at else None,
        price_bet=(row.fee_type or "").startswith("crypto") or not _PRICE_TAGS.isdisjoint(listed.tags.split("|")),
        ladder=ladder,
        rung=rung,
        volume_listed=row.volume_24h is not None,
        movement=row.one_day_price_change,
    )


def _status(row: wire.MarketBase) -> Status:
    if row.uma_resolution_status in ("proposed", "disputed"):
        return Status.DISPUTED
    if row.closed:
        return Status.CLOSED
    trading = row.active and row.accepting_orders and row.enable_order_book and not row.archived
    return Status.OPEN if trading else Status.PAUSED


def _question(row: wire.MarketBase) -> str:
    first = wire.unpack(row.outcomes)[0]
    return row.question if first == "Yes" else f"{row.question} [{first}]"


def _unnamed(row: wire.MarketBase, event: wire.Event[Any]) -> bool:
    return bool(row.neg_risk_other or (event.neg_risk_augmented and _PLACEHOLDER.fullmatch(row.group_item_title or "")))


def _rung(row: wire.MarketBase, ends_at: datetime | None, *, exclusive: bool) -> Rung:
    """Polymarket has no strike fields, so a ladder is the questions that differ only in one threshold."""
    question = row.question
    thresholds = [] if exclusive else list(_THRESHOLD.finditer(question))
    if len(thresholds) != 1 or not is_plain(question) or _PERIOD.search(question):
        return NO_RUNG
    if wire.unpack(row.outcomes)[0] != "Yes":
        return NO_RUNG
    [found] = thresholds
    number = float(found["number"].replace(",", "")) * 1000 ** " kmb".index((found["scale"] or " ").lower())
    wording = f"{question[: found.start('number')]}#{question[found.end() :]}"
    return f"{wording}|{ends_at}", number if found["up"] else -number


def _moment(text: str | None) -> datetime | None:
    if not text:
        return None
    moment = datetime.fromisoformat(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
