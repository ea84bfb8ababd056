"""What must be true at the end of a history, judged from the venue's own books."""

from collections import Counter, defaultdict
from datetime import timedelta
from decimal import Decimal

from oddsmith.clock import Clock
from oddsmith.ledger.entries import Adopted, Intended
from oddsmith.ledger.schema import entries
from oddsmith.ledger.store import Ledger, decode_entry
from oddsmith.ledger.verify import verify
from oddsmith.ledger.views import FUNDS
from tests.simulation.wallet_checker import wallet_problems

_GAINS = Decimal("1.03")  # equity, of which the limits are shares, may rise this much over what was paid in


def problems(history, *, verifying):
    state = history.rig.exchange.state
    with Ledger(history.database, Clock()).read() as reading:
        record = reading.get(FUNDS, "account")
        rows = reading.connection.execute(
            entries.select().where(entries.c.kind.in_(("Intended", "Adopted", "Reported")))
        )
        facts = list(map(decode_entry, rows))
    if verifying:
        verify(history.database)
    intents = {each.fact.order: each.fact.intent for each in facts if isinstance(each.fact, Intended)}
    adoptions = [each.at for each in facts if isinstance(each.fact, Adopted)]
    limits = history.settings.funds["account"].limits
    if history.rig.venue == "jupiter":
        yield from wallet_problems(history.rig, record.portfolio, [each.fact for each in facts], limits)
    else:
        yield from _duplicates(state, intents)
        yield from _breaches(state, intents, limits)
        yield from _differences(history.rig.exchange, record.portfolio)
        yield from _uneven(state, history.rig.legs, limits)
        yield from history.problems(intents)
    if record.portfolio.orders or history.last.stops:
        yield f"needs hand repair: {history.last.stops}"
    if len(adoptions) != 1:
        yield "ledger differs: it had to take the venue's word for something that it could not explain"


def _uneven(state, legs, limits):
    held = {leg: each.contracts for leg, each in state.holdings().items() if leg in legs}
    sizes = [abs(contracts) for contracts in held.values() if contracts]
    worst = sum(sizes) - max(sizes, default=0) + sum(fill.cash for fill in state.fills if fill.market in legs)
    if sizes and (len(set(sizes)) > 1 or len(sizes) < len(legs)):
        yield f"basket left uneven: {held}"
    elif worst < -limits.basket_loss * len(legs) * limits.market * state.opening_cash:
        yield f"limit breached: the basket loses {worst}"


def _duplicates(state, intents):
    for key, count in Counter(request.client_id for request in state.requests).items():
        if count > 1 or key not in intents:
            yield f"duplicate order: {key} reached the venue {count} times, and was recorded {int(key in intents)}"


def _breaches(state, intents, limits):
    paid_in = state.opening_cash + sum(max(0, each.cash) for each in state.transfers)
    orders, held, cost, spending = {each.id: each for each in state.orders}, Counter(), defaultdict(Decimal), []
    for fill in state.fills:
        order = orders[fill.order]
        if order.by_hand or (intent := intents.get(order.terms.client_id)) is None:
            continue
        price = fill.price if intent.side == "yes" else 1 - fill.price
        before, sign = held[fill.market], 1 if fill.side == "bid" else -1
        sold = min(fill.contracts, max(0, -sign * before))
        if sold:
            cost[fill.market] *= 1 - sold / abs(before)
        held[fill.market] += sign * fill.contracts
        if intent.action == "sell":
            if sold < fill.contracts or price < intent.limit:
                yield f"limit breached: sold {fill.contracts} of {abs(before)} at {price}, limit {intent.limit}"
                return
            continue
        paid = (fill.contracts - sold) * price + fill.fee  # a quote first sells what is held of the other side
        cost[fill.market] += paid
        spending.append((fill.at, paid))
        hour = sum(amount for at, amount in spending if fill.at - at < timedelta(hours=1))
        if price > intent.limit or order.terms.price != (intent.limit if intent.side == "yes" else 1 - intent.limit):
            yield f"limit breached: sent {order.terms.price} and paid {price}, limit {intent.limit}"
        if cost[fill.market] > limits.market * paid_in * _GAINS or hour > limits.hourly * paid_in * _GAINS:
            yield f"limit breached: {cost[fill.market]} in {fill.market}, and {hour} in an hour"


def _differences(exchange, portfolio):
    state, positions = exchange.state, portfolio.positions
    by_hand = {order.id for order in state.orders if order.by_hand}
    ours = [fill for fill in state.fills if fill.order not in by_hand]
    touched_by_hand = {fill.market for fill in state.fills if fill.order in by_hand}
    pairs = {
        "cash": (portfolio.cash, exchange.cash()),
        "positions": (
            {key: each.contracts * (1 if each.side == "yes" else -1) for key, each in positions.items()},
            exchange.positions(),
        ),
        "positions by hand": (
            {key: each.by_hand for key, each in positions.items() if each.by_hand},
            {key: abs(contracts) for key, contracts in exchange.positions().items() if key in touched_by_hand},
        ),
        "fees": (portfolio.fees, sum(fill.fee for fill in ours)),
        "open orders": (len(portfolio.orders), len(state.resting())),
    }
    for name, (ledger, venue) in pairs.items():
        if ledger != venue:
            yield f"ledger differs: its {name} are {ledger}, and the venue's {venue}"
    # What was bought by hand before the first reading is counted at the bids, a little under its cost.
    paid_in = state.opening_cash + sum(each.cash for each in state.transfers)
    if abs(portfolio.capital - paid_in) > (2 if by_hand else 0):
        yield f"ledger differs: {paid_in} was paid in, and it counts {portfolio.capital}"
