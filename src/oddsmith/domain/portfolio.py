"""A fund's cash and positions, and how orders, marks and settlements change them."""

from collections.abc import Mapping
from datetime import date, datetime, timedelta
from decimal import Decimal

from msgspec import Struct
from msgspec.structs import replace

from oddsmith.domain.books import Side
from oddsmith.domain.fees import Action
from oddsmith.domain.forecasts import playbook_of
from oddsmith.domain.money import MICRO, ZERO, round_down, split, total
from oddsmith.domain.orders import Ended, Event, Fill, Intent, Unknown

SPENDING_WINDOW = timedelta(hours=1)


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

    @property
    def cost(self) -> Decimal:
        return total(self.costs.values())

    @property
    def value(self) -> Decimal:
        return (self.contracts * self.mark.price).quantize(MICRO)

    @property
    def playbooks(self) -> set[str]:
        return set(map(playbook_of, self.costs))

    def exiting_at(self, stop: Decimal | None, take_profit: Decimal | None) -> "Position":
        """With new exit prices. Silence keeps the old ones."""
        return replace(
            self,
            stop=self.stop if stop is None else stop,
            take_profit=self.take_profit if take_profit is None else take_profit,
        )


class OpenOrder(Struct, frozen=True):
    intent: Intent
    reserved: Decimal
    unknown: bool = False


class Portfolio(Struct, frozen=True, kw_only=True):
    cash: Decimal  # reservations included
    peak: Decimal
    positions: dict[str, Position] = {}
    orders: dict[str, OpenOrder] = {}
    halted: str = ""  # why buying is stopped
    day: date | None = None
    day_start: Decimal = ZERO  # equity, as are `peak` and `day_low`
    day_low: Decimal = ZERO
    spending: tuple[tuple[datetime, Decimal], ...] = ()
    fills: int = 0
    fees: Decimal = ZERO
    profits: dict[str, Decimal] = {}  # realised, by playbook version
    losing_runs: dict[str, int] = {}  # by playbook

    @property
    def equity(self) -> Decimal:
        return self.cash + total(position.value for position in self.positions.values())

    @property
    def free_cash(self) -> Decimal:
        return self.cash - total(order.reserved for order in self.orders.values())

    def spent_recently(self, now: datetime) -> Decimal:
        return total(amount for at, amount in self.spending if now - at < SPENDING_WINDOW)

    def intend(self, order: str, intent: Intent) -> "Portfolio":
        return replace(self, orders=self.orders | {order: OpenOrder(intent, intent.reserve)})

    def after(self, event: Event, at: datetime) -> "Portfolio":
        order = self.orders[event.order]
        match event:
            case Fill() if order.intent.action is Action.BUY:
                left = max(ZERO, order.reserved - event.contracts * event.price - event.fee)
                orders = self.orders | {event.order: replace(order, reserved=left)}
                return replace(self, orders=orders)._buy(order.intent, event, at)
            case Fill():
                proceeds = event.contracts * event.price - event.fee
                return self.release(order.intent.market, event.contracts, proceeds)._count(event, event.fee, at)
            case Unknown():
                return replace(self, orders=self.orders | {event.order: replace(order, unknown=True)})
            case Ended():
                return replace(self, orders={key: kept for key, kept in self.orders.items() if key != event.order})
        return self

    def release(self, market: str, contracts: Decimal, proceeds: Decimal) -> "Portfolio":
        """Give up contracts, sold or settled, along with their share of the cost."""
        held = self.positions[market]
        if contracts > held.contracts:
            raise ValueError(f"cannot release {contracts} of the {held.contracts} contracts held in {market}")
        left = held.contracts - contracts
        kept = {version: round_down(cost * left / held.contracts, MICRO) for version, cost in held.costs.items()}
        gains = {
            version: got - held.costs[version] + kept[version] for version, got in split(proceeds, held.costs).items()
        }
        profit = held.profit + total(gains.values())
        positions, runs = dict(self.positions), dict(self.losing_runs)
        if left:
            positions[market] = replace(held, contracts=left, costs=kept, profit=profit)
        else:
            del positions[market]
            runs |= {name: runs.get(name, 0) + 1 if profit < 0 else 0 for name in sorted(held.playbooks)}
        profits = _added(self.profits, gains)
        return replace(self, cash=self.cash + proceeds, positions=positions, profits=profits, losing_runs=runs)

    def marked(self, marks: Mapping[str, Mark | None], at: datetime) -> "Portfolio":
        """Take new marks (None confirms the old one), then update the peak and the day's low."""
        positions = dict(self.positions)
        for market, new in marks.items():
            held = positions[market]
            mark = new or held.mark
            positions[market] = replace(held, mark=mark, marked_at=held.marked_at if mark.stale else at)
        marked = replace(self, positions=positions)
        equity = marked.equity
        return replace(marked, peak=max(self.peak, equity), day_low=min(self.day_low, equity))

    def on(self, day: date) -> "Portfolio":
        """Start a new day's loss count, if it is a new day."""
        if self.day is not None and day <= self.day:
            return self
        equity = self.equity
        return replace(self, day=day, day_start=equity, day_low=equity)

    def _buy(self, intent: Intent, fill: Fill, at: datetime) -> "Portfolio":
        cost = fill.contracts * fill.price + fill.fee
        held = self.positions.get(intent.market) or Position(
            side=intent.side,
            contracts=ZERO,
            costs={},
            entry_price=ZERO,
            bought_at=at,
            mark=Mark(fill.price, fill.price),
            marked_at=at,
        )
        if held.side is not intent.side:
            raise ValueError(f"cannot buy {intent.side} in {intent.market} while holding {held.side}")
        backing = intent.backing
        contracts = held.contracts + fill.contracts
        position = replace(
            held.exiting_at(backing.stop, backing.take_profit),
            contracts=contracts,
            costs=_added(held.costs, split(cost, backing.shares)),
            entry_price=((held.entry_price * held.contracts + fill.price * fill.contracts) / contracts).quantize(MICRO),
            bought_at=at,
            to_settlement=held.to_settlement or backing.to_settlement,
        )
        bought = replace(self, cash=self.cash - cost, positions=self.positions | {intent.market: position})
        return bought._count(fill, cost, at)

    def _count(self, fill: Fill, spent: Decimal, at: datetime) -> "Portfolio":
        recent = tuple(item for item in self.spending if at - item[0] < SPENDING_WINDOW)
        return replace(self, fills=self.fills + 1, fees=self.fees + fill.fee, spending=(*recent, (at, spent)))


def _added(base: dict[str, Decimal], more: dict[str, Decimal]) -> dict[str, Decimal]:
    return base | {key: base.get(key, ZERO) + amount for key, amount in more.items()}
