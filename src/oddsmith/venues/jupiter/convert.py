"""From Jupiter's public shapes to the engine's."""

from datetime import UTC, datetime
from decimal import Decimal

from oddsmith.domain.books import Book, Level
from oddsmith.domain.fees import Fees
from oddsmith.domain.markets import Band, Grid, Market, State, Status, Terms
from oddsmith.domain.money import CENT, ONE, ZERO, require_between
from oddsmith.venues.jupiter import wire
from oddsmith.venues.protocol import EventListing, Listing, behind, tag_list

LEAST_DEPOSIT = Decimal(5)
_MILL, _EDGE = Decimal("0.001"), Decimal("0.04")
_FINE = Grid((Band(ZERO, ONE, _MILL),))
_USUAL = Grid((Band(ZERO, _EDGE, _MILL), Band(_EDGE, ONE - _EDGE, CENT), Band(ONE - _EDGE, ONE, _MILL)))
_PRICE_CATEGORIES = ("crypto", "finance")
_GAME_CATEGORIES = ("sports", "esports")


def state(row: wire.Market) -> State:
    if row.status == "open":
        return State(Status.OPEN)
    if row.status == "cancelled":
        return State(Status.CANCELLED)
    if row.result in ("yes", "no"):
        return State(Status.SETTLED, ONE if row.result == "yes" else ZERO)
    return State(Status.CLOSED)


def book(row: wire.Book, seen_at: datetime) -> Book:
    yes, no = ([Level(*pair) for pair in side or ()] for side in (row.yes_dollars, row.no_dollars))
    return Book.from_bids(yes=yes, no=no, seen_at=seen_at)


def market(row: wire.Market, event: wire.Event, fee_rate: Decimal) -> Market:
    listed, untradable = event_listing(event), _unsupported(row)
    closes_at = datetime.fromtimestamp(row.close_time, UTC) if row.close_time else None
    # The venue gives no tick. Polymarket's is a cent, or a tenth of one once a price has come near an end.
    grid = _FINE if any(price % CENT for price in _quotes(row)) else _USUAL
    yes_only = bool(row.market_options) and all(option.buy_yes for option in row.market_options or ())
    terms = Terms(grid, Fees(fee_rate, least_deposit=LEAST_DEPOSIT), read_at=None, yes_only=yes_only)
    return Market(
        id=f"jupiter:{row.market_id}",
        event=listed.event,
        event_title=listed.title,
        question=_question(row, event),
        label=row.title or "Yes",
        rules="\n\n".join(filter(None, (row.rules_primary, row.rules_secondary))),
        category=listed.category,
        underlying=listed.underlying,
        state=state(row),
        closes_at=closes_at,
        settles_at=closes_at,
        terms=None if untradable else terms,
        untradable=untradable,
    )


def event_listing(event: wire.Event) -> EventListing:
    return EventListing(
        event=f"jupiter:event-{event.event_id}",
        title=event.metadata.title,
        category=(event.category or "").title(),
        tags=tag_list(event.category, event.subcategory, *event.tags or ()),
        underlying="crypto" if event.category == "crypto" else "",
        exclusive=False,  # the venue does not say
    )


def listing(row: wire.Market, event: wire.Event, fee_rate: Decimal) -> Listing:
    (bid, ask), tradable, starts_at = _quotes(row), not _unsupported(row), None
    if event.category in _GAME_CATEGORIES and (event.is_live or event.begin_at or row.sports_market_type):
        # A game with no start time may be under way.
        starts_at = 0.0 if event.is_live else float(int(event.begin_at or 0))
    return Listing(
        market=f"jupiter:{row.market_id}",
        event=f"jupiter:event-{event.event_id}",
        question=_question(row, event),
        open=tradable and row.status == "open",
        yes_bid=float(bid) or None,
        yes_ask=float(ask) if 0 < ask < 1 else None,
        bid_size=None,
        ask_size=None,
        volume_24h=float(wire.units(event.volume_24hr)),  # the event's: the venue gives none for a market
        fee_rate=float(fee_rate) if tradable else None,
        settles_at=row.close_time or None,
        starts_at=starts_at,
        price_bet=event.category in _PRICE_CATEGORIES,
        ladder=None,
        rung=None,
    )


def _quotes(row: wire.Market) -> tuple[Decimal, Decimal]:
    """The YES bid and ask, with zero for none."""
    pricing = row.pricing or wire.Pricing()
    bid, ask = wire.units(pricing.sell_yes_price_usd), wire.units(pricing.buy_yes_price_usd)
    require_between("a price", max(bid, ask), 0, 1)
    return bid, ask


def _question(row: wire.Market, event: wire.Event) -> str:
    """A market's own title is only the label of its outcome."""
    title = event.metadata.title
    return title if row.title in (None, "", "Yes", title) else f"{title} [{row.title}]"


def _unsupported(row: wire.Market) -> str:
    return (
        "" if behind(f"jupiter:{row.market_id}") else "only the markets that Jupiter takes from Polymarket are traded"
    )
