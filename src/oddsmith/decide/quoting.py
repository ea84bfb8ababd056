"""Market making: which quotes to pull, and which to post. A quote is a post-only buy of YES or of NO.

For each side, in its own prices:

    value = mid + trust x (p - mid), with p moved toward its adverse bound, and never above the forecast itself;
            or, with no tight book to give a mid, the adverse bound
    most  = (value - f) / (1 - f) - margin - maker fee

`f` is the cost of what is held of that side, as a share of the Kelly fraction of equity. The first term is the price
at which Kelly would want just that holding, so inventory lowers the bid. A side that sells inventory asks for less
margin instead. A quote pays `most` only if it must: one tick over the best bid is enough.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal

from msgspec.structs import replace

from oddsmith.decide import prices
from oddsmith.decide.beliefs import believe
from oddsmith.decide.caps import Caps
from oddsmith.decide.checks import jumped, terms_to_quote
from oddsmith.decide.quoting_rules import QuotingRules
from oddsmith.decide.situation import Opinion, Prospect, Situation
from oddsmith.domain.books import Side, Touch, depth
from oddsmith.domain.fees import Action
from oddsmith.domain.markets import Terms
from oddsmith.domain.money import MICRO, ONE, ZERO, dollars, plain, round_down, split, total
from oddsmith.domain.orders import Backing, Intent, Posting, Purpose
from oddsmith.domain.portfolio import OpenOrder
from oddsmith.domain.refusals import Reason, Refusal

_MINUTE = timedelta(minutes=1)


@dataclass(frozen=True)
class _Stance:
    """What a quote in one market may rest on."""

    prospect: Prospect
    terms: Terms
    touch: Touch | None  # of a tight book
    opinions: list[Opinion]
    until: datetime


@dataclass(frozen=True)
class _Bid:
    limit: Decimal
    most: Decimal  # the highest limit that would still be right
    stake: Decimal | Refusal  # the dollars that it may add to the position, or why none
    backing: Backing


def stale_quotes(prospect: Prospect, situation: Situation, rules: QuotingRules) -> tuple[list[str], Refusal | None]:
    """The market's quotes that are no longer right, and the reason if it is not to be quoted at all."""
    quotes, stance = situation.portfolio.quotes(prospect.market.id), _stance(prospect, situation, rules)
    if isinstance(stance, Refusal):
        return list(quotes), stance
    return [key for key, order in quotes.items() if not _is_right(order, stance, situation, rules)], None


def new_quotes(prospect: Prospect, situation: Situation, rules: QuotingRules) -> list[Intent | Refusal]:
    """For each side that has none."""
    stance, found = _stance(prospect, situation, rules), []
    if isinstance(stance, Refusal):
        return [stance]
    quoted = {order.intent.side for order in situation.portfolio.quotes(prospect.market.id).values()}
    for side in (each for each in Side if each not in quoted):
        bid = _bid(side, stance, situation, rules)
        found.append(made := bid if isinstance(bid, Refusal) else _sized(side, bid, stance, situation, rules))
        if isinstance(made, Intent):
            situation = replace(situation, portfolio=situation.portfolio.intend(side, made, situation.now))
    return found


def _stance(prospect: Prospect, situation: Situation, rules: QuotingRules) -> _Stance | Refusal:
    market, limits, terms = prospect.market, situation.limits, terms_to_quote(prospect, situation)
    if isinstance(terms, Refusal):
        return terms
    touch = prospect.book.tight(limits.max_spread)
    opinions = _opinions(prospect, touch, situation)
    if isinstance(opinions, Refusal):
        return opinions
    for order in situation.portfolio.quotes(market.id).values():
        if order.intent.posting and (jump := jumped(market.id, order.intent.posting.mid, touch, limits)):
            return jump
    end = market.ends_at
    if end is None or (last := end - timedelta(minutes=rules.close_minutes)) < situation.now + _MINUTE:
        when = f"it ends at {end:%Y-%m-%d %H:%M} UTC" if end else "the venue does not say when it ends"
        return Refusal(market.id, Reason.NEAR_CLOSE, f"{when}, and quotes stop {rules.close_minutes:g} minutes before")
    # The venue then pulls a quote whose forecast has expired, even if nothing here is running.
    stale_at = max(each.forecast.at for each in opinions) + timedelta(minutes=limits.fresh_minutes)
    until = min(situation.now + timedelta(minutes=rules.minutes), last, stale_at)
    if until < situation.now + _MINUTE:
        return Refusal(market.id, Reason.STALE_FORECAST, "its forecast has under a minute left")
    return _Stance(prospect, terms, touch, opinions, until.replace(microsecond=0))


