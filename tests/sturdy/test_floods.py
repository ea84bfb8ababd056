"""The quick part of tests/fuzz/floods.py: the clients whose libraries set no bound of their own."""

import asyncio
import sys
from contextlib import closing

import pytest

from oddsmith.errors import OddsmithError
from oddsmith.ledger.postgres import Postgres
from oddsmith.service.addresses import addresses_in
from tests.fuzz import floods
from tests.postgres import until

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere only the time is capped")


def against(server, client):
    async def both():
        async with await asyncio.start_server(server, "127.0.0.1") as listening:
            return await asyncio.to_thread(client, f"127.0.0.1:{listening.sockets[0].getsockname()[1]}")

    return asyncio.run(both())


def test_an_alert_whose_reply_never_ends_is_given_up_and_leaves_nothing_running(monkeypatch):
    monkeypatch.setattr("oddsmith.service.addresses.SECONDS", 1.5)
    ended = asyncio.Event()

    async def server(reader, writer):
        await floods.answer(reader, writer)
        ended.set()

    def send(origin):
        [address], _ = addresses_in(f"json://{origin}/drip/")
        taken = address.send("Title", ["Line"])
        return taken, until(ended.is_set, 10)

    assert against(server, send) == (False, True)


@pytest.mark.parametrize(
    ("flood", "cause"), [("silent", "no whole answer"), pytest.param("rows", "more than 16 MiB", marks=on_linux)]
)
def test_a_database_that_freezes_or_floods_is_an_outage(monkeypatch, flood, cause):
    monkeypatch.setattr("oddsmith.ledger.connection.SECONDS", 0.3 if flood == "silent" else 20)
    monkeypatch.setattr("oddsmith.ledger.connection.MOST_BYTES", 16 * 2**20)
    with pytest.raises(OddsmithError, match=cause):
        against(floods.database, lambda at: Postgres(f"postgresql://{at}/{flood}?{floods.PLAIN}", simulated=True))


def test_a_connection_that_was_given_up_is_replaced(database_url, monkeypatch):
    with closing(Postgres(database_url, simulated=True)) as postgres:
        with monkeypatch.context() as patch:
            patch.setattr("oddsmith.ledger.connection.SECONDS", 0.5)
            with (
                pytest.raises(OddsmithError, match="no whole answer"),
                postgres.transaction(writing=False) as connection,
            ):
                connection.exec_driver_sql("SELECT pg_sleep(5)")
        with postgres.transaction(writing=True) as connection:
            assert connection.exec_driver_sql("SELECT 1").scalar() == 1
