"""What must be true at the end of a history on Jupiter, judged from the chain's and the keeper's own books."""

import base64
from collections import Counter
from decimal import Decimal

from oddsmith.domain.orders import Signed
from oddsmith.ledger.entries import Intended, Reported


def wallet_problems(rig, portfolio, facts, limits):
    intents = {each.order: each.intent for each in facts if isinstance(each, Intended)}
    signed = [each.event for each in facts if isinstance(each, Reported) and isinstance(each.event, Signed)]
    yield from _duplicates(rig, signed)
    yield from _breaches(rig, portfolio, {each.venue_id: intents[each.order] for each in signed}, limits)
    yield from _differences(rig.exchange, portfolio)


def _duplicates(rig, signed):
    if any(count > 1 for count in Counter(each.order for each in signed).values()):
        yield "duplicate order: one was signed twice"
    for sent in {each["params"][0] for each in rig.sent} - {each.transaction for each in signed}:
        if base64.b64decode(sent)[0] > 1:  # a claim has one signature
            yield "duplicate order: a transaction was sent that the ledger does not hold"


def _breaches(rig, portfolio, intents, limits):
    beyond = []
    for order in (each for each in rig.orders if each.id in intents):
        intent = intents[order.id]
        asked = (intent.market, intent.side == "yes", intent.action == "buy")
        if (order.market, order.is_yes, order.is_buy) != asked or order.deposit > intent.reserve:
            yield f"limit breached: {order} is not {intent}"
        if order.is_buy and not (5 <= intent.reserve <= limits.order_dollars and order.price <= intent.limit):
            yield f"limit breached: {order} against an order limit of {limits.order_dollars}"
        if order.is_buy and beyond:
            yield "limit breached: it bought again after a fill beyond its limit"
        fills = [row for row in rig.exchange.state.history if (row.kind, row.order) == ("order_filled", order.id)]
        beyond += [row for row in fills if (row.price - intent.limit) * (1 if order.is_buy else -1) > 0]
    if bool(beyond) != bool(portfolio.halted):
        yield f"limit breached: {len(beyond)} fills were beyond their limits, and the halt is {portfolio.halted!r}"


def _differences(exchange, portfolio):
    state, held, positions = exchange.state, exchange.held(), portfolio.positions
    by_hand = {order.id for order in state.orders if order.by_hand}
    theirs = {order.market for order in state.orders if order.by_hand}
    both = {market for market, is_yes in held if (market, not is_yes) in held}
    paired = sum(min(held[market, side].contracts for side in (True, False)) for market in both)
    pairs = {
        "cash": (portfolio.cash, exchange.cash() + paired),
        "positions": (
            {key: each.contracts * (1 if each.side == "yes" else -1) for key, each in positions.items()},
            exchange.positions(),
        ),
        "positions by hand": (
            {key: each.by_hand for key, each in positions.items() if each.by_hand},
            {key: abs(contracts) for key, contracts in exchange.positions().items() if key in theirs},
        ),
        "fees": (portfolio.fees, sum(row.fee for row in state.history if row.order not in by_hand)),
        "unclaimed payouts": ([], [key for key in held if exchange.payout(*key, exchange.clock.now())]),
    }
    for name, (ledger, venue) in pairs.items():
        if ledger != venue:
            yield f"ledger differs: its {name} are {ledger}, and the venue's {venue}"
    # What was bought by hand before the first reading is counted at the bids, and a swap gains a few cents.
    if abs(portfolio.capital - state.paid_in) > (2 if by_hand else Decimal("0.1")):
        yield f"ledger differs: {state.paid_in} was paid in, and it counts {portfolio.capital}"
