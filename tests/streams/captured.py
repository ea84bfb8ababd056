"""The captured frames, and replicas that are already following their markets."""

import json
from datetime import UTC, datetime
from decimal import Decimal

from tests.captures import capture

NOW = datetime(2026, 10, 21, tzinfo=UTC)


def following(replica, names):
    replica.commands(names, NOW)
    return replica


def feed(replica, frames, now=NOW):
    for frame in frames:
        replica.take(frame if isinstance(frame, bytes) else json.dumps(frame).encode(), now)
    return replica


def kalshi_frames(name="orderbook_prod_12_markets"):
    """With NO levels in YES prices, as Oddsmith asks for them. Only one capture was made that way."""
    frames = capture(f"kalshi/ws/{name}.jsonl")
    for message in (frame["msg"] for frame in frames if "use_yes_price" not in name):
        if message.get("side") == "no":
            message["price_dollars"] = str(1 - Decimal(message["price_dollars"]))
        for level in message.get("no_dollars_fp", ()):
            level[0] = str(1 - Decimal(level[0]))
    return frames


def kalshi_names(frames):
    tickers = {frame["msg"].get("market_ticker") for frame in frames} - {None}
    return {f"kalshi:{ticker}": ticker for ticker in tickers}
