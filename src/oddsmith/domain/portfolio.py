"""A fund's cash and positions, and how orders, marks, settlements and transfers change them."""

from collections.abc import Container, Mapping
from datetime import date, datetime, timedelta
from decimal import Decimal

from msgspec import Struct
from msgspec.structs import replace

from oddsmith.domain.accounts import SWAP_TOLERANCE, Holding
from oddsmith.domain.books import Side
from oddsmith.domain.fees import Action
from oddsmith.domain.money import MICRO, ONE, ZERO, added, round_down, split, total
from oddsmith.domain.orders import Accepted, Backing, Ended, Event, Fill, Intent, Signed, Unknown
from oddsmith.domain.positions import Mark, Position, Totals

SPENDING_WINDOW = timedelta(hours=1)
HAND = Backing({"(by hand)": ONE})
_AVERAGING = Decimal("0.00001")  # a chain's average prices are truncated: 0.89 can be given as 0.889999


class OpenOrder(Struct, frozen=True):
    intent: Intent
    reserved: Decimal
    at: datetime
    venue_id: str | None = None
    filled: Decimal = ZERO
    resting: bool = False
    rested: bool = False  # ever
    unknown: str = ""  # why
    breached: bool = False  # it filled beyond its size or its limit
    signed: Signed | None = None

    def is_quoting(self, listed: Container[str]) -> bool:
        """Whether it is a quote that is among the venue's open orders, as it should be, and needs no closer look."""
        return bool(self.intent.posting and self.resting and self.venue_id and self.venue_id in listed)

    def is_beyond(self, fill: Fill) -> bool:
        """A signed buy is a deposit: it bounds the cost, and the count is the venue's choice."""
        buying = self.intent.action is Action.BUY
        worse = fill.price - self.intent.limit if buying else self.intent.limit - fill.price
        if self.signed and buying:
            return (
                worse > _AVERAGING
                or fill.contracts * fill.price + fill.fee > self.reserved + self.intent.reserve * SWAP_TOLERANCE
            )
        return worse > (_AVERAGING if self.signed else 0) or self.filled + fill.contracts > self.intent.contracts


class Basket(Struct, frozen=True):
    """Legs that are being bought one by one."""

    held: dict[str, Decimal]  # NO contracts, by market
    backing: Backing
    most_loss: Decimal
    equity: Decimal  # that it was sized on
    spent: Decimal = ZERO


