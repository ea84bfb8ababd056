"""The backtest benchmark's strategy in NautilusTrader, with logging and analysis off."""

import csv
import json
import sys
import time
from datetime import datetime
from functools import cache

from nautilus_trader.backtest.engine import BacktestEngine, BacktestEngineConfig
from nautilus_trader.config import LoggingConfig
from nautilus_trader.model.currencies import USD
from nautilus_trader.model.data import QuoteTick
from nautilus_trader.model.enums import AccountType, AssetClass, OmsType, OrderSide, TimeInForce
from nautilus_trader.model.identifiers import InstrumentId, Symbol, Venue
from nautilus_trader.model.instruments import BinaryOption
from nautilus_trader.model.objects import Money, Price, Quantity
from nautilus_trader.trading.strategy import Strategy

VENUE, DIP = Venue("SIM"), Price.from_str("0.30")
instruments, fills = {}, []
price, size = cache(lambda text: Price(float(text), 2)), cache(Quantity.from_str)
nanoseconds = cache(lambda text: int(datetime.fromisoformat(text).timestamp()) * 10**9)


class Dips(Strategy):
    def on_start(self):
        for each in instruments.values():
            self.subscribe_quote_ticks(each.id)

    def on_quote_tick(self, tick):
        if tick.ask_price <= DIP:
            terms = (tick.instrument_id, OrderSide.BUY, tick.ask_size, tick.ask_price)
            self.submit_order(self.order_factory.limit(*terms, time_in_force=TimeInForce.IOC))

    def on_order_filled(self, fill):
        fills.append((str(fill.instrument_id.symbol), fill.ts_event / 10**9, float(fill.last_px), float(fill.last_qty)))


def quote(row):
    name, at = row["market"], nanoseconds(row["observed_at"])
    if name not in instruments:
        kind = (InstrumentId(Symbol(name), VENUE), Symbol(name), AssetClass.ALTERNATIVE, USD)
        instruments[name] = BinaryOption(*kind, 2, 0, price("0.01"), size("1"), 0, nanoseconds(row["closes_at"]), 0, 0)
    touch = (price(row["yes_bid"]), price(row["yes_ask"]), size(row["bid_size"]), size(row["ask_size"]))
    return QuoteTick(instruments[name].id, *touch, at, at)


def main(path):
    with open(path, newline="") as file:  # noqa: PTH123
        quotes = list(map(quote, csv.DictReader(file)))
    engine = BacktestEngine(BacktestEngineConfig(logging=LoggingConfig(bypass_logging=True), run_analysis=False))
    engine.add_venue(VENUE, OmsType.NETTING, AccountType.CASH, [Money(100_000, USD)], base_currency=USD)
    for each in instruments.values():
        engine.add_instrument(each)
    engine.add_data(quotes)
    engine.add_strategy(Dips())
    began = time.process_time()
    engine.run()
    print(json.dumps({"seconds": time.process_time() - began, "fills": sorted(fills)}))


if __name__ == "__main__":
    main(sys.argv[1])
