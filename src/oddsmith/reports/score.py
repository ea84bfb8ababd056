"""Each playbook's standing, with its scores always beside the market's on the same forecasts."""

from decimal import Decimal

from msgspec import Struct

from oddsmith.decide.standing import Rank
from oddsmith.domain.forecasts import playbook_of
from oddsmith.domain.money import ZERO, total
from oddsmith.engine.funds import choose, describe, fund_records
from oddsmith.engine.runtime import Runtime
from oddsmith.ledger.standings import version_standing
from oddsmith.ledger.views import PLAYBOOKS, VERSIONS, VersionRecord


class Forecaster(Struct, frozen=True):
    name: str
    version: str
    forecasts: int  # that count
    unscored: int
    events: int
    settled_events: int
    brier: float | None
    market_brier: float | None
    log_loss: float | None
    market_log_loss: float | None
    trust: float
    evidence: float
    budget: float
    status: Rank
    research_cost: Decimal
    cost_per_event: Decimal | None
    realised_profit: Decimal
    fixed_in: list[str]  # funds that override its trust or budget


class Scores(Struct, frozen=True):
    forecasters: list[Forecaster]
    baskets: dict[str, Decimal]  # the realised profit of playbooks that make no forecasts
    head: str


def scores(runtime: Runtime, fund: str | None = None, *, every_version: bool = False) -> Scores:
    with runtime.ledger.read() as reading:
        records = fund_records(runtime, reading)
        chosen = choose(records, fund) if fund else records
        funds, known = [describe(runtime, record) for record in chosen.values()], reading.live(VERSIONS)
        adopted = {name: line[-1] for name, line in reading.live(PLAYBOOKS).items()}
        playbooks = {playbook.name: playbook for each in funds for playbook in each.playbooks}
        # The record shown is the one last traded on, even from a shell that does not name the model.
        versions = [
            adopted.get(name, each.version) for name, each in playbooks.items() if each.spec.method != "baskets"
        ]
        older = known if every_version else adopted.values()
        names = {name for record in chosen.values() for name in record.opened.playbooks} if fund else set(adopted)
        versions += [
            each for each in older if each not in versions and known[each].forecasts and playbook_of(each) in names
        ]
        rows = []
        for version in versions:
            record, name = known.get(version, VersionRecord()), playbook_of(version)
            tally, standing = record.tally, version_standing(reading, version, runtime.settings.standing)
            sums = (tally.brier, tally.market_brier, tally.log_loss, tally.market_log_loss)
            brier, market_brier, log_loss, market_log_loss = (
                each / tally.settled_forecasts if tally.settled_forecasts else None for each in sums
            )
            rows.append(
                Forecaster(
                    name=name,
                    version=version,
                    forecasts=tally.forecasts,
                    unscored=record.forecasts - tally.forecasts,
                    events=tally.events,
                    settled_events=tally.settled_events,
                    brier=brier,
                    market_brier=market_brier,
                    log_loss=log_loss,
                    market_log_loss=market_log_loss,
                    trust=standing.trust,
                    evidence=standing.evidence,
                    budget=standing.budget,
                    status=standing.status,
                    research_cost=record.cost,
                    cost_per_event=record.cost / tally.events if tally.events else None,
                    realised_profit=total(each.portfolio.profits.get(version, ZERO) for each in chosen.values()),
                    fixed_in=[each.name for each in funds if name in each.settings.fixed],
                )
            )
        profits = [pair for each in chosen.values() for pair in each.portfolio.profits.items()]
        baskets = {
            name: total(profit for version, profit in profits if playbook_of(version) == name)
            for name, each in playbooks.items()
            if each.spec.method == "baskets"
        }
        return Scores(rows, baskets, reading.head().hash)
