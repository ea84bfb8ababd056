"""Where the simulated venues differ over money. Worked out apart from the engine's fees, so that it can check them."""

from decimal import Decimal

from oddsmith.domain.money import CENT, MICRO, ZERO, round_down, round_to_even, round_up, total
from oddsmith.sandbox.account import Fill
from oddsmith.sandbox.events import Topic

_KALSHI_UNIT = Decimal("0.0001")


class KalshiTariff:
    rate = Decimal("0.07")

    def shard(self, topic: Topic) -> int:
        return 2 if topic.category == "Crypto" else 0

    def multiplier(self, topic: Topic) -> Decimal:
        return Decimal("0.5") if topic.category == "Sports" else Decimal(1)

    def exact_fee(self, topic: Topic, contracts: Decimal, price: Decimal) -> Decimal:
        return round_up(self.rate * self.multiplier(topic) * contracts * price * (1 - price), MICRO)

    def fee(self, exact: Decimal, gross: Decimal, earlier: list[Fill]) -> Decimal:
        """Cash moves in whole units, rounded against the trader. An order gets whole units of that rounding back."""
        charged = gross - round_down(gross - exact, _KALSHI_UNIT)
        overpaid = charged - exact + total(fill.fee - fill.exact_fee for fill in earlier)
        return charged - round_down(min(overpaid, charged), _KALSHI_UNIT)

    def paid(self, value: Decimal) -> Decimal:
        return round_down(value, CENT)


class PolymarketUSTariff:
    rate = Decimal("0.095")  # a small account's, which is more than its markets advertise

    def shard(self, topic: Topic) -> int:
        return 0

    def exact_fee(self, topic: Topic, contracts: Decimal, price: Decimal) -> Decimal:
        return self.rate * contracts * price * (1 - price)

    def fee(self, exact: Decimal, gross: Decimal, earlier: list[Fill]) -> Decimal:
        """To the nearest cent, and lower if the order would pay more than its own rounded total."""
        most = round_to_even(exact + total(fill.exact_fee for fill in earlier), CENT)
        return max(ZERO, min(round_to_even(exact, CENT), most - total(fill.fee for fill in earlier)))

    def paid(self, value: Decimal) -> Decimal:
        return value


TARIFFS: dict[str, type[KalshiTariff | PolymarketUSTariff]] = {
    "kalshi": KalshiTariff,
    "polymarket-us": PolymarketUSTariff,
}
