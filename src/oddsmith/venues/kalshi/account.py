"""A Kalshi account: always subaccount 0, and always said so, since an omitted one means different things by call."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from decimal import Decimal
from typing import TypeVar
from urllib.parse import quote

import httpx2

from oddsmith.clock import Clock
from oddsmith.domain.accounts import Statement, Transfer, VenueOrder
from oddsmith.domain.books import Side
from oddsmith.domain.fees import Action
from oddsmith.domain.money import CENT
from oddsmith.domain.orders import Intent
from oddsmith.domain.portfolio import OpenOrder
from oddsmith.venues import rows
from oddsmith.venues.account import CLEAR_REFUSALS
from oddsmith.venues.kalshi import account_wire as wire
from oddsmith.venues.signing import Signer
from oddsmith.venues.transport import Query, Service, ServiceError

P = TypeVar("P", bound=wire.Page)

_OWN: Query = {"subaccount": 0}
_MARGIN = timedelta(minutes=5)  # it is not documented which of an order's times `min_ts` filters on
_SURELY_LIVE = timedelta(days=7)  # finished orders move to the historical tier after two weeks


class KalshiAccount:
    def __init__(self, base_url: str, key_id: str, sign: Signer, client: httpx2.AsyncClient, clock: Clock) -> None:
        self._key_id = key_id
        self._api = Service("kalshi", base_url, client, clock, per_second=15, sign=sign)
        self._balance = Service("kalshi", base_url, client, clock, per_second=1, sign=sign)

    async def statement(self, since: datetime, ours: Mapping[str, OpenOrder]) -> Statement:
        # Read first, so that every later reply is at least this current.
        stamp = await self._api.find("/exchange/user_data_timestamp") if ours else None
        old = self._api.clock.now() - since > _SURELY_LIVE
        cutoff = (await self._api.read("/historical/cutoff")).decode(wire.Cutoff) if old else None
        orders = await self._orders(ours, cutoff)
        window = {"min_ts": int(since.timestamp())}
        fills = await self._pages("/portfolio/fills", wire.Fills, window)
        if cutoff and since < cutoff.trades_created_ts:
            fills += await self._pages("/historical/fills", wire.Fills, {})
        settlements = await self._pages("/portfolio/settlements", wire.Settlements, window)
        transfers = [*await self._transfers("deposits", 1, since), *await self._transfers("withdrawals", -1, since)]
        pages = await self._pages("/portfolio/positions", wire.Positions, {"count_filter": "position"})
        balance = (await self._balance.read("/portfolio/balance", _OWN)).decode(wire.Balance)
        with rows.understood("kalshi"):
            held = [row for page in pages for row in page.market_positions or () if row.position_fp]
            if len({row.ticker for row in held}) < len(held):
                raise ValueError("it lists one market twice")
            traded = (row for page in fills for row in page.fills or () if not row.subaccount_number)
            return Statement(
                shards=balance.shards(),
                # Whole cents, rounded down, so the true figure is up to one more.
                value=None if balance.portfolio_value is None else (balance.portfolio_value + 1) * CENT,
                holdings={f"kalshi:{row.ticker}": row.to_holding() for row in held},
                orders=list({row.order_id: row.to_order() for row in orders if not row.subaccount_number}.values()),
                fills=list({row.fill_id: row.to_fill() for row in traded if row.at >= since}.values()),
                payouts=[row.to_payout() for page in settlements for row in page.settlements or ()],
                transfers=transfers,
                current_to=stamp.decode(wire.DataTime).as_of_time if stamp else None,
            )

    async def orders_since(self, moment: datetime) -> list[VenueOrder] | None:
        pages = await self._pages("/portfolio/orders", wire.Orders, {"min_ts": int((moment - _MARGIN).timestamp())})
        with rows.understood("kalshi"):
            return [row.to_order() for page in pages for row in page.orders or () if row.client_order_id]

    async def trading_problems(self) -> list[str]:
        keys, problems = (await self._api.read("/api_keys")).decode(wire.ApiKeys), []
        for key in (each for each in keys.api_keys if each.api_key_id == self._key_id):
            if not {"write", "write::trade"} & set(key.scopes):
                problems.append("the key can read but not trade; make one with the write::trade scope")
            if key.subaccount:
                problems.append(f"the key is locked to subaccount {key.subaccount}; make one for the primary account")
        if 0 < (keys.api_key_region_expiration_ts or 0) < self._api.clock.now().timestamp():
            problems.append("its location check has expired, which bars some categories; renew it on Kalshi's site")
        return problems

    async def _orders(self, ours: Mapping[str, OpenOrder], cutoff: wire.Cutoff | None) -> list[wire.Order]:
        """Orders cannot be asked for by client id, so ours are sought among all of their markets'."""
        pages = await self._pages("/portfolio/orders", wire.Orders, {"status": "resting"})
        listed = {row.order_id for page in pages for row in page.orders or ()}
        for order in (each for each in ours.values() if not each.is_quoting(listed)):
            ticker = {"ticker": rows.name(order.intent.market)}
            if cutoff and order.at < cutoff.orders_updated_ts:
                pages += await self._pages("/historical/orders", wire.Orders, ticker)
            window = {"min_ts": int((order.at - _MARGIN).timestamp())}
            pages += await self._pages("/portfolio/orders", wire.Orders, {**ticker, **window})
        return [row for page in pages for row in page.orders or ()]

    async def _transfers(self, kind: str, sign: int, since: datetime) -> list[Transfer]:
        """The newest only. One that is missed still shows in the balance, and is booked from that."""
        reply = await self._api.find(f"/portfolio/{kind}", {"limit": 100})
        page = reply.decode(wire.Movements) if reply else wire.Movements()
        with rows.understood("kalshi"):
            return [
                Transfer(f"{kind} {row.id}", sign * row.amount_cents * CENT)
                for row in page.deposits or page.withdrawals or ()
                if row.status == "applied" and (row.finalized_ts or row.created_ts) >= since.timestamp()
            ]

    async def _pages(self, path: str, shape: type[P], query: Query) -> list[P]:
        query = {**query, **(_OWN if path.startswith("/portfolio") else {}), "limit": 1000}
        pages = rows.pages(self._api, path, query, lambda reply: reply.decode(shape), most=rows.MOST_KEPT_PAGES)
        return [page async for page in pages]


