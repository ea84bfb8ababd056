"""Funds are eras: each starts from its own bankroll, inherits nothing, and stays readable once retired."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal

from msgspec.structs import replace

from oddsmith.config.files import checked_name
from oddsmith.config.playbooks import Playbook
from oddsmith.config.settings import ACCOUNT_FUND, MANUAL, RESEARCH_FUND, FundSettings
from oddsmith.decide.situation import Allowance
from oddsmith.decide.standing import Rank
from oddsmith.domain.books import Level, Side
from oddsmith.domain.forecasts import playbook_of
from oddsmith.domain.markets import venue_of
from oddsmith.domain.money import ONE, ZERO
from oddsmith.domain.portfolio import OpenOrder
from oddsmith.engine.runtime import Runtime
from oddsmith.errors import InputError, SafetyError
from oddsmith.ledger.entries import Enlisted, FundOpened, FundRetired, Halted, Mode, Replaced, Resumed, VersionAdopted
from oddsmith.ledger.standings import version_standing
from oddsmith.ledger.store import Reading, Writing
from oddsmith.ledger.views import EXPERIMENTS, FUNDS, PLAYBOOKS, SHADOW, FundRecord, shadow_of
from oddsmith.venues.protocol import VENUES, market_id


@dataclass(frozen=True)
class Fund:
    """A fund as the ledger and the settings describe it together."""

    id: str  # its name, then `name/2` and so on for later eras
    settings: FundSettings
    playbooks: tuple[Playbook, ...]  # none once it may no longer buy
    venues: tuple[str, ...]  # where it may buy now
    mode: Mode = "paper"
    broken: tuple[str, ...] = ()  # why playbooks could not be loaded
    places: Mapping[str, str] = field(default_factory=dict)  # what runs for each playbook that it lists
    reach: tuple[str, ...] = ()  # where its experts may buy now

    @property
    def shadow(self) -> "Fund":
        return Fund(shadow_of(self.id), self.settings, self.playbooks, self.venues)

    @property
    def name(self) -> str:
        return name_of(self.id)

    def may_buy(self, playbook: str, venue: str | None) -> bool:
        """On paper, an expert can be given a market on any venue. None is anywhere."""
        found = self.playbook(playbook)
        return found is not None and venue in (None, *(self.reach if found.spec.method == "expert" else self.venues))

    def replacing(self, playbook: str, by: str | None) -> list[Replaced]:
        return [Replaced(self.id, listed, by) for listed, running in self.places.items() if running == playbook]

    def playbook(self, name: str) -> Playbook | None:
        return next((playbook for playbook in self.playbooks if playbook.name == name), None)


def name_of(fund: str) -> str:
    return fund.removesuffix(SHADOW).partition("/")[0]


def fund_records(runtime: Runtime, reading: Reading) -> dict[str, FundRecord]:
    """Every era, and as they would start, the configured funds that nothing has opened yet."""
    records = {key: record for key, record in reading.live(FUNDS).items() if not key.endswith(SHADOW)}
    for name, settings in runtime.settings.funds.items():
        known = records.get(name)
        # An account that was never read may still be corrected, such as after a wrong EXCHANGE_ID.
        if known is None or (known.opened.account not in (None, settings.account) and not known.binding):
            records[name] = FundRecord.new(opening(name, settings, configured=True), runtime.clock.now())
    order = list(runtime.settings.funds)
    return dict(sorted(records.items(), key=lambda pair: (*order, name_of(pair[0])).index(name_of(pair[0]))))


def choose(records: dict[str, FundRecord], name: str | None) -> dict[str, FundRecord]:
    """A name stands for its latest era, and `name/1` for its first. With no name: all that still have work to do."""
    if name is None:
        return {key: each for key, each in records.items() if not each.retired_at or _winds_down(records, key)}
    eras = _eras(records, name_of(name))
    key = name.removesuffix("/1") if "/" in name else eras[-1] if eras else name
    if key not in records:
        advice = "; to add a real account, set EXCHANGE_ID" if name == ACCOUNT_FUND else ""
        raise InputError(f"there is no fund {name}; there are: {', '.join(records)}{advice}")
    return {key: records[key]}


def describe(runtime: Runtime, record: FundRecord, venue: str | None = None) -> Fund:
    opened, listed = record.opened, runtime.settings.funds.get(record.opened.name)
    if listed and listed.account != opened.account:
        if not record.retired_at:
            was, now = (f"the {each} account" if each else "a paper fund" for each in (opened.account, listed.account))
            raise InputError(f"the fund {opened.name} is {was}, but the settings make it {now}; give that another name")
        listed = None
    settings = listed or FundSettings(venues=opened.venues, playbooks=opened.playbooks, account=opened.account)
    if settings.quoting.markets:
        settings = replace(settings, quoting=replace(settings.quoting, markets=_quoted(opened.name, settings)))
    places = {name: by for name in settings.playbooks + record.enlisted if (by := record.replaced.get(name, name))}
    # What the operator fixed for a playbook binds whatever runs in its place.
    fixed = {places[name]: each for name, each in settings.fixed.items() if name in places}
    settings, playbooks, broken = (
        replace(settings, playbooks=tuple(dict.fromkeys(places.values())), fixed=fixed),
        [],
        [],
    )
    for name in settings.playbooks if not record.retired_at and (listed or not opened.configured) else ():
        try:
            playbooks.append(runtime.playbook(name))
        except InputError as error:
            broken.append(str(error))
    mode: Mode = "paper" if not opened.account else "live" if runtime.environment.live else "observe"
    venues = tuple(each for each in settings.venues if venue in (None, each))
    reach = venues if opened.account else tuple(each for each in VENUES if venue in (None, each))
    return Fund(opened.fund, settings, tuple(playbooks), venues, mode, tuple(broken), places, reach)


def _quoted(name: str, settings: FundSettings) -> tuple[str, ...]:
    """The markets that it quotes, as a person may type them, made exact."""
    try:
        markets = tuple(dict.fromkeys(map(market_id, settings.quoting.markets)))
        for market in markets:
            if venue_of(market) == "jupiter":
                raise InputError(f"{market} cannot be quoted: no order rests on Jupiter")
            if venue_of(market) not in settings.venues:
                raise InputError(f"{market} is not on this fund's venues: {', '.join(settings.venues)}")
    except InputError as error:
        raise InputError(f"funds.{name}.quoting.markets: {error}") from None
    return markets


def open_funds(
    runtime: Runtime, name: str | None = None, venue: str | None = None, *, to_buy: bool = True
) -> list[Fund]:
    """The funds that a command acts on, opened and with their playbooks' versions recorded.

    A broken playbook is an error only `to_buy`: it must never keep the operator from getting out.
    """
    with runtime.ledger.write() as writing:
        funds = []
        chosen, active = _opened(runtime, writing, name), choose(fund_records(runtime, writing), None)
        for record in chosen.values():
            fund = describe(runtime, record, venue)
            if fund.broken and to_buy and writing.find(EXPERIMENTS, fund.id) is None:
                raise InputError(fund.broken[0])
            # An account that the settings no longer name is left entirely alone.
            if fund.mode == "paper" or (fund.name in runtime.settings.funds and fund.id in active and fund.venues):
                funds.append(fund)
            if fund.mode == "observe" and writing.find(FUNDS, fund.shadow.id) is None:
                writing.append(replace(record.opened, fund=fund.shadow.id, account=None))
        for playbook in distinct_playbooks(funds):
            if not playbook.idle and (writing.find(PLAYBOOKS, playbook.name) or ())[-1:] != (playbook.version,):
                writing.append(VersionAdopted(playbook.version, runtime.documents.keep(playbook.definition)))
    return funds


def active_funds(runtime: Runtime, reading: Reading) -> list[Fund]:
    """The opened funds that run some playbook."""
    funds = (describe(runtime, record) for key, record in reading.live(FUNDS).items() if not key.endswith(SHADOW))
    return [fund for fund in funds if fund.playbooks]


def fund_taking(runtime: Runtime, name: str | None) -> Fund:
    """Where a submitted forecast or an assigned market goes. An account gets one only by name."""
    with runtime.ledger.read() as reading:
        funds = [describe(runtime, record) for record in choose(fund_records(runtime, reading), name).values()]
    funds = [fund for fund in funds if (fund.playbooks or fund.broken) and (name or fund.mode == "paper")]
    funds = (
        [fund for fund in funds if fund.name == RESEARCH_FUND]
        or [fund for fund in funds if fund.playbook(MANUAL)]
        or funds
    )
    if len(funds) != 1:
        known = f": {', '.join(fund.name for fund in funds)}" if funds else "; an account must be named"
        raise InputError(f"the fund {name} is not active" if name else f"say which fund with --fund{known}")
    return funds[0]


def enlist(runtime: Runtime, key: str, playbook: str) -> None:
    """Have a fund run one more playbook."""
    runtime.playbook(playbook)
    with runtime.ledger.write() as writing:
        [record] = _opened(runtime, writing, key).values()
        if not describe(runtime, record).playbook(playbook):
            writing.append(
                Enlisted(key, playbook), *[Replaced(key, playbook, playbook)] * (playbook in record.replaced)
            )


def own_bids(writing: Writing) -> dict[str, dict[Side, list[Level]]]:
    """The engine's resting orders, by market. They are no evidence of anything, so scores and marks leave them out."""
    return bids_resting(writing, writing.now)


