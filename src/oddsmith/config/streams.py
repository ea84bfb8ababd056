"""Settings for the venues' sockets, and for the polling that stands in for them."""

from decimal import Decimal

from oddsmith.decide.rules import Rules


class StreamSettings(Rules, frozen=True, kw_only=True):
    sockets: bool = True
    poll_seconds: float = 15.0
    stale_seconds: float = 45.0  # without word of a market, after which its socket's book is not used
    move: Decimal = Decimal("0.01")  # the least change of a best price that counts, and what is near a stop
    wake_seconds: float = 5.0  # the least between two wakings
    market_seconds: float = 30.0  # and between two that one market's routine moves cause
    tape_seconds: float = 5.0  # between two of a market's books on the tape

    def __post_init__(self) -> None:
        self._between(0.01, 3600, "poll_seconds", "stale_seconds", "wake_seconds", "market_seconds", "tape_seconds")
        self._between(Decimal("0.0001"), 1, "move")
