"""Selling out by hand: first a preview, then orders that can do no worse than the lowest price previewed."""

from collections.abc import Sequence
from decimal import Decimal

from msgspec import Struct
from msgspec.structs import replace

from oddsmith.decide.checks import terms_to_sell
from oddsmith.decide.reconcile import reconcile
from oddsmith.domain.books import Side, depth, notional, walk
from oddsmith.domain.fees import Action
from oddsmith.domain.markets import venue_of
from oddsmith.domain.money import ZERO, plain, total
from oddsmith.domain.orders import Purpose, Target
from oddsmith.domain.refusals import Refusal
from oddsmith.engine.execution import executing
from oddsmith.engine.funds import Fund
from oddsmith.engine.runtime import Runtime
from oddsmith.errors import InputError
from oddsmith.ledger.views import FUNDS
from oddsmith.venues.hub import Snapshot


class Sale(Struct, frozen=True):
    fund: str
    market: str
    side: Side
    held: Decimal
    cost: Decimal  # of all that is held
    contracts: Decimal = ZERO  # that can be sold, or that were
    limit: Decimal = ZERO
    proceeds: Decimal = ZERO  # after the fee
    fee: Decimal = ZERO
    problem: str = ""


async def preview_sales(
    runtime: Runtime, funds: Sequence[Fund], market: str | None, venue: str | None, least_price: Decimal | None
) -> list[Sale]:
    """With no `least_price`, bids more than a wide spread under the last tight price are left alone."""
    sales = []
    for fund in funds:
        async with executing(runtime, fund) as execution:
            with runtime.ledger.read() as reading:
                positions = reading.get(FUNDS, fund.id).portfolio.positions
            chosen = {
                key: held for key, held in positions.items() if market in (None, key) and venue in (None, venue_of(key))
            }
            read = await runtime.venues.snapshots(chosen)
            with runtime.ledger.read() as reading:
                situation = execution.situation(reading, {k: v for k, v in read.items() if isinstance(v, Snapshot)})
        for key, held in chosen.items():
            sale, found = Sale(fund.id, key, held.side, held.contracts, held.cost), read[key]
            terms = found if isinstance(found, Refusal) else terms_to_sell(situation.prospects[key], situation)
            if isinstance(terms, Refusal):
                sales.append(replace(sale, problem=terms.detail))
                continue
            prospect, spread = situation.prospects[key], situation.limits.max_spread
            worth = prospect.book.bids(held.side)[0].price if prospect.book.tight(spread) else held.mark.tight_price
            floor = max(ZERO, worth - spread) if least_price is None else least_price
            taken = walk((bid for bid in prospect.available.bids(held.side) if bid.price >= floor), held.contracts)
            fee, left = total(terms.fees.charged(Action.SELL, taken)), held.contracts - depth(taken)
            problem = f"{plain(left)} have no bid at {plain(floor)} or more; --min-price goes lower" if left else ""
            limit = taken[-1].price if taken else ZERO
            sales.append(
                replace(
                    sale, contracts=depth(taken), limit=limit, proceeds=notional(taken) - fee, fee=fee, problem=problem
                )
            )
    if market and not sales:
        raise InputError(f"no position in {market} is held")
    return sales


async def sell(runtime: Runtime, funds: Sequence[Fund], previewed: Sequence[Sale]) -> list[Sale]:
    """What was really sold, on books read afresh."""
    done = [sale for sale in previewed if not sale.contracts]
    for fund in funds:
        sales = [sale for sale in previewed if sale.fund == fund.id and sale.contracts]
        async with executing(runtime, fund) as execution:
            read = await runtime.venues.snapshots(sale.market for sale in sales)
            for sale in sales:
                found, fills = read[sale.market], []
                refusals = [found] if isinstance(found, Refusal) else []
                if isinstance(found, Snapshot):
                    with runtime.ledger.read() as reading:
                        situation = execution.situation(reading, {sale.market: found})
                    intents, refusals = reconcile(
                        [Target(sale.market, sale.side, ZERO, sale.limit, Purpose.CLOSE)], situation
                    )
                    fills = (
                        await execution.send(intents, {sale.market: found}, situation.portfolio.equity)
                        if intents
                        else []
                    )
                execution.refuse(refusals)
                sold, fee = total(fill.contracts for fill in fills), total(fill.fee for fill in fills)
                proceeds = total(fill.contracts * fill.price for fill in fills) - fee
                problem = (
                    refusals[0].detail
                    if refusals
                    else f"{plain(sale.held - sold)} are still held"
                    if sold < sale.held
                    else ""
                )
                done.append(replace(sale, contracts=sold, proceeds=proceeds, fee=fee, problem=problem))
    return done
