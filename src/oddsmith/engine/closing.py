"""Selling out by hand: first a preview, then orders that can do no worse than the lowest price previewed."""

from collections.abc import Sequence
from decimal import Decimal

from msgspec import Struct
from msgspec.structs import replace

from oddsmith.decide.checks import held_by_hand, terms_to_sell
from oddsmith.decide.situation import Situation
from oddsmith.domain.books import Side, depth, notional, walk
from oddsmith.domain.fees import Action
from oddsmith.domain.markets import venue_of
from oddsmith.domain.money import ZERO, plain, total
from oddsmith.domain.orders import Purpose, Target
from oddsmith.domain.positions import Position
from oddsmith.domain.refusals import Reason, Refusal
from oddsmith.engine.executing import executing
from oddsmith.engine.execution import booking
from oddsmith.engine.funds import Fund
from oddsmith.engine.runtime import Runtime
from oddsmith.errors import InputError, SafetyError
from oddsmith.ledger.entries import Left
from oddsmith.ledger.views import MARKETS
from oddsmith.venues.hub import readable

_FAILURES = (Reason.VENUE_UNAVAILABLE, Reason.ORDER_UNRESOLVED, Reason.OUT_OF_STEP, Reason.FOREIGN_ORDER)


class Sale(Struct, frozen=True):
    fund: str
    mode: str
    market: str
    side: Side
    held: Decimal
    cost: Decimal  # of all that is held
    contracts: Decimal = ZERO  # that can be sold, or that were
    limit: Decimal = ZERO
    proceeds: Decimal = ZERO  # after the fee
    fee: Decimal = ZERO
    problem: str = ""
    failed: bool = False  # the venue or the account could not be used


async def preview_sales(
    runtime: Runtime, funds: Sequence[Fund], market: str | None, venue: str | None, least_price: Decimal | None
) -> list[Sale]:
    """With no `least_price`, bids more than a wide spread under the last tight price are left alone."""
    sales = []
    for fund in funds:
        async with executing(runtime, fund) as execution:
            stop = None if await execution.begin(mending=False) else execution.refusals[-1]
            positions = execution.look({}).portfolio.positions
            chosen = {
                key: held for key, held in positions.items() if market in (None, key) and venue in (None, venue_of(key))
            }
            if stop and not chosen:
                raise SafetyError(f"{fund.name}: {stop.detail}")
            read = await runtime.venues.snapshots(chosen)
            situation = execution.look(readable(read))
        for key, held in chosen.items():
            sale = Sale(fund.id, fund.mode, key, held.side, held.contracts, held.cost)
            found = stop if stop and not execution.may_sell(key) else read[key]
            if isinstance(found, Refusal):
                sales.append(replace(sale, problem=found.detail, failed=True))
            else:
                sales.append(_previewed(sale, held, situation, least_price))
    if market and not sales and not any(market in fund.settings.quoting.markets for fund in funds):
        raise InputError(f"no position in {market} is held")
    return sales


async def stop_quoting(
    runtime: Runtime, funds: Sequence[Fund], market: str | None, venue: str | None
) -> dict[str, bool]:
    """Pull the quotes there until a new forecast is made. For each market that had any: whether they are gone."""
    gone: dict[str, bool] = {}
    for fund in funds:
        chosen = [
            key for key in fund.settings.quoting.markets if market in (None, key) and venue in (None, venue_of(key))
        ]
        if not chosen:
            continue
        async with executing(runtime, fund) as execution:
            with runtime.ledger.write() as writing:
                writing.append(*(Left(booking(fund).id, key) for key in writing.some(MARKETS, chosen)))
            quotes = {
                key: each.intent.market for key, each in execution.quotes().items() if each.intent.market in chosen
            }
            await execution.withdraw(quotes)
            left = {each.intent.market for each in execution.quotes().values()}
        gone |= {key: gone.get(key, True) and key not in left for key in quotes.values()}
    return gone


async def sell(runtime: Runtime, funds: Sequence[Fund], previewed: Sequence[Sale]) -> list[Sale]:
    """What was really sold, on books read afresh."""
    done = [sale for sale in previewed if not sale.contracts]
    for fund in funds:
        async with executing(runtime, fund) as execution:
            for sale in (sale for sale in previewed if sale.fund == fund.id and sale.contracts):
                earlier, fills = len(execution.refusals), []
                found = (await runtime.venues.snapshots([sale.market]))[sale.market]
                if isinstance(found, Refusal):
                    execution.refuse([found])
                else:
                    target = Target(sale.market, sale.side, ZERO, sale.limit, Purpose.CLOSE)
                    snapshots = {sale.market: found}
                    fills = await execution.pursue([target], execution.look(snapshots), snapshots)
                sold, fee = total(fill.contracts for fill in fills), total(fill.fee for fill in fills)
                proceeds = total(fill.contracts * fill.price for fill in fills) - fee
                refusals = execution.refusals[earlier:]
                left = f"{plain(sale.held - sold)} are still held" if sold < sale.held else ""
                problem = refusals[0].detail if refusals else left
                failed = any(each.reason in _FAILURES for each in refusals)
                done.append(replace(sale, contracts=sold, proceeds=proceeds, fee=fee, problem=problem, failed=failed))
    return done


def _previewed(sale: Sale, held: Position, situation: Situation, least_price: Decimal | None) -> Sale:
    prospect, spread, sellable = situation.prospects[sale.market], situation.limits.max_spread, situation.sellable(held)
    terms = terms_to_sell(prospect, situation)
    if isinstance(terms, Refusal):
        return replace(sale, problem=terms.detail)
    worth = prospect.book.bids(held.side)[0].price if prospect.book.tight(spread) else held.mark.tight_price
    floor = max(ZERO, worth - spread) if least_price is None else least_price
    taken = walk((bid for bid in prospect.available.bids(held.side) if bid.price >= floor), sellable)
    fee, left = total(terms.fees.charged(Action.SELL, taken)), sellable - depth(taken)
    problem = held_by_hand(sale.market, held).detail if sellable < held.contracts else ""
    if left:
        problem = f"{plain(left)} have no bid at {plain(floor)} or more; --min-price goes lower"
    limit = taken[-1].price if taken else ZERO
    return replace(sale, contracts=depth(taken), limit=limit, proceeds=notional(taken) - fee, fee=fee, problem=problem)
