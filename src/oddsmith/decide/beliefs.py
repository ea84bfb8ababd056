"""From the forecasts on a market to the one probability that a fund acts on."""

from collections.abc import Container, Sequence
from datetime import datetime
from decimal import Decimal

from msgspec import Struct

from oddsmith.decide.rules import Limits
from oddsmith.decide.situation import Opinion
from oddsmith.domain.books import Side, Touch
from oddsmith.domain.forecasts import Forecast
from oddsmith.domain.money import MICRO, ONE, round_down, split, total
from oddsmith.domain.orders import Backing

_LEAST_WEIGHT = Decimal("1e-12")  # evidence can underflow to zero


class Belief(Struct, frozen=True):
    side: Side
    probability: Decimal  # of that side
    backing: Backing


def is_recent(forecast: Forecast, now: datetime, limits: Limits) -> bool:
    # Either way round: a clock that jumped back must not make a forecast last longer.
    return abs((now - forecast.at).total_seconds()) <= 60 * limits.fresh_minutes


def moved_against(forecast: Forecast, side: Side | None, touch: Touch | None, limits: Limits) -> bool:
    """Whether the mid of `side` has fallen so far since the forecast that the market likely knows something new."""
    if side is None or touch is None or forecast.touch is None:
        return False
    return side.of(forecast.touch.mid) - side.of(touch.mid) >= limits.adverse_move


def _weighted_mean(opinions: Sequence[Opinion], values: Sequence[Decimal]) -> Decimal:
    if len(values) == 1:
        return values[0]
    weights = list(map(_weight, opinions))
    return total(weight * value for weight, value in zip(weights, values, strict=True)) / total(weights)


def worth(opinions: Sequence[Opinion], side: Side, owners: Container[str], bound_weight: Decimal) -> Decimal | None:
    """What a holding is worth by the fresh forecasts, unshrunk: a bid above this, after fees, sells it.

    A frozen playbook may get out of its own positions, but not throw others out of theirs.
    """
    heard = [
        each
        for each in opinions
        if not each.allowance.to_settlement and (not each.allowance.frozen or each.forecast.playbook in owners)
    ]
    return (
        _weighted_mean(heard, [each.forecast.estimate.to_sell(side, bound_weight) for each in heard]) if heard else None
    )


def believe(opinions: Sequence[Opinion], touch: Touch, bound_weight: Decimal) -> Belief | None:
    """belief = mid + trust x (p - mid), averaged by evidence. None when neither side beats its mid."""
    for side in (Side.YES, Side.NO):
        mid = side.of(touch.mid)
        edges = [each.allowance.trust * (each.forecast.estimate.to_buy(side, bound_weight) - mid) for each in opinions]
        edge = round_down(_weighted_mean(opinions, edges), MICRO)
        if edge > 0:
            backers = [(each, _weight(each) * own) for each, own in zip(opinions, edges, strict=True) if own > 0]
            return Belief(side, mid + edge, _backing(backers, ask=mid + touch.spread / 2))
    return None


def _backing(backers: list[tuple[Opinion, Decimal]], ask: Decimal) -> Backing:
    """Shares follow each version's contribution to the edge, and the most careful exit prices hold."""
    stops, take_profits, weights, to_settlement = [], [], {}, True
    for opinion, contribution in backers:
        estimate, allowance = opinion.forecast.estimate, opinion.allowance
        stops += [estimate.stop, allowance.stop_loss and ask * (1 - allowance.stop_loss)]
        take_profits += [estimate.take_profit, allowance.take_gain and ask * (1 + allowance.take_gain)]
        weights[opinion.forecast.version], to_settlement = contribution, to_settlement and allowance.to_settlement
    return Backing(
        shares={version: share for version, share in split(ONE, weights).items() if share},
        stop=max(filter(None, stops), default=None),
        take_profit=min(filter(None, take_profits), default=None),
        to_settlement=to_settlement,
    )


def _weight(opinion: Opinion) -> Decimal:
    return max(opinion.allowance.evidence, _LEAST_WEIGHT)
