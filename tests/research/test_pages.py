"""Transports and resolvers are mocks, but for one test with its own server on loopback."""

import asyncio
import gzip

import httpx2
import pytest

from oddsmith.clock import Clock
from oddsmith.research import extraction
from oddsmith.research.dates import parse_date
from oddsmith.research.pages import PageError, PublicTransport, public_client, read_page
from oddsmith.research.quotes import is_quoted
from oddsmith.research.urls import domain, is_public
from oddsmith.sandbox import news
from oddsmith.sandbox.clock import SimulatedClock
from oddsmith.sandbox.world import START
from tests.research.bench import Bench

PUBLIC = "93.184.215.14"
ADDRESSES = {"news.example": [PUBLIC], "inside.example": ["10.0.0.7"], "mixed.example": [PUBLIC, "192.168.0.7"]}


def read(answer, url="https://news.example/0"):
    async def resolve(host):
        if host not in ADDRESSES:
            raise OSError
        return ADDRESSES[host]

    client = httpx2.AsyncClient(transport=PublicTransport(httpx2.MockTransport(answer), resolve))
    return SimulatedClock(START).run(read_page(client, url))


def serving(content, kind, status=200, **headers):
    return lambda _: httpx2.Response(status, content=content, headers={"Content-Type": kind} | headers)


def test_the_connection_goes_to_the_checked_address_under_the_sites_own_name():
    def echo(request):
        return httpx2.Response(
            200, text=f"{request.url} {request.headers['Host']} {request.extensions['sni_hostname']}"
        )

    page = read(echo)
    assert page.text == f"https://{PUBLIC}/0 news.example news.example"
    assert page.url == "https://news.example/0"


@pytest.mark.parametrize("host", ["inside.example", "mixed.example"])
def test_a_redirect_to_a_private_address_is_not_followed(host):
    asked = []

    def redirect(request):
        asked.append(request.headers["Host"])
        return httpx2.Response(302, headers={"Location": f"http://{host}/"})

    with pytest.raises(PageError, match="not a public address"):
        read(redirect)
    assert asked == ["news.example"]


@pytest.mark.parametrize(
    "address",
    [
        "127.0.0.1",
        "10.0.0.7",
        "100.64.0.7",
        "169.254.7.7",
        "224.0.0.7",
        "::1",
        "fd00::7",
        "::ffff:10.0.0.7",
        "64:ff9b::a00:7",
    ],
)
def test_private_addresses_in_any_spelling(address):
    assert not is_public(address)


def test_three_redirects_are_followed_and_a_fourth_is_not():
    def count_down(request):
        left = int(request.url.path[1:])
        return httpx2.Response(302, headers={"Location": f"/{left - 1}"}) if left else httpx2.Response(200, text="here")

    assert read(count_down, "https://news.example/3").url == "https://news.example/0"
    with pytest.raises(PageError, match="redirects"):
        read(count_down, "https://news.example/4")


def test_an_endless_page_is_read_only_to_the_limit():
    sent = []

    async def endless():
        while True:
            sent.append(2**16)
            yield b"a" * 2**16

    assert len(read(serving(endless(), "text/plain")).text) == extraction.TEXT_CHARACTERS
    assert sum(sent) == 2**20 + 2**16


def test_a_slow_page_is_given_ten_seconds_in_all():
    async def trickle():
        for _ in range(11):
            await asyncio.sleep(1)
            yield b"a"

    with pytest.raises(PageError, match="within 10 s"):
        read(serving(trickle(), "text/plain"))


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (serving(b"GIF89a", "image/gif"), "neither text nor"),
        (serving(b"Gone", "text/html", 404), "404"),
        (serving(b"", "text/html"), "no text"),
        (serving(b"%PDF-1.7 damaged", "application/pdf"), "ended unexpectedly"),
        (serving(gzip.compress(bytes(9 * 2**20)), "application/pdf", **{"Content-Encoding": "gzip"}), "larger than"),
        (serving(b"", "text/html", 302, Location="https://unknown.example/"), "cannot be resolved"),
    ],
)
def test_an_unreadable_page_says_why(answer, message):
    with pytest.raises(PageError, match=message):
        read(answer)


def test_a_page_is_decoded_by_its_charset():
    assert read(serving("Zürich €5".encode("cp1252"), "text/plain; charset=windows-1252")).text == "Zürich €5"


def test_simulated_articles_and_pdfs_give_their_text_and_date():
    bench = Bench()
    event = bench.world.events(START)[0]
    articles = news.search(bench.world, event.title, START)
    assert any(article.url.endswith(".pdf") for article in articles)
    for article in articles:
        page = bench.clock.run(read_page(bench.client, article.url))
        assert f"{event.subject} stands at {event.reading(article.published):,}." in page.text
        assert "This article is simulated." in page.text
        assert page.date.startswith("2030-01-01")


def test_the_real_client_does_not_connect_to_a_server_on_this_machine():
    connections = []

    async def attempt():
        server = await asyncio.start_server(lambda *streams: connections.append(streams), "127.0.0.1")
        async with server, public_client() as client:
            await read_page(client, f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/")

    with pytest.raises(PageError, match="not a public address"):
        Clock().run(attempt())
    assert connections == []


def test_a_parser_that_dies_costs_only_its_page(monkeypatch):
    assert read(serving(b"first", "text/plain")).text == "first"
    parser = extraction._parsers.idle[-1]
    parser.kill()
    parser.wait()
    with monkeypatch.context() as patch:
        patch.setattr(parser, "poll", lambda: None)  # as if it died at its work
        with pytest.raises(PageError, match="too much time or memory"):
            read(serving(b"second", "text/plain"))
    assert read(serving(b"third", "text/plain")).text == "third"


def test_text_and_addresses_that_would_trip_the_standard_parsers():
    assert is_quoted("the bridge has enough votes", f"&#{'1' * 5000}; The bridge has enough votes.")
    assert parse_date("2030-01-01" + " " * 200) is None
    assert domain("https://news.example/" + "\u20ac" * 20_000) == ""
