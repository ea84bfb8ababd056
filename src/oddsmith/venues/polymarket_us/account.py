"""A Polymarket US account. The venue has no client order ids and no list of finished orders."""

from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import aclosing, suppress
from datetime import UTC, datetime
from decimal import Decimal
from typing import TypeVar
from urllib.parse import quote

import httpx2

from oddsmith.clock import Clock
from oddsmith.domain.accounts import Payout, Statement, Transfer, VenueOrder
from oddsmith.domain.books import Side
from oddsmith.domain.money import require_between, total
from oddsmith.domain.orders import Intent
from oddsmith.domain.portfolio import OpenOrder
from oddsmith.tasks import together
from oddsmith.venues import rows
from oddsmith.venues.account import CLEAR_REFUSALS
from oddsmith.venues.polymarket_us import account_wire as wire
from oddsmith.venues.signing import Signer
from oddsmith.venues.transport import Query, Service, ServiceError

P = TypeVar("P", bound=wire.Page)

_NAME = "polymarket-us"


class PolymarketUsAccount:
    def __init__(self, base_url: str, gateway_url: str, sign: Signer, client: httpx2.AsyncClient, clock: Clock) -> None:
        self._api = Service(_NAME, base_url, client, clock, per_second=12, sign=sign)
        self._gateway = Service(_NAME, gateway_url, client, clock, per_second=3, throttle_pause=10)

    async def statement(self, since: datetime, ours: Mapping[str, OpenOrder]) -> Statement:
        orders = {row.id: row for row in (await self._api.read("/v1/orders/open")).decode(wire.Orders).orders or ()}
        activities = await self._activities(since)
        with rows.understood(_NAME):
            trades = (each.trade for each in activities if each.trade and each.trade.state != "TRADE_STATE_BUSTED")
            fills = list({trade.id: trade.to_fill() for trade in trades}.values())
        # An order whose reply was lost can only be found through its fills.
        lost = {order.intent.market for order in ours.values() if order.venue_id is None}
        wanted = {order.venue_id for order in ours.values() if not order.is_quoting(orders)}
        wanted |= {fill.order for fill in fills if fill.market in lost}
        for name in sorted(filter(None, wanted)):
            with suppress(ServiceError):  # without its record, the fills and the position may still prove it
                orders[name] = (await self._api.read(f"/v1/order/{quote(name, safe='')}")).decode(wire.OneOrder).order
        payouts = await together(
            self._payout(each.position_resolution) for each in activities if each.position_resolution
        )
        pages = self._pages("/v1/portfolio/positions", wire.Positions, {})
        positions = {slug: row async for page in pages for slug, row in (page.positions or {}).items()}
        balances = (await self._api.read("/v1/account/balances")).decode(wire.Balances)
        with rows.understood(_NAME):
            held = {slug: row for slug, row in positions.items() if row.net_position_decimal and not row.expired}
            values = [row.cash_value.value for row in held.values() if row.cash_value]
            return Statement(
                shards={0: balances.buying_power()},
                value=total(map(abs, values)) if len(values) == len(held) else None,
                holdings={f"{_NAME}:{slug}": row.to_holding() for slug, row in held.items()},
                orders=[row.to_order() for row in orders.values()],
                fills=fills,
                payouts=list(filter(None, payouts)),
                transfers=[transfer for each in activities for transfer in _transfers(each)],
            )

    async def orders_since(self, moment: datetime) -> list[VenueOrder] | None:
        return None

    async def trading_problems(self) -> list[str]:
        """The venue has no call that reports a key's rights."""
        return []

    def _pages(self, path: str, shape: type[P], query: Query) -> AsyncGenerator[P]:
        query = {"limit": 100, **query}
        return rows.pages(self._api, path, query, lambda reply: reply.decode(shape), most=rows.MOST_KEPT_PAGES)

    async def _activities(self, since: datetime) -> list[wire.Activity]:
        found: list[wire.Activity] = []
        query = {"sortOrder": "SORT_ORDER_DESCENDING"}
        async with aclosing(self._pages("/v1/portfolio/activities", wire.Activities, query)) as pages:
            async for page in pages:
                recent = [each for each in page.activities or () if (_time(each) or since) >= since]
                found += recent
                if len(recent) < len(page.activities or ()):
                    break
        return found

    async def _payout(self, resolution: wire.Resolution) -> Payout | None:
        """A resolution says what was held, but not what it paid."""
        slug, before = resolution.market_slug, resolution.before_position
        reply = await self._gateway.find(f"/v1/markets/{quote(slug, safe='')}/settlement")
        if reply is None or before is None:
            return None
        with rows.understood(_NAME):
            held = before.to_holding()
            require_between("a payout", payout := reply.decode(wire.Settlement).settlement, 0, 1)
            return Payout(f"{_NAME}:{slug}", held.contracts * held.side.of(payout), resolution.update_time, held=held)


