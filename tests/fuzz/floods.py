"""Oversized, endless, dripping and compressed replies, from a server on loopback, to each client under a memory cap.

python -m tests.fuzz.floods [CLIENT ...]. Linux only. Each client has a process of its own, and a deadline of 10 s.
"""

import asyncio
import gzip
import os
import re
import resource
import subprocess
import sys
import time
import zlib
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import chain, repeat, takewhile
from pathlib import Path

import httpx2
from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

from oddsmith.clock import Clock
from oddsmith.errors import OddsmithError

MIB, CAP, SECONDS = 2**20, 2**30, 10
REPLIES = ("oversized", "endless", "drip", "headers", "bomb", "layers", "zeros")
PAGES = ("html-nested", "html-wide", "html-table", "html-attributes", "pdf-operators", "pdf-text")
FRAMES = ("oversized", "endless", "bomb", "zeros")
ANSWERS = ("silent", "drip", "rows", "row", "notices")
PLAIN = "sslmode=disable&gssencmode=disable"
CLIENTS = dict.fromkeys(("venue", "node", "search", "openai", "anthropic", "openai-compatible"), REPLIES)
CLIENTS |= {"page": REPLIES + PAGES, "socket": FRAMES, "alert": REPLIES, "database": ANSWERS}


def pdf(content):
    packed = zlib.compress(content)
    fonts = b"/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    objects = [b"<</Type/Catalog/Pages 2 0 R>>", b"<</Type/Pages/Count 1/Kids[3 0 R]>>"]
    objects += [b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 9 9]%s/Contents 4 0 R>>" % fonts]
    objects += [b"<</Filter/FlateDecode/Length %d>>stream\n%s\nendstream" % (len(packed), packed)]
    file, table = b"%PDF-1.4\n", b"xref\n0 5\n0000000000 65535 f \n"
    for number, each in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(file)
        file += b"%d 0 obj\n%s\nendobj\n" % (number, each)
    return file + table + b"trailer<</Size 5/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF" % len(file)


@cache
def bomb():
    return gzip.compress(b" " * 16 * MIB) * 256  # 4 GiB


@cache
def layers():
    """64 GiB of padding that the innermost layer skips, so that nothing comes out."""
    return gzip.compress(gzip.compress(gzip.compress(b"")) + gzip.compress(bytes(16 * MIB)) * 4096)


