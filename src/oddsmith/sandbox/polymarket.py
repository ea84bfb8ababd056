"""The world as Polymarket's Gamma, CLOB and Data APIs show it."""

import json
from datetime import UTC, datetime, timedelta

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.routing import Mount

from oddsmith.clock import Clock
from oddsmith.domain.books import Book, Print, Side
from oddsmith.domain.money import ONE
from oddsmith.sandbox.events import Contract, Ending, Event
from oddsmith.sandbox.prints import prints
from oddsmith.sandbox.replies import Json, json_route, page_of, settlement_source, stamp
from oddsmith.sandbox.world import World

_TOKEN_BASE = 10**70  # real token ids overflow every machine integer
_TAGS = {
    "Climate and Weather": "weather",
    "Economics": "economy",
    "Entertainment": "pop-culture",
    "Science and Technology": "tech",
}
_FEE_RATES = {"Crypto": 0.07, "Politics": 0.04, "Science and Technology": 0.04}


class Polymarket:
    def __init__(self, world: World, clock: Clock, *, malformed: bool = False) -> None:
        self._world, self._clock, self._malformed = world, clock, malformed

    def routes(self) -> list[Mount]:
        return [
            Mount(
                "/gamma",
                routes=[json_route("/events/keyset", self._events), json_route("/markets/keyset", self._markets)],
            ),
            Mount("/clob", routes=[json_route("/books", self._books, "POST")]),
            Mount(
                "/data/v2", routes=[json_route("/prices-history", self._history), json_route("/trades", self._trades)]
            ),
        ]

    def _events(self, request: Request) -> Json:
        query, listed = request.query_params, self._world.events(self._clock.now(), "polymarket")
        events, cursor = page_of(listed, query.get("after_cursor"), query.get("limit", "20"), most=500)
        rows = [
            _event(each) | {"tags": _tags(each), "markets": list(map(self._market, each.contracts))} for each in events
        ]
        return {"events": rows} | ({"next_cursor": cursor} if cursor else {})

    def _markets(self, request: Request) -> Json:
        query, now = request.query_params, self._clock.now()
        if not all(map(str.isdecimal, query.getlist("id"))):
            raise HTTPException(422, "id must be an integer")
        contracts = filter(None, (self._world.contract(f"polymarket:{each}", now) for each in query.getlist("id")))
        rows = [self._market(each) | {"events": [_event(each.event)], "tags": _tags(each.event)} for each in contracts]
        rows = [row for row in rows if row["closed"] == (query.get("closed") == "true")]
        return {"markets": page_of(rows, None, query.get("limit", "20"), most=100)[0]}

    def _books(self, request: Request) -> list[Json]:
        now, tokens = self._clock.now(), (each["token_id"] for each in json.loads(request.state.body))
        found = ((token, self.of_token(token)) for token in tokens)
        return [self._book_row(token, each, now) for token, each in found if each and now < each.event.closes_at]

    def _book_row(self, token: str, contract: Contract, now: datetime) -> Json:
        yes, no = self._world.book(contract, "polymarket", now)
        return {
            "market": condition_id(contract),
            "asset_id": token,
            "timestamp": f"{now.timestamp() * 1000:.0f}",
            "hash": "0" * 40,
            # The best price is last on both sides.
            "bids": [{"price": str(each.price), "size": str(each.contracts)} for each in reversed(yes)],
            "asks": [{"price": str(ONE - each.price), "size": str(each.contracts)} for each in reversed(no)],
            "min_order_size": "5",
            "tick_size": "0.01",
            "neg_risk": contract.event.exclusive,
            "last_trade_price": "",
        }

    def _history(self, request: Request) -> Json:
        query = request.query_params
        contract, bucket = self.of_token(query["token_id"]), int(query.get("bucket_seconds", 3600))
        if contract is None:
            raise HTTPException(404, "not found")
        times = self._world.times(contract, int(query["start"]), int(query["end"]), bucket, self._clock.now())
        touches = {at: self._book(contract, datetime.fromtimestamp(at, UTC)).touch for at in times}
        points = [
            {"timestamp": at, "price": float(each.mid), "resolution_seconds": bucket}
            for at, each in touches.items()
            if each
        ]
        return {"data": points, "pagination": {"has_more": False, "next_cursor": None}}

    def _trades(self, request: Request) -> Json:
        """The real feed goes back three years; a day's is enough for any reader here."""
        query, now = request.query_params, self._clock.now()
        contract = self._world.contract(f"polymarket:{int(query['condition_id'], 16)}", now)
        found = prints(self._world, contract, "polymarket", now - timedelta(days=1), now) if contract else []
        page, cursor = page_of(found[::-1], query.get("cursor"), query.get("limit", "100"), most=1000)
        rows = [_trade(contract, each) for each in page if contract]
        return {"data": rows, "pagination": {"has_more": bool(cursor), "next_cursor": cursor or None}}

    def _market(self, contract: Contract) -> Json:
        event, now = contract.event, self._clock.now()
        book, payout = self._book(contract, now), contract.payout(now)
        trading = now < event.closes_at
        row: Json = {
            "id": str(contract.number),
            "conditionId": condition_id(contract),
            "question": f"Will the {event.title} be {contract.label}?",
            "groupItemTitle": contract.label,
            "description": contract.rules,
            "resolutionSource": settlement_source(event),
            "outcomes": json.dumps(["Yes", "No"]),
            "clobTokenIds": json.dumps([str(_TOKEN_BASE * side + contract.number) for side in (1, 2)]),
            "endDate": stamp(event.settles_at),
            "active": True,
            "archived": False,
            "enableOrderBook": True,
            "acceptingOrders": trading,
            "closed": payout is not None or (not trading and event.ending is Ending.NEVER),
            "negRisk": event.exclusive,
            "orderPriceMinTickSize": 0.01,
            "orderMinSize": 5,
            "volume24hr": event.volume,
            "feesEnabled": True,
            "feeSchedule": {"rate": _FEE_RATES.get(event.topic.category, 0.05), "exponent": 1, "takerOnly": True},
        }
        if book.yes_bids:
            row["bestBid"] = float(book.yes_bids[0].price)
        if book.no_bids:
            row["bestAsk"] = float(ONE - book.no_bids[0].price)
        then = now - timedelta(days=1)
        if then >= event.opens_at and book.touch and (before := self._book(contract, then).touch):
            row["oneDayPriceChange"] = float(book.touch.mid - before.mid)
        if event.topic.category == "Sports":
            row["gameStartTime"] = f"{event.closes_at - timedelta(hours=3):%Y-%m-%d %H:%M:%S}+00"
        if payout is not None:
            row |= {"outcomePrices": json.dumps([str(payout), str(ONE - payout)]), "umaResolutionStatus": "resolved"}
        elif not trading and event.ending is Ending.DISPUTED:
            row["umaResolutionStatus"] = "disputed"
        return row | {"outcomes": '["Yes"]'} if self._malformed and contract.garbled else row

    def _book(self, contract: Contract, at: datetime) -> Book:
        yes, no = self._world.book(contract, "polymarket", at)
        return Book(tuple(yes), tuple(no), at)

    def of_token(self, token: str) -> Contract | None:
        side, number = divmod(int(token), _TOKEN_BASE)
        return self._world.contract(f"polymarket:{number}", self._clock.now()) if side == 1 else None


def _event(event: Event) -> Json:
    return {
        "id": str(event.number),
        "title": event.title,
        "negRisk": event.exclusive,
        "endDate": stamp(event.settles_at),
    }


def _tags(event: Event) -> list[Json]:
    category = event.topic.category
    return [{"id": "1", "slug": _TAGS.get(category, category.lower()), "label": category}]


def transaction_hash(trade: Print) -> str:
    return "0x" + 2 * trade.id.replace("-", "")


def _trade(contract: Contract, trade: Print) -> Json:
    side = trade.taker or Side.YES
    return {
        "proxy_wallet": "0x" + "0" * 40,
        "condition_id": condition_id(contract),
        "token_id": str(_TOKEN_BASE * (1 if side is Side.YES else 2) + contract.number),
        "side": "BUY",
        "size": trade.contracts,
        "price": side.of(trade.yes_price),
        "timestamp": int(trade.at.timestamp()),
        "transaction_hash": transaction_hash(trade),
    }


def condition_id(contract: Contract) -> str:
    return f"0x{contract.number:064x}"
