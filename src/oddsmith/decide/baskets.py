"""NO baskets. At most one market of an exclusive event pays YES, so one NO in each of n markets pays n - 1 or more."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from oddsmith.decide import prices
from oddsmith.decide.caps import Caps
from oddsmith.decide.checks import other_side_held, terms_to_buy
from oddsmith.decide.situation import Prospect, Situation
from oddsmith.domain.books import Level, Side, depth, walk
from oddsmith.domain.fees import Action
from oddsmith.domain.markets import Terms
from oddsmith.domain.money import ONE, plain, total
from oddsmith.domain.orders import Backing, Intent, Purpose
from oddsmith.domain.refusals import Reason, Refusal


@dataclass(frozen=True)
class _Leg:
    market: str
    asks: list[Level]
    terms: Terms
    years: Decimal

    def intent(self, contracts: int, backing: Backing) -> Intent:
        count = Decimal(contracts)
        limit, reserve = walk(self.asks, count)[-1].price, prices.budget_for(self.asks, count, self.terms)
        return Intent(self.market, Side.NO, Action.BUY, count, limit, Purpose.BASKET, reserve, backing)


def basket(event: Sequence[Prospect], version: str, situation: Situation) -> list[Intent] | Refusal:
    """Equal quantities of NO across one event, as many as pay in the worst case and fit every cap."""
    first = event[0].market.id
    outcomes = [_leg(prospect, situation) for prospect in event]
    legs = [outcome for outcome in outcomes if isinstance(outcome, _Leg)]
    if len(legs) < 2:
        refusals = (outcome for outcome in outcomes if isinstance(outcome, Refusal))
        return next(refusals, Refusal(first, Reason.NO_EDGE, "a basket needs two legs"))
    backing = Backing({version: ONE}, to_settlement=True)
    hurdle = 1 + situation.limits.annual_return * max(leg.years for leg in legs)
    equity = situation.portfolio.equity

    def objection(contracts: int) -> Refusal | None:
        intents = [leg.intent(contracts, backing) for leg in legs]
        # Priced at each leg's limit, so that even the last set of contracts pays.
        cost, payout = total(intent.reserve for intent in intents), contracts * (len(legs) - 1)
        if payout <= cost * hurdle:
            detail = f"{len(legs)} legs of NO cost {plain(cost / contracts)} with fees and pay at least {len(legs) - 1}"
            return Refusal(first, Reason.SLOW_RETURN if payout > cost else Reason.NO_EDGE, detail)
        caps = Caps(situation, equity)
        refusals = (caps.spend(each.market, caps.draw(each.market, backing.shares), each.reserve) for each in intents)
        return next(filter(None, refusals), None)

    fewest = int(max(prices.fewest_contracts(leg.asks[0].price, leg.terms) for leg in legs))
    most = int(min(depth(leg.asks) for leg in legs))
    if most < fewest:
        return Refusal(first, Reason.NO_DEPTH, f"its thinnest leg offers {most}; the smallest order is {fewest}")
    if refusal := objection(fewest):
        return refusal
    contracts = bisect_left(range(most + 1), True, lo=fewest + 1, key=lambda count: objection(count) is not None) - 1
    # Where legs are sent one by one, the thinnest is the likeliest to fail, and failing first costs nothing.
    return [leg.intent(contracts, backing) for leg in sorted(legs, key=lambda leg: depth(leg.asks))]


def _leg(prospect: Prospect, situation: Situation) -> _Leg | Refusal:
    market = prospect.market
    if not market.exclusive:
        return Refusal(market.id, Reason.NO_EDGE, "the venue does not declare its event exclusive")
    tradable = other_side_held(market.id, Side.NO, situation.portfolio) or terms_to_buy(prospect, situation)
    if isinstance(tradable, Refusal):
        return tradable
    asks = prices.reachable_asks(prospect.available, Side.NO, tradable[0], situation.limits)
    years = prices.years_to_settle(market, situation.now, situation.limits)
    if years is None:
        return Refusal(market.id, Reason.SLOW_RETURN, "the venue gives no date for its settlement")
    if depth(asks) < 1:
        return Refusal(market.id, Reason.NO_DEPTH, "less than one NO is on offer")
    return _Leg(market.id, asks, tradable[0], years)
