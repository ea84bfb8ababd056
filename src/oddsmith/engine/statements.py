"""One statement of an account, set against the ledger. What takes several readings is in `mirror`."""

from datetime import timedelta

from msgspec.structs import replace

from oddsmith.brokers import recovery
from oddsmith.catalog.twins import Outline
from oddsmith.decide.quoting_rules import MOST_MINUTES
from oddsmith.domain.accounts import Statement
from oddsmith.domain.markets import Market
from oddsmith.domain.money import CENT, total
from oddsmith.engine.accounts import Account
from oddsmith.engine.following import follow
from oddsmith.engine.funds import Fund
from oddsmith.engine.rewinds import Watermarks, forgotten, halt_rewound, take_over
from oddsmith.engine.runtime import Runtime
from oddsmith.ledger.entries import Adopted, Transferred
from oddsmith.ledger.store import Reading, Writing
from oddsmith.ledger.views import FUNDS, MARKETS, SEEN

_LONGEST_REST = timedelta(minutes=MOST_MINUTES)


async def follow_markets(runtime: Runtime, venue: str, statement: Statement) -> None:
    markets = {*statement.holdings, *(fill.market for fill in statement.fills)}
    with runtime.ledger.read() as reading:
        new = sorted(markets - reading.some(MARKETS, markets).keys())
    if new:
        read = await runtime.venues.readers[venue].markets(new)
        # A holding counts even where its market cannot be read.
        outlines = [
            Outline.of_market(each) if isinstance(each, Market) else Outline(key, key, "", key, "", None)
            for key, each in read.items()
        ]
        with runtime.ledger.write() as writing:
            follow(runtime, writing, outlines)


async def halt_if_rewound(runtime: Runtime, fund: Fund, account: Account, statement: Statement) -> None:
    """Before trades that the ledger has never heard of are booked as made by hand, ask whether they were its own."""
    with runtime.ledger.read() as reading:
        record, new = reading.get(FUNDS, fund.id), unseen(reading, fund.id, statement)
    known = {*(each.venue_id for each in record.portfolio.orders.values()), *(each.id for each in new.orders)} - {None}
    strange, evidence = [each for each in new.fills if each.order not in known], None
    watermarks = Watermarks(runtime, fund.id, live=fund.mode == "live") if runtime.postgres else None
    if record.reconciled_at and "live" in (record.mode, fund.mode):  # another home's fund may trade what this observes
        behind = await account.reader.orders_since(min(each.at for each in strange) - _LONGEST_REST) if strange else []
        theirs = {each.order for each in strange}
        with runtime.ledger.read() as reading:
            evidence = forgotten(reading, fund.id, [*new.orders, *(each for each in behind or () if each.id in theirs)])
        if behind is None and watermarks and watermarks.missing:
            evidence = f"it has no record of a trade in {strange[0].market}, and this machine is new to it"
    if fund.mode == "live" and take_over(runtime, account.name) and statement.holdings:
        evidence = "another ledger on this machine was the last to trade it"
    if evidence:
        halt_rewound(runtime, fund.id, evidence)
    if watermarks and watermarks.missing:
        watermarks.lift()


def unseen(reading: Reading, fund: str, statement: Statement) -> Statement:
    def seen(record: str) -> bool:
        return bool(reading.find(SEEN, f"{fund} {record}"))

    return replace(
        statement,
        fills=[each for each in statement.fills if not seen(each.id) and not seen(f"order {each.order}")],
        orders=[each for each in statement.orders if each.open or not seen(f"order {each.id}")],
        transfers=[each for each in statement.transfers if not seen(each.id)],
    )


def vanished(writing: Writing, fund: str, gap: recovery.Gap, statement: Statement) -> str | None:
    """A position that is gone for nothing is likelier to be a bad reply, and writing it off would buy it again."""
    if gap.cash - total(each.amount for each in statement.transfers) >= CENT:
        return None
    held, traded = writing.get(FUNDS, fund).portfolio.positions, {each.market for each in statement.fills}
    gone = (
        key for key, now in gap.holdings.items() if key in held and (now is None or now.contracts < held[key].contracts)
    )
    return next((key for key in gone if key not in traded and not writing.get(MARKETS, key).settled), None)


def adopt(writing: Writing, fund: str, gap: recovery.Gap, statement: Statement) -> None:
    portfolio, moot = writing.get(FUNDS, fund).portfolio, [each.id for each in statement.fills]
    moved = total(each.amount for each in statement.transfers)
    unexplained = portfolio.cash + gap.cash - portfolio.adopted(gap.holdings, writing.now).cash
    # A listed transfer may still be pending. It counts if the cash fits it better than it fits none.
    if abs(unexplained - moved) < abs(unexplained):
        writing.append(Transferred(fund, moved, tuple(each.id for each in statement.transfers)))
    writing.append(Adopted(fund, portfolio.cash + gap.cash, gap.holdings, tuple(moot)))