def _opinions(prospect: Prospect, touch: Touch | None, situation: Situation) -> list[Opinion] | Refusal:
    """Those that may buy, and that the market has not left behind in either direction."""
    market, limits = prospect.market.id, situation.limits

    def objection(opinion: Opinion) -> Refusal | None:
        estimate, then = opinion.forecast.estimate, opinion.forecast.touch
        if opinion.allowance.frozen:
            return Refusal(market, Reason.FROZEN, f"{opinion.forecast.playbook} gets no new capital")
        if estimate.unverified:
            return Refusal(market, Reason.UNVERIFIED_SOURCES, estimate.unverified)
        if jump := jumped(market, then.mid if then and then.spread <= limits.max_spread else None, touch, limits):
            return jump
        if touch is None and None in (estimate.low, estimate.high):
            return Refusal(market, Reason.NO_TWO_SIDED_BOOK, "with no tight book, a quote needs a forecast with bounds")
        return None

    objections = list(map(objection, prospect.opinions))
    sound = [each for each, objected in zip(prospect.opinions, objections, strict=True) if objected is None]
    return sound or next(filter(None, objections), unforecast(market))


def unforecast(market: str) -> Refusal:
    detail = "it is not quoted without a fresh forecast; `oddsmith forecast` or `oddsmith watch` gives it one"
    return Refusal(market, Reason.STALE_FORECAST, detail)


def _value(side: Side, stance: _Stance, situation: Situation) -> Decimal:
    if stance.touch is None:
        return min(each.forecast.estimate.to_buy(side, ONE) for each in stance.opinions)
    mid, shares, weight = side.of(stance.touch.mid), _shares(stance.opinions), situation.bound_weight
    heard = [(shares.get(each.forecast.version, ZERO), each) for each in stance.opinions]
    believed = mid + total(
        share * each.allowance.trust * (each.forecast.estimate.to_buy(side, weight) - mid) for share, each in heard
    )
    # A price between the forecast and the mid loses by the forecast's own number, and an exit would sell it again.
    return min(believed, total(share * side.of(each.forecast.estimate.probability) for share, each in heard))


def _bid(side: Side, stance: _Stance, situation: Situation, rules: QuotingRules) -> _Bid | Refusal:
    market, book, fees, limits = stance.prospect.market, stance.prospect.book, stance.terms.fees, situation.limits
    value, equity = _value(side, stance, situation), situation.portfolio.equity
    held, bankroll = situation.portfolio.positions.get(market.id), limits.kelly_fraction * equity
    inventory = held.cost if held and held.side is side else ZERO
    if held and held.side is not side and held.cost:
        cost = value - rules.margin * rules.size * equity / (rules.size * equity + held.cost)
    elif inventory < value * bankroll:
        years = prices.years_to_settle(market, situation.now, limits) or ZERO
        skewed = (value * bankroll - inventory) / (bankroll - inventory)
        cost = min(skewed - rules.margin, value / (1 + limits.annual_return * years))
    else:
        cost = ZERO
    grid, bids, asks = prices.grid_for(side, stance.terms), book.bids(side), book.asks(side)
    most = grid.at_or_below(cost - fees.per_contract(cost, maker=True)) if cost > 0 else None
    if most and asks:
        most = grid.at_or_below(min(most, asks[0].price - MICRO))
    if most is None:
        detail = f"no price for {side.upper()} leaves a margin under its value of {value:.4f}"
        return Refusal(market.id, Reason.NO_EDGE, detail + f", with {dollars(inventory)} held" * bool(inventory))
    limit = min(most, grid.moved(bids[0].price, 1)) if bids else most
    paid, backing = limit + fees.per_contract(limit, maker=True), _backing(side, stance, situation)
    stake = bankroll * (value - paid) / (ONE - paid) - inventory
    return _Bid(limit, most, _adds_nothing(side, limit, backing, stance, situation) or max(ZERO, stake), backing)


