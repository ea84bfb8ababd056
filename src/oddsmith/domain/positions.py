"""What is held in one market."""

from datetime import datetime
from decimal import Decimal

from msgspec import Struct
from msgspec.structs import replace

from oddsmith.domain.books import Side
from oddsmith.domain.forecasts import Forecast, playbook_of
from oddsmith.domain.money import MICRO, ZERO, added, round_down, total


class Mark(Struct, frozen=True, omit_defaults=True):
    """What one contract of a position is worth."""

    price: Decimal
    tight_price: Decimal  # the same, when the book was last tight
    stale: str = ""  # why the bids could not be used


class Position(Struct, frozen=True, kw_only=True):
    side: Side
    contracts: Decimal
    costs: dict[str, Decimal]  # by playbook version, fees included
    entry_price: Decimal  # on average, fees apart
    bought_at: datetime
    mark: Mark
    marked_at: datetime  # when the mark was last fresh
    stop: Decimal | None = None
    take_profit: Decimal | None = None
    to_settlement: bool = False
    profit: Decimal = ZERO  # from the part already sold
    by_hand: Decimal = ZERO  # contracts that the engine did not buy
    ceilings: dict[str, Decimal] = {}  # in dollars of cost, by the playbook that set each since the last purchase

    @property
    def cost(self) -> Decimal:
        return total(self.costs.values())

    @property
    def value(self) -> Decimal:
        return (self.contracts * self.mark.price).quantize(MICRO)

    @property
    def playbooks(self) -> set[str]:
        return set(map(playbook_of, self.costs))

    @property
    def is_over_ceiling(self) -> bool:
        """By at least a contract, or at all if the ceiling is zero."""
        if not self.ceilings:
            return False
        most, cost = min(self.ceilings.values()), self.cost
        return not most or (cost - most) * self.contracts >= cost > 0

    @property
    def is_watched(self) -> bool:
        """Whether it may be sold with no fresh forecast."""
        return self.stop is not None or self.take_profit is not None or self.is_over_ceiling

    def cut_to(self, contracts: Decimal) -> "Position":
        costs = {version: round_down(cost * contracts / self.contracts, MICRO) for version, cost in self.costs.items()}
        return replace(self, contracts=contracts, costs=costs, by_hand=min(self.by_hand, contracts))

    def joined(self, more: "Position") -> "Position":
        contracts = self.contracts + more.contracts
        paid = self.entry_price * self.contracts + more.entry_price * more.contracts
        return replace(
            self.exiting_at(more.stop, more.take_profit),
            contracts=contracts,
            costs=added(self.costs, more.costs),
            entry_price=(paid / contracts).quantize(MICRO),
            bought_at=max(self.bought_at, more.bought_at),
            to_settlement=self.to_settlement or more.to_settlement,
            by_hand=self.by_hand + more.by_hand,
            ceilings=more.ceilings,
        )

    def instructed(self, forecast: Forecast, equity: Decimal) -> "Position":
        """With a later forecast's ceiling and exit prices, if its maker has a say in this position."""
        estimate, touch = forecast.estimate, forecast.touch
        if not (forecast.playbook in self.playbooks or forecast.oversees or self.by_hand):
            return self
        ceilings = {name: dollars for name, dollars in self.ceilings.items() if name != forecast.playbook}
        if estimate.ceiling is not None:
            ceilings[forecast.playbook] = round_down(estimate.ceiling * equity, MICRO)
        # A forecast that wants the other side means its prices for that side.
        turning = touch and self.side.of(estimate.probability) < self.side.of(touch.mid) - touch.spread / 2
        return replace(self if turning else self.exiting_at(estimate.stop, estimate.take_profit), ceilings=ceilings)

    def exiting_at(self, stop: Decimal | None, take_profit: Decimal | None) -> "Position":
        """With new exit prices. Silence keeps the old ones."""
        return replace(
            self,
            stop=self.stop if stop is None else stop,
            take_profit=self.take_profit if take_profit is None else take_profit,
        )


class Totals(Struct, frozen=True):
    """Sums over a fund's positions, so that a decision costs the same however many are held."""

    value: Decimal = ZERO
    contracts: Decimal = ZERO
    costs: dict[str, Decimal] = {}  # by playbook version

    def swapped(self, old: Position | None, new: Position | None) -> "Totals":
        value, contracts, costs = self.value, self.contracts, dict(self.costs)
        for position, sign in ((old, -1), (new, 1)):
            if position:
                value, contracts = value + sign * position.value, contracts + sign * position.contracts
                for version, cost in position.costs.items():
                    if left := costs.pop(version, ZERO) + sign * cost:
                        costs[version] = left
        return Totals(value, contracts, costs)
