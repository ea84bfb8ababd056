"""Frames per CPU-second on the captured streams: decoded into books alone, and then received from a loopback socket.

Each capture is repeated on one connection. The server is another process, so only the client's time counts.
"""

import asyncio
import json
import multiprocessing
import statistics
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import NamedTuple

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import ServerConnection, serve

from oddsmith.clock import Clock
from oddsmith.engine.lookout import GATHER_SECONDS
from oddsmith.venues.feed import Feed, Socket
from oddsmith.venues.kalshi.stream import KalshiReplica
from oddsmith.venues.polymarket.stream import PolymarketReplica
from oddsmith.venues.polymarket_us.stream import PolymarketUsReplica
from oddsmith.venues.replica import Replica
from tests.captures import DATA, capture
from tests.streams.captured import NOW, following, kalshi_frames, kalshi_names

FRAMES, ROUNDS = 20_000, 5


class Stream(NamedTuple):
    replica: Callable[[], Replica]
    names: dict[str, str]
    frames: list[str]


def streams() -> dict[str, Stream]:
    first, *rest = minute = kalshi_frames()
    numbered = [rest[index % len(rest)] | {"seq": index + 1} for index in range(FRAMES - 1)]
    burst, whole = capture("polymarket/ws_book_then_changes.json"), capture("polymarket-us/ws_market_data.json")
    changes = [burst["snapshot"], *burst["updates"] * FRAMES][:FRAMES]
    slug = whole["marketData"]["marketSlug"]
    found = {
        "kalshi": (KalshiReplica, kalshi_names(minute), [first, *numbered]),
        "polymarket": (PolymarketReplica, {"polymarket:1": burst["snapshot"]["asset_id"]}, changes),
        "polymarket-us": (PolymarketUsReplica, {f"polymarket-us:{slug}": slug}, [whole] * FRAMES),
    }
    return {venue: Stream(make, names, list(map(json.dumps, frames))) for venue, (make, names, frames) in found.items()}


def decoded(stream: Stream) -> float:
    replica, frames = following(stream.replica(), stream.names), [frame.encode() for frame in stream.frames]
    began = time.process_time()
    for frame in frames:
        replica.take(frame, NOW)
    took = time.process_time() - began
    assert (replica.kept.keys(), replica.gaps) == (stream.names.keys(), 0)
    return FRAMES / took


async def received(stream: Stream, port: int) -> float:
    """With the books rebuilt as often as the engine does it. An unreadable frame ends the round."""

    async def names(_: object) -> dict[str, str]:
        return stream.names

    feed = Feed(Socket(f"ws://127.0.0.1:{port}", stream.replica, names=names), Clock(), 45)
    feed.follow(stream.names)
    began, running = time.process_time(), asyncio.create_task(feed.run())
    while not feed.gaps:
        for market in (await feed.news()).changed:
            feed.book(market)
        await asyncio.sleep(GATHER_SECONDS)
    assert "could not be read" in feed.trouble, feed.trouble
    running.cancel()
    return FRAMES / (time.process_time() - began)


def send(frames: list[str], parent: Connection) -> None:
    def handle(connection: ServerConnection) -> None:
        connection.recv()
        for frame in (*frames, "the end"):
            connection.send(frame)
        with suppress(ConnectionClosed):
            list(connection)

    with serve(handle, "127.0.0.1", 0) as server:
        parent.send(server.socket.getsockname()[1])
        server.serve_forever()


def main() -> None:
    if not DATA.is_dir():
        raise SystemExit("the venue captures are not in ../shared/data")
    for venue, stream in streams().items():
        ours, theirs = multiprocessing.Pipe()
        server = multiprocessing.Process(target=send, args=(stream.frames, theirs), daemon=True)
        server.start()
        port = ours.recv()
        alone = statistics.median(decoded(stream) for _ in range(ROUNDS))
        whole = statistics.median(asyncio.run(received(stream, port)) for _ in range(ROUNDS))
        server.terminate()
        print(f"{venue}: {alone:,.0f} frames per CPU-second decoded, {whole:,.0f} through a socket")


if __name__ == "__main__":
    main()
