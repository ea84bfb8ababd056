"""Reading a venue's statement against the ledger. Pure.

Every live order's outcome is found this way, whether its reply came, was lost, or its sender was killed. There is
no separate path for recovery that could disagree with the usual one.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal

from oddsmith.brokers.strays import CLOCK_SKEW, MOST_FEE, attribute, net
from oddsmith.domain.accounts import Holding, Payout, Statement, VenueFill, VenueOrder
from oddsmith.domain.money import CENT, ZERO, plain, total
from oddsmith.domain.orders import Accepted, Ended, Event, Fill, Unknown
from oddsmith.domain.portfolio import OpenOrder, Portfolio
from oddsmith.errors import InputError


@dataclass(frozen=True)
class Gap:
    """What the venue has and the ledger does not."""

    cash: Decimal
    holdings: dict[str, Holding | None]  # the venue's, wherever they differ

    def __bool__(self) -> bool:
        return bool(self.cash or self.holdings)


def identify(portfolio: Portfolio, statement: Statement) -> dict[str, VenueOrder]:
    """The venue's record of each open order of ours that has one."""
    found, claimed = {}, {order.venue_id for order in portfolio.orders.values()}
    for key, order in portfolio.orders.items():
        if order.venue_id:
            matches = [each for each in statement.orders if each.id == order.venue_id]
        else:
            matches = [each for each in statement.orders if each.id not in claimed and _could_be(each, key, order)]
        if len(matches) == 1:
            found[key] = matches[0]
    return found


def foreign_orders(portfolio: Portfolio, statement: Statement) -> list[VenueOrder]:
    ours = {order.venue_id for order in portfolio.orders.values()}
    return [each for each in statement.orders if each.open and each.id not in ours]


def new_records(
    portfolio: Portfolio, statement: Statement, now: datetime, lag: timedelta
) -> Iterator[Event | VenueFill | Payout]:
    """What to book, in order: our orders' ids and fills, other people's fills in this account, and payouts.

    The statement must hold only records that the ledger has not seen.
    """
    ids = {order.venue_id: key for key, order in portfolio.orders.items() if order.venue_id}
    identified = identify(portfolio, statement)
    for key, found in identified.items():
        if found.id not in ids and _same_terms(found, portfolio.orders[key]):
            ids[found.id] = key
            yield Accepted(key, found.id)
    lost = [order for key, order in portfolio.orders.items() if key not in ids.values()]
    listed = {each.id for each in statement.orders if not any(_says_too_little(each, order) for order in lost)}
    strays = defaultdict(list)
    records = list[tuple[datetime, Event | VenueFill]]()
    nameless = {order.intent.market for order in lost}
    if statement.absent is not None:  # an order there is named before it is sent
        nameless = set()
    for fill in statement.fills:
        intent = portfolio.orders[ids[fill.order]].intent if fill.order in ids else None
        if fill.order and intent and (fill.market, fill.exposure) == (intent.market, intent.exposure):
            records.append((fill.at, _ours(ids[fill.order], portfolio, fill)))
        elif fill.order is None or (fill.market in nameless and fill.order not in listed):
            strays[fill.market].append(fill)
        else:
            records.append((fill.at, fill))
    for fills in strays.values():
        for owner, fill in attribute(fills, portfolio, statement, identified, now, lag):
            records.append((fill.at, _ours(owner, portfolio, fill) if owner else fill))
    yield from (record for _, record in sorted(records, key=lambda pair: pair[0]))
    yield from statement.payouts


def gap(portfolio: Portfolio, statement: Statement) -> Gap:
    markets = dict.fromkeys([*statement.holdings, *portfolio.positions])
    differing = [key for key in markets if net(statement.holdings.get(key)) != net(portfolio.positions.get(key))]
    # A venue may or may not set cash aside for resting orders.
    lockable = total(
        each.remaining * (each.exposure.of(each.yes_limit) + MOST_FEE) + CENT for each in statement.orders if each.open
    )
    cash = statement.cash - portfolio.cash
    return Gap(ZERO if -lockable <= cash <= 0 else cash, {key: statement.holdings.get(key) for key in differing})


def outcomes(
    portfolio: Portfolio, statement: Statement, missed: Mapping[str, datetime], now: datetime, lag: timedelta
) -> Iterator[Event]:
    """What can now be said of each open order, once the statement's records are booked.

    `missed` says since when each reading has had no record of an order.
    """
    found, differing = identify(portfolio, statement), gap(portfolio, statement).holdings
    for key, order in portfolio.orders.items():
        # Until then, silence proves nothing.
        overdue = now - (order.intent.rests_until or order.at) >= lag
        if statement.absent is not None:
            events = _from_the_chain(key, order, found.get(key), statement.absent.get(key), overdue)
        elif order.breached:
            events = [Unknown(key, "it filled beyond its size or its limit price")]
        elif key in found:
            events = _from_its_record(key, order, found[key], differing, statement, overdue)
        else:
            waited = _silent_for(order, missed.get(key, now), statement, now) >= lag
            events = _from_the_account(key, order, differing, foreign_orders(portfolio, statement), statement, waited)
        yield from (each for each in events if not (isinstance(each, Unknown) and each.detail == order.unknown))


