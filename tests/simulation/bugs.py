"""Mistakes that trading engines really make. The simulation must catch each one."""

from contextlib import contextmanager
from datetime import timedelta
from unittest.mock import patch

from msgspec.structs import replace

from oddsmith.brokers.live import LiveBroker
from oddsmith.decide.situation import Situation
from oddsmith.domain.accounts import Statement
from oddsmith.domain.orders import Intent
from oddsmith.domain.portfolio import OpenOrder, Portfolio
from oddsmith.engine import statements
from oddsmith.engine.account_execution import AccountExecution
from oddsmith.engine.execution import Execution
from oddsmith.engine.mirror import Mirror
from oddsmith.venues.jupiter import trader, verification
from oddsmith.venues.jupiter.rpc import Node
from oddsmith.venues.kalshi.account import KalshiTrader
from oddsmith.venues.transport import Service, ServiceError
from tests.simulation.history import venue_of
from tests.simulation.quoting import QuotingHistory

_write, _begin = Service.write, AccountExecution.begin
_place, _submit, _height = trader.JupiterTrader.place, LiveBroker.submit, Node.height


async def _write_twice(self, *arguments, **options):
    try:
        return await _write(self, *arguments, **options)
    except ServiceError:
        return await _write(self, *arguments, **options)


async def _write_without_post_only(self, *arguments, body=None, **options):
    body = body and {key: value for key, value in body.items() if key not in ("post_only", "participateDontInitiate")}
    return await _write(self, *arguments, body=body, **options)


async def _begin_by_forgetting(self, **_):
    await Execution.begin(self)
    return await _begin(self)


async def _mend_nothing(self, key):
    pass


async def _build_again(self, order, intent):
    try:
        return await _place(self, order, intent)
    except ServiceError:
        await self.sign(order, intent)
        return await _place(self, order, intent)


async def _record_after_sending(self, orders, situation):
    yield [event async for events in _submit(self, orders, situation) for event in events]


async def _always_expired(self, commitment):
    return 10**12 if commitment == "finalized" else await _height(self, commitment)


async def _claim_nothing(self):
    pass


@contextmanager
def _trust_the_server():
    with patch.object(verification, "require"), patch.object(trader, "require"):
        yield


WALLET_BUGS = {
    "a failed send is built anew": patch.object(trader.JupiterTrader, "place", _build_again),
    "a node's error is taken for a refusal": patch.object(trader.JupiterTrader, "is_refusal", lambda *_: True),
    "a transaction is recorded only after it is sent": patch.object(LiveBroker, "submit", _record_after_sending),
    "a transaction that has not landed is taken for expired": patch.object(Node, "height", _always_expired),
    "whatever the server builds is signed": _trust_the_server(),
    "a fill beyond the limit halts nothing": patch.object(OpenOrder, "is_beyond", lambda *_: False),
    "winnings are left unclaimed": patch.object(AccountExecution, "_claim", _claim_nothing),
    "YES and NO are taken to net into cash": patch.object(Statement, "cash", property(lambda self: self.shards[0])),
}
QUOTING_BUGS = {
    "a quote is not post-only": patch.object(Service, "write", _write_without_post_only),
    "a price jump pulls nothing": patch("oddsmith.decide.quoting.jumped", lambda *_: None),
    "every quote is replaced in every cycle": patch("oddsmith.decide.quoting._is_right", lambda *_: False),
    "a purchase ignores the fund's own quotes": patch.object(Intent, "crosses", lambda *_: False),
    "unnamed fills are never a quote's": patch("oddsmith.brokers.strays._at_its_price", lambda *_: False),
}
BUGS = (
    WALLET_BUGS
    | QUOTING_BUGS
    | {
        "a failed order is sent again": patch.object(Service, "write", _write_twice),
        "a 5xx is taken for a refusal": patch.object(KalshiTrader, "is_refusal", lambda self, error: True),
        "a restart forgets open orders": patch.object(AccountExecution, "begin", _begin_by_forgetting),
        "an order that is not listed at once is taken for absent": patch.object(Mirror, "_lag", timedelta()),
        "fills are booked each time they are read": patch.object(
            statements, "unseen", lambda writing, fund, statement: statement
        ),
        "a NO price is sent as it is": patch.object(Intent, "yes_limit", property(lambda self: self.limit)),
        "holdings do not count toward the limits": patch.object(Situation, "near", {}),
        "a deposit is profit": patch.object(
            Portfolio, "transferred", lambda self, amount: replace(self, cash=self.cash + amount)
        ),
        "a broken basket is left as it is": patch.object(AccountExecution, "_mend", _mend_nothing),
    }
)


def seeds_for(bug, count):
    """Those of the venues where it can show."""
    on_a_chain = bug in WALLET_BUGS
    return (seed for seed in range(count) if bug in QUOTING_BUGS or (venue_of(seed) == "jupiter") == on_a_chain)


def kind_for(bug):
    return QuotingHistory if bug in QUOTING_BUGS else None