def bids_resting(reading: Reading, now: datetime) -> dict[str, dict[Side, list[Level]]]:
    bids: dict[str, dict[Side, list[Level]]] = {}
    for record in reading.live(FUNDS).values():
        for order in record.portfolio.orders.values():
            # A paper order is in no book, and nor is one that has expired since the account was read.
            if order.resting and record.opened.account and now < (order.intent.rests_until or now):
                level = Level(order.intent.limit, order.intent.contracts - order.filled)
                bids.setdefault(order.intent.market, {}).setdefault(order.intent.side, []).append(level)
    return bids


def distinct_playbooks(funds: Iterable[Fund]) -> list[Playbook]:
    return list({playbook.name: playbook for fund in funds for playbook in fund.playbooks}.values())


def allowance(runtime: Runtime, reading: Reading, fund: Fund, version: str) -> Allowance | None:
    """None if the fund does not run this playbook."""
    playbook = fund.playbook(playbook_of(version))
    if playbook is None:
        return None
    standing, exits = version_standing(reading, version, runtime.settings.standing), playbook.spec.exits
    fixed = fund.settings.fixed.get(playbook.name)
    trust = fixed.trust if fixed else None
    budget = fixed.budget if fixed else None
    losses = reading.find(FUNDS, fund.id)
    run = losses.portfolio.losing_runs.get(playbook.name, 0) if losses else 0
    return Allowance(
        trust=trust if trust is not None else ONE if playbook.spec.full_trust else _decimal(standing.trust),
        evidence=Decimal(standing.evidence),
        budget=budget if budget is not None else _decimal(standing.budget),
        frozen=(standing.status is Rank.FROZEN and trust is None) or 0 < fund.settings.limits.losing_run <= run,
        to_settlement=exits.to_settlement,
        stop_loss=exits.stop_loss,
        take_gain=exits.take_gain,
    )


