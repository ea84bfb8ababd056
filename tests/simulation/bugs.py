"""Mistakes that trading engines really make. The simulation must catch each one."""

from datetime import timedelta
from unittest.mock import patch

from msgspec.structs import replace

from oddsmith.decide.caps import Caps
from oddsmith.domain.orders import Intent
from oddsmith.domain.portfolio import Portfolio
from oddsmith.engine.account_execution import AccountExecution
from oddsmith.engine.execution import Execution
from oddsmith.engine.mirror import Mirror
from oddsmith.venues.kalshi.account import KalshiTrader
from oddsmith.venues.transport import Service, ServiceError

_write, _begin = Service.write, AccountExecution.begin


async def _write_twice(self, *arguments, **options):
    try:
        return await _write(self, *arguments, **options)
    except ServiceError:
        return await _write(self, *arguments, **options)


async def _begin_by_forgetting(self, **_):
    await Execution.begin(self)
    return await _begin(self)


async def _mend_nothing(self, key):
    pass


BUGS = {
    "a failed order is sent again": patch.object(Service, "write", _write_twice),
    "a 5xx is taken for a refusal": patch.object(KalshiTrader, "is_refusal", lambda self, error: True),
    "a restart forgets open orders": patch.object(AccountExecution, "begin", _begin_by_forgetting),
    "an order that is not listed at once is taken for absent": patch.object(Mirror, "_lag", timedelta()),
    "fills are booked each time they are read": patch.object(
        Mirror, "_unseen", lambda self, writing, statement: statement
    ),
    "a NO price is sent as it is": patch.object(Intent, "yes_limit", property(lambda self: self.limit)),
    "holdings do not count toward the limits": patch.object(Caps, "_hold", lambda self, market, costs: None),
    "a deposit is profit": patch.object(
        Portfolio, "transferred", lambda self, amount: replace(self, cash=self.cash + amount)
    ),
    "a broken basket is left as it is": patch.object(AccountExecution, "_mend", _mend_nothing),
}
