"""One fund's history, read off its portfolio before and after each entry."""

from collections import Counter
from datetime import date
from decimal import Decimal

from msgspec import Struct, convert
from msgspec.structs import astuple, replace

from oddsmith.config.settings import FundSettings
from oddsmith.decide.rules import ACCOUNT_LIMITS, Limits
from oddsmith.domain.books import depth, notional
from oddsmith.domain.fees import Action
from oddsmith.domain.money import ZERO, split, total
from oddsmith.domain.orders import Ended, Fill, Intent
from oddsmith.domain.portfolio import HAND, Portfolio
from oddsmith.domain.refusals import Reason
from oddsmith.ledger import entries as facts
from oddsmith.ledger.views import FUNDS, GROUPS, MAKING, MARKETS, SHADOW, Views
from oddsmith.reports.results.extract import FundHistory, LimitUse, LiveOrder, Point, Quoting, Trade, Trip, as_name
from oddsmith.reports.results.trips import BY_HAND, Trips

_COUNTS = ("forecasts", "targets", "orders", "filled_orders", "halts", "overfilled_orders", "buys_while_halted")


class Progress(Struct, frozen=True):
    """How far a replay has got. Another can carry on its points and trips from the first four fields."""

    points: list[Point]
    replaceable: bool  # the last point
    model_cost: Decimal
    open_trips: dict[str, Trip]
    closed_trips: list[Trip] = []
    fills: list[Trade] = []