class Portfolio(Struct, frozen=True, kw_only=True):
    cash: Decimal  # reservations included
    peak: Decimal
    capital: Decimal | None = None  # put in less taken out; None until an account is first valued
    positions: dict[str, Position] = {}
    totals: Totals  # of the positions: change both with `holding`
    orders: dict[str, OpenOrder] = {}
    baskets: dict[str, Basket] = {}
    halted: str = ""  # why buying is stopped
    day: date | None = None
    day_start: Decimal = ZERO  # equity, as are `peak` and `day_low`
    day_low: Decimal = ZERO
    marked_equity: Decimal = ZERO  # at the last mark
    spending: tuple[tuple[datetime, Decimal], ...] = ()
    fills: int = 0
    fees: Decimal = ZERO
    profits: dict[str, Decimal] = {}  # realised, by playbook version
    losing_runs: dict[str, int] = {}  # by playbook
    # What the venue last said, for an account
    shards: dict[int, Decimal] = {}
    venue_value: Decimal | None = None

    @property
    def equity(self) -> Decimal:
        """Positions count at the lower of what the bids would pay and the venue's own mark."""
        value = self.totals.value
        return self.cash + (value if self.venue_value is None else min(value, self.venue_value))

    @property
    def free_cash(self) -> Decimal:
        return self.cash - total([order.reserved for order in self.orders.values()])

    def spent_recently(self, now: datetime) -> Decimal:
        return total([amount for _, amount in self._spending_at(now)])

    def quotes(self, market: str) -> dict[str, OpenOrder]:
        return {key: each for key, each in self.orders.items() if each.intent.posting and each.intent.market == market}

    def netting(self, market: str, side: Side) -> Decimal:
        """How many contracts of `side` could be bought that would only sell what is held of the other."""
        held = self.positions.get(market)
        return held.contracts if held and held.side is not side else ZERO

    def at_risk(self, order: OpenOrder) -> Decimal:
        """The part of its reserve that could become a position."""
        intent, left = order.intent, order.intent.contracts - order.filled
        if not (intent.posting and left > 0 and (netting := self.netting(intent.market, intent.side))):
            return order.reserved
        return round_down(order.reserved * max(ZERO, left - netting) / left, MICRO)

    def holding(self, changes: Mapping[str, Position | None]) -> "Portfolio":
        """With these positions in place of any in their markets. None is no position."""
        positions, totals = dict(self.positions), self.totals
        for market, position in changes.items():
            totals = totals.swapped(positions.get(market), position)
            if position:
                positions[market] = position
            else:
                del positions[market]
        return replace(self, positions=positions, totals=totals if positions else Totals())

    def intend(self, order: str, intent: Intent, at: datetime) -> "Portfolio":
        return self._with_order(order, OpenOrder(intent, intent.reserve, at))

    def after(self, event: Event, at: datetime) -> "Portfolio":
        order = self.orders[event.order]
        match event:
            case Fill():
                return self._filled(order, event, at)
            case Ended():
                return replace(self, orders={key: kept for key, kept in self.orders.items() if key != event.order})
            case Accepted():
                order = replace(order, venue_id=event.venue_id or order.venue_id, resting=event.resting)
                return self._with_order(
                    event.order, replace(order, unknown="", rested=True) if event.resting else order
                )
            case Signed():
                return self._with_order(event.order, replace(order, venue_id=event.venue_id, signed=event))
            case Unknown():
                return self._with_order(event.order, replace(order, unknown=event.detail, resting=False))

    def traded(
        self, market: str, side: Side, contracts: Decimal, price: Decimal, fee: Decimal, backing: Backing, at: datetime
    ) -> "Portfolio":
        """Add to `side` at its `price`. As at the venues, that first sells whatever is held of the other side."""
        portfolio, held = self, self.positions.get(market)
        if held and held.side is not side:
            sold = min(contracts, held.contracts)
            if backing is HAND:
                portfolio = self.holding({market: replace(held, by_hand=max(ZERO, held.by_hand - sold))})
            portfolio = portfolio.release(market, sold, sold * (ONE - price) - fee)
            contracts, fee, held = contracts - sold, ZERO, None
        if not contracts:
            return portfolio
        cost = contracts * price + fee
        bought = Position(
            side=side,
            contracts=contracts,
            costs=split(cost, backing.shares or HAND.shares),
            entry_price=price,
            bought_at=at,
            mark=Mark(price, price),
            marked_at=at,
            stop=backing.stop,
            take_profit=backing.take_profit,
            to_settlement=backing.to_settlement,
            by_hand=contracts if backing is HAND else ZERO,
        )
        portfolio = portfolio.holding({market: held.joined(bought) if held else bought})
        return replace(portfolio, cash=portfolio.cash - cost, venue_value=None)

    def release(self, market: str, contracts: Decimal, proceeds: Decimal) -> "Portfolio":
        """Give up contracts, sold or settled, along with their share of the cost."""
        held = self.positions[market]
        if contracts > held.contracts:
            raise ValueError(f"cannot release {contracts} of the {held.contracts} contracts held in {market}")
        kept = held.cut_to(held.contracts - contracts)
        gains = {key: got - held.costs[key] + kept.costs[key] for key, got in split(proceeds, held.costs).items()}
        profit = held.profit + total(gains.values())
        runs = dict(self.losing_runs)
        for name in () if kept.contracts else sorted(held.playbooks):
            runs[name] = runs.get(name, 0) + 1 if profit < 0 else 0
        changed = self.holding({market: replace(kept, profit=profit) if kept.contracts else None})
        profits = added(self.profits, gains)
        return replace(changed, cash=self.cash + proceeds, venue_value=None, profits=profits, losing_runs=runs)

    def transferred(self, amount: Decimal) -> "Portfolio":
        """A deposit is no profit and a withdrawal no drawdown: the peak and the day's figures scale with equity."""
        # Trades are booked first, and what they cost must not be scaled up with a deposit that came before them.
        before = max(self.equity, self.marked_equity) if amount > 0 else self.equity
        after = before + amount

        def scaled(figure: Decimal) -> Decimal:
            return (figure * after / before).quantize(MICRO) if before > 0 and after > 0 else after

        capital = None if self.capital is None else self.capital + amount
        moved = replace(self, cash=self.cash + amount, capital=capital, peak=scaled(self.peak), marked_equity=after)
        return replace(moved, day_start=scaled(self.day_start), day_low=scaled(self.day_low))

    def adopted(self, holdings: Mapping[str, Holding | None], at: datetime) -> "Portfolio":
        """Take the venue's word for these markets, as if they had been traded by hand at their cost or their mark."""
        portfolio = self
        for market, holding in holdings.items():
            held = portfolio.positions.get(market)
            kept = min(held.contracts, holding.contracts) if held and holding and held.side is holding.side else ZERO
            if held and held.contracts > kept:
                price = ONE - held.mark.price
                portfolio = portfolio.traded(market, held.side.other, held.contracts - kept, price, ZERO, HAND, at)
            if holding and holding.contracts > kept:
                price = round_down(min(ONE, holding.cost / holding.contracts), MICRO)
                portfolio = portfolio.traded(market, holding.side, holding.contracts - kept, price, ZERO, HAND, at)
        return portfolio

    def marked(self, marks: Mapping[str, Mark | None], at: datetime) -> "Portfolio":
        """Take new marks (None confirms the old one), then update the peak and the day's low."""
        positions, value = dict(self.positions), self.totals.value
        for market, new in marks.items():
            held = positions[market]
            mark = new or held.mark
            positions[market] = replace(held, mark=mark, marked_at=held.marked_at if mark.stale else at)
            if new:
                value += positions[market].value - held.value
        marked = replace(self, positions=positions, totals=replace(self.totals, value=value))
        marked = marked if self.shards else marked.no_later_than(at)  # an account waits until its venue is read
        marked = replace(marked, marked_equity=(equity := marked.equity))
        if self.capital is None and self.shards:
            return replace(marked, capital=equity, peak=equity, day_start=equity, day_low=equity)
        return replace(marked, peak=max(self.peak, equity), day_low=min(self.day_low, equity))

    def on(self, day: date) -> "Portfolio":
        """Start a new day's loss count, if it is a new day."""
        if self.day is not None and day <= self.day:
            return self
        equity = self.equity
        return replace(self, day=day, day_start=equity, day_low=equity)

    def overlaid(self, shadow: "Portfolio") -> "Portfolio":
        """The account as it would be had its shadow's trades been real."""
        changes, cash = dict[str, Position | None](), self.cash + shadow.cash
        for market, extra in shadow.positions.items():
            held = self.positions.get(market)
            if held is None or held.side is extra.side:
                changes[market] = held.joined(extra) if held else extra
                continue
            smaller, larger = sorted((held, extra), key=lambda position: position.contracts)
            cash, left = cash + smaller.contracts, larger.contracts - smaller.contracts
            changes[market] = larger.cut_to(left) if left else None
        value = None if shadow.positions else self.venue_value
        orders, spending = self.orders | shadow.orders, self.spending + shadow.spending
        return replace(self.holding(changes), cash=cash, orders=orders, spending=spending, venue_value=value)

    def _filled(self, order: OpenOrder, fill: Fill, at: datetime) -> "Portfolio":
        intent, buying = order.intent, order.intent.action is Action.BUY
        price, filled = fill.price if buying else ONE - fill.price, order.filled + fill.contracts
        paid = fill.contracts * fill.price * (1 if buying else -1) + fill.fee
        reserved = max(ZERO, order.reserved - paid) if buying else ZERO
        order = replace(order, reserved=reserved, filled=filled, breached=order.breached or order.is_beyond(fill))
        portfolio = self._with_order(fill.order, order)
        portfolio = portfolio.traded(
            intent.market, intent.exposure, fill.contracts, price, fill.fee, intent.backing, at
        )
        baskets = self.baskets
        if intent.basket and (basket := baskets.get(intent.basket)):
            held = added(basket.held, {intent.market: fill.contracts if buying else -fill.contracts})
            baskets = baskets | {intent.basket: replace(basket, held=held, spent=basket.spent + paid)}
        # A sale's fee counts as spending; its proceeds give nothing back to the hour.
        sold = min(fill.contracts, self.netting(intent.market, intent.side)) if buying else fill.contracts
        spent = (fill.contracts - sold) * fill.price + fill.fee
        spending = (*self._spending_at(at), (at, spent))
        return replace(portfolio, baskets=baskets, fills=self.fills + 1, fees=self.fees + fill.fee, spending=spending)

    def _with_order(self, key: str, order: OpenOrder) -> "Portfolio":
        return replace(self, orders=self.orders | {key: order})

    def _spending_at(self, now: datetime) -> list[tuple[datetime, Decimal]]:
        since = now - SPENDING_WINDOW
        return [each for each in self.spending if each[0] > since]

    def no_later_than(self, now: datetime) -> "Portfolio":
        """What a clock that ran fast dated ahead happened by now at the latest, and must not bind until that date."""
        spending = self.spending
        if spending and max(spending)[0] > now:
            spending = tuple((min(when, now), amount) for when, amount in spending)
        return replace(self, spending=spending, day=self.day and min(self.day, now.date()))
