"""The world as Kalshi's Trade API v2 shows it."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.routing import Route

from oddsmith.domain.books import Level, Side
from oddsmith.domain.money import ONE, ZERO
from oddsmith.sandbox.events import Contract, Ending, Event, topic_of_series
from oddsmith.sandbox.exchange import Exchange
from oddsmith.sandbox.prints import prints
from oddsmith.sandbox.replies import Json, json_route, page_of, settlement_source, stamp
from oddsmith.sandbox.tariffs import KalshiTariff

_NO_LEVEL = Level(ZERO, ZERO)
_TARIFF = KalshiTariff()


class Kalshi:
    def __init__(self, exchange: Exchange, *, malformed: bool = False) -> None:
        self._exchange, self._world, self._clock, self._malformed = exchange, exchange.world, exchange.clock, malformed

    def routes(self) -> list[Route]:
        answers: dict[str, Callable[[Request], Any]] = {
            "/exchange/status": lambda _: {"exchange_active": True, "trading_active": True},
            "/series": self._all_series,
            "/series/fee_changes": lambda _: {"series_fee_change_arr": []},
            "/series/{ticker}": lambda request: {"series": _series(request.path_params["ticker"])},
            "/events": self._events,
            "/events/fee_changes": lambda _: {"event_fee_changes": [], "cursor": ""},
            "/events/{ticker}": self._event,
            "/markets": self._markets,
            "/markets/orderbooks": self._books,
            "/markets/candlesticks": self._candles,
            "/markets/trades": self._trades,
            "/markets/{ticker}": lambda request: {"market": self._market(self._named(request))},
            "/markets/{ticker}/orderbook": lambda request: self._book(self._named(request)),
            "/historical/markets": lambda _: {"markets": [], "cursor": ""},
        }
        return [json_route(path, answer) for path, answer in answers.items()]

    def _all_series(self, _: Request) -> Json:
        tickers = {event.series for event in self._world.events(self._clock.now(), "kalshi")}
        return {"series": list(map(_series, sorted(tickers)))}

    def _events(self, request: Request) -> Json:
        query = request.query_params
        events = self._world.events(self._clock.now(), "kalshi")
        if "tickers" in query:
            events = list(filter(None, map(self._find_event, query["tickers"].split(","))))
        events, cursor = page_of(events, query.get("cursor"), query.get("limit", "200"), most=200)
        nested = query.get("with_nested_markets") == "true"
        rows = [_event(each) | ({"markets": self._rows(each)} if nested else {}) for each in events]
        return {"events": rows, "cursor": cursor}

    def _event(self, request: Request) -> Json:
        event = self._find_event(request.path_params["ticker"])
        if event is None:
            raise HTTPException(404, "not_found")
        return {"event": _event(event), "markets": self._rows(event)}

    def _markets(self, request: Request) -> Json:
        query = request.query_params
        if "tickers" in query:
            contracts = self._contracts(query["tickers"].split(","))
        else:
            contracts = [each for event in self._world.events(self._clock.now(), "kalshi") for each in event.contracts]
        contracts, cursor = page_of(contracts, query.get("cursor"), query.get("limit", "100"), most=1000)
        return {"markets": list(map(self._market, contracts)), "cursor": cursor}

    def _books(self, request: Request) -> Json:
        tickers = request.query_params.getlist("tickers")
        if not 1 <= len(tickers) <= 100:
            raise HTTPException(400, "invalid_parameters")
        return {"orderbooks": [{"ticker": each.ticker, **self._book(each)} for each in self._contracts(tickers)]}

    def _book(self, contract: Contract) -> Json:
        sides = self._exchange.book(contract)
        yes, no = ([[f"{level.price:.4f}", f"{level.contracts:.2f}"] for level in reversed(side)] for side in sides)
        return {"orderbook_fp": {"yes_dollars": yes, "no_dollars": no}}

    def _trades(self, request: Request) -> Json:
        query, now = request.query_params, self._clock.now()
        since = datetime.fromtimestamp(int(query.get("min_ts", 0)), UTC)
        found = [
            each
            for contract in self._contracts([query["ticker"]])
            for each in prints(self._world, contract, "kalshi", since, now)
        ]
        page, cursor = page_of(found[::-1], query.get("cursor"), query.get("limit", "100"), most=1000)
        trades = [
            {
                "trade_id": each.id,
                "ticker": query["ticker"],
                "count_fp": f"{each.contracts:.2f}",
                "yes_price_dollars": f"{each.yes_price:.4f}",
                "no_price_dollars": f"{ONE - each.yes_price:.4f}",
                "taker_outcome_side": each.taker,
                "taker_book_side": "bid" if each.taker is Side.YES else "ask",
                "created_time": stamp(each.at),
                "is_block_trade": False,
            }
            for each in page
        ]
        return {"trades": trades, "cursor": cursor}

    def _candles(self, request: Request) -> Json:
        query, markets = request.query_params, []
        period = 60 * int(query["period_interval"])
        for contract in self._contracts(query["market_tickers"].split(",")):
            candles = []
            for at in self._world.times(
                contract, int(query["start_ts"]), int(query["end_ts"]), period, self._clock.now()
            ):
                bid, no_bid = _best(*self._world.book(contract, "kalshi", datetime.fromtimestamp(at, UTC)))
                quotes = {"yes_bid": _flat_candle(bid.price), "yes_ask": _flat_candle(ONE - no_bid.price)}
                candles.append(
                    {"end_period_ts": at, **quotes, "price": {}, "volume_fp": "0.00", "open_interest_fp": "0.00"}
                )
            markets.append({"market_ticker": contract.ticker, "candlesticks": candles})
        return {"markets": markets}

    def _rows(self, event: Event) -> list[Json]:
        return list(map(self._market, event.contracts))

    def _market(self, contract: Contract) -> Json:
        event, now = contract.event, self._clock.now()
        (bid, no_bid), (above, up_to) = _best(*self._exchange.book(contract)), contract.range
        dollars = {
            "yes_bid": bid.price,
            "no_bid": no_bid.price,
            "yes_ask": ONE - no_bid.price,
            "no_ask": ONE - bid.price,
        }
        dollars |= {"last_price": bid.price, **self._a_day_ago(contract)}
        counts = {"yes_bid_size": bid.contracts, "yes_ask_size": no_bid.contracts}
        counts |= dict.fromkeys(("volume", "volume_24h", "open_interest"), Decimal(event.volume))
        if above is None:
            strikes: Json = {"strike_type": "less_or_equal", "cap_strike": up_to}
        elif up_to is None:
            strikes = {"strike_type": "greater", "floor_strike": above}
        else:
            strikes = {"strike_type": "between", "floor_strike": above + 1, "cap_strike": up_to}
        row = {
            "ticker": contract.ticker,
            "event_ticker": event.ticker,
            "market_type": "binary",
            "yes_sub_title": contract.label,
            "no_sub_title": contract.label,
            **dict.fromkeys(("created_time", "updated_time", "open_time"), stamp(event.opens_at)),
            "close_time": stamp(event.closes_at),
            **dict.fromkeys(("expected_expiration_time", "latest_expiration_time"), stamp(event.settles_at)),
            **{f"{name}_dollars": f"{value:.4f}" for name, value in dollars.items()},
            **{f"{name}_fp": f"{value:.2f}" for name, value in counts.items()},
            **strikes,
            **_outcome(contract, now),
            "notional_value_dollars": "1.0000",
            "settlement_timer_seconds": 3600,
            "settlement_bounds_type": "default",
            "can_close_early": False,
            "expiration_value": "",
            "exchange_index": _TARIFF.shard(event.topic),
            "rules_primary": contract.rules,
            "rules_secondary": "",
            "price_level_structure": "linear_cent",
            "price_ranges": [{"start": "0.0000", "end": "1.0000", "step": "0.0100"}],
        }
        return row | {"close_time": "soon"} if self._malformed and contract.garbled else row

    def _a_day_ago(self, contract: Contract) -> dict[str, Decimal]:
        then, bid, ask = self._clock.now() - timedelta(days=1), ZERO, ZERO
        if then >= contract.event.opens_at:
            yes, no = _best(*self._world.book(contract, "kalshi", then))
            bid, ask = yes.price, ONE - no.price
        return {"previous_price": bid, "previous_yes_bid": bid, "previous_yes_ask": ask}

    def _contracts(self, tickers: list[str]) -> list[Contract]:
        return list(filter(None, (self._world.contract(f"kalshi:{ticker}", self._clock.now()) for ticker in tickers)))

    def _named(self, request: Request) -> Contract:
        for contract in self._contracts([request.path_params["ticker"]]):
            return contract
        raise HTTPException(404, "not_found")

    def _find_event(self, ticker: str) -> Event | None:
        return next((contract.event for contract in self._contracts([f"{ticker}-0"])), None)


def result_of(payout: Decimal) -> str:
    return {ONE: "yes", ZERO: "no"}.get(payout, "scalar")


def _best(yes: list[Level], no: list[Level]) -> tuple[Level, Level]:
    return next(iter(yes), _NO_LEVEL), next(iter(no), _NO_LEVEL)


def _outcome(contract: Contract, now: datetime) -> Json:
    event, payout = contract.event, contract.payout(now)
    if payout is not None:
        paid = {"settlement_value_dollars": f"{payout:.4f}", "settlement_ts": stamp(event.final_at)}
        return {"status": "finalized", "result": result_of(payout), **paid}
    if now >= event.settles_at and event.ending is Ending.DISPUTED:
        return {"status": "disputed", "result": "yes"}  # which may yet be overturned
    return {"status": "active" if now < event.closes_at else "closed", "result": ""}


def _event(event: Event) -> Json:
    return {
        "event_ticker": event.ticker,
        "series_ticker": event.series,
        "title": event.title,
        "sub_title": "",
        "exchange_index": _TARIFF.shard(event.topic),
        "mutually_exclusive": event.exclusive,
        "collateral_return_type": "MECNET" if event.exclusive else "",
        "settlement_sources": [{"name": "Simulated Statistics Office", "url": settlement_source(event)}],
    }


def _series(ticker: str) -> Json:
    topic = topic_of_series(ticker)
    if topic is None:
        raise HTTPException(404, "not_found")
    return {
        "ticker": ticker,
        "title": topic.reading,
        "frequency": "custom",
        "category": topic.category,
        "categories": [topic.category],
        "contract_url": "",
        "contract_terms_url": "",
        "fee_type": "quadratic",
        "fee_multiplier": _TARIFF.multiplier(topic),
    }


def _flat_candle(price: Decimal) -> Json:
    return {f"{name}_dollars": f"{price:.4f}" for name in ("open", "low", "high", "close")}
