"""Real orders. Each is sent exactly once; its fills are booked from the venue's records, never from this reply."""

from collections.abc import AsyncIterator, Mapping, Sequence
from datetime import timedelta

from oddsmith.clock import Clock
from oddsmith.decide.situation import Situation
from oddsmith.domain.orders import Accepted, Ended, Event, Intent, Unknown
from oddsmith.venues.account import SigningTrader, Trader
from oddsmith.venues.transport import ServiceError

_SEND_WITHIN = timedelta(seconds=5)  # of its last check; a stalled disk or a sleeping laptop takes longer
_SIGN_WITHIN = timedelta(seconds=30)  # the same, where the order has yet to be built and simulated
_LATE = "not sent: too long had passed since it was checked"


class LiveBroker:
    def __init__(self, trader: Trader, clock: Clock, quotes: dict[str, str]) -> None:
        """Each quote is noted in `quotes` as it is placed, so that it can be pulled even if it is never recorded."""
        self._quotes = quotes
        self._trader = trader
        self._clock = clock

    async def submit(self, orders: Mapping[str, Intent], situation: Situation) -> AsyncIterator[Sequence[Event]]:
        [(order, intent)] = orders.items()  # no venue here takes several legs as one
        if abs(self._clock.now() - situation.now) > _SEND_WITHIN:
            yield [Ended(order, _LATE)]
            return
        if isinstance(self._trader, SigningTrader):
            try:
                signed = await self._trader.sign(order, intent)
            except ServiceError as error:
                yield [Ended(order, f"not sent: {error}")]
                return
            yield [signed]  # it is on disk by the time this resumes
            if abs(self._clock.now() - situation.now) > _SIGN_WITHIN:
                yield [Ended(order, _LATE)]
                return
        event: Event
        try:
            event = Accepted(order, venue_id := await self._trader.place(order, intent))
            if intent.posting:
                self._quotes[venue_id] = intent.market
        except ServiceError as error:
            refused = not error.sent or self._trader.is_refusal(error)
            event = Ended(order, f"not placed: {error}") if refused else Unknown(order, str(error))
        yield [event]
