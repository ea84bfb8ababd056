"""Stamping estimates and appending them. This is all that research of any kind can do to the ledger."""

from collections.abc import Iterable, Mapping, Sequence

from oddsmith.catalog.twins import Outline
from oddsmith.config.playbooks import Playbook
from oddsmith.config.settings import MANUAL
from oddsmith.decide.checks import held_by_hand
from oddsmith.decide.standing import Score, score_of
from oddsmith.domain.books import Book
from oddsmith.domain.forecasts import Estimate, Forecast, Rationale
from oddsmith.domain.markets import Status, venue_of
from oddsmith.domain.refusals import Refusal
from oddsmith.engine.following import follow
from oddsmith.engine.funds import Fund, describe, fund_ids, fund_taking, open_funds
from oddsmith.engine.lookup import snapshot_of
from oddsmith.engine.resting import own_bids
from oddsmith.engine.runtime import Runtime
from oddsmith.errors import InputError
from oddsmith.ledger.entries import Forecasted, Refused
from oddsmith.ledger.store import Writing
from oddsmith.ledger.views import FUNDS, MARKETS
from oddsmith.research.job import Finding
from oddsmith.venues.hub import Snapshot


def record_forecasts(
    runtime: Runtime,
    playbook: Playbook,
    funds: Sequence[Fund],
    findings: Sequence[Finding],
    snapshots: Mapping[str, Snapshot],
    *,
    oversees: bool = False,
) -> list[Forecasted]:
    """`snapshots` must have been read after the findings were made: a forecast is scored at the price that it left."""
    recorded = []
    with runtime.ledger.write() as writing:
        follow(runtime, writing, [Outline.of_market(snapshots[each.estimate.market].market) for each in findings])
        resting = own_bids(writing)
        for finding in findings:
            market = finding.estimate.market
            addressed = fund_ids(funds, playbook, venue_of(market))
            snapshot = Snapshot(snapshots[market].market, snapshots[market].book.without(resting.get(market, {})))
            forecast = Forecast(
                finding.estimate, playbook.version, writing.now, snapshot.book.touch, addressed, oversees
            )
            score = _score(runtime, writing, forecast, snapshot)
            scored, why_not = (None, score) if isinstance(score, str) else (score, "")
            recorded.append(Forecasted(market, forecast, finding.rationale, scored, why_not))
            writing.append(recorded[-1])
    return recorded


async def stamp(
    runtime: Runtime,
    playbook: Playbook,
    funds: Sequence[Fund],
    findings: Sequence[Finding],
    before: Mapping[str, Snapshot],
    *,
    oversees: bool = False,
) -> None:
    """Record findings against books read now. One with no book was still paid for: it is kept, unscored."""
    if findings:
        empty = Book((), (), runtime.clock.now())
        read = await runtime.venues.snapshots(finding.estimate.market for finding in findings)
        after = {
            key: each if isinstance(each, Snapshot) else Snapshot(before[key].market, empty)
            for key, each in read.items()
        }
        record_forecasts(runtime, playbook, funds, findings, after, oversees=oversees)


def refused(refusals: Iterable[Refusal], funds: Iterable[str | None]) -> list[Refused]:
    refusals = list(refusals)
    return [Refused(fund, each.market, each.reason, each.detail) for fund in funds for each in refusals]


async def submit_own(runtime: Runtime, estimate: Estimate, thesis: str, fund_name: str | None) -> Forecasted:
    """The operator's own forecast. It needs no sources, and the next cycle sizes it."""
    fund = _fund_for_own(runtime, fund_name, venue_of(estimate.market))
    snapshot = await snapshot_of(runtime, estimate.market)
    status = snapshot.market.state.status
    if status not in (Status.OPEN, Status.PAUSED):
        raise InputError(f"{estimate.market} is {status}; it is too late to forecast it")
    funds, finding = open_funds(runtime, fund.name), Finding(estimate, Rationale(thesis=thesis))
    return record_forecasts(
        runtime, runtime.playbook(MANUAL), funds, [finding], {estimate.market: snapshot}, oversees=True
    )[0]


def unmanaged(runtime: Runtime, fact: Forecasted) -> list[Refusal]:
    """Holdings in its market that the forecast cannot sell, whatever stop it sets."""
    with runtime.ledger.read() as reading:
        records = reading.some(FUNDS, fact.forecast.funds).values()
    positions = (
        each.portfolio.positions.get(fact.market)
        for each in records
        if not describe(runtime, each).settings.manage_positions
    )
    return [held_by_hand(fact.market, held) for held in positions if held and held.by_hand]


def _fund_for_own(runtime: Runtime, name: str | None, venue: str) -> Fund:
    fund = fund_taking(runtime, name)
    if not fund.playbook(MANUAL):
        raise InputError(
            f'your own forecasts need a fund that lists "{MANUAL}" among its playbooks; {fund.name} does not'
        )
    if venue not in fund.venues:
        raise InputError(f"the fund {fund.name} does not trade on {venue}")
    return fund


def _score(runtime: Runtime, writing: Writing, forecast: Forecast, snapshot: Snapshot) -> Score | str:
    """The forecast's score, or why it does not count."""
    rules, market = runtime.settings.standing, snapshot.market
    record, touch = writing.get(MARKETS, market.id), snapshot.book.tight(rules.max_spread)
    if forecast.version in record.forecast_by:
        return "only a version's first forecast on a market counts"
    if runtime.venues.readers[venue_of(market.id)].play_money:
        return "prices on a demo host never count"
    if record.settled or market.state.status is not Status.OPEN:
        return "the market was not open"
    if touch is None:
        return f"there was no two-sided book with a spread of at most {rules.max_spread}"
    if (age := snapshot.book.age(forecast.at)) > rules.book_seconds:
        return f"the book was {age:.0f} s old"
    if market.terms is None:
        return market.untradable
    return score_of(forecast.estimate, touch, market.terms.fees, forecast.at, rules)
