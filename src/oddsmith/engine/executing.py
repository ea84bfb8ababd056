"""Taking a fund's lock, and with it the right to change its portfolio."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext

from oddsmith.engine.execution import Execution
from oddsmith.engine.funds import Fund
from oddsmith.engine.rewinds import Watermarks
from oddsmith.engine.runtime import Runtime
from oddsmith.errors import InputError


@asynccontextmanager
async def executing(runtime: Runtime, fund: Fund) -> AsyncIterator[Execution]:
    async with runtime.lock(f"fund-{fund.id}"):
        if fund.mode == "paper":
            yield Execution(runtime, fund)
        else:
            from oddsmith.engine.account_execution import AccountExecution  # a paper fund never loads what signs

            watermarks = Watermarks(runtime, fund.id, live=fund.mode == "live")
            watermarks.check()
            yield AccountExecution(runtime, fund)
            watermarks.check()


def require_an_account(runtime: Runtime) -> None:
    if runtime.environment.live and not any(each.account for each in runtime.settings.funds.values()):
        raise InputError("TRADING_MODE is live, but no fund has an account; set EXCHANGE_ID, or unset TRADING_MODE")


def accounts_of(runtime: Runtime, funds: Sequence[Fund]) -> AbstractAsyncContextManager[None]:
    """Connect the account funds among these and hold the live ones, or refuse to start."""
    require_an_account(runtime)
    accounts = [fund for fund in funds if fund.mode != "paper"]
    if not accounts:
        return nullcontext()
    from oddsmith.engine.accounts import holding_accounts

    return holding_accounts(runtime, accounts)
