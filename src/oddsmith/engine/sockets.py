"""Where each venue's socket is. An address comes only from a base URL that was already checked."""

from functools import partial
from urllib.parse import urlsplit

from oddsmith.config.environment import KEY_VARIABLES
from oddsmith.engine.accounts import pem_of
from oddsmith.engine.runtime import Runtime
from oddsmith.errors import InputError
from oddsmith.venues.feed import Socket
from oddsmith.venues.kalshi.stream import KalshiReplica
from oddsmith.venues.polymarket.stream import PolymarketReplica, Tokens
from oddsmith.venues.polymarket_us.stream import PolymarketUsReplica
from oddsmith.venues.signing import kalshi_signer, polymarket_us_signer

_HOSTS = {
    "external-api.kalshi.com": "external-api-ws.kalshi.com",
    "api.elections.kalshi.com": "external-api-ws.kalshi.com",
    "external-api.demo.kalshi.co": "external-api-ws.demo.kalshi.co",
    "demo-api.kalshi.co": "external-api-ws.demo.kalshi.co",
    "clob.polymarket.com": "ws-subscriptions-clob.polymarket.com",
}
_KALSHI_PATH, _US_PATH = "/trade-api/ws/v2", "/v1/ws/markets"


def socket_of(runtime: Runtime, venue: str) -> Socket | str:
    """The socket, or why there is none. Nothing is contacted."""
    where, clock = runtime.environment, runtime.clock
    if runtime.transport:
        return "the simulated world has sockets only when it is served"
    if not runtime.settings.streams.sockets:
        return "sockets are turned off"
    if venue == "jupiter":
        return "it has no socket"
    if venue == "polymarket":
        tokens = Tokens(where.gamma_url, where.clob_url, where.data_url, runtime.client, clock)
        return Socket(_address(where.clob_url) + "/ws/market", PolymarketReplica, names=tokens.of)
    if missing := [name for name in KEY_VARIABLES[venue] if name not in where.keys]:
        return f"its socket needs {' and '.join(missing)}"
    try:
        return _signed(runtime, venue, *(where.keys[name] for name in KEY_VARIABLES[venue]))
    except InputError as error:
        return str(error)


def _signed(runtime: Runtime, venue: str, key_id: str, secret: str) -> Socket | str:
    where, clock = runtime.environment, runtime.clock
    if venue == "kalshi":
        sign = kalshi_signer(key_id, pem_of(secret), clock, root="")
        url = _address(where.kalshi_url).removesuffix("/trade-api/v2") + _KALSHI_PATH
        return Socket(url, KalshiReplica, partial(sign, "GET", _KALSHI_PATH))
    if len({(urlsplit(url).hostname or "").endswith(".us") for url in (where.us_api_url, where.us_gateway_url)}) > 1:
        return "only one of its two base URLs is on loopback, so its socket would show other books"
    sign = polymarket_us_signer(key_id, secret, clock)
    return Socket(_address(where.us_api_url) + _US_PATH, PolymarketUsReplica, partial(sign, "GET", _US_PATH))


def _address(base_url: str) -> str:
    parts = urlsplit(base_url)
    return f"{parts.scheme.replace('http', 'ws')}://{_HOSTS.get(parts.netloc, parts.netloc)}{parts.path}"
