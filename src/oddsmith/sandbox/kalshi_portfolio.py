"""An account as Kalshi's portfolio and historical reads show it."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Any

from starlette.requests import Request
from starlette.routing import Route

from oddsmith.domain.money import ONE, ZERO, total
from oddsmith.sandbox.account import AccountState, BookSide, Fill, Holding, Order, Settlement, side_price
from oddsmith.sandbox.exchange import Exchange
from oddsmith.sandbox.kalshi import result_of
from oddsmith.sandbox.kalshi_orders import error, signed_route
from oddsmith.sandbox.keys import KEY_ID
from oddsmith.sandbox.replies import Json, ReplyError, json_route, name_of, page_of, stamp

_ORDERS_STAY = timedelta(weeks=2)
_RECORDS_STAY = timedelta(days=60)
_STATUSES = {"resting": "resting", "filled": "executed", "cancelled": "canceled", "expired": "canceled"}
# Each query parameter, and the field of a row that it selects by.
_FILTERS = {name: name for name in ("ticker", "order_id", "status", "exchange_index")} | {
    "subaccount": "subaccount_number"
}


class KalshiPortfolio:
    def __init__(self, exchange: Exchange) -> None:
        self._exchange, self._clock = exchange, exchange.clock

    def routes(self) -> list[Route]:
        answers: dict[str, Callable[[Request], Any]] = {
            "/portfolio/balance": self._balance,
            "/portfolio/positions": self._positions,
            "/portfolio/orders": partial(self._orders, archived=False),
            "/portfolio/orders/{id}": self._order,
            "/portfolio/fills": partial(self._fills, archived=False),
            "/portfolio/settlements": self._settlements,
            "/portfolio/deposits": partial(self._transfers, "deposits", 1),
            "/portfolio/withdrawals": partial(self._transfers, "withdrawals", -1),
            "/historical/orders": partial(self._orders, archived=True),
            "/historical/fills": partial(self._fills, archived=True),
            "/api_keys": self._keys,
        }
        return [
            *(signed_route(self._exchange, path, answer) for path, answer in answers.items()),
            json_route("/exchange/user_data_timestamp", self._as_of),
            json_route("/historical/cutoff", self._cutoff),
        ]

    def _as_of(self, _: Request) -> Json:
        return {"as_of_time": stamp(self._clock.now() - timedelta(seconds=max(self._exchange.lag.values(), default=0)))}

    def _cutoff(self, _: Request) -> Json:
        now, names = self._clock.now(), ("market_settled_ts", "trades_created_ts", "market_positions_last_updated_ts")
        return dict.fromkeys(names, stamp(now - _RECORDS_STAY)) | {"orders_updated_ts": stamp(now - _ORDERS_STAY)}

    def _keys(self, _: Request) -> Json:
        keys = [{"api_key_id": each, "name": "simulated", "scopes": ["read", "write"]} for each in self._exchange.keys]
        return {"api_keys": keys}

    def _balance(self, request: Request) -> Json:
        exchange, query = self._exchange, request.query_params
        state, subaccount = exchange.view("balance"), int(query.get("subaccount", 0))
        shards = sorted({0, *(each.shard for each in state.transfers if each.subaccount == subaccount)})
        if "exchange_index" in query:
            shards = [int(query["exchange_index"])]
        cash = {shard: exchange.available(state, shard, subaccount) for shard in shards}
        held = state.positions(subaccount).items()
        value = total(exchange.value(market, contracts) for market, contracts in held if exchange.shard(market) in cash)
        return {
            "balance": int(100 * total(cash.values())),
            "balance_dollars": f"{total(cash.values()):.4f}",
            "balance_breakdown": [{"exchange_index": shard, "balance": f"{each:.4f}"} for shard, each in cash.items()],
            "portfolio_value": int(100 * value),
            "updated_ts": int(self._clock.now().timestamp() - exchange.lag.get("balance", 0)),
        }

    def _positions(self, request: Request) -> Json:
        query = request.query_params
        wanted = {"unsettled": (False,), "settled": (True,), "all": (False, True)}[
            query.get("settlement_status", "unsettled")
        ]
        holdings = {
            name_of(market): holding.emptied()
            for market, holding in self._exchange.view("positions").holdings(int(query.get("subaccount", 0))).items()
            if bool(holding.settlement) in wanted
        }
        if query.get("count_filter") == "position":
            holdings = {ticker: holding for ticker, holding in holdings.items() if holding.contracts}
        rows = ((holding.updated_at, _position(ticker, holding)) for ticker, holding in holdings.items())
        page = _page(request, "market_positions", rows)
        events = defaultdict[str, list[Holding]](list)
        for row in page["market_positions"]:
            events[_event_of(row["ticker"])].append(holdings[row["ticker"]])
        return page | {"event_positions": [_event_position(*each) for each in events.items()]}

    def _orders(self, request: Request, *, archived: bool) -> Json:
        if request.query_params.get("status", "resting") not in _STATUSES.values():
            raise error(400, "invalid_parameters")
        state = self._exchange.view("orders")
        orders = (order for order in state.orders if self._is_archived(order) == archived)
        return _page(request, "orders", ((order.placed_at, self._order_row(order, state)) for order in orders))

    def _order(self, request: Request) -> Json:
        state = self._exchange.view("orders")
        order = state.order(request.path_params["id"])
        if order is None or self._is_archived(order):
            raise error(404, "not_found")
        return {"order": self._order_row(order, state)}

    def _is_archived(self, order: Order) -> bool:
        return order.ended_at is not None and order.ended_at < self._clock.now() - _ORDERS_STAY

    def _order_row(self, order: Order, state: AccountState) -> Json:
        terms, fills = order.terms, state.fills_of(order)
        row = {
            "order_id": order.id,
            "user_id": KEY_ID,
            "client_order_id": terms.client_id,
            "ticker": name_of(terms.market),
            **_direction(terms.side, terms.price),
            "type": "limit",
            "status": _STATUSES[order.status],
            "initial_count_fp": f"{order.contracts:.2f}",
            "fill_count_fp": f"{order.filled:.2f}",
            "remaining_count_fp": f"{order.remaining:.2f}",
            "expiration_time": terms.expires_at and stamp(terms.expires_at),
            "created_time": stamp(order.placed_at),
            "last_update_time": stamp(order.ended_at or (fills[-1].at if fills else order.placed_at)),
            "self_trade_prevention_type": "maker" if terms.cancels_maker else "taker_at_cross",
            "subaccount_number": terms.subaccount,
            "exchange_index": self._exchange.shard(terms.market),
        }
        for role in ("taker", "maker"):
            part = [fill for fill in fills if fill.taker == (role == "taker")]
            cost = total(fill.contracts * side_price(fill.side, fill.price) for fill in part)
            row[f"{role}_fill_cost_dollars"] = f"{cost:.6f}"
            row[f"{role}_fees_dollars"] = f"{total(fill.fee for fill in part):.6f}"
        return row

    def _fills(self, request: Request, *, archived: bool) -> Json:
        cutoff, fills = self._clock.now() - _RECORDS_STAY, self._exchange.view("fills").fills
        return _page(request, "fills", ((fill.at, _fill(fill)) for fill in fills if (fill.at < cutoff) == archived))

    def _settlements(self, request: Request) -> Json:
        cutoff, state = self._clock.now() - _RECORDS_STAY, self._exchange.view("positions")
        holdings = {each: state.holdings(each) for each in {settlement.subaccount for settlement in state.settlements}}
        rows = (
            (each.at, _settlement(each, holdings[each.subaccount][each.market]))
            for each in state.settlements
            if each.at >= cutoff and request.query_params.get("subaccount") in (None, str(each.subaccount))
        )
        return _page(request, "settlements", rows)

    def _transfers(self, name: str, sign: int, request: Request) -> Json:
        rows = []
        for each in self._exchange.view("balance").transfers:
            if sign * each.cash > 0 and not each.subaccount:  # money reaches other subaccounts only from within
                row = {"id": each.id, "status": "applied", "type": "ach", "amount_cents": int(100 * abs(each.cash))}
                times = dict.fromkeys(("created_ts", "finalized_ts"), int(each.at.timestamp()))
                rows.append((each.at, {**row, "fee_cents": 0, **times}))
        return _page(request, name, rows, most=500)


def _page(request: Request, name: str, dated: Iterable[tuple[datetime, Json]], most: int = 1000) -> Json:
    """Filter rows that come oldest first, and page them newest first."""
    query = request.query_params
    limit = query.get("limit", "100")
    if not (limit.isdecimal() and 1 <= int(limit) <= most):
        raise ReplyError(400, {"msg": f"Parameter validation failed: limit must be from 1 to {most}"})
    first, last = int(query.get("min_ts", 0)), int(query.get("max_ts", 2**62))
    rows = [row for at, row in dated if first <= int(at.timestamp()) <= last]
    for parameter, field in _FILTERS.items():
        if value := query.get(parameter):
            rows = [row for row in rows if str(row.get(field, value)) == value]
    if events := query.get("event_ticker"):
        rows = [row for row in rows if _event_of(row["ticker"]) in events.split(",")]
    rows, cursor = page_of(rows[::-1], query.get("cursor"), limit, most=most)
    return {name: rows, "cursor": cursor}


def _event_of(ticker: str) -> str:
    return ticker.rpartition("-")[0]


def _direction(side: BookSide, price: Decimal) -> Json:
    prices = {"yes_price_dollars": f"{price:.4f}", "no_price_dollars": f"{ONE - price:.4f}"}
    return {"book_side": side, "outcome_side": "yes" if side == "bid" else "no", **prices}


def _fill(fill: Fill) -> Json:
    return {
        **dict.fromkeys(("fill_id", "trade_id"), fill.id),
        "order_id": fill.order,
        **dict.fromkeys(("ticker", "market_ticker"), name_of(fill.market)),
        **_direction(fill.side, fill.price),
        "count_fp": f"{fill.contracts:.2f}",
        "is_taker": fill.taker,
        "fee_cost": f"{fill.fee:.6f}",
        "created_time": stamp(fill.at),
        "ts": int(fill.at.timestamp()),
        "subaccount_number": fill.subaccount,
        "exchange_index": fill.shard,
    }


def _position(ticker: str, holding: Holding) -> Json:
    return {
        "ticker": ticker,
        "exchange_index": holding.shard,
        "position_fp": f"{holding.contracts:.2f}",
        "total_traded_dollars": f"{holding.traded:.6f}",
        "market_exposure_dollars": f"{holding.cost:.6f}",
        "realized_pnl_dollars": f"{holding.realized:.6f}",
        "fees_paid_dollars": f"{holding.fees:.6f}",
        "last_updated_ts": stamp(holding.updated_at),
    }


def _event_position(ticker: str, holdings: list[Holding]) -> Json:
    return {
        "event_ticker": ticker,
        "total_cost_dollars": f"{total(each.traded for each in holdings):.6f}",
        "total_cost_shares_fp": f"{total(each.bought + each.sold for each in holdings):.2f}",
        "event_exposure_dollars": f"{total(each.cost for each in holdings):.6f}",
        "realized_pnl_dollars": f"{total(each.realized for each in holdings):.6f}",
        "fees_paid_dollars": f"{total(each.fees for each in holdings):.6f}",
    }


def _settlement(settlement: Settlement, holding: Holding) -> Json:
    row: Json = {
        "ticker": name_of(settlement.market),
        "event_ticker": _event_of(name_of(settlement.market)),
        "exchange_index": settlement.shard,
        "market_result": result_of(settlement.payout),
        "revenue": int(100 * settlement.cash),
        "value": int(100 * settlement.payout),
        "fee_cost": f"{holding.fees:.6f}",  # already paid, fill by fill
        "settled_time": stamp(settlement.at),
    }
    for outcome, contracts in (("yes", settlement.contracts), ("no", -settlement.contracts)):
        row[f"{outcome}_count_fp"] = f"{max(ZERO, contracts):.2f}"
        row[f"{outcome}_total_cost_dollars"] = f"{holding.cost if contracts > 0 else ZERO:.6f}"
    return row
