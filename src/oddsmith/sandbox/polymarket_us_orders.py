"""Polymarket US's signatures and orders."""

from collections.abc import Callable
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from starlette.requests import Request
from starlette.routing import Route

from oddsmith.domain.money import CENT, ZERO, round_down, round_to_even, total
from oddsmith.sandbox.account import AccountState, BookSide, Fill, Order, OrderTerms, Received, TimeInForce
from oddsmith.sandbox.exchange import Exchange, RefusedError
from oddsmith.sandbox.keys import is_fresh, is_signed
from oddsmith.sandbox.polymarket_us import VENUE, amount, error, route
from oddsmith.sandbox.replies import Json, create_route, name_of, stamp

_CLOCK_WINDOW_SECONDS = 30
_KEYS_LAST = timedelta(hours=24)
# Each intent's side of the book, and whether it sells.
_INTENTS: dict[str, tuple[BookSide, bool]] = {
    "ORDER_INTENT_BUY_LONG": ("bid", False),
    "ORDER_INTENT_SELL_LONG": ("ask", True),
    "ORDER_INTENT_BUY_SHORT": ("ask", False),
    "ORDER_INTENT_SELL_SHORT": ("bid", True),
}
# Each time in force, and whether it has an expiry.
_TIMES_IN_FORCE: dict[str, tuple[TimeInForce, bool]] = {
    "TIME_IN_FORCE_IMMEDIATE_OR_CANCEL": ("ioc", False),
    "TIME_IN_FORCE_FILL_OR_KILL": ("fok", False),
    "TIME_IN_FORCE_GOOD_TILL_CANCEL": ("gtc", False),
    "TIME_IN_FORCE_GOOD_TILL_DATE": ("gtc", True),
}
_INTENT_NAMES = {meaning: name for name, meaning in _INTENTS.items()}
_TIME_IN_FORCE_NAMES = {meaning: name for name, meaning in _TIMES_IN_FORCE.items()}
_REJECT_REASONS = {
    "unknown_market": "UNKNOWN_MARKET",
    "closed": "EXCHANGE_CLOSED",
    "price": "INVALID_PRICE_INCREMENT",
    "size": "INCORRECT_QUANTITY",
    "cash": "INSUFFICIENT_CREDIT_LIMIT",
    "unfilled": "NO_LIQUIDITY",
}


class _Amount(msgspec.Struct):
    value: Annotated[str, msgspec.Meta(pattern=r"^\d+(\.\d+)?$")]
    currency: Literal["USD"]


class _Create(msgspec.Struct, rename="camel"):
    market_slug: str
    intent: str
    type: Literal["ORDER_TYPE_LIMIT"]
    price: _Amount
    quantity: Annotated[float, msgspec.Meta(gt=0, lt=1e12)]
    tif: str
    manual_order_indicator: Literal["MANUAL_ORDER_INDICATOR_AUTOMATIC", "MANUAL_ORDER_INDICATOR_MANUAL"]
    good_till_time: Annotated[datetime, msgspec.Meta(tz=True)] | None = None
    participate_dont_initiate: bool = False
    synchronous_execution: bool = False

    def terms(self, key: str = "") -> OrderTerms:
        price = Decimal(self.price.value)
        if self.intent not in _INTENTS or self.tif not in _TIMES_IN_FORCE or not CENT <= price <= 1 - CENT:
            raise error(400)
        (side, sells), (lasts, expires) = _INTENTS[self.intent], _TIMES_IN_FORCE[self.tif]
        if expires != (self.good_till_time is not None):
            raise error(400)
        return OrderTerms(
            f"{VENUE}:{self.market_slug}",
            side,
            price,
            round_down(Decimal(str(self.quantity)), CENT),  # surplus decimals are dropped without a word
            lasts,
            expires_at=self.good_till_time,
            client_id=key,
            sells=sells,
            post_only=self.participate_dont_initiate,
        )


class _Preview(msgspec.Struct):
    request: _Create


class _Cancel(msgspec.Struct, rename="camel"):
    market_slug: str


def signed_route(exchange: Exchange, path: str, answer: Callable[[Request], Any], method: str = "GET") -> Route:
    def checked(request: Request) -> Any:
        authenticate(exchange, request)
        return answer(request)

    return route(path, checked, method)


def authenticate(exchange: Exchange, request: Request) -> None:
    name, at, signature = (request.headers.get(f"x-pm-{each}", "") for each in ("access-key", "timestamp", "signature"))
    key = exchange.keys.get(name)
    if not isinstance(key, Ed25519PublicKey):
        raise error(401, "API key not found")
    if not is_fresh(at, exchange.clock.now(), _CLOCK_WINDOW_SECONDS):
        raise error(401, "API key timestamp expired")
    # The real host has no prefix, so the sandbox's own is not signed.
    path = request.scope["path"].removeprefix(request.scope["root_path"])
    if not is_signed(key, at + request.method + path, signature):
        raise error(401, "Invalid API key signature")


