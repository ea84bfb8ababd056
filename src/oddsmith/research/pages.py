"""Bounded reads of public web pages and PDF files."""

import asyncio
import io
import socket
import time
import warnings
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import httpx2

from oddsmith import __version__
from oddsmith.research.urls import is_public

Resolver = Callable[[str], Awaitable[list[str]]]

SECONDS = 10
REDIRECTS = 3
PAGE_BYTES = 2**20
PDF_BYTES = 8 * 2**20
PDF_PAGES = 30
TEXT_CHARACTERS = 200_000
_HTML = ("text/html", "application/xhtml+xml")
_TEXT = ("text/", "application/json", "application/xml", "application/rss+xml", "application/atom+xml")
_PDF = "application/pdf"

# Importing trafilatura probes for proxy support that only its own downloader would use.
warnings.filterwarnings("ignore", "SOCKS support in urllib3")


class PageError(Exception):
    """A page cannot be read."""


@dataclass(frozen=True)
class Page:
    url: str  # after any redirects
    text: str
    date: str  # from its metadata; may be empty


def public_client() -> httpx2.AsyncClient:
    """A client that reaches only public addresses, and never through a proxy, which would resolve names itself."""
    # Connections are pooled by address. One kept alive for another name would skip that name's certificate check.
    network = httpx2.AsyncHTTPTransport(limits=httpx2.Limits(max_keepalive_connections=0))
    return httpx2.AsyncClient(
        transport=PublicTransport(network, _resolve), trust_env=False, headers={"User-Agent": f"oddsmith/{__version__}"}
    )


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


async def read_page(client: httpx2.AsyncClient, url: str) -> Page:
    try:
        async with asyncio.timeout(SECONDS):
            response, body = await _download(client, url)
            text, date = await asyncio.to_thread(_extract, response.headers.get("Content-Type", ""), body)
    except TimeoutError:
        raise PageError(f"no answer within {SECONDS} s") from None
    except Exception as error:  # a strange redirect or a damaged file can raise anything in a client or a parser
        raise PageError(str(error)[:200] or type(error).__name__) from error
    if not text.strip():
        raise PageError("it holds no text")
    # A PDF's fonts can map to lone surrogates, which can be neither stored nor sent.
    return Page(str(response.url), text[:TEXT_CHARACTERS].encode(errors="replace").decode(), date)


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
    if not kind.startswith((*_HTML, *_TEXT, _PDF)):
        raise PageError("it is neither text nor a PDF")
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > PDF_BYTES and kind.startswith(_PDF):
            raise PageError(f"the PDF is larger than {PDF_BYTES >> 20} MiB")
        if len(body) > PAGE_BYTES and not kind.startswith(_PDF):
            return bytes(body[:PAGE_BYTES])
    return bytes(body)


def _extract(content_type: str, body: bytes) -> tuple[str, str]:
    return _from_pdf(body) if content_type.lower().startswith(_PDF) else _from_text(content_type, body)


def _from_text(content_type: str, body: bytes) -> tuple[str, str]:
    import htmldate
    import trafilatura
    from w3lib.encoding import html_to_unicode

    _, text = html_to_unicode(content_type, body)
    if not content_type.lower().startswith(_HTML):
        return text, ""
    # Left alone, htmldate guesses from any date in the text, and hides those after the wall clock's.
    date = htmldate.find_date(text, extensive_search=False, original_date=True, max_date="2099-12-31")
    return trafilatura.extract(text, fast=True, favor_recall=True, include_comments=False) or "", date or ""


def _from_pdf(body: bytes) -> tuple[str, str]:
    import pypdf

    # A thread cannot be cancelled, so it watches its own time and limits how far a stream may inflate.
    give_up_at = time.thread_time() + SECONDS
    with pypdf.apply_configuration(
        zlib_maximum_output_length=PDF_BYTES,
        lzw_maximum_output_length=PDF_BYTES,
        run_length_maximum_output_length=PDF_BYTES,
        array_based_stream_maximum_output_length=PDF_BYTES,
    ):
        reader = pypdf.PdfReader(io.BytesIO(body))
        texts = [page.extract_text() for page in reader.pages[:PDF_PAGES] if time.thread_time() < give_up_at]
        created = reader.metadata.creation_date if reader.metadata else None
    return "\n".join(texts), created.isoformat() if created else ""
