"""A Solana node. Its address often holds a key, so nothing that it or the network says is repeated in an error."""

import base64
from typing import Any, Generic, NamedTuple, TypeVar

import httpx2
from msgspec import Struct
from solders.pubkey import Pubkey
from solders.transaction import VersionedTransaction

from oddsmith.clock import Clock
from oddsmith.errors import InputError
from oddsmith.venues.jupiter import addresses
from oddsmith.venues.jupiter.wire import Whole
from oddsmith.venues.transport import Service, ServiceError

T = TypeVar("T")

_NAME = "the Solana node"
_ENCODING = {"encoding": "base64"}
_CONFIRMED = {"commitment": "confirmed"}
_TOKEN_ACCOUNT_BYTES = 165
_MOST_COINS = 10**17
_MOST_REPLY_BYTES = 8 * 2**20


class Failure(Struct):
    code: int


class Answer(Struct, Generic[T]):
    result: T | None = None
    error: Failure | None = None


class Value(Struct, Generic[T]):
    value: T


class Account(Struct):
    lamports: Whole
    owner: str
    data: tuple[bytes, str]


class Simulation(Struct):
    err: Any
    accounts: list[Account | None] | None = None


class Status(Struct, rename="camel"):
    err: Any
    confirmation_status: str | None = None


class Balances(NamedTuple):
    lamports: int
    coins: dict[Pubkey, int]  # by mint, in millionths
    control: tuple[bytes, ...]  # who may spend from, or close, each account


class Node:
    def __init__(self, url: str, owner: Pubkey, client: httpx2.AsyncClient, clock: Clock) -> None:
        try:
            httpx2.URL(url)
        except (httpx2.InvalidURL, ValueError):
            raise InputError("SOLANA_RPC_URL is not a valid address") from None
        self._service = Service(_NAME, url, client, clock, per_second=4, most_bytes=_MOST_REPLY_BYTES)
        self._path = "/" * url.endswith("/")
        self._owner = owner
        self._accounts = [str(owner), *(str(addresses.tokens(owner, mint)) for mint in addresses.MINTS)]

    async def balances(self) -> Balances:
        found = await self._call(
            "getMultipleAccounts", Value[list[Account | None]], self._accounts, _ENCODING | _CONFIRMED
        )
        return self._balances(found.value)

    async def simulate(self, transaction: str) -> Balances | None:
        """The wallet as the transaction would leave it, or None if it would fail."""
        options = {"sigVerify": False, "accounts": _ENCODING | {"addresses": self._accounts}}
        found = await self._call(
            "simulateTransaction", Value[Simulation], transaction, _ENCODING | _CONFIRMED | options
        )
        return self._balances(found.value.accounts or []) if found.value.err is None else None

    async def send(self, transaction: str) -> None:
        """Success means relayed, not landed."""
        options = _ENCODING | {"preflightCommitment": "confirmed", "maxRetries": 0}
        await self._call("sendTransaction", str, transaction, options, once=True)

    async def succeeded(self, signature: str) -> bool | None:
        """None until a confirmed block holds it."""
        options = {"searchTransactionHistory": True}
        [status] = (await self._call("getSignatureStatuses", Value[tuple[Status | None]], [signature], options)).value
        return status.err is None if status and status.confirmation_status in ("confirmed", "finalized") else None

    async def exists(self, account: str) -> bool:
        found = await self._call("getMultipleAccounts", Value[tuple[Account | None]], [account], _ENCODING | _CONFIRMED)
        return found.value[0] is not None

    async def height(self, commitment: str) -> int:
        return await self._call("getBlockHeight", Whole, {"commitment": commitment})

    async def network(self) -> str:
        return await self._call("getGenesisHash", str)

    async def _call(self, method: str, shape: type[T], *params: object, once: bool = False) -> T:
        body, service = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}, self._service
        try:
            reply = await (
                service.write("POST", self._path, body=body) if once else service.read(self._path, body=body)
            )
            answer = reply.decode(Answer[shape])  # type: ignore[valid-type]
        except ServiceError as error:
            cause = f"HTTP {error.status}" if error.status else "no readable answer"
            raise ServiceError(
                f"{_NAME} at SOLANA_RPC_URL gave {cause} to {method}", retry_after=error.retry_after, sent=error.sent
            ) from None
        if answer.result is None:
            cause = f"error {answer.error.code}" if answer.error else "no result"
            raise ServiceError(f"{_NAME} at SOLANA_RPC_URL gave {cause} to {method}")
        return answer.result

    def _balances(self, accounts: list[Account | None]) -> Balances:
        if len(accounts) != len(self._accounts):
            raise ServiceError(f"{_NAME} at SOLANA_RPC_URL did not give the accounts that it was asked for")
        wallet, coins, control = accounts[0], {}, []
        for mint, account in zip(addresses.MINTS, accounts[1:], strict=True):
            # A missing account is as good as a new one.
            new = (bytes(mint) + bytes(self._owner)).ljust(_TOKEN_ACCOUNT_BYTES, b"\0")
            # Anyone may send SOL to its address beforehand, which makes an account with no data.
            data = new if account is None or account.owner == str(addresses.SYSTEM) else account.data[0]
            coins[mint] = int.from_bytes(data[64:72], "little")
            if len(data) != _TOKEN_ACCOUNT_BYTES or data[:32] != bytes(mint) or coins[mint] > _MOST_COINS:
                raise ServiceError(f"{_NAME} at SOLANA_RPC_URL gave a token account that cannot be right")
            control.append(data[:64] + data[72:108] + data[121:])
        program = wallet.owner if wallet else str(addresses.SYSTEM)
        return Balances(wallet.lamports if wallet else 0, coins, (program.encode(), *control))


def encoded(transaction: VersionedTransaction) -> str:
    return base64.b64encode(bytes(transaction)).decode()