def create_fund(runtime: Runtime, name: str, settings: FundSettings) -> str:
    for playbook in settings.playbooks:
        runtime.playbook(playbook)
    with runtime.ledger.write() as writing:
        records = {key: record for key, record in writing.live(FUNDS).items() if not key.endswith(SHADOW)}
        eras = _eras(records, checked_name("fund", name))
        if eras and not records[eras[-1]].retired_at:
            raise InputError(f"the fund {name} exists; `oddsmith fund retire {name}` ends its era first")
        key = f"{name}/{len(eras) + 1}" if eras else name
        writing.append(opening(key, settings, configured=name in runtime.settings.funds))
    return key


def retire_fund(runtime: Runtime, name: str) -> None:
    """It buys no more. What it holds is still marked, and settles."""
    with runtime.ledger.write() as writing:
        [(key, record)] = _opened(runtime, writing, name).items()
        if record.retired_at:
            raise InputError(f"the fund {name} is already retired")
        if record.opened.account and record.portfolio.orders:
            raise SafetyError(
                f"the fund {name} has orders open; `oddsmith halt` and a monitor pass end any that rest, "
                "and `oddsmith status` names any in doubt"
            )
        writing.append(FundRetired(key))


def halt(runtime: Runtime, name: str | None, reason: str) -> None:
    """Needs no fund lock: every order checks for a halt in the transaction that records its intent."""
    with runtime.ledger.write() as writing:
        funds = _opened(runtime, writing, name)
        writing.append(*(Halted(key, reason) for key, record in funds.items() if not record.portfolio.halted))


def resting_orders(runtime: Runtime, name: str | None) -> dict[str, list[OpenOrder]]:
    """By fund or shadow: the orders that rest, or may."""
    with runtime.ledger.read() as reading:
        records = choose(fund_records(runtime, reading), name)
        records |= reading.some(FUNDS, map(shadow_of, list(records)))
    orders = {
        key: [each for each in record.portfolio.orders.values() if each.intent.rests_until]
        for key, record in records.items()
    }
    return {key: some for key, some in orders.items() if some}


def resume(runtime: Runtime, name: str | None) -> None:
    with runtime.ledger.write() as writing:
        portfolios = {key: record.portfolio for key, record in choose(fund_records(runtime, writing), name).items()}
        writing.append(
            *(Resumed(key) for key, each in portfolios.items() if each.halted or any(each.losing_runs.values()))
        )


def fund_ids(funds: Sequence[Fund], playbook: Playbook, venue: str | None = None) -> tuple[str, ...]:
    return tuple(fund.id for fund in funds if fund.may_buy(playbook.name, venue))


def _opened(runtime: Runtime, writing: Writing, name: str | None) -> dict[str, FundRecord]:
    chosen = choose(fund_records(runtime, writing), name)
    writing.append(*(record.opened for key, record in chosen.items() if writing.find(FUNDS, key) != record))
    return chosen


def opening(key: str, settings: FundSettings, *, configured: bool) -> FundOpened:
    bankroll = ZERO if settings.account else settings.bankroll
    return FundOpened(key, name_of(key), bankroll, settings.venues, settings.playbooks, configured, settings.account)


def _winds_down(records: dict[str, FundRecord], key: str) -> bool:
    """Whether a retired fund still has positions to see out. An account's pass to the next fund that mirrors it."""
    record = records[key]
    heirs = (
        each
        for each in records.values()
        if each.opened.account == record.opened.account and each.opened_at > record.opened_at
    )
    return bool(record.portfolio.positions or record.portfolio.orders) and not (record.opened.account and any(heirs))


def _eras(records: dict[str, FundRecord], name: str) -> list[str]:
    return sorted((key for key in records if name_of(key) == name), key=lambda key: int(key.partition("/")[2] or 1))


def _decimal(share: float) -> Decimal:
    return Decimal(f"{share:.9f}")
