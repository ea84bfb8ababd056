"""The dollars that a fund may still spend, under every cap at once."""

from collections.abc import Iterable, Mapping
from copy import copy
from decimal import Decimal

from oddsmith.decide.situation import Situation
from oddsmith.domain.forecasts import playbook_of
from oddsmith.domain.money import MICRO, ONE, ZERO, dollars, round_down, split, total
from oddsmith.domain.refusals import Reason, Refusal

Cap = tuple[Reason, str]  # the refusal that it gives, and what it covers
Draw = Mapping[Cap, Decimal]  # the share of each dollar spent that counts against each cap

_FUND = "the fund"
KELLY: Cap = (Reason.JOINT_STAKE, "the Kelly fraction of the fund")
_QUOTES: Cap = (Reason.HOURLY_LIMIT, "quotes, which may hold only the share limits.quoted of the hour")
_HOUR: Cap = (Reason.HOURLY_LIMIT, _FUND)
_EXPOSURE: Cap = (Reason.EXPOSURE_LIMIT, _FUND)
_CASH: Cap = (Reason.NO_CASH, _FUND)
_ENDLESS = Decimal("Infinity")


class Caps:
    """Positions count at cost, and open orders at what they reserve, less any part that would sell."""

    def __init__(self, situation: Situation, equity: Decimal) -> None:
        self._situation, self._equity = situation, equity
        portfolio, limits, free_cash = situation.portfolio, situation.limits, situation.portfolio.free_cash
        # A cap with no size does not bind.
        self._sizes: dict[Cap, Decimal | None] = {
            _HOUR: limits.hourly * equity,
            _QUOTES: limits.quoted * limits.hourly * equity,
            _EXPOSURE: limits.exposure_dollars,
            _CASH: free_cash,
        }
        for market, prospect in situation.prospects.items():
            self._sizes[Reason.MARKET_LIMIT, market] = limits.market * equity
            self._sizes[Reason.RISK_GROUP_LIMIT, situation.groups[market]] = limits.risk_group * equity
            self._sizes[Reason.ORDER_LIMIT, market] = limits.order_dollars
            if portfolio.shards:
                self._sizes[_shard(prospect.market.shard)] = ZERO
        self._used = {_HOUR: portfolio.spent_recently(situation.now)}
        for shard, cash in portfolio.shards.items():
            # Whatever is reserved, and the venue has not yet locked, could come out of any shard.
            unlocked = max(ZERO, total(portfolio.shards.values()) - free_cash)
            self._sizes[_shard(shard)], self._used[_shard(shard)] = cash, unlocked
        self._back(portfolio.totals.costs)
        for market, position in situation.near.items():
            self.take(self._holding(market), position.cost)
        for order in portfolio.orders.values():
            if at_risk := portfolio.at_risk(order):
                self._back(split(at_risk, order.intent.backing.shares))
                self.take(self._holding(order.intent.market) | {_HOUR: ONE}, at_risk)
                self.take({_QUOTES: ONE}, at_risk if order.intent.posting else ZERO)

    def with_budgets(self) -> "Caps":
        """Add the playbook budgets and the ceilings of the forecasts in view."""
        for market, prospect in self._situation.prospects.items():
            ceilings = []
            for opinion in prospect.opinions:
                self.set((Reason.PLAYBOOK_BUDGET, opinion.forecast.playbook), opinion.allowance.budget * self._equity)
                if (ceiling := opinion.forecast.estimate.ceiling) is not None:
                    ceilings.append(ceiling)
            if ceilings:
                self.set((Reason.CEILING, market), min(ceilings) * self._equity)
        return self

    def set(self, cap: Cap, size: Decimal) -> None:
        """Give a size to a cap that has none of its own: the Kelly fraction, a ceiling or a playbook's budget."""
        self._sizes[cap] = size

    def trial(self) -> "Caps":
        """A copy to spend from."""
        other = copy(self)
        other._used = self._used.copy()
        return other

    def draw(self, market: str, shares: Mapping[str, Decimal]) -> Draw:
        """What a purchase in this market, backed by these versions, counts against."""
        draw = {**self._holding(market), _EXPOSURE: ONE, _HOUR: ONE, **self.cash(market), KELLY: ONE}
        for version, share in shares.items():
            draw[Reason.PLAYBOOK_BUDGET, playbook_of(version)] = share
        return draw

    def quote_draw(self, market: str, shares: Mapping[str, Decimal]) -> Draw:
        """Quotes that never fill must not leave other orders nothing."""
        return {**self.draw(market, shares), _QUOTES: ONE}

    def cash(self, market: str) -> Draw:
        """What any order in this market counts against, even one that will only sell what is held."""
        shard = _shard(self._situation.prospects[market].market.shard)
        return {_CASH: ONE, (Reason.ORDER_LIMIT, market): ONE, shard: ONE}

    def overdrawn(self, draw: Draw) -> bool:
        """A shard's cash is left out: the venue has already taken open orders from it."""
        sizes = ((cap, self._sizes.get(cap)) for cap in draw if cap[0] is not Reason.SHARD_CASH)
        return any(size is not None and self._used.get(cap, ZERO) > size for cap, size in sizes)

    def left(self, cap: Cap) -> Decimal | None:
        size = self._sizes.get(cap)
        return None if size is None else max(ZERO, size - self._used.get(cap, ZERO))

    def room(self, draw: Draw) -> tuple[Decimal, Cap]:
        """The most that can be spent, and the first cap that says so."""
        room, tightest = _ENDLESS, _CASH
        for cap, share in draw.items():
            if (size := self._sizes.get(cap)) is not None:
                left = size - self._used.get(cap, ZERO)
                if left <= ZERO:
                    return ZERO, cap
                if (most := left if share is ONE else left / share) < room:
                    room, tightest = most, cap
        return round_down(room, MICRO), tightest

    def take(self, draw: Draw, amount: Decimal) -> None:
        used = self._used
        for cap, share in draw.items():
            used[cap] = used.get(cap, ZERO) + (amount if share is ONE else amount * share)

    def spend(self, market: str, draw: Draw, amount: Decimal) -> Refusal | None:
        """Take the whole amount, or say which cap it does not fit."""
        room, cap = self.room(draw)
        if amount <= room:
            self.take(draw, amount)
            return None
        return self.refusal(market, cap, f"this needs {dollars(amount)}")

    def nearly_full(self, caps: Iterable[Cap], share: Decimal) -> Cap | None:
        """A cap with less than this share of it left."""
        sized = ((cap, size) for cap in caps if (size := self._sizes.get(cap)))
        return next((cap for cap, size in sized if size - self._used.get(cap, ZERO) < share * size), None)

    def refusal(self, market: str, cap: Cap, why: str) -> Refusal:
        size = self._sizes.get(cap) or ZERO
        detail = f"{dollars(self._used.get(cap, ZERO))} of {dollars(size)} is used for {cap[1]}; {why}"
        if cap[0] is Reason.SHARD_CASH and not size:
            detail = f"{cap[1]} is empty; the venue holds cash apart for each shard, so move some there first"
        return Refusal(market, cap[0], detail)

    def _holding(self, market: str) -> dict[Cap, Decimal]:
        group = self._situation.groups[market]
        return {
            (Reason.MARKET_LIMIT, market): ONE,
            (Reason.CEILING, market): ONE,
            (Reason.RISK_GROUP_LIMIT, group): ONE,
        }

    def _back(self, costs: Mapping[str, Decimal]) -> None:
        for version, cost in costs.items():
            for cap in (_EXPOSURE, (Reason.PLAYBOOK_BUDGET, playbook_of(version))):
                self._used[cap] = self._used.get(cap, ZERO) + cost


def _shard(number: int) -> Cap:
    return Reason.SHARD_CASH, f"shard {number}"