class PolymarketUSOrders:
    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange

    def routes(self) -> list[Route]:
        return [
            create_route("/v1/orders", self._exchange, self._create, 200),
            signed_route(self._exchange, "/v1/orders/open", self._open),
            signed_route(self._exchange, "/v1/order/preview", self._preview, "POST"),
            signed_route(self._exchange, "/v1/order/{id}", self._order),
            signed_route(self._exchange, "/v1/order/{id}/cancel", self._cancel, "POST"),
        ]

    def _create(self, request: Request, received: Received) -> Any:
        exchange, key = self._exchange, request.headers.get("idempotency-key", "")
        received.client_id = key
        authenticate(exchange, request)
        try:
            asked = msgspec.json.decode(received.body, type=_Create)
        except msgspec.DecodeError as problem:
            raise error(400) from problem
        if len(key) > 255:
            raise error(400)
        for earlier in exchange.state.requests if key else ():
            if earlier.client_id == key and earlier.order and received.at - earlier.at < _KEYS_LAST:
                return msgspec.Raw(earlier.reply)
        terms = asked.terms(key)
        try:
            order = exchange.place(terms)
        except RefusedError as refused:
            order = exchange.reject(terms, refused.refusal)
        received.order = order.id
        executions = _executions(order, exchange.state.fills_of(order)) if asked.synchronous_execution else []
        return {"id": order.id, "executions": executions}

    def _preview(self, request: Request) -> Json:
        terms = msgspec.json.decode(request.state.body, type=_Preview).request.terms()
        try:
            contracts, fee = self._exchange.check(terms)
        except RefusedError as refused:
            raise error(400, _reject_reason(refused.refusal)) from refused
        row = order_row(Order("", terms, contracts, self._exchange.clock.now()), [])
        return {"order": row | {"state": "ORDER_STATE_PENDING_NEW", "commissionNotionalTotalCollected": amount(fee)}}

    def _open(self, request: Request) -> Json:
        state, slugs = self._exchange.view("orders"), request.query_params.getlist("slugs")
        orders = (order for order in state.resting() if not slugs or name_of(order.terms.market) in slugs)
        return {"orders": [order_row(order, state.fills_of(order)) for order in orders]}

    def _order(self, request: Request) -> Json:
        state = self._exchange.view("orders")
        order = _named(state, request)
        return {"order": order_row(order, state.fills_of(order))}

    def _cancel(self, request: Request) -> Json:
        order = _named(self._exchange.state, request)
        if msgspec.json.decode(request.state.body, type=_Cancel).market_slug != name_of(order.terms.market):
            raise error(404)
        self._exchange.cancel(order)
        return {}  # the same when the order had already ended


def _named(state: AccountState, request: Request) -> Order:
    order = state.order(request.path_params["id"])
    if order is None:
        raise error(404)
    return order


def order_row(order: Order, fills: list[Fill]) -> Json:
    terms = order.terms
    state = {"resting": "PARTIALLY_FILLED" if order.filled else "NEW", "cancelled": "CANCELED"}.get(
        order.status, order.status.upper()
    )
    if order.status == "cancelled" and terms.time_in_force == "ioc":
        state = "EXPIRED"
    row = {
        "id": order.id,
        "marketSlug": name_of(terms.market),
        "side": "ORDER_SIDE_BUY" if terms.side == "bid" else "ORDER_SIDE_SELL",
        "intent": _INTENT_NAMES[terms.side, terms.sells],
        "type": "ORDER_TYPE_LIMIT",
        "price": amount(terms.price),
        "quantity": order.contracts,
        "cumQuantity": order.filled,
        "leavesQuantity": order.remaining,
        "tif": _TIME_IN_FORCE_NAMES[terms.time_in_force, terms.expires_at is not None],
        "state": f"ORDER_STATE_{state}",
        **dict.fromkeys(("createTime", "insertTime"), stamp(order.placed_at)),
        "commissionNotionalTotalCollected": amount(total(fill.fee for fill in fills)),
    }
    if fills:
        row["avgPx"] = amount(round_to_even(total(each.price * each.contracts for each in fills) / order.filled, CENT))
    if terms.expires_at:
        row["goodTillTime"] = stamp(terms.expires_at)
    return row


def fill_execution(order: Order, fills: list[Fill]) -> Json:
    """The execution of the last of these fills, with the order as it stood then."""
    fill, filled = fills[-1], total(each.contracts for each in fills)
    whole = filled == order.contracts
    then = msgspec.structs.replace(order, filled=filled, status="filled" if whole else "resting")
    return _execution(order_row(then, fills), "FILL" if whole else "PARTIAL_FILL", fill.at) | {
        "id": f"E{fill.id}",
        "tradeId": fill.id,
        "lastShares": f"{fill.contracts:.4f}",
        "lastPx": amount(fill.price),
        "aggressor": fill.taker,
        "commissionNotionalCollected": amount(fill.fee),
    }


def _executions(order: Order, fills: list[Fill]) -> list[Json]:
    executions = [fill_execution(order, fills[: index + 1]) for index in range(len(fills))]
    row = order_row(order, fills)
    if (state := row["state"].removeprefix("ORDER_STATE_")) not in ("FILLED", "PARTIALLY_FILLED"):
        executions.append(_execution(row, state, order.placed_at, order.refusal))
    return executions


def _execution(row: Json, kind: str, at: datetime, refusal: str = "") -> Json:
    return {
        "id": f"E{row['id']}",
        "order": row,
        "type": f"EXECUTION_TYPE_{kind}",
        "lastShares": "0.0000",
        "lastPx": amount(ZERO),
        "tradeId": "",
        "aggressor": False,
        "text": refusal,
        "orderRejectReason": _reject_reason(refusal),  # even on a fill
        "unsolicitedCancelReason": "UNSOLICITED_CXL_REASON_UNDEFINED",
        "transactTime": stamp(at),
    }


def _reject_reason(refusal: str) -> str:
    return f"ORD_REJECT_REASON_{_REJECT_REASONS.get(refusal, 'EXCHANGE_OPTION')}"
