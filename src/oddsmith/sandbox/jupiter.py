"""Jupiter's public API, with its rate limit. It relays the simulated Polymarket's markets and books."""

from collections import deque
from decimal import Decimal

from starlette.requests import Request
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from oddsmith.clock import Clock
from oddsmith.domain.books import Level
from oddsmith.sandbox import keys
from oddsmith.sandbox.events import Contract, Event
from oddsmith.sandbox.jupiter_exchange import JupiterExchange
from oddsmith.sandbox.replies import Json, ReplyError, json_reply, json_route, name_of

_MOST_ROWS = 50  # the real ceiling is unknown


def refusal(status: int, code: str) -> ReplyError:
    return ReplyError(status, {"type": "invalid_request_error", "message": code, "code": code, "request_id": "sim"})


def micro(amount: Decimal) -> int:
    return int(amount * 10**6)


def listed(request: Request, rows: list[Json]) -> Json:
    start = int(request.query_params.get("start", 0))
    end = min(int(request.query_params.get("end", start + 10)), start + _MOST_ROWS, len(rows))
    return {
        "data": rows[start:end],
        "pagination": {"start": start, "end": end, "total": len(rows), "hasNext": end < len(rows)},
    }


def gateway(inner: ASGIApp, clock: Clock) -> ASGIApp:
    """30 requests in any minute with no key, and 60 with one."""
    recent: deque[float] = deque()

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        key, now = Request(scope).headers.get("x-api-key"), clock.now().timestamp()
        while recent and recent[0] <= now - 60:
            recent.popleft()
        if key not in (None, keys.JUPITER_KEY):
            raise ReplyError(401, {"code": 401, "message": "Unauthorized"})
        if len(recent) >= (60 if key else 30):
            return await json_reply({"code": 429, "message": "Too many requests"}, 429)(scope, receive, send)
        recent.append(now)
        return await inner(scope, receive, send)

    return app


class Jupiter:
    def __init__(self, exchange: JupiterExchange, *, malformed: bool = False) -> None:
        self._exchange, self._world, self._clock = exchange, exchange.world, exchange.clock
        self._malformed = malformed

    def routes(self) -> list[Route]:
        return [
            json_route("/trading-status", lambda _: {"trading_active": True}),
            json_route("/events", self._events),
            json_route("/events/{id}", self._one_event),
            json_route("/markets/{id}", lambda request: self.market(self.contract(request.path_params["id"]))),
            json_route("/orderbook/{id}", self._book),
        ]

    def contract(self, name: str) -> Contract:
        if contract := self._world.contract(f"jupiter:{name}", self._clock.now()):
            return contract
        raise refusal(404, "market_not_found")

    def market(self, contract: Contract) -> Json:
        market, event, now = contract.market("jupiter"), contract.event, self._clock.now()
        yes, no = (
            micro(bids[0].price) if (bids := self._exchange.bids(market, side)) else None for side in (True, False)
        )
        payout = contract.payout(now)
        cancelled = payout is not None and payout not in (0, 1)
        return {
            "provider": "polymarket",
            "marketId": name_of(market),
            "eventId": f"POLY-{event.number}",
            "status": "open" if now < event.closes_at else "cancelled" if cancelled else "closed",
            "result": None if payout is None or cancelled else "yes" if payout else "no",
            "title": contract.label,
            "openTime": int(event.opens_at.timestamp()),
            "closeTime": int(event.closes_at.timestamp()),
            "resolveAt": None,
            "rulesPrimary": contract.rules,
            "rulesSecondary": "",
            "marketOptions": [{"label": "Yes", "buyYes": True}, {"label": "No", "buyYes": False}],
            "pricing": {
                "buyYesPriceUsd": no and 10**6 - no,
                "sellYesPriceUsd": yes,
                "buyNoPriceUsd": yes and 10**6 - yes,
                "sellNoPriceUsd": no,
                "volume": event.volume,
            },
        }

    def _events(self, request: Request) -> Json:
        events = sorted(self._world.events(self._clock.now(), "polymarket"), key=lambda each: -each.volume)
        page = listed(request, [{"event": each} for each in events])
        page["data"] = [self._event(row["event"], request) for row in page["data"]]
        if self._malformed and page["data"]:
            page["data"][0]["markets"] = [{"marketId": None}]
        return page

    def _one_event(self, request: Request) -> Json:
        event = self._world.event(request.path_params["id"].removeprefix("POLY-"), self._clock.now())
        if event is None or "polymarket" not in event.venues:
            raise refusal(404, "event_not_found")
        return self._event(event, request)

    def _event(self, event: Event, request: Request) -> Json:
        name, volume = f"POLY-{event.number}", str(int(event.volume) * 10**6)
        row = {
            "eventId": name,
            "isActive": True,
            "isLive": False,
            "beginAt": None,
            "closeCondition": "",
            "rulesPdf": "",
        }
        row |= {"category": event.topic.category.lower(), "subcategory": "", "volumeUsd": volume, "volume24hr": volume}
        nested = request.query_params.get("includeMarkets") == "true"
        markets = {"markets": [self.market(each) for each in event.contracts]} if nested else {}
        return {**row, **markets, "metadata": {"eventId": name, "title": event.title}}

    def _book(self, request: Request) -> Json:
        def levels(bids: list[Level]) -> list[list[object]]:
            return [[f"{level.price:.4f}", level.contracts] for level in reversed(bids)]

        market = self.contract(request.path_params["id"]).market("jupiter")
        yes, no = (self._exchange.bids(market, side) for side in (True, False))
        cents = [[[int(level.price * 100), level.contracts] for level in reversed(bids)] for bids in (yes, no)]
        return {"yes": cents[0], "no": cents[1], "yes_dollars": levels(yes), "no_dollars": levels(no)}
