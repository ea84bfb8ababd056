"""What the engine asks of whatever fills its orders."""

from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Protocol

from oddsmith.decide.situation import Prospect
from oddsmith.domain.orders import Event, Intent


class Broker(Protocol):
    """Each batch of events that a broker yields is recorded as one: all of it or none."""

    def submit(self, orders: Mapping[str, Intent], prospects: Mapping[str, Prospect]) -> AsyncIterator[Sequence[Event]]:
        """Send orders whose intents are already in the ledger. Several at once are a basket: all legs or none."""

    def recover(self, orders: Mapping[str, Intent]) -> AsyncIterator[Sequence[Event]]:
        """Find out what became of orders that a killed process left open."""