def attested(key: str, order: OpenOrder, filled: Decimal, price: Decimal | None, fee: Decimal | None) -> list[Event]:
    """An order's end, by the operator's word. The price and fee are those of the part not yet booked."""
    more, ended = filled - order.filled, Ended(key, f"the operator says that {plain(filled)} filled")
    most = max(order.filled, order.intent.contracts)
    if order.signed and price:  # a deposit buys more at a lower price
        most = max(most, order.filled + order.reserved / price)
    if not order.filled <= filled <= most:
        raise InputError(f"--filled must be from the {plain(order.filled)} already booked to {plain(most)}")
    if not more:
        return [ended]
    if price is None or fee is None:
        raise InputError(
            f"give --price and --fee for the {plain(more)} {order.intent.side.upper()} that are not yet booked"
        )
    return [Fill(key, more, price, fee), ended]


def _from_the_chain(
    key: str, order: OpenOrder, found: VenueOrder | None, absence: str | None, overdue: bool
) -> list[Event]:
    """A fill beyond the limit is no doubt here, only bad news: the order ends, and its fund is halted."""
    if absence:
        return [Ended(key, absence)]
    if found is None or found.open:
        why = "the keeper has yet to fill or fail it" if found else "it has neither expired nor reached the history"
        return [Unknown(key, why)] if overdue else []
    if (found.market, found.exposure) != (order.intent.market, order.intent.exposure):
        return [Unknown(key, "the venue's record of it has other terms")]
    left = max(ZERO, found.contracts - order.filled)
    return [Ended.leaving(key, left, found.contracts)]


def _from_its_record(
    key: str, order: OpenOrder, found: VenueOrder, differing: Mapping[str, object], statement: Statement, overdue: bool
) -> list[Event]:
    intent, missing = order.intent, found.filled - order.filled
    if not _same_terms(found, order) or found.filled > intent.contracts:
        return [Unknown(key, "the venue's record of it has other terms")]
    if found.open:
        if intent.rests_until is None or overdue:
            return [Unknown(key, "it is still open, and should have ended")] if overdue else []
        if found.expires_at is None or found.expires_at - intent.rests_until >= timedelta(seconds=1):
            return [Unknown(key, "it rests without the expiry that was asked for")]
        whole = found.filled + found.remaining == intent.contracts
        return [Accepted(key, found.id, resting=True)] if whole and not order.resting else []
    if missing <= 0:
        return [_ended(key, order, order.filled)]
    unlisted = overdue and intent.market in differing and not order.filled
    if unlisted and found.average_yes_price is not None and found.fees is not None:
        # Its fills never appeared, and its own totals stand in for them.
        return [Fill(key, missing, intent.side.of(found.average_yes_price), found.fees), _ended(key, order, missing)]
    if overdue:
        return [
            Unknown(key, f"the venue says that {plain(found.filled)} filled, and its fills show {plain(order.filled)}")
        ]
    return [Accepted(key, found.id)] if order.resting else []  # it has left the book, and its fills are on their way


def _from_the_account(
    key: str,
    order: OpenOrder,
    differing: Mapping[str, object],
    foreign: list[VenueOrder],
    statement: Statement,
    waited: bool,
) -> list[Event]:
    """With no record of the order itself, the position has to show what it did."""
    intent = order.intent
    if intent.market in differing or any(each.market == intent.market for each in foreign):
        return [Unknown(key, "the position or the open orders in its market do not add up")] if waited else []
    if order.filled == intent.contracts or (order.filled and not intent.rests_until):
        return [_ended(key, order, order.filled)]
    if order.resting:
        return [Unknown(key, "it has left the book, and the venue has no record of how")]
    if not waited:
        return []
    if order.filled:
        return [_ended(key, order, order.filled)]
    return [Ended(key, "the venue has no trace of it, and the position is unchanged", statement.current_to is None)]


def _silent_for(order: OpenOrder, missed_since: datetime, statement: Statement, now: datetime) -> timedelta:
    """A resting order may have left the book, by fills that are not listed yet, just before it was first missed."""
    if statement.current_to:
        return min(now, statement.current_to) - order.at
    return now - min(missed_since, order.intent.rests_until or order.at)


def _ended(key: str, order: OpenOrder, filled: Decimal) -> Ended:
    left = order.intent.contracts - filled
    return Ended.leaving(key, left, order.intent.contracts)


def _could_be(found: VenueOrder, key: str, order: OpenOrder) -> bool:
    if found.client_id is not None:
        return found.client_id == key
    new = found.created_at is not None and found.created_at >= order.at - CLOCK_SKEW
    # Among resting orders, only the expiry tells ours from one that a person placed.
    timed = found.expires_at == order.intent.rests_until
    return new and timed and _same_terms(found, order)


def _says_too_little(found: VenueOrder, order: OpenOrder) -> bool:
    """Whether a record has the order's terms, but lacks a time that would show whose it is."""
    undated = found.created_at is None or (found.expires_at is None and order.intent.rests_until is not None)
    return found.client_id is None and undated and _same_terms(found, order)


def _same_terms(found: VenueOrder, order: OpenOrder) -> bool:
    intent = order.intent
    return (found.market, found.exposure, found.yes_limit) == (intent.market, intent.exposure, intent.yes_limit) and (
        # A venue may cut a reduce-only sale down to the position.
        found.contracts == intent.contracts
        or (found.contracts < intent.contracts and intent.exposure is not intent.side)
    )


def _ours(key: str, portfolio: Portfolio, fill: VenueFill) -> Fill:
    assert fill.fee is not None  # a fill that names its order has a fee, and so has a proven one
    return Fill(key, fill.contracts, portfolio.orders[key].intent.side.of(fill.yes_price), fill.fee, fill.id)
