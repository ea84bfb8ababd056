"""Every simulated service in one ASGI application, which answers for any host."""

from collections.abc import Mapping
from random import Random

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from oddsmith.clock import Clock
from oddsmith.config.settings import Fault
from oddsmith.sandbox import news, providers
from oddsmith.sandbox.kalshi import Kalshi
from oddsmith.sandbox.polymarket import Polymarket
from oddsmith.sandbox.world import World

_FLAKY_SHARE = 0.2


def application(world: World, clock: Clock, faults: Mapping[str, Fault]) -> Starlette:
    kalshi = Router(Kalshi(world, clock, malformed=faults.get("kalshi") == "malformed").routes())
    polymarket = Router(Polymarket(world, clock, malformed=faults.get("polymarket") == "malformed").routes())
    routes = [
        Mount("/trade-api/v2", _faulty(kalshi, faults.get("kalshi"), Random(world.seed))),
        Mount("/polymarket", _faulty(polymarket, faults.get("polymarket"), Random(world.seed))),
        *providers.routes(world, clock),
        *news.routes(world, clock),
    ]
    return Starlette(routes=routes, exception_handlers={HTTPException: _error})


def variables(origin: str) -> dict[str, str]:
    """The environment that points the engine at a sandbox."""
    return {
        "KALSHI_API_BASE_URL": f"{origin}/trade-api/v2",
        "POLYMARKET_GAMMA_API_BASE_URL": f"{origin}/polymarket/gamma",
        "POLYMARKET_CLOB_API_BASE_URL": f"{origin}/polymarket/clob",
        "POLYMARKET_DATA_API_BASE_URL": f"{origin}/polymarket/data/v2",
        "TAVILY_API_BASE_URL": f"{origin}/tavily",
        "TAVILY_API_KEY": "tvly-simulated",
        "LLM_PROVIDER": "openai-compatible",
        "LLM_BASE_URL": f"{origin}/v1",
        "LLM_MODEL": "sim-modest",
    }


def _faulty(venue: ASGIApp, fault: Fault | None, random: Random) -> ASGIApp:
    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        answer = venue
        if fault == "down" or (fault == "flaky" and random.random() < _FLAKY_SHARE):
            answer = Response(status_code=503 if fault == "down" else random.choice((429, 500, 503)))
        elif fault == "reshaped":
            answer = JSONResponse({"items": []})
        await answer(scope, receive, send)

    return app


async def _error(_: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return JSONResponse({"error": {"code": error.detail, "message": error.detail}}, error.status_code)