def reply(flood):
    """Its headers and its chunks."""
    html, text = "Content-Type: text/html", "Content-Type: application/json"
    match flood:
        case "oversized":
            return f"{text}\r\nContent-Length: {2**31}", repeat(b" " * MIB, 2048)
        case "endless" | "drip":
            return text, repeat(b" " * (MIB if flood == "endless" else 1))
        case "headers":
            return "X: " + "x" * 8 * MIB, ()
        case "bomb":
            return f"{text}\r\nContent-Encoding: gzip", [bomb()]
        case "layers":
            return f"{text}\r\nContent-Encoding: gzip, gzip, gzip", [layers()]
        case "zeros":
            return text, [b'{"results": [], "orderbooks": [', *repeat(b"0," * (MIB // 2), 100), b"0]}"]
        case "html-nested":
            return html, [b"<html><body>" + b"<div>a" * 170_000]
        case "html-wide":
            return html, [b"<html><body><article>" + b"<p>a<b>c" * 130_000]
        case "html-table":
            return html, [b"<html><body><article><table>" + b"<tr><td colspan=999>a" * 49_000]
        case "html-attributes":
            return html, [b"<html><body><p " + b" ".join(b"a%d" % each for each in range(140_000)) + b">a"]
        case _:
            step = b"q " if flood == "pdf-operators" else b"(a)Tj "
            return "Content-Type: application/pdf", [pdf(b"BT /F 9 Tf " + step * ((8 * MIB - 20) // len(step)))]


async def answer(reader, writer):
    with suppress(OSError):
        flood = (await reader.read(MIB)).split(b"/")[1].decode()
        headers, chunks = reply(flood)
        writer.write(f"HTTP/1.1 200 OK\r\n{headers}\r\nConnection: close\r\n\r\n".encode())
        for chunk in chunks:
            writer.write(chunk)
            await writer.drain()
            await asyncio.sleep(0.5 if flood == "drip" else 0)
    writer.close()


def message(kind, body=b""):
    return kind + (len(body) + 4).to_bytes(4) + body


async def database(reader, writer):
    """Lets anyone in as PostgreSQL does, and answers the first query with the flood that the database's name says."""
    with suppress(OSError, asyncio.CancelledError):
        flood = re.search(rb"database\0(\w+)", await reader.read(MIB))[1].decode()
        settings = (b"server_version\x0016.1\0", b"server_encoding\0UTF8\0", b"client_encoding\0UTF8\0")
        writer.write(message(b"R", bytes(4)) + b"".join(message(b"S", each) for each in settings) + message(b"Z", b"I"))
        await reader.read(MIB)
        column = message(b"T", b"\0\1a\0" + bytes(6) + (25).to_bytes(4) + b"\xff" * 6 + bytes(2))
        row = message(b"D", b"\0\1" + MIB.to_bytes(4) + b"x" * MIB)
        chunks = {
            "silent": repeat(b""),
            "drip": chain([column, row[:11]], repeat(b"x")),
            "rows": chain([column], repeat(row)),
            "row": chain([column, b"D" + (2**30 - 1).to_bytes(4)], repeat(bytes(MIB))),
            "notices": repeat(message(b"N", b"SNOTICE\0M" + b"x" * 1000 + b"\0\0") * 100),
        }
        for chunk in takewhile(lambda _: not reader.at_eof(), chunks[flood]):
            writer.write(chunk)
            await writer.drain()
            await asyncio.sleep(0.1 if flood in ("silent", "drip") else 0)
    writer.close()


async def send(connection):
    """Compressed, if the client offers that."""
    with suppress(ConnectionClosed):
        match connection.request.path[1:]:
            case "oversized":
                await connection.send(b" " * 64 * MIB)
            case "endless":
                await connection.send(repeat(b" " * MIB))
            case "zeros":
                await connection.send(b"[" + b"0," * (8 * MIB - 2) + b"0]")
            case "bomb" if connection.protocol.extensions:
                for _ in range(40):
                    connection.protocol.send_text(b"x" * (16 * MIB - 1))
                connection.transport.write(b"".join(connection.protocol.data_to_send()))
            case _:
                for _ in range(40):
                    await connection.send(b"x" * (16 * MIB - 1))
        await connection.wait_closed()


async def call(client, url, http):
    from oddsmith.venues import transport

    transport.DEADLINE_SECONDS = SECONDS
    if client == "venue":
        from oddsmith.venues.kalshi.reader import KalshiReader

        return await KalshiReader(url, http, Clock()).books([f"kalshi:M{number}" for number in range(1500)])
    if client == "node":
        from oddsmith.venues.jupiter.rpc import Node, addresses

        return await Node(f"{url}/", addresses.VAULT, http, Clock()).balances()
    if client == "alert":
        from oddsmith.service import addresses

        addresses.SECONDS = SECONDS
        [address], _ = addresses.addresses_in(url.replace("http", "json") + "/")
        return "taken" if address.send("Title", ["Line"]) else "not taken"
    if client == "database":
        from oddsmith.ledger import connection
        from oddsmith.ledger.postgres import Postgres

        connection.SECONDS = SECONDS
        return Postgres(f"{url}?{PLAIN}", simulated=True)
    if client == "socket":
        from oddsmith.venues.feed import Feed, Socket
        from oddsmith.venues.polymarket.stream import PolymarketReplica

        (feed := Feed(Socket(url, PolymarketReplica), Clock(), 45)).follow(["polymarket:1"])
        running, trouble = asyncio.create_task(feed.run()), ""
        for _ in range(SECONDS * 20):
            if (await asyncio.wait([running], timeout=0.05))[0]:
                running.result()
            trouble = feed.trouble or trouble  # each new connection clears it
        running.cancel()
        return trouble
    return await research(client, url, http)


async def research(client, url, http):
    from oddsmith.research import conversation
    from oddsmith.research.desk import Desk
    from oddsmith.research.pages import PageError, read_page
    from oddsmith.research.solo import research
    from oddsmith.research.spending import ResearchError
    from tests.research.bench import ACCESS, DayBudget, job

    conversation.REQUEST_SECONDS, conversation.ATTEMPTS = SECONDS, 1
    provider = client if client not in ("page", "search") else ACCESS.provider
    access = replace(ACCESS, provider=provider, base_url=f"{url}/v1", tavily_url=url)
    desk = Desk(access, DayBudget(), Clock(), client=http, pages=http)
    try:
        if client == "page":
            return f"{len((await read_page(http, f'{url}/')).text):,} characters"
        if client == "search":
            return await desk.search("")("query", (), desk.open_tab(job().payer))
    except (PageError, ResearchError) as error:
        return error
    return (await research(job(repairs=0), desk)).refusals[0].detail


def child(client, origin):
    async def one(flood):
        async with httpx2.AsyncClient(trust_env=False) as http:
            try:
                return await call(client, f"{origin}/{flood}", http)
            except OddsmithError as error:
                return error

    resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP))
    resource.setrlimit(resource.RLIMIT_CPU, (90, 90))
    for flood in CLIENTS[client]:
        began, outcome = time.process_time(), str(Clock().run(one(flood)))
        peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) >> 10
        print(f"{client:18}{flood:16}{time.process_time() - began:5.1f} s{peak:5} MiB  {outcome:.90}", flush=True)
        assert "MemoryError" not in outcome


async def parent(clients):
    failed = False
    async with (
        await asyncio.start_server(answer, "127.0.0.1") as http,
        await asyncio.start_server(database, "127.0.0.1") as postgres,
        serve(send, "127.0.0.1", 0) as sockets,
    ):
        for client in clients:
            scheme, server = {"socket": ("ws", sockets), "database": ("postgresql", postgres)}.get(
                client, ("http", http)
            )
            origin = f"{scheme}://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            command = [sys.executable, "-m", __spec__.name, client, origin]
            # Each thread's arena would count toward the cap without being used.
            done = await asyncio.to_thread(subprocess.run, command, env=os.environ | {"MALLOC_ARENA_MAX": "1"})
            failed |= bool(done.returncode)
    return failed


if __name__ == "__main__":
    if "://" in sys.argv[-1]:
        child(*sys.argv[1:])
    else:
        sys.exit(asyncio.run(parent(sys.argv[1:] or CLIENTS)))
