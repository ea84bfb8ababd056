import csv
from datetime import UTC, datetime, timedelta

import pytest

START = datetime(2031, 3, 10, 12, tzinfo=UTC)


def at(**time):
    return (START + timedelta(**time)).isoformat()


def quote(market="A-1", bid="0.48", ask="0.50", *, minutes=0, **more):
    row = {"venue": "kalshi", "market": market, "observed_at": at(minutes=minutes), "yes_bid": bid, "yes_ask": ask}
    return row | {"closes_at": at(days=5), "outcome": 1, "resolved_at": at(days=5)} | more


def save(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
        writer.writeheader()
        writer.writerows(rows)
    return path


@pytest.fixture
def sheet(tmp_path):
    return lambda *rows, name="quotes.csv": save(tmp_path / name, rows)