def _backing(side: Side, stance: _Stance, situation: Situation) -> Backing:
    backers = [each for each in stance.opinions if side in each.forecast.estimate.may_buy] or stance.opinions
    # A forecast's exit prices are those of the side that it thinks cheap.
    belief = believe(backers, stance.touch, situation.bound_weight) if stance.touch else None
    exits = belief.backing if belief and belief.side is side else Backing()
    return Backing(_shares(backers), exits.stop, exits.take_profit)


def _shares(opinions: list[Opinion]) -> dict[str, Decimal]:
    shares = split(ONE, {each.forecast.version: each.allowance.evidence for each in opinions})
    return {version: share for version, share in shares.items() if share}


def _adds_nothing(
    side: Side, limit: Decimal, backing: Backing, stance: _Stance, situation: Situation
) -> Refusal | None:
    """Why a quote on this side may only sell what is held of the other."""
    market, name = stance.prospect.market.id, side.upper()
    if not any(side in each.forecast.estimate.may_buy for each in stance.opinions):
        return Refusal(market, Reason.AT_TARGET, f"its forecasts ask to buy no {name}")
    held = situation.portfolio.positions.get(market)
    held = held if held and held.side is side else None
    if held and stance.touch and held.entry_price - side.of(stance.touch.mid) >= situation.limits.under_water:
        return Refusal(
            market, Reason.UNDER_WATER, f"the mid of {name} is well under its entry at {plain(held.entry_price)}"
        )
    exits = held.exiting_at(backing.stop, backing.take_profit) if held else backing
    if not (exits.stop or ZERO) < limit < (exits.take_profit or ONE):
        return Refusal(market, Reason.PAST_EXIT_PRICE, f"{name} at {plain(limit)} is past its stop or its take-profit")
    return None


def _sized(side: Side, bid: _Bid, stance: _Stance, situation: Situation, rules: QuotingRules) -> Intent | Refusal:
    market, portfolio, fees = stance.prospect.market.id, situation.portfolio, stance.terms.fees
    caps = Caps(situation, portfolio.equity).with_budgets()
    room, cap = caps.room(caps.quote_draw(market, bid.backing.shares))
    cash, cash_cap = caps.room(caps.cash(market))
    sells = round_down(portfolio.netting(market, side), ONE)
    stake = ZERO if isinstance(bid.stake, Refusal) else bid.stake
    allowed = min(fees.affordable(cash, bid.limit), sells + fees.affordable(room, bid.limit))
    wanted = min(fees.affordable(rules.size * portfolio.equity, bid.limit), sells + fees.affordable(stake, bid.limit))
    contracts, fewest = min(allowed, wanted), prices.fewest_contracts(bid.limit, stance.terms)
    if contracts < fewest:
        least = f"the least quote for {side.upper()} needs {dollars(fees.most_cost(fewest, bid.limit))}"
        if wanted >= fewest:
            return caps.refusal(market, cash_cap if cash <= room else cap, least)
        detail = (
            f"{least}; Kelly stakes {dollars(stake)} more, and the size is {dollars(rules.size * portfolio.equity)}"
        )
        return bid.stake if isinstance(bid.stake, Refusal) else Refusal(market, Reason.STAKE_TOO_SMALL, detail)
    ahead = depth(level for level in stance.prospect.book.bids(side) if level.price == bid.limit)
    posting = Posting(stance.touch.mid if stance.touch else None, ahead, fees)
    terms = (market, side, Action.BUY, contracts, bid.limit, Purpose.QUOTE, fees.most_cost(contracts, bid.limit))
    return Intent(*terms, bid.backing, stance.until, posting=posting)


def _is_right(order: OpenOrder, stance: _Stance, situation: Situation, rules: QuotingRules) -> bool:
    """A quote keeps its place in the queue unless it pays too much, has fallen behind, or is about to expire."""
    intent, portfolio = order.intent, situation.portfolio
    bid = _bid(intent.side, stance, situation, rules)
    if isinstance(bid, Refusal) or not bid.limit - rules.drift < intent.limit <= bid.most:
        return False
    until = intent.rests_until or situation.now
    ending = until - situation.now <= timedelta(minutes=rules.minutes) / 3 and stance.until - until >= _MINUTE
    if ending or until > stance.until + _MINUTE or intent.backing.shares.keys() != bid.backing.shares.keys():
        return False
    if not portfolio.at_risk(order):
        return True
    caps = Caps(situation, portfolio.equity).with_budgets()
    draw = caps.quote_draw(intent.market, intent.backing.shares)
    return not isinstance(bid.stake, Refusal) and not caps.overdrawn(draw)
