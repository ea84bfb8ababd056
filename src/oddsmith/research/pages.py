"""Bounded reads of public web pages and PDF files."""

import asyncio
import re
import socket
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import httpx2

from oddsmith import __version__
from oddsmith.research.extraction import HTML, PDF, SECONDS, extract
from oddsmith.research.urls import is_public
from oddsmith.venues.clients import trusted_roots
from oddsmith.venues.intake import unpacked

Resolver = Callable[[str], Awaitable[list[str]]]

REDIRECTS = 3
PAGE_BYTES = 2**20
PDF_BYTES = 8 * 2**20
_SANDBOX_PAGE = re.compile(r"/news/[\w-]+/\w+(\.pdf)?", re.ASCII)
_TEXT = ("text/", "application/json", "application/xml", "application/rss+xml", "application/atom+xml")


class PageError(Exception):
    """A page cannot be read."""


@dataclass(frozen=True)
class WebPage:
    url: str  # after any redirects
    text: str
    date: str  # from its metadata; may be empty


def public_client(sandbox_url: str | None = None) -> httpx2.AsyncClient:
    """A client that reaches only public addresses, and never through a proxy, which would resolve names itself."""
    # Connections are pooled by address. One kept alive for another name would skip that name's certificate check.
    network = httpx2.AsyncHTTPTransport(verify=trusted_roots(), limits=httpx2.Limits(max_keepalive_connections=0))
    return httpx2.AsyncClient(
        transport=PublicTransport(network, _resolve),
        mounts={"all://*.example": _SandboxNews(sandbox_url)} if sandbox_url else None,
        trust_env=False,
        headers={"User-Agent": f"oddsmith/{__version__}"},
    )


class _SandboxNews(httpx2.AsyncHTTPTransport):
    """A served sandbox's outlets have names that no DNS knows. Nothing of it but their pages can be reached."""

    def __init__(self, url: str) -> None:
        super().__init__(verify=trusted_roots())
        self._url = httpx2.URL(url)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if not _SANDBOX_PAGE.fullmatch(request.url.path):
            raise httpx2.ConnectError("the sandbox has no such page")
        url = self._url.copy_with(path=request.url.path)
        return await super().handle_async_request(httpx2.Request("GET", url, extensions=request.extensions))


class PublicTransport(httpx2.AsyncBaseTransport):
    """Connects to the very address that it checked, so that a second DNS answer cannot lead somewhere private."""

    def __init__(self, network: httpx2.AsyncBaseTransport, resolve: Resolver) -> None:
        self._network = network
        self._resolve = resolve

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        host = request.url.raw_host.decode()
        try:
            addresses = await self._resolve(host)
        except OSError as error:
            raise httpx2.ConnectError(f"{host} cannot be resolved") from error
        if not addresses or not all(map(is_public, addresses)):
            raise httpx2.ConnectError(f"{host} is not a public address")
        pinned = httpx2.Request(
            request.method,
            request.url.copy_with(host=addresses[0]),
            headers=request.headers,
            stream=request.stream,
            extensions={**request.extensions, "sni_hostname": host},
        )
        return await self._network.handle_async_request(pinned)

    async def aclose(self) -> None:
        await self._network.aclose()


async def read_page(client: httpx2.AsyncClient, url: str) -> WebPage:
    try:
        async with asyncio.timeout(SECONDS):
            response, body = await _download(client, url)
            found = await asyncio.to_thread(extract, response.headers.get("Content-Type", ""), body)
    except TimeoutError:
        raise PageError(f"no answer within {SECONDS} s") from None
    except Exception as error:  # a strange redirect can raise anything in the client
        raise PageError(str(error)[:200] or type(error).__name__) from error
    if not found.text.strip():
        raise PageError(found.problem or "it holds no text")
    return WebPage(str(response.url), found.text, found.date)


async def _resolve(host: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return [str(address[0]) for *_, address in found]


async def _download(client: httpx2.AsyncClient, url: str) -> tuple[httpx2.Response, bytes]:
    for _ in range(1 + REDIRECTS):
        async with client.stream("GET", url, follow_redirects=False, timeout=SECONDS) as response:
            if response.next_request is None:
                return response, await _body(response)
            url = str(response.next_request.url)
    raise PageError(f"more than {REDIRECTS} redirects")


async def _body(response: httpx2.Response) -> bytes:
    """The start of a long page is still useful. The start of a PDF is not."""
    kind = response.headers.get("Content-Type", "").lower()
    if not response.is_success:
        raise PageError(f"it answered {response.status_code}")
    if not kind.startswith((*HTML, *_TEXT, PDF)):
        raise PageError("it is neither text nor a PDF")
    body = bytearray()
    async for chunk in unpacked(response):
        body += chunk
        if len(body) > PDF_BYTES and kind.startswith(PDF):
            raise PageError(f"the PDF is larger than {PDF_BYTES >> 20} MiB")
        if len(body) > PAGE_BYTES and not kind.startswith(PDF):
            return bytes(body[:PAGE_BYTES])
    return bytes(body)
