"""Whether everything that a cycle needs is in order. It only reads, and spends nothing."""

from collections.abc import AsyncIterator, Iterator
from decimal import Decimal
from typing import Literal

from msgspec import Struct

from oddsmith.config.environment import KEY_VARIABLES
from oddsmith.decide.checks import unresolved
from oddsmith.decide.starved import starved
from oddsmith.domain.accounts import Statement
from oddsmith.domain.money import ONE, dollars, total
from oddsmith.engine.accounts import connect
from oddsmith.engine.allowances import allowance
from oddsmith.engine.executing import require_an_account
from oddsmith.engine.funds import Fund, choose, describe, distinct_playbooks, fund_records
from oddsmith.engine.rewinds import REWOUND, Watermarks
from oddsmith.engine.runtime import Runtime
from oddsmith.engine.sockets import socket_of
from oddsmith.errors import OddsmithError
from oddsmith.ledger.views import FundRecord
from oddsmith.venues.transport import ServiceError, wrong_clock

_MOST_SKEW = 5  # seconds; Kalshi is known to accept this much
# What a venue's smallest order costs at its lowest price, and at even odds.
_SMALLEST_ORDERS = {
    "kalshi": ("0.01", "0.52"),
    "polymarket": ("1", "2.56"),
    "polymarket-us": ("0.02", "0.53"),
    "jupiter": ("5", "5"),
}


class Check(Struct, frozen=True):
    subject: str
    verdict: Literal["ok", "warning", "failure"]
    finding: str
    remedy: str = ""


async def examine(runtime: Runtime, name: str | None, venue: str | None) -> list[Check]:
    with runtime.ledger.write() as writing:  # which shows that it can be written to
        records = {
            key: each for key, each in choose(fund_records(runtime, writing), name).items() if not each.retired_at
        }
        checks = [Check("ledger", "ok", f"{writing.head().entries:,} entries; `oddsmith verify` checks them all")]
    if runtime.postgres:
        checks.append(Check("database", "ok", f"the ledger is in {runtime.postgres.name}"))
    if runtime.settings.workers.enabled:
        checks += _workers(runtime)
    try:
        require_an_account(runtime)
    except OddsmithError as error:
        checks.append(Check("mode", "failure", str(error)))
    funds = [fund for record in records.values() if (fund := describe(runtime, record, venue)).venues]
    funds = [fund for fund in funds if fund.mode == "paper" or fund.name in runtime.settings.funds]
    for each in sorted({each for fund in funds for each in fund.venues}):
        runtime.progress(f"Checking {each}")
        signs = each != "jupiter" and any(fund.settings.account == each for fund in funds)
        checks.append(await _venue(runtime, each, signs=signs))
        if checks[-1].verdict != "failure":
            checks.append(await _socket(runtime, each))
    for fund in funds:
        runtime.progress(f"Checking {fund.id}")
        record = records[fund.id]
        checks += [
            Check(fund.id, "failure", problem, "Mend the playbook, or take it out of the fund")
            for problem in fund.broken
        ]
        if record.opened.configured and fund.name not in runtime.settings.funds:
            remedy = f"List [funds.{fund.name}] again, or `oddsmith fund retire {fund.name}`"
            checks.append(Check(fund.id, "warning", "it is not in these settings, so it buys no more", remedy))
        elif fund.mode == "paper":
            checks += _limits(runtime, fund, record, record.portfolio.equity)
        else:
            checks += [check async for check in _account(runtime, fund, record)]
    return checks + [check async for check in _models(runtime, funds)]


def _workers(runtime: Runtime) -> Iterator[Check]:
    from oddsmith.engine.desk import workers_database
    from oddsmith.workers.fleet import EVERY_WORKER, count, team_of

    try:
        postgres = workers_database(runtime)
    except OddsmithError as error:
        yield Check("workers", "failure", str(error))
        return
    if postgres:
        team = team_of(runtime.environment)
        fitting, running = count(postgres, team), count(postgres, EVERY_WORKER)
        finding = f"{fitting} of {running} can take jobs" + ("" if fitting else ", so this machine does the research")
        if fitting == running > 0:
            yield Check("workers", "ok", finding)
        else:
            yield Check("workers", "warning", finding, f"Start `oddsmith worker` with what this machine has: {team}")


async def _venue(runtime: Runtime, venue: str, *, signs: bool) -> Check:
    try:
        reply = await runtime.venues.readers[venue].probe()
    except ServiceError as error:
        return Check(venue, "failure", str(error), "Check the network, and that the venue serves your region")
    if (skew := reply.clock_error(runtime.clock.now())) is None:
        return Check(venue, "warning", "it answers, but does not give its time, so the clock was not checked")
    if abs(skew) <= _MOST_SKEW:
        return Check(venue, "ok", f"it answers, and its clock is within {_MOST_SKEW} s of this machine's")
    return Check(
        venue,
        "failure" if signs else "warning",
        wrong_clock(skew),
        "Turn on network time; signed requests fail without it",
    )


async def _socket(runtime: Runtime, venue: str) -> Check:
    subject, socket = f"{venue}: socket", socket_of(runtime, venue)
    if isinstance(socket, str):
        return Check(subject, "ok", f"`start` will poll: {socket}")
    try:
        async with socket.open():
            return Check(subject, "ok", "it connects")
    except ServiceError as error:
        remedy = "Check any key, and that the network allows WebSockets"
        return Check(subject, "warning", f"`start` will poll, and so see moves later: {error}", remedy)


