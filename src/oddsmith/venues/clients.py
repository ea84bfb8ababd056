"""HTTP clients, and what they take from the environment."""

import ssl
from functools import cache

import httpx2

from oddsmith.errors import InputError

_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")


@cache
def trusted_roots() -> ssl.SSLContext:
    """For every client. Each would otherwise take 40 ms to load the same certificates."""
    try:
        return httpx2.create_ssl_context()
    except OSError as error:
        raise InputError(f"the certificates in SSL_CERT_FILE or SSL_CERT_DIR cannot be read: {error}") from None


def new_client(transport: httpx2.AsyncBaseTransport | None = None) -> httpx2.AsyncClient:
    """It follows the environment's proxy, except to loopback, where keys travel in the clear."""
    direct = {f"all://{host}": None for host in _LOOPBACK}
    try:
        return httpx2.AsyncClient(transport=transport, verify=bool(transport) or trusted_roots(), mounts=direct)
    except ImportError:
        raise InputError("a SOCKS proxy is set; unset it, or `pip install socksio python-socks`") from None
    except (ValueError, httpx2.InvalidURL):
        raise InputError("HTTPS_PROXY, HTTP_PROXY, ALL_PROXY or NO_PROXY holds a bad address") from None
