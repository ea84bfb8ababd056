"""What an operator does to an account between cycles: cancel on a halt, answer for an order, change its key."""

from contextlib import suppress
from decimal import Decimal

import filelock

from oddsmith.engine.account_execution import AccountExecution, cancel_orders
from oddsmith.engine.accounts import connect
from oddsmith.engine.executing import executing
from oddsmith.engine.funds import current_portfolio, open_funds
from oddsmith.engine.mirror import mirror_of
from oddsmith.engine.paper_quotes import tend
from oddsmith.engine.resting import resting_orders
from oddsmith.engine.runtime import Runtime
from oddsmith.errors import InputError, SafetyError
from oddsmith.ledger.entries import Bound
from oddsmith.ledger.views import SHADOW


async def cancel_resting(runtime: Runtime, name: str | None) -> list[str]:
    """For halted funds; returns what is left undone. The cancels wait for no lock: a cycle may hold it long."""
    funds = open_funds(runtime, name, to_buy=False)
    for fund in funds:
        await tend(runtime, fund, None)
    live, paper = ({fund.id: fund for fund in funds if fund.mode == mode} for mode in ("live", "paper"))
    resting = {
        key: some
        for key, some in resting_orders(runtime, name).items()
        if key not in paper and not key.endswith(SHADOW)
    }
    left = []
    taken = {
        key: await cancel_orders(connect(runtime, live[key]), resting[key]) for key in resting.keys() & live.keys()
    }
    for key, orders in resting.items():
        expiry = f"{max(each.intent.rests_until or each.at for each in orders):%H:%M} UTC"
        if key not in live:
            left.append(f"{key} has orders resting until {expiry}; halt again with TRADING_MODE=live to cancel them")
            continue
        # If a cycle holds the lock, it reads the account before it does anything more.
        with suppress(filelock.Timeout):
            async with runtime.lock(f"fund-{key}", wait=False):
                await AccountExecution(runtime, live[key]).reconcile()
            taken[key] = key not in resting_orders(runtime, name)
        if not taken[key]:
            markets = ", ".join(each.intent.market for each in orders)
            left.append(f"the venue has not confirmed the cancels in {markets}; halt again, or they expire by {expiry}")
    return left


async def resolve(
    runtime: Runtime, order: str, filled: Decimal, price: Decimal | None, fee: Decimal | None
) -> tuple[str, bool]:
    """The order's fund, and whether it needed the operator's word: the venue is asked once more first."""
    funds = [fund for fund in open_funds(runtime, to_buy=False) if fund.mode != "paper"]
    fund = next((each for each in funds if order in current_portfolio(runtime, each.id).orders), None)
    if fund is None:
        known = ", ".join(key for each in funds for key in current_portfolio(runtime, each.id).orders)
        raise InputError(f"no account fund has an open order {order}" + (f"; there are: {known}" if known else ""))
    async with executing(runtime, fund):
        return fund.id, await mirror_of(runtime, fund).resolve(order, filled, price, fee)


async def rebind(runtime: Runtime, name: str) -> None:
    """Bind a fund to a new key, unless that key's account is plainly another."""
    fund = next((each for each in open_funds(runtime, name, to_buy=False) if each.mode != "paper"), None)
    if fund is None:
        raise InputError(f"{name} is not an account fund in these settings")
    account = connect(runtime, fund, rebinding=True)
    async with executing(runtime, fund):
        if problem := await mirror_of(runtime, fund).mismatch():
            raise SafetyError(f"this key does not seem to be for the account of {name}: {problem}")
        runtime.ledger.append(Bound(fund.id, account.binding))