class FundReplay:
    def __init__(self, views: Views, key: str, listed: FundSettings | None) -> None:
        self._views, self._key, self._owner, self._listed = views, key, key.removesuffix(SHADOW), listed
        self._before = views.get(FUNDS, key).portfolio
        opened = views.get(FUNDS, self._owner).opened
        self.playbooks = set(opened.playbooks)
        self._limits = listed.limits if listed else replace(Limits(), **(ACCOUNT_LIMITS if opened.account else {}))
        self._uses = {name: LimitUse(getattr(self._limits, name)) for name in ("market", "risk_group", "hourly")}
        self._sized_on = ZERO  # the equity, when targets were last set
        self._quoted_on: dict[str, Decimal] = {}  # the same, for each open quote
        self._points: list[Point] = []
        self._replaceable = False  # the last point
        self._model_cost = ZERO
        self._fills: list[Trade] = []
        self._trips = Trips(views, self._owner)
        self._live: dict[str, LiveOrder] = {}
        self._finished: list[LiveOrder] = []
        self._counts = dict.fromkeys(_COUNTS, 0)
        self._refusals = Counter[Reason]()
        self._refused: tuple[date, set[tuple[str | None, Reason]]] = (date.min, set())  # on that day

    def take(self, entry: facts.Entry) -> None:
        """Call it once the entry is folded."""
        before, after = self._before, self._views.get(FUNDS, self._key).portfolio
        match fact := entry.fact:
            case facts.Refused():
                self._refuse(fact, entry.at.date())
            case facts.Forecasted():
                self._counts["forecasts"] += 1
                self.playbooks.add(fact.forecast.playbook)
            case facts.Targeted() | facts.BasketOpened():
                self._counts["targets"] += isinstance(fact, facts.Targeted)
                self._sized_on = self._decided_on().equity
            case facts.Halted():
                self._counts["halts"] += 1
            case facts.Spent():
                self._model_cost += fact.dollars
            case facts.Intended():
                self._intend(fact)
            case facts.Reported(event=Fill() as fill):
                self._fill(entry, fill, before)
            case facts.Reported(event=Ended() as ended):
                self._counts["overfilled_orders"] += before.orders[ended.order].breached
                self._quoted_on.pop(ended.order, None)
                self._finished += filter(None, [self._live.pop(ended.order, None)])
            case facts.Traded(fill=trade) if trade.exposure:
                terms = (trade.exposure, trade.contracts, trade.exposure.of(trade.yes_price), trade.fee or ZERO)
                self._fills.append(
                    Trade(entry.seq, entry.at, as_name(fact.market), Action.BUY, *terms, BY_HAND, HAND.shares)
                )
        self._before = after
        if _worth(after) != _worth(before) or isinstance(fact, facts.Spent | facts.FundOpened):
            self._trips.take(entry, before, after)
            self._note_point(entry)

    def follow_account(self, entry: facts.Entry) -> None:
        """A shadow has no money. It is measured on its account's, and bears the model cost of the time observed."""
        if isinstance(entry.fact, facts.Spent) and self._views.get(FUNDS, self._owner).mode != "live":
            self._model_cost += entry.fact.dollars
        elif isinstance(entry.fact, facts.Targeted | facts.BasketOpened):
            self._sized_on = self._decided_on().equity
        if self._before.positions or self._views.get(FUNDS, self._owner).mode != "live":
            self._note_point(entry)

    def keep_last_point(self) -> None:
        self._replaceable = False

    def resume(self, earlier: Progress) -> None:
        self._points, self._replaceable = list(earlier.points), earlier.replaceable
        self._model_cost = earlier.model_cost
        self._trips.resume(earlier.open_trips)

    def progress(self) -> Progress:
        return Progress(self._points, self._replaceable, self._model_cost, *self._trips.so_far(), self._fills)

    def history(self) -> FundHistory:
        record = self._views.get(FUNDS, self._owner)
        mode = record.mode or ("observe" if record.opened.account else "paper")
        overfilled = self._counts["overfilled_orders"] + sum(each.breached for each in self._before.orders.values())
        making = self._views.find(MAKING, self._key)
        return FundHistory(
            id=self._key,
            mode=mode if self._key == self._owner else "shadow",
            retired=record.retired_at is not None,
            fixed=sorted(self._listed.fixed) if self._listed else [],
            points=self._points,
            fills=self._fills,
            trips=self._trips.all(self._before),
            live_orders=self._finished,
            counts=self._counts | {"overfilled_orders": overfilled},
            refusals={reason.value: self._refusals[reason] for reason in Reason if reason in self._refusals},
            limits=self._uses,
            drawdown_limit=self._limits.drawdown,
            quoting=convert(making.takings, Quoting, from_attributes=True) if making else None,
        )

    def _decided_on(self) -> Portfolio:
        own = self._views.get(FUNDS, self._key).portfolio
        return own if self._key == self._owner else self._views.get(FUNDS, self._owner).portfolio.overlaid(own)

    def _note_point(self, entry: facts.Entry) -> None:
        """A minute's changes make one point, unless a transfer or a new version falls between them."""
        own, owner = self._before, self._views.get(FUNDS, self._owner).portfolio
        if owner.capital is None:
            return
        lent = ZERO if self._key == self._owner else owner.equity
        exposure = total(own.totals.costs.values())
        capital = owner.capital if self._key == self._owner else lent
        figures = (own.equity + lent, capital, self._model_cost, exposure)
        last = self._points[-1] if self._points else None
        if last and astuple(last)[2:] == figures:
            return
        point = Point(entry.seq, entry.at, *figures)
        if last and self._replaceable and last.at.timestamp() // 60 == point.at.timestamp() // 60:
            self._points.pop()
        self._replaceable = last is not None and last.capital == point.capital
        self._points.append(point)

    def _refuse(self, fact: facts.Refused, day: date) -> None:
        """A refusal that each monitor pass repeats counts once a day."""
        if self._refused[0] != day:
            self._refused = (day, set())
        self._refusals[fact.reason] += (fact.market, fact.reason) not in self._refused[1]
        self._refused[1].add((fact.market, fact.reason))

    def _intend(self, fact: facts.Intended) -> None:
        owner, action = self._views.get(FUNDS, self._owner), fact.intent.action
        self._counts["orders"] += 1
        self._counts["buys_while_halted"] += action is Action.BUY and bool(owner.portfolio.halted)
        if fact.intent.posting:
            self._quoted_on[fact.order] = self._decided_on().equity
        elif owner.opened.account and self._key == self._owner:
            expected = (depth(fact.expected), notional(fact.expected), fact.expected_fee)
            self._live[fact.order] = LiveOrder(action, *expected)

    def _fill(self, entry: facts.Entry, fill: Fill, before: Portfolio) -> None:
        order = before.orders[fill.order]
        intent, held = order.intent, before.positions.get(order.intent.market)
        buying = intent.action is Action.BUY
        shares = split(Decimal(1), (held.costs if held and not buying else intent.backing.shares) or HAND.shares)
        terms = (intent.action, intent.side, fill.contracts, fill.price, fill.fee, intent.purpose.value)
        self._fills.append(Trade(entry.seq, entry.at, as_name(intent.market), *terms, shares))
        self._counts["filled_orders"] += not order.filled
        if live := self._live.get(fill.order):
            value, fee = live.value + fill.contracts * fill.price, live.fee + fill.fee
            self._live[fill.order] = replace(live, contracts=live.contracts + fill.contracts, value=value, fee=fee)
        if buying and fill.contracts > before.netting(intent.market, intent.side):
            self._audit(intent, entry, self._quoted_on.get(fill.order, self._sized_on))

    def _audit(self, intent: Intent, entry: facts.Entry, sized_on: Decimal) -> None:
        """Work the caps out again from what was really paid, with none of the code that enforced them."""
        market = intent.market
        portfolio, group = self._decided_on(), self._views.get(MARKETS, market).risk_group
        held = portfolio.positions
        costs = {key: held[key].cost for key in self._views.get(GROUPS, group).markets if key in held}
        used = (costs.get(market, ZERO), total(costs.values()), portfolio.spent_recently(entry.at))
        if (equity := max(sized_on, portfolio.equity)) > 0:
            for (name, use), dollars in zip(list(self._uses.items()), used, strict=True):
                share = round(dollars / equity, 6)
                self._uses[name] = LimitUse(
                    use.limit, max(use.highest, share), use.checks + 1, use.breaches + (share > intent.caps[name])
                )


def _worth(portfolio: Portfolio) -> tuple[object, ...]:
    return portfolio.cash, portfolio.capital, portfolio.venue_value, portfolio.positions
