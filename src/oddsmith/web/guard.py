"""Who may see the dashboard, and what a browser may do with it."""

import base64
import ipaddress
import secrets
import socket
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from oddsmith.errors import InputError

_LEAST_CHARACTERS, _LEAST_DISTINCT = 24, 10
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
}


@dataclass(frozen=True)
class Admission:
    host: str  # as the operator named it
    public: bool  # whether it listens beyond loopback
    token: str | None = field(repr=False)

    def __post_init__(self) -> None:
        token = self.token or ""
        if self.public and (len(token) < _LEAST_CHARACTERS or len(set(token)) < _LEAST_DISTINCT):
            raise InputError(
                f"{self.host} is beyond loopback, so the dashboard needs ODDSMITH_DASHBOARD_TOKEN: at least "
                f"{_LEAST_CHARACTERS} random characters, such as `openssl rand -hex 24` gives"
            )

    def knows(self, header: str) -> bool:
        """Another site can point a name of its own at this address, and read the pages through a visitor's browser."""
        try:
            name = urlsplit(f"//{header}").hostname or ""
        except ValueError:
            return False
        with suppress(ValueError):
            return ipaddress.ip_address(name).is_loopback or self.public
        machine = socket.gethostname().lower()
        return name in ("localhost", self.host.lower(), *(machine, f"{machine}.local") * self.public)

    def admits(self, authorization: str) -> bool:
        """Scripts send the token as a bearer. A browser asks for it as a password, so it is never part of a URL."""
        if not self.token:
            return True
        scheme, _, text = authorization.partition(" ")
        given = text.encode("latin-1") if scheme.lower() == "bearer" else b""
        if scheme.lower() == "basic":
            with suppress(ValueError):
                given = base64.b64decode(text).partition(b":")[2]
        return secrets.compare_digest(given, self.token.encode())


class Guard:
    def __init__(self, app: ASGIApp, access: Admission) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("Cache-Control", "no-store")
            await send(message)

        await (self._refusal(scope) or self._app)(scope, receive, sending)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        if not self._access.knows(headers.get("host", "")):
            return PlainTextResponse("The dashboard does not go by that name. Use its address, or --host.", 400)
        if not self._access.admits(headers.get("authorization", "")):
            challenge = {"WWW-Authenticate": 'Basic realm="Oddsmith", charset="UTF-8"'}
            return PlainTextResponse("Give ODDSMITH_DASHBOARD_TOKEN as the password, with any name.", 401, challenge)
        if scope["method"] not in ("GET", "HEAD"):
            return PlainTextResponse("The dashboard only reads.", 405, {"Allow": "GET, HEAD"})
        return None
