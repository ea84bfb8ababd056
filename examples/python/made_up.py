"""Quotes for the examples. The prices are fair, so any profit on them is luck."""

import random
from datetime import date, timedelta
from pathlib import Path


def made_up_quotes(path: Path = Path("made-up-quotes.csv")) -> Path:
    rng, lines = random.Random(1), ["venue,market,observed_at,yes_bid,yes_ask,closes_at,outcome,resolved_at"]
    for number in range(120):
        day, cents = date(2026, 1, 1) + timedelta(days=number // 2), rng.randint(5, 95)
        close, outcome = day + timedelta(days=3), int(rng.random() < cents / 100)
        lines.append(f"kalshi,M{number},{day},{cents - 1}%,{cents + 1}%,{close},{outcome},{close}")
    path.write_text("\n".join(lines))
    return path