class KalshiTrader:
    def __init__(self, base_url: str, sign: Signer, client: httpx2.AsyncClient, clock: Clock) -> None:
        self._api = Service("kalshi", base_url, client, clock, per_second=8, sign=sign)

    async def preview(self, intent: Intent) -> Decimal | None:
        """Kalshi has none. Every order is checked on fresh fee terms and its shard's balance instead."""
        return None

    async def place(self, order: str, intent: Intent) -> str:
        body: dict[str, object] = {
            "ticker": rows.name(intent.market),
            "client_order_id": order,
            "side": "bid" if intent.exposure is Side.YES else "ask",
            "count": f"{intent.contracts:.2f}",
            "price": f"{intent.yes_limit:.4f}",
            "time_in_force": "good_till_canceled" if intent.rests_until else "immediate_or_cancel",
            "self_trade_prevention_type": "taker_at_cross",
            **_OWN,
        }
        if intent.rests_until:
            body |= {"expiration_time": int(intent.rests_until.timestamp()), "cancel_order_on_pause": True}
        if intent.posting:
            body["post_only"] = True
        if intent.action is Action.SELL:
            # Should a bid of ours have outlived its cancel, it is the bid that gives way and not the exit.
            body |= {"reduce_only": True, "self_trade_prevention_type": "maker"}
        created = (await self._api.write("POST", "/portfolio/events/orders", body=body)).decode(wire.Created)
        if created.client_order_id not in (None, order):
            raise ServiceError("kalshi answered about another order")
        return created.order_id

    async def cancel(self, venue_id: str, market: str) -> None:
        # Without the ticker the request goes to shard 0, and the order may live on.
        query = {"market_ticker": rows.name(market), **_OWN}
        await self._api.write("DELETE", f"/portfolio/events/orders/{quote(venue_id, safe='')}", query)

    def is_refusal(self, error: ServiceError) -> bool:
        return error.status in CLEAR_REFUSALS or (
            error.status == 409 and error.code not in ("", "order_already_exists")
        )
