"""A Solana node's JSON-RPC. It checks signatures and expiry, and lands a transaction at most once."""

import base64
from collections.abc import Mapping
from datetime import timedelta
from decimal import Decimal
from typing import Any

import msgspec
from solders.pubkey import Pubkey
from solders.transaction import VersionedTransaction
from starlette.requests import Request
from starlette.routing import Route

from oddsmith.sandbox.jupiter import micro
from oddsmith.sandbox.jupiter_exchange import JupiterExchange
from oddsmith.sandbox.jupiter_state import Coin, Landed
from oddsmith.sandbox.replies import Json, json_route
from oddsmith.sandbox.solana_programs import OWNER, Effect, ProgramError, effect_of, height, is_recent
from oddsmith.venues.jupiter import addresses as at

_FINALITY = 32  # blocks
_MINTS: dict[Coin, Pubkey] = {"usdc": at.USDC, "jupusd": at.JUPUSD}
_COINS = {str(at.tokens(OWNER, mint)): coin for coin, mint in _MINTS.items()}
_GENESIS = "5eykt4UsFv8P8NJdTREpY1vzqKqZKvdpKuc147dw2N9d"


class RpcError(Exception):
    pass


class Solana:
    def __init__(self, exchange: JupiterExchange) -> None:
        self._exchange, self._clock = exchange, exchange.clock

    def routes(self) -> list[Route]:
        return [json_route("/rpc", self._answer, "POST")]

    def _answer(self, request: Request) -> Json:
        call = msgspec.json.decode(request.state.body)
        try:
            answer = {"result": self._result(call["method"], call["params"])}
        except RpcError as error:
            answer = {"error": {"code": error.args[0], "message": error.args[1]}}
        return {"jsonrpc": "2.0", "id": call["id"], **answer}

    def _result(self, method: str, params: list[Any]) -> Any:
        state, tip = self._exchange.state, height(self._clock.now())
        match method, params:
            case "getGenesisHash", []:
                return _GENESIS
            case "getBlockHeight", [{"commitment": commitment}]:
                return tip - _FINALITY * (commitment == "finalized")
            case "sendTransaction", [text, {"encoding": "base64"}]:
                return self._send(_decoded(text))
            case "getMultipleAccounts", [names, {"encoding": "base64"}]:
                value: Any = [self._account(name, state.lamports, state.coins) for name in names]
            case "getSignatureStatuses", [signatures, {"searchTransactionHistory": True}]:
                value = [self._status(state.landed.get(each)) for each in signatures]
            case "simulateTransaction", [text, {"encoding": "base64", "accounts": {"addresses": names}}]:
                value = self._simulate(_decoded(text), names)
            case _:
                raise RpcError(-32602, "Invalid params")
        return {"context": {"slot": tip}, "value": value}

    def _effect(self, transaction: VersionedTransaction) -> Effect:
        if not is_recent(transaction.message.recent_blockhash, self._clock.now()):
            raise ProgramError("BlockhashNotFound")
        if str(transaction.signatures[0]) in self._exchange.state.landed:
            raise ProgramError("AlreadyProcessed")
        return effect_of(transaction, self._exchange)

    def _simulate(self, transaction: VersionedTransaction, names: list[str]) -> Json:
        try:
            effect, state = self._effect(transaction), self._exchange.state
        except ProgramError as error:
            return {"err": str(error), "logs": [], "accounts": None}
        coins = {coin: amount + effect.coins[coin] for coin, amount in state.coins.items()}
        coins["jupusd"] -= effect.escrowed
        accounts = [self._account(name, state.lamports - effect.lamports, coins) for name in names]
        return {"err": None, "logs": [], "accounts": accounts}

    def _send(self, transaction: VersionedTransaction) -> str:
        if not all(transaction.verify_with_results()):
            raise RpcError(-32003, "Transaction signature verification failure")
        try:
            effect, signature = self._effect(transaction), str(transaction.signatures[0])
        except ProgramError as error:
            raise RpcError(-32002, f"Transaction simulation failed: {error}") from error
        if (fate := self._exchange.fate()) != "dropped":
            with self._exchange.changing() as state:
                state.landed[signature] = Landed(self._clock.now(), failed=fate == "fails")
                state.lamports -= effect.lamports
                if fate == "lands":
                    self._apply(effect)
        return signature

    def _apply(self, effect: Effect) -> None:
        for coin, change in effect.coins.items():
            self._exchange.state.coins[coin] += change
        if effect.order:
            self._exchange.open(effect.order)
        if effect.claim:
            self._exchange.claim(*effect.claim, self._clock.now())

    def _status(self, landed: Landed | None) -> Json | None:
        if landed is None:
            return None
        final = self._clock.now() - landed.at >= timedelta(seconds=_FINALITY / 2.5)
        return {
            "slot": height(landed.at),
            "err": {"InstructionError": [3, {"Custom": 6000}]} if landed.failed else None,
            "confirmationStatus": "finalized" if final else "confirmed",
        }

    def _account(self, name: str, lamports: int, coins: Mapping[Coin, Decimal]) -> Json | None:
        program, data = at.SYSTEM, b""
        if coin := _COINS.get(name):
            program, data = at.TOKEN, bytes(_MINTS[coin]) + bytes(OWNER) + micro(coins[coin]).to_bytes(8, "little")
            data = (data.ljust(108, b"\0") + b"\x01").ljust(165, b"\0")
        elif any(order.open and order.id == name for order in self._exchange.state.orders):
            program = at.PREDICTION
        elif name != str(OWNER):
            return None
        return {"lamports": lamports, "owner": str(program), "data": [base64.b64encode(data).decode(), "base64"]}


def _decoded(text: str) -> VersionedTransaction:
    try:
        return VersionedTransaction.from_bytes(base64.b64decode(text))
    except ValueError as error:
        raise RpcError(-32602, "invalid transaction") from error