async def _account(runtime: Runtime, fund: Fund, record: FundRecord) -> AsyncIterator[Check]:
    portfolio, variables = record.portfolio, " and ".join(KEY_VARIABLES[fund.venues[0]])
    try:
        account = connect(runtime, fund)
        if account.address:
            yield Check(f"{fund.id}: wallet", "ok", f"{account.address}; check that this is the one you mean to use")
        reader = account.reader
        statement = await reader.statement(runtime.clock.now(), {})
    except OddsmithError as error:
        refused = isinstance(error, ServiceError) and error.status in (401, 403)
        remedy = f"Check the clock, and that {variables} are one pair, made on this host and not revoked"
        if fund.settings.account == "jupiter":
            remedy = "Check JUPITER_API_KEY, and that Jupiter serves your region"
        yield Check(f"{fund.id}: key", "failure", str(error), remedy if refused else "")
        return
    mode = "orders will be sent" if fund.mode == "live" else "it only observes until TRADING_MODE=live"
    yield Check(
        f"{fund.id}: key",
        "ok",
        f"{'the venue and the Solana node answer' if account.address else 'the venue accepts it'}; {mode}",
    )
    try:
        for problem in (problems := await reader.trading_problems()):
            yield Check(f"{fund.id}: rights", "failure" if fund.mode == "live" else "warning", problem)
        if account.address and not problems:
            yield Check(f"{fund.id}: rights", "ok", "the node is on mainnet, and the wallet has SOL for fees")
    except ServiceError as error:
        yield Check(f"{fund.id}: rights", "warning", f"they could not be checked: {error}")
    yield _balance(fund, statement)
    ours = {order.venue_id for order in portfolio.orders.values()}
    for order in (each for each in statement.orders if each.open and each.id not in ours):
        finding = f"order {order.id} in {order.market} is not this fund's, and stops its trading"
        yield Check(f"{fund.id}: orders", "failure", finding, "Cancel it at the venue")
    if doubt := unresolved(portfolio):
        yield Check(f"{fund.id}: orders", "failure", doubt.detail)
    if evidence := Watermarks(runtime, fund.id, live=fund.mode == "live").evidence():
        remedy = "The next cycle halts the fund, and says what to do"
        yield Check(f"{fund.id}: ledger", "warning", f"{REWOUND}: {evidence}", remedy)
    held = total(each.cost for each in statement.holdings.values())
    for check in _limits(
        runtime, fund, record, statement.cash + (held if statement.value is None else statement.value)
    ):
        yield check


def _balance(fund: Fund, statement: Statement) -> Check:
    subject, allowed = f"{fund.id}: balance", fund.settings.shards
    usable = {
        number: statement.shards.get(number, Decimal(0))
        for number in (statement.shards if allowed is None else allowed)
    }
    finding = ", ".join(f"{dollars(cash)} on shard {number}" for number, cash in usable.items()) or "shards lists none"
    if max(usable.values(), default=0) < Decimal(_SMALLEST_ORDERS[fund.venues[0]][1]):
        return Check(subject, "failure", finding, "Deposit, or move cash to a shard that the fund's `shards` allows")
    if min(usable.values()) <= 0:
        return Check(subject, "warning", finding, "Markets on an empty shard are refused until you move cash there")
    return Check(subject, "ok", f"{finding}; {len(statement.holdings)} positions")


def _limits(runtime: Runtime, fund: Fund, record: FundRecord, equity: Decimal) -> Iterator[Check]:
    subject = f"{fund.id}: limits"
    if record.portfolio.halted:
        yield Check(subject, "warning", f"it is halted: {record.portfolio.halted}", "`oddsmith resume` lets it buy")
    with runtime.ledger.read() as reading:
        budgets = {
            each.name: ONE if each.spec.method == "baskets" else allowed.budget
            for each in fund.playbooks
            if (allowed := allowance(runtime, reading, fund, each.version))
            and allowed.trust
            and not (allowed.frozen or each.idle)
        }
    if not budgets:
        yield Check(
            subject,
            "failure",
            "none of its playbooks may buy",
            "Give it one that is not idle, frozen or fixed at no trust",
        )
        return
    cheapest, usual = (
        min(map(Decimal, costs)) for costs in zip(*map(_SMALLEST_ORDERS.__getitem__, fund.venues), strict=True)
    )
    remedy = f"Raise it in [funds.{fund.name}], or add money"
    if found := starved(fund.settings.limits, equity, budgets, cheapest):
        yield Check(subject, "failure", f"no order is possible: {'; '.join(found)}", remedy)
    elif found := starved(fund.settings.limits, equity, budgets, usual):
        yield Check(
            subject, "warning", f"the smallest order at even odds costs {dollars(usual)}: {'; '.join(found)}", remedy
        )
    else:
        yield Check(subject, "ok", f"they allow orders on an equity of {dollars(equity)}")


async def _models(runtime: Runtime, funds: list[Fund]) -> AsyncIterator[Check]:
    playbooks = distinct_playbooks(funds)
    if idle := [each.name for each in playbooks if each.idle]:
        yield Check(
            "model",
            "warning",
            f"none is set, so {', '.join(idle)} {'is' if len(idle) == 1 else 'are'} idle",
            "Set LLM_PROVIDER, LLM_MODEL and LLM_API_KEY",
        )
    if models := sorted({model for each in playbooks for model in each.models}):
        runtime.progress("Checking the model")
        from oddsmith.engine.desk import desk_of

        desk = desk_of(runtime)
        for model in models:
            try:
                await desk.probe(model)
                yield Check(
                    f"model {model}", "ok", "the provider accepts the key and lists the model, and its price is known"
                )
            except OddsmithError as error:
                yield Check(f"model {model}", "failure", str(error))
