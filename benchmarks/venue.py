"""A synthetic Kalshi of any size on loopback, with pages rendered ahead so that serving them costs little.

Rows have every field of the real ones and are about as long. The mix follows Kalshi's: 8.4 markets an event, half of
them sports, and nearly two thirds quoted on both sides. Words follow Zipf's law.
"""

import json
import subprocess
import sys
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import accumulate
from random import Random
from urllib.parse import parse_qs, urlsplit
from uuid import UUID

CATEGORIES = {"Sports": 51, "Elections": 13, "Financials": 11, "Entertainment": 9, "Crypto": 5, "Economics": 11}
SIZES = {1: 16, 2: 22, 3: 12, 6: 16, 10: 18, 20: 11, 43: 5}
SERIES = 3500


class Venue:
    def __init__(self, size, seed):
        self.random, self.now = Random(seed), datetime.now(UTC).replace(microsecond=0)
        self.words = [
            "".join(self.random.choices("etaoinshrdlucmfw", k=self.random.randint(2, 9))) for _ in range(9000)
        ]
        self.weights = list(accumulate(1 / rank for rank in range(1, len(self.words) + 1)))
        self.series = {f"KXS{number}": self._series(f"KXS{number}") for number in range(SERIES)}
        self.events, self.markets, self.pages, page = {}, {}, [], []
        while len(self.markets) < size:
            page.append(self._event(size - len(self.markets)))
            if len(page) == 200 or len(self.markets) == size:
                cursor = str(len(self.pages) + 1) if len(self.markets) < size else ""
                self.pages.append(_encode({"events": page, "cursor": cursor}))
                page = []
        self.series_list = _encode({"series": list(self.series.values())})

    def answer(self, path, query):
        asked = ",".join(query.get("tickers", ())).split(",")
        tickers = [each for each in asked if each in self.events or each in self.markets]
        match path.split("/")[3:]:
            case ["events"] if "tickers" not in query:
                return self.pages[int(query.get("cursor", [0])[0])]
            case ["events"]:
                return _encode({"events": [self.events[each] for each in tickers], "cursor": ""})
            case ["series"]:
                return self.series_list
            case ["series", ticker] if ticker in self.series:
                return _encode({"series": self.series[ticker]})
            case ["markets"]:
                return b'{"markets":[' + b",".join(self.markets[each] for each in tickers) + b'],"cursor":""}'
            case ["markets", "candlesticks"]:
                hours = range(int(query["start_ts"][0]), int(query["end_ts"][0]), 3600)
                quotes = {"yes_bid": {"close_dollars": "0.4000"}, "yes_ask": {"close_dollars": "0.4200"}}
                return _encode({"markets": [{"candlesticks": [{"end_period_ts": at, **quotes} for at in hours]}]})
            case ["exchange", "status"]:
                return _encode({"exchange_active": True, "trading_active": True})
            case ["markets", "orderbooks"]:
                return _encode({"orderbooks": [_book(json.loads(self.markets[each])) for each in tickers]})
        return None

    def _text(self, words):
        return " ".join(self.random.choices(self.words, cum_weights=self.weights, k=words))

    def _series(self, ticker):
        [category] = self.random.choices(list(CATEGORIES), list(CATEGORIES.values()))
        return {
            "ticker": ticker,
            "title": self._text(4),
            "frequency": "custom",
            "category": category,
            "categories": [category],
            "tags": [self._text(1)],
            "fee_type": "quadratic",
            "fee_multiplier": 1,
            **dict.fromkeys(("contract_url", "contract_terms_url"), f"https://assets.example/terms/{ticker}.pdf"),
            "settlement_sources": [{"name": self._text(3), "url": "https://source.example/data"}],
            "additional_prohibitions": [self._text(50)],
        }

    def _event(self, most):
        random, series = self.random, f"KXS{self.random.randrange(SERIES)}"
        ticker, shape = f"{series}-27JAN{len(self.events):05d}", random.choice(("between", "greater", "structured"))
        self.events[ticker] = {
            "event_ticker": ticker,
            "series_ticker": series,
            "title": self._text(7),
            "sub_title": self._text(3),
            "mutually_exclusive": shape != "greater",
            "collateral_return_type": "" if shape == "greater" else "MECNET",
            "settlement_sources": self.series[series]["settlement_sources"],
        }
        count = min(most, *random.choices(list(SIZES), list(SIZES.values())))
        ends, rules = self.now + timedelta(hours=round(random.lognormvariate(5.5, 1.8)) + 1), self._text(75)
        weights = [random.random() ** 2 for _ in range(count + 1)]
        chances = sorted(weights, reverse=True) if shape == "greater" else [each / sum(weights) for each in weights]
        rows = [self._market(ticker, place, shape, chances[place], ends, rules) for place in range(count)]
        self.markets |= {row["ticker"]: _encode(row) for row in rows}
        return self.events[ticker] | {"markets": rows}

    def _market(self, event, place, shape, chance, ends, rules):
        random, spread = self.random, self.random.choice((1, 1, 2, 3, 5, 8, 15, 40))
        bid = max(0, min(99 - spread, round(100 * chance - spread / 2)))
        dollars = {"yes_bid": bid, "yes_ask": bid + spread, "no_bid": 100 - bid - spread, "no_ask": 100 - bid}
        before = max(0, min(99 - spread, bid + round(random.gauss(0, 3))))
        dollars |= {"last_price": bid, "previous_price": before}
        dollars |= {"previous_yes_bid": before, "previous_yes_ask": before + spread}
        label = f"Above {place + 0.5} points" if shape == "greater" else self._text(3)
        counts = ("yes_bid_size", "yes_ask_size", "volume", "volume_24h", "open_interest")
        strikes = {
            "between": {"floor_strike": 10 * place, "cap_strike": 10 * place + 9.99},
            "greater": {"floor_strike": place + 0.5},
            "structured": {"custom_strike": {"team": str(UUID(int=random.getrandbits(128)))}},
        }
        times = ("close_time", "expected_expiration_time", "latest_expiration_time", "occurrence_datetime")
        return {
            "ticker": f"{event}-T{place}",
            "event_ticker": event,
            "market_type": "binary",
            "status": "active",
            "title": self._text(8),
            **dict.fromkeys(("yes_sub_title", "no_sub_title"), label),
            **dict.fromkeys(times, f"{ends:%Y-%m-%dT%H:%M:%SZ}"),
            **dict.fromkeys(("created_time", "updated_time", "open_time"), f"{self.now:%Y-%m-%dT%H:%M:%S}.392183Z"),
            **{f"{name}_dollars": f"{cents / 100:.4f}" for name, cents in dollars.items()},
            **{f"{name}_fp": f"{random.lognormvariate(5.5, 2):.2f}" for name in counts},
            "strike_type": shape,
            **strikes[shape],
            "notional_value_dollars": "1.0000",
            "settlement_timer_seconds": 60,
            "settlement_bounds_type": "default",
            "can_close_early": True,
            "early_close_condition": self._text(10),
            "exchange_index": 0,
            "expiration_value": "",
            "result": "",
            "rules_primary": self._text(28),
            "rules_secondary": rules,
            "price_level_structure": "linear_cent",
            "price_ranges": [{"start": "0.0000", "end": "1.0000", "step": "0.0100"}],
        }


