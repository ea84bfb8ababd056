"""Jupiter's API for one wallet: its records, and the transactions that it builds."""

import base64
import hashlib
from decimal import Decimal
from itertools import count

import msgspec
from solders.transaction import VersionedTransaction
from starlette.requests import Request
from starlette.routing import Route

from oddsmith.domain.books import depth
from oddsmith.domain.money import CENT, MICRO, ZERO, round_down, total
from oddsmith.sandbox import solana_programs as programs
from oddsmith.sandbox.jupiter import Jupiter, listed, micro, refusal
from oddsmith.sandbox.jupiter_exchange import JupiterExchange
from oddsmith.sandbox.jupiter_state import Order, Position, Row, positions_after
from oddsmith.sandbox.replies import Json, json_route, name_of
from oddsmith.venues.jupiter import addresses

_OWNER = str(programs.OWNER)


class JupiterAccount:
    def __init__(self, exchange: JupiterExchange) -> None:
        self._exchange, self._clock, self._public = exchange, exchange.clock, Jupiter(exchange)
        self._builds = count()

    def routes(self) -> list[Route]:
        return [
            json_route("/history", self._history),
            json_route("/positions", self._positions),
            json_route("/positions/{id}", self._close, "DELETE"),
            json_route("/positions/{id}/claim", self._claim, "POST"),
            json_route("/orders", self._orders),
            json_route("/orders", self._create, "POST"),
            json_route("/orders/status/{id}", self._status),
        ]

    def _rows(self, request: Request, read: str) -> list[Row]:
        return self._exchange.history(read) if request.query_params["ownerPubkey"] == _OWNER else []

    def _history(self, request: Request) -> Json:
        return listed(request, [_happening(*pair) for pair in enumerate(self._rows(request, "fills"), 1)][::-1])

    def _orders(self, request: Request) -> Json:
        rows = self._rows(request, "orders")
        closed = {row.order for row in rows if row.kind == "order_closed"}
        opened = [row for row in rows if row.kind == "order_created" and row.order not in closed]
        return listed(request, [_happening(0, row) | {"pubkey": row.order, "status": "pending"} for row in opened])

    def _status(self, request: Request) -> Json:
        kinds = [row.kind for row in self._exchange.history("fills") if row.order == request.path_params["id"]]
        if not kinds:
            raise refusal(404, "order_history_not_found")
        status = "filled" if "order_filled" in kinds else "failed" if "order_failed" in kinds else "created"
        return {"orderPubkey": request.path_params["id"], "status": status, "latestEventType": kinds[-1]}

    def _positions(self, request: Request) -> Json:
        found = positions_after(self._rows(request, "positions")).items()
        return listed(request, [self._position(*key, held) for key, held in found if held.contracts])

    def _position(self, market: str, is_yes: bool, held: Position) -> Json:
        exchange, row = self._exchange, self._public.market(self._exchange.contract(market))
        bids = exchange.bids(market, is_yes)
        won = row["result"] == ("yes" if is_yes else "no") or row["status"] == "cancelled"
        return {
            "pubkey": str(programs.position_of(market, is_yes)),
            "marketId": row["marketId"],
            "isYes": is_yes,
            "contracts": str(int(held.contracts)),
            "contractsMicro": str(micro(held.contracts)),
            "totalCostUsd": str(micro(held.cost)),
            "valueUsd": str(micro(held.contracts * bids[0].price)) if bids else None,
            "openOrders": sum(
                each.open for each in exchange.state.orders if (each.market, each.is_yes) == (market, is_yes)
            ),
            "claimable": won and not held.ended,
            "claimed": held.ended == "payout_claimed",
            "marketMetadata": {key: row[key] for key in ("marketId", "status", "result")},
        }

    def _create(self, request: Request) -> Json:
        body = _body(request)
        if not body["isBuy"]:
            return self._sale(body["positionPubkey"], int(body["contractsMicro"]) * MICRO)
        market, amount = self._public.contract(body["marketId"]).market("jupiter"), int(body["depositAmount"]) * MICRO
        if amount < 5:
            raise refusal(400, "deposit_too_small")
        swapped = ZERO if body.get("depositMint") == str(addresses.JUPUSD) else amount
        deposit = programs.swap_output(amount)[1] * MICRO if swapped else amount
        levels = self._exchange.buys(market, body["isYes"], deposit, self._clock.now())
        if not levels:
            raise refusal(400, "no_liquidity")
        order = self._order(market, body["isYes"], depth(levels), levels[-1].price, deposit)
        return self._built(order, total(self._exchange.fee(each.contracts, each.price) for each in levels), swapped)

    def _close(self, request: Request) -> Json:
        _body(request)
        return self._sale(request.path_params["id"], None)

    def _sale(self, position: str, contracts: Decimal | None) -> Json:
        key = self._held(position)
        held, bids = self._exchange.held()[key].contracts, self._exchange.bids(*key)
        if not bids or (contracts or held) > held:
            raise refusal(400, "cannot_sell")
        order = self._order(*key, contracts or held, round_down(bids[0].price * Decimal("0.75"), CENT), ZERO)
        return self._built(order, self._exchange.fee(order.contracts, order.price), ZERO)

    def _claim(self, request: Request) -> Json:
        _body(request)
        key = self._held(request.path_params["id"])
        if not (payout := self._exchange.payout(*key, self._clock.now())):
            raise refusal(400, "position_not_claimable")
        transaction = programs.claim_transaction(*key, self._clock.now())
        return self._delivered(transaction) | {"position": {"payoutAmountUsd": str(micro(payout))}}

    def _held(self, position: str) -> tuple[str, bool]:
        for key in self._exchange.held():
            if str(programs.position_of(*key)) == position:
                return key
        raise refusal(404, "position_not_found")

    def _order(self, market: str, is_yes: bool, contracts: Decimal, price: Decimal, deposit: Decimal) -> Order:
        now = self._clock.now()
        return Order(
            id=hashlib.sha256(f"{now} {next(self._builds)}".encode()).hexdigest()[:32],
            market=market,
            is_yes=is_yes,
            is_buy=bool(deposit),
            contracts=contracts,
            price=price,
            deposit=deposit,
            placed_at=now,
        )

    def _built(self, order: Order, fee: Decimal, swapped: Decimal) -> Json:
        """Every build is a new order. Until it lands, its id is the external one."""
        transaction = programs.order_transaction(order, order.id.encode(), swapped, order.placed_at)
        quote = {
            "orderPubkey": str(addresses.order(programs.OWNER, order.id.encode())),
            "positionPubkey": str(programs.position_of(order.market, order.is_yes)),
            "marketId": name_of(order.market),
            "marketIdHash": programs.market_hash(order.market).decode(),
            "isBuy": order.is_buy,
            "isYes": order.is_yes,
            "contractsMicro": str(micro(order.contracts)),
            "maxBuyPriceUsd" if order.is_buy else "minSellPriceUsd": str(micro(order.price)),
            "orderCostUsd": str(micro(order.deposit)),
            "estimatedTotalFeeUsd": str(micro(fee)),
        }
        return self._delivered(transaction) | {"externalOrderId": order.id, "order": quote}

    def _delivered(self, transaction: VersionedTransaction) -> Json:
        last = programs.height(self._clock.now()) + programs.BLOCKHASH_LIFE
        lifetime = {"blockhash": str(transaction.message.recent_blockhash), "lastValidBlockHeight": last}
        return {"transaction": base64.b64encode(bytes(transaction)).decode(), "txMeta": lifetime}


def _body(request: Request) -> Json:
    body = msgspec.json.decode(request.state.body, type=Json)
    if body.get("ownerPubkey") != _OWNER:
        raise refusal(400, "unknown_wallet")
    return body


def _happening(number: int, row: Row) -> Json:
    filled, settled = row.kind == "order_filled", not row.order
    return {
        "id": number,
        "eventType": row.kind,
        "timestamp": int(row.at.timestamp()),
        "orderPubkey": row.order,
        "marketId": name_of(row.market),
        "isBuy": row.is_buy,
        "isYes": row.is_yes,
        "contracts": str(int(row.contracts)),
        "contractsMicro": str(micro(row.contracts)),
        "filledContractsMicro": str(micro(row.contracts) * filled),
        "contractsSettledMicro": str(micro(row.contracts) * settled),
        "maxFillPriceUsd": str(micro(row.price)),
        "avgFillPriceUsd": str(micro(row.price) * filled),
        "depositAmountUsd": str(micro(row.amount) * (row.kind == "order_created")),
        "feeUsd": str(micro(row.fee)) if filled else None,
        "transferAmountToken": str(micro(row.amount)) if row.kind in ("order_failed", "order_closed") else None,
        "payoutAmountUsd": str(micro(row.amount) * settled),
    }
