"""Funds and positions, from stored state alone."""

from datetime import datetime
from decimal import Decimal

from msgspec import Struct

from oddsmith.decide.checks import unresolved
from oddsmith.domain.books import Side
from oddsmith.domain.fees import Action
from oddsmith.domain.making import Takings
from oddsmith.domain.markets import venue_of
from oddsmith.domain.money import CENT, dollars, plain
from oddsmith.domain.portfolio import OpenOrder, Portfolio
from oddsmith.domain.positions import Position
from oddsmith.engine.funds import choose, describe, fund_records
from oddsmith.engine.runtime import Runtime
from oddsmith.ledger.budget import committed
from oddsmith.ledger.store import Reading
from oddsmith.ledger.views import FUNDS, MAKING, MARKETS, FundRecord


class PositionStatus(Struct, frozen=True):
    market: str
    question: str
    side: Side
    contracts: Decimal
    cost: Decimal
    value: Decimal
    mark: Decimal
    marked_at: datetime
    stale: str | None  # why the mark is an old one
    playbooks: list[str]
    stop: Decimal | None
    take_profit: Decimal | None
    by_hand: Decimal  # contracts that the engine did not buy


class OrderStatus(Struct, frozen=True):
    order: str
    market: str
    action: Action
    side: Side
    contracts: Decimal
    filled: Decimal
    limit: Decimal
    rests_until: datetime | None
    unknown: bool
    quote: bool


class Shadow(Struct, frozen=True):
    """What an observing fund would have done."""

    profit: Decimal
    fills: int
    fees: Decimal
    positions: list[PositionStatus]
    orders: list[OrderStatus]
    quoting: Takings | None


class FundStatus(Struct, frozen=True):
    name: str
    id: str
    mode: str
    opened_at: datetime
    retired_at: datetime | None
    venues: tuple[str, ...]
    playbooks: tuple[str, ...]
    bankroll: Decimal  # of an account: its first equity, plus deposits, less withdrawals
    cash: Decimal
    equity: Decimal
    peak: Decimal
    research_cost: Decimal
    net_profit: Decimal  # after fees and research
    break_even_bankroll: Decimal | None  # at which the same rate of return would just pay for the research
    fills: int
    fees: Decimal
    halted: bool
    halt_reason: str | None
    notes: list[str]
    positions: list[PositionStatus]
    orders: list[OrderStatus]
    shards: dict[int, Decimal]  # an account's buying power
    reconciled_at: datetime | None
    shadow: Shadow | None
    quoting: Takings | None  # once a quote has filled


class Status(Struct, frozen=True):
    at: datetime
    funds: list[FundStatus]
    daily_budget: Decimal
    spent_today: Decimal
    entries: int
    head: str


def status(runtime: Runtime, fund: str | None = None, venue: str | None = None, *, every_era: bool = False) -> Status:
    now = runtime.clock.now()
    with runtime.ledger.read() as reading:
        records = fund_records(runtime, reading)
        funds = [
            fund_status(runtime, reading, each, venue)
            for each in (records if every_era else choose(records, fund)).values()
        ]
        head, spent = reading.head(), committed(reading, now.date())
    return Status(now, funds, runtime.settings.research.daily_budget, spent, head.entries, head.hash)


def fund_status(runtime: Runtime, reading: Reading, record: FundRecord, venue: str | None) -> FundStatus:
    fund, portfolio = describe(runtime, record), record.portfolio
    bankroll = portfolio.equity if portfolio.capital is None else portfolio.capital
    profit, cost = portfolio.equity - bankroll, record.research_cost
    return FundStatus(
        name=fund.name,
        id=fund.id,
        # A shell without TRADING_MODE must not show a live fund as harmless.
        mode="live" if record.mode == "live" else fund.mode,
        opened_at=record.opened_at,
        retired_at=record.retired_at,
        venues=fund.venues,
        playbooks=record.opened.playbooks if record.retired_at else fund.settings.playbooks,
        bankroll=bankroll,
        cash=portfolio.cash,
        equity=portfolio.equity,
        peak=portfolio.peak,
        research_cost=cost,
        net_profit=profit - cost,
        break_even_bankroll=(bankroll * cost / profit).quantize(CENT) if cost and profit > 0 else None,
        fills=portfolio.fills,
        fees=portfolio.fees,
        halted=bool(portfolio.halted),
        halt_reason=portfolio.halted or None,
        notes=_notes(runtime, record),
        positions=_positions(reading, portfolio, venue),
        orders=[_order(*pair) for pair in portfolio.orders.items()],
        shards=portfolio.shards,
        reconciled_at=record.reconciled_at,
        shadow=_shadow(reading, fund.shadow.id, venue),
        quoting=_takings(reading, fund.id),
    )


