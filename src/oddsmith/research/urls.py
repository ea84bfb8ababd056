"""When two addresses are the same page, the same publisher, or off limits."""

import re
from functools import cache, lru_cache
from ipaddress import IPv6Address, ip_address

import httpx2
from publicsuffixlist import PublicSuffixList

VENUE_DOMAINS = ("jup.ag", "kalshi.com", "polymarket.com", "polymarket.us")
_LONGEST = 4096
_TRACKING = re.compile(r"utm_.*|fbclid|gclid", re.IGNORECASE)
_IN_TEXT = re.compile(r"""https?://[^\s<>"“”\])]+""")


def canonical(url: str) -> str:
    """The address without fragment, default port or tracking parameters; empty if it is not a web address."""
    return _canonical(url) if len(url) <= _LONGEST else ""


@lru_cache(maxsize=4096)
def _canonical(url: str) -> str:
    try:
        parsed = httpx2.URL(url.strip())
        if parsed.scheme not in ("http", "https") or not parsed.host or parsed.userinfo:
            return ""
        kept = [(name, value) for name, value in parsed.params.multi_items() if not _TRACKING.fullmatch(name)]
        return str(parsed.copy_with(raw_path=parsed.raw_path.partition(b"?")[0], fragment=None).copy_with(params=kept))
    except (httpx2.InvalidURL, UnicodeError):
        return ""


def urls_in(text: str) -> list[str]:
    return [url.rstrip(".,;:!?'") for url in _IN_TEXT.findall(text)]


def domain(url: str) -> str:
    """The registrable domain, by the copy of the public suffix list that is installed."""
    return _domain(canonical(url))


@lru_cache(maxsize=4096)
def _domain(url: str) -> str:
    host = httpx2.URL(url).host
    return _suffixes().privatesuffix(host) or host


def is_under(url: str, source: str) -> bool:
    """Whether `url` is the page `source` or lies beneath it. One account on a shared site does not vouch for others."""
    page, root = httpx2.URL(canonical(url)), httpx2.URL(canonical(source))
    return (
        bool(root.host)
        and f".{page.host}".endswith(f".{root.host.removeprefix('www.')}")
        and f"{page.path}/".startswith(f"{root.path.rstrip('/')}/")
        and set(root.params.multi_items()) <= set(page.params.multi_items())
    )


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_public(address: str) -> bool:
    ip = ip_address(address)
    if isinstance(ip, IPv6Address) and (ip.is_site_local or ip.ipv4_mapped or ip.sixtofour):
        return False  # these can stand for a private address, yet may count as global
    return ip.is_global and not (ip.is_multicast or ip.is_reserved)


@cache
def _suffixes() -> PublicSuffixList:
    # Without the private section, two blogs on one hosting service are one publisher.
    return PublicSuffixList(only_icann=True)