class PolymarketUsTrader:
    def __init__(self, base_url: str, sign: Signer, client: httpx2.AsyncClient, clock: Clock) -> None:
        self._api = Service(_NAME, base_url, client, clock, per_second=6, sign=sign)

    async def preview(self, intent: Intent) -> Decimal | None:
        request = _request(intent)
        shown = (await self._api.read("/v1/order/preview", body={"request": request})).decode(wire.Preview).order
        asked = (request["marketSlug"], request["intent"], intent.yes_limit, intent.contracts)
        if (
            shown.market_slug,
            shown.intent,
            shown.price.value,
            shown.quantity,
        ) != asked or shown.state == "ORDER_STATE_REJECTED":
            raise ServiceError(f"{_NAME} would reject the order, or change its terms", status=422)
        return wire.value_of(shown.commission_notional_total_collected) or None

    async def place(self, order: str, intent: Intent) -> str:
        # The key is best effort at the venue, so it is a second line of defence and nothing relies on it.
        reply = await self._api.write("POST", "/v1/orders", body=_request(intent), headers={"Idempotency-Key": order})
        return reply.decode(wire.Created).id

    async def cancel(self, venue_id: str, market: str) -> None:
        await self._api.write(
            "POST", f"/v1/order/{quote(venue_id, safe='')}/cancel", body={"marketSlug": rows.name(market)}
        )

    def is_refusal(self, error: ServiceError) -> bool:
        return error.status in CLEAR_REFUSALS


def _request(intent: Intent) -> dict[str, object]:
    request: dict[str, object] = {
        "marketSlug": rows.name(intent.market),
        "intent": f"ORDER_INTENT_{intent.action.upper()}_{'LONG' if intent.side is Side.YES else 'SHORT'}",
        "type": "ORDER_TYPE_LIMIT",
        "price": {"value": f"{intent.yes_limit.normalize():f}", "currency": "USD"},
        "quantity": Decimal(f"{intent.contracts.normalize():f}"),
        "tif": "TIME_IN_FORCE_GOOD_TILL_DATE" if intent.rests_until else "TIME_IN_FORCE_IMMEDIATE_OR_CANCEL",
        "manualOrderIndicator": "MANUAL_ORDER_INDICATOR_AUTOMATIC",
    }
    if intent.rests_until:
        request["goodTillTime"] = f"{intent.rests_until.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
    if intent.posting:
        request["participateDontInitiate"] = True
    return request


def _transactions(activity: wire.Activity) -> list[wire.Transaction]:
    change = activity.account_balance_change
    return change.transactions or [change] if change else []


def _transfers(activity: wire.Activity) -> Iterator[Transfer]:
    """Their statuses are undocumented. That does no harm: one is booked only once the balance bears it out."""
    for each in _transactions(activity):
        if each.amount and each.transaction_id:
            amount = each.amount.value
            yield Transfer(each.transaction_id, -abs(amount) if "WITHDRAWAL" in activity.type else amount)


def _time(activity: wire.Activity) -> datetime | None:
    if activity.trade:
        return activity.trade.create_time
    if activity.position_resolution:
        return activity.position_resolution.update_time
    return max(filter(None, (each.update_time or each.create_time for each in _transactions(activity))), default=None)
