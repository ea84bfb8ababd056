"""How orders meet the world's book, and what the passing of time does to them and to positions."""

from datetime import datetime, timedelta
from decimal import Decimal
from hashlib import blake2b
from uuid import UUID

from oddsmith.domain.books import Level, Print
from oddsmith.domain.money import CENT, ONE, ZERO, round_down, total
from oddsmith.sandbox.account import (
    AccountState,
    Depth,
    Fill,
    Order,
    OrderTerms,
    Settlement,
    Status,
    closing,
    side_price,
)
from oddsmith.sandbox.events import Contract
from oddsmith.sandbox.prints import prints
from oddsmith.sandbox.tariffs import TARIFFS
from oddsmith.sandbox.world import END_OF_TIME, World

_INSTANT = timedelta(microseconds=1)


def depth_at(world: World, contract: Contract, venue: str, kept: Depth | None, at: datetime) -> Depth:
    """The kept book while it stands, and otherwise a copy of the world's."""
    step = contract.event.step(at)
    if kept and kept.step in (None, step) and at < contract.event.closes_at:
        return kept
    yes, no = world.book(contract, venue, at)
    return Depth(list(yes), list(no), step)


class Matcher:
    def __init__(self, world: World, venue: str, state: AccountState) -> None:
        self._world, self._venue, self.state = world, venue, state
        self.tariff = TARIFFS[venue]()

    def new_id(self, kind: str, number: int) -> str:
        """The same in every run, and in no telling order."""
        digest = blake2b(f"{self._world.seed} {self._venue} {kind} {number}".encode(), digest_size=16).digest()
        return str(UUID(bytes=digest, version=4)) if self._venue == "kalshi" else digest.hex()[:13].upper()

    def contract(self, market: str) -> Contract:
        contract = self._world.contract(market, END_OF_TIME)
        if contract is None:
            raise LookupError(f"{market} is not a simulated market")
        return contract

    def shard(self, market: str) -> int:
        return self.tariff.shard(self.contract(market).event.topic)

    def depth(self, contract: Contract, at: datetime) -> Depth:
        return depth_at(self._world, contract, self._venue, self.state.books.get(contract.market(self._venue)), at)

    def offers(self, terms: OrderTerms, at: datetime, limit: Decimal | None = None) -> list[Level]:
        """The other traders' bids that the order crosses, in their own outcome's prices."""
        least = ONE - side_price(terms.side, limit or terms.price)
        levels = self.depth(self.contract(terms.market), at).against(terms.side)
        return [level for level in levels if level.price >= least]

    def own_offers(self, terms: OrderTerms) -> list[Order]:
        """The account's resting orders that the order crosses, best first."""
        crossed = [
            order
            for order in self.state.resting()
            if (order.terms.market, order.terms.subaccount) == (terms.market, terms.subaccount)
            and order.terms.side != terms.side
            and side_price(terms.side, order.terms.price) <= side_price(terms.side, terms.price)
        ]
        return sorted(crossed, key=lambda order: side_price(terms.side, order.terms.price))

    def gross(self, terms: OrderTerms, contracts: Decimal, price: Decimal) -> Decimal:
        """The cash change before fees. Each contract that nets makes a pair, which is worth a dollar at once."""
        position = self.state.positions(terms.subaccount).get(terms.market, ZERO)
        return closing(position, terms.side, contracts) - contracts * side_price(terms.side, price)

    def taker_fee(self, terms: OrderTerms, contracts: Decimal) -> Decimal:
        exact = self.tariff.exact_fee(self.contract(terms.market).event.topic, contracts, terms.price)
        return self.tariff.fee(exact, -contracts * side_price(terms.side, terms.price), [])

    def thin(self, order: Order, share: Decimal) -> None:
        """Let others get there first, leaving this share of what the order would have taken."""
        offers = self.offers(order.terms, order.placed_at)
        left = round_down(share * min(order.contracts, total(level.contracts for level in offers)), CENT)
        kept = []
        for level in offers:
            if contracts := min(left, level.contracts):
                kept.append(Level(level.price, contracts))
                left -= contracts
        self._levels(order.terms, order.placed_at)[: len(offers)] = kept

    def take(self, order: Order) -> None:
        terms, at = order.terms, order.placed_at
        for own in self.own_offers(terms):
            self._cross(order, at, taker=True, limit=own.terms.price)
            if order.remaining:
                self.end(own if terms.cancels_maker else order, "cancelled", at)
        self._cross(order, at, taker=True)
        if order.status == "resting" and terms.time_in_force != "gtc":
            self.end(order, "cancelled", at)

    def make(self, market: str, at: datetime) -> None:
        """Fill the resting orders that the book has crossed, best price first."""
        orders = [order for order in self.state.resting() if order.terms.market == market]
        for order in sorted(orders, key=lambda each: -side_price(each.terms.side, each.terms.price)):
            self._cross(order, at, taker=False)

    def fill(self, order: Order, contracts: Decimal, price: Decimal, at: datetime, *, taker: bool) -> None:
        terms, topic = order.terms, self.contract(order.terms.market).event.topic
        gross, shard = self.gross(terms, contracts, price), self.tariff.shard(topic)
        exact = self.tariff.exact_fee(topic, contracts, price) if taker else ZERO
        fee = self.tariff.fee(exact, gross, self.state.fills_of(order))
        if self.state.cash(shard, terms.subaccount) + gross - fee < 0:
            self.end(order, "cancelled", at)  # its cash was never locked, and has gone elsewhere
            return
        self.state.fills.append(
            Fill(
                id=self.new_id("fill", len(self.state.fills)),
                order=order.id,
                market=terms.market,
                side=terms.side,
                price=price,
                contracts=contracts,
                taker=taker,
                fee=fee,
                exact_fee=exact,
                cash=gross - fee,
                at=at,
                shard=shard,
                subaccount=terms.subaccount,
            )
        )
        order.filled += contracts
        if not order.remaining:
            self.end(order, "filled", at)

    def end(self, order: Order, status: Status, at: datetime) -> None:
        order.status, order.ended_at = status, at

    def next_moment(self) -> datetime | None:
        """When time alone may next change the account."""
        moments = [contract.event.final_at for contract, _, _ in self._held()]
        for order in self.state.resting():
            event = self.contract(order.terms.market).event
            moments.append(event.step_at(event.step(max(self.state.checked_at, order.placed_at)) + 1))
            moments.append(order.terms.expires_at or event.closes_at)
            moments += [each.at for each in self._passing(order, self.state.checked_at + _INSTANT, moments[-2])[:1]]
        return min(moments, default=None)

    def reach(self, at: datetime) -> None:
        self.state.checked_at = at
        for order in self.state.resting():
            if order.terms.expires_at and order.terms.expires_at <= at:
                self.end(order, "expired", at)
            elif self.contract(order.terms.market).event.closes_at <= at:
                self.end(order, "cancelled", at)
        for order in self.state.resting():
            for each in self._passing(order, at, at):
                if order.remaining:
                    self.fill(order, min(order.remaining, each.contracts), order.terms.price, at, taker=False)
        for market in dict.fromkeys(order.terms.market for order in self.state.resting()):
            self.make(market, at)
        for contract, subaccount, contracts in self._held():
            if (payout := contract.payout(at)) is not None:
                market = contract.market(self._venue)
                cash = self.tariff.paid(abs(contracts) * (payout if contracts > 0 else ONE - payout))
                settlement = Settlement(market, contracts, payout, cash, at, self.shard(market), subaccount)
                self.state.settlements.append(settlement)

    def _passing(self, order: Order, start: datetime, end: datetime) -> list[Print]:
        """The world's trades that a post-only order would have been ahead of. A scripted book has none."""
        terms, kept = order.terms, self.state.books.get(order.terms.market)
        if not terms.post_only or (kept and kept.step is None):
            return []
        start, end = max(start, order.placed_at + _INSTANT), min(end, terms.expires_at or end)
        found = prints(self._world, self.contract(terms.market), self._venue, start, end)
        return [each for each in found if side_price(terms.side, each.yes_price) < side_price(terms.side, terms.price)]

    def _held(self) -> list[tuple[Contract, int, Decimal]]:
        return [
            (self.contract(market), subaccount, contracts)
            for subaccount in sorted({fill.subaccount for fill in self.state.fills})
            for market, contracts in self.state.positions(subaccount).items()
        ]

    def _levels(self, terms: OrderTerms, at: datetime) -> list[Level]:
        """The side of the book that the order takes from, kept so that changes to it last."""
        depth = self.state.books[terms.market] = self.depth(self.contract(terms.market), at)
        return depth.against(terms.side)

    def _cross(self, order: Order, at: datetime, *, taker: bool, limit: Decimal | None = None) -> None:
        terms = order.terms
        for level in self.offers(terms, at, limit):
            if not order.remaining:
                return
            before, price = order.filled, side_price(terms.side, ONE - level.price) if taker else terms.price
            self.fill(order, min(order.remaining, level.contracts), price, at, taker=taker)
            left = level.contracts - (order.filled - before)
            self._levels(terms, at)[:1] = [Level(level.price, left)] if left else []
