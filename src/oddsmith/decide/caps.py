"""The dollars that a fund may still spend, under every cap at once."""

from collections import defaultdict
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


class Caps:
    """Positions count at cost, and open orders at what they reserve, less any part that would sell."""

    def __init__(self, situation: Situation, equity: Decimal) -> None:
        self._situation, self._equity = situation, equity
        portfolio, limits = situation.portfolio, situation.limits
        self._sizes: dict[Cap, Decimal] = {_QUOTES: limits.quoted * limits.hourly * equity}
        self._sizes_by_reason = {
            Reason.MARKET_LIMIT: limits.market * equity,
            Reason.RISK_GROUP_LIMIT: limits.risk_group * equity,
            Reason.HOURLY_LIMIT: limits.hourly * equity,
            Reason.ORDER_LIMIT: limits.order_dollars,
            Reason.EXPOSURE_LIMIT: limits.exposure_dollars,
            Reason.NO_CASH: portfolio.free_cash,
        }
        self._used: defaultdict[Cap, Decimal] = defaultdict(Decimal)
        self._used[Reason.HOURLY_LIMIT, _FUND] = portfolio.spent_recently(situation.now)
        # Whatever is reserved, and the venue has not yet locked, could come out of any shard.
        unlocked = max(ZERO, total(portfolio.shards.values()) - portfolio.free_cash)
        for shard, cash in portfolio.shards.items():
            self._sizes[_shard(shard)], self._used[_shard(shard)] = cash, unlocked
        if portfolio.shards:
            self._sizes_by_reason[Reason.SHARD_CASH] = ZERO
        families, apart = situation.families, defaultdict[str, Decimal](Decimal)
        in_view = {families[market].risk_group for market in situation.prospects}
        for market, position in portfolio.positions.items():
            if families[market].risk_group in in_view:
                self._hold(self._holding(market), position.costs)
            else:  # nothing can be bought there, so only the sums matter
                for version, cost in position.costs.items():
                    apart[version] += cost
        self._hold([(Reason.EXPOSURE_LIMIT, _FUND)], apart)
        for order in portfolio.orders.values():
            if at_risk := portfolio.at_risk(order):
                self._hold(self._holding(order.intent.market), split(at_risk, order.intent.backing.shares))
                self._used[Reason.HOURLY_LIMIT, _FUND] += at_risk
                self._used[_QUOTES] += at_risk if order.intent.posting else ZERO

    def with_budgets(self) -> "Caps":
        """Add the playbook budgets and the ceilings of the forecasts in view."""
        for market, prospect in self._situation.prospects.items():
            for opinion in prospect.opinions:
                self.set((Reason.PLAYBOOK_BUDGET, opinion.forecast.playbook), opinion.allowance.budget * self._equity)
            ceilings = (opinion.forecast.estimate.ceiling for opinion in prospect.opinions)
            if (lowest := min((each for each in ceilings if each is not None), default=None)) is not None:
                self.set((Reason.CEILING, market), lowest * self._equity)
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
        spending = [(Reason.HOURLY_LIMIT, _FUND), *self.cash(market), KELLY]
        budgets = {(Reason.PLAYBOOK_BUDGET, playbook_of(version)): share for version, share in shares.items()}
        return dict.fromkeys(self._holding(market) + spending, ONE) | budgets

    def quote_draw(self, market: str, shares: Mapping[str, Decimal]) -> Draw:
        """Quotes that never fill must not leave other orders nothing."""
        return {**self.draw(market, shares), _QUOTES: ONE}

    def cash(self, market: str) -> Draw:
        """What any order in this market counts against, even one that will only sell what is held."""
        shard = _shard(self._situation.prospects[market].market.shard)
        return dict.fromkeys([(Reason.NO_CASH, _FUND), (Reason.ORDER_LIMIT, market), shard], ONE)

    def overdrawn(self, draw: Draw) -> bool:
        """A shard's cash is left out: the venue has already taken open orders from it."""
        sizes = ((cap, self._size(cap)) for cap in draw if cap[0] is not Reason.SHARD_CASH)
        return any(size is not None and self._used[cap] > size for cap, size in sizes)

    def left(self, cap: Cap) -> Decimal | None:
        size = self._size(cap)
        return None if size is None else max(ZERO, size - self._used[cap])

    def room(self, draw: Draw) -> tuple[Decimal, Cap]:
        """The most that can be spent, and the cap that says so."""
        rooms = [(left / share, cap) for cap, share in draw.items() if (left := self.left(cap)) is not None]
        room, cap = min(rooms, key=lambda pair: pair[0])
        return round_down(room, MICRO), cap

    def take(self, draw: Draw, amount: Decimal) -> None:
        for cap, share in draw.items():
            self._used[cap] += amount * share

    def spend(self, market: str, draw: Draw, amount: Decimal) -> Refusal | None:
        """Take the whole amount, or say which cap it does not fit."""
        room, cap = self.room(draw)
        if amount <= room:
            self.take(draw, amount)
            return None
        return self.refusal(market, cap, f"this needs {dollars(amount)}")

    def nearly_full(self, caps: Iterable[Cap], share: Decimal) -> Cap | None:
        """A cap with less than this share of it left."""
        sized = ((cap, size) for cap in caps if (size := self._size(cap)))
        return next((cap for cap, size in sized if size - self._used[cap] < share * size), None)

    def refusal(self, market: str, cap: Cap, why: str) -> Refusal:
        size = self._size(cap) or ZERO
        detail = f"{dollars(self._used[cap])} of {dollars(size)} is used for {cap[1]}; {why}"
        if cap[0] is Reason.SHARD_CASH and not size:
            detail = f"{cap[1]} is empty; the venue holds cash apart for each shard, so move some there first"
        return Refusal(market, cap[0], detail)

    def _size(self, cap: Cap) -> Decimal | None:
        return self._sizes.get(cap, self._sizes_by_reason.get(cap[0]))

    def _holding(self, market: str) -> list[Cap]:
        family = self._situation.families[market]
        return [
            (Reason.MARKET_LIMIT, market),
            (Reason.CEILING, market),
            (Reason.RISK_GROUP_LIMIT, family.risk_group),
            (Reason.EXPOSURE_LIMIT, _FUND),
        ]

    def _hold(self, caps: list[Cap], costs: Mapping[str, Decimal]) -> None:
        for version, cost in costs.items():
            for cap in (*caps, (Reason.PLAYBOOK_BUDGET, playbook_of(version))):
                self._used[cap] += cost


def _shard(number: int) -> Cap:
    return Reason.SHARD_CASH, f"shard {number}"
