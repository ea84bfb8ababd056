"""How much of a paper quote other people's trades would have filled.

It is worked out afresh from all the trades in the quote's life, and only the excess over what is booked is a new
fill. So no trade counts twice, however often it is read and wherever a process was killed.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta
from decimal import Decimal

from oddsmith.domain.books import Level, Print
from oddsmith.domain.fees import Action
from oddsmith.domain.money import CENT, ZERO, round_down
from oddsmith.domain.orders import Fill
from oddsmith.domain.portfolio import OpenOrder

_LATENCY = timedelta(seconds=3)  # a real order takes time to arrive, and a chain stamps a trade after its match


def paper_fill(key: str, order: OpenOrder, prints: Iterable[Print], now: datetime) -> Fill | None:
    intent, posting = order.intent, order.intent.posting
    if not (posting and intent.rests_until):
        return None
    start, end = order.at + _LATENCY, min(now, intent.rests_until)
    seen = {each.id: each for each in prints if start <= each.at <= end}
    traded = round_down(_reaching(order, posting.ahead, seen.values()), CENT)
    if (more := min(traded, intent.contracts) - order.filled) <= 0:
        return None
    [fee] = posting.fees.charged(Action.BUY, [Level(intent.limit, more)], maker=True)
    return Fill(key, more, intent.limit, fee)


def _reaching(order: OpenOrder, ahead: Decimal, prints: Iterable[Print]) -> Decimal:
    """Only trades shorten the queue. Bids that vanish may all have stood behind ours."""
    side, limit, reached = order.intent.side, order.intent.limit, ZERO
    for each in prints:
        price = side.of(each.yes_price)
        if price < limit:
            reached, ahead = reached + each.contracts, ZERO
        elif price == limit and each.taker is not side:
            reached, ahead = reached + max(ZERO, each.contracts - ahead), max(ZERO, ahead - each.contracts)
    return reached