def _book(row):
    sides = {"yes": row["yes_bid_size_fp"], "no": row["yes_ask_size_fp"]}
    levels = {side: [row[f"{side}_bid_dollars"], size] for side, size in sides.items()}
    return {
        "ticker": row["ticker"],
        "orderbook_fp": {f"{side}_dollars": [each] if float(each[0]) else [] for side, each in levels.items()},
    }


def _encode(document):
    return json.dumps(document, separators=(",", ":")).encode()


@contextmanager
def serving(size, seed):
    """The origin of a venue in a process of its own."""
    command = [sys.executable, "-m", "benchmarks.venue", str(size), str(seed)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as venue:
        try:
            yield venue.stdout.readline().strip()
        finally:
            venue.terminate()


def serve(size, seed):
    venue, served = Venue(size, seed), []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self):
            url = urlsplit(self.path)
            if url.path == "/served":
                body = _encode({"requests": len(served), "bytes": sum(served)})
                served.clear()
            else:
                body = venue.answer(url.path, parse_qs(url.query))
                served.append(len(body or b""))
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", str(len(body or b"")))
            self.end_headers()
            self.wfile.write(body or b"")

        def do_POST(self):
            """It takes alerts too."""
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        print(f"http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    serve(*map(int, sys.argv[1:]))