def _shadow(reading: Reading, key: str, venue: str | None) -> Shadow | None:
    if (record := reading.find(FUNDS, key)) is None:
        return None
    shadow, orders = record.portfolio, [_order(*pair) for pair in record.portfolio.orders.items()]
    positions = _positions(reading, shadow, venue)
    return Shadow(shadow.equity, shadow.fills, shadow.fees, positions, orders, _takings(reading, key))


def _takings(reading: Reading, key: str) -> Takings | None:
    return making.takings if (making := reading.find(MAKING, key)) else None


def _notes(runtime: Runtime, record: FundRecord) -> list[str]:
    """Whatever makes this fund behave otherwise than its operator might assume."""
    fund, listed, notes = describe(runtime, record), runtime.settings.funds.get(record.opened.name), []
    account, portfolio = record.opened.account, record.portfolio
    ending = "it is no longer read or traded" if account else "it buys nothing, and what it holds will settle"
    if record.retired_at:
        ending = (
            "it buys nothing, and follows what it holds until that settles or a new era takes it over"
            if account
            else ending
        )
        return [f"retired on {record.retired_at:%Y-%m-%d}; {ending}"]
    if record.opened.configured and not listed:
        notes.append(f"not in these settings{', nor named by EXCHANGE_ID' if account else ''}; {ending}")
    notes += fund.broken
    notes += [
        f"{by} runs in place of {name}; `oddsmith experiment` says why" if by else f"{name} was dropped"
        for name, by in record.replaced.items()
        if by != name and listed and name in listed.playbooks
    ]
    if account and not record.reconciled_at:
        notes.append("its account has not been read yet")
    if doubt := account and unresolved(portfolio):
        notes.append(doubt.detail)
    notes += [f"a basket is unfinished: {', '.join(basket.held)}" for basket in portfolio.baskets.values()]
    if (
        listed
        and not account
        and fund.id == fund.name
        and record.opened.configured
        and listed.bankroll != record.opened.bankroll
    ):
        notes.append(
            f"its bankroll was fixed at {dollars(record.opened.bankroll)}, not the {dollars(listed.bankroll)} in the "
            f"settings; `oddsmith fund retire {fund.name}` then `oddsmith fund create {fund.name}` starts a new era"
        )
    if idle := [playbook.name for playbook in fund.playbooks if playbook.idle]:
        notes.append(f"{', '.join(idle)}: idle until a model is set (LLM_PROVIDER, LLM_MODEL, LLM_API_KEY)")
    for name, fixed in fund.settings.fixed.items():
        values = {"trust": fixed.trust, "budget": fixed.budget}
        notes += [
            f"{name}: {key} is fixed at {plain(value)} by the operator"
            for key, value in values.items()
            if value is not None
        ]
    for name, run in record.portfolio.losing_runs.items():
        if 0 < fund.settings.limits.losing_run <= run:
            notes.append(f"{name}: frozen after {run} losses in a row, until `oddsmith resume`")
    return notes


def _order(key: str, order: OpenOrder) -> OrderStatus:
    intent = order.intent
    terms = (intent.market, intent.action, intent.side, intent.contracts)
    return OrderStatus(
        key, *terms, order.filled, intent.limit, intent.rests_until, not order.resting, bool(intent.posting)
    )


def _positions(reading: Reading, portfolio: Portfolio, venue: str | None) -> list[PositionStatus]:
    return [
        _position(reading, key, each) for key, each in portfolio.positions.items() if venue in (None, venue_of(key))
    ]


def _position(reading: Reading, market: str, held: Position) -> PositionStatus:
    return PositionStatus(
        market=market,
        question=reading.get(MARKETS, market).followed.question,
        side=held.side,
        contracts=held.contracts,
        cost=held.cost,
        value=held.value,
        mark=held.mark.price,
        marked_at=held.marked_at,
        stale=held.mark.stale or None,
        playbooks=sorted(held.playbooks),
        stop=held.stop,
        take_profit=held.take_profit,
        by_hand=held.by_hand,
    )
