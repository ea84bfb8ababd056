"""Connecting an account fund to its venue. Elsewhere a key only signs a socket's handshake."""

import hashlib
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import filelock

from oddsmith.config.environment import KEY_VARIABLES
from oddsmith.config.files import own_path, read_text
from oddsmith.domain.accounts import Binding
from oddsmith.engine.funds import Fund
from oddsmith.engine.runtime import Runtime
from oddsmith.errors import InputError, SafetyError
from oddsmith.extras import needing
from oddsmith.ledger.views import FUNDS
from oddsmith.venues.account import AccountReader, Trader
from oddsmith.venues.kalshi.account import KalshiAccount, KalshiTrader
from oddsmith.venues.polymarket_us.account import PolymarketUsAccount, PolymarketUsTrader
from oddsmith.venues.signing import kalshi_signer, polymarket_us_signer
from oddsmith.venues.transport import ServiceError


@dataclass(frozen=True)
class Account:
    binding: Binding
    reader: AccountReader
    trader: Trader | None  # only when live, so that an observer has nothing to write with
    address: str = ""  # of a wallet
    quotes: dict[str, str] = field(default_factory=dict)  # the market of each that may rest, by the venue's id

    @property
    def name(self) -> str:
        """The same in every home, and safe in a path."""
        return "account-" + _fingerprint(f"{self.binding.venue} {self.binding.host} {self.binding.key}")

    async def cancel(self, orders: Mapping[str, str]) -> bool:
        """Whether every cancel was taken. Only the next statement shows what became of each order."""
        taken = 0
        for venue_id, market in orders.items():
            if self.trader:
                with suppress(ServiceError):
                    await self.trader.cancel(venue_id, market)
                    self.quotes.pop(venue_id, None)
                    taken += 1
        return taken == len(orders)


def connect(runtime: Runtime, fund: Fund, *, rebinding: bool = False) -> Account:
    """Raises `InputError` for a missing or broken key, or one that is not of the account that the fund is bound to."""
    if fund.id not in runtime.accounts:
        account = _account(runtime, fund)
        with runtime.ledger.read() as reading:
            record = reading.find(FUNDS, fund.id)
        bound, new = record and record.binding, account.binding
        if bound and bound.host != new.host:
            raise InputError(
                f"the fund {fund.name} is bound to {bound.host}, not {new.host}; use another fund or home for that"
            )
        if bound and bound != new and not rebinding:
            raise InputError(
                f"the fund {fund.name} is bound to another key. If this one is for the same account, run "
                f"`oddsmith fund rebind {fund.name}`; if not, use another fund or home for it"
            )
        runtime.accounts[fund.id] = account
    return runtime.accounts[fund.id]


@asynccontextmanager
async def holding_accounts(runtime: Runtime, funds: Sequence[Fund]) -> AsyncIterator[None]:
    """Be the one live process on each of these accounts.

    One lock is outside the home, so that two homes share it. On PostgreSQL another holds across machines.
    """
    async with AsyncExitStack() as stack:
        for fund in funds:
            account = connect(runtime, fund)
            if fund.mode == "live":
                path = runtime.machine_state / "locks" / f"{account.name}.lock"
                lock = filelock.AsyncFileLock(path, blocking=False, run_in_executor=False)
                try:
                    await stack.enter_async_context(lock)
                    if runtime.postgres:
                        await stack.enter_async_context(runtime.lock(account.name, wait=False))
                except filelock.Timeout:
                    raise SafetyError(
                        f"another process is trading this {account.binding.venue} account; nothing was done"
                    ) from None
        yield


def _account(runtime: Runtime, fund: Fund) -> Account:
    where, venue, live = runtime.environment, fund.settings.account or "", fund.mode == "live"
    if missing := [name for name in KEY_VARIABLES[venue] if name not in where.keys]:
        raise InputError(f"the fund {fund.name} mirrors a {venue} account, which needs {' and '.join(missing)}")
    if venue == "jupiter":
        return _wallet(runtime, live=live)
    key_id, secret = (where.keys[name] for name in KEY_VARIABLES[venue])
    client, clock = runtime.client, runtime.clock
    if venue == "kalshi":
        url, sign = where.kalshi_url, kalshi_signer(key_id, pem_of(secret), clock)
        reader: AccountReader = KalshiAccount(url, key_id, sign, client, clock)
        trader: Trader = KalshiTrader(url, sign, client, clock)
    else:
        url, sign = where.us_api_url, polymarket_us_signer(key_id, secret, clock)
        reader = PolymarketUsAccount(url, where.us_gateway_url, sign, client, clock)
        trader = PolymarketUsTrader(url, sign, client, clock)
    return Account(Binding(venue, _host(url), _fingerprint(key_id)), reader, trader if live else None)


def _wallet(runtime: Runtime, *, live: bool) -> Account:
    with needing("jupiter", "a Jupiter account"):
        from oddsmith.venues.jupiter.account import JupiterAccount
        from oddsmith.venues.jupiter.rpc import Node
        from oddsmith.venues.jupiter.trader import JupiterTrader
        from oddsmith.venues.jupiter.wallet import keypair
    phrase, url = (runtime.environment.keys[name] for name in KEY_VARIABLES["jupiter"])
    key, api = keypair(phrase), runtime.jupiter
    node, address = Node(url, key.pubkey(), runtime.client, runtime.clock), str(key.pubkey())
    reader = JupiterAccount(api, node, key.pubkey())
    binding = Binding("jupiter", _host(api.base_url), _fingerprint(address))
    return Account(binding, reader, JupiterTrader(api, node, reader, key) if live else None, address)


def pem_of(secret: str) -> str:
    if "-----" in secret:
        return secret.replace("\\n", "\n")
    try:
        return read_text(own_path(secret, "the key's path"))
    except (InputError, ValueError, RuntimeError):
        # It may be a mangled key rather than a path, so it is not repeated.
        raise InputError("KALSHI_PRIVATE_KEY is neither PEM text nor the path of a readable file") from None


def _host(url: str) -> str:
    """Kalshi's older and newer hosts serve the same accounts."""
    host = urlsplit(url).netloc
    return next((domain for domain in ("kalshi.com", "kalshi.co") if host.endswith(f".{domain}")), host)


def _fingerprint(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
