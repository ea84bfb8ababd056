"""Kalshi's signatures and order writes."""

from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Any, Literal

import msgspec
from starlette.requests import Request
from starlette.routing import Route

from oddsmith.domain.money import total
from oddsmith.sandbox.account import BookSide, OrderTerms, Received, TimeInForce
from oddsmith.sandbox.exchange import Exchange, RefusedError, Rejection
from oddsmith.sandbox.keys import is_fresh, is_signed
from oddsmith.sandbox.replies import Json, ReplyError, create_route, json_route

_CLOCK_WINDOW_SECONDS = 10
_TIMES_IN_FORCE: dict[str, TimeInForce] = {
    "immediate_or_cancel": "ioc",
    "fill_or_kill": "fok",
    "good_till_canceled": "gtc",
}
_REFUSALS: dict[Rejection, tuple[int, str, str]] = {
    "unknown_market": (404, "market_not_found", ""),
    "closed": (409, "market_inactive", ""),
    "price": (400, "invalid_price", ""),
    "size": (400, "invalid_order_size", ""),
    "expired": (400, "EXPIRED_TIMESTAMP", ""),
    "duplicate": (409, "order_already_exists", ""),
    "empty_shard": (404, "insufficient_shard_balance", ""),
    "cash": (400, "insufficient_balance", ""),
    "post_only": (400, "invalid_order", "post only cross"),
    "unfilled": (409, "fill_or_kill_insufficient_resting_volume", ""),
}


class _Create(msgspec.Struct):
    ticker: str
    side: BookSide
    count: Annotated[str, msgspec.Meta(pattern=r"^\d+(\.\d{1,2})?$")]
    price: Annotated[str, msgspec.Meta(pattern=r"^\d+(\.\d{1,4})?$")]
    time_in_force: Literal["immediate_or_cancel", "fill_or_kill", "good_till_canceled"]
    self_trade_prevention_type: Literal["taker_at_cross", "maker"]
    client_order_id: Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9_:+=/-]{0,64}$")] = ""
    expiration_time: Annotated[int, msgspec.Meta(ge=0, lt=10**11)] | None = None
    post_only: bool = False
    reduce_only: bool = False
    subaccount: Annotated[int, msgspec.Meta(ge=0, le=63)] = 0
    exchange_index: int = -1


def error(status: int, code: str, details: str = "") -> ReplyError:
    body = {"code": code, "message": code.replace("_", " ").lower()} | ({"details": details} if details else {})
    return ReplyError(status, {"error": body})


def signed_route(exchange: Exchange, path: str, answer: Callable[[Request], Any], method: str = "GET") -> Route:
    def checked(request: Request) -> Any:
        authenticate(exchange, request)
        return answer(request)

    return json_route(path, checked, method)


def authenticate(exchange: Exchange, request: Request) -> None:
    name, at, signature = (request.headers.get(f"kalshi-access-{each}") for each in ("key", "timestamp", "signature"))
    if not (name and at and signature):
        raise error(401, "signature_is_missing_from_headers")
    if not is_fresh(at, exchange.clock.now(), _CLOCK_WINDOW_SECONDS):
        raise error(401, "header_timestamp_expired")
    if name not in exchange.keys:
        raise error(401, "authentication_error", "NOT_FOUND")
    if not is_signed(exchange.keys[name], at + request.method + request.scope["path"], signature):
        raise error(401, "authentication_error", "INCORRECT_API_KEY_SIGNATURE")


class KalshiOrders:
    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange

    def routes(self) -> list[Route]:
        return [
            create_route("/portfolio/events/orders", self._exchange, self._create, 201),
            create_route("/portfolio/orders", self._exchange, _gone, 410),
            signed_route(self._exchange, "/portfolio/events/orders/{id}", self._cancel, "DELETE"),
        ]

    def _create(self, request: Request, received: Received) -> Json:
        authenticate(self._exchange, request)
        terms = self._terms(received.body)
        received.client_id = terms.client_id
        try:
            order = self._exchange.place(terms)
        except RefusedError as refused:
            raise error(*_REFUSALS[refused.refusal]) from refused
        received.order = order.id
        reply = self._receipt(order.id, terms)
        reply |= {"fill_count": f"{order.filled:.2f}", "remaining_count": f"{order.remaining:.2f}"}
        if fills := self._exchange.state.fills_of(order):
            reply["average_fill_price"] = f"{total(each.price * each.contracts for each in fills) / order.filled:.4f}"
            reply["average_fee_paid"] = f"{total(each.fee for each in fills) / order.filled:.4f}"
        return reply

    def _terms(self, body: str) -> OrderTerms:
        try:
            asked = msgspec.json.decode(body, type=_Create)
        except msgspec.DecodeError as problem:
            if "missing required field" in str(problem):
                raise error(400, "missing_parameters", str(problem)) from problem
            if isinstance(problem, msgspec.ValidationError) and ", got `" not in str(problem):
                raise error(400, "invalid_parameters", str(problem)) from problem
            flat = {"code": "bad_request", "message": "bad request", "details": str(problem)}
            raise ReplyError(400, flat) from problem
        market, lasts = f"kalshi:{asked.ticker}", _TIMES_IN_FORCE[asked.time_in_force]
        if lasts != "gtc" and (asked.expiration_time or asked.post_only):
            raise error(400, "invalid_order", "only a resting order can expire or be post only")
        if lasts != "ioc" and asked.reduce_only:
            raise error(400, "invalid_order", "reduce only needs immediate or cancel")
        if asked.exchange_index not in (-1, self._shard(market)):
            raise error(404, "market_not_found")
        return OrderTerms(
            market,
            asked.side,
            Decimal(asked.price),
            Decimal(asked.count),
            lasts,
            expires_at=datetime.fromtimestamp(asked.expiration_time, UTC) if asked.expiration_time else None,
            client_id=asked.client_order_id,
            reduce_only=asked.reduce_only,
            post_only=asked.post_only,
            cancels_maker=asked.self_trade_prevention_type == "maker",
            subaccount=asked.subaccount,
        )

    def _cancel(self, request: Request) -> Json:
        query, order = request.query_params, self._exchange.state.order(request.path_params["id"])
        shard = int(query.get("exchange_index", -1))
        if shard < 0:
            shard = self._shard(f"kalshi:{query.get('market_ticker')}")
        sought = (shard, int(query.get("subaccount", 0)))
        if not (order and order.remaining and (self._shard(order.terms.market), order.terms.subaccount) == sought):
            raise error(404, "not_found")
        return self._receipt(order.id, order.terms) | {"reduced_by": f"{self._exchange.cancel(order):.2f}"}

    def _shard(self, market: str) -> int:
        return self._exchange.shard(market) if self._exchange.world.contract(market, self._exchange.clock.now()) else 0

    def _receipt(self, order_id: str, terms: OrderTerms) -> Json:
        named = {"client_order_id": terms.client_id} if terms.client_id else {}
        return {"order_id": order_id, **named, "ts_ms": int(self._exchange.clock.now().timestamp() * 1000)}


def _gone(_: Request, __: Received) -> Json:
    raise error(410, "deprecated_v1_order_endpoint")
