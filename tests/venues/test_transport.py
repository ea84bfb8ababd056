import asyncio
import gzip

import httpx2
import pytest

from oddsmith.sandbox.clock import SimulatedClock
from oddsmith.venues.clients import trusted_roots
from oddsmith.venues.transport import Service, ServiceError
from tests.builders import NOW


class Server:
    def __init__(self, *replies):
        self.clock, self.replies, self.times = SimulatedClock(NOW), list(replies), []

    async def answer(self, _):
        self.times.append(self.clock.elapsed)
        reply = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
        if reply == "hang":
            await asyncio.sleep(10_000)
        if isinstance(reply, Exception):
            raise reply
        return httpx2.Response(reply, json={}) if isinstance(reply, int) else reply

    def read(self, times=1, query=None, paid=False, **options):
        async def reading():
            client = httpx2.AsyncClient(transport=httpx2.MockTransport(self.answer))
            service = Service("venue", "http://localhost", client, self.clock, per_second=10, **options)
            return await asyncio.gather(*(service.read("/path", query, paid=paid) for _ in range(times)))

        return self.clock.run(reading())[0]


@pytest.mark.parametrize("fault", [408, 429, 500, 503, httpx2.ReadTimeout("slow"), httpx2.ConnectError("refused")])
def test_a_read_is_tried_again(fault):
    assert Server(fault, fault, 200).read().decode(dict) == {}


@pytest.mark.parametrize(("status", "attempts"), [(400, 1), (403, 1), (422, 1), (302, 1), (503, 4)])
def test_attempts_are_bounded_and_the_error_names_the_service(status, attempts):
    server = Server(status)
    with pytest.raises(ServiceError, match=f"venue /path answered {status}"):
        server.read()
    assert len(server.times) == attempts


def test_retry_after_is_obeyed():
    server = Server(httpx2.Response(429, headers={"Retry-After": "7"}), 200)
    server.read()
    assert server.times[1] >= 7


@pytest.mark.parametrize(("reset", "wait"), [(int(NOW.timestamp()) + 50, 51), (3, 15), (10**10 - 1, 15)])
def test_a_throttled_read_waits_for_the_slot_that_the_venue_names_or_else_its_usual_pause(reset, wait):
    server = Server(httpx2.Response(429, headers={"x-ratelimit-reset": str(reset)}), 200)
    server.read(throttle_pause=15)
    assert server.times[1] == pytest.approx(wait, abs=0.01)


def test_a_paid_read_is_tried_again_only_if_it_was_refused_or_never_left():
    server = Server(429, httpx2.ConnectError("refused"), httpx2.ReadTimeout("slow"), 200)
    with pytest.raises(ServiceError, match="slow"):
        server.read(paid=True)
    assert len(server.times) == 3


def test_a_cursor_too_long_for_an_address_is_named():
    with pytest.raises(ServiceError, match="invalid address"):
        Server(200).read(query={"cursor": "x" * 70_000})


def test_a_wait_that_would_pass_the_deadline_is_not_begun():
    server = Server(httpx2.Response(429, headers={"Retry-After": "3600"}))
    with pytest.raises(ServiceError, match="429"):
        server.read()
    assert server.clock.elapsed < 1


def test_the_deadline_covers_every_attempt():
    server = Server(503, "hang")
    with pytest.raises(ServiceError, match="no answer within 60 s"):
        server.read()
    assert server.clock.elapsed == pytest.approx(60, abs=0.01)


def test_the_rate_limit_runs_on_the_injected_clock():
    server = Server(200)
    server.read(times=60)
    assert server.times[-1] == pytest.approx(5, abs=0.01)


def test_an_endless_reply_is_cut_off():
    async def endless():
        while True:
            yield b" " * 2**16

    with pytest.raises(ServiceError, match="more than 1 MiB"):
        Server(httpx2.Response(200, content=endless())).read(most_bytes=2**20)


@pytest.mark.parametrize("body", [b"", b"<html>blocked</html>", b'{"a": 1', b"[]", b'{"\xff": 1}'])
def test_a_reply_of_another_shape_is_named(body):
    with pytest.raises(ServiceError, match="unexpected shape"):
        Server(httpx2.Response(200, content=body)).read().decode(dict)


def test_replies_that_arrive_together_share_one_allowance():
    async def endless():
        while True:
            sent.append(2**16)
            await asyncio.sleep(0)
            yield b" " * 2**16

    sent = []
    with pytest.raises(ServiceError, match="more than 1 MiB"):
        Server(*(httpx2.Response(200, content=endless()) for _ in range(10))).read(times=10, most_bytes=2**20)
    assert sum(sent) < 3 * 2**20


@pytest.mark.parametrize(
    ("body", "encoding", "why"),
    [
        (gzip.compress(b" " * 2**21), "gzip", "more than 1 MiB"),
        (gzip.compress(gzip.compress(b"{}")), "gzip, gzip", "more than once"),
        (b"[" + b"0," * 40_000 + b"0]", "identity", "more than 32,768 values"),
    ],
    ids=["bomb", "layers", "zeros"],
)
def test_a_reply_that_would_swell_is_refused(body, encoding, why):
    reply = httpx2.Response(200, headers={"Content-Encoding": encoding}, stream=httpx2.ByteStream(body))
    with pytest.raises(ServiceError, match=why):
        Server(reply).read(most_bytes=2**20)


def test_a_proxy_is_never_asked_for_loopback(oddsmith, stage, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "http://127.0.0.1:9"), monkeypatch.setenv("HTTP_PROXY", "http://127.0.0.1:9")
    assert oddsmith.text("market", stage.kalshi("A")).code == 0


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("HTTPS_PROXY", "ftp://me:planted@127.0.0.1:9"),
        ("ALL_PROXY", "http://me:planted@127.0.0.1:x"),
        ("SSL_CERT_FILE", "gone.pem"),
    ],
)
def test_a_proxy_or_certificates_that_cannot_be_used_are_named(oddsmith, stage, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    trusted_roots.cache_clear()
    result = oddsmith.text("market", stage.kalshi("A"))
    assert (result.code, name in result.err, "planted" in result.err) == (2, True, False)
