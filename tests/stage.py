"""Scripted venues: plain rows of venue JSON, served over HTTP to the real adapters."""

import json
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

DEEP = 100_000


def pointing_at(origin):
    return {
        "KALSHI_API_BASE_URL": f"{origin}/trade-api/v2",
        "POLYMARKET_GAMMA_API_BASE_URL": f"{origin}/gamma",
        "POLYMARKET_CLOB_API_BASE_URL": f"{origin}/clob",
        "POLYMARKET_DATA_API_BASE_URL": f"{origin}/data",
        "POLYMARKET_US_GATEWAY_BASE_URL": f"{origin}/us",
        "POLYMARKET_US_API_BASE_URL": f"{origin}/us",
        "JUPITER_API_BASE_URL": f"{origin}/jupiter",
        "TWITTERAPI_BASE_URL": f"{origin}/posts",
        "TAVILY_API_BASE_URL": f"{origin}/tavily",
    }


def _levels(side):
    """A price stands for one deep level, and None for none."""
    return [] if side is None else [(side, DEEP)] if isinstance(side, str) else list(side)


class Stage:
    def __init__(self):
        self.now = datetime(2031, 3, 10, 12, tzinfo=UTC)
        self.series, self.events, self.markets, self.books = {}, {}, {}, {}
        self.gamma_events, self.gamma_markets, self.clob_books = {}, {}, {}
        self.trades = []  # Kalshi's, oldest first
        self.replies = {}  # by the start of a path: (status, body), in place of the usual answer
        self.headers = {}
        self.requests = []
        self.page_size = 200

    def wait(self, **time):
        self.now += timedelta(**time)

    def kalshi(self, ticker, bid="0.48", ask="0.50", *, days=5, event=None, series=None, **fields):
        """`event` and `series` hold fields of those rows; the ticker up to its last dash names both."""
        name, when = ticker.rpartition("-")[0] or ticker, (self.now + timedelta(days=days)).isoformat()
        series = {"ticker": name, "category": "Economics", "fee_type": "quadratic", "fee_multiplier": 1} | (
            series or {}
        )
        self.series.setdefault(series["ticker"], series)
        row = {"event_ticker": name, "series_ticker": series["ticker"], "title": f"Event {name}"}
        self.events.setdefault(name, row | (event or {}))
        self.markets[ticker] = {
            "ticker": ticker,
            "event_ticker": name,
            "status": "active",
            "yes_sub_title": ticker,
            "close_time": when,
            "expected_expiration_time": when,
            "rules_primary": f"If the thing called {ticker} happens, then the market resolves to Yes.",
            "price_ranges": [{"start": "0.0000", "end": "1.0000", "step": "0.0100"}],
            "volume_24h_fp": "100.00",
        }
        self.quote(f"kalshi:{ticker}", bid, ask)
        self.markets[ticker] |= fields
        return f"kalshi:{ticker}"

    def polymarket(self, number, bid="0.48", ask="0.50", *, days=5, event=None, **fields):
        event = {"id": f"9{number}", "title": fields.get("question", f"Event {number}")} | (event or {})
        self.add_gamma(
            event,
            {
                "id": str(number),
                "question": f"Will thing {number} happen?",
                "description": f"This market resolves to Yes if thing {number} happens.",
                "outcomes": '["Yes", "No"]',
                "clobTokenIds": json.dumps([f"{number}1", f"{number}2"]),
                "endDate": (self.now + timedelta(days=days)).isoformat(),
                **dict.fromkeys(("active", "acceptingOrders", "enableOrderBook", "feesEnabled"), True),
                "closed": False,
                "negRisk": event.get("negRisk", False),
                "orderPriceMinTickSize": 0.01,
                "orderMinSize": 5,
                "feeSchedule": {"rate": 0.05, "exponent": 1},
            },
        )
        self.quote(f"polymarket:{number}", bid, ask)
        self.gamma_markets[str(number)] |= fields
        return f"polymarket:{number}"

    def add_event(self, event):
        self.events[event["event_ticker"]] = {key: value for key, value in event.items() if key != "markets"}
        self.markets |= {market["ticker"]: market for market in event.get("markets", ())}

    def add_gamma(self, event, market):
        self.gamma_events.setdefault(event["id"], {key: value for key, value in event.items() if key != "markets"})
        self.gamma_markets[market["id"]] = market | {"events": [self.gamma_events[event["id"]]]}

    def quote(self, market, bid, ask):
        """Levels are in YES prices, and are served in the order given."""
        venue, name = market.split(":")
        bids, asks = _levels(bid), _levels(ask)
        best_bid, best_ask = max(bids, default=("0", 0)), min(asks, default=("1", 0))
        if venue == "kalshi":
            no_bids = [[str(1 - Decimal(price)), str(size)] for price, size in asks]
            self.books[name] = {"yes_dollars": [[price, str(size)] for price, size in bids], "no_dollars": no_bids}
            self.markets[name] |= {"yes_bid_dollars": best_bid[0], "yes_bid_size_fp": str(best_bid[1])}
            self.markets[name] |= {"yes_ask_dollars": best_ask[0], "yes_ask_size_fp": str(best_ask[1])}
        else:
            sides = {"bids": bids, "asks": asks}
            book = {key: [{"price": price, "size": str(size)} for price, size in side] for key, side in sides.items()}
            self.clob_books[f"{name}1"] = book
            self.gamma_markets[name] |= {"bestBid": float(best_bid[0]), "bestAsk": float(best_ask[0])}

    def trade(self, market, price, contracts, taker):
        """Someone trades on Kalshi now, at this YES price."""
        row = {"trade_id": f"t{len(self.trades)}", "ticker": market.split(":")[1], "created_time": self.now.isoformat()}
        self.trades.append(row | {"yes_price_dollars": price, "count_fp": str(contracts), "taker_outcome_side": taker})

    def settle(self, market, payout):
        venue, name = market.split(":")
        self.quote(market, None, None)
        if venue == "kalshi":
            result = {"1": "yes", "0": "no"}.get(payout, "scalar")
            self.markets[name] |= {"status": "finalized", "result": result, "settlement_value_dollars": payout}
        else:
            prices = json.dumps([payout, str(1 - Decimal(payout))])
            self.gamma_markets[name] |= {"closed": True, "outcomePrices": prices, "umaResolutionStatus": "resolved"}

    def answer(self, path, query, body):
        for start, reply in self.replies.items():
            if path.startswith(start):
                return reply
        found = (
            self._kalshi(path[13:], query) if path.startswith("/trade-api/v2") else self._polymarket(path, query, body)
        )
        return (404, {"error": {"code": "not_found"}}) if found is None else (200, found)

    def _kalshi(self, path, query):
        tickers = ",".join(query.get("tickers", ())).split(",")
        match path.split("/")[1:]:
            case ["series"]:
                return {"series": list(self.series.values())}
            case ["series", ticker] if ticker in self.series:
                return {"series": self.series[ticker]}
            case ["events"] if "tickers" in query:
                return {"events": [self.events[each] for each in tickers if each in self.events], "cursor": ""}
            case ["events"]:
                events, cursor = self._page(self.events, query.get("cursor"))
                nested = {event["event_ticker"]: event | {"markets": []} for event in events}
                for market in self.markets.values():
                    nested.get(market["event_ticker"], {"markets": []})["markets"].append(market)
                return {"events": list(nested.values()), "cursor": cursor}
            case ["markets"]:
                return {"markets": [self.markets[each] for each in tickers if each in self.markets], "cursor": ""}
            case ["markets", "trades"]:
                rows = {row["trade_id"]: row for row in reversed(self.trades) if [row["ticker"]] == query["ticker"]}
                trades, cursor = self._page(rows, query.get("cursor"))
                return {"trades": trades, "cursor": cursor}
            case ["markets", "orderbooks"]:
                return {
                    "orderbooks": [{"ticker": t, "orderbook_fp": self.books[t]} for t in tickers if t in self.books]
                }
        return None

    def _polymarket(self, path, query, body):
        listed = self.gamma_markets.values()
        match path:
            case "/gamma/events/keyset":
                events, cursor = self._page(self.gamma_events, query.get("after_cursor"))
                rows = [event | {"markets": [m for m in listed if m["events"][0] is event]} for event in events]
                return {"events": rows, "next_cursor": cursor or None}
            case "/gamma/markets/keyset":
                closed = query["closed"] == ["true"]
                rows = [market for market in listed if market["id"] in query["id"] and market["closed"] == closed]
                return {"markets": [{"tags": row["events"][0].get("tags")} | row for row in rows]}
            case "/clob/books":
                tokens = [each["token_id"] for each in json.loads(body)]
                return [self.clob_books[token] | {"asset_id": token} for token in tokens if token in self.clob_books]
        return None

    def _page(self, rows, cursor):
        start = int(cursor[0]) if cursor else 0
        end = start + self.page_size
        return list(rows.values())[start:end], str(end) if end < len(rows) else ""

    @contextmanager
    def serving(self):
        stage = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def respond(self):
                url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
                stage.requests.append((self.command, url.path, dict(self.headers)))
                status, reply = stage.answer(unquote(url.path), parse_qs(url.query), body)
                content = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
                self.send_response(status)
                for name, value in (stage.headers | {"Content-Length": len(content)}).items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(content)

            do_GET = do_POST = respond  # noqa: N815

            def log_message(self, *_):
                pass

        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            self.origin = f"http://127.0.0.1:{server.server_port}"
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            yield self
            server.shutdown()
