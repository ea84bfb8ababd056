"""The world as Polymarket US's public gateway shows it."""

import json
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any, TypeVar

from starlette.requests import Request
from starlette.routing import Route

from oddsmith.domain.money import CENT, ONE
from oddsmith.sandbox.events import Contract, Event
from oddsmith.sandbox.exchange import Exchange
from oddsmith.sandbox.replies import Json, ReplyError, json_route, stamp

T = TypeVar("T")

VENUE = "polymarket-us"
_LATE_EXPIRY = timedelta(days=14)
_CATEGORIES = {
    "Climate and Weather": "climate",
    "Economics": "macro",
    "Entertainment": "culture",
    "Science and Technology": "technology",
}
# The hours that each interval covers, and the only minutes between points that it allows.
_INTERVALS = {
    "INTERVAL_LIVE": (1, 1),
    "INTERVAL_1H": (1, 1),
    "INTERVAL_6H": (6, 1),
    "INTERVAL_1D": (24, 5),
    "INTERVAL_1W": (168, 180),
    "INTERVAL_1M": (720, 180),
    "INTERVAL_ALL": (87_600, 180),
}
_GRPC_CODES = {400: 3, 401: 16, 404: 5}


def error(status: int, message: str = "The request could not be processed.") -> ReplyError:
    return ReplyError(status, {"code": _GRPC_CODES[status], "message": message, "details": []})


def amount(value: Decimal) -> Json:
    return {"value": f"{value:.4f}", "currency": "USD"}


def route(path: str, answer: Callable[[Request], Any], method: str = "GET") -> Route:
    return json_route(path, answer, method, invalid=lambda: error(400))


