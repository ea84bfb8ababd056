"""Funds are eras: each starts from its own bankroll, inherits nothing, and stays readable once retired."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import replace

from oddsmith.config.playbooks import Playbook
from oddsmith.config.settings import ACCOUNT_FUND, MANUAL, RESEARCH_FUND, FundSettings
from oddsmith.domain.markets import venue_of
from oddsmith.domain.money import ZERO
from oddsmith.domain.portfolio import Portfolio
from oddsmith.engine.runtime import Runtime
from oddsmith.errors import InputError
from oddsmith.ledger.entries import FundOpened, Mode, Replaced, VersionAdopted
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

    @cached_property
    def shadow(self) -> "Fund":
        return Fund(shadow_of(self.id), self.settings, self.playbooks, self.venues)

    @property
    def name(self) -> str:
        return name_of(self.id)

    def on(self, venue: str | None) -> "Fund":
        """As a command that is narrowed to one venue sees it."""
        venues, reach = (tuple(each for each in some if venue in (None, each)) for some in (self.venues, self.reach))
        return dataclasses.replace(self, venues=venues, reach=reach)

    def may_buy(self, playbook: str, venue: str | None) -> bool:
        """On paper, an expert can be given a market on any venue. None is anywhere."""
        found = self.playbook(playbook)
        return found is not None and venue in (None, *(self.reach if found.spec.method == "expert" else self.venues))

    def replacing(self, playbook: str, by: str | None) -> list[Replaced]:
        return [Replaced(self.id, listed, by) for listed, running in self.places.items() if running == playbook]

    def playbook(self, name: str) -> Playbook | None:
        return self._by_name.get(name)

    @cached_property
    def _by_name(self) -> dict[str, Playbook]:
        return {playbook.name: playbook for playbook in self.playbooks}


def name_of(fund: str) -> str:
    return fund.removesuffix(SHADOW).partition("/")[0]


def stored_records(reading: Reading) -> dict[str, FundRecord]:
    """Every era that was opened, without the shadows."""
    return {key: record for key, record in reading.live(FUNDS).items() if not key.endswith(SHADOW)}


def fund_records(runtime: Runtime, reading: Reading) -> dict[str, FundRecord]:
    """Every era, and as they would start, the configured funds that nothing has opened yet."""
    records = stored_records(reading)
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
    eras = eras_of(records, name_of(name))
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
    settings = replace(settings, playbooks=tuple(dict.fromkeys(places.values())), fixed=fixed)
    playbooks, broken = [], []
    for name in settings.playbooks if not record.retired_at and (listed or not opened.configured) else ():
        try:
            playbooks.append(runtime.playbook(name))
        except InputError as error:
            broken.append(str(error))
    mode: Mode = "paper" if not opened.account else "live" if runtime.environment.live else "observe"
    reach = settings.venues if opened.account else tuple(VENUES)
    return Fund(opened.fund, settings, tuple(playbooks), settings.venues, mode, tuple(broken), places, reach).on(venue)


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
        chosen, active = open_records(runtime, writing, name), choose(fund_records(runtime, writing), None)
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
    funds = (describe(runtime, record) for record in stored_records(reading).values())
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


def current_portfolio(runtime: Runtime, fund: str) -> Portfolio:
    with runtime.ledger.read() as reading:
        return reading.get(FUNDS, fund).portfolio


def distinct_playbooks(funds: Iterable[Fund]) -> list[Playbook]:
    return list({playbook.name: playbook for fund in funds for playbook in fund.playbooks}.values())


def fund_ids(funds: Sequence[Fund], playbook: Playbook, venue: str | None = None) -> tuple[str, ...]:
    return tuple([fund.id for fund in funds if fund.may_buy(playbook.name, venue)])


def open_records(runtime: Runtime, writing: Writing, name: str | None) -> dict[str, FundRecord]:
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


def eras_of(records: dict[str, FundRecord], name: str) -> list[str]:
    return sorted((key for key in records if name_of(key) == name), key=lambda key: int(key.partition("/")[2] or 1))
