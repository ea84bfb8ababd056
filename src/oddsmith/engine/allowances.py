"""What a playbook may do in a fund: its standing, unless the operator fixed otherwise."""

from decimal import Decimal

from oddsmith.decide.situation import Allowance
from oddsmith.decide.standing import Rank
from oddsmith.domain.forecasts import playbook_of
from oddsmith.domain.money import ONE
from oddsmith.engine.funds import Fund
from oddsmith.engine.runtime import Runtime
from oddsmith.ledger.standings import version_standing
from oddsmith.ledger.store import Reading
from oddsmith.ledger.views import FUNDS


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


def _decimal(share: float) -> Decimal:
    return Decimal(f"{share:.9f}")
