"""Immutable values: money, markets, books, fees, forecasts, orders, portfolios and refusals. No I/O."""
