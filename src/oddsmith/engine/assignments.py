"""Which markets have experts."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from oddsmith.catalog.twins import Outline
from oddsmith.config.playbooks import EXPERT, Playbook
from oddsmith.domain.knowledge import Knowledge
from oddsmith.domain.markets import Status, venue_of
from oddsmith.engine.experiments import running
from oddsmith.engine.following import follow
from oddsmith.engine.funds import Fund, choose, fund_records, fund_taking
from oddsmith.engine.lookup import snapshot_of
from oddsmith.engine.managing import enlist
from oddsmith.engine.runtime import Runtime
from oddsmith.errors import InputError
from oddsmith.ledger.entries import Assigned, Lapsed
from oddsmith.ledger.store import Reading
from oddsmith.ledger.views import ASSIGNMENTS, KNOWLEDGE, MARKETS
from oddsmith.venues.protocol import market_id


@dataclass(frozen=True)
class Seat:
    """One expert, on one market, for one fund."""

    fund: Fund
    playbook: Playbook
    market: str

    @property
    def key(self) -> str:
        return f"{self.fund.id} {self.market} {self.playbook.name}"

    @property
    def assignment(self) -> str:
        return f"{self.fund.id} {self.market}"

    def known(self, reading: Reading) -> Knowledge:
        return reading.find(KNOWLEDGE, self.key) or Knowledge()


def seats_of(runtime: Runtime, reading: Reading, funds: Iterable[Fund]) -> Iterator[Seat]:
    markets = assigned(runtime, reading)
    for fund in funds:
        for playbook in (each for each in fund.playbooks if each.spec.method == "expert" and not each.idle):
            yield from (Seat(fund, playbook, each) for each in markets.get(fund.id, ()) if venue_of(each) in fund.reach)


async def assign(runtime: Runtime, markets: list[str], name: str | None) -> None:
    """All of them or none."""
    fund, outlines = fund_taking(runtime, name), []
    for market in markets:
        _require_venue(fund, market)
        found = (await snapshot_of(runtime, market)).market
        if found.state.status not in (Status.OPEN, Status.PAUSED):
            raise InputError(f"{market} is {found.state.status}; it is too late to watch it")
        outlines.append(Outline.of_market(found))
    _staff(runtime, fund)
    with runtime.ledger.write() as writing:
        follow(runtime, writing, outlines)
        writing.append(*(Assigned(fund.id, market) for market in markets))


def unassign(runtime: Runtime, markets: list[str], name: str | None) -> None:
    """Its last forecast buys no more. What is held stays, and what the expert knows is kept."""
    with runtime.ledger.write() as writing:
        funds = choose(fund_records(runtime, writing), name)
        for market in markets:
            ours = [each for each in writing.live(ASSIGNMENTS).values() if each.market == market and each.fund in funds]
            if not ours:
                how = "; take it out of ASSIGNED_MARKETS" if market in from_environment(runtime) else ""
                raise InputError(f"{market} was not added with `oddsmith watch add`{how}")
            versions = [
                each.version
                for each in writing.get(MARKETS, market).forecasts
                if runtime.playbook(each.playbook).spec.method == "expert"
            ]
            for each in ours:
                writing.append(
                    Assigned(each.fund, market, watching=False),
                    *(Lapsed(each.fund, market, version) for version in versions),
                )


def from_environment(runtime: Runtime) -> list[str]:
    try:
        return [market_id(each) for each in re.findall(r"[^\s,;]+", runtime.environment.assigned_markets)]
    except InputError as error:
        raise InputError(f"ASSIGNED_MARKETS: {error}") from None


def take_environment(runtime: Runtime) -> None:
    """Give an expert playbook to the fund that ASSIGNED_MARKETS goes to."""
    if markets := from_environment(runtime):
        fund = fund_taking(runtime, None)
        for market in markets:
            _require_venue(fund, market)
        _staff(runtime, fund)


def assigned(runtime: Runtime, reading: Reading) -> dict[str, list[str]]:
    """Markets by fund. Those of ASSIGNED_MARKETS are watched for as long as it names them."""
    pairs = [(each.fund, each.market) for each in reading.live(ASSIGNMENTS).values()]
    pairs += [(fund_taking(runtime, None).id, market) for market in from_environment(runtime)]
    pairs += [(name, market) for name in running(reading) for _, market in pairs]  # for any that has an expert
    found: dict[str, list[str]] = {}
    for fund, market in dict.fromkeys(pairs):
        found.setdefault(fund, []).append(market)
    return found


def _staff(runtime: Runtime, fund: Fund) -> None:
    if not any(each.spec.method == "expert" for each in fund.playbooks):
        enlist(runtime, fund.id, EXPERT)


def _require_venue(fund: Fund, market: str) -> None:
    if venue_of(market) not in fund.reach:
        raise InputError(f"the fund {fund.name} does not trade on {venue_of(market)}")
