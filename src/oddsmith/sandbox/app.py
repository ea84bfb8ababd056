"""Every simulated service in one ASGI application, which answers for any host."""

from collections.abc import Mapping, Sequence
from email.utils import format_datetime
from functools import cache, partial
from http import HTTPStatus
from random import Random

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Mount, Router
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from oddsmith.clock import Clock
from oddsmith.config.settings import VenueFault
from oddsmith.errors import InputError
from oddsmith.extras import needing
from oddsmith.sandbox import keys, news, providers
from oddsmith.sandbox.exchange import Exchange
from oddsmith.sandbox.jupiter import Jupiter, gateway
from oddsmith.sandbox.jupiter_exchange import JupiterExchange
from oddsmith.sandbox.kalshi import Kalshi
from oddsmith.sandbox.kalshi_orders import KalshiOrders
from oddsmith.sandbox.kalshi_portfolio import KalshiPortfolio
from oddsmith.sandbox.polymarket import Polymarket
from oddsmith.sandbox.polymarket_us import PolymarketUS
from oddsmith.sandbox.polymarket_us_orders import PolymarketUSOrders
from oddsmith.sandbox.polymarket_us_portfolio import PolymarketUSPortfolio
from oddsmith.sandbox.replies import ReplyError, json_reply
from oddsmith.sandbox.sockets import socket_route
from oddsmith.sandbox.venue_sockets import KalshiSession, PolymarketSession, PolymarketUSSession
from oddsmith.sandbox.world import World

_FLAKY_SHARE = 0.2


def application(
    world: World,
    clock: Clock,
    faults: Mapping[str, VenueFault],
    exchanges: Mapping[str, Exchange | JupiterExchange] | None = None,
) -> Starlette:
    """A venue that `exchanges` leaves out gets a fresh account."""
    given = exchanges or {}
    kalshi, us = (
        each if isinstance(each := given.get(venue), Exchange) else Exchange(world, clock, venue)
        for venue in ("kalshi", "polymarket-us")
    )
    wallet = kept if isinstance(kept := given.get("jupiter"), JupiterExchange) else JupiterExchange(world, clock)

    def mount(path: str, venue: str, routes: Sequence[BaseRoute]) -> Mount:
        return Mount(path, _faulty(Router(routes), faults.get(venue), world.seed))

    malformed = {venue for venue, fault in faults.items() if fault == "malformed"}
    kalshi_routes = [
        *Kalshi(kalshi, malformed="kalshi" in malformed).routes(),
        *KalshiPortfolio(kalshi).routes(),
        *KalshiOrders(kalshi).routes(),
    ]
    us_routes = [
        *PolymarketUS(us, malformed="polymarket-us" in malformed).routes(),
        *PolymarketUSPortfolio(us).routes(),
        *PolymarketUSOrders(us).routes(),
    ]
    jupiter = Router(Jupiter(wallet, malformed="jupiter" in malformed).routes(), default=_wallet_routes(wallet))
    routes = [
        socket_route("/trade-api/ws/v2", partial(KalshiSession, kalshi, faults.get("kalshi"))),
        socket_route("/polymarket/clob/ws/market", partial(PolymarketSession, world, clock, faults.get("polymarket"))),
        socket_route("/polymarket-us/v1/ws/markets", partial(PolymarketUSSession, us, faults.get("polymarket-us"))),
        mount("/trade-api/v2", "kalshi", kalshi_routes),
        mount("/polymarket", "polymarket", Polymarket(world, clock, malformed="polymarket" in malformed).routes()),
        mount("/polymarket-us", "polymarket-us", us_routes),
        Mount("/jupiter", _faulty(gateway(jupiter, clock), faults.get("jupiter"), world.seed)),
        Mount("/solana", _wallet_routes(wallet)),
        *providers.routes(world, clock),
        *news.routes(world, clock),
    ]
    handlers = {HTTPException: _error, ReplyError: _error}
    return Starlette(routes=routes, middleware=[Middleware(_dated, clock)], exception_handlers=handlers)


def variables(origin: str) -> dict[str, str]:
    """The environment that points the engine at a sandbox."""
    return {
        "KALSHI_API_BASE_URL": f"{origin}/trade-api/v2",
        "POLYMARKET_GAMMA_API_BASE_URL": f"{origin}/polymarket/gamma",
        "POLYMARKET_CLOB_API_BASE_URL": f"{origin}/polymarket/clob",
        "POLYMARKET_DATA_API_BASE_URL": f"{origin}/polymarket/data/v2",
        "POLYMARKET_US_GATEWAY_BASE_URL": f"{origin}/polymarket-us",
        "POLYMARKET_US_API_BASE_URL": f"{origin}/polymarket-us",
        "KALSHI_API_KEY_ID": keys.KEY_ID,
        "KALSHI_PRIVATE_KEY": keys.PEM,
        "POLYMARKET_KEY_ID": keys.KEY_ID,
        "POLYMARKET_SECRET_KEY": keys.SECRET,
        "JUPITER_API_BASE_URL": f"{origin}/jupiter",
        "JUPITER_API_KEY": keys.JUPITER_KEY,
        "SOLANA_RPC_URL": f"{origin}/solana/rpc",
        "SOLANA_SEED_PHRASE": keys.SEED_PHRASE,
        "TAVILY_API_BASE_URL": f"{origin}/tavily",
        "TAVILY_API_KEY": "tvly-simulated",
        "TWITTERAPI_BASE_URL": f"{origin}/posts",
        "LLM_PROVIDER": "openai-compatible",
        "LLM_BASE_URL": f"{origin}/v1",
        "LLM_MODEL": "sim-modest",
    }


def _wallet_routes(wallet: JupiterExchange) -> ASGIApp:
    """Built on first use, since only these need the `jupiter` extra."""

    @cache
    def router() -> Router:
        try:
            with needing("jupiter", "the sandbox's Jupiter wallet"):
                from oddsmith.sandbox.jupiter_account import JupiterAccount
                from oddsmith.sandbox.solana import Solana
        except InputError as error:
            # The engine repeats only a refusal's code.
            body = {"code": "the sandbox lacks the jupiter extra", "message": str(error)}
            raise ReplyError(HTTPStatus.FAILED_DEPENDENCY, body) from None

        return Router([*JupiterAccount(wallet).routes(), *Solana(wallet).routes()])

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        await router()(scope, receive, send)

    return app


def _dated(inner: ASGIApp, /, clock: Clock) -> ASGIApp:
    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_dated(message: Message) -> None:
            if message["type"] == "http.response.start":
                date = format_datetime(clock.now(), usegmt=True).encode()
                message = {**message, "headers": [*message["headers"], (b"date", date)]}
            await send(message)

        await inner(scope, receive, send_dated)

    return app


def _faulty(venue: ASGIApp, fault: VenueFault | None, seed: int) -> ASGIApp:
    if fault is None:
        return venue
    random = Random(seed)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        answer = venue
        if fault == "down" or (fault == "flaky" and random.random() < _FLAKY_SHARE):
            answer = Response(status_code=503 if fault == "down" else random.choice((429, 500, 503)))
        elif fault == "reshaped":
            answer = JSONResponse({"items": []})
        await answer(scope, receive, send)

    return app


async def _error(_: Request, error: Exception) -> Response:
    if isinstance(error, ReplyError):
        return json_reply(error.body, error.status)
    assert isinstance(error, HTTPException)
    return JSONResponse({"error": {"code": error.detail, "message": error.detail}}, error.status_code)
