"""Keeping the books true with no model: settle, score, claim and mark."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from decimal import Decimal

from oddsmith.decide.exits import fresh_mark, stale_mark
from oddsmith.decide.rules import StandingRules
from oddsmith.domain.books import Book, Level, Side
from oddsmith.domain.markets import State, Status, on_venue, venue_of
from oddsmith.domain.money import MICRO, round_down
from oddsmith.domain.positions import Mark, Position
from oddsmith.domain.refusals import Refusal
from oddsmith.engine.executing import executing
from oddsmith.engine.execution import record_marks
from oddsmith.engine.funds import Fund
from oddsmith.engine.markouts import mark_out, markouts_due
from oddsmith.engine.resting import own_bids
from oddsmith.engine.runtime import Runtime
from oddsmith.ledger.entries import Claimed, Quoted, Settled
from oddsmith.ledger.store import Reading, Writing
from oddsmith.ledger.views import FUNDS, MARKETS, MarketRecord

_CANCELLED = State(Status.CANCELLED)


async def watch(runtime: Runtime, funds: Sequence[Fund], venue: str | None, *, held_only: bool = False) -> None:
    for fund in funds:
        async with executing(runtime, fund) as execution:
            await execution.begin()
    now = runtime.clock.now()
    matured_at = now - timedelta(hours=runtime.settings.standing.mark_after_hours)
    with runtime.ledger.read() as reading:
        holders = [each for fund in funds for each in _with_shadow(reading, fund)]
        positions = (reading.get(FUNDS, fund.id).portfolio.positions for fund in holders)
        held = set(on_venue(venue, set().union(*positions)))
        venues = {each for fund in funds for each in fund.reach if _forecasts_on(fund, each)} | set(map(venue_of, held))
        records = (
            {} if held_only else {key: each for key, each in reading.live(MARKETS).items() if venue_of(key) in venues}
        )
        quoted = on_venue(venue, (each for fund in holders for each in markouts_due(reading, fund, now)))
    to_score = [market for market, record in records.items() if _needs_mid(record, now, matured_at)]
    to_check = [market for market, record in records.items() if record.forecast_by or _is_due(record, now)]

    runtime.progress(f"Checking {len({*held, *to_check})} markets")
    # Books first. The other way round, a market that closed in between would show as open with no bids.
    books = await runtime.venues.books([*(each for each in (*to_score, *quoted) if each not in held), *sorted(held)])
    read_at = runtime.clock.now()
    states = await runtime.venues.states([*sorted(held), *to_check, *quoted])

    with runtime.ledger.write() as writing:
        resting = own_bids(writing)
        usable = {market: _usable(states[market], book, resting.get(market, {})) for market, book in books.items()}
        for market, state in states.items():
            if isinstance(state, State) and state.payout is not None and not writing.get(MARKETS, market).settled:
                writing.append(Settled(market, state.payout, state.payout_unit))
        if mids := _mids(writing, {market: usable[market] for market in to_score}, runtime.settings.standing, read_at):
            writing.append(Quoted(mids, matured_at))
    for fund in funds:
        async with executing(runtime, fund):
            with runtime.ledger.write() as writing:
                for holder in _with_shadow(writing, fund):
                    if holder.mode == "paper":  # a venue's own records say what it paid an account
                        _claim(writing, holder, states)
                    mark_out(writing, holder, usable, now, read_at)
                    marks = {
                        market: _mark(holder, position, writing.get(MARKETS, market), usable[market], read_at)
                        for market, position in writing.get(FUNDS, holder.id).portfolio.positions.items()
                        if market in held
                    }
                    record_marks(writing, holder, marks, sorted(set(map(venue_of, marks))))


def _forecasts_on(fund: Fund, venue: str) -> bool:
    return venue in fund.venues or any(fund.may_buy(each.name, venue) for each in fund.playbooks)


def _with_shadow(reading: Reading, fund: Fund) -> list[Fund]:
    """A shadow goes on being marked and settled after its account goes live."""
    return [fund, fund.shadow] if reading.find(FUNDS, fund.shadow.id) else [fund]


def _needs_mid(record: MarketRecord, now: datetime, matured_at: datetime) -> bool:
    return bool(record.scored_at) and record.quoted_on != now.date() and min(record.scored_at.values()) <= matured_at


def _is_due(record: MarketRecord, now: datetime) -> bool:
    return record.followed.settles_at is None or record.followed.settles_at <= now


def _usable(state: State | Refusal, book: Book | Refusal, ours: Mapping[Side, list[Level]]) -> Book | str:
    """The book, or why it says nothing about value."""
    if isinstance(state, Refusal):
        return state.detail
    if state.status is not Status.OPEN:
        return f"the market is {state.status}"
    return f"its book could not be read: {book.detail}" if isinstance(book, Refusal) else book.without(ours)


def _claim(writing: Writing, fund: Fund, states: Mapping[str, State | Refusal]) -> None:
    for market, held in writing.get(FUNDS, fund.id).portfolio.positions.items():
        if settled := writing.get(MARKETS, market).settled:
            proceeds = round_down(held.contracts * held.side.of(settled.payout), settled.payout_unit)
            writing.append(Claimed(fund.id, market, held.contracts, proceeds))
        elif states.get(market) == _CANCELLED:
            writing.append(
                Claimed(fund.id, market, held.contracts, round_down(held.contracts * held.entry_price, MICRO))
            )


def _mids(
    writing: Writing, books: Mapping[str, Book | str], rules: StandingRules, read_at: datetime
) -> dict[str, Decimal]:
    fresh = {
        key: book for key, book in books.items() if isinstance(book, Book) and book.age(read_at) <= rules.book_seconds
    }
    touches = {market: book.tight(rules.max_spread) for market, book in fresh.items()}
    return {key: touch.mid for key, touch in touches.items() if touch and not writing.get(MARKETS, key).settled}


def _mark(fund: Fund, held: Position, record: MarketRecord, book: Book | str, read_at: datetime) -> Mark:
    limits = fund.settings.limits
    if settled := record.settled:  # and the venue has yet to pay
        return Mark(held.side.of(settled.payout), held.side.of(settled.payout))
    if isinstance(book, str):
        return stale_mark(held, book)
    if (age := book.age(read_at)) > limits.book_seconds:
        return stale_mark(held, f"its book is {age:.0f} s old")
    return fresh_mark(held, book, book.without(record.taken.get(fund.id, {})), limits)
