"""An agent's view of the catalog and the markets. All of it only reads, and only from its fund's venues."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from datetime import timedelta
from decimal import Decimal
from itertools import pairwise
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import asdict

from oddsmith.catalog import discovery
from oddsmith.catalog.search import Row, Search
from oddsmith.catalog.store import Catalog
from oddsmith.decide.rules import ScanRules
from oddsmith.domain.books import Side
from oddsmith.domain.markets import venue_of
from oddsmith.domain.money import CENT, MICRO, require_between
from oddsmith.engine.markets import preview
from oddsmith.engine.runtime import Runtime
from oddsmith.errors import InputError
from oddsmith.research.checks import age_limit
from oddsmith.research.dossier import Dossier
from oddsmith.research.toolbox import Json, Tool, ToolError, table
from oddsmith.venues.hub import Snapshot
from oddsmith.venues.protocol import market_id

COLUMNS = "market question event category bid ask volume_24h move_24h depth days"
_QUESTION_CHARACTERS = 160
_RULE_CHARACTERS = 6000
_LEVELS = 3
_SAMPLES = 12


class _Discovery(Search, frozen=True, kw_only=True):
    offset: Annotated[int, Meta(ge=0, le=10**6)] = 0
    limit: Annotated[int, Meta(ge=1, le=50)] = 15


class _Event(Struct):
    event: str


class _Markets(Struct):
    markets: Annotated[list[str], Meta(min_length=1, max_length=8)]


class _History(Struct):
    market: str
    days: Annotated[int, Meta(ge=1, le=90)] = 7


class _Purchase(Struct):
    market: str
    side: Side
    contracts: Decimal

    def __post_init__(self) -> None:
        require_between("contracts", self.contracts, CENT, 10**9)


class MarketTools:
    def __init__(
        self,
        runtime: Runtime,
        venues: Sequence[str],
        catalogs: Callable[[], Awaitable[Sequence[Catalog]]],
        dossier: Dossier,
        rules: ScanRules,
    ) -> None:
        self._runtime, self._venues, self.catalogs, self._dossier = runtime, venues, catalogs, dossier
        self._rules = rules
        self.read: dict[str, Snapshot] = {}  # whose rules and book the agent has seen
        self.listed: set[str] = set()
        self.catalog_tools = [
            Tool("facets", "Count tradable markets by venue, category, tag, series and horizon.", Search, self._facets),
            Tool(
                "discover",
                f"Search the stored catalog. {' '.join((Search.__doc__ or '').split())}",
                _Discovery,
                self._discover,
            ),
            Tool(
                "family",
                "An event's markets, whether at most one pays, and prices that contradict each other.",
                _Event,
                self._family,
            ),
            Tool("markets", "Exact rules, settlement sources, fees and the live book.", _Markets, self._markets),
        ]
        self.tools = [
            *self.catalog_tools,
            Tool("history", "How a market's YES price has moved.", _History, self._history),
            Tool("preview", "What buying would cost now, with fees. It orders nothing.", _Purchase, self._preview),
        ]

    def name(self, text: str) -> str:
        """Raises `InputError` or `ToolError`."""
        market = market_id(text)
        if venue_of(market) not in self._venues:
            raise ToolError(f"this fund trades only on {', '.join(self._venues)}")
        return market

    def cells(self, row: Row) -> list[object]:
        self.listed.add(row.market)
        volume, depth = (None if each is None else round(each) for each in (row.volume_24h, row.depth))
        named = [row.market, row.question[:_QUESTION_CHARACTERS], row.event, row.category]
        return [*named, row.yes_bid, row.yes_ask, volume, row.movement, depth, row.days and round(row.days, 1)]

    async def _facets(self, search: Search) -> object:
        return discovery.facets(await self.catalogs(), search, self._runtime.clock.now(), self._rules)

    async def _discover(self, asked: _Discovery) -> Json:
        catalogs, rules = await self.catalogs(), self._rules
        found = discovery.discover(
            catalogs, asked, self._runtime.clock.now(), rules, offset=asked.offset, limit=asked.limit
        )
        return {"total": found.total, "next_offset": found.next_offset, **self._table(found.rows)}

    async def _family(self, asked: _Event) -> Json:
        found = discovery.family(await self.catalogs(), asked.event, self._runtime.clock.now(), most=25)
        if found is None:
            raise ToolError("the catalog has no open market of that event")
        return {**asdict(found.summary), "contradictions": found.contradictions[:5], **self._table(found.rows)}

    async def _markets(self, asked: _Markets) -> Json:
        names, answers = [], []
        for text in asked.markets:
            try:
                names.append(self.name(text))
            except (InputError, ToolError) as error:
                answers.append({"id": text[:250], "error": str(error)[:300]})
        found = await self._runtime.venues.snapshots(names)
        read = [
            self._details(each) if isinstance(each, Snapshot) else {"id": key, "error": each.detail}
            for key, each in found.items()
        ]
        return {"markets": read + answers}

    async def _history(self, asked: _History) -> Json:
        market = self.name(asked.market)
        points = await self._runtime.venues.readers[venue_of(market)].history(market, asked.days)
        if not points:
            raise ToolError("the venue has no history of it")
        prices, day_ago = [each.price for each in points], self._runtime.clock.now() - timedelta(days=1)
        earlier = [each.price for each in points if each.at <= day_ago]
        move, at = max(
            ((b.price - a.price, b.at) for a, b in pairwise(points)),
            key=lambda pair: abs(pair[0]),
            default=(None, None),
        )
        sampled = points[:: -(len(points) // _SAMPLES + 1)][::-1]
        return {
            "last": prices[-1],
            "low": min(prices),
            "high": max(prices),
            "change": prices[-1] - prices[0],
            "change_24h": prices[-1] - earlier[-1] if earlier else None,
            "largest_move": {"by": move, "at": at},
            **table("utc price", ([f"{each.at:%m-%d %H:%M}", each.price] for each in sampled)),
        }

    async def _preview(self, asked: _Purchase) -> Json:
        found = await preview(self._runtime, self.name(asked.market), asked.side, asked.contracts)
        average = found.average_price and found.average_price.quantize(MICRO)
        return {
            "contracts": found.contracts,
            "average_price": average,
            "fee": found.fee,
            "cost": found.cost,
            "note": found.note,
        }

    def _table(self, rows: Iterable[Row]) -> Json:
        rows = list(rows)
        more = ([*self.cells(each), each.series, each.open_interest] for each in rows)
        age = max((each.age_minutes for each in rows), default=None)
        return {"age_minutes": age, **table(f"{COLUMNS} series open_interest", more)}

    def _details(self, snapshot: Snapshot) -> Json:
        market, book = snapshot.market, snapshot.book
        self.read[market.id] = snapshot
        self._dossier.know(market)
        return {
            "id": market.id,
            "event": market.event_title,
            "question": market.question,
            "label": market.label,
            "rules": market.rules[:_RULE_CHARACTERS] + " [cut]" * (len(market.rules) > _RULE_CHARACTERS),
            "settlement_sources": market.settlement_sources,
            "status": market.untradable or market.state.status,
            "closes_at": market.closes_at,
            "settles_at": market.settles_at,
            "source_age_days": age_limit(market, self._runtime.clock.now()).days,
            "fee_rate": market.terms and market.terms.fees.taker_rate,
            "yes_bids": book.bids(Side.YES)[:_LEVELS],
            "yes_asks": book.asks(Side.YES)[:_LEVELS],
        }
