"""An account as Polymarket US's balances, positions and activities show it."""

from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from typing import TypeVar

from msgspec.structs import replace
from starlette.requests import Request
from starlette.routing import Route

from oddsmith.domain.money import ZERO, total
from oddsmith.sandbox.account import AccountState, BookSide, Fill, Holding, Order, OrderTerms, side_price, signed
from oddsmith.sandbox.exchange import Exchange
from oddsmith.sandbox.polymarket_us import amount
from oddsmith.sandbox.polymarket_us_orders import fill_execution, signed_route
from oddsmith.sandbox.replies import Json, name_of, page_of, stamp

T = TypeVar("T")


class PolymarketUSPortfolio:
    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange

    def routes(self) -> list[Route]:
        return [
            signed_route(self._exchange, "/v1/account/balances", self._balances),
            signed_route(self._exchange, "/v1/portfolio/positions", self._positions),
            signed_route(self._exchange, "/v1/portfolio/activities", self._activities),
        ]

    def _balances(self, _: Request) -> Json:
        exchange, state = self._exchange, self._exchange.view("balance")
        positions = state.positions()
        # NO is a short YES: its proceeds count in the balance, and a dollar of it for each contract is margin.
        margin = total(-contracts for contracts in positions.values() if contracts < 0)
        balance = {
            "currentBalance": state.cash() + margin,
            "buyingPower": exchange.available(state),
            "marginRequirement": margin,
            "assetNotional": total(exchange.value(*each) for each in positions.items()),
            "assetAvailable": 0,
            "openOrders": total(
                each.remaining * side_price(each.terms.side, each.terms.price) for each in state.resting()
            ),
            "unsettledFunds": 0,
            "currency": "USD",
            "lastUpdated": stamp(exchange.clock.now()),
        }
        return {"balances": [balance]}

    def _positions(self, request: Request) -> Json:
        state, slug = self._exchange.view("positions"), request.query_params.get("market")
        holdings, rows = state.holdings(), {}
        markets, paging = _page([each for each in state.positions() if slug in (None, name_of(each))], request)
        for market in markets:
            sales = (order for order in state.resting() if order.terms.market == market and order.terms.sells)
            offered = total(signed(order.terms.side, order.remaining) for order in sales)
            rows[name_of(market)] = self._position(market, holdings[market], offered)
        return {"positions": rows, **paging}

    def _position(self, market: str, holding: Holding, offered: Decimal = ZERO) -> Json:
        contract = self._exchange.contract(market)
        counts = {
            "netPosition": holding.contracts,
            "qtyBought": holding.bought,
            "qtySold": holding.sold,
            "qtyAvailable": holding.contracts + offered,
        }
        return {
            **{name: str(round(count)) for name, count in counts.items()},
            **{f"{name}Decimal": f"{count:.4f}" for name, count in counts.items()},
            **dict.fromkeys(("cost", "baseCost"), amount(holding.cost)),
            "fees": None,
            "realized": amount(holding.realized),
            "cashValue": amount(self._exchange.value(market, holding.contracts)),
            "expired": holding.settlement is not None,
            "updateTime": stamp(holding.updated_at),
            "marketMetadata": {
                "slug": contract.slug,
                "title": contract.event.title,
                "outcome": contract.label,
                "eventSlug": contract.event.slug,
            },
        }

    def _activities(self, request: Request) -> Json:
        query = request.query_params
        types, slug = query.getlist("types"), query.get("marketSlug")
        rows = [
            {"type": f"ACTIVITY_TYPE_{kind}", field: detail}
            for _, kind, field, detail in sorted(self._history(self._exchange.view("fills")), key=lambda each: each[0])
            if (not types or f"ACTIVITY_TYPE_{kind}" in types) and slug in (None, detail.get("marketSlug"))
        ]
        rows, paging = _page(rows if query.get("sortOrder") == "SORT_ORDER_ASCENDING" else rows[::-1], request)
        return {"activities": rows, **paging}

    def _history(self, state: AccountState) -> Iterator[tuple[datetime, str, str, Json]]:
        for transfer in state.transfers:
            change = {
                "transactionId": transfer.id,
                "status": "ACCOUNT_BALANCE_CHANGE_STATUS_COMPLETED",
                "amount": amount(abs(transfer.cash)),
                **dict.fromkeys(("createTime", "updateTime"), stamp(transfer.at)),
            }
            kind = "ACCOUNT_DEPOSIT" if transfer.cash > 0 else "ACCOUNT_WITHDRAWAL"
            yield transfer.at, kind, "accountBalanceChange", {"transactions": [change]}
        orders, so_far = {order.id: order for order in state.orders}, dict[str, list[Fill]]()
        for fill in state.fills:
            so_far.setdefault(fill.order, []).append(fill)
            yield fill.at, "TRADE", "trade", self._trade(orders[fill.order], so_far[fill.order])
        for market, holding in state.holdings().items():
            if holding.settlement:
                resolution = {
                    "marketSlug": name_of(market),
                    "beforePosition": self._position(market, replace(holding, settlement=None)),
                    "afterPosition": self._position(market, holding.emptied()),
                    "updateTime": stamp(holding.settlement.at),
                }
                yield holding.settlement.at, "POSITION_RESOLUTION", "positionResolution", resolution

    def _trade(self, order: Order, fills: list[Fill]) -> Json:
        fill = fills[-1]
        paid = fill.contracts * side_price(fill.side, fill.price) + fill.fee
        trade = {
            "id": fill.id,
            "marketSlug": name_of(fill.market),
            "state": "TRADE_STATE_CLEARED",
            **dict.fromkeys(("createTime", "updateTime"), stamp(fill.at)),
            "price": amount(fill.price),
            "qty": str(int(fill.contracts)),
            "qtyDecimal": f"{fill.contracts:.4f}",
            "isAggressor": fill.taker,
            "cost": amount(fill.contracts - paid if order.terms.sells else paid),  # a sale's is its net proceeds
        }
        if not self._exchange.names_orders:
            return trade
        ours, theirs = fill_execution(order, fills), _counterparty(fill)
        aggressor, passive = (ours, theirs) if fill.taker else (theirs, ours)
        return trade | {"aggressorExecution": aggressor, "passiveExecution": passive}


def _counterparty(fill: Fill) -> Json:
    side: BookSide = "ask" if fill.side == "bid" else "bid"
    order = Order(
        f"X{fill.id}", OrderTerms(fill.market, side, fill.price, fill.contracts, "gtc"), fill.contracts, fill.at
    )
    execution = fill_execution(order, [replace(fill, taker=not fill.taker, fee=ZERO)])
    return execution | {"id": f"E{order.id}", "order": execution["order"] | {"intent": "ORDER_INTENT_UNDEFINED"}}


def _page(rows: list[T], request: Request) -> tuple[list[T], Json]:
    limit = min(100, int(request.query_params.get("limit", 100)))
    rows, cursor = page_of(rows, request.query_params.get("cursor"), str(limit), most=100)
    return rows, {"nextCursor": cursor, "eof": not cursor}
