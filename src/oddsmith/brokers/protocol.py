"""What the engine asks of whatever takes its orders."""

from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Protocol

from oddsmith.decide.situation import Situation
from oddsmith.domain.orders import Event, Intent


class Broker(Protocol):
    def submit(self, orders: Mapping[str, Intent], situation: Situation) -> AsyncIterator[Sequence[Event]]:
        """Send orders whose intents are already in the ledger. Each batch of events is recorded whole or not at all."""
