"""Making markets: first pull every quote that is no longer right, then post those that are missing."""

from collections.abc import Mapping, Sequence

from oddsmith.decide.quoting import new_quotes, stale_quotes, unforecast
from oddsmith.domain.markets import venue_of
from oddsmith.domain.orders import Intent
from oddsmith.domain.refusals import Refusal
from oddsmith.engine.executing import executing
from oddsmith.engine.execution import Execution, booking, fresh_forecasts
from oddsmith.engine.funds import Fund, current_portfolio
from oddsmith.engine.runtime import Runtime
from oddsmith.ledger.views import MARKETS
from oddsmith.venues.hub import Snapshot, readable

_PULLS = 4


async def quote(runtime: Runtime, fund: Fund, venue: str | None) -> None:
    """Bring the fund's quotes up to date."""
    listed = [market for market in fund.settings.quoting.markets if venue in (None, venue_of(market))]
    if not (listed and fund.playbooks):
        return
    async with executing(runtime, fund) as execution:
        if not await execution.begin():
            await execution.withdraw(execution.quotes())  # what is held is in doubt, and with it every price
            return
        forecast = _forecast(runtime, execution, fund, listed)
        read = await runtime.venues.snapshots(forecast)
        quotable, changed = await _pull_stale(execution, fund, read)
        for market, snapshot in quotable.items():
            # The real book has our orders in it, so one read before they changed no longer says what others bid.
            found = (await runtime.venues.snapshots([market]))[market] if changed and fund.mode != "paper" else snapshot
            changed |= await _post(execution, fund, market, found)


async def pull_quotes(runtime: Runtime, fund: Fund) -> None:
    """Cancel them all, as when nothing will be left running to watch them."""
    orders = current_portfolio(runtime, booking(fund).id).orders
    if not any(order.intent.posting for order in orders.values()):
        return
    async with executing(runtime, fund) as execution:
        await execution.withdraw(execution.quotes())
        # A cancel may fail, and one that was cut off on its way to the venue must first be found there.
        for _ in range(_PULLS if fund.mode == "live" else 1):
            if execution.quotes():
                await execution.begin(mending=False)
                await execution.withdraw(execution.quotes())


def _forecast(runtime: Runtime, execution: Execution, fund: Fund, markets: Sequence[str]) -> list[str]:
    """Those worth reading. Beginning has already withdrawn the quotes in the others."""
    with runtime.ledger.read() as reading:
        records, now = reading.some(MARKETS, markets), runtime.clock.now()
    fresh = [market for market in markets if market in records and fresh_forecasts(records[market], fund, now)]
    settled = {market for market, record in records.items() if record.settled}
    execution.refuse([unforecast(market) for market in markets if market not in fresh and market not in settled])
    return fresh


async def _pull_stale(
    execution: Execution, fund: Fund, read: Mapping[str, Snapshot | Refusal]
) -> tuple[dict[str, Snapshot], bool]:
    """The markets that lack a quote and may have one, and whether any was pulled."""
    situation = execution.look(readable(read))
    stale, refusals, quotable = list[str](), list[Refusal](), {}
    for market, found in read.items():
        quotes = situation.portfolio.quotes(market)
        if isinstance(found, Refusal):
            stale, refusals = [*stale, *quotes], [*refusals, found]
            continue
        keys, refusal = stale_quotes(situation.prospects[market], situation, fund.settings.quoting)
        stale += keys
        if refusal:
            refusals.append(refusal)
        elif len(quotes) - len(keys) < 2:
            quotable[market] = found
    await execution.withdraw(stale)
    execution.refuse(refusals)
    return quotable, bool(stale)


async def _post(execution: Execution, fund: Fund, market: str, found: Snapshot | Refusal) -> bool:
    """Whether anything was tried."""
    if isinstance(found, Refusal):
        execution.refuse([found])
        return False
    situation = execution.look({market: found})
    outcomes = new_quotes(situation.prospects[market], situation, fund.settings.quoting)
    execution.refuse([each for each in outcomes if isinstance(each, Refusal)])
    intents = [each for each in outcomes if isinstance(each, Intent)]
    for intent in intents:
        await execution.send([intent], {market: found}, situation.portfolio.equity)
    return bool(intents)