class PolymarketUS:
    def __init__(self, exchange: Exchange, *, malformed: bool = False) -> None:
        self._exchange, self._world, self._clock, self._malformed = exchange, exchange.world, exchange.clock, malformed

    def routes(self) -> list[Route]:
        answers: dict[str, Callable[[Request], Any]] = {
            "/v1/markets": self._markets,
            "/v1/markets/{slug}/book": self._book,
            "/v1/markets/{slug}/settlement": self._settlement,
            "/v1/market/slug/{slug}": lambda request: {"market": self._market(self._named(request))},
            "/v1/events": self._events,
            "/v1/events/slug/{slug}": self._named_event,
            "/v1/price-history": self._history,
        }
        return [route(path, answer) for path, answer in answers.items()]

    def _markets(self, request: Request) -> Json:
        if slugs := request.query_params.getlist("slug"):
            contracts = list(filter(None, map(self._find, slugs)))
        else:
            contracts = [each for event in self._world.recent(self._clock.now(), VENUE) for each in event.contracts]
        contracts = [each for each in contracts if self._is_wanted(each.event, request)]
        return {"markets": list(map(self._market, _page(contracts, request)))}

    def _events(self, request: Request) -> Json:
        if slugs := request.query_params.getlist("slug"):
            events = list(filter(None, map(self._find_event, slugs)))
        else:
            events = self._world.recent(self._clock.now(), VENUE)
        events = [each for each in events if self._is_wanted(each, request)]
        return {"events": list(map(self._event, _page(events, request)))}

    def _named_event(self, request: Request) -> Json:
        event = self._find_event(request.path_params["slug"])
        if event is None:
            raise error(404)
        return {"event": self._event(event)}

    def _is_wanted(self, event: Event, request: Request) -> bool:
        closed = request.query_params.get("closed")
        return closed is None or (closed.lower() == "true") == (self._clock.now() >= event.closes_at)

    def _event(self, event: Event) -> Json:
        return {
            "id": str(event.number),
            **dict.fromkeys(("slug", "ticker"), event.slug),
            **dict.fromkeys(("title", "description"), event.title),
            **self._shared(event),
            "endDate": stamp(event.closes_at),
            "seriesSlug": event.series.lower(),
            "tags": [{"id": "1", "slug": _category(event), "label": event.topic.category}],
            "markets": list(map(self._market, event.contracts)),
        }

    def _shared(self, event: Event) -> Json:
        return {
            "category": _category(event),
            **dict.fromkeys(("startDate", "createdAt", "updatedAt"), stamp(event.opens_at)),
            "active": True,  # even once resolved
            "closed": self._clock.now() >= event.closes_at,
            "archived": False,
        }

    def _market(self, contract: Contract) -> Json:
        event, now = contract.event, self._clock.now()
        (yes, no), payout = self._exchange.book(contract), contract.payout(now)
        sports = event.topic.category == "Sports"
        if payout is None:
            prices = [f"{ONE - bids[0].price:.4f}" if bids else "0" for bids in (no, yes)]  # both are asks
            status = "OPEN" if now < event.closes_at else "CLOSED"
        else:
            prices, status = [str(payout), str(ONE - payout)], "RESOLVED"
        starts_at = event.closes_at - timedelta(hours=3) if sports else event.closes_at.replace(hour=0)
        row = {
            "id": str(contract.number),
            "slug": contract.slug,
            "question": event.title,
            "title": contract.label,
            "description": contract.rules,
            **self._shared(event),
            "endDate": stamp(event.closes_at + _LATE_EXPIRY if payout is None else event.final_at),
            "gameStartTime": stamp(starts_at),
            "marketType": "totals" if sports else "futures",
            "status": f"MARKET_STATUS_{status}",
            "marketSides": [
                {
                    "id": str(2 * contract.number + index),
                    "identifier": contract.slug,
                    "description": label,
                    "price": prices[index],
                    "long": not index,
                    "tradable": True,
                }
                for index, label in enumerate(("Yes", "No"))
            ],
            # The labels come in either order, while the prices always follow the sides.
            "outcomes": json.dumps(["No", "Yes"] if contract.number % 3 else ["Yes", "No"]),
            "outcomePrices": json.dumps(prices),
            "orderPriceMinTickSize": CENT,
            "minimumTradeQty": CENT,
            "feeCoefficient": 0.0695,
            "hidden": False,
            "tags": [],
        }
        if yes:
            row["bestBidQuote"] = amount(yes[0].price)
        if no:
            row["bestAskQuote"] = amount(ONE - no[0].price)
        return row | {"marketSides": "both"} if self._malformed and contract.garbled else row

    def _book(self, request: Request) -> Json:
        contract, now = self._named(request), self._clock.now()
        (yes, no), event, payout = self._exchange.book(contract), contract.event, contract.payout(now)
        state = "OPEN" if now < event.closes_at else "CLOSED" if payout is None else "EXPIRED"
        stats: Json = dict.fromkeys(("sharesTraded", "openInterest"), f"{event.volume:.4f}")
        if yes or payout is not None:
            stats["settlementPx"] = amount(yes[0].price if payout is None else payout)  # only a mark while open
        return {
            "marketData": {
                "marketSlug": contract.slug,
                "bids": [{"px": amount(each.price), "qty": f"{each.contracts:.4f}"} for each in yes],
                "offers": [{"px": amount(ONE - each.price), "qty": f"{each.contracts:.4f}"} for each in no],
                "state": f"MARKET_STATE_{state}",
                "stats": stats,
                # The book's last change, which may be long ago.
                "transactTime": stamp(event.step_at(event.step(now))) if state == "OPEN" else None,
            }
        }

    def _settlement(self, request: Request) -> Json:
        contract = self._named(request)
        payout = contract.payout(self._clock.now())
        if payout is None:
            raise error(404)
        return {"slug": contract.slug, "settlement": payout}

    def _history(self, request: Request) -> Json:
        query, now = request.query_params, self._clock.now()
        if "fixedInterval" in query:
            hours, minutes = _INTERVALS[query["fixedInterval"]]
            start, end = int(now.timestamp()) - 3600 * hours, int(now.timestamp())
        else:
            start, end, minutes = int(query["timestamp.startTimestamp"]), int(query["timestamp.endTimestamp"]), 1
            if end - start > 86_400:
                raise error(400)
        if int(query["fidelity"]) != minutes:
            raise error(400)
        points = []
        if contract := self._find(query["symbol"]):
            for at in self._world.times(contract, start, end, 60 * minutes, now):
                yes, no = self._world.book(contract, VENUE, datetime.fromtimestamp(at, UTC))
                if yes and no:
                    points.append({"timestamp": at, "longPrice": ONE - no[0].price, "shortPrice": ONE - yes[0].price})
        return {"history": points}

    def _find(self, slug: str) -> Contract | None:
        return self._world.contract(f"{VENUE}:{slug}", self._clock.now())

    def _find_event(self, slug: str) -> Event | None:
        event = self._world.event("".join(slug.split("-")[2:3]), self._clock.now())
        return event if event and event.slug == slug and VENUE in event.venues else None

    def _named(self, request: Request) -> Contract:
        contract = self._find(request.path_params["slug"])
        if contract is None:
            raise error(404)
        return contract


def _category(event: Event) -> str:
    return _CATEGORIES.get(event.topic.category, event.topic.category.lower())


def _page(rows: list[T], request: Request) -> list[T]:
    offset, limit = int(request.query_params.get("offset", 0)), int(request.query_params.get("limit", 20))
    if offset < 0 or limit < 0:
        raise error(400)
    return rows[offset : offset + min(limit, 500)]
